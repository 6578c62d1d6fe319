"""Which candidate is built on which, drawn in lanes as `git log --graph` would."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

from git_evolve.records import clipped
from git_evolve.store.state.run_state import RunState
from git_evolve.views.log import describe_edits, name_of

START = 0
_COLUMNS = 80
_MARKS = {"accepted": "*", "pending": "o", "held": "o"}


def parents(state: RunState, shown: Sequence[int]) -> dict[int, int]:
    """For each candidate of the run, the nearest of those shown that it is built on.

    Each comes after those that it is built on. That is not always by number, since a candidate
    can be applied again on top of a later one.
    """
    nearest, wanted = {START: START}, set(shown)
    for number in state.slots:
        chain = [number]
        while chain[-1] not in nearest:
            top = state.top(state.slots[chain[-1]].parent)
            chain.append(top.number if top else START)
        for below, above in pairwise(reversed(chain)):
            nearest[above] = below if below in wanted else nearest[below]
    return nearest


def draw(state: RunState, entries: Sequence[dict[str, Any]]) -> Iterator[str]:
    """One line for each entry, above its parent's. The evolution branch is the leftmost lane."""
    numbered = {entry["candidate"]: entry for entry in entries if entry["candidate"]}
    if not numbered:
        return
    below = parents(state, list(numbered))
    numbered = {number: numbered[number] for number in reversed(below) if number in numbered}
    tip = top.number if (top := state.top(state.incumbent)) else START
    lanes: list[int | None] = [tip if tip in numbered else below[tip]]
    rows = {n: _row(lanes, n, below[n], _MARKS.get(e["verdict"], "x")) for n, e in numbered.items()}
    width = max(map(len, rows.values()))
    for number, entry in numbered.items():
        head = f"{rows[number]:<{width}} {name_of(entry)} {entry['verdict']}"
        text = " ".join(describe_edits(entry))
        yield f"{head}  {clipped(text, max(_COLUMNS - len(head) - 2, 20))}"
    yield f"{'*':<{width}} {state.start[:7]}, where {state.branch} starts"


def _row(lanes: list[int | None], number: int, parent: int, mark: str) -> str:
    """Draws one row and advances the lanes. Each lane holds the candidate that it leads to."""
    if number not in lanes:
        lanes += [None] if None not in lanes else []
        lanes[lanes.index(None)] = number
    own = lanes.index(number)
    cells = list(" ".join(" " if lane is None else "|" for lane in lanes))
    lanes[own] = None
    left, right = sorted((own, lanes.index(parent) if parent in lanes else own))
    for at in range(2 * left + 1, 2 * right):
        cells[at] = "+" if cells[at] == "|" else "-"
    cells[2 * right] = "'"
    cells[2 * own] = mark
    lanes[right] = None
    lanes[left] = parent
    return "".join(cells).rstrip()
