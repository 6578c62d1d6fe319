"""Tasks with their ids and splits."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import Any

from git_evolve.config.location import ConfigFile
from git_evolve.config.parsing import suggest
from git_evolve.config.schema import Tasks
from git_evolve.errors import ConfigError
from git_evolve.graders.possible import as_suite
from git_evolve.project.identity import (
    Placements,
    id_column,
    new_placements,
    prose_hash,
    split_hash,
)
from git_evolve.project.task_files import Content, Row, read_rows
from git_evolve.records import Split, Task, as_text, digest
from git_evolve.records.field_paths import field_of, field_paths, has_field, with_fields_of

_SPLITS: tuple[Split, ...] = ("evolve", "dev", "heldout")
_LISTED = "the runner's tasks"


@dataclass(frozen=True)
class Suite:
    """All of a project's tasks, divided into evolve, dev, held-out and safety tasks."""

    evolve: Sequence[Task]
    dev: Sequence[Task]
    heldout: Sequence[Task]
    safety: Sequence[Task] = ()
    """They must pass, and count towards no score. No proposer sees them."""

    @property
    def all(self) -> list[Task]:
        return [*self.evolve, *self.dev, *self.heldout, *self.safety]

    @property
    def judged(self) -> list[Task]:
        """The tasks that a gate scores."""
        return [*self.evolve, *self.dev]

    @property
    def must_pass(self) -> list[Task]:
        return [task for task in (*self.judged, *self.safety) if task.must_pass]

    def showing_only(self, ids: Iterable[str]) -> "Suite":
        """With the other evolve tasks as dev tasks, which no proposer or model role is shown."""
        shown = set(ids)
        hidden = [replace(task, split="dev") for task in self.evolve if task.id not in shown]
        evolve = [task for task in self.evolve if task.id in shown]
        return replace(self, evolve=evolve, dev=[*hidden, *self.dev])


@dataclass(frozen=True)
class Listing:
    """The tasks that an eval tool holds."""

    records: Sequence[dict[str, Any]]
    private: Sequence[str] = ()
    format: int = 1


@dataclass(frozen=True)
class TaskSource:
    """Makes tasks of a file's rows. Where a tool holds the tasks, a row picks one by its id."""

    private: Sequence[str]
    listing: Listing | None = None
    id_field: str | None = None
    graded_as_text: Sequence[str] = ()
    config_file: ConfigFile = field(default_factory=ConfigFile)
    warnings: list[str] = field(default_factory=list)
    """The warnings about the files that have been read so far."""

    def read(self, name: str, content: Content, split: Split) -> list[Task]:
        if self.config_file.folder and not isinstance(content, bytes):
            name = self.config_file.local(name)  # a task's `path` is for the runner to open
        tasks = self._tasks(read_rows(name, content), split, self.id_field)
        if self.listing is None:
            return tasks
        listed = {task.id: task.record for task in self.listed(split)}
        for task in tasks:
            if task.id not in listed:
                raise ConfigError(
                    f"{name}: the runner lists no task '{task.id}'. {suggest(task.id, listed)}"
                )
        return [replace(task, record={**task.record, **listed[task.id]}) for task in tasks]

    def listed(self, split: Split) -> list[Task]:
        records = enumerate(self.listing.records if self.listing else (), 1)
        rows = [Row(f"the runner's task {n}", record) for n, record in records]
        return self._tasks(rows, split, None)

    def _tasks(self, rows: Sequence[Row], split: Split, column: str | None) -> list[Task]:
        private = frozenset([*self.private, *(self.listing.private if self.listing else ())])
        column = column or id_column([row.record for row in rows], private)
        tasks: dict[str, Task] = {}
        places: dict[str, str] = {}
        for row in rows:
            given = next((v for key, v in row.record.items() if key.lower() == "id"), None)
            filed_as = as_text(given).strip() or digest(row.record)[:12]
            task_id = _id_in(row, column) if column else filed_as
            record = self._with_answers_as_typed(row)
            if task_id in tasks and tasks[task_id].record != record:
                raise ConfigError(
                    f"{row.place}: the id '{task_id}' is also used at {places[task_id]}. "
                    "Give each task an id of its own."
                )
            tasks[task_id] = Task(task_id, split, record, private, filed_as=filed_as)
            places[task_id] = row.place
        return as_suite(tasks.values())

    def _with_answers_as_typed(self, row: Row) -> dict[str, Any]:
        """Keeps an answer such as 3.10 as text for a built-in grader, and else warns of it.

        The user's own programs get what YAML means, as they would if they read the file.
        """
        literal = row.literal or {}
        given = (name for name in self.private if has_field(literal, name))
        changed = [name for name in given if field_of(literal, name) != field_of(row.record, name)]
        for name in changed if not (self.graded_as_text or self.warnings) else ():
            self.warnings.append(
                f"{row.place}: YAML reads '{name}' as {as_text(field_of(row.record, name))}. If it "
                f"is the text {as_text(field_of(literal, name))}, quote it, and others like it."
            )
        return with_fields_of(row.record, literal, changed if self.graded_as_text else ())


def _id_in(row: Row, column: str) -> str:
    if task_id := as_text(field_of(row.record | (row.literal or {}), column)).strip():
        return task_id
    raise ConfigError(
        f"{row.place}: has no '{column}'. Give it one, or correct tasks.id. "
        f"{suggest(column, set(field_paths(row.record)) - {column})}"
    )


def load_suite(
    config: Tasks,
    source: TaskSource,
    read: Callable[[str, str], Content],
    placements: Placements | None = None,
) -> Suite:
    """Reads the tasks that the config names, and splits them. `read` takes a key and its path."""

    def load(key: str, split: Split) -> list[Task]:
        path = getattr(config, key)
        return source.read(path, read(key, path), split) if path else []

    def place(tasks: Sequence[Task]) -> list[tuple[Task, str]]:
        if placements:
            return placements.assign(tasks, keep_ids=not config.id)
        return list(zip(tasks, (new.lot for new in new_placements(tasks)), strict=True))

    def whole_file(split: Split) -> list[Task]:
        tasks = load(split, split)
        has_id_column = any(task.id != task.filed_as for task in tasks)
        return [task for task, _ in place(tasks)] if has_id_column else tasks

    if config.evolve:
        tasks = [task for split in _SPLITS for task in whole_file(split)]
        _check_files(tasks, config)
    else:
        tasks = _split_by_hash(place(load("file", "evolve") or source.listed("evolve")), config)
    tasks = _with_must_pass(tasks, config)
    safety = [replace(task, must_pass=True) for task in load("safety", "dev")]
    if not (config.file or config.evolve):  # the runner lists the safety tasks too
        ids = {task.id for task in safety}
        tasks = [task for task in tasks if task.id not in ids]
    if safety:
        refuse_overlap(tasks, safety, f"{config.safety} and the other tasks")
    every = as_suite([*tasks, *safety])
    return Suite(**_by_split(every[: len(tasks)]), safety=every[len(tasks) :])


def _by_split(tasks: Sequence[Task]) -> dict[Split, list[Task]]:
    return {split: [task for task in tasks if task.split == split] for split in _SPLITS}


def _check_files(tasks: Sequence[Task], config: Tasks) -> None:
    """Raises if the files of two splits share a task or a group."""
    for (one, first), (other, second) in combinations(_by_split(tasks).items(), 2):
        refuse_overlap(first, second, f"{getattr(config, one)} and {getattr(config, other)}")
    splits: dict[str, Split] = {}
    for task in tasks:
        if (group := _group(task, config)) and splits.setdefault(group, task.split) != task.split:
            raise ConfigError(
                f"evolve.yaml: tasks.group_by: the group '{group}' has tasks in both "
                f"{splits[group]} and {task.split}. Move them into one file."
            )


def _split_by_hash(placed: Sequence[tuple[Task, str]], config: Tasks) -> list[Task]:
    """Splits the tasks by their own or their group's hash, so that adding tasks moves no other."""
    shares, tasks = config.split, []
    for task, lot in placed:
        group = _group(task, config)
        position = int(split_hash(group) if group else lot, 16) / 16**16
        split: Split = "evolve"
        if position < shares.heldout:
            split = "heldout"
        elif position < shares.heldout + shares.dev:
            split = "dev"
        tasks.append(replace(task, split=split))
    if not any(task.split == "evolve" for task in tasks):
        raise ConfigError(
            f"{config.file or _LISTED}: too few tasks or groups to split. Add some, or use them "
            "all with `split: {dev: 0, heldout: 0}` under `tasks`."
        )
    return tasks


def _with_must_pass(tasks: Sequence[Task], config: Tasks) -> list[Task]:
    """Marks the tasks of `must_pass`. The gate runs them, so a hash cannot make one held-out."""
    ids, marked = set(config.must_pass), []
    for task in sorted(tasks, key=lambda task: _SPLITS.index(task.split)):
        is_moved = task.id in ids and task.split == "heldout" and not config.evolve
        split = "dev" if is_moved else task.split
        marked.append(replace(task, must_pass=task.id in ids, split=split))
    known = {task.id for task in marked if task.split != "heldout"}
    if unknown := sorted(ids - known):
        raise ConfigError(
            f"evolve.yaml: tasks.must_pass: no evolve or dev task has the id '{unknown[0]}'. "
            f"{suggest(unknown[0], known)} Without this key, `git evolve tasks` lists the ids."
        )
    return marked


def _group(task: Task, config: Tasks) -> str:
    """Returns the task's value of `group_by`, or nothing if that is not set."""
    if not config.group_by:
        return ""
    if group := as_text(task.value(config.group_by)):
        return group
    raise ConfigError(
        f"{getattr(config, task.split) or config.file or _LISTED}: the task '{task.id}' has no "
        f"'{config.group_by}'. Give it one, or correct tasks.group_by."
    )


def refuse_overlap(first: Sequence[Task], second: Sequence[Task], where: str) -> None:
    keys = {task.key for task in first}
    contents = _unique_contents(first)
    twins = {task.key for content, task in _unique_contents(second).items() if content in contents}
    for task in second:
        if task.key in keys or task.key in twins:
            raise ConfigError(
                f"{where} overlap: both hold the task '{task.id}'. A task that was learnt from "
                "proves nothing; keep it in one of them."
            )


def _unique_contents(tasks: Sequence[Task]) -> dict[str, Task]:
    """Maps content to the one task that has it. Tasks that share content differ by their ids."""
    contents = [(prose_hash(task), task) for task in tasks]
    counts = Counter(content for content, _ in contents)
    return {content: task for content, task in contents if content and counts[content] == 1}
