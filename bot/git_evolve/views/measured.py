"""Whose the stored trials are. The journal files them by content, with no run and no task's id."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from itertools import chain

from git_evolve.errors import ConfigError
from git_evolve.evals.listing import saved_listing
from git_evolve.project.base import Project
from git_evolve.project.setup_key import BASE_PURPOSE, known_keys, released_keys
from git_evolve.records import Split, Trial
from git_evolve.store.journal import Journal
from git_evolve.store.journal.results import Results, measurement_key
from git_evolve.store.state.run_log import RunLog


class Measured:
    """Works out which run's candidate and which task each stored trial belongs to."""

    def __init__(self, log: RunLog) -> None:
        self._log = log
        self._tasks: dict[str, tuple[str, Split]] = {}
        self._keys: dict[str, dict[str, None]] = {}
        self._setups = {opened.setup for opened in log.state.rounds if opened.setup}
        if self._setups:
            tests = (each for each in log.state.reserved if each.startswith(BASE_PURPOSE))
            self._setups.update(purpose.split()[2] for purpose in tests)
            self._setups.update(mixed.setup for mixed in log.state.mixes)
        is_here = log.repo.objects.exists  # another clone may have held commits back
        for base in filter(is_here, log.state.measured_commits):
            commits = set(filter(is_here, log.state.measured_commits[base]))
            with suppress(ConfigError):
                self._from_base(
                    Project(log.repo.for_config(log.state.config_file), base, saved_listing),
                    commits,
                )

    def _from_base(self, project: Project, commits: set[str]) -> None:
        setups = known_keys(project, project.config.runner)
        if self._setups:  # others may have measured the same files, say with another model
            used = {*self._setups, *released_keys(project, project.config.runner)}
            setups = [setup for setup in setups if setup in used]
        for commit in commits:
            keys = (measurement_key(project.harness_at(commit), setup) for setup in setups)
            self._keys.setdefault(commit, {}).update(dict.fromkeys(keys))
        for tasks in vars(project.suite).values():
            self._tasks |= {task.key: (task.id, task.split) for task in tasks}

    def task(self, key: str) -> tuple[str, Split] | None:
        """Its id and split."""
        return self._tasks.get(key) or self._cited_tasks.get(key)

    @cached_property
    def _cited_tasks(self) -> dict[str, tuple[str, Split]]:
        """For a suite that only the user's tool can list."""
        names = {c.own_comparison.basis for c in self._log.state.candidates if c.own_comparison}
        names |= {c.comparison.basis for c in self._log.state.candidates if c.comparison}
        bases = filter(None, map(self._log.results.basis, sorted(names)))
        return {row.task: (row.id, row.split) for basis in bases for row in basis.rows}

    def trials_of(self, commit: str) -> list[Trial]:
        return [trial for key in self._keys.get(commit, ()) for trial in self._read(key)]

    def everything(self) -> Iterator[tuple[str, tuple[int, ...], Trial]]:
        """Each trial once, with the first commit that had its harness.

        A mix that has no commit comes as its base, and the candidates that were merged into it.
        """
        state, seen = self._log.state, set[str]()
        commits = dict.fromkeys([state.start, *state.by_commit, *sorted(self._keys)])
        own = ((key, commit, ()) for commit in commits for key in self._keys.get(commit, ()))
        for key, commit, mix in chain(own, ((m.key, m.base, m.candidates) for m in state.mixes)):
            yield from ((commit, mix, trial) for trial in ([] if key in seen else self._read(key)))
            seen.add(key)

    def _read(self, key: str) -> list[Trial]:
        """Anew each time, since a long run's trials do not all fit in memory."""
        stored = Results(self._log.repo, Journal(self._log.repo)).trials(key)
        return [trial for _, trial in sorted(stored.items()) if trial.score is not None]
