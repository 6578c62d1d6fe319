"""What became of a candidate, and what was learned from it."""

from dataclasses import dataclass
from typing import Literal

from git_evolve.records.changes import Edit
from git_evolve.records.trials import CostMeasure

Outcome = Literal[
    "accepted", "pending", "rejected", "inconclusive", "lost", "screened", "held", "invalid"
]
FROM_MIXES = "mixes"
COST_NOUNS = {"tokens": "tokens", "usd": "dollars", "seconds": "seconds"}


@dataclass(frozen=True)
class Shift:
    """How a cost or a metric of the runner's differs between two harnesses."""

    name: str
    change: float
    """Relative for a cost, and absolute for a metric."""
    interval: tuple[float, float] | None = None
    means: tuple[float, float] | None = None
    """For one rollout of the base and of the candidate. A regression over mixes gives none."""


@dataclass(frozen=True)
class Slice:
    """How the score differs on the tasks that have one value in the field `tasks.slice_by`."""

    name: str
    tasks: int
    base: float
    candidate: float
    low: float
    high: float


@dataclass(frozen=True)
class Comparison:
    """A candidate beside its parent. `low` and `high` bound the change in score at 90%."""

    base: float
    candidate: float
    low: float
    high: float
    tokens: float | None
    """Relative change, or None if either side reports no tokens."""
    fixed: tuple[str, ...] = ()
    broken: tuple[str, ...] = ()
    token_interval: tuple[float, float] | None = None
    basis: str = ""
    """Names the journal's list of the trials that these figures came from, or is `FROM_MIXES`."""
    measure: CostMeasure = "tokens"
    """The cost that the verdict was reached by."""
    costs: tuple[Shift, ...] = ()
    """In dollars and in seconds, where they are known."""
    metrics: tuple[Shift, ...] = ()
    slices: tuple[Slice, ...] = ()
    """The one that lost most comes first."""
    firing: float | None = None
    """The share of rollouts in which the edit changes a model call or the score, where known."""

    def shift_in(self, measure: CostMeasure) -> Shift | None:
        if measure == "tokens" and self.tokens is not None:
            return Shift(measure, self.tokens, self.token_interval)
        return next((shift for shift in self.costs if shift.name == measure), None)

    def change_in(self, measure: CostMeasure) -> float | None:
        return shift.change if (shift := self.shift_in(measure)) else None

    @property
    def cost(self) -> float | None:
        """The relative change in `measure`."""
        return self.change_in(self.measure)

    @property
    def saves(self) -> bool:
        """The whole interval of `cost` is below zero."""
        shift = self.shift_in(self.measure)
        return bool(shift and shift.interval and shift.interval[1] < 0)

    @property
    def gain(self) -> float:
        return self.candidate - self.base

    @property
    def is_effect(self) -> bool:
        """It is one edit's own effect, as a regression over mixes estimates it."""
        return self.basis == FROM_MIXES


@dataclass(frozen=True)
class Verdict:
    """The decision on a candidate, with the reason and the figures behind it."""

    outcome: Outcome
    reason: str
    rule: str = ""
    """The rule that decided."""
    comparison: Comparison | None = None
    more_rollouts: int | None = None
    """About how many could settle what this leaves open."""
    flags: tuple[str, ...] = ()
    """What a person should know, although it decided nothing."""
    sensitive: tuple[str, ...] = ()
    """What in the change a person must read."""
    is_private: bool = False
    """After its first colon, the reason quotes the runner on a task that proposers may not see."""

    @property
    def explanation(self) -> str:
        return self.reason + ("; but it waits for approval" if self.outcome == "held" else "")


@dataclass(frozen=True)
class Analysis:
    """A summary of how the agent fails and what it does well, for the proposer to read."""

    failure_modes: tuple[str, ...] = ()
    capability_gaps: tuple[str, ...] = ()
    habits: tuple[str, ...] = ()
    """What works and must not break."""


@dataclass(frozen=True)
class PastEdit:
    """One edit with what became of it. Without a `comparison` it is no evidence."""

    round: int
    candidate: int
    parent: str
    edit: Edit
    outcome: Outcome
    reason: str
    comparison: Comparison | None
    target: str | None = None
    """The pattern that its round was aimed at."""
    stacked: bool = False
    """It waits for its proof, and the next candidate is built on it."""
    trials: int | None = None
    tasks: int | None = None
    """How many of the edit's own trials its `comparison` rests on, and on how many tasks."""

    @property
    def won(self) -> bool:
        return self.outcome == "accepted" or self.stacked


@dataclass(frozen=True)
class Rating:
    """What a pattern is worth working on. Each number is in [0, 1]."""

    severity: float
    fixability: float
    breadth: float
    side_effect: float
    rationale: str = ""


@dataclass(frozen=True)
class Sighting:
    """A pattern seen in one trial of one harness."""

    task: str
    """The task's id."""
    harness: str
    """A commit."""
    trace: str | None = None
    """`<measurement key>/<trial number>`; None if a person's tag named no trial."""
    cause: str = ""
