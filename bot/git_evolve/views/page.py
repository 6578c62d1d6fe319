"""The report: one HTML page that needs no network and runs no script."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from git_evolve.records import counted, without_controls
from git_evolve.store.locks import write_whole
from git_evolve.store.state.run_log import RunLog
from git_evolve.store.state.run_state import RunState
from git_evolve.views import charts, figures
from git_evolve.views.export import require_folder
from git_evolve.views.log import candidate_entry, describe_effect, interval, listed
from git_evolve.views.measured import Measured
from git_evolve.views.status import conclusion, status

_CANDIDATES, _PATTERNS, _BARS = 500, 30, 12


def write_page(log: RunLog, path: Path) -> Path:
    require_folder(path)
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("git_evolve.views"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"counted": counted, "interval": interval, "listed": listed}
    templates.filters["effect"] = describe_effect
    page = templates.get_template("report.html").render(_contents(log))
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
            candidate_entry(state, c) | {"fate": figures.fate(c.verdict)}
            for c in reversed(state.candidates[-_CANDIDATES:])
            if c.verdict
        ],
    }


def _last_test(state: RunState) -> dict[str, Any] | None:
    """Of today's incumbent, on the held-out tasks."""
    results = (test.result for test in reversed(state.tests))
    wanted = (state.incumbent, "heldout")
    return next((each for each in results if (each["commit"], each["suite"]) == wanted), None)
