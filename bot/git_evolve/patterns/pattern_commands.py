"""The registry's commands. People and model roles reach it through these and nothing else."""

import json
from collections.abc import Collection, Mapping
from functools import partial
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, ValidationError

from git_evolve import events
from git_evolve.config.parsing import suggest
from git_evolve.config.policy import Curriculum
from git_evolve.errors import ConfigError
from git_evolve.llm.client import Model, Purpose, prompt
from git_evolve.llm.tool_loop import Tool, first_problem, work
from git_evolve.patterns import curriculum
from git_evolve.proposers.declaration import OneLine, arguments_of
from git_evolve.records import Rating, Sighting, shorten
from git_evolve.redaction import map_strings, redact_secrets
from git_evolve.store.state.registry import Pattern, Registry

READING = ("list", "show", "score", "scenarios", "history")
MANIFESTS: dict[str, tuple[str, ...]] = {
    "proposer": READING,
    "extractor": (*READING, "register", "relabel", "tag"),
    "prioritizer": (*READING, "rate"),
    "controller": (*READING, "decide"),
    "person": (*READING, "register", "tag", "rate", "decide", "merge", "retire"),
}
_TURNS = 12
PAGE = 15
"""How many rows a model gets at once, so that its context does not grow with the registry."""

Share = Annotated[float, Field(ge=0, le=1)]
PatternId = Annotated[str, Field(description="A pattern's id.")]
Offset = Annotated[int, Field(ge=0, description=f"Rows to skip; {PAGE} come at a time.")]
Label = Annotated[OneLine, Field(description="The symptom, in words that fit any task.")]
Cause = Annotated[OneLine | None, Field(description="The root cause in this failure.")]
Query = Annotated[
    str, Field(description="Only those whose label shares a word with this, best first.")
]
Row = dict[str, Any]


class PatternError(ConfigError):
    """The command was refused, and changed nothing."""


class Finish(BaseModel):
    """Call this when your work is recorded."""


class PatternCommands:
    """Carries out the commands with which people and models read and edit failure patterns.

    Works on a copy. Its `events` take effect when the caller journals them, all together. A
    command's docstring is also what a model is told about that tool.
    """

    def __init__(
        self,
        registry: Registry,
        role: str,
        settings: Curriculum,
        round_index: int,
        failures: Mapping[str, Sighting] | None = None,
    ) -> None:
        """`failures` holds what may be tagged, by task id."""
        self.registry = registry.copy()
        self.events: list[events.RegistryEvent] = []
        self.manifest = MANIFESTS[role]
        self.purpose = Purpose("curriculum", attempt=round_index)
        self._role = role
        self._settings = settings
        self._round = round_index
        self._failures = failures or {}

    def shape(self, command: str) -> type[BaseModel]:
        """The schema of a command's arguments, which are those of the method of that name."""
        method = getattr(type(self), f"_{command}")
        return arguments_of(method, extra="forbid", coerce_numbers_to_str=True)

    def run(self, command: str, /, **arguments: Any) -> Any:
        if command not in self.manifest:
            allowed = ", ".join(self.manifest)
            raise PatternError(f"The {self._role} may not use '{command}'. It may use: {allowed}.")
        try:
            parsed = self.shape(command).model_validate(arguments)
        except ValidationError as invalid:
            raise PatternError(f"pattern {command}: {first_problem(invalid)}.") from None
        return getattr(self, f"_{command}")(**dict(parsed))

    @property
    def tools(self) -> dict[str, Tool]:
        """The role's commands, as a model's tools."""

        def call(command: str, arguments: Mapping[str, Any]) -> str:
            answer = self.run(command, **map_strings(dict(arguments), redact_secrets))
            return json.dumps(answer, ensure_ascii=False)

        return {f"pattern_{c}": Tool(self.shape(c), partial(call, c)) for c in self.manifest}

    async def consult(self, model: Model, assignment: str) -> bool:
        """Let a model play the role. False if it did not finish, so that the rules fill in."""
        if not model.calls_tools:
            return False
        role, finished = self._role, []

        def finish(arguments: Mapping[str, Any]) -> str:
            finished.append(True)
            return "Finished."

        tools = self.tools | {"finish": Tool(Finish, finish, concludes=True)}
        fault = await work(
            model, self.purpose, prompt(role), [assignment], tools, lambda: bool(finished), _TURNS
        )
        if fault:
            model.progress.warn(
                f"The {role}'s model gave up: {fault.detail}. Built-in rules are used."
            )
        return fault is None

    def chances(self, among: Collection[str] | None = None) -> dict[str, float]:
        """Each open pattern's chance of being pulled next (the paper's q)."""
        settings = self._settings
        open_arms = [arm for arm in self.registry.arms if among is None or arm.id in among]
        rated = settings.priority == "rated"
        values = [curriculum.priority(self.rating(arm)) if rated else 0 for arm in open_arms]
        found = curriculum.probabilities(values, settings.temperature, settings.min_probability)
        return {arm.id: chance for arm, chance in zip(open_arms, found, strict=True)}

    def rating(self, pattern: Pattern) -> Rating:
        """The pattern's rating for this round: a person's or a model's, or else the rule's."""
        return pattern.ratings.get(self._round) or curriculum.rate_by_rule(pattern, self._round)

    def _list(self, query: Query = "", offset: Offset = 0) -> list[Row] | Row:
        """List failure patterns: open ones first, the most urgent first."""
        words = set(query.lower().split())

        def matches(pattern: Pattern) -> int:
            return len(words & set(pattern.label.lower().split()))

        found = [
            pattern
            for pattern in self.registry.patterns.values()
            if pattern.status != "merged" and (matches(pattern) or not words)
        ]
        found.sort(
            key=lambda p: (-matches(p), p.status != "open", -curriculum.priority(self.rating(p)))
        )
        return self._page([self._summary(pattern) for pattern in found], offset)

    def _show(self, pattern: PatternId) -> Row:
        """Show one pattern, with its root causes, rating and repair."""
        found = self._find(pattern)
        return self._summary(found) | {
            "reason": found.reason,
            "causes": found.causes[-5:],
            "last_seen": found.last_seen,
            "pulls": sum(observed.pulled for observed in found.observations),
            "rating": vars(found.rating) if found.rating else None,
        }

    def _score(self, offset: Offset = 0) -> list[Row] | Row:
        """List the open patterns with their ratings, and the chance that each is pulled next."""
        rows = []
        for pattern_id, chance in sorted(self.chances().items(), key=lambda item: -item[1]):
            pattern = self.registry.patterns[pattern_id]
            rating = self.rating(pattern)
            odds = {"priority": round(curriculum.priority(rating), 6), "chance": round(chance, 6)}
            rows.append({"id": pattern_id, "label": pattern.label, **vars(rating), **odds})
        return self._page(rows, offset)

    def _scenarios(self, pattern: PatternId, offset: Offset = 0) -> list[Row] | Row:
        """List the failures that a pattern was seen in, newest first."""
        return self._page([vars(each) for each in reversed(self._find(pattern).sightings)], offset)

    def _history(self, pattern: PatternId, offset: Offset = 0) -> list[Row] | Row:
        """List what was tried against a pattern and what came of it, newest first."""
        keys = ("round", "pulled", "result", "activity")
        of_edit = ("candidate", "commit", "intents", "regressed")
        seen = reversed(self._find(pattern).observations)
        return self._page([{k: getattr(each, k) for k in keys + of_edit} for each in seen], offset)

    def _register(self, label: Label) -> Row:
        """Register a new pattern. It becomes an arm once a failure is tagged with it."""
        label = shorten(label, 200)
        same = (p for p in self.registry.patterns.values() if p.label.lower() == label.lower())
        if known := next(same, None):
            return self._summary(self.registry.resolve(known.id))
        pattern_id = self.registry.next_id
        return self._apply(events.PatternRegistered(pattern_id, label), pattern_id)

    def _relabel(self, pattern: PatternId, label: Label) -> Row:
        """Give a pattern a new label, if its newer failures have outgrown the old one."""
        pattern = self._find(pattern).id
        return self._apply(events.PatternRelabelled(pattern, shorten(label, 200)), pattern)

    def _tag(self, pattern: PatternId, task: str, cause: Cause = None) -> Row:
        """Record that a task's failure shows a pattern. A failure may show several."""
        pattern = self._find(pattern).id
        if (failure := self._failures.get(task)) is None:
            near = suggest(task, list(self._failures)[:PAGE])
            raise PatternError(f"'{task}' is not a task that can be tagged here. {near}")
        sighting = Sighting(failure.task, failure.harness, failure.trace, cause or "")
        return self._apply(events.PatternTagged(pattern, self._round, sighting), pattern)

    def _rate(
        self,
        pattern: PatternId,
        severity: Share,
        fixability: Share,
        breadth: Share,
        side_effect: Share,
        rationale: OneLine | None = None,
    ) -> Row:
        """Rate a pattern for the next pull."""
        pattern = self._find(pattern).id
        rating = Rating(severity, fixability, breadth, side_effect, rationale or "")
        return self._apply(events.PatternsRated(self._round, {pattern: rating}), pattern)

    def _decide(self, action: Literal["draw", "pull"], rationale: OneLine | None = None) -> Row:
        """Decide whether the next batch draws unseen tasks or pulls a known pattern."""
        self._apply(events.Decided(self._round, action, rationale or ""))
        return {"round": self._round, "action": action}

    def _merge(self, pattern: PatternId, into: str) -> Row:
        """Merge a pattern into another that is the same weakness."""
        source, target = self._find(pattern).id, self._find(into).id
        if source == target:
            raise PatternError(f"{pattern} and {into} are one pattern. Name two.")
        moved = events.PatternMoved(source, "merged", f"merged into {target}", target)
        return self._apply(moved, target)

    def _retire(self, pattern: PatternId) -> Row:
        """Stop pulling a pattern until it is seen again."""
        pattern = self._find(pattern).id
        return self._apply(events.PatternMoved(pattern, "retired", "retired by hand"), pattern)

    def _apply(self, event: events.RegistryEvent, shown: str | None = None) -> Row:
        self.registry.apply(event)
        self.events.append(event)
        return self._summary(self.registry.patterns[shown]) if shown else {}

    def _page(self, rows: list[Row], offset: int) -> list[Row] | Row:
        if self._role == "person":
            return rows
        return {"total": len(rows), "rows": rows[offset : offset + PAGE]}

    def _summary(self, pattern: Pattern) -> Row:
        tasks = pattern.tasks
        return {
            "id": pattern.id,
            "label": pattern.label,
            "tasks": tasks if self._role == "person" else tasks[-5:],
            "task_count": len(tasks),
            "status": pattern.status,
            "activity": round(pattern.activity, 3),
            "failed_repairs": pattern.failed_repairs,
            "repaired_by": pattern.repair.commit if pattern.repair else None,
        }

    def _find(self, pattern_id: str) -> Pattern:
        if pattern_id not in self.registry.patterns:
            raise PatternError(f"There is no pattern '{pattern_id}'. `pattern list` shows the ids.")
        return self.registry.resolve(pattern_id)
