"""The stored trials of a run's mixes, each with the candidates that it ran with."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache

from git_evolve import events
from git_evolve.evals.evaluator import Evaluator
from git_evolve.methods.mixes.sets import Mix
from git_evolve.records import Task, Trial
from git_evolve.store.state.run_state import RunState

_MOST_TRIALS, _MOST_OF_ONE_TASK = 20_000, 400
"""Only the newest are read, so that a fit takes a second or so however long the run."""


@dataclass(frozen=True)
class Observation:
    """One scored trial of one mix."""

    task: Task
    trial: Trial
    key: str
    """The measurement key."""
    base: str
    on: Mix
    """With the base's own candidates, and a negative number for each change by a person."""


def observe(
    state: RunState, evaluator: Evaluator, tasks: Sequence[Task], numbers: range
) -> list[Observation]:
    """Oldest first. Trials under another runner or grader say nothing of this one."""
    mixes, results = mixes_of(state, evaluator.setup_key), evaluator.results
    return read_trials(mixes, lambda key: results.trials(evaluator.regraded(key)), tasks, numbers)


def read_trials(
    mixes: Iterable[tuple[str, str, Mix]],
    trials_of: Callable[[str], dict[tuple[str, int], Trial]],
    tasks: Sequence[Task],
    numbers: range,
) -> list[Observation]:
    by_key, counts, found = {task.key: task for task in tasks}, Counter[str](), []
    for key, base, on in mixes:
        for (name, number), trial in reversed(trials_of(key).items()):
            is_wanted = name in by_key and number in numbers and trial.score is not None
            if is_wanted and counts[name] < _MOST_OF_ONE_TASK:
                counts[name] += 1
                found.append(Observation(by_key[name], trial, key, base, on))
        if len(found) >= _MOST_TRIALS:
            break
    return sorted(found, key=lambda seen: (seen.trial.number, seen.trial.task, sorted(seen.on)))


@dataclass(frozen=True)
class Fork:
    """One stored trial, and what became of it when it was replayed with a candidate added."""

    candidate: int
    task: Task
    before: Trial
    after: Trial | None
    """None if it was stopped where the candidate first changed a model call."""

    @property
    def has_fired(self) -> bool:
        return self.after is None or self.after.has_fired(self.before)


def observe_forks(
    replays: Sequence[events.Replayed], evaluator: Evaluator, tasks: Sequence[Task]
) -> list[Fork]:
    setup, results = evaluator.setup_key, evaluator.results
    return read_forks(replays, setup, lambda key: results.trials(evaluator.regraded(key)), tasks)


def read_forks(
    replays: Sequence[events.Replayed],
    setup: str,
    trials_of: Callable[[str], dict[tuple[str, int], Trial]],
    tasks: Sequence[Task],
) -> list[Fork]:
    """A replay that has crashed shows nothing here. The mixes find that out."""
    by_id, found = {task.id: task for task in tasks}, {}
    for each in (each for each in replays if each.setup == setup):
        sides = [trials_of(each.source), trials_of(each.key)]
        for task in filter(None, map(by_id.get, each.stops)):
            before, after = (side.get((task.key, each.trial)) for side in sides)
            after = after if after and after.score is not None and not each.stops[task.id] else None
            if before and (after or each.stops[task.id]):
                found[each.candidate, task, each.trial] = Fork(each.candidate, task, before, after)
    return list(found.values())


def held_by(state: RunState, base: str) -> Mix:
    tips = state.tips[: state.tips.index(base) + 1] if base in state.tips else []
    promoted = state.by_commit.keys() - state.rebuilt
    by_people = (-at for at, tip in enumerate(tips) if at and tip not in promoted)
    return Mix([*by_people, *(candidate.number for candidate in state.line(base))])


def mixes_of(state: RunState, setup: str) -> Iterator[tuple[str, str, Mix]]:
    """The measurement key, the base and the candidates of each, newest first."""
    held, keys = cache(lambda base: held_by(state, base)), set()
    for mixed in reversed(state.mixes):
        if mixed.setup == setup and mixed.key not in keys:
            keys.add(mixed.key)
            yield mixed.key, mixed.base, held(mixed.base).union(mixed.candidates)
