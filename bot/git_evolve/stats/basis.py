"""Which trials a comparison came from, and how, so that anyone can work it out again."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from git_evolve.records import Comparison, CostMeasure, Measurement, Split, Task, Trial
from git_evolve.stats import paired, statistics
from git_evolve.stats.paired import Pair, Widths

Cited = int | tuple[float, float | None]
"""A stored trial's number; or the score and tokens of one that was missing, or was estimated."""
Stored = Mapping[tuple[str, int], Trial]


@dataclass(frozen=True)
class Row:
    """Which trials of one task a comparison used on each side."""

    task: str
    """Its key."""
    id: str
    split: Split
    base: tuple[Cited, ...]
    candidate: tuple[Cited, ...]


@dataclass(frozen=True)
class Basis:
    """The trials and the method behind a verdict, stored so that anyone can recompute it.

    A stored format.
    """

    method: Literal["pairs", "repeats", "tasks"]
    """What the interval rests on: paired trials, noise between repeats, or tasks as a sample."""
    rows: tuple[Row, ...]
    keys: tuple[str, str] = ("", "")
    """The measurement keys of the base and of the candidate."""
    widths: Widths = field(default_factory=Widths)
    repeats: int = 1
    noise_sd: float = 0
    """As calibrated, for trials that have no repeats."""
    limits: dict[str, float] = field(default_factory=dict)
    """What the gate held the figures against."""
    revision: int = 0
    """Of the rule for `pairs`. Under 0, each task counted once if either side never varied."""


@dataclass(frozen=True)
class Recomputed:
    """A comparison worked out again from stored trials, for `show` to check a verdict."""

    comparison: Comparison
    error: float | None
    """The standard error of the change, where the interval is a multiple of it."""
    trials: list[tuple[Row, list[Trial], list[Trial]]]


def of_pairs(pairs: Sequence[Pair], widths: Widths | None = None) -> Basis:
    by_task: dict[Task, list[Pair]] = {}
    for pair in pairs:
        by_task.setdefault(pair.task, []).append(pair)
    rows = (
        _row(task, [pair.base for pair in own], [pair.candidate for pair in own])
        for task, own in by_task.items()
    )
    return Basis("pairs", tuple(rows), widths=widths or Widths(), revision=1)


def of_measurements(before: Measurement, after: Measurement, noise_sd: float | None) -> Basis:
    """Without `noise_sd`, the tasks are taken as a sample."""
    rows = (_row(t, before.trials[t.key], after.trials[t.key]) for t in before.tasks)
    method: Literal["tasks", "repeats"] = "tasks" if noise_sd is None else "repeats"
    return Basis(method, tuple(rows), repeats=before.repeats, noise_sd=noise_sd or 0)


def sides_of(
    basis: Basis, base: Stored, candidate: Stored
) -> list[tuple[list[Trial], list[Trial]]]:
    """By row. Raises KeyError if a trial is not stored."""
    return [(_trials(r, r.base, base), _trials(r, r.candidate, candidate)) for r in basis.rows]


def recompute(basis: Basis, base: Stored, candidate: Stored, measure: CostMeasure) -> Recomputed:
    sides = sides_of(basis, base, candidate)
    found = [(row, *two) for row, two in zip(basis.rows, sides, strict=True)]
    tasks = [Task(row.id, row.split, {"key": row.task}) for row in basis.rows]
    if basis.method == "pairs":
        pairs = paired.from_sides(tasks, sides)
        scores = paired.scores(pairs)
        if not basis.revision:
            scores.repeats_are_evidence = all(scores.varies)
        score = basis.widths.estimate(scores)
        return Recomputed(basis.widths.compare(pairs, measure, score), score.error, found)
    by_task = list(zip(tasks, sides, strict=True))
    before = Measurement(tasks, basis.repeats, {t.key: own for t, (own, _) in by_task})
    after = Measurement(tasks, basis.repeats, {t.key: own for t, (_, own) in by_task})
    if basis.method == "tasks":
        return Recomputed(statistics.compare_as_sample(before, after, measure), None, found)
    error = statistics.rerun_error(before, after, basis.noise_sd)
    return Recomputed(statistics.compare(before, after, basis.noise_sd, measure), error, found)


def _row(task: Task, base: Sequence[Trial], candidate: Sequence[Trial]) -> Row:
    def cited(trials: Sequence[Trial]) -> tuple[Cited, ...]:
        return tuple(t.number if t.at else (t.score or 0, t.tokens) for t in trials)

    return Row(task.key, task.id, task.split, cited(base), cited(candidate))


def _trials(row: Row, cited: Sequence[Cited], stored: Stored) -> list[Trial]:
    return [
        stored[row.task, each]
        if isinstance(each, int)
        else Trial(row.task, -1, each[0], 0, each[1])
        for each in cited
    ]
