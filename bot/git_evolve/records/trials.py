"""Tasks, and what running them gave."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean
from typing import Any, Literal

from git_evolve.records.field_paths import field_of, without_fields
from git_evolve.records.values import as_text, digest

Split = Literal["evolve", "dev", "heldout"]
CostMeasure = Literal["tokens", "usd", "seconds"]
COST_MEASURES: tuple[CostMeasure, ...] = ("tokens", "usd", "seconds")


@dataclass(frozen=True)
class Task:
    """One eval problem for the agent, with the fields that a proposer must not see marked."""

    id: str
    split: Split
    record: Mapping[str, Any] = field(hash=False)
    private: frozenset[str] = frozenset()
    must_pass: bool = False
    filed_as: str = ""
    """The `id` field or the hash that its trials are filed under, even if a column renames it."""
    possible: Mapping[str, Any] = field(default_factory=dict, compare=False, repr=False)
    """By private field, the `PossibleAnswers` of its whole suite, for the built-in graders."""

    @cached_property
    def key(self) -> str:
        """Changes with the task's content, so two tasks that share an id share no result."""
        return digest(self.filed_as or self.id, self.record)

    @property
    def fields(self) -> dict[str, Any]:
        """What it says apart from its id."""
        return {name: value for name, value in self.record.items() if name.lower() != "id"}

    @property
    def public(self) -> dict[str, Any]:
        return without_fields(self.record, self.private)

    @property
    def parts(self) -> Mapping[str, Any]:
        """Its record, with each private field that is nested taken out and named by its path."""
        if not (nested := sorted(name for name in self.private if "." in name)):
            return self.record
        found = {name: value for name in nested if (value := self.value(name)) is not None}
        return without_fields(self.record, nested) | found

    def value(self, path: str) -> Any:
        """That of a field, which a dotted path may name."""
        return field_of(self.record, path)

    def slices(self, path: str) -> list[str]:
        """The values of a field, as text. A list, such as of tags, puts the task in several."""
        value = self.value(path)
        names = map(as_text, value if isinstance(value, list) else [value])
        return list(dict.fromkeys(filter(None, names)))


@dataclass(frozen=True)
class Harness:
    """Identifies one version of the agent's files, so that its trials can be stored and reused.

    The harness files of `commit`. Commits with equal files have equal keys.
    """

    commit: str
    key: str


@dataclass(frozen=True)
class Trial:
    """The score and cost of running one harness on one task once."""

    task: str
    """The task's key."""
    number: int
    score: float | None
    """None while the runner's output waits for the grader."""
    at: int
    """Unix time in seconds; 0 for one that stands in for a trial, and is not stored."""
    tokens: float | None = None
    usd: float | None = None
    feedback: str = ""
    metrics: Mapping[str, float] = field(default_factory=dict)
    crashed: bool = False
    revision: int = 0
    """That of the built-in grading rule which scored it."""
    seconds: float | None = None
    calls: tuple[str, ...] | None = None
    """A short hash of each request to a model, if the gateway has tied them to this trial."""
    models: tuple[str, ...] = ()
    """Those that these requests asked for."""

    def parting_from(self, other: "Trial") -> int | None:
        """The number, from 1, of the first model call that the `other` trial did not make too.

        It is one more than its calls if it only made fewer, and None if both made the same.
        """
        own, theirs = self.calls or (), Counter(other.calls or ())
        for number, call in enumerate(own, 1):
            if not theirs[call]:
                return number
            theirs[call] -= 1
        return len(own) + 1 if theirs.total() else None

    def has_fired(self, base: "Trial") -> bool:
        """Whether an edit has changed a model call or the score, on the same trial of a task."""
        return self.parting_from(base) is not None or self.score != base.score

    def cost(self, measure: CostMeasure) -> float | None:
        return {"tokens": self.tokens, "usd": self.usd, "seconds": self.seconds}[measure]

    def reading(self, name: str) -> float | None:
        """The runner's metric of that name, or else the score or a cost."""
        own = {"score": self.score, "tokens": self.tokens, "usd": self.usd, "seconds": self.seconds}
        return self.metrics.get(name, own.get(name))

    @property
    def outcome(self) -> tuple[float | None, float | None, str]:
        """Equal for two runs that went alike."""
        return self.score, self.tokens, self.feedback


@dataclass(frozen=True)
class Measurement:
    """One harness on some tasks, `repeats` trials each. A trial that is missing counts as 0."""

    tasks: Sequence[Task]
    repeats: int
    trials: Mapping[str, Sequence[Trial]]
    """Scored trials, by task key."""
    problem: str = ""
    """Why trials are missing."""

    def scores(self, task: Task) -> list[float]:
        return [t.score for t in self.trials.get(task.key, ()) if t.score is not None]

    def task_score(self, task: Task) -> float:
        return sum(self.scores(task)) / self.repeats

    @property
    def score(self) -> float:
        return fmean(self.task_score(task) for task in self.tasks)

    @property
    def all_trials(self) -> list[Trial]:
        return [trial for trials in self.trials.values() for trial in trials]

    @property
    def expected(self) -> int:
        return len(self.tasks) * self.repeats

    @property
    def missing(self) -> int:
        return self.expected - len(self.all_trials)

    @property
    def tokens(self) -> float | None:
        """Mean tokens per trial, or None if the runner reports none."""
        return self.cost("tokens")

    def cost(self, measure: CostMeasure) -> float | None:
        return _mean([cost for t in self.all_trials if (cost := t.cost(measure)) is not None])


def _mean(values: list[float]) -> float | None:
    return fmean(values) if values else None
