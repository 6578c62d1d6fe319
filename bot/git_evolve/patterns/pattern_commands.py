"""The registry's commands. People and model roles reach it through these and nothing else."""

from collections.abc import Callable, Collection, Mapping
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from git_evolve import events
from git_evolve.config.parsing import suggest
from git_evolve.config.policy import Curriculum
from git_evolve.errors import ConfigError
from git_evolve.llm.tool_loop import first_problem
from git_evolve.patterns import arms
from git_evolve.proposers.declaration import OneLine
from git_evolve.records import Rating, Sighting, shorten
from git_evolve.store.state.registry import Pattern, Registry

READING = ("list", "show", "score", "scenarios", "history")
MANIFESTS: dict[str, tuple[str, ...]] = {
    "proposer": READING,
    "extractor": (*READING, "register", "relabel", "tag"),
    "prioritizer": (*READING, "rate"),
    "controller": (*READING, "decide"),
    "person": (*READING, "register", "tag", "rate", "decide", "merge", "retire"),
}
PAGE = 15
"""How many rows a model gets at once, so that its context does not grow with the registry."""

Share = Annotated[float, Field(ge=0, le=1)]


class PatternError(ConfigError):
    """The command was refused, and changed nothing."""


class _Arguments(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)


class _Paged(_Arguments):
    offset: int = Field(0, ge=0, description=f"Rows to skip; {PAGE} come at a time.")


class _About(_Arguments):
    pattern: str = Field(description="A pattern's id.")


class List(_Paged):
    """List failure patterns: open ones first, the most urgent first."""

    query: str = Field(
        "", description="Only those whose label shares a word with this, best first."
    )


class Show(_About):
    """Show one pattern, with its root causes, rating and repair."""


class Score(_Paged):
    """List the open patterns with their ratings, and the chance that each is pulled next."""


class Scenarios(_About, _Paged):
    """List the failures that a pattern was seen in, newest first."""


class History(_About, _Paged):
    """List what was tried against a pattern and what came of it, newest first."""


class Register(_Arguments):
    """Register a new pattern. It becomes an arm once a failure is tagged with it."""

    label: OneLine = Field(description="The symptom, in words that fit any task.")


class Relabel(_About):
    """Give a pattern a new label, if its newer failures have outgrown the old one."""

    label: OneLine = Field(description="The symptom, in words that fit all its failures.")


class Tag(_About):
    """Record that a task's failure shows a pattern. A failure may show several."""

    task: str
    cause: OneLine | None = Field(None, description="The root cause in this failure.")


class Rate(_About):
    """Rate a pattern for the next pull."""

    severity: Share
    fixability: Share
    breadth: Share
    side_effect: Share
    rationale: OneLine | None = None


class Decide(_Arguments):
    """Decide whether the next batch draws unseen tasks or pulls a known pattern."""

    action: Literal["draw", "pull"]
    rationale: OneLine | None = None


class Merge(_About):
    """Merge a pattern into another that is the same weakness."""

    into: str


class Retire(_About):
    """Stop pulling a pattern until it is seen again."""


class PatternCommands:
    """Carries out the commands with which people and models read and edit failure patterns.

    Works on a copy. Its `events` take effect when the caller journals them, all together.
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
        self._role = role
        self._settings = settings
        self._round = round_index
        self._failures = failures or {}
        self._commands: dict[str, tuple[type[BaseModel], Callable[[Any], Any]]] = {
            "list": (List, self._list),
            "show": (Show, self._show),
            "score": (Score, self._score),
            "scenarios": (Scenarios, self._scenarios),
            "history": (History, self._history),
            "register": (Register, self._register),
            "relabel": (Relabel, self._relabel),
            "tag": (Tag, self._tag),
            "rate": (Rate, self._rate),
            "decide": (Decide, self._decide),
            "merge": (Merge, self._merge),
            "retire": (Retire, self._retire),
        }

    def shape(self, command: str) -> type[BaseModel]:
        return self._commands[command][0]

    def run(self, command: str, /, **arguments: Any) -> Any:
        if command not in self.manifest:
            allowed = ", ".join(self.manifest)
            raise PatternError(f"The {self._role} may not use '{command}'. It may use: {allowed}.")
        shape, action = self._commands[command]
        try:
            parsed = shape.model_validate(arguments)
        except ValidationError as invalid:
            raise PatternError(f"pattern {command}: {first_problem(invalid)}.") from None
        result = action(parsed)
        if isinstance(parsed, _Paged) and self._role != "person":
            return {"total": len(result), "rows": result[parsed.offset : parsed.offset + PAGE]}
        return result

    def chances(self, among: Collection[str] | None = None) -> dict[str, float]:
        """q for each arm."""
        settings = self._settings
        open_arms = [arm for arm in self.registry.arms if among is None or arm.id in among]
        rated = settings.priority == "rated"
        values = [arms.priority(self.rating(arm)) if rated else 0 for arm in open_arms]
        found = arms.probabilities(values, settings.temperature, settings.min_probability)
        return {arm.id: chance for arm, chance in zip(open_arms, found, strict=True)}

    def rating(self, pattern: Pattern) -> Rating:
        """The rule's, unless someone has rated it for this round."""
        return pattern.ratings.get(self._round) or arms.rate_by_rule(pattern, self._round)

    def _list(self, call: List) -> list[dict[str, Any]]:
        words = set(call.query.lower().split())

        def matches(pattern: Pattern) -> int:
            return len(words & set(pattern.label.lower().split()))

        found = [
            pattern
            for pattern in self.registry.patterns.values()
            if pattern.status != "merged" and (matches(pattern) or not words)
        ]
        found.sort(key=lambda p: (-matches(p), p.status != "open", -arms.priority(self.rating(p))))
        return [self._summary(pattern) for pattern in found]

    def _summary(self, pattern: Pattern) -> dict[str, Any]:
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

    def _show(self, call: Show) -> dict[str, Any]:
        pattern = self._find(call.pattern)
        return self._summary(pattern) | {
            "reason": pattern.reason,
            "causes": pattern.causes[-5:],
            "last_seen": pattern.last_seen,
            "pulls": sum(observed.pulled for observed in pattern.observations),
            "rating": vars(pattern.rating) if pattern.rating else None,
        }

    def _score(self, call: Score) -> list[dict[str, Any]]:
        rows = []
        for pattern_id, chance in sorted(self.chances().items(), key=lambda item: -item[1]):
            pattern = self.registry.patterns[pattern_id]
            rating = self.rating(pattern)
            row = {"id": pattern_id, "label": pattern.label, **vars(rating)}
            rows.append(
                row | {"priority": round(arms.priority(rating), 6), "chance": round(chance, 6)}
            )
        return rows

    def _scenarios(self, call: Scenarios) -> list[dict[str, Any]]:
        return [vars(sighting) for sighting in reversed(self._find(call.pattern).sightings)]

    def _history(self, call: History) -> list[dict[str, Any]]:
        keys = (
            "round",
            "pulled",
            "result",
            "activity",
            "candidate",
            "commit",
            "intents",
            "regressed",
        )
        observations = reversed(self._find(call.pattern).observations)
        return [{key: getattr(observed, key) for key in keys} for observed in observations]

    def _register(self, call: Register) -> dict[str, Any]:
        label = shorten(call.label, 200)
        same = (p for p in self.registry.patterns.values() if p.label.lower() == label.lower())
        if known := next(same, None):
            return self._summary(self.registry.resolve(known.id))
        pattern_id = self.registry.next_id
        return self._apply(events.PatternRegistered(pattern_id, label), pattern_id)

    def _relabel(self, call: Relabel) -> dict[str, Any]:
        pattern = self._find(call.pattern)
        return self._apply(
            events.PatternRelabelled(pattern.id, shorten(call.label, 200)), pattern.id
        )

    def _tag(self, call: Tag) -> dict[str, Any]:
        pattern = self._find(call.pattern)
        if (failure := self._failures.get(call.task)) is None:
            near = suggest(call.task, list(self._failures)[:PAGE])
            raise PatternError(f"'{call.task}' is not a task that can be tagged here. {near}")
        sighting = Sighting(failure.task, failure.harness, failure.trace, call.cause or "")
        return self._apply(events.PatternTagged(pattern.id, self._round, sighting), pattern.id)

    def _rate(self, call: Rate) -> dict[str, Any]:
        pattern = self._find(call.pattern)
        numbers = call.model_dump(exclude={"pattern", "rationale"})
        rating = Rating(**numbers, rationale=call.rationale or "")
        return self._apply(events.PatternsRated(self._round, {pattern.id: rating}), pattern.id)

    def _decide(self, call: Decide) -> dict[str, Any]:
        self._apply(events.Decided(self._round, call.action, call.rationale or ""))
        return {"round": self._round, "action": call.action}

    def _merge(self, call: Merge) -> dict[str, Any]:
        source, target = self._find(call.pattern), self._find(call.into)
        if source is target:
            raise PatternError(f"{call.pattern} and {call.into} are one pattern. Name two.")
        moved = events.PatternMoved(source.id, "merged", f"merged into {target.id}", target.id)
        return self._apply(moved, target.id)

    def _retire(self, call: Retire) -> dict[str, Any]:
        pattern = self._find(call.pattern)
        return self._apply(
            events.PatternMoved(pattern.id, "retired", "retired by hand"), pattern.id
        )

    def _apply(self, event: events.RegistryEvent, shown: str | None = None) -> dict[str, Any]:
        self.registry.apply(event)
        self.events.append(event)
        return self._summary(self.registry.patterns[shown]) if shown else {}

    def _find(self, pattern_id: str) -> Pattern:
        if pattern_id not in self.registry.patterns:
            raise PatternError(f"There is no pattern '{pattern_id}'. `pattern list` shows the ids.")
        return self.registry.resolve(pattern_id)
