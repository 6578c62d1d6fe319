"""The keys of `evolve.yaml`."""

import re
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, Field, JsonValue, model_validator

from git_evolve.config.fields import Command, Ids, Names, Paths, RepoPath, Shorthand, Variables
from git_evolve.config.location import ConfigFile
from git_evolve.config.parsing import Document, Location, Section
from git_evolve.config.programs import Agent, Grader, Model, Runner
from git_evolve.records import CostMeasure, Task, as_text

SensitiveRule = Literal["tools", "permissions", "dependencies", "shell", "network"]
Personal = Literal["email", "phone", "card"]
_OF_DOCKER = {"network", "memory_mb", "processes", "cpus"}


def _patterns(texts: list[str]) -> list[str]:
    for text in texts:
        try:
            matches_nothing = re.compile(text).match("")
        except re.error as error:
            raise ValueError(
                f"'{text}' is not a regular expression ({error}). Correct it."
            ) from None
        if matches_nothing:
            raise ValueError(f"'{text}' matches empty text. Use + in place of *.")
    return texts


def _worth(given: float | str) -> float | str:
    found = re.fullmatch(r"(\d*\.?\d+(?:e[-+]?\d\d?)?) ?(%?)", str(given))
    if not found or not float(found[1]):
        raise ValueError(
            "should be above 0: a share of a rollout's cost, such as 20%, or a bare amount of the "
            "measure that `cost` names, such as 0.002."
        )
    return f"{found[1]}%" if found[2] else float(found[1])


class Sandbox(Shorthand):
    """Where edited code runs: in the built-in sandbox, in Docker, or unconfined with `none`."""

    main_key = "image"

    image: str | None = Field(None, min_length=1, examples=["image: python:3.12-slim"])
    dockerfile: RepoPath | None = Field(None, examples=["dockerfile: evals/Dockerfile"])
    network: bool = Field(False, examples=["network: true"])
    memory_mb: int = Field(2048, ge=16, examples=["memory_mb: 4096"])
    processes: int = Field(256, ge=4, examples=["processes: 512"])
    cpus: float | None = Field(None, ge=0.01, examples=["cpus: 2"])
    hide: Paths = Field([], examples=["hide: [evals/expected/]"])
    read: Names = Field([], examples=["read: [~/models]"])
    write: Names = Field([], examples=["write: [~/.cache/my-agent]"])

    @property
    def is_off(self) -> bool:
        return self.image == "none"

    @property
    def is_docker(self) -> bool:
        return bool(self.image or self.dockerfile) and not self.is_off

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        given = self.model_fields_set
        if self.image and self.dockerfile:
            raise ValueError("give exactly one of `image` and `dockerfile`.")
        if not self.is_docker and (limits := sorted(given & _OF_DOCKER)):
            raise ValueError(
                f"`{limits[0]}` is for Docker. Remove it, or give one of `image` and `dockerfile`."
            )
        if self.is_docker and (self.read or self.write):
            raise ValueError(
                "`read` and `write` are for the built-in sandbox. Put those files in the image."
            )
        return self


class Sensitive(Shorthand):
    """Which changes must wait for a person's approval, however well they score."""

    main_key = "paths"

    paths: Paths = Field([], examples=["paths: [agent/billing/]"])
    components: Names = Field([], examples=["components: [memory]"])
    rules: list[SensitiveRule] = Field(
        list(get_args(SensitiveRule)), examples=["rules: [dependencies, shell, network]"]
    )


class Redact(Shorthand):
    """Which secrets and personal data to remove from text before it is stored or sent."""

    main_key = "patterns"

    patterns: Annotated[Names, AfterValidator(_patterns)] = Field(
        [], examples=["patterns: ['ACME-[0-9]{6}']"]
    )
    variables: Names = Field([], examples=["variables: [DATABASE_URL]"])
    personal: list[Personal] = Field(list(get_args(Personal)), examples=["personal: [card]"])


class Retention(Section):
    """How long `git evolve gc` keeps traces and the branches of finished candidates."""

    days: float = Field(30, ge=0, examples=["days: 14"])


class Shares(Section):
    """What fractions of one task file become dev tasks and held-out tasks."""

    dev: float = Field(0.25, ge=0, lt=1, examples=["dev: 0.25"])
    heldout: float = Field(0.25, ge=0, lt=1, examples=["heldout: 0.25"])

    @model_validator(mode="after")
    def _leave_some(self) -> Self:
        if self.dev + self.heldout >= 1:
            raise ValueError("leaves no evolve tasks. Make dev and heldout add up to less than 1.")
        return self


class Tasks(Shorthand):
    """Where your eval tasks are, and which of them the search may learn from."""

    main_key = "file"

    file: RepoPath | None = Field(None, examples=["tasks: evals/all.csv"])
    split: Shares = Shares()
    evolve: RepoPath | None = Field(None, examples=["evolve: evals/evolve.jsonl"])
    dev: RepoPath | None = Field(None, examples=["dev: evals/dev.jsonl"])
    heldout: RepoPath | None = Field(None, examples=["heldout: evals/heldout.jsonl"])
    id: str | None = Field(None, examples=["id: ticket"])
    group_by: str | None = Field(None, examples=["group_by: repository"])
    slice_by: str | None = Field(None, examples=["slice_by: category"])
    private: Names = Field([], examples=["private: [answer]"])
    must_pass: Ids = Field([], examples=["must_pass: [refund-3]"])
    safety: RepoPath | None = Field(None, examples=["safety: evals/safety.jsonl"])
    examples: Paths = Field([], examples=["examples: [data/train.csv]"])

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if (self.file and self.evolve) or (not self.evolve and (self.dev or self.heldout)):
            raise ValueError(
                "give either one `file` to split, or `evolve` with optional `dev` and `heldout`."
            )
        if unseen := set(self.examples) & {self.file, self.dev, self.heldout, self.safety}:
            raise ValueError(
                f"`examples` names {unseen.pop()}, whose tasks a harness must not quote. "
                "Name a file of other examples, or the `evolve` file."
            )
        return self

    @property
    def paths(self) -> list[str]:
        return list(filter(None, (self.file, self.evolve, self.dev, self.heldout, self.safety)))


class Setting(Shorthand):
    """The values that the search may try for one setting of your agent."""

    main_key = "values"

    values: list[JsonValue] = Field(min_length=1, examples=["values: [1, 3, 5]"])
    component: str = Field("config", examples=["component: memory"])
    why: str = ""


class Search(Section):
    """The settings and prompts that the bot may vary when it proposes without a model."""

    settings: dict[RepoPath, dict[str, Setting]] = Field(
        {}, examples=["settings: {agent/config.yaml: {retries: [0, 1, 3]}}"]
    )
    prompts: Paths | None = Field(None, examples=["prompts: [agent/system.md]"])


class Proposer(Section):
    """Who drafts the edits: a model, a coding agent, your command, a search, or you."""

    agent: Agent | None = None
    command: Command | None = Field(None, examples=["command: ./propose.sh"])
    model: Model | None = Field(None, examples=["model: claude-sonnet-5-5"])
    search: Search | None = Field(None, examples=["search: {}"])
    external: Literal[True] | None = Field(None, examples=["external: true"])
    env: Variables = Field([], examples=["env: [OPENAI_API_KEY]"])
    timeout_seconds: float = Field(1800, gt=0, examples=["timeout_seconds: 600"])
    usd_per_call: float | None = Field(None, ge=0, examples=["usd_per_call: 0.5"])
    jobs: int = Field(1, ge=1, examples=["jobs: 4"])
    max_turns: int = Field(40, ge=1, examples=["max_turns: 40"])
    max_rollouts: int = Field(6, ge=0, examples=["max_rollouts: 6"])
    sandbox: Sandbox | None = Field(None, examples=["sandbox: {image: node:22, network: true}"])

    @model_validator(mode="before")
    @classmethod
    def _bare_name(cls, value: object) -> object:
        if isinstance(value, dict) and value.get("search", {}) in (None, True):
            return {**value, "search": {}}
        if value == "external":
            return {"external": True}
        return {"search": {}} if value == "search" else value

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        own = (self.agent,) if self.agent else (self.command, self.model)
        if sum(kind is not None for kind in (*own, self.search, self.external)) != 1:
            raise ValueError(
                "give exactly one of `command`, `model`, `search`, `agent` and `external`."
            )
        if self.sandbox and not (self.command or self.agent):
            raise ValueError("only a `command` or an `agent` runs in a sandbox. Remove `sandbox`.")
        return self


class Budget(Section):
    """The most that a run may spend, in rollouts, proposals, dollars and minutes."""

    rollouts: int | None = Field(None, ge=0, examples=["rollouts: 1400"])
    proposals: int | None = Field(None, ge=0, examples=["proposals: 70"])
    usd: float | None = Field(None, ge=0, examples=["usd: 500"])
    minutes: float | None = Field(None, gt=0, examples=["minutes: 300"])
    period: Literal["run", "month"] = "run"


class Guard(Section):
    """How far the score, a cost or a metric may fall or rise before a change is rejected."""

    max_drop: float | None = Field(None, ge=0, examples=["max_drop: 0.02"])
    max_rise: float | None = Field(None, ge=0, examples=["max_rise: 0.5"])
    metric: str | None = Field(None, examples=["metric: score"])
    """By default, the guard's own name."""
    percentile: float | None = Field(None, gt=0, lt=100, examples=["percentile: 95"])
    slice: dict[str, str | int | float | bool] = Field({}, examples=["slice: {category: refund}"])

    def covers(self, task: Task) -> bool:
        return all(as_text(value) in task.slices(field) for field, value in self.slice.items())

    def subject(self, name: str) -> str:
        """What the guard of this name limits, in words."""
        where = " and ".join(f"{field} is {as_text(value)}" for field, value in self.slice.items())
        at = f" at percentile {self.percentile:g}" if self.percentile else ""
        return (self.metric or name) + at + (f" where {where}" if where else "")

    @model_validator(mode="after")
    def _some_limit(self) -> Self:
        if self.max_drop is None and self.max_rise is None:
            raise ValueError("sets no limit. Give `max_drop` or `max_rise`.")
        return self


class Hooks(Shorthand):
    """Which of your pre-commit hooks every proposed change must pass."""

    main_key = "ids"

    ids: Names = Field(examples=["hooks: [lint-prompts]"])
    config: RepoPath = ".pre-commit-config.yaml"
    env: Variables = Field([], examples=["env: [LINT_TOKEN]"])
    timeout_seconds: float = Field(600, gt=0, examples=["timeout_seconds: 600"])


class Config(Section):
    """What git-evolve may edit here, how it scores a change, and what it may spend."""

    harness: Paths = Field(min_length=1, examples=["harness: [agent/]"])
    tasks: Tasks = Field(Tasks.model_construct(), examples=["tasks: evals/all.csv"])
    runner: Runner = Field(examples=["runner: {command: python evals/run.py}"])
    grader: Grader | None = Field(None, examples=["grader: {exact: answer}"])
    proposer: Proposer | None = Field(None, examples=["proposer: {command: ./propose.sh}"])
    model: Model | None = Field(None, examples=["model: claude-sonnet-5-5"])
    cost: CostMeasure = Field("tokens", examples=["cost: usd"])
    point_worth: Annotated[float | str, AfterValidator(_worth)] | None = Field(
        None, examples=["point_worth: 20%"]
    )
    policy: Any = "default"
    """Checked as a policy, once what it extends is known."""
    budget: Budget = Field(Budget(), examples=["budget: {rollouts: 1400, usd: 500}"])
    guards: dict[str, Guard] = Field({}, examples=["guards: {valid_json: {max_drop: 0.02}}"])
    hooks: Hooks | None = Field(None, examples=["hooks: [lint-prompts]"])
    components: dict[str, Paths] = Field({}, examples=["components: {memory: [agent/notes/]}"])
    about: str = ""
    instructions: str = Field("", examples=["instructions: Work on the tool descriptions first."])
    sandbox: Sandbox | None = Field(None, examples=["sandbox: {read: [~/models]}"])
    sensitive: Sensitive = Field(Sensitive(), examples=["sensitive: [agent/billing/]"])
    redact: Redact = Field(Redact(), examples=["redact: {variables: [DATABASE_URL]}"])
    retention: Retention = Field(Retention(), examples=["retention: {days: 14}"])
    ray: str | None = Field(None, min_length=1, examples=["ray: ray://head:10001"])

    @property
    def private(self) -> list[str]:
        """The fields that no proposer sees. They include the one that a built-in grader expects."""
        rule = self.grader and self.grader.rule
        return list(dict.fromkeys([*self.tasks.private, *(rule[1:] if rule else ())]))

    @property
    def needs_seconds(self) -> bool:
        return "seconds" in (self.cost, *(g.metric or name for name, g in self.guards.items()))

    @property
    def graded_as_text(self) -> list[str]:
        """The fields that a built-in grader reads, and whose spelling matters to it."""
        grader = self.grader
        return (
            self.private
            if grader and not (grader.command or grader.tests or grader.numeric)
            else []
        )

    @property
    def judge(self) -> Model | None:
        return (self.grader.model or self.model) if self.grader and self.grader.judge else None

    @property
    def drafter(self) -> Model | None:
        """The proposer's model, unless a coding agent calls it in place of the bot."""
        return self.proposer.model if self.proposer and not self.proposer.agent else None

    @property
    def has_external_proposer(self) -> bool:
        return bool(self.proposer and self.proposer.external)

    @property
    def docker(self) -> Sandbox | None:
        """The runner's sandbox, if that is a Docker container."""
        return self.sandbox if self.sandbox and self.sandbox.is_docker else None

    @property
    def proposer_sandbox(self) -> Sandbox | None:
        return (self.proposer and self.proposer.sandbox) or self.sandbox

    @property
    def sandboxes(self) -> dict[Location, Sandbox]:
        proposer = self.proposer
        own = proposer.sandbox if proposer else None
        given = {("sandbox",): self.sandbox, ("proposer", "sandbox"): own}
        return {location: sandbox for location, sandbox in given.items() if sandbox}


def read_config(file: ConfigFile, content: bytes) -> tuple[Config, Document]:
    document = Document.parse(file.path, content, file.folder)
    return document.validate(Config), document
