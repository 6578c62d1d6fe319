"""Which tasks are left to draw, and what is known of those that were drawn."""

import random
from collections.abc import Collection, Mapping, Sequence
from statistics import fmean

from git_evolve.events import Chosen, Examined, Reflected
from git_evolve.records import Task, derive_seed


def shuffled(tasks: Sequence[str], *seed: object) -> list[str]:
    """A seeded order in which adding a task moves no other."""
    return sorted(tasks, key=lambda task: derive_seed(*seed, task))


def in_random_order(tasks: Sequence[Task], *seed: object) -> list[Task]:
    order = sorted(tasks, key=lambda task: task.key)
    random.Random(derive_seed(*seed)).shuffle(order)
    return order


def easy_first(scores: Mapping[str, float], groups: Mapping[str, str], seed: int) -> list[str]:
    """By the mean score of each task's group; within a group, in a seeded order."""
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
    """Of the tasks that ever failed: how many a kept patch fixed and still pass, and how many."""
    fixed: dict[str, bool] = {}
    for index, exam in sorted(examined.items()):
        fixed |= dict.fromkeys(exam.failed, False)
        if (reflection := reflections.get(index)) and reflection.kept:
            fixed |= dict.fromkeys(reflection.fixed, True) | dict.fromkeys(
                reflection.regressed, False
            )
    return sum(fixed.values()), len(fixed)
