"""The costs and metrics that a verdict shows, beside the one cost that it was reached by."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from statistics import fmean

from git_evolve.records import Comparison, CostMeasure, Shift, Trial

Sides = Sequence[tuple[Sequence[Trial], Sequence[Trial]]]
"""By task, the base's trials and the candidate's."""

BESIDE_TOKENS: tuple[CostMeasure, ...] = ("usd", "seconds")
MOST_METRICS = 20
_LEAST: dict[CostMeasure, float] = {"tokens": 1, "usd": 1e-6, "seconds": 1e-3}


def unit_of(base: float, measure: CostMeasure) -> float:
    """What a change is relative to. Against a base that is free, any cost is a large rise."""
    return base or _LEAST[measure]


def relative_change(base: float, candidate: float, measure: CostMeasure) -> float:
    return (candidate - base) / unit_of(base, measure)


def cost_shift(sides: Sides, measure: CostMeasure) -> Shift | None:
    """The change in the plain mean of a cost. None unless both sides of some task report it."""
    means = _means(sides, partial(Trial.cost, measure=measure))
    return means and Shift(measure, relative_change(*means, measure), means=means)


def with_shifts(comparison: Comparison, sides: Sides) -> Comparison:
    """A change that the gate has estimated stays as it is, and only gets its means."""
    costs = []
    for measure in BESIDE_TOKENS:
        if plain := cost_shift(sides, measure):
            costs.append(replace(comparison.shift_in(measure) or plain, means=plain.means))
    names = sorted({name for _, after in sides for trial in after for name in trial.metrics})
    found = ((name, _means(sides, partial(_metric, name=name))) for name in names[:MOST_METRICS])
    metrics = (Shift(name, means[1] - means[0], means=means) for name, means in found if means)
    return replace(comparison, costs=tuple(costs), metrics=tuple(metrics), firing=_firing(sides))


def _firing(sides: Sides) -> float | None:
    """Over the pairs with the same trial number, which get the same replies until they part."""
    fired = [
        after.has_fired(before)
        for own in sides
        for before, after in zip(*own, strict=False)
        if before.number == after.number and before.calls and after.calls is not None
    ]
    return round(fmean(fired), 3) if fired else None


def _metric(trial: Trial, name: str) -> float | None:
    return trial.metrics.get(name)


def _means(sides: Sides, read: Callable[[Trial], float | None]) -> tuple[float, float] | None:
    """Over the tasks on which both sides report it."""
    values = ([[v for v in map(read, trials) if v is not None] for trials in two] for two in sides)
    both = [(fmean(before), fmean(after)) for before, after in values if before and after]
    return (fmean(a for a, _ in both), fmean(b for _, b in both)) if both else None
