"""Batches, and the registry of failure patterns."""

from dataclasses import dataclass, field
from typing import Literal

from git_evolve.records import (
    Phase,
    Rating,
    Sighting,
)


@dataclass(frozen=True)
class Chosen:
    """Records a round's tasks: either unseen ones, or those that show one failure `pattern`."""

    round: int
    suite: str
    tasks: tuple[str, ...]
    first_trial: int
    pattern: str | None = None
    open_arms: int = 0
    phase: Phase | None = None
    refill: tuple[str, ...] = ()
    """Tasks that re-entered the pool just before this choice."""
    is_claim: bool = False
    """The round's edit is aimed at these tasks, and not at the suite as a whole."""
    stakes: dict[str, float] = field(default_factory=dict)
    """By pattern, the score that the default curriculum expected to win back from it."""
    kind: Literal["chosen"] = "chosen"


@dataclass(frozen=True)
class Examined:
    """The parent has run on the batch, and its failures are tagged."""

    round: int
    passed: tuple[str, ...]
    failed: tuple[str, ...]
    kind: Literal["examined"] = "examined"


@dataclass(frozen=True)
class Reflected:
    """What the round's patch did to the batch. Without a measured patch, all is as it was."""

    round: int
    candidate: int | None
    kept: bool
    fixed: tuple[str, ...]
    regressed: tuple[str, ...]
    still_failing: tuple[str, ...]
    still_passing: tuple[str, ...]
    lessons: tuple[str, ...] = ()
    kind: Literal["reflected"] = "reflected"


@dataclass(frozen=True)
class PatternRegistered:
    """Records that a new kind of failure has been given an id and a label."""

    pattern: str
    label: str
    kind: Literal["pattern_registered"] = "pattern_registered"


@dataclass(frozen=True)
class PatternRelabelled:
    """A pattern gets a label that fits the failures that it has now."""

    pattern: str
    label: str
    kind: Literal["pattern_relabelled"] = "pattern_relabelled"


@dataclass(frozen=True)
class PatternTagged:
    """Records that one failed trial shows a known failure pattern."""

    pattern: str
    round: int
    sighting: Sighting
    kind: Literal["pattern_tagged"] = "pattern_tagged"


@dataclass(frozen=True)
class PatternsRated:
    """Records how worthwhile each failure pattern looked before a round chose one."""

    round: int
    ratings: dict[str, Rating]
    kind: Literal["patterns_rated"] = "patterns_rated"


@dataclass(frozen=True)
class PatternObserved:
    """How a pattern's tasks did in one round."""

    pattern: str
    round: int
    pulled: bool
    result: Literal["absent", "unpatched", "missed", "repaired"]
    """`absent`: the parent did not show it. `unpatched`: it did, and no patch was measured."""
    activity: float
    cleared: tuple[str, ...] = ()
    """Tasks that no longer show it since a patch."""
    candidate: int | None = None
    commit: str | None = None
    intents: tuple[str, ...] = ()
    regressed: int = 0
    kind: Literal["pattern_observed"] = "pattern_observed"


@dataclass(frozen=True)
class PatternMoved:
    """A pattern is retired, reopened, or merged `into` another."""

    pattern: str
    status: Literal["open", "retired", "merged"]
    reason: str
    into: str | None = None
    kind: Literal["pattern_moved"] = "pattern_moved"


@dataclass(frozen=True)
class Decided:
    """Records whether a round is to try unseen tasks (`draw`) or a known pattern (`pull`)."""

    round: int
    action: Literal["draw", "pull"]
    rationale: str = ""
    kind: Literal["decided"] = "decided"
