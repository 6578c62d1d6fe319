"""RRSI's rule for a measured candidate (arXiv 2609.24972)."""

from git_evolve.config.policy import Gate
from git_evolve.records import Comparison
from git_evolve.stats.rulings import Ruling, describe_cost, describe_points, exceeds, judge_gain


def judge_rrsi(
    comparison: Comparison, gate: Gate, *, best: float, noise_band: float, novelty: int
) -> Ruling:
    """The floor, then one of the two cost rules. As in the paper, an unknown cost is none."""
    if exceeds(best - noise_band, comparison.candidate):
        return Ruling(
            False,
            "floor",
            f"scored {comparison.candidate:.3f}, below the floor of {best - noise_band:.3f} "
            "(the best so far, less the noise band)",
        )
    if exceeds(comparison.gain, noise_band):
        return judge_gain(comparison, gate)
    return _judge_within_noise(comparison, gate, novelty)


def _judge_within_noise(comparison: Comparison, gate: Gate, novelty: int) -> Ruling:
    """w_s dS - w_c dC + w_n nu > 0."""
    merit = (
        gate.score_weight * comparison.gain
        - gate.cost_weight * (comparison.cost or 0)
        + gate.novelty_weight * novelty
    )
    admissible = exceeds(merit, 0)
    new_part = " and a new structural component" if novelty else ""
    reason = (
        f"{describe_points(comparison)} is within noise; with {describe_cost(comparison)}"
        f"{new_part} it weighs {merit:+.2f}, {'above' if admissible else 'not above'} zero"
    )
    return Ruling(admissible, "within_noise", reason)
