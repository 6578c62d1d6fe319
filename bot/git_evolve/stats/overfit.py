"""A gain that shows only on the tasks that its author saw."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from statistics import fmean

from git_evolve.records import Task, counted
from git_evolve.stats.paired import Pair

_EXPECTED_FIXES = 3
"""A gain that carried over would fix this many unseen tasks; none then has a chance of 5%."""
_CARRIED_OVER = 0.1


def seen_only(pairs: Sequence[Pair], seen: Collection[str]) -> str | None:
    """The flag, if the other tasks had room to show the same gain and did not.

    `seen` holds ids of evolve tasks.
    """
    by_task: dict[Task, list[Pair]] = defaultdict(list)
    for pair in pairs:
        by_task[pair.task].append(pair)
    sides: dict[bool, list[tuple[float, float]]] = {True: [], False: []}
    for task, own in by_task.items():
        gain, room = fmean(p.change for p in own), fmean(1 - (p.base.score or 0) for p in own)
        sides[task.split == "evolve" and task.id in seen].append((gain, room))
    (gain, room), (other_gain, other_room) = (
        (sum(g for g, _ in sides[side]), sum(r for _, r in sides[side])) for side in (True, False)
    )
    expected = other_room * gain / room if gain > 0 else 0
    if expected < _EXPECTED_FIXES or other_gain > _CARRIED_OVER * expected:
        return None
    shown, others = len(sides[True]), len(sides[False])
    return (
        f"the gain is only on tasks that its author saw: {100 * gain / shown:+.1f} points on "
        f"{counted(shown, 'seen task')}, and {100 * other_gain / others:+.1f} on {others} unseen"
    )
