"""Tasks with their ids and splits."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from git_evolve.config.parsing import suggest
from git_evolve.config.schema import Tasks
from git_evolve.errors import ConfigError
from git_evolve.project.task_files import Content, Row, read_rows
from git_evolve.records import Split, Task, as_text, digest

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
        """Those that a gate scores."""
        return [*self.evolve, *self.dev]

    @property
    def must_pass(self) -> list[Task]:
        return [task for task in (*self.judged, *self.safety) if task.must_pass]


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

    def read(self, name: str, content: Content, split: Split) -> list[Task]:
        tasks = self._tasks(read_rows(name, content), split)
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
        return self._tasks([Row(f"the runner's task {n}", record) for n, record in records], split)

    def _tasks(self, rows: Iterable[Row], split: Split) -> list[Task]:
        private = frozenset([*self.private, *(self.listing.private if self.listing else ())])
        tasks: dict[str, Task] = {}
        places: dict[str, str] = {}
        for row in rows:
            given = next((v for key, v in row.record.items() if key.lower() == "id"), None)
            task_id = as_text(given).strip() or digest(row.record)[:12]
            if task_id in tasks and tasks[task_id].record != row.record:
                raise ConfigError(
                    f"{row.place}: the id '{task_id}' is also used at {places[task_id]}. "
                    "Give each task an id of its own."
                )
            tasks[task_id] = Task(task_id, split, row.record, private)
            places[task_id] = row.place
        return list(tasks.values())


def load_suite(config: Tasks, source: TaskSource, read: Callable[[str, str], Content]) -> Suite:
    """`read` takes the config key and the path."""
    suite = _load_splits(config, source, read)
    if config.safety is None:
        return suite
    safety = source.read(config.safety, read("safety", config.safety), "dev")
    if not (config.file or config.evolve):
        ids = {task.id for task in safety}
        splits = (suite.evolve, suite.dev, suite.heldout)
        suite = Suite(*([task for task in split if task.id not in ids] for split in splits))
    refuse_overlap(suite.all, safety, f"{config.safety} and the other tasks")
    return replace(suite, safety=[replace(task, must_pass=True) for task in safety])


def _load_splits(config: Tasks, source: TaskSource, read: Callable[[str, str], Content]) -> Suite:
    def load(key: str, path: str | None, split: Split) -> list[Task]:
        tasks = source.read(path, read(key, path), split) if path else []
        if key == "file" and not path:
            tasks, path = source.listed(split), _LISTED
        for task in tasks if config.group_by else ():
            if not _group(task, config):
                raise ConfigError(
                    f"{path}: the task '{task.id}' has no '{config.group_by}'. "
                    "Give it one, or correct tasks.group_by."
                )
        return [replace(task, must_pass=task.id in config.must_pass) for task in tasks]

    if not config.evolve:
        tasks = load("file", config.file, "evolve")
        return _with_must_pass(_split(config.file or _LISTED, tasks, config), config)
    suite = Suite(
        load("evolve", config.evolve, "evolve"),
        load("dev", config.dev, "dev"),
        load("heldout", config.heldout, "heldout"),
    )
    refuse_overlap(suite.evolve, suite.dev, f"{config.evolve} and {config.dev}")
    refuse_overlap(suite.evolve, suite.heldout, f"{config.evolve} and {config.heldout}")
    refuse_overlap(suite.dev, suite.heldout, f"{config.dev} and {config.heldout}")
    splits: dict[str, Split] = {}
    for task in suite.all:
        if (group := _group(task, config)) and splits.setdefault(group, task.split) != task.split:
            raise ConfigError(
                f"evolve.yaml: tasks.group_by: the group '{group}' has tasks in both "
                f"{splits[group]} and {task.split}. Move them into one file."
            )
    return _with_must_pass(suite, config)


def _with_must_pass(suite: Suite, config: Tasks) -> Suite:
    """The gate runs them, so one that a hash dealt to the held-out tasks goes to dev instead."""
    if not config.evolve:
        moved = [replace(task, split="dev") for task in suite.heldout if task.must_pass]
        heldout = [task for task in suite.heldout if not task.must_pass]
        suite = Suite(suite.evolve, [*suite.dev, *moved], heldout)
    known = {task.id for task in suite.judged}
    for name in config.must_pass:
        if name not in known:
            raise ConfigError(
                f"evolve.yaml: tasks.must_pass: no evolve or dev task has the id '{name}'. "
                f"{suggest(name, known)}"
            )
    return suite


def _group(task: Task, config: Tasks) -> str:
    return as_text(task.record.get(config.group_by)) if config.group_by else ""


def refuse_overlap(first: Sequence[Task], second: Sequence[Task], where: str) -> None:
    keys = {task.key for task in first}
    contents = _telling_contents(first)
    twins = {task.key for content, task in _telling_contents(second).items() if content in contents}
    for task in second:
        if task.key in keys or task.key in twins:
            raise ConfigError(
                f"{where} overlap: both hold the task '{task.id}'. A task that was learnt from "
                "proves nothing; keep it in one of them."
            )


def _content(task: Task) -> str | None:
    """What a task says apart from its id, if that is prose and so could identify it."""
    fields = task.fields
    prose = any(len(as_text(value).split()) >= 3 for value in fields.values())
    return digest(fields) if prose else None


def _telling_contents(tasks: Sequence[Task]) -> dict[str, Task]:
    """Leaves out content that tasks share: those tasks are told apart by their ids."""
    contents = [(_content(task), task) for task in tasks]
    counts = Counter(content for content, _ in contents)
    return {content: task for content, task in contents if content and counts[content] == 1}


def _split(name: str, tasks: Sequence[Task], config: Tasks) -> Suite:
    """Place each task by a hash of its group or id, so that adding tasks moves no other."""
    shares = config.split
    splits: dict[Split, list[Task]] = {"evolve": [], "dev": [], "heldout": []}
    copies = Counter(_content(task) for task in tasks)
    for task in tasks:
        content = _content(task)
        # A task entered twice under two ids must not land on both sides.
        anchor = _group(task, config) or (content if content and copies[content] == 2 else task.id)
        position = int(digest("split", anchor), 16) / 16**16
        split: Split = "evolve"
        if position < shares.heldout:
            split = "heldout"
        elif position < shares.heldout + shares.dev:
            split = "dev"
        splits[split].append(replace(task, split=split))
    if not splits["evolve"]:
        raise ConfigError(
            f"{name}: too few tasks or groups to split. Add some, or use `tasks.evolve`."
        )
    return Suite(**splits)
