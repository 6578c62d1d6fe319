"""Whether a gain is enough to keep a candidate, and the words for it."""

from dataclasses import dataclass

from git_evolve.config.policy import Gate
from git_evolve.records import COST_NOUNS, Comparison, Verdict


@dataclass(frozen=True)
class Ruling:
    """One acceptance rule's answer to whether a candidate may be kept, with the reason."""

    admissible: bool
    rule: str
    reason: str

    def verdict(self, comparison: Comparison | None) -> Verdict:
        return Verdict(
            "accepted" if self.admissible else "rejected", self.reason, self.rule, comparison
        )


def exceeds(value: float, limit: float) -> bool:
    """`value > limit`, blind to floating-point dust, so that a tie is a tie."""
    return round(value - limit, 9) > 0


def judge_gain(comparison: Comparison, gate: Gate) -> Ruling:
    """Whether the gain pays for its cost: dC <= beta_0 + beta_1 dS in RRSI (arXiv 2609.24972)."""
    growth, noun = comparison.cost or 0, COST_NOUNS[comparison.measure]
    allowed = tokens_paid_for(comparison.gain, gate.free_token_growth, gate.token_growth_per_gain)
    opening = f"{describe_points(comparison)} is beyond noise"
    if exceeds(growth, allowed):
        reason = f"{opening} but pays for {allowed:.0%} more {noun}, not {growth:.0%}"
        return Ruling(False, "cost", reason)
    link = " and pays for" if growth > 0 else ", with"
    return Ruling(True, "gain", f"{opening}{link} {describe_cost(comparison)}")


def tokens_paid_for(gain: float, free: float, per_gain: float) -> float:
    return free + per_gain * gain


def token_terms(gate: Gate) -> dict[str, float]:
    return {"free_tokens": gate.free_token_growth, "tokens_per_gain": gate.token_growth_per_gain}


def judge_greedy(comparison: Comparison) -> Ruling:
    higher = exceeds(comparison.gain, 0)
    verdict = "the score went up" if higher else "the score did not go up"
    return Ruling(higher, "greedy", f"{describe_points(comparison)}: {verdict}")


def describe_points(comparison: Comparison) -> str:
    if not round(comparison.gain, 9):
        return "a change of 0 points"
    return f"{'gain' if comparison.gain > 0 else 'loss'} of {abs(comparison.gain) * 100:.1f} points"


def describe_cost(comparison: Comparison) -> str:
    change, noun = comparison.cost, COST_NOUNS[comparison.measure]
    if change is None:
        return f"{noun} not reported"
    if not round(change, 4):
        return f"about the same {noun}"
    size = abs(change)
    return f"{size:.{0 if size >= 0.01 else 2}%} {'more' if change > 0 else 'fewer'} {noun}"


def describe_effect(effect: Comparison) -> str:
    return (
        f"its own effect is {effect.gain * 100:+.1f} points ({effect.low * 100:+.1f} to "
        f"{effect.high * 100:+.1f}), with {describe_cost(effect)}"
        + (
            f"; it fires in {effect.firing:.0%} of rollouts"
            if effect.firing not in (None, 1)
            else ""
        )
    )
