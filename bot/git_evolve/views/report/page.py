"""The report: one HTML page that needs no network and runs no script."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from git_evolve.records import counted, shorten, without_controls
from git_evolve.store.journal.task_changes import changed_tasks
from git_evolve.store.locks import write_whole
from git_evolve.store.state.candidate import Candidate
from git_evolve.store.state.run_log import RunLog
from git_evolve.store.state.run_state import RunState
from git_evolve.views.costs import describe_costs
from git_evolve.views.log import candidate_entry, describe_effect, interval, listed
from git_evolve.views.measured import Measured
from git_evolve.views.report import charts, figures
from git_evolve.views.report.export import require_folder
from git_evolve.views.status import conclusion, status
from git_evolve.views.task_changes import readable, some

_CANDIDATES, _PATTERNS, _BARS = 500, 30, 12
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
    templates.filters |= {"counted": counted, "interval": interval, "listed": listed}
    templates.filters |= {"effect": describe_effect, "costs": describe_costs, "excerpt": _excerpt}
    page = templates.get_template("report.html").render(_contents(log) | _changes(log, with_traces))
    write_whole(path, without_controls(page).encode())
    return path.absolute()


def _contents(log: RunLog) -> dict[str, Any]:
    state = log.state
    facts, test = status(state), _last_test(state)
    scores, yields, money = figures.scores(state), figures.yields(state), figures.money(state)
    ranked_by, priorities = figures.priorities(state)
    patterns = [p for p in state.registry.patterns.values() if not p.merged_into]
    order = {name: place for place, name in enumerate(priorities)}
    parents, places = charts.lay_out(state)
    rows = max(row for _, row in places.values()) + 1

    def chart(is_possible: object, *what: Any, height: float = 2.9) -> Markup | None:
        return Markup(charts.svg(*what, height=height)) if is_possible else None

    def bars(count: int) -> float:
        return 0.9 + 0.28 * min(count, _BARS)

    effects = figures.effects(state)
    drawn = {
        "effects": chart(effects, charts.forest, effects, height=1 + 0.2 * len(effects)),
        "spend": chart(scores.incumbent, charts.score_by_spend, scores, test),
        "tokens": chart(
            any(p.tokens is not None for p in scores.points), charts.score_by_tokens, scores
        ),
        "graph": chart(
            state.candidates,
            charts.candidate_graph,
            state,
            parents,
            places,
            height=min(0.7 + 0.32 * rows, 5.5),
        ),
        "priority": chart(priorities, charts.priority_by_round, ranked_by, priorities),
        "yield": chart(
            yields,
            charts.yield_by_component,
            dict(list(yields.items())[:_BARS]),
            height=bars(len(yields)),
        ),
        "money": chart(money, charts.spend_by_purpose, money, height=bars(len(money) - 1)),
    }
    return {
        "state": state,
        "status": facts,
        "updated": datetime.fromtimestamp(state.updated_at, UTC),
        "conclusion": conclusion(state, facts).replace("`", ""),
        "test": test,
        "charts": drawn,
        "in_graph": len(places) - 1,
        "grid": figures.grid(state, Measured(log)),
        "patterns": sorted(patterns, key=lambda p: order.get(p.id, len(order)))[:_PATTERNS],
        "yields": yields,
        "money": money,
        "candidates": [
            candidate_entry(state, c)
            | {"fate": figures.fate(c.verdict), "changes": _own_changes(c)}
            for c in reversed(state.candidates[-_CANDIDATES:])
            if c.verdict
        ],
    }


def _changes(log: RunLog, with_traces: bool) -> dict[str, Any]:
    """For the last accepted change or, if there is none, the last that was compared at all."""
    state = log.state
    compared = [c for c in state.candidates if c.comparison and not c.comparison.is_effect]
    accepted = [c for c in state.line(state.incumbent) if c in compared]
    if not (last := max(accepted or compared, key=lambda c: (c.judged_at, c.number), default=None)):
        return {"changes": None}
    tasks = changed_tasks(log.results, last.comparison)
    return {
        "changes": {
            "of": [c.number for c in compared if c.comparison == last.comparison],
            "entry": candidate_entry(state, last),
            "count": len(tasks),
            "tasks": [(task, task.with_trials(log.results)) for task in tasks[:_TASKS]],
            "with_traces": with_traces,
        }
    }


def _own_changes(candidate: Candidate) -> list[str]:
    found = candidate.own_comparison
    named = (("fixed", found.fixed), ("broken", found.broken)) if found else ()
    return [f"{kind}: {some(tasks)}" for kind, tasks in named if tasks]


def _excerpt(value: object) -> str:
    return shorten(readable(value), _TRACE_CHARACTERS)


def _last_test(state: RunState) -> dict[str, Any] | None:
    """Of today's incumbent, on the held-out tasks."""
    results = (test.result for test in reversed(state.tests))
    wanted = (state.incumbent, "heldout")
    return next((each for each in results if (each["commit"], each["suite"]) == wanted), None)
