"""One quantity, such as a score or a cost, as both sides of each pair of trials reported it.

A cost is always the plain mean, since that is what the bill follows. Costs have heavy tails, so
every test here takes its variance around the value that it tests, and not around the estimate.
One runaway trial is then worth one standard error at most, however large it is.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

_STEADY = 0.025
"""A side whose repeats vary by less than this share of the pairs' differences does not vary."""


@dataclass(frozen=True)
class Readings:
    """Means are over tasks, so a task that was run more often counts no more."""

    by_task: Sequence[Sequence[tuple[float, float]]]
    """(base, candidate) for each pair."""

    @cached_property
    def base(self) -> float:
        return fmean(map(fmean, self._side(0)))

    @cached_property
    def candidate(self) -> float:
        return fmean(map(fmean, self._side(1)))

    @property
    def pairs(self) -> int:
        return sum(map(len, self.by_task))

    @property
    def repeats(self) -> int:
        """Pairs beyond the first of each task."""
        return self.pairs - len(self.by_task)

    @cached_property
    def steady_sides(self) -> tuple[bool, bool]:
        """Whether the repeats of the base, and of the candidate, vary too little to matter."""
        whole = fmean(change**2 for task in self.differences() for change in task)
        most = _STEADY * whole * self.repeats + 1e-18
        return scatter(self._side(0)) <= most, scatter(self._side(1)) <= most

    @property
    def is_deterministic(self) -> bool:
        """No repeat has given another value than the first trial of its task."""
        return all(len(set(task)) == 1 for task in self.by_task)

    def differences(self, factor: float = 1, offset: float = 0) -> list[list[float]]:
        """By task, how far each of the candidate's values is above `factor` * base + `offset`."""
        return [[round(b - factor * a - offset, 12) for a, b in task] for task in self.by_task]

    def excess(self, factor: float = 1, offset: float = 0) -> float:
        """By how many standard errors the candidate's mean is above `factor` * base + `offset`.

        It is about this very suite, so a task counts for more when its repeats agree.
        """
        differences = self.differences(factor, offset)
        return _z_score(differences, _variance_by_repeats(differences))

    @property
    def rise(self) -> float:
        """By how many standard errors the candidate's mean is above the base's."""
        return _z_score(self.differences(), self._variance(1))

    def ratio_bounds(self, z: float, unit: float) -> tuple[float, float]:
        """Fieller's (1954) interval for the relative change: the ratios that a test at z allows.

        Where a few trials make up the base's mean, that has no upper end. The interval of the
        difference, in multiples of `unit`, is given then. Both hold 0 when `rise` is within z.
        """
        tasks = len(self.by_task)
        at_0, at_1, at_2 = (self._variance(ratio) * (z / tasks) ** 2 for ratio in range(3))
        curve = (at_2 - 2 * at_1 + at_0) / 2
        # The ends solve (candidate - ratio * base)^2 = z^2 * variance(ratio), a quadratic.
        a = self.base**2 - curve
        b = -2 * self.base * self.candidate - (at_1 - at_0 - curve)
        c = self.candidate**2 - at_0
        if a > 1e-9 * self.base**2 > 0:
            centre, reach = -b / (2 * a) - 1, math.sqrt(max(b**2 - 4 * a * c, 0)) / (2 * a)
        else:
            centre, reach = (self.candidate - self.base) / unit, math.sqrt(at_1) / unit
        return max(round(centre - reach, 6), -1), round(centre + reach, 6)

    def _variance(self, ratio: float) -> float:
        """A cached answer, or a fixed seed, freezes its luck. Each task then counts once."""
        differences = self.differences(ratio)
        if any(self.steady_sides):
            return sum(fmean(task) ** 2 for task in differences)
        return _variance_by_repeats(differences)

    def _side(self, side: int) -> list[list[float]]:
        return [[pair[side] for pair in task] for task in self.by_task]


def scatter(groups: Iterable[Sequence[float]]) -> float:
    """The sum of squares within groups."""
    return sum((x - mean) ** 2 for group in groups for mean in [fmean(group)] for x in group)


def _variance_by_repeats(differences: Sequence[Sequence[float]]) -> float:
    """Of the sum of the tasks' means. Each task's noise is what its repeats show, together with
    one more observation which says that the whole of its difference is noise."""
    return sum(
        (scatter([task]) + fmean(each**2 for each in task)) / len(task) ** 2 for task in differences
    )


def _z_score(differences: Sequence[Sequence[float]], variance: float) -> float:
    return sum(map(fmean, differences)) / math.sqrt(variance) if variance else 0
