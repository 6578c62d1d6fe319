"""Remembering where each task was placed, so that editing its file moves no task to another split.

What is remembered is the hash that picks the split, so new shares in `tasks.split` take effect.
"""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cached_property

from git_evolve.config.schema import Config, read_config
from git_evolve.errors import ConfigError, GitError
from git_evolve.project.identity import id_anchors, identities
from git_evolve.records import Task, digest
from git_evolve.store.git.repository import Repository
from git_evolve.store.journal import Journal, segment
from git_evolve.store.state.run_log import read_logs, run_names


@dataclass(frozen=True)
class Placement:
    """One version of one task, as the journal knows it. It holds hashes, and none of its text."""

    lot: str
    marks: list[str]
    name: str
    """A hash of its id."""
    at: int


def lot_of(anchor: str) -> str:
    return digest("split", anchor)


def first_lots(tasks: Sequence[Task]) -> list[tuple[Task, str]]:
    """Where tasks go that no journal knows."""
    return list(zip(tasks, (lot_of(each.anchor) for each in identities(tasks)), strict=True))


class Placements:
    """Gives each task the place that it had when a run or a review first used it."""

    def __init__(self, repo: Repository, tasks_at: Callable[[str, Config], list[Task]]) -> None:
        """`tasks_at` reads the task files that a commit's config names."""
        self._repo, self._tasks_at = repo, tasks_at
        self._unsaved: list[Placement] = []
        label = repo.config_file.label
        self._folder = f"configs/{label}/placements" if label else "placements"

    def settle(self, tasks: Sequence[Task], *, keep_ids: bool) -> list[tuple[Task, str]]:
        """Each task with its lot. With `keep_ids`, one that a run knows by a hash stays so."""
        earlier = self._stored or self._of_first_release(tasks)
        by_mark = {mark: each for each in reversed(earlier) for mark in each.marks}
        known = identities(tasks)
        found = [next((by_mark[m] for m in each.marks if m in by_mark), None) for each in known]
        # An id that has passed to another row says nothing of the task that now has it.
        taken = {each.lot for each in found if each}
        by_name = {each.name: each for each in earlier}
        settled = []
        for task, identity, match in zip(tasks, known, found, strict=True):
            if not match and (namesake := by_name.get(digest(task.id))):
                match = None if namesake.lot in taken else namesake
            lot = match.lot if match else lot_of(identity.anchor)
            if task.key not in by_mark:
                self._unsaved.append(
                    Placement(lot, identity.marks, digest(task.id), time.time_ns())
                )
            elif keep_ids and by_mark[task.key].name == digest(task.filed_as):
                task = replace(task, id=task.filed_as)
            settled.append((task, lot))
        return settled

    def save(self) -> None:
        if self._unsaved:
            files = segment(self._folder, map(asdict, self._unsaved))
            Journal(self._repo).append(files, "Place new tasks")
            self._unsaved = []

    @cached_property
    def _stored(self) -> list[Placement]:
        records = Journal(self._repo).read(self._folder)
        return sorted((Placement(**record) for record in records), key=lambda each: each.at)

    def _of_first_release(self, today: Sequence[Task]) -> list[Placement]:
        """It recorded no placements, so they are worked out from the commits that its runs used."""
        if not (run_names(self._repo) or run_names(self._repo, "reviews")):
            return []
        versions = list(self._tasks_of_runs()) or [today]
        # Where two commits disagree, the later is the one that a run would go on from.
        placements = {p.marks[0]: p for tasks in versions for p in _placed_by_id(tasks)}
        self._stored = list(placements.values())[::-1]
        self._unsaved += self._stored
        return self._stored

    def _tasks_of_runs(self) -> Iterator[Sequence[Task]]:
        objects, runs = self._repo.objects, read_logs(self._repo, "runs", with_discarded=True)
        file = self._repo.config_file
        bases = dict.fromkeys(base for run in runs for base in run.measured_commits)
        for base in sorted(filter(objects.exists, bases), key=objects.time_of):
            with suppress(ConfigError, GitError):
                config, _ = read_config(file, objects.read(base, file.path) or b"")
                if tasks := self._tasks_at(base, config):
                    yield tasks


def _placed_by_id(tasks: Iterable[Task]) -> Iterator[Placement]:
    tasks = [replace(task, id=task.filed_as) for task in tasks]
    for task, anchor, identity in zip(tasks, id_anchors(tasks), identities(tasks), strict=True):
        yield Placement(lot_of(anchor), identity.marks, digest(task.id), 0)
