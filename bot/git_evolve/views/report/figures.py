"""The numbers behind the report's charts."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import accumulate
from operator import itemgetter
from statistics import fmean
from typing import Any, NamedTuple

from git_evolve.evals.trial_index import TrialIndex
from git_evolve.events import AUDIT_ROUND
from git_evolve.patterns.curriculum import priority
from git_evolve.records import Comparison, Spend, Verdict
from git_evolve.store.state.candidate import Candidate
from git_evolve.store.state.run_state import RunState
from git_evolve.store.upgrade import RETIRED_STEPS
from git_evolve.views.status import is_by_proof

FATES = ("accepted", "waiting", "turned down", "screened")
GRID_COLUMNS, GRID_ROWS, FOREST_ROWS = 60, 200, 40
_STEPS = {
    "try": "trying drafts",
    "aim": "finding failures",
    "mix": "mixes",
    "replay": "finishing replays",
    "trace": "tracing faults",
    "proof": "proofs",
    **RETIRED_STEPS,
}


def fate(verdict: Verdict) -> str:
    if verdict.outcome in ("accepted", "screened"):
        return verdict.outcome
    return "waiting" if verdict.outcome in ("pending", "held") else "turned down"


class Point(NamedTuple):
    """One comparison in the score charts. `tokens` is a multiple of the start's."""

    fate: str
    comparison: Comparison
    spent: float
    tokens: float | None


def scores(state: RunState) -> tuple[str, list[tuple[float, float]], list[Point]]:
    """The unit of spend, the incumbent's (spend, score) from start to now, and the comparisons.

    Only those on today's suite count, since the others cannot be compared with them.
    """
    unit, spent_by = _spending(state)
    suite = state.rounds[-1].suite if state.rounds else ""
    points, factors = [], dict[object, float]()
    for at, base, commit, found, mark in sorted(_comparisons(state, suite), key=itemgetter(0)):
        tokens = factors.get(state.top(base), 1) * (1 + (found.tokens or 0))
        factors[state.top(commit)] = tokens
        if mark:
            known = None if found.tokens is None else tokens
            points.append(Point(mark, found, spent_by(at), known))
    opened = zip([0.0, *state.closed_at], state.rounds, strict=False)
    line = [(spent_by(at), each.score) for at, each in opened if each.suite == suite]
    if is_by_proof(state) and line:
        proved = [point for point in points if point.fate == "accepted"]
        start = (line[0][0], proved[0].comparison.base if proved else line[-1][1])
        line = [start, *((point.spent, point.comparison.candidate) for point in proved)]
    elif line and state.score is not None:
        line.append((spent_by((state.closed_at or [0])[-1]), state.score))
    return unit, line and [*line, (spent_by(state.updated_at), line[-1][1])], points


def _comparisons(state: RunState, suite: str) -> Iterator[tuple[float, str, str, Comparison, str]]:
    """Each one's time, base, commit and result, and its fate if it is a fair score on `suite`."""
    for proof in state.proofs:
        verdict, terms = proof.verdict, proof.terms
        if verdict and verdict.comparison and proof.can_promote:
            mark = fate(verdict) if terms.suite == suite else ""
            yield proof.closed_at, terms.base, terms.commit, verdict.comparison, mark
    for c in () if is_by_proof(state) else state.candidates:
        own = c.trial_verdict
        if own and own.comparison and c.round != AUDIT_ROUND and c.verdict and c.commit:
            is_fair = own.rule != "batch" and state.rounds[c.round].suite == suite
            at = min([c.judged_at, *state.closed_at[c.round : c.round + 1]])
            yield at, c.parent, c.commit, own.comparison, fate(c.verdict) if is_fair else ""


def _spending(state: RunState) -> tuple[str, Callable[[float], float]]:
    """The unit of spend, which is dollars if all has a price, and the spend up to a time."""
    paid, total = [(at, each.spend) for at, each in state.payments if not each.test], state.spent
    in_dollars = bool(total.usd) and not total.unpriced
    times = [at for at, _ in paid]
    sums = [0, *accumulate(spend.usd if in_dollars else spend.rollouts for _, spend in paid)]
    return "dollars" if in_dollars else "rollouts", lambda at: sums[bisect_right(times, at)]


def effects(state: RunState) -> list[tuple[Candidate, str, Comparison]]:
    """Each edit with its fate and own effect, largest first. Those turned down are cut first."""
    found = [
        (c, "turned down" if c.reverted else fate(c.verdict), c.own_comparison)
        for c in state.candidates
        if c.verdict and c.own_comparison and c.round != AUDIT_ROUND
    ]
    found.sort(key=lambda each: (FATES.index(each[1]), -abs(each[2].gain)))
    return sorted(found[:FOREST_ROWS], key=lambda each: -each[2].gain)


def scale(bounds: Iterable[float]) -> Callable[[float], str]:
    """Places a change along a bar that holds zero and all these bounds, as a CSS percentage."""
    ends = [0, *bounds]
    low, span = min(ends), max(ends) - min(ends) or 1
    return lambda value: f"{3 + 94 * (value - low) / span:.1f}%"


def grid(state: RunState, trial_index: TrialIndex) -> dict[str, Any]:
    """Each task's mean score and number of trials, for the harness that each round started from.

    It has no rows if the harness never changed.
    """
    step = -(-len(state.rounds) // (GRID_COLUMNS - 1)) or 1
    columns = {str(each.round + 1): each.parent for each in state.rounds[::step]}
    columns["now"] = state.incumbent
    cells: dict[str, dict[str, tuple[float, int]]] = defaultdict(dict)
    keys = trial_index.keys_by_commit(state)
    commits = dict.fromkeys(columns.values())
    for commit in commits if len(commits) > 1 else ():
        by_task = defaultdict(list)
        for trial in (trial for key in keys.get(commit, ()) for trial in trial_index.trials(key)):
            by_task[trial.task].append(trial.score or 0)
        for key, found in by_task.items():
            if (task := trial_index.task(key)) and task[1] != "heldout":
                name = task[0] if task[1] == "evolve" else f"{task[0]} (dev)"
                cells[name][commit] = (fmean(found), len(found))

    def change(name: str) -> tuple[float, float, str]:
        means = [mean for mean, _ in cells[name].values()]
        return means[0] - means[-1], -means[-1], name

    moved = sorted(cells, key=lambda name: -abs(change(name)[0]))[:GRID_ROWS]
    rows = [(t, [cells[t].get(c) for c in columns.values()]) for t in sorted(moved, key=change)]
    return {"columns": list(columns), "rows": rows, "left_out": len(cells) - len(rows)}


def priorities(state: RunState) -> tuple[str, dict[str, dict[int, float]]]:
    """What the curriculum ranks by, and each pattern's by round; the highest peak comes first."""
    series: dict[str, dict[int, float]] = defaultdict(dict)
    for batch in state.batches.values():
        for pattern, stake in batch.stakes.items():
            series[state.registry.resolve(pattern).id][batch.round + 1] = stake * 100
    label = "points at stake" if series else "priority"
    for each in () if series else state.registry.patterns.values():
        if each.ratings and not each.merged_into:
            series[each.id] = {at + 1: priority(rating) for at, rating in each.ratings.items()}
    return label, dict(sorted(series.items(), key=lambda each: -max(each[1].values())))


@dataclass
class Yield:
    """The outcomes of one component's edits, and the rollouts that they took."""

    fates: Counter[str] = field(default_factory=Counter)
    rollouts: float = 0


def yields(state: RunState) -> dict[str, Yield]:
    """The yield of each component. A cherry-picked edit counts once, and proofs are left out."""
    rollouts = Counter[int | None]()
    for _, spent in state.payments:
        rollouts[spent.candidate] += spent.spend.rollouts * (spent.step != "proof")
    last, cost = {}, Counter[int]()
    for candidate in state.candidates:
        first = state.versions(candidate)[0]
        if not first.origin and candidate.verdict:
            last[first] = "turned down" if candidate.reverted else fate(candidate.verdict)
            cost[first.number] += rollouts[candidate.number]
    found: dict[str, Yield] = defaultdict(Yield)
    for first, outcome in last.items():
        for edit in first.edits:
            found[edit.component].fates[outcome] += 1
            found[edit.component].rollouts += cost[first.number] / len(first.edits)
    return dict(sorted(found.items(), key=lambda each: -each[1].fates.total()))


def money(state: RunState) -> dict[str, Spend]:
    totals: dict[str, Spend] = defaultdict(Spend)
    for _, spent in state.payments:
        name: str = spent.account
        if spent.account == "agent":
            other = "baselines" if spent.candidate is None else "candidates"
            name = f"agent: {_STEPS.get(spent.step or '', other)}"
        totals["tests and audits" if spent.test else name] += spent.spend
    return dict(sorted(totals.items(), key=lambda each: (-each[1].usd, -each[1].rollouts)))
