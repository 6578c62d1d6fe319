"""How much measuring it takes to show a gain, for `check` to tell before anything is spent."""

import math
from dataclasses import dataclass
from statistics import NormalDist

from git_evolve.stats.statistics import COIN_VARIANCE, Z_90

GAINS = (0.2, 0.1, 0.05)
_WIDTH = Z_90 + NormalDist().inv_cdf(0.8)
_PAIR_VARIANCE = 2 * COIN_VARIANCE


@dataclass(frozen=True)
class Reach:
    """What a single comparison needs to show `gain` four times in five, at the worst noise."""

    gain: float
    rollouts: int
    """Of both sides together."""
    tasks: int
    """If each is run once on each side."""
    trials: int | None
    """Of each of today's tasks, on each side. None if repeats tell nothing."""


def reach(gain: float, tasks: int, *, is_steady: bool) -> Reach:
    pairs = math.ceil(_PAIR_VARIANCE * (_WIDTH / gain) ** 2)
    return Reach(gain, 2 * pairs, pairs, None if is_steady else math.ceil(pairs / tasks))


def smallest_gain_of(pairs: int) -> float:
    return min(_WIDTH * math.sqrt(_PAIR_VARIANCE / max(pairs, 1)), 1)
