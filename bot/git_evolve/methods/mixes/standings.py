"""Which candidates lead, which are undecided, and which mix and tasks would tell most."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from random import Random
from statistics import NormalDist

from git_evolve.methods.mixes.sets import Links, Mix
from git_evolve.records import Task

_NORMAL = NormalDist()
_LEAST_CHANCE = 0.2
"""An undecided candidate is on, and off, in at least this share of the mixes."""
_SETTLED = 1e-4
"""A choice that is expected to lose less score than this is not worth a rollout."""


@dataclass(frozen=True)
class Value:
    """What a candidate is worth after paying for its tokens, in score."""

    mean: float
    sd: float

    @property
    def chance(self) -> float:
        """That it is worth anything."""
        return _NORMAL.cdf(self.mean / self.sd)

    @property
    def regret(self) -> float:
        """The expected loss from taking or leaving it now."""
        z = abs(self.mean) / self.sd
        return self.sd * (_NORMAL.pdf(z) - z * _NORMAL.cdf(-z))

    @property
    def stake(self) -> float:
        """How fast the regret falls with the variance."""
        return _NORMAL.pdf(self.mean / self.sd) / self.sd


@dataclass(frozen=True)
class Standings:
    """The candidates that may enter a mix, by number."""

    values: Mapping[int, Value]
    fits: Callable[[Mix], bool]
    """Whether a set is expected to keep within the cap on tokens, and within the guards."""
    most_undecided: int
    links: Links

    def leaders(self, links: Links) -> Mix:
        """The best first, each with what it needs."""
        options = [own for n in self.values if (own := links.closed([n])) <= self.values.keys()]

        def gain(mix: Mix) -> float:
            return sum(self.values[number].mean for number in mix)

        chosen, size = Mix(), -1
        while len(chosen) > size:  # one that saves cost may make room for one that was passed over
            size = len(chosen)
            for own in sorted(options, key=lambda own: -gain(own - chosen)):
                if gain(own - chosen) > 0 and links.allow(chosen | own) and self.fits(chosen | own):
                    chosen |= own
        return chosen

    @cached_property
    def undecided(self) -> list[int]:
        """Those for which a wrong choice would cost most."""
        regrets = {number: self.margin(number).regret for number in self.values}
        ranked = sorted(regrets, key=lambda number: -regrets[number])
        return [number for number in ranked[: self.most_undecided] if regrets[number] > _SETTLED]

    def margin(self, number: int) -> Value:
        """What it is worth beyond the alternative: nothing, or the best one that it rules out."""
        own, pairs = self.values[number], (c for c in self.links.clashes if len(c) == 2)
        rivals = (
            n for pair in pairs if number in pair for n in pair - {number} if n in self.values
        )
        best = max((self.values[n] for n in rivals), key=lambda value: value.mean, default=None)
        if best is None or min(best.mean, own.mean) <= 0:
            return own
        return Value(own.mean - best.mean, math.hypot(own.sd, best.sd))

    def draw(self, leaders: Mix, chance: Random) -> list[int]:
        """The candidates wanted in one mix. Of two that clash, the earlier is to be taken."""
        on = [
            number
            for number in self.undecided
            if chance.random()
            < min(max(self.margin(number).chance, _LEAST_CHANCE), 1 - _LEAST_CHANCE)
        ]
        chance.shuffle(on)
        return on + sorted(leaders.difference(self.undecided))


def draw_tasks(information: Mapping[Task, float], count: int, chance: Random) -> list[Task]:
    """Each in proportion to what it would tell, and none twice (Efraimidis and Spirakis, 2006)."""
    keys = {
        task: math.log(1 - chance.random()) / (told + 1e-30) for task, told in information.items()
    }
    return sorted(keys, key=keys.__getitem__, reverse=True)[:count]
