"""Whether a set of candidates is likely to break a guard, from the trials of mixes."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from git_evolve.config.schema import Guard
from git_evolve.stats.effects import Change, change_in
from git_evolve.stats.limits import check_guard
from git_evolve.stats.readings import percentile
from git_evolve.stats.regression import Design, Floats
from git_evolve.stats.rulings import Ruling, exceeds
from git_evolve.stats.statistics import Z_90


@dataclass(frozen=True)
class _Tail:
    """A limit on a percentile, put as the share of trials that may lie past a value."""

    past: str
    share: float
    """In the base's trials."""
    most: float


@dataclass(frozen=True)
class GuardFit:
    """What each candidate adds to a guarded mean, or to the share of trials in a `tail`."""

    name: str
    guard: Guard
    change: Change
    tail: _Tail | None = None

    def refusal(self, size: float, doubt: float, z: float) -> Ruling | None:
        """As in the gate, a slice must also have changed by more than noise."""
        if self.guard.slice and abs(size) < Z_90 * doubt:
            return None
        if (tail := self.tail) is None:
            return check_guard(self.name, self.guard, size, z * doubt)
        if size < doubt or not exceeds(tail.share + size - z * doubt, tail.most):
            return None
        reason = (
            f"{self.guard.subject(self.name)} passes its guard, with "
            f"{min(tail.share + size, 1):.0%} of the trials {tail.past}"
        )
        return Ruling(False, "guard", reason)


def fit_guard(
    name: str, guard: Guard, design: Design, values: Floats, is_base: NDArray[np.bool_]
) -> Iterator[GuardFit]:
    """NaN in `values` stands for a trial that the guard does not read."""
    if not guard.percentile:
        if change := change_in(design, values):
            yield GuardFit(name, guard, change)
        return
    is_read = ~np.isnan(values)
    design, values, is_base = design.where(is_read), values[is_read], is_base[is_read]
    if not is_base.any():
        return
    at, below = percentile(values[is_base].tolist(), guard.percentile), guard.percentile / 100
    sides = (("above", 1, guard.max_rise, 1 - below), ("below", -1, guard.max_drop, below))
    for word, sign, limit, most in sides:
        if limit is not None:
            is_past = sign * (values - at) > limit
            tail = _Tail(f"{word} {at + sign * limit:.4g}", float(is_past[is_base].mean()), most)
            if change := change_in(design, is_past.astype(float)):
                yield GuardFit(name, guard, change, tail)
