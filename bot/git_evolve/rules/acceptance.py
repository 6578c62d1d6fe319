"""Whether a measured candidate is admissible (RRSI, arXiv 2609.24972)."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from git_evolve.config.policy import Gate
from git_evolve.config.schema import Guard
from git_evolve.records import Comparison, Measurement, Outcome, Task, Trial, Verdict


@dataclass(frozen=True)
class Ruling:
    admissible: bool
    rule: str
    reason: str

    def verdict(self, comparison: Comparison | None, kept: Outcome = "accepted") -> Verdict:
        return Verdict(kept if self.admissible else "rejected", self.reason, self.rule, comparison)


def exceeds(value: float, limit: float) -> bool:
    """`value > limit`, blind to floating-point dust, so that a tie is a tie."""
    return round(value - limit, 9) > 0


def judge_rrsi(
    comparison: Comparison, gate: Gate, *, best: float, noise_band: float, novelty: int
) -> Ruling:
    """The floor, then one of the two cost rules. As in the paper, unknown tokens cost nothing."""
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


def judge_gain(comparison: Comparison, gate: Gate) -> Ruling:
    """dC <= beta_0 + beta_1 dS."""
    growth = comparison.tokens or 0
    allowed = tokens_paid_for(comparison.gain, gate.free_token_growth, gate.token_growth_per_gain)
    opening = f"{describe_points(comparison)} is beyond noise"
    if exceeds(growth, allowed):
        reason = f"{opening} but pays for {allowed:.0%} more tokens, not {growth:.0%}"
        return Ruling(False, "cost", reason)
    link = " and pays for" if growth > 0 else ", with"
    return Ruling(True, "gain", f"{opening}{link} {describe_tokens(comparison)}")


def tokens_paid_for(gain: float, free: float, per_gain: float) -> float:
    return free + per_gain * gain


def token_terms(gate: Gate) -> dict[str, float]:
    return {"free_tokens": gate.free_token_growth, "tokens_per_gain": gate.token_growth_per_gain}


def _judge_within_noise(comparison: Comparison, gate: Gate, novelty: int) -> Ruling:
    """w_s dS - w_c dC + w_n nu > 0."""
    merit = (
        gate.score_weight * comparison.gain
        - gate.cost_weight * (comparison.tokens or 0)
        + gate.novelty_weight * novelty
    )
    admissible = exceeds(merit, 0)
    new_part = " and a new structural component" if novelty else ""
    reason = (
        f"{describe_points(comparison)} is within noise; with {describe_tokens(comparison)}"
        f"{new_part} it weighs {merit:+.2f}, {'above' if admissible else 'not above'} zero"
    )
    return Ruling(admissible, "within_noise", reason)


def judge_greedy(comparison: Comparison) -> Ruling:
    higher = exceeds(comparison.gain, 0)
    verdict = "the score went up" if higher else "the score did not go up"
    return Ruling(higher, "greedy", f"{describe_points(comparison)}: {verdict}")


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


def check_growth(
    earlier: float, step: float | None, cap: float | None, doubt: float = 0
) -> Ruling | None:
    """Relative changes in tokens compound. Refuses a `step` too large by more than `doubt`."""
    growth = (1 + earlier) * (1 + (step or 0)) - 1
    if cap is None or not exceeds(growth - (1 + earlier) * doubt, cap):
        return None
    reason = f"uses {growth:.0%} more tokens than the run's start, and the cap is {cap:.0%}"
    return Ruling(False, "total_cost", reason)


def too_many_missing(measurement: Measurement, max_missing: float) -> bool:
    return exceeds(measurement.missing / measurement.expected, max_missing)


def describe_points(comparison: Comparison) -> str:
    if not round(comparison.gain, 9):
        return "a change of 0 points"
    return f"{'gain' if comparison.gain > 0 else 'loss'} of {abs(comparison.gain) * 100:.1f} points"


def describe_tokens(comparison: Comparison) -> str:
    if comparison.tokens is None:
        return "tokens not reported"
    if not round(comparison.tokens, 4):
        return "about the same tokens"
    size = abs(comparison.tokens)
    return (
        f"{size:.{0 if size >= 0.01 else 2}%} {'more' if comparison.tokens > 0 else 'fewer'} tokens"
    )
