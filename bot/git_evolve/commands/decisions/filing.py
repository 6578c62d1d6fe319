"""Finding the keys under which the journal files a commit's trials, and a task's."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property

from git_evolve.config.parsing import suggest
from git_evolve.errors import ConfigError, GitError
from git_evolve.evals.listing import saved_listing
from git_evolve.project.base import Project
from git_evolve.project.setup_key import BASE_PURPOSE, known_keys
from git_evolve.store.git.repository import Repository
from git_evolve.store.journal.results import Results, measurement_key
from git_evolve.store.state.run_state import RunState


class Filing:
    """Knows every config that the runs and reviews have had, and today's."""

    def __init__(self, repo: Repository, states: Sequence[RunState], results: Results) -> None:
        self._repo, self._states, self._results = repo, states, results

    def keys_of(self, revision: str) -> set[str]:
        """The measurement keys of this commit's harness, under any runner and grader.

        A candidate's trials include those of the mixes that it was in.
        """
        commit = self._repo.resolve(revision)
        purposes = (purpose for state in self._states for purpose in state.reserved)
        setups = {purpose.split()[2] for purpose in purposes if purpose.startswith(BASE_PURPOSE)}
        for project in self._projects:
            setups.update(known_keys(project, project.config.runner))
        harnesses = {project.harness_at(commit) for project in self._projects}
        keys = {measurement_key(harness, setup) for harness in harnesses for setup in setups}
        for state in self._states:
            if candidate := state.by_commit.get(commit):
                keys.update(m.key for m in state.mixes if candidate.number in m.candidates)
        return keys

    def keys_of_task(self, name: str) -> set[str]:
        """One for each content that the task with this id has had."""
        if name not in self._tasks:
            raise ConfigError(
                f"--task: no task has the id '{name}'. {suggest(name, list(self._tasks)[:2000])} "
                "`git evolve tasks` lists them."
            )
        return self._tasks[name]

    @cached_property
    def _projects(self) -> list[Project]:
        bases = [base for state in self._states for base in state.measured_commits]
        bases += [state.review.base for state in self._states if state.review]
        projects = []
        for base in dict.fromkeys([*bases, self._repo.resolve("HEAD")]):
            with suppress(ConfigError, GitError):
                projects.append(Project(self._repo, base, saved_listing))
        return projects

    @cached_property
    def _tasks(self) -> dict[str, set[str]]:
        found: dict[str, set[str]] = {}
        for name, key in self._named_tasks():
            found.setdefault(name, set()).add(key)
        return found

    def _named_tasks(self) -> Iterator[tuple[str, str]]:
        for project in self._projects:
            with suppress(ConfigError):  # its tool has not listed its tasks in this clone
                yield from ((task.id, task.key) for task in project.suite.all)
        for basis in self._results.bases():
            yield from ((row.id, row.task) for row in basis.rows)
