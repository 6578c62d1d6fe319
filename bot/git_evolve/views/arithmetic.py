"""A verdict's figures, worked out again from the stored trials."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from git_evolve.records import COST_NOUNS, Comparison, Verdict, counted
from git_evolve.stats.basis import recompute
from git_evolve.stats.rulings import exceeds, tokens_paid_for
from git_evolve.store.journal.results import Results
from git_evolve.store.state.notes import describe_score

_METHODS = {
    "pairs": "paired trials",
    "repeats": "the noise between repeats",
    "tasks": "the tasks, taken as a sample",
}


def arithmetic(results: Results, verdict: Verdict) -> dict[str, Any]:
    """Recompute a verdict. `recomputed` is None if the journal does not have all its trials."""
    facts = {"verdict": verdict.outcome, "reason": verdict.reason, "recomputed": None}
    if not (recorded := verdict.comparison) or not (basis := results.basis(recorded.basis)):
        return facts
    base, candidate = map(results.trials, basis.keys)
    try:
        again = recompute(basis, base, candidate, recorded.measure)
    except KeyError:
        return facts
    found = again.comparison

    def agree(*figures: str) -> bool:
        both = ((getattr(found, name) or 0, getattr(recorded, name) or 0) for name in figures)
        return all(math.isclose(a, b, abs_tol=1e-6) for a, b in both)

    tasks = [
        {"id": row.id, "split": row.split}
        | {"base": [trial.score for trial in a], "candidate": [trial.score for trial in b]}
        for row, a, b in again.trials
    ]
    recomputed = {
        "method": basis.method,
        "score": describe_score(found),
        "tokens": found.tokens,
        "standard_error": again.error,
        "widths": None if again.error is None else [basis.widths.low, basis.widths.high],
        "checks": [{"check": text, "holds": holds} for text, holds in _checks(found, basis.limits)],
        "tasks": tasks,
        "agrees": agree("base", "candidate", "low", "high", "tokens", "cost"),
        "scores_agree": agree("base", "candidate", "low", "high"),
    }
    return facts | {"recomputed": recomputed}


def _checks(found: Comparison, limits: Mapping[str, float]) -> Iterator[tuple[str, bool]]:
    """Each limit that the gate applied, in words, and whether the figures meet it."""
    is_gain = False
    if "best" in limits:
        best, band = limits["best"], limits["noise_band"]
        floor = f"{found.candidate:.3f} reaches the floor, {best:.3f} - {band:.3f}"
        yield f"{floor} = {best - band:.3f}", not exceeds(best - band, found.candidate)
        is_gain = exceeds(found.gain, band)
        yield f"{found.gain * 100:+.1f} points passes the noise band of {band * 100:.1f}", is_gain
    if "margin" in limits:
        is_gain, margin = exceeds(found.low, 0), limits["margin"]
        check = f"the interval's low end, {found.low * 100:+.1f}, is above zero"
        if (least := limits.get("least_gain")) is not None:
            is_gain = exceeds(found.gain, least)
            check = f"{found.gain * 100:+.1f} points is more than the {least * 100:.1f} of chance"
        yield check, is_gain
        if not is_gain and found.saves:
            within = f"is within a saving's margin of {margin * 100:.2g}"
            yield f"{found.low * 100:+.1f} {within}", not exceeds(-margin, found.low)
    if is_gain and (cost := found.cost) is not None:
        free, rate = limits["free_tokens"], limits["tokens_per_gain"]
        allowed = tokens_paid_for(found.gain, free, rate)
        paid = f"{free:.0%} + {rate:g} x {found.gain:.1%} = {allowed:.0%}"
        added = f"{cost:+z.0%} {COST_NOUNS[found.measure]}"
        yield f"{added} is within {paid}", not exceeds(cost, allowed)


def describe_arithmetic(facts: dict[str, Any]) -> list[str]:
    if (found := facts["recomputed"]) is None:
        return ["The journal does not list this verdict's trials, so its figures are as recorded."]
    score, tasks = found["score"], found["tasks"]
    change = (score["candidate"] - score["base"]) * 100
    trials = (sum(len(task[side]) for task in tasks) for side in ("base", "candidate"))
    lines = [
        "trials    {:,} of the base and {:,} of the candidate".format(*trials)
        + f", on {counted(len(tasks), 'task')}",
        f"score     {score['candidate']:.3f} - {score['base']:.3f} = {change:+.1f} points",
        f"interval  {score['low'] * 100:+.1f} to {score['high'] * 100:+.1f}, from "
        + _METHODS[found["method"]],
    ]
    if found["widths"]:
        (low, high), error = found["widths"], found["standard_error"] * 100
        lines.append(f"          {low:.2f} standard errors of {error:.1f} below, {high:.2f} above")
    if found["tokens"] is not None:
        lines.append(f"tokens    {found['tokens']:+.1%}")
    lines += [f"{'yes' if c['holds'] else 'no':<10}{c['check']}" for c in found["checks"]]
    if found["agrees"]:
        return [*lines, "These figures agree with the verdict's."]
    if found["scores_agree"]:
        return [
            *lines,
            "The scores agree with the verdict's, but its cost is not the plain mean given here.",
            "Earlier releases capped the dearest trials before they took the mean.",
        ]
    return [*lines, "THESE FIGURES DIFFER FROM THE VERDICT'S: the stored trials are not its own."]
