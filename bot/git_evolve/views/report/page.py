"""The report: one HTML page that needs no network and runs no script."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import jinja2

from git_evolve.evals.trial_index import TrialIndex
from git_evolve.records import counted, shorten, without_controls
from git_evolve.stats.rulings import describe_cost
from git_evolve.store.journal.task_changes import changed_tasks
from git_evolve.store.locks import write_whole
from git_evolve.store.state.candidate import Candidate
from git_evolve.store.state.run_log import RunLog
from git_evolve.store.state.run_state import RunState
from git_evolve.views.front import front, front_note, front_table
from git_evolve.views.headline import describe_headline
from git_evolve.views.log import (
    as_list,
    candidate_entry,
    cost_rows,
    describe_changes,
    describe_costs,
    describe_effect,
    interval,
)
from git_evolve.views.report import charts, figures
from git_evolve.views.report.export import require_folder
from git_evolve.views.show import readable
from git_evolve.views.status import conclusion, is_by_proof, scored_tasks, status

_CANDIDATES, _IN_GRAPH, _PATTERNS = 500, 150, 30
_TASKS, _TRACE_CHARACTERS = 40, 4000


def write_page(log: RunLog, path: Path, *, with_traces: bool = True) -> Path:
    require_folder(path)
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("git_evolve.views.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"counted": counted, "interval": interval, "as_list": as_list}
    templates.filters |= {"effect": describe_effect, "costs": describe_costs, "excerpt": _excerpt}
    templates.filters |= {"cost": describe_cost}
    page = templates.get_template("report.html").render(_contents(log), with_traces=with_traces)
    write_whole(path, without_controls(page).encode())
    return path.absolute()


def _contents(log: RunLog) -> dict[str, Any]:
    state = log.state
    facts, effects = status(log.repo, state), figures.effects(state)
    yields, money = figures.yields(state), figures.money(state)
    unit, line, points = figures.scores(state)
    ranked_by, priorities = figures.priorities(state)
    patterns = [p for p in state.registry.patterns.values() if not p.merged_into]
    order = {name: place for place, name in enumerate(priorities)}
    # Under the default policy only its few proofs have a score, and the front says more.
    with_tokens = [] if is_by_proof(state) else [p for p in points if p.tokens is not None]
    drawn = {
        "spend": charts.score_by_spend(line if points else [], points, unit),
        "tokens": charts.score_by_tokens(with_tokens, line),
        "graph": charts.candidate_graph(state.candidates[-_IN_GRAPH:], state),
        "priority": charts.priority_by_round(priorities, ranked_by),
        "yield": charts.yield_by_component(yields),
        "money": charts.spend_by_purpose(money),
    }
    return {
        "state": state,
        "status": facts,
        "scored_tasks": scored_tasks(state),
        "is_by_proof": is_by_proof(state),
        "updated": datetime.fromtimestamp(state.updated_at, UTC),
        "headline": describe_headline(facts["headline"]),
        "costs": cost_rows(facts["headline"]) if facts["headline"]["score"] else [],
        "conclusion": conclusion(state, facts),
        "front": _front(log),
        "effects": effects,
        "effect_at": figures.scale(end for *_, c in effects for end in (c.low, c.high)),
        "charts": drawn,
        "in_graph": _IN_GRAPH,
        "grid": figures.grid(state, TrialIndex.of_run(log)),
        "patterns": sorted(patterns, key=lambda p: order.get(p.id, len(order)))[:_PATTERNS],
        "yields": yields,
        "money": money,
        "changes": _changes(log),
        "candidates": [_candidate(state, c) for c in reversed(state.candidates[-_CANDIDATES:])],
    }


def _front(log: RunLog) -> dict[str, Any] | None:
    if not (members := front(log.repo, log.state)):
        return None
    scores, costs = [m.point.score for m in members], [m.point.cost for m in members]
    header, *rows = front_table(members)
    return {
        "header": header,
        "rows": list(zip(members, rows, strict=True)),
        "score_at": figures.scale(end for s in scores for end in (s.low, s.high)),
        "cost_at": figures.scale(end for c in costs if c for end in (c.low, c.high)),
        "note": front_note(log.state),
    }


def _changes(log: RunLog) -> dict[str, Any] | None:
    """The tasks that the last accepted change moved or, if there is none, the last comparison."""
    state = log.state
    compared = [c for c in state.candidates if c.comparison and not c.comparison.is_effect]
    accepted = [c for c in state.line(state.incumbent) if c in compared]
    if not (last := max(accepted or compared, key=lambda c: (c.judged_at, c.number), default=None)):
        return None
    if not (tasks := changed_tasks(log.results, last.comparison)):
        return None
    return {
        "of": [c.number for c in compared if c.comparison == last.comparison],
        "entry": candidate_entry(state, last),
        "count": len(tasks),
        "tasks": [(task, task.with_trials(log.results)) for task in tasks[:_TASKS]],
    }


def _candidate(state: RunState, candidate: Candidate) -> dict[str, Any]:
    assert candidate.verdict is not None
    own, fate = candidate.own_comparison, figures.fate(candidate.verdict)
    changes = describe_changes(own.fixed, own.broken) if own else []
    return candidate_entry(state, candidate) | {"fate": fate, "changes": changes}


def _excerpt(value: object) -> str:
    return shorten(readable(value), _TRACE_CHARACTERS)
