"""The keys of `evolve.yaml` for what the bot calls: models, the runner and the grader."""

import os
import re
from typing import Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, JsonValue, model_validator

from git_evolve.config.fields import Command, LocalPath, Paths, Shorthand, Variables
from git_evolve.config.parsing import Section

DEFAULT_TIMEOUT = 1800
GIVEN_TASKS = ("jsonl", "function", "per_task", "agent")
"""The kinds of runner that are handed each task whole. The others hold their own."""
SELF_SCORING = ("pytest", "junit", "harbor", "inspect", "promptfoo", "pydantic_evals")
Agent = Literal["claude-code", "codex", "mini-swe-agent"]
AGENT_PROGRAMS = {"claude-code": "claude", "codex": "codex", "mini-swe-agent": "mini"}
Rule = Literal["exact", "contains", "regex", "numeric", "choice"]
_RULES: tuple[Rule, ...] = ("exact", "contains", "regex", "numeric", "choice")
_KEYS_OF_KINDS = {
    "function": ("function",),
    "arguments": ("function",),
    "report": ("junit",),
    "agent": ("agent",),
    "model": ("agent",),
    "score": ("per_task", "harbor", "inspect", "pydantic_evals"),
}
Provider = Literal[
    "anthropic", "bedrock", "vertex", "openai", "azure", "gemini", "deepseek", "openrouter"
]
_DOMAINS: dict[str, Provider] = {
    "api.anthropic.com": "anthropic",
    "api.openai.com": "openai",
    "openai.azure.com": "azure",
    "cognitiveservices.azure.com": "azure",
    "services.ai.azure.com": "azure",
    "generativelanguage.googleapis.com": "gemini",
    "api.deepseek.com": "deepseek",
    "openrouter.ai": "openrouter",
}
_ADDRESSES = {
    "openai": "https://api.openai.com/v1",
    "gemini": "https://generativelanguage.googleapis.com/v1beta/openai",
    "deepseek": "https://api.deepseek.com",
    "openrouter": "https://openrouter.ai/api/v1",
}
_CLOUD_LOGINS = {
    "bedrock": "Set AWS credentials or AWS_BEARER_TOKEN_BEDROCK, and `region`.",
    "vertex": "Set Google's default credentials. Add `project: ID` and `region` to the model.",
}


def owner_of(url: str | None) -> Provider | None:
    """The provider that this address belongs to, if it is a known one's."""
    host = f".{urlsplit(url or '').hostname}"
    return next((name for domain, name in _DOMAINS.items() if host.endswith(f".{domain}")), None)


class Price(Section):
    """What a model costs, in dollars per million tokens."""

    input: float = Field(ge=0, examples=["input: 2"])
    output: float = Field(ge=0, examples=["output: 10"])
    cache_read: float | None = Field(None, ge=0, examples=["cache_read: 0.2"])
    cache_write: float | None = Field(None, ge=0, examples=["cache_write: 2.5"])


class Model(Shorthand):
    """Which language model to call, where to reach it, and how long to wait for it."""

    main_key = "name"

    name: str = Field(min_length=1, examples=["name: claude-sonnet-5-5"])
    provider: Provider = "anthropic"
    base_url: str | None = Field(None, pattern="^https?://", examples=["base_url: https://host"])
    api_key_env: str | None = Field(None, examples=["api_key_env: TOGETHER_API_KEY"])
    region: str | None = None
    project: str | None = None
    price: Price | None = Field(None, examples=["price: {input: 2, output: 10}"])
    max_tokens: int = Field(16_000, ge=1, examples=["max_tokens: 16000"])
    effort: Literal["low", "medium", "high", "xhigh", "max"] | None = None
    tools: bool = Field(True, examples=["tools: false"])
    timeout_seconds: float = Field(900, gt=0, examples=["timeout_seconds: 900"])
    retries: int = Field(5, ge=0, examples=["retries: 5"])
    backoff_seconds: float = Field(1, ge=0, examples=["backoff_seconds: 2"])

    @model_validator(mode="after")
    def _can_be_reached(self) -> Self:
        if not re.fullmatch(r"[A-Za-z_]\w*|", self.api_key_env or ""):
            raise ValueError("`api_key_env` should be the name of a variable, and not the key.")
        if self.api_key_env and self.provider in _CLOUD_LOGINS:
            raise ValueError(f"`{self.provider}` uses the cloud's own login. Remove `api_key_env`.")
        if self.provider == "azure" and not self.base_url:
            raise ValueError("Azure needs `base_url`, such as https://NAME.openai.azure.com.")
        owner_of(self.base_url)  # raises for an address that cannot be read
        return self

    @property
    def speaks_anthropic(self) -> bool:
        return self.provider in ("anthropic", "bedrock", "vertex")

    @property
    def service(self) -> Provider:
        """`provider: openai` stands for any compatible server, and its address may say whose."""
        return (self.provider == "openai" and owner_of(self._address)) or self.provider

    @property
    def _address(self) -> str:
        usual = os.environ.get("OPENAI_BASE_URL") if self.provider == "openai" else None
        return self.base_url or usual or _ADDRESSES.get(self.provider, "")

    @property
    def url(self) -> str:
        """Where OpenAI's protocols are spoken. Azure's portal shows the address without a path."""
        url = self._address
        is_bare = self.service == "azure" and not urlsplit(url).path.strip("/")
        return f"{url.rstrip('/')}/openai/v1" if is_bare else url

    @property
    def is_at_openai(self) -> bool:
        return owner_of(self.url) == "openai"

    @property
    def key_variable(self) -> str | None:
        """The variable that holds this server's key. None if no key is known to be meant for it."""
        if self.provider in _CLOUD_LOGINS:
            return None
        owner = owner_of(self.base_url)
        usual = os.environ.get(f"{self.provider.upper()}_BASE_URL", "").rstrip("/")
        is_elsewhere = self.base_url and not owner and self.base_url.rstrip("/") != usual
        # Many servers speak these two protocols. One that serves Claude is a gateway to Anthropic.
        is_foreign = self.provider == "openai" or (
            self.provider == "anthropic" and not self.name.startswith("claude")
        )
        if self.api_key_env or (is_elsewhere and is_foreign):
            return self.api_key_env
        owner = owner or self.provider
        return "AZURE_OPENAI_API_KEY" if owner == "azure" else f"{owner.upper()}_API_KEY"

    @property
    def needs_key(self) -> bool:
        """Anthropic's SDK has other logins, and `OPENAI_BASE_URL` may name a local server."""
        is_local = self.service == "openai" and not self.is_at_openai
        has_logins = self.speaks_anthropic and self.key_variable == "ANTHROPIC_API_KEY"
        return bool(self.api_key_env) or not (is_local or has_logins)

    @property
    def how_to_log_in(self) -> str:
        if self.key_variable:
            return f"Set {self.key_variable}."
        advice = "Its `base_url` was sent no key. Name a variable that holds one in `api_key_env`."
        return _CLOUD_LOGINS.get(self.provider, advice)


class Program(Shorthand):
    """What a runner and a grader have in common."""

    main_key = "command"

    env: Variables = Field([], examples=["env: [OPENAI_API_KEY, MODEL=small]"])
    depends: Paths = Field([], examples=["depends: [evals/]"])
    copied: Paths = Field([], alias="copy", examples=["copy: [.env]"])
    setup: Command | None = Field(None, examples=["setup: uv sync"])
    timeout_seconds: float = Field(DEFAULT_TIMEOUT, gt=0, examples=["timeout_seconds: 600"])
    jobs: int = Field(1, ge=1, examples=["jobs: 4"])
    batch_size: int | None = Field(None, ge=1, examples=["batch_size: 10"])
    retries: int = Field(3, ge=0, examples=["retries: 3"])
    backoff_seconds: float = Field(1, ge=0, examples=["backoff_seconds: 5"])


class Runner(Program):
    """How to run your agent on a task."""

    kind: str = Field(
        "jsonl",
        examples=["kind: pytest"],
        json_schema_extra={"anyOf": [{"enum": [*GIVEN_TASKS, *SELF_SCORING]}, {"type": "string"}]},
    )
    command: Command = Field(examples=["command: python evals/run.py"])
    function: str | None = Field(None, examples=["function: agent.main:answer"])
    arguments: dict[str, str] = Field({}, examples=["arguments: {text: inputs.question}"])
    agent: Agent | None = Field(None, examples=["agent: claude-code"])
    model: Model | None = Field(None, examples=["model: claude-sonnet-5-5"])
    max_turns: int = Field(100, ge=1, examples=["max_turns: 100"])
    score: str | None = Field(None, examples=["score: printed"])
    report: LocalPath | None = Field(None, examples=["report: target/surefire-reports/*.xml"])
    options: dict[str, JsonValue] = Field({}, examples=["options: {suite: small}"])
    persistent: bool | None = Field(None, examples=["persistent: true"])
    check_files: bool = Field(True, examples=["check_files: false"])
    usd_per_rollout: float | None = Field(None, ge=0, examples=["usd_per_rollout: 0.25"])
    gateway: bool = Field(True, examples=["gateway: false"])

    @model_validator(mode="before")
    @classmethod
    def _function_or_agent_needs_no_more(cls, value: Any) -> Any:
        if isinstance(value, dict) and value.get("function"):
            return {"kind": "function", "command": "python3"} | value
        if isinstance(value, dict) and value.get("agent"):
            # The bot itself hands an agent the harness, so no other copy can run in its place.
            program = AGENT_PROGRAMS.get(str(value["agent"]), "agent")
            return {"kind": "agent", "command": program, "check_files": False} | value
        return value

    @model_validator(mode="after")
    def _keys_fit_kind(self) -> Self:
        for key, kinds in _KEYS_OF_KINDS.items():
            if getattr(self, key) and self.kind not in kinds:
                raise ValueError(f"`{key}` is for `kind: {' or '.join(kinds)}`. Remove it.")
        if self.options and self.kind in (*GIVEN_TASKS, *SELF_SCORING):
            raise ValueError("`options` is for plug-ins. Put the tool's flags in `command`.")
        if self.kind == "function" and not re.fullmatch(r"[\w.]+:[\w.]+", self.function or ""):
            raise ValueError("`function` should be module:name, such as agent.main:answer.")
        if self.kind == "agent" and not self.agent:
            raise ValueError(f"`agent` is missing. Choose from: {', '.join(AGENT_PROGRAMS)}.")
        if self.agent and self.setup:
            raise ValueError("a coding agent takes no `setup`. Install its tools, or use `copy`.")
        if self.kind == "per_task" and self.score not in (None, "status", "printed"):
            raise ValueError(f"`score` is '{self.score}'. Choose from: printed, status.")
        if self.report and self.jobs > 1:
            raise ValueError("jobs would overwrite each other's `report`. Write to $JUNIT_REPORT.")
        return self

    @property
    def holds_tasks(self) -> bool:
        return self.kind not in GIVEN_TASKS


class Grader(Program):
    """How to score your agent's output, if the runner does not score it itself."""

    command: Command | None = Field(None, examples=["command: python evals/grade.py"])
    exact: str | None = Field(None, examples=["exact: answer"])
    contains: str | None = Field(None, examples=["contains: answer"])
    regex: str | None = Field(None, examples=["regex: pattern"])
    numeric: str | None = Field(None, examples=["numeric: answer"])
    choice: str | None = Field(None, examples=["choice: answer"])
    judge: str | None = Field(None, examples=["judge: The reply settles the request politely."])
    model: Model | None = Field(None, examples=["model: claude-sonnet-5-5"])
    tests: Command | None = Field(None, examples=["tests: pytest"])
    report: LocalPath | None = Field(None, examples=["report: target/surefire-reports/*.xml"])
    extract: str | None = Field(None, examples=["extract: 'Answer: (.*)'"])
    ignore_case: bool = Field(False, examples=["ignore_case: true"])
    whole_words: bool | None = Field(None, examples=["whole_words: true"])
    """Left out, an answer must be a word of the reply, but may have an ending such as a plural."""
    tolerance: float = Field(0, ge=0, examples=["tolerance: 0.01"])

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if sum(bool(getattr(self, key)) for key in ("command", "judge", "tests", *_RULES)) != 1:
            raise ValueError(f"give exactly one of command, judge, tests, {', '.join(_RULES)}.")
        fitting: dict[str, object] = {
            "model": self.judge,
            "report": self.tests,
            "tolerance": self.numeric,
            "extract": self.rule,
            "whole_words": self.contains,
        }
        fitting |= {"ignore_case": self.rule, "setup": self.command, "copied": self.command}
        for key, fits in fitting.items():
            if getattr(self, key) and not fits:
                name = type(self).model_fields[key].alias or key
                raise ValueError(f"`{name}` does nothing for this kind of grader. Remove it.")
        try:
            re.compile(self.extract or "")
        except re.error as error:
            raise ValueError(f"`extract` is not a valid regex ({error}). Correct it.") from None
        return self

    @property
    def rule(self) -> tuple[Rule, str] | None:
        """The built-in rule, and the task's field that holds what is expected."""
        return next(((rule, field) for rule in _RULES if (field := getattr(self, rule))), None)
