"""One quantity, such as a score or a cost, as both sides of each pair of trials reported it.

A cost is always the plain mean, since that is what the bill follows. Costs have heavy tails, so
every test here takes its variance around the value that it tests, and not around the estimate.
One runaway trial is then worth one standard error at most, however large it is.
"""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

REPEATS_TO_TELL = 40
"""This many repeats without variance show that repeating is no use."""
_NEGLIGIBLE = 0.025
"""A side whose repeats vary by less than this share of the pairs' differences does not vary."""


@dataclass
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
    def varies(self) -> tuple[bool, bool]:
        """Whether the repeats of the base, and of the candidate, differ enough to matter."""
        whole = fmean(change**2 for task in self.differences() for change in task)
        most = _NEGLIGIBLE * whole * self.repeats + 1e-18
        return scatter(self._side(0)) > most, scatter(self._side(1)) > most

    @cached_property
    def repeats_are_evidence(self) -> bool:
        """Whether a repeat tells something new. If not, each task counts only once.

        A cached answer, or a fixed seed, freezes a side's luck. It then comes out above the other
        side on some tasks and below it on others. A side that never varies because it has become
        reliable is never below.
        """
        if all(self.varies) or not any(self.varies):
            return all(self.varies)
        means = [fmean(task) for task in self.differences()]
        return min(means) >= 0 or max(means) <= 0

    def is_deterministic(self, repeats_to_tell: int) -> bool:
        """Whether neither side varies, in at least so many repeats."""
        return self.repeats >= repeats_to_tell and not any(self.varies)

    def differences(self, factor: float = 1, offset: float = 0) -> list[list[float]]:
        """By task, how far each of the candidate's values is above `factor` * base + `offset`."""
        return [[round(b - factor * a - offset, 12) for a, b in task] for task in self.by_task]

    def excess(self, factor: float = 1, offset: float = 0) -> float:
        """By how many standard errors the candidate's mean is above `factor` * base + `offset`.

        It is about this very suite, so a task counts for more when its repeats agree.
        """
        differences = self.differences(factor, offset)
        return _z_score(differences, _variance_by_repeats(differences))

    def percentiles(self, percent: float) -> tuple[float, float]:
        """Of all the base's values, and of all the candidate's."""
        before, after = zip(*(pair for task in self.by_task for pair in task), strict=True)
        return percentile(before, percent), percentile(after, percent)

    def beyond(self, percent: float, offset: float, sign: int) -> "Readings":
        """1 for a value past the base's percentile, which is moved by `offset` for the candidate.

        Past means above if `sign` is 1, and below if it is -1. The candidate has more such values
        if its own percentile has moved further than that.
        """
        at = self.percentiles(percent)[0]
        return Readings(
            [
                [(sign * (a - at) > 0, sign * (b - at) > offset) for a, b in task]
                for task in self.by_task
            ]
        )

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
        differences = self.differences(ratio)
        if not self.repeats_are_evidence:
            return sum(fmean(task) ** 2 for task in differences)
        return _variance_by_repeats(differences)

    def _side(self, side: int) -> list[list[float]]:
        return [[pair[side] for pair in task] for task in self.by_task]


def is_deterministic(repeated: Iterable[Sequence[float]]) -> bool:
    """Whether enough repeats, of one harness on one task each, show that scores never vary."""
    found = Readings([[(value, value) for value in own] for own in repeated])
    return found.repeats >= REPEATS_TO_TELL and found.is_deterministic(REPEATS_TO_TELL)


def percentile(values: Collection[float], percent: float) -> float:
    """The least value that this share of them does not exceed."""
    return sorted(values)[math.ceil(len(values) * percent / 100) - 1]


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
