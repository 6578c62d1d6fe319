"""The change between two harnesses, from pairs of trials of the same tasks.

Tasks are taken in passes, each in a random order. So the differences between tasks stop adding
to the error once a pass is whole, and only the noise between repeats is left.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from git_evolve.records import Comparison, CostMeasure, Shift, Slice, Task, Trial
from git_evolve.stats.readings import Readings, scatter
from git_evolve.stats.shifts import Sides, relative_change, unit_of
from git_evolve.stats.statistics import Z_90

_PRIOR_REPEATS = 40
"""The noise starts from the whole difference between the sides, with this weight. Most repeats
agree, so that a few dozen often show far too little of it."""


@dataclass(frozen=True)
class Pair:
    """One trial of the base and one of the candidate on the same task, to be compared."""

    task: Task
    base: Trial
    candidate: Trial

    @property
    def change(self) -> float:
        return (self.candidate.score or 0) - (self.base.score or 0)


@dataclass(frozen=True)
class Estimate:
    """The means of two harnesses, and the standard error of their difference.

    Means are over tasks, so a task that was run more often counts no more.
    """

    base: float
    candidate: float
    error: float
    """The standard error of the change."""

    @property
    def change(self) -> float:
        return self.candidate - self.base

    def bounds(self, z: float) -> tuple[float, float]:
        return self.change - z * self.error, self.change + z * self.error


def from_history(
    tasks: Iterable[Task],
    base: Mapping[str, Sequence[Trial]],
    candidate: Mapping[str, Sequence[Trial]],
) -> list[Pair]:
    """The stored trials of each task, paired by number where they can be, or else newest first."""
    pairs = []
    for task in tasks:
        before, after = (
            {t.number: t for t in side.get(task.key, ())} for side in (base, candidate)
        )
        shared = [Pair(task, before[number], after[number]) for number in after if number in before]
        newest = zip(reversed(before.values()), reversed(after.values()), strict=False)
        pairs += shared or [Pair(task, *trials) for trials in newest]
    return pairs


def from_sides(tasks: Iterable[Task], sides: Sides) -> list[Pair]:
    by_task = zip(tasks, sides, strict=True)
    return [Pair(task, *trials) for task, two in by_task for trials in zip(*two, strict=False)]


def scores(pairs: Iterable[Pair]) -> Readings:
    return _readings(pairs, lambda trial: trial.score or 0)


def metric(pairs: Iterable[Pair], name: str) -> Readings | None:
    """None unless both sides of some pair report it."""
    found = _readings(pairs, lambda trial: trial.reading(name))
    return found if found.pairs else None


def cost(pairs: Iterable[Pair], measure: CostMeasure) -> Readings | None:
    """None unless both sides of some pair report it."""
    found = _readings(pairs, lambda trial: trial.cost(measure))
    return found if found.pairs else None


def compare(pairs: Sequence[Pair], z: float, measure: CostMeasure = "tokens") -> Comparison:
    """With intervals of z standard errors. Proposers read it, so it names only evolve tasks."""
    score, tokens = estimate(scores(pairs)), _shift(pairs, z, "tokens")
    other = None if measure == "tokens" else _shift(pairs, z, measure)
    low, high = score.bounds(z)
    changes = {t.id: change for t, change in changes_by_task(pairs).items() if t.split == "evolve"}
    return Comparison(
        score.base,
        score.candidate,
        max(low, -1),
        min(high, 1),
        tokens.change if tokens else None,
        fixed=tuple(task for task, change in changes.items() if change > 1e-9),
        broken=tuple(task for task, change in changes.items() if change < -1e-9),
        token_interval=tokens.interval if tokens else None,
        measure=measure,
        costs=(other,) if other else (),
    )


def _shift(pairs: Sequence[Pair], z: float, measure: CostMeasure) -> Shift | None:
    if (found := cost(pairs, measure)) is None:
        return None
    change = relative_change(found.base, found.candidate, measure)
    return Shift(measure, change, found.ratio_bounds(z, unit_of(found.base, measure)))


def changes_by_task(pairs: Iterable[Pair]) -> dict[Task, float]:
    changes: dict[Task, list[float]] = {}
    for pair in pairs:
        changes.setdefault(pair.task, []).append(pair.change)
    return {task: fmean(values) for task, values in changes.items()}


def _readings(pairs: Iterable[Pair], read: Callable[[Trial], float | None]) -> Readings:
    by_task: dict[str, list[tuple[float, float]]] = {}
    for pair in pairs:
        before, after = read(pair.base), read(pair.candidate)
        if before is not None and after is not None:
            by_task.setdefault(pair.task.key, []).append((before, after))
    return Readings(list(by_task.values()))


def estimate(found: Readings) -> Estimate:
    """It counts one disagreement more, so that a few pairs which agree are no certainty."""
    changes, repeats = found.differences(), found.repeats
    means = [fmean(task) for task in changes]
    if not found.repeats_are_evidence:
        variance = sum(mean**2 for mean in means) + _typical(means) ** 2
    else:
        whole = fmean(change**2 for task in changes for change in task)
        noise = (scatter(changes) + _PRIOR_REPEATS * whole) / (repeats + _PRIOR_REPEATS)
        variance = (noise or 1 / repeats) * sum(1 / len(task) for task in changes)
    error = math.sqrt(variance) / len(changes)
    return Estimate(found.base, found.candidate, error)


def estimate_for_new_tasks(found: Readings) -> Estimate:
    """The tasks are a sample, so each is one observation however often it was run.

    It counts one disagreement more, as `estimate` does. The divisor is that of Wilson's interval:
    the 90% interval is above zero just when the changes would seldom add up to so much if each
    were as likely to be a loss.
    """
    means, change = [fmean(task) for task in found.differences()], found.candidate - found.base
    squares = sum((mean - change) ** 2 for mean in means) + _typical(means) ** 2
    error = math.sqrt(squares / len(means) / max(len(means) - Z_90**2, 0.1))
    return Estimate(found.base, found.candidate, error)


def _typical(changes: Sequence[float]) -> float:
    """The size of one disagreement: 1 for pass or fail, less for graded scores."""
    total = sum(map(abs, changes))
    return sum(change**2 for change in changes) / total if total > 1e-9 else 1


@dataclass(frozen=True)
class Widths:
    """How many standard errors an interval reaches below and above the change."""

    low: float = Z_90
    high: float = Z_90
    is_exact: bool = False
    """Repeats show no variance, so what moved no task down has done no harm, and the reverse."""
    for_new_tasks: bool = False
    """The interval is for other tasks of this kind, and not for these very tasks."""

    def estimate(self, found: Readings) -> Estimate:
        return (estimate_for_new_tasks if self.for_new_tasks else estimate)(found)

    def compare(self, pairs: Sequence[Pair], measure: CostMeasure, score: Estimate) -> Comparison:
        comparison = compare(pairs, self.high, measure)
        low, high = max(score.bounds(self.low)[0], -1), min(score.bounds(self.high)[1], 1)
        if self.is_exact:
            changes = task_changes(pairs)
            low = max(low, 0) if min(changes) >= 0 else low
            high = min(high, 0) if max(changes) <= 0 else high
        return replace(comparison, low=low, high=high)


def slices(pairs: Iterable[Pair], field: str, widths: Widths) -> tuple[Slice, ...]:
    """The change for each value of the tasks' `field`, with its 90% interval."""
    groups: dict[str, list[Pair]] = {}
    for pair in pairs:
        for name in pair.task.slices(field):
            groups.setdefault(name, []).append(pair)
    found = []
    for name, own in groups.items():
        score, tasks = widths.estimate(scores(own)), len({pair.task for pair in own})
        low, high = score.bounds(Z_90)
        found.append(Slice(name, tasks, score.base, score.candidate, max(low, -1), min(high, 1)))
    return tuple(sorted(found, key=lambda each: (each.candidate - each.base, each.name)))


def task_changes(pairs: Sequence[Pair]) -> list[float]:
    """Without floating-point dust."""
    return [round(change, 9) for change in changes_by_task(pairs).values()]
