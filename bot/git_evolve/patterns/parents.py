"""Choosing the next parent from the graph of kept candidates (AutoSaddler's evolution step)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from git_evolve.stats.rulings import exceeds


@dataclass(frozen=True)
class Node:
    """A kept candidate with its scores, as one option for what to build on next."""

    candidate: int
    score: float
    """On dev."""
    gain: float
    """On dev, over its own parent."""
    applied: Sequence[int]
    """The candidates whose edits are in force in it."""


@dataclass(frozen=True)
class Step:
    """The decision on what the next round builds on."""

    action: Literal["continue", "switch", "revert", "cherry_pick"]
    candidate: int | None = None
    """What to switch to (None for the incumbent), revert, or pick onto the incumbent."""


def next_step(head: Node, best: float, in_best: Sequence[int], nodes: Mapping[int, Node]) -> Step:
    """Decides what follows the kept `head`. One drop on dev is followed, in case it leads on."""
    if not exceeds(best, head.score):
        return Step("continue")
    ahead = [n for n in head.applied if n not in in_best and n != head.candidate and n in nodes]
    if not exceeds(head.gain, 0):
        return Step("switch") if ahead else Step("continue")
    harmful = [n for n in ahead if exceeds(0, nodes[n].gain)]
    if len(harmful) == 1 and len(ahead) > 1:
        return Step("revert", harmful[0])
    return Step("cherry_pick", head.candidate)
