"""Which commit and which task a stored trial belongs to.

The journal files trials by the content of the harness and the task, with no commit and no task id.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property

from git_evolve.errors import ConfigError
from git_evolve.evals.listing import earlier_project
from git_evolve.project.setup_key import BASE_PURPOSE, known_keys, released_keys
from git_evolve.records import Split, Task, Trial
from git_evolve.store.git.repository import Repository
from git_evolve.store.journal import Journal
from git_evolve.store.journal.results import Results, measurement_key
from git_evolve.store.state.run_log import RunLog
from git_evolve.store.state.run_state import RunState


class TrialIndex:
    """Translates between the journal's keys and the commits and tasks of some runs and reviews.

    It reads every config that they have had, and those at the commits in `also`.
    """

    def __init__(self, repo: Repository, states: Sequence[RunState], *also: str) -> None:
        self._repo, self._states = repo, states
        bases = [base for state in states for base in state.measured_commits]
        bases += [state.review.base for state in states if state.review]
        opened = ((base, earlier_project(repo, base)) for base in dict.fromkeys([*bases, *also]))
        self._projects = {base: project for base, project in opened if project}

    @classmethod
    def of_run(cls, log: RunLog) -> "TrialIndex":
        return cls(log.repo.for_config(log.state.config_file), [log.state])

    def all_keys(self, commit: str) -> set[str]:
        """Returns a commit's measurement keys under any runner, and those of its mixes."""
        projects = self._projects.values()
        setups = {setup for state in self._states for setup in _setups_of_tests(state)}
        setups.update(setup for each in projects for setup in known_keys(each, each.config.runner))
        harnesses = {project.harness_at(commit) for project in projects}
        keys = {measurement_key(harness, setup) for harness in harnesses for setup in setups}
        for state in self._states:
            if candidate := state.by_commit.get(commit):
                keys.update(m.key for m in state.mixes if candidate.number in m.candidates)
        return keys

    def keys_by_commit(self, state: RunState) -> dict[str, list[str]]:
        """The measurement keys that a run itself used, for each commit that it measured."""
        used = {opened.setup for opened in state.rounds if opened.setup}
        if used:
            used.update(_setups_of_tests(state), (mixed.setup for mixed in state.mixes))
        keys: dict[str, list[str]] = {}
        for base, project in self._projects.items():
            setups = known_keys(project, project.config.runner)
            if used:  # others may have measured the same files, say with another model
                own = used.union(released_keys(project, project.config.runner))
                setups = [setup for setup in setups if setup in own]
            for commit in filter(self._repo.objects.exists, state.measured_commits[base]):
                new = (measurement_key(project.harness_at(commit), setup) for setup in setups)
                keys[commit] = list(dict.fromkeys([*keys.get(commit, ()), *new]))
        return keys

    def trials(self, key: str) -> list[Trial]:
        """Reads a key's scored trials, without a cache, since a long run's would not fit."""
        stored = Results(self._repo, Journal(self._repo)).trials(key)
        return [trial for _, trial in sorted(stored.items()) if trial.score is not None]

    def task(self, key: str) -> tuple[str, Split] | None:
        """The latest id and split of the task with this key."""
        return self._configured.get(key) or self._cited.get(key)

    def task_ids(self) -> list[tuple[str, str]]:
        """Every pair of key and id that a task has had."""
        cited = ((key, name) for key, (name, _) in self._cited.items())
        return [*((task.key, task.id) for task in self._tasks()), *cited]

    @cached_property
    def _configured(self) -> dict[str, tuple[str, Split]]:
        return {task.key: (task.id, task.split) for task in self._tasks()}

    @cached_property
    def _cited(self) -> dict[str, tuple[str, Split]]:
        """The tasks as verdicts name them, for a suite that only the user's tool can list."""
        bases = Results(self._repo, Journal(self._repo)).bases()
        return {row.task: (row.id, row.split) for basis in bases for row in basis.rows}

    def _tasks(self) -> Iterator[Task]:
        for project in self._projects.values():
            with suppress(ConfigError):  # its tool has not listed its tasks in this clone
                yield from project.suite.all


def _setups_of_tests(state: RunState) -> set[str]:
    return {purpose.split()[2] for purpose in state.reserved if purpose.startswith(BASE_PURPOSE)}
