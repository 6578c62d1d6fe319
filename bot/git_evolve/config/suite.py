"""Tasks with their ids and splits."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from git_evolve.config.parsing import suggest
from git_evolve.config.schema import Tasks
from git_evolve.config.task_files import read_rows
from git_evolve.errors import ConfigError
from git_evolve.records import Split, Task, as_text, digest


@dataclass(frozen=True)
class Suite:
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


def load_suite(config: Tasks, read: Callable[[str, str], bytes]) -> Suite:
    """`read` takes the config key and the path."""
    suite = _load_splits(config, read)
    if config.safety is None:
        return suite
    safety = read_tasks(config.safety, read("safety", config.safety), "dev", config.private)
    refuse_overlap(suite.all, safety, f"{config.safety} and the other tasks")
    return replace(suite, safety=[replace(task, must_pass=True) for task in safety])


def _load_splits(config: Tasks, read: Callable[[str, str], bytes]) -> Suite:
    def load(key: str, path: str | None, split: Split) -> list[Task]:
        tasks = read_tasks(path, read(key, path), split, config.private) if path else []
        for task in tasks if config.group_by else ():
            if not _group(task, config):
                raise ConfigError(
                    f"{path}: the task '{task.id}' has no '{config.group_by}'. "
                    "Give it one, or correct tasks.group_by."
                )
        return [replace(task, must_pass=task.id in config.must_pass) for task in tasks]

    if config.file:
        return _with_must_pass(
            _split(config.file, load("file", config.file, "evolve"), config), config
        )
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
    if config.file:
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


def read_tasks(name: str, content: bytes, split: Split, private: Iterable[str]) -> list[Task]:
    tasks: dict[str, Task] = {}
    places: dict[str, str] = {}
    for row in read_rows(name, content):
        given = next((v for key, v in row.record.items() if key.lower() == "id"), None)
        task_id = as_text(given).strip() or digest(row.record)[:12]
        if task_id in tasks and tasks[task_id].record != row.record:
            raise ConfigError(
                f"{row.place}: the id '{task_id}' is also used at {places[task_id]}. "
                "Give each task an id of its own."
            )
        tasks[task_id] = Task(task_id, split, row.record, frozenset(private))
        places[task_id] = row.place
    return list(tasks.values())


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
    fields = {key: value for key, value in task.record.items() if key.lower() != "id"}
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
