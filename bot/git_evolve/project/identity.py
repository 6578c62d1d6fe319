"""What tells one task from another, in a way that outlasts edits to its file."""

import re
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from git_evolve.config.schema import Config, read_config
from git_evolve.errors import ConfigError, GitError
from git_evolve.graders.sameness import plain
from git_evolve.records import Task, as_text, digest
from git_evolve.store.git.repository import Repository
from git_evolve.store.journal import Journal, segment
from git_evolve.store.state.run_log import read_logs, run_names

_ID_COLUMNS = re.findall(
    r"\S+",
    """taskid instanceid uniqueid questionid problemid exampleid sampleid caseid testcaseid testid
    queryid promptid itemid scenarioid recordid rowid qid uid uuid guid id
    idx index unnamed0 row no nr #""",
)
"""In lower case and without punctuation, the likeliest first."""
_INPUTS = re.findall(
    r"\S+",
    """question input inputs prompt problem problemstatement query instruction text messages
    message utterance task""",
)
_NEARLY_ALL = 0.8


class Identity(NamedTuple):
    """How one task is split, and how it is recognised after its file has been edited."""

    anchor: str
    """Its hash picks the split."""
    marks: list[str]
    """Hashes of what hardly any other task has, the surest first."""


def id_column(records: Sequence[Mapping[str, Any]], private: Collection[str]) -> str | None:
    """For records without `id`: the column, such as `task_id`, that names each one differently."""
    if not records or any(name.lower() == "id" for record in records for name in record):
        return None
    for name in _by_name((name for name in records[0] if name not in private), _ID_COLUMNS):
        named: dict[str, Mapping[str, Any]] = {}
        for record in records:
            value = record.get(name)
            is_name = isinstance(value, str | int) and len(as_text(value).split()) in (1, 2)
            if not is_name or named.setdefault(as_text(value).strip(), record) != record:
                break
        else:
            return name
    return None


def input_columns(names: Iterable[str]) -> list[str]:
    """Those that are named as a task's input usually is, the likeliest first."""
    return _by_name(names, _INPUTS)


def identities(tasks: Sequence[Task]) -> list[Identity]:
    """A task is split by its id. If that is a hash or a row's number, its main text stands in."""
    columns = _telling_columns(tasks)
    contents = [digest(_sayings(task)) for task in tasks]
    tables = [[_saying(task.record.get(name)) for task in tasks] for name in columns]
    main = tables[0] if tables else contents
    tables = [contents, *tables] if _tells_apart(contents) else tables
    counts = [Counter(values) for values in tables]
    by_position = _are_positions([task.id for task in tasks]) and _tells_apart(main)
    found = []
    for n, (task, anchor) in enumerate(zip(tasks, id_anchors(tasks), strict=True)):
        is_hashed = task.id == task.filed_as and "id" not in map(str.lower, task.record)
        own = (v[n] for v, count in zip(tables, counts, strict=True) if v[n] and count[v[n]] <= 2)
        anchor = (main[n] or contents[n]) if by_position or is_hashed else anchor
        marks = [task.key, *map(digest, own)]
        if not columns and (by_position or is_hashed):
            marks += _less_one_field(task)
        found.append(Identity(anchor, marks))
    return found


def id_anchors(tasks: Sequence[Task]) -> list[str]:
    """A task entered twice under two ids must not land on both sides."""
    contents = [prose_of(task) for task in tasks]
    copies = Counter(contents)
    pairs = zip(tasks, contents, strict=True)
    return [content if content and copies[content] == 2 else task.id for task, content in pairs]


def prose_of(task: Task) -> str | None:
    """What a task says apart from its id, if that is prose and so could identify it."""
    fields = task.fields
    return digest(fields) if any(map(_is_prose, fields.values())) else None


def _is_prose(value: object) -> bool:
    return len(as_text(value).split(maxsplit=2)) == 3


def _bare(name: str) -> str:
    return re.sub(r"[^a-z\d#]", "", name.lower())


def _by_name(names: Iterable[str], known: Sequence[str]) -> list[str]:
    return sorted((n for n in names if _bare(n) in known), key=lambda n: known.index(_bare(n)))


def _are_positions(ids: Sequence[str]) -> bool:
    """With room for the gaps that deleted rows leave. Inspect puts its task's name in front."""
    numbers = [re.fullmatch(r"(?:[^:]+:)?(\d{1,9})(?:\.0)?", each) for each in ids]
    small = sum(int(found[1]) <= 2 * len(ids) for found in numbers if found)
    return small >= _NEARLY_ALL * len(ids)


def _saying(value: object) -> str:
    return digest(value) if isinstance(value, dict | list) else plain(as_text(value))


def _sayings(task: Task) -> list[str]:
    return sorted(
        f"{_bare(name)} {_saying(value)}"
        for name, value in task.record.items()
        if _bare(name) not in _ID_COLUMNS
    )


def _less_one_field(task: Task) -> list[str]:
    """Where only its fields together tell a task apart, these outlast one more column."""
    said = _sayings(task)
    return [digest(digest(said[:n] + said[n + 1 :])) for n in range(len(said))]


def _tells_apart(values: Sequence[str]) -> bool:
    return len(set(filter(None, values))) >= _NEARLY_ALL * len(values)


def _telling_columns(tasks: Sequence[Task]) -> list[str]:
    """Those whose text differs from task to task, with the likeliest to be the input first."""
    names = dict.fromkeys(n for task in tasks for n in task.public if _bare(n) not in _ID_COLUMNS)
    values = {name: [as_text(task.record.get(name)) for task in tasks] for name in names}
    telling = [
        name
        for name, texts in values.items()
        if _tells_apart(texts) and not all(re.fullmatch(r"[-\d.,]*", text) for text in texts)
    ]
    return list(dict.fromkeys([*input_columns(telling), *telling]))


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
