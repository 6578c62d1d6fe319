"""The numbers behind the report's charts."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import accumulate
from statistics import fmean
from typing import NamedTuple

from git_evolve.events import AUDIT_ROUND
from git_evolve.patterns.arms import priority
from git_evolve.records import Comparison, Spend, Verdict
from git_evolve.store.state.run_state import RunState
from git_evolve.views.measured import Measured

FATES = ("accepted", "waiting", "turned down", "screened")
RACED = "race"
GRID_COLUMNS, GRID_ROWS, FOREST_ROWS = 60, 200, 40
_STEPS = {
    "try": "trying drafts",
    "aim": "finding failures",
    "mix": "mixes",
    "trace": "tracing faults",
    "claim": "checking claims",
    "race": "races",
    "harm": "checks for harm",
    "prune": "pruning",
    "proof": "proofs",
}


def fate(verdict: Verdict) -> str:
    if verdict.outcome in ("accepted", "screened"):
        return verdict.outcome
    return "waiting" if verdict.outcome in ("pending", "held") else "turned down"


@dataclass(frozen=True)
class Point:
    """One measured candidate, as the report's score charts plot it.

    A comparison on the gate's suite, or on a random part of it.
    """

    fate: str
    comparison: Comparison
    spent: float
    tokens: float | None
    """As a multiple of the start's."""


@dataclass(frozen=True)
class Scores:
    """The data for the report's charts of score against spend and tokens."""

    unit: str
    points: list[Point]
    incumbent: list[tuple[float, float]]
    """(spent, score), from the start to now."""


def scores(state: RunState) -> Scores:
    """Only those on today's suite, since others are nothing to compare with."""
    unit, spent_by = _spending(state)
    suite = state.rounds[-1].suite if state.rounds else ""
    points, scale = [], dict[object, float]()
    for each in sorted(_judged(state), key=lambda each: each.at):
        if (found := each.verdict.comparison) is None:
            continue
        tokens = scale.get(state.top(each.base), 1) * (1 + (found.tokens or 0))
        scale[state.top(each.commit)] = tokens
        if each.suite == suite and each.mark:
            known = None if found.tokens is None else tokens
            points.append(Point(each.mark, found, spent_by(each.at), known))
    opened = zip([0.0, *state.closed_at], state.rounds, strict=False)
    line = [(spent_by(at), each.score) for at, each in opened if each.suite == suite]
    if state.is_by_proof and line:
        proved = [point for point in points if point.fate == "accepted"]
        start = (line[0][0], proved[0].comparison.base if proved else line[-1][1])
        line = [start, *((point.spent, point.comparison.candidate) for point in proved)]
    elif line and state.score is not None:
        line.append((spent_by((state.closed_at or [0])[-1]), state.score))
    return Scores(unit, points, [*line, (spent_by(state.updated_at), line[-1][1])] if line else [])


class _Judged(NamedTuple):
    at: float
    base: str
    commit: str
    verdict: Verdict
    suite: str
    mark: str | None
    """None for a check on tasks that were chosen for it, which is no score."""


def _judged(state: RunState) -> Iterator[_Judged]:
    for proof in state.proofs:
        if (verdict := proof.verdict) and (terms := proof.terms).stake:
            ends = (terms.base, terms.commit)
            yield _Judged(proof.closed_at, *ends, verdict, terms.suite, fate(verdict))
    for c in state.candidates:
        if (own := c.trial_verdict) and c.round != AUDIT_ROUND and c.verdict and c.commit:
            mark = None if own.rule == "batch" else fate(c.verdict)
            if state.is_by_proof:
                mark = RACED if own.rule == "race" and not c.proposals[0].picks else None
            at = min([c.judged_at, *state.closed_at[c.round : c.round + 1]])
            yield _Judged(at, c.parent, c.commit, own, state.rounds[c.round].suite, mark)


def _spending(state: RunState) -> tuple[str, Callable[[float], float]]:
    """In dollars if all of it has a price."""
    paid, total = [(at, each.spend) for at, each in state.payments if not each.test], state.spent
    in_dollars = bool(total.usd) and not total.unpriced
    times = [at for at, _ in paid]
    sums = [0, *accumulate(spend.usd if in_dollars else spend.rollouts for _, spend in paid)]
    return "dollars" if in_dollars else "rollouts", lambda at: sums[bisect_right(times, at)]


@dataclass(frozen=True)
class Effect:
    """One row of the report's forest plot."""

    label: str
    fate: str
    comparison: Comparison


def effects(state: RunState) -> list[Effect]:
    """The largest first. If there are too many, those that were turned down give way."""
    found = [
        Effect(f"{c.number} {' '.join(e.hypothesis for e in c.edits)}", fate(c.verdict), c.effect)
        for c in state.candidates
        if c.verdict and c.effect and c.round != AUDIT_ROUND
    ]
    found.sort(key=lambda each: (FATES.index(each.fate), -abs(each.comparison.gain)))
    return sorted(found[:FOREST_ROWS], key=lambda each: -each.comparison.gain)


@dataclass(frozen=True)
class Grid:
    """The data for the report's table of each task's score, round by round."""

    columns: list[str]
    rows: list[tuple[str, list[tuple[float, int] | None]]]
    """A task, with its mean score and its number of trials in each column."""
    left_out: int


def grid(state: RunState, measured: Measured) -> Grid:
    """How the harness that each round started from does. Held-out tasks stay out of it."""
    step = -(-len(state.rounds) // (GRID_COLUMNS - 1)) or 1
    columns = {str(each.round + 1): each.parent for each in state.rounds[::step]}
    columns["now"] = state.incumbent
    cells: dict[str, dict[str, tuple[float, int]]] = defaultdict(dict)
    for commit in dict.fromkeys(columns.values()):
        by_task = defaultdict(list)
        for trial in measured.trials_of(commit):
            by_task[trial.task].append(trial.score or 0)
        for key, found in by_task.items():
            if (task := measured.task(key)) and task[1] != "heldout":
                name = task[0] if task[1] == "evolve" else f"{task[0]} (dev)"
                cells[name][commit] = (fmean(found), len(found))

    def change(name: str) -> tuple[float, float, str]:
        means = [mean for mean, _ in cells[name].values()]
        return means[0] - means[-1], -means[-1], name

    moved = sorted(cells, key=lambda name: -abs(change(name)[0]))[:GRID_ROWS]
    rows = [
        (name, [cells[name].get(c) for c in columns.values()]) for name in sorted(moved, key=change)
    ]
    return Grid(list(columns), rows, len(cells) - len(rows))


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
    """What became of a group of candidates and the rollouts that they took, for the report."""

    fates: Counter[str] = field(default_factory=Counter)
    rollouts: float = 0


def yields(state: RunState) -> dict[str, Yield]:
    """An edit counts once, however often it was applied again. Proofs are nobody's."""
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
