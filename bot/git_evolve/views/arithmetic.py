"""A verdict's figures, worked out again from the stored trials."""

import math
from collections.abc import Callable, Iterator, Mapping
from statistics import fmean
from typing import Any

from git_evolve.records import COST_NOUNS, Comparison, Trial, Verdict, counted
from git_evolve.stats.basis import Basis, Recomputed, recompute
from git_evolve.stats.rulings import exceeds, tokens_paid_for
from git_evolve.store.journal.results import Results
from git_evolve.store.state.notes import describe_score

_Figures = Callable[[Comparison], list[float]]
_ROWS = 12
_METHODS = {
    "pairs": "paired trials",
    "repeats": "the noise between repeats",
    "tasks": "the tasks, taken as a sample",
}


def arithmetic(results: Results, verdict: Verdict) -> dict[str, Any]:
    """`recomputed` is None where the journal does not list the verdict's trials, or lacks one."""
    recorded = verdict.comparison
    assert recorded is not None
    facts = {"verdict": verdict.outcome, "reason": verdict.reason, "recomputed": None}
    if (basis := results.basis(recorded.basis)) is None:
        return facts
    try:
        found = recompute(
            basis, results.trials(basis.keys[0]), results.trials(basis.keys[1]), recorded.measure
        )
    except KeyError:
        return facts
    scores_agree = _agree(
        found.comparison, recorded, lambda c: [c.base, c.candidate, c.low, c.high]
    )
    costs_agree = _agree(found.comparison, recorded, lambda c: [c.tokens or 0, c.cost or 0])
    agreement = {"agrees": scores_agree and costs_agree, "scores_agree": scores_agree}
    return facts | {"recomputed": _figures(basis, found) | agreement}


def _figures(basis: Basis, found: Recomputed) -> dict[str, Any]:
    comparison = found.comparison
    checks = _checks(comparison, basis.limits)
    return {
        "method": basis.method,
        "score": describe_score(comparison),
        "tokens": comparison.tokens,
        "standard_error": found.error,
        "widths": None if found.error is None else [basis.widths.low, basis.widths.high],
        "checks": [{"check": text, "holds": holds} for text, holds in checks],
        "tasks": [
            {"id": row.id, "split": row.split, "base": _scores(a), "candidate": _scores(b)}
            for row, a, b in found.trials
        ],
    }


def _scores(trials: list[Trial]) -> list[float | None]:
    return [trial.score for trial in trials]


def _agree(found: Comparison, recorded: Comparison, figures: _Figures) -> bool:
    both = zip(figures(found), figures(recorded), strict=True)
    return all(math.isclose(a, b, abs_tol=1e-6) for a, b in both)


def _checks(found: Comparison, limits: Mapping[str, float]) -> Iterator[tuple[str, bool]]:
    is_gain = False
    if "best" in limits:
        best, band = limits["best"], limits["noise_band"]
        floor = f"{found.candidate:.3f} reaches the floor, {best:.3f} - {band:.3f}"
        yield f"{floor} = {best - band:.3f}", not exceeds(best - band, found.candidate)
        is_gain = exceeds(found.gain, band)
        yield f"{found.gain * 100:+.1f} points passes the noise band of {band * 100:.1f}", is_gain
    if "margin" in limits:
        is_gain, margin = exceeds(found.low, 0), limits["margin"]
        yield f"the interval's low end, {found.low * 100:+.1f}, is above zero", is_gain
        if not is_gain and found.saves:
            within = f"is within a saving's margin of {margin * 100:.2g}"
            yield f"{found.low * 100:+.1f} {within}", not exceeds(-margin, found.low)
    if is_gain and (cost := found.cost) is not None:
        free, rate = limits["free_tokens"], limits["tokens_per_gain"]
        allowed = tokens_paid_for(found.gain, free, rate)
        paid = f"{free:.0%} + {rate:g} x {found.gain:.1%} = {allowed:.0%}"
        yield (
            f"{cost:+z.0%} {COST_NOUNS[found.measure]} is within {paid}",
            not exceeds(cost, allowed),
        )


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
        low, high = found["widths"]
        lines.append(
            f"          {low:.2f} standard errors of {found['standard_error'] * 100:.1f} below, "
            f"{high:.2f} above"
        )
    if found["tokens"] is not None:
        lines.append(f"tokens    {found['tokens']:+.1%}")
    lines += [f"{'yes' if c['holds'] else 'no':<10}{c['check']}" for c in found["checks"]]
    lines += _changed_tasks(tasks)
    if found["agrees"]:
        return [*lines, "These figures agree with the verdict's."]
    if found["scores_agree"]:
        return [
            *lines,
            "The scores agree with the verdict's, but its cost is not the plain mean given here.",
            "Earlier releases capped the dearest trials before they took the mean.",
        ]
    return [*lines, "THESE FIGURES DIFFER FROM THE VERDICT'S: the stored trials are not its own."]


def _changed_tasks(tasks: list[dict[str, Any]]) -> Iterator[str]:
    means = ((task, fmean(task["base"] or [0]), fmean(task["candidate"] or [0])) for task in tasks)
    changed = sorted((m for m in means if round(m[2] - m[1], 9)), key=lambda m: -abs(m[2] - m[1]))
    for task, before, after in changed[:_ROWS]:
        split = "" if task["split"] == "evolve" else f" ({task['split']})"
        yield f"          {before:.2f} -> {after:.2f}  {task['id']}{split}"
    if len(changed) > _ROWS:
        yield f"          and {counted(len(changed) - _ROWS, 'more task')} that changed; see --json"
