"""Rating and sampling arms, and when to draw new tasks instead (ActiveSaddler)."""

import math
from collections.abc import Sequence

from git_evolve.records import Rating
from git_evolve.store.state.registry import Pattern

_HALF_LIFE_ROUNDS = 10
_WORTHWHILE_ACTIVITY = 0.3
_REPAIRS_WORTH_TRYING = 3


def priority(rating: Rating) -> float:
    """phi = (severity + fixability + breadth + 1 - side_effect) / 4."""
    return (rating.severity + rating.fixability + rating.breadth + 1 - rating.side_effect) / 4


def probabilities(priorities: Sequence[float], temperature: float, floor: float) -> list[float]:
    """q = epsilon + (1 - n epsilon) softmax(phi / tau). With n epsilon above 1, it is uniform."""
    if not priorities:
        return []
    floor = min(floor, 1 / len(priorities))
    weights = [math.exp((value - max(priorities)) / temperature) for value in priorities]
    total = sum(weights)
    return [floor + (1 - len(weights) * floor) * weight / total for weight in weights]


def next_activity(activity: float, still_failing: float, rate: float) -> float:
    """a <- (1 - eta) a + eta * (the share of the arm's batch that still fails that way)."""
    return (1 - rate) * activity + rate * still_failing


def rate_by_rule(pattern: Pattern, round_index: int) -> Rating:
    """Rates a pattern by how lately and how widely it showed, and by how repairs went."""
    recency = 0.5 ** ((round_index - pattern.last_seen) / _HALF_LIFE_ROUNDS)
    # One pass with no patch drops the activity to 0.1, but is weak evidence: half of it counts.
    presence = max(pattern.activity, 0.5 ** (pattern.absences + 1))
    harmful = sum(bool(observed.regressed) for observed in pattern.observations)
    return Rating(
        severity=round(presence * (1 + recency) / 2, 4),
        fixability=round(0.8 * 0.6**pattern.failed_repairs, 4),
        breadth=round(1 - 0.7 ** len(pattern.unrepaired), 4),
        side_effect=round(1 - 0.7 ** (1 + harmful), 4),
    )


def is_worthwhile(pattern: Pattern) -> bool:
    return (
        pattern.activity >= _WORTHWHILE_ACTIVITY and pattern.failed_repairs < _REPAIRS_WORTH_TRYING
    )


def retirement(pattern: Pattern, after_absences: int | None) -> str | None:
    """Why the pattern may be retired now, if it may."""
    if after_absences is None:
        return None
    if pattern.repair and not pattern.unrepaired:
        return f"repaired by candidate {pattern.repair.candidate}"
    if pattern.absences >= after_absences:
        return f"did not show in {pattern.absences} pulls in a row"
    return None
