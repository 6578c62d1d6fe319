"""Noise and intervals. Every interval is two-sided at 90%."""

import math
from dataclasses import replace
from statistics import NormalDist, fmean, variance

from git_evolve.records import Comparison, CostMeasure, Measurement, Shift
from git_evolve.stats.shifts import cost_shift

Z_90 = NormalDist().inv_cdf(0.95)
COIN_VARIANCE = 0.25
"""No score in [0, 1] varies more than a fair coin."""


def trial_variance(measurement: Measurement) -> float | None:
    """The mean, over tasks, of the unbiased variance between a task's trials.

    Resampling within tasks, as RRSI's reference code does, gives half of this at two trials.
    """
    repeated = [s for s in map(measurement.scores, measurement.tasks) if len(s) > 1]
    return fmean(variance(scores) for scores in repeated) if repeated else None


def noise_sd(variance_per_trial: float, rollouts: int) -> float:
    """sd(S1 - S2) for two evaluations of one harness, each of `rollouts` trials."""
    return math.sqrt(2 * variance_per_trial / rollouts)


def rerun_error(base: Measurement, candidate: Measurement, calibrated_sd: float) -> float:
    before, after = trial_variance(base), trial_variance(candidate)
    if before is None or after is None:
        return calibrated_sd
    return noise_sd((before + after) / 2, candidate.expected)


def compare(
    base: Measurement, candidate: Measurement, calibrated_sd: float, measure: CostMeasure = "tokens"
) -> Comparison:
    """The change on these very tasks: only rerun noise counts, not the choice of tasks."""
    sd, gain = rerun_error(base, candidate, calibrated_sd), candidate.score - base.score
    changes = [(task.id, candidate.task_score(task) - base.task_score(task)) for task in base.tasks]
    other = None if measure == "tokens" else cost_change(base, candidate, measure)
    return Comparison(
        base.score,
        candidate.score,
        max(gain - Z_90 * sd, -1),
        min(gain + Z_90 * sd, 1),
        cost_change(base, candidate, "tokens"),
        fixed=tuple(task for task, change in changes if change > 1e-9),
        broken=tuple(task for task, change in changes if change < -1e-9),
        measure=measure,
        costs=() if other is None else (Shift(measure, other),),
    )


def compare_as_sample(
    base: Measurement, candidate: Measurement, measure: CostMeasure = "tokens"
) -> Comparison:
    """Without repeats, noise cannot be told from differences between tasks; both are counted."""
    low, high = unseen_gain_interval(base, candidate)
    return replace(compare(base, candidate, 0, measure), low=low, high=high)


def cost_change(base: Measurement, candidate: Measurement, measure: CostMeasure) -> float | None:
    sides = [(base.trials.get(t.key, ()), candidate.trials.get(t.key, ())) for t in base.tasks]
    return shift.change if (shift := cost_shift(sides, measure)) else None


def unseen_gain_interval(base: Measurement, candidate: Measurement) -> tuple[float, float]:
    """The change on tasks like these, taking the tasks as a sample.

    A paired interval with two pseudo-tasks added, as Agresti and Min do for matched
    proportions, so that a few tasks that happen to agree do not pass for certainty.
    """
    changes = [candidate.task_score(task) - base.task_score(task) for task in base.tasks]
    size = len(changes) + 2
    centre = sum(changes) / size
    spread = (sum(change**2 for change in changes) + 1) / size - centre**2
    margin = Z_90 * math.sqrt(spread / size)
    gain = fmean(changes)
    return max(min(centre - margin, gain), -1), min(max(centre + margin, gain), 1)


def unseen_score_interval(measurement: Measurement) -> tuple[float, float]:
    """Wilson's interval over tasks. It errs on the wide side for graded or repeated scores."""
    size, score = len(measurement.tasks), measurement.score
    weight = Z_90**2 / size
    centre = (score + weight / 2) / (1 + weight)
    margin = math.sqrt(weight * score * (1 - score) + weight**2 / 4) / (1 + weight)
    return max(centre - margin, 0), min(centre + margin, 1)
