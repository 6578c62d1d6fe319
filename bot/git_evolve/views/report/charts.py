"""The report's charts, as inline SVG in the page's own colours, so that they follow its theme."""

import io
import re
import warnings
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

import matplotlib
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from git_evolve.records import Spend, clipped, without_controls
from git_evolve.store.state.candidate import Candidate
from git_evolve.store.state.run_state import RunState
from git_evolve.views import graph
from git_evolve.views.report import figures
from git_evolve.views.report.figures import Point

SERIES, BARS = 6, 12
_VARIABLES = ("ink", "faint", "line", "paper", "accepted", "waiting", "turned-down", "screened")
_COLOURS = {
    name: f"#0102{index:02x}"
    for index, name in enumerate((*_VARIABLES, *(f"series-{n}" for n in range(SERIES))))
}
"""Placeholder colours, which become CSS variables in the SVG. Matplotlib accepts no variable."""
_MARKERS = dict(zip(figures.FATES, "oDXs", strict=True))
_WIDTH, _HEIGHT = 4.2, 2.9
"""In inches. At a phone's width, the text is then about its nominal size."""
_STYLE: Any = {
    "svg.fonttype": "none",
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "legend.frameon": False,
    "legend.fontsize": 8,
    "legend.handletextpad": 0.3,
    "legend.columnspacing": 0.9,
    "legend.handlelength": 1.2,
    "grid.color": _COLOURS["line"],
    "axes.edgecolor": _COLOURS["line"],
    "text.color": _COLOURS["ink"],
    **dict.fromkeys(("axes.labelcolor", "xtick.color", "ytick.color"), _COLOURS["faint"]),
}


def _chart(draw: Callable[..., None]) -> Callable[..., Markup | None]:
    """Turn a function that draws on axes into one that returns SVG, or None if it has no data."""

    def svg(data: Any, *more: Any) -> Markup | None:
        if not data:
            return None
        output = io.StringIO()
        with matplotlib.rc_context(), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of glyphs that only the browser's fonts need to have
            matplotlib.rcdefaults()  # whatever the user's matplotlibrc says
            matplotlib.rcParams.update(_STYLE | {"svg.hashsalt": draw.__name__})
            figure = Figure((_WIDTH, _HEIGHT), layout="constrained")
            draw(axes := figure.subplots(), data, *more)
            if axes.get_legend_handles_labels()[0]:
                figure.legend(loc="outside upper center", ncols=4)
            no_metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
            figure.savefig(output, format="svg", transparent=True, metadata=no_metadata)
        text = output.getvalue()
        text = re.sub(r'<g id="\w+"', "<g", text[text.index("<svg") :])
        for name, colour in _COLOURS.items():
            text = text.replace(f": {colour}", f": var(--{name})")
        return Markup(text)

    return svg


def _set_height(axes: Axes, inches: float) -> None:
    cast(Figure, axes.figure).set_figheight(inches)


def _style(fate: str) -> dict[str, Any]:
    return {"color": _COLOURS[fate.replace(" ", "-")], "label": fate}


def _intervals(axes: Axes, points: Sequence[tuple[float, Point]]) -> None:
    """Mark each comparison, with the interval of its change laid on the base's score."""
    for fate in _MARKERS:
        if own := [(x, point.comparison) for x, point in points if point.fate == fate]:
            look: Any = _style(fate) | {"zorder": 4 if fate == "accepted" else 3}
            bars = [[(x, max(c.base + c.low, 0)), (x, min(c.base + c.high, 1))] for x, c in own]
            axes.add_collection(LineCollection(bars, colors=look["color"], lw=1, alpha=0.7))
            ys = [comparison.candidate for _, comparison in own]
            axes.plot([x for x, _ in own], ys, _MARKERS[fate], markersize=6, mew=0, **look)
    axes.set_ylabel("score")
    axes.grid(axis="y")


@_chart
def score_by_spend(
    axes: Axes, line: list[tuple[float, float]], points: list[Point], unit: str
) -> None:
    spent, score = zip(*line, strict=True)
    axes.step(spent, score, where="post", color=_COLOURS["ink"], linewidth=1.2, label="the branch")
    _intervals(axes, [(point.spent, point) for point in points])
    axes.set_xlabel(f"{unit} spent")


@_chart
def score_by_tokens(axes: Axes, known: list[Point], line: list[tuple[float, float]]) -> None:
    axes.plot([0], [line[0][1]], "s", color=_COLOURS["ink"], ms=5, label="start")
    _intervals(axes, [(((point.tokens or 0) - 1) * 100, point) for point in known])
    left, right = axes.get_xlim()
    axes.set_xlim(min(left, -2), max(right, 2))
    axes.set_xlabel("tokens a trial, % more than at the start")


def _places(
    state: RunState, shown: list[int], parents: dict[int, int]
) -> dict[int, tuple[int, int]]:
    """The column and row of each candidate shown. The branch's line is the top row."""
    on_branch = {candidate.number for candidate in state.line(state.incumbent)}
    built_on = {parents[number] for number in shown}
    depth, rows, places = {graph.START: 0}, Counter[int](), {graph.START: (0, 0)}
    for number in filter(set(shown).__contains__, parents):
        depth[number] = depth[parents[number]] + 1
    for number in sorted(shown, key=lambda n: (n not in on_branch, n not in built_on, n)):
        places[number] = (depth[number], rows[depth[number]])
        rows[depth[number]] += 1
    return places


@_chart
def candidate_graph(axes: Axes, shown: Sequence[Candidate], state: RunState) -> None:
    numbers = [candidate.number for candidate in shown]
    places = _places(state, numbers, parents := graph.parents(state, numbers))
    columns, rows = (max(place[side] for place in places.values()) for side in (0, 1))
    _set_height(axes, min(0.7 + 0.32 * (rows + 1), 5.5))
    size = min(17, 230 / (columns + 1), 330 / (rows + 1))
    edges = [(places[parents[number]], places[number]) for number in numbers]
    axes.add_collection(LineCollection(edges, colors=_COLOURS["line"], linewidths=1.2))
    axes.plot([0], [0], "s", color=_COLOURS["ink"], markersize=size / 2, label="start")
    fates = {c.number: figures.fate(c.verdict) for c in shown if c.verdict}
    for fate in figures.FATES:
        if own := [places[number] for number in numbers if fates[number] == fate]:
            look, shape = _style(fate), "s" if fate == "screened" else "o"
            axes.plot([], [], shape, **look)
            axes.plot(*zip(*own, strict=True), shape, ms=size, color=look["color"], mew=0)
    for number in numbers if size >= 10 else ():
        style: Any = {"ha": "center", "va": "center_baseline", "color": _COLOURS["paper"]}
        axes.text(*places[number], str(number), size=size / max(len(str(number)), 2), **style)
    axes.set(xlim=(-0.5, columns + 0.5), ylim=(rows + 0.6, -0.6))
    axes.axis("off")


@_chart
def priority_by_round(axes: Axes, series: Mapping[str, Mapping[int, float]], label: str) -> None:
    for index, (pattern, values) in enumerate(list(series.items())[:SERIES]):
        look: Any = {"color": _COLOURS[f"series-{index}"], "marker": "osD^vP"[index], "ms": 3.5}
        axes.plot(*zip(*sorted(values.items()), strict=True), label=pattern, lw=1.2, **look)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.set(xlabel="round", ylabel=label)
    axes.set_ylim(bottom=0)
    axes.grid(axis="y")


@_chart
def yield_by_component(axes: Axes, yields: Mapping[str, figures.Yield]) -> None:
    yields = dict(list(yields.items())[:BARS])
    left = [0] * len(yields)
    for fate in figures.FATES:
        if any(counts := [each.fates[fate] for each in yields.values()]):
            axes.barh(range(len(yields)), counts, 0.65, left=left, **_style(fate))
            left = [a + b for a, b in zip(left, counts, strict=True)]
    _name_bars(axes, list(yields), "edits")


@_chart
def spend_by_purpose(axes: Axes, money: Mapping[str, Spend]) -> None:
    in_dollars = any(spend.usd for spend in money.values())
    sizes = {name: spend.usd if in_dollars else spend.rollouts for name, spend in money.items()}
    sizes = {name: size for name, size in sizes.items() if size}
    axes.barh(range(len(sizes)), list(sizes.values()), 0.65, color=_COLOURS["series-0"])
    _name_bars(axes, list(sizes), "dollars, as far as known" if in_dollars else "rollouts")


def _name_bars(axes: Axes, names: Sequence[str], unit: str) -> None:
    _set_height(axes, 0.9 + 0.28 * len(names))
    axes.set_yticks(range(len(names)), [clipped(without_controls(name), 24) for name in names])
    axes.tick_params(axis="y", length=0, labelcolor=_COLOURS["ink"])
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.invert_yaxis()
    axes.set_xlabel(unit)
    axes.grid(axis="x")
