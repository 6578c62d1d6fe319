"""The limits that hold under every gate: guards, must-pass tasks, cost and missing trials."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from git_evolve.config.policy import Gate
from git_evolve.config.schema import Guard
from git_evolve.records import COST_NOUNS, Measurement, Task, Trial, counted
from git_evolve.stats import paired
from git_evolve.stats.paired import Pair
from git_evolve.stats.readings import Readings
from git_evolve.stats.rulings import Ruling, exceeds
from git_evolve.stats.statistics import Z_90

_SLICE_LOOKS = (30, 60, 120)
_SLICE_Z = 2.2
"""Chance passes 1.99 in 5% of tests with three looks (Pocock, 1977). The rest covers the normal
approximation."""


@dataclass(frozen=True)
class Limit:
    """How the pairs so far stand against one guard, or against one cap on cost."""

    readings: Readings
    excess: float
    """By how many standard errors the candidate is past the limit. Negative if it is within it."""
    refusal: Ruling | None
    """The reason to refuse, if the estimate is past the limit."""


def guard_limits(guards: Mapping[str, Guard], pairs: Sequence[Pair]) -> Iterator[Limit]:
    """One for each guard whose metric has been reported.

    A slice has few tasks, so its estimate often passes a limit by chance. It is refused only if
    its change is also beyond noise.
    """
    for name, guard in guards.items():
        if found := _guarded(name, guard, pairs):
            bounds = ((-1, guard.max_drop), (1, guard.max_rise))
            excess = max(_excess(found, guard, *bound) for bound in bounds)
            change = _change(found, guard)
            refusal = check_guard(name, guard, change)
            if guard.slice and _excess(found, guard, 1 if change > 0 else -1, 0) < _SLICE_Z:
                refusal = None
            if refusal:
                refusal = replace(refusal, reason=f"{refusal.reason} ({_evidence(found, guard)})")
            yield Limit(found, excess, refusal)


def describe_guards(guards: Mapping[str, Guard], pairs: Sequence[Pair]) -> Iterator[str]:
    """What each guard that has not refused was judged on."""
    for name, guard in guards.items():
        if found := _guarded(name, guard, pairs):
            is_past = check_guard(name, guard, _change(found, guard))
            standing = (
                "looks past its guard, but within noise" if is_past else "is within its guard"
            )
            yield f"{guard.subject(name)} {standing} ({_evidence(found, guard)})"


def slice_looks(rollouts: int) -> list[int]:
    """After how many pairs a guarded slice is looked at, if it may take so many rollouts."""
    return sorted({min(pairs, max(rollouts // 2, 1)) for pairs in _SLICE_LOOKS})


def is_slice_in_doubt(name: str, guard: Guard, pairs: Sequence[Pair]) -> bool:
    """Whether its estimate is past the limit, but not yet beyond noise."""
    return any(each.excess > 0 and not each.refusal for each in guard_limits({name: guard}, pairs))


def _guarded(name: str, guard: Guard, pairs: Sequence[Pair]) -> Readings | None:
    return paired.metric((pair for pair in pairs if guard.covers(pair.task)), guard.metric or name)


def _change(found: Readings, guard: Guard) -> float:
    means = found.base, found.candidate
    before, after = found.percentiles(guard.percentile) if guard.percentile else means
    return after - before


def _excess(found: Readings, guard: Guard, sign: int, limit: float | None) -> float:
    """By how many standard errors it has risen (`sign` 1) or fallen (-1) further than `limit`."""
    if limit is None:
        return -math.inf
    if guard.percentile:
        return found.beyond(guard.percentile, limit, sign).excess()
    return sign * found.excess(offset=sign * limit)


def _evidence(found: Readings, guard: Guard) -> str:
    pairs = f"in {counted(found.pairs, 'pair')} of trials"
    if guard.percentile:
        before, after = found.percentiles(guard.percentile)
        return f"from {before:.4g} to {after:.4g}, {pairs}"
    low, high = paired.estimate(found).bounds(Z_90)
    return f"a change of {low:+z.2g} to {high:+z.2g}, {pairs}"


def check_guards(
    guards: Mapping[str, Guard], base: Measurement, candidate: Measurement
) -> Ruling | None:
    """The first guard that fails, for a gate that runs a fixed number of trials."""
    sides = [(base.trials[task.key], candidate.trials[task.key]) for task in base.tasks]
    return first_refusal(guards, paired.from_sides(base.tasks, sides))


def first_refusal(guards: Mapping[str, Guard], pairs: Sequence[Pair]) -> Ruling | None:
    refusals = (limit.refusal for limit in guard_limits(guards, pairs))
    return check_reported(guards, pairs) or next(filter(None, refusals), None)


def check_reported(guards: Mapping[str, Guard], pairs: Sequence[Pair]) -> Ruling | None:
    """A guard fails if no pair of trials reports its metric."""
    for name, guard in guards.items():
        if _guarded(name, guard, pairs) is None:
            reason = f"the guarded metric {guard.subject(name)} was not reported"
            return Ruling(False, "guard", reason)
    return None


def check_guard(name: str, guard: Guard, change: float, doubt: float = 0) -> Ruling | None:
    """Refuses a change that passes a limit by more than `doubt`."""
    for verb, size, limit in (("fell", -change, guard.max_drop), ("rose", change, guard.max_rise)):
        if limit is not None and exceeds(size - doubt, limit):
            reason = f"{guard.subject(name)} {verb} by {size:.3g}, and its guard allows {limit:g}"
            return Ruling(False, "guard", reason)
    return None


def check_must_pass(trials: Iterable[tuple[Task, Trial]], pass_score: float) -> Ruling | None:
    """One failure is enough. Proposers read the reason, so it names no dev task."""
    for task, trial in trials:
        if task.must_pass and (trial.score or 0) < pass_score:
            which = f"the must-pass task '{task.id}'"
            which = which if task.split == "evolve" else "a must-pass dev task"
            return Ruling(False, "must_pass", f"failed {which}")
    return None


def check_growth(earlier: float, step: float | None, gate: Gate) -> Ruling | None:
    """Refuses a relative change in cost that, on top of the `earlier` ones, passes the cap."""
    growth, cap = (1 + earlier) * (1 + (step or 0)) - 1, gate.max_token_growth
    if cap is None or not exceeds(growth, cap):
        return None
    noun = COST_NOUNS[gate.cost]
    reason = f"uses {growth:.0%} more {noun} than the run's start, and the cap is {cap:.0%}"
    return Ruling(False, "total_cost", reason)


def too_many_missing(measurement: Measurement, max_missing: float) -> bool:
    return exceeds(measurement.missing / measurement.expected, max_missing)
