"""The limits that hold under every gate: guards, must-pass tasks, cost and missing trials."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from git_evolve.config.policy import Gate
from git_evolve.config.schema import Guard
from git_evolve.records import COST_NOUNS, Measurement, Task, Trial, counted
from git_evolve.stats import paired
from git_evolve.stats.paired import Pair
from git_evolve.stats.readings import Readings
from git_evolve.stats.rulings import Ruling, exceeds
from git_evolve.stats.statistics import Z_90


@dataclass(frozen=True)
class Limit:
    """How the pairs so far stand against one guard, or against one cap on cost."""

    readings: Readings
    excess: float
    """By how many standard errors the candidate is past the limit. Negative if it is within it."""
    refusal: Ruling | None
    """The reason to refuse, if the estimate is past the limit."""


def guard_limits(guards: Mapping[str, Guard], pairs: Sequence[Pair]) -> Iterator[Limit]:
    """One for each guard whose metric has been reported."""
    for name, guard in guards.items():
        if found := paired.metric(pairs, name):
            below = -math.inf if guard.max_drop is None else -found.excess(offset=-guard.max_drop)
            above = -math.inf if guard.max_rise is None else found.excess(offset=guard.max_rise)
            refusal = check_guard(name, guard, found.candidate - found.base)
            if refusal:
                reason = f"{refusal.reason} ({_evidence(found)})"
                refusal = Ruling(False, refusal.rule, reason)
            yield Limit(found, max(below, above), refusal)


def describe_guards(guards: Mapping[str, Guard], pairs: Sequence[Pair]) -> Iterator[str]:
    """What each guard that holds was judged on."""
    for name in guards:
        if found := paired.metric(pairs, name):
            yield f"{name} is within its guard ({_evidence(found)})"


def _evidence(found: Readings) -> str:
    low, high = paired.estimate(found).bounds(Z_90)
    return f"a change of {low:+z.2g} to {high:+z.2g}, in {counted(found.pairs, 'pair')} of trials"


def check_guards(
    guards: Mapping[str, Guard], base: Measurement, candidate: Measurement
) -> Ruling | None:
    """The first guard that fails, for a gate that runs a fixed number of trials."""
    pairs = [
        Pair(task, *trials)
        for task in base.tasks
        for trials in zip(base.trials[task.key], candidate.trials[task.key], strict=False)
    ]
    refusals = (limit.refusal for limit in guard_limits(guards, pairs))
    return check_reported(guards, pairs) or next(filter(None, refusals), None)


def check_reported(guards: Mapping[str, Guard], pairs: Sequence[Pair]) -> Ruling | None:
    """A guard fails if no pair of trials reports its metric."""
    for name in guards:
        if paired.metric(pairs, name) is None:
            return Ruling(False, "guard", f"the guarded metric {name} was not reported")
    return None


def check_guard(name: str, guard: Guard, change: float, doubt: float = 0) -> Ruling | None:
    """Refuses a change that passes a limit by more than `doubt`."""
    for verb, size, limit in (("fell", -change, guard.max_drop), ("rose", change, guard.max_rise)):
        if limit is not None and exceeds(size - doubt, limit):
            reason = f"{name} {verb} by {size:.3g}, and its guard allows {limit:g}"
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
