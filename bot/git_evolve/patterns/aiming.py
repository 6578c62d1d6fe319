"""How much score a proposal could win from each failure pattern, under the default policy."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from git_evolve.patterns.arms import priority
from git_evolve.store.state.registry import Pattern


@dataclass(frozen=True)
class Aim:
    """The failure pattern, if any, and the tasks that a proposal could work on."""

    pattern: str | None
    tasks: list[str]
    """The most promising first."""
    value: float


def aims(
    patterns: Sequence[Pattern],
    left: Mapping[str, float],
    by_pattern: Mapping[str, int],
    by_task: Mapping[str, int],
) -> list[Aim]:
    """`left` is each task's score to win, and the other two count the proposals aimed there so far.

    A failure that shows no pattern is a pattern of one task. A person's rating scales a pattern.
    """
    hopes = {task: score * _hope(by_task.get(task, 0)) for task, score in left.items()}
    order, found = sorted(hopes, key=lambda task: -hopes[task]), []
    for pattern in patterns:
        tasks = [task for task in order if task in pattern.unrepaired]
        hope = _hope(by_pattern.get(pattern.id, 0))
        hope *= 2 * priority(pattern.rating) if pattern.rating else 1
        found += [Aim(pattern.id, tasks, hope * sum(left[task] for task in tasks))] if tasks else []
    explained = {task for aim in found for task in aim.tasks}
    rest = [task for task in order if task not in explained]
    return found + ([Aim(None, rest, hopes[rest[0]])] if rest else [])


def _hope(misses: int) -> float:
    """Laplace's rule of succession, as a share of the first try's chance."""
    return 2 / (2 + misses)
