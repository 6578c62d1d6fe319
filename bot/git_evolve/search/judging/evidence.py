"""Tying a verdict to the trials behind it, or to the side that is to blame for their lack."""

from dataclasses import replace

from git_evolve.evals.evaluator import MeasuredHarness
from git_evolve.evals.missing import UnmeasurableError, outage
from git_evolve.records import Measurement, Verdict
from git_evolve.stats.basis import Basis, sides_of
from git_evolve.stats.shifts import with_shifts


def cite(
    verdict: Verdict,
    basis: Basis,
    base: MeasuredHarness,
    candidate: MeasuredHarness,
    **limits: float,
) -> Verdict:
    """The verdict, with a pointer to its trials, and their other costs and their metrics."""
    if verdict.comparison is None:
        return verdict
    results, keys = base.evaluator.results, (base.key, candidate.key)
    name = results.cite(replace(basis, keys=keys, limits=limits))
    comparison = with_shifts(verdict.comparison, sides_of(basis, *map(results.trials, keys)))
    return replace(verdict, comparison=replace(comparison, basis=name))


def blame(parent: MeasuredHarness, what: str, measurement: Measurement) -> Exception:
    """The fault is the candidate's only if its parent still runs."""
    if not parent.is_working():
        return outage("the candidate or its parent", measurement)
    cause = measurement.problem or next((t.feedback for t in measurement.all_trials), "")
    return UnmeasurableError(f"{what}: {cause}", measurement.tasks)
