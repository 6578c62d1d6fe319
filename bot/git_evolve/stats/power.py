"""How much measuring it takes to show a gain, so that nothing is spent on a test in vain."""

import math
from dataclasses import dataclass
from statistics import NormalDist

from git_evolve.stats.statistics import COIN_VARIANCE, Z_90

GAINS = (0.2, 0.1, 0.05)
_WIDTH = Z_90 + NormalDist().inv_cdf(0.8)
_PAIR_VARIANCE = 2 * COIN_VARIANCE
FEWEST_TASKS = 4
"""With fewer, even a gain on every task could well be chance."""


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


def reach(gain: float, tasks: int, *, is_deterministic: bool) -> Reach:
    pairs = math.ceil(_PAIR_VARIANCE * (_WIDTH / gain) ** 2)
    return Reach(gain, 2 * pairs, pairs, None if is_deterministic else math.ceil(pairs / tasks))


def critical_gain(tasks: int, pairs: float, error_rate: float, noise: float) -> float:
    """The least gain that a test on a sample of tasks accepts, if all of them gain alike.

    `noise` is the variance between repeats of a task.
    """
    if min(tasks, pairs) < FEWEST_TASKS:
        return math.inf
    return NormalDist().inv_cdf(1 - error_rate) * math.sqrt(2 * noise / pairs)


def smallest_gain_on_new_tasks(tasks: int, pairs: float, error_rate: float) -> float:
    """What such a test finds four times in five, if the gain comes from tasks that it fixes.

    The worst noise is assumed. It solves gain^2 = z^2 (gain / tasks + 2 noise / pairs).
    """
    if (tasks := int(min(tasks, pairs))) < FEWEST_TASKS:
        return 1
    squared = (NormalDist().inv_cdf(1 - error_rate) + NormalDist().inv_cdf(0.8)) ** 2
    half = squared / tasks / 2
    return min(half + math.sqrt(half**2 + squared * _PAIR_VARIANCE / pairs), 1)


def describe_smallest_gain(gain: float) -> str:
    """Words for `Forecast.smallest_gain`, which `check`, `run` and `status` all print."""
    return (
        f"With these tasks and this budget, a run can detect a gain of {gain * 100:.1f} points, "
        "or less if scores vary little between repeats."
    )


def smallest_gain_of(pairs: int) -> float:
    return min(_WIDTH * math.sqrt(_PAIR_VARIANCE / max(pairs, 1)), 1)
