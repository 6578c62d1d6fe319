"""ActiveSaddler's fixed rules: rating and sampling arms, drawing tasks, and choosing a parent."""

import math
import random
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

from git_evolve.events import Chosen, Examined, Reflected
from git_evolve.records import Rating, Task, derive_seed
from git_evolve.stats.rulings import exceeds
from git_evolve.store.state.registry import Pattern

Action = Literal["continue", "switch", "revert", "cherry_pick"]
_HALF_LIFE_ROUNDS = 10
_WORTHWHILE_ACTIVITY = 0.3
_REPAIRS_WORTH_TRYING = 3


def priority(rating: Rating) -> float:
    """phi = (severity + fixability + breadth + 1 - side_effect) / 4."""
    return (rating.severity + rating.fixability + rating.breadth + 1 - rating.side_effect) / 4


def probabilities(priorities: Sequence[float], temperature: float, floor: float) -> list[float]:
    """q = epsilon + (1 - n epsilon) softmax(phi / tau). With n epsilon above 1, it is uniform."""
    if not priorities:
        return []
    floor = min(floor, 1 / len(priorities))
    weights = [math.exp((value - max(priorities)) / temperature) for value in priorities]
    total = sum(weights)
    return [floor + (1 - len(weights) * floor) * weight / total for weight in weights]


def next_activity(activity: float, still_failing: float, rate: float) -> float:
    """a <- (1 - eta) a + eta * (the share of the arm's batch that still fails that way)."""
    return (1 - rate) * activity + rate * still_failing


def rate_by_rule(pattern: Pattern, round_index: int) -> Rating:
    """Rates a pattern by how lately and how widely it showed, and by how repairs went."""
    recency = 0.5 ** ((round_index - pattern.last_seen) / _HALF_LIFE_ROUNDS)
    # One pass with no patch drops the activity to 0.1, but is weak evidence: half of it counts.
    presence = max(pattern.activity, 0.5 ** (pattern.absences + 1))
    harmful = sum(bool(observed.regressed) for observed in pattern.observations)
    return Rating(
        severity=round(presence * (1 + recency) / 2, 4),
        fixability=round(0.8 * 0.6**pattern.failed_repairs, 4),
        breadth=round(1 - 0.7 ** len(pattern.unrepaired), 4),
        side_effect=round(1 - 0.7 ** (1 + harmful), 4),
    )


def is_worthwhile(pattern: Pattern) -> bool:
    return (
        pattern.activity >= _WORTHWHILE_ACTIVITY and pattern.failed_repairs < _REPAIRS_WORTH_TRYING
    )


def retirement(pattern: Pattern, after_absences: int | None) -> str | None:
    """Why the pattern may be retired now, if it may."""
    if after_absences is None:
        return None
    if pattern.repair and not pattern.unrepaired:
        return f"repaired by candidate {pattern.repair.candidate}"
    if pattern.absences >= after_absences:
        return f"did not show in {pattern.absences} pulls in a row"
    return None


def shuffled(tasks: Sequence[str], *seed: object) -> list[str]:
    """A seeded order in which adding a task moves no other."""
    return sorted(tasks, key=lambda task: derive_seed(*seed, task))


def in_random_order(tasks: Sequence[Task], *seed: object) -> list[Task]:
    order = sorted(tasks, key=lambda task: task.key)
    random.Random(derive_seed(*seed)).shuffle(order)
    return order


def easy_first(scores: Mapping[str, float], groups: Mapping[str, str], seed: int) -> list[str]:
    """Orders tasks by their group's mean score, highest first, and at random within a group."""
    members: dict[str, list[float]] = {}
    for task, score in scores.items():
        members.setdefault(groups[task], []).append(score)
    ease = {group: fmean(values) for group, values in members.items()}
    return sorted(shuffled(list(scores), seed), key=lambda t: (-ease[groups[t]], groups[t]))


def undrawn(tasks: Collection[str], batches: Sequence[Chosen]) -> set[str]:
    pool = set(tasks)
    for batch in batches:
        pool = (pool | set(batch.refill)) - set(batch.tasks)
    return pool & set(tasks)


def pulled_since_last_draw(batches: Sequence[Chosen]) -> set[str]:
    pulled: set[str] = set()
    for batch in reversed(batches):
        if batch.pattern is None:
            break
        pulled.add(batch.pattern)
    return pulled


def arm_batch(tasks: Sequence[str], size: int, chance: random.Random) -> list[str]:
    return list(tasks) if len(tasks) <= size else chance.sample(list(tasks), size)


def failures_later_fixed(
    examined: Mapping[int, Examined], reflections: Mapping[int, Reflected]
) -> tuple[int, int]:
    """Counts the failed tasks that a kept patch fixed and that still pass, and all that failed."""
    fixed: dict[str, bool] = {}
    for index, exam in sorted(examined.items()):
        fixed |= dict.fromkeys(exam.failed, False)
        if (reflection := reflections.get(index)) and reflection.kept:
            fixed |= dict.fromkeys(reflection.fixed, True) | dict.fromkeys(
                reflection.regressed, False
            )
    return sum(fixed.values()), len(fixed)


@dataclass(frozen=True)
class Node:
    """A kept candidate with its scores, as one option for what to build on next."""

    candidate: int
    score: float
    """The candidate's score on the dev tasks."""
    gain: float
    """Its gain over its own parent, on the dev tasks."""
    applied: Sequence[int]
    """The candidates whose edits are in force in it."""


@dataclass(frozen=True)
class Step:
    """The decision on what the next round builds on."""

    action: Action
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
