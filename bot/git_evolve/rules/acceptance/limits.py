"""The limits that hold under every gate: guards, must-pass tasks, tokens and missing trials."""

from collections.abc import Iterable, Mapping

from git_evolve.config.policy import Gate
from git_evolve.config.schema import Guard
from git_evolve.records import COST_NOUNS, Measurement, Task, Trial
from git_evolve.rules.acceptance.rulings import Ruling, exceeds


def check_guards(
    guards: Mapping[str, Guard], base: Measurement, candidate: Measurement
) -> Ruling | None:
    """The first guard that fails. A metric that is not reported fails its guard."""
    for name, guard in guards.items():
        before, after = base.metric(name), candidate.metric(name)
        change = None if before is None or after is None else after - before
        if refusal := check_guard(name, guard, change):
            return refusal
    return None


def check_guard(name: str, guard: Guard, change: float | None, doubt: float = 0) -> Ruling | None:
    """Refuses a change that passes a limit by more than `doubt`, which may be negative."""
    if change is None:
        return Ruling(False, "guard", f"the guarded metric {name} was not reported")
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


def check_growth(earlier: float, step: float | None, gate: Gate, doubt: float = 0) -> Ruling | None:
    """Relative changes in cost compound. Refuses a `step` too large by more than `doubt`."""
    growth, cap = (1 + earlier) * (1 + (step or 0)) - 1, gate.max_token_growth
    if cap is None or not exceeds(growth - (1 + earlier) * doubt, cap):
        return None
    noun = COST_NOUNS[gate.cost]
    reason = f"uses {growth:.0%} more {noun} than the run's start, and the cap is {cap:.0%}"
    return Ruling(False, "total_cost", reason)


def too_many_missing(measurement: Measurement, max_missing: float) -> bool:
    return exceeds(measurement.missing / measurement.expected, max_missing)
