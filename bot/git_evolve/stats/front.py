"""Choosing the few sets of candidates that no other beats on both score and cost.

A set is chosen because its candidates look good, so their raw effects are too high. The figures
here are the regression's posterior, which takes that luck out if its prior is right. The constants
below allow for what it gets wrong, and were set on the arena's tuning seeds.
"""

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from git_evolve.stats.effects import Change
from git_evolve.stats.regression import Floats
from git_evolve.stats.statistics import Z_90

Numbers = frozenset[int]
_MOST = 5
_LEAST_STEP = 0.02
"""Two sets whose costs differ by less than this share are no choice."""
_INTERACTION = 0.003
"""The standard deviation of what two edits do to the score together, beyond their sum."""
_LUCK = 0.4
"""A chosen set gains so many standard errors less than its sum, for the luck that is left in it."""
_COST_Z = 1.3 * Z_90
"""Edits may add their cost on a few tasks, which the mixes have seldom met."""


@dataclass(frozen=True)
class Figure:
    """A change against the user's branch, with its 90% interval."""

    change: float
    low: float
    high: float


@dataclass(frozen=True)
class Point:
    """A set's change in score, and its relative change in cost if that is reported."""

    score: Figure
    cost: Figure | None

    def beats(self, other: "Point") -> bool:
        costs = [point.cost.change if point.cost else 0 for point in (self, other)]
        return self != other and self.score.change >= other.score.change and costs[0] <= costs[1]


ORIGIN = Point(Figure(0, 0, 0), Figure(0, 0, 0))
"""The user's branch."""


@dataclass(frozen=True)
class Effects:
    """By candidate, what it adds to the score, and to the logarithm of the cost."""

    numbers: Sequence[int]
    score: Change
    cost: Change | None
    on: Floats
    """By trial and candidate, 1 where it was on."""
    levels: Floats
    """By task, the score of the user's branch."""
    stated: Callable[[Collection[int]], tuple[float, float]]
    """A set's interval as notes state it, whose prior leaves more room for a large effect."""

    def point(self, mix: Collection[int], measured: Mapping[Numbers, Point]) -> Point:
        """The estimate of a set, so that it can be read beside those that were `measured`."""
        gain, doubt = self._difference(self.score, mix, ())
        luck = min(max(gain, 0), _LUCK * doubt) * (len(mix) > 1)
        reach = Z_90 * math.sqrt(doubt**2 + math.comb(len(mix), 2) * _INTERACTION**2)
        scores = {other: point.score.change for other, point in measured.items()}
        corrections = [-luck, -self._overlap(mix), self._pull(self.score, mix, scores)]
        change, low, high = _figure(gain, corrections, reach)
        least, most = self.stated(mix)
        score = self._within_scale(change, min(low, least), max(high, most))
        if self.cost is None:
            return Point(score, None)
        growth, doubt = self._difference(self.cost, mix, ())
        logs = {m: math.log1p(max(p.cost.change, -0.999)) for m, p in measured.items() if p.cost}
        added, pull = self._if_added(self.cost, mix), self._pull(self.cost, mix, logs)
        ends = _figure(added, [growth - added, pull], _COST_Z * doubt)
        return Point(score, Figure(*map(math.expm1, ends)))

    def _overlap(self, mix: Collection[int]) -> float:
        """The gain that the sum counts twice, if each edit mends a random share of the failures."""
        gains = np.maximum(self.score.mean, 0) * self._switches(mix)
        room = max(1 - float(self.levels.mean()), gains.max(), 1e-9)
        return float(gains.sum() - room * (1 - np.prod(1 - gains / room)))

    def _within_scale(self, change: float, low: float, high: float) -> Figure:
        """A score lies between 0 and 1, and that of the user's branch is only estimated."""
        base, count = float(self.levels.mean()), len(self.levels)
        doubt = Z_90 * math.sqrt(base * (1 - base) / count)
        least, most = -min(base + doubt, 1), 1 - max(base - doubt, 0)
        change = min(max(change, -base), 1 - base)
        return Figure(change, min(max(low, least), change), max(min(high, most), change))

    def _if_added(self, cost: Change, mix: Collection[int]) -> float:
        """The logarithm of the set's cost if each edit adds an amount, as a line of a prompt does.

        The regression takes each for a factor, as a further attempt is, and few trials can tell.
        """
        where_on = np.exp(self.on @ cost.mean) @ self.on / np.maximum(self.on.sum(axis=0), 1)
        amounts = where_on * -np.expm1(-cost.mean)
        return math.log1p(max(float(self._switches(mix) @ amounts), -0.99))

    def choose(self, options: Iterable[Numbers], given: Sequence[Numbers]) -> list[Numbers]:
        """The `given` sets, the strongest, the cheapest, and then others that clearly differ."""
        points = {mix: self.point(mix, {}) for mix in options if self._may_be_better(mix)}
        unbeaten = [
            m for m, own in points.items() if not any(p.beats(own) for p in points.values())
        ]
        unbeaten.sort(key=lambda mix: (-points[mix].score.change, sorted(mix)))
        chosen = list(given)
        for mix in _ends_first(unbeaten):
            if len(chosen) < _MOST and all(self._is_another_choice(mix, m) for m in chosen):
                chosen.append(mix)
        return chosen

    def _is_stronger(self, mix: Numbers, other: Numbers, z: float = Z_90) -> bool:
        gain, doubt = self._difference(self.score, mix, other)
        return gain > z * doubt

    def _is_cheaper(self, mix: Numbers, other: Numbers) -> bool:
        saving, doubt = self._difference(self.cost, other, mix) if self.cost else (0, 0)
        return saving > max(_COST_Z * doubt, _LEAST_STEP)

    def _may_be_better(self, mix: Numbers) -> bool:
        return self._is_stronger(mix, Numbers(), 1) or self._is_cheaper(mix, Numbers())

    def _is_another_choice(self, mix: Numbers, other: Numbers) -> bool:
        is_apart = self._is_cheaper(mix, other) or self._is_cheaper(other, mix)
        return is_apart or self._is_stronger(mix, other)

    def _difference(
        self, change: Change, mix: Collection[int], other: Collection[int]
    ) -> tuple[float, float]:
        on = self._switches(mix) - self._switches(other)
        return float(on @ change.mean), math.sqrt(on @ change.covariance @ on)

    def _pull(self, change: Change, mix: Collection[int], known: Mapping[Numbers, float]) -> float:
        """How far the set's estimate moves if the `known` sets are taken to be just as measured."""
        if not known:
            return 0
        sets = np.array([self._switches(other) for other in known])
        gaps, shared = (
            np.array(list(known.values())) - sets @ change.mean,
            change.covariance @ sets.T,
        )
        return float(self._switches(mix) @ shared @ np.linalg.pinv(sets @ shared) @ gaps)

    def _switches(self, mix: Collection[int]) -> Floats:
        return np.array([number in mix for number in self.numbers], dtype=float)


def _figure(own: float, corrections: Sequence[float], reach: float) -> tuple[float, float, float]:
    """A correction may be wrong too, so the interval spans the readings with and without each."""
    down, up = sum(min(c, 0) for c in corrections), sum(max(c, 0) for c in corrections)
    return own + down + up, own + down - reach, own + up + reach


def _ends_first(ranked: Sequence[Numbers]) -> list[Numbers]:
    """The first, the last, the middle, the quarters, and then the rest."""
    places = [round(share * (len(ranked) - 1)) for share in (0, 1, 0.5, 0.25, 0.75) if ranked]
    return list(dict.fromkeys([*(ranked[place] for place in places), *ranked]))
