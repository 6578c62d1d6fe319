"""Recognising a task after its file has been edited, so that it stays in its split.

Each task has a split hash, which decides its split. The journal records the hash and not the split,
so that new shares in `tasks.split` take effect.
"""

import re
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

from git_evolve.config.schema import Config
from git_evolve.graders.equality import plain
from git_evolve.records import Task, as_text, digest
from git_evolve.store import upgrade
from git_evolve.store.git.repository import Repository
from git_evolve.store.journal import Journal, segment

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


@dataclass(frozen=True)
class Placement:
    """One version of one task, as the journal stores it: hashes, and none of its text."""

    lot: str
    """Its split hash."""
    marks: list[str]
    """The hashes that recognise the task: its key, and then each field that is its own."""
    name: str
    """A hash of its id."""
    at: int


class Placements:
    """Gives each task the split hash that it had when a run or a review first used it."""

    def __init__(self, repo: Repository, tasks_at: Callable[[str, Config], list[Task]]) -> None:
        """`tasks_at` reads the task files that a commit's config names."""
        self._repo, self._tasks_at = repo, tasks_at
        self._unsaved: list[Placement] = []
        label = repo.config_file.label
        self._folder = f"configs/{label}/placements" if label else "placements"

    def assign(self, tasks: Sequence[Task], *, keep_ids: bool) -> list[tuple[Task, str]]:
        """Returns each task with its split hash and, with `keep_ids`, with its recorded id."""
        if not self._stored:
            self._recover(tasks)
        by_mark = {mark: each for each in reversed(self._stored) for mark in each.marks}
        by_name = {each.name: each for each in self._stored}
        fresh = new_placements(tasks)
        found = [next((by_mark[m] for m in new.marks if m in by_mark), None) for new in fresh]
        taken = {each.lot for each in found if each}
        settled = []
        for task, new, match in zip(tasks, fresh, found, strict=True):
            # An id that has passed to another row says nothing of the task that now has it.
            if not match and (namesake := by_name.get(new.name)) and namesake.lot not in taken:
                match = namesake
            lot = (match or new).lot
            if task.key not in by_mark:
                self._unsaved.append(replace(new, lot=lot))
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

    def _recover(self, today: Sequence[Task]) -> None:
        """Records the placements of runs that recorded none. The latest version of a task wins."""
        by_key = {
            task.key: replace(new, lot=split_hash(anchor), at=0)
            for tasks in upgrade.unplaced_suites(self._repo, self._tasks_at, today)
            for task, new, anchor in zip(tasks, new_placements(tasks), _ids(tasks), strict=True)
        }
        self._stored = list(by_key.values())[::-1]
        self._unsaved += self._stored


def new_placements(tasks: Sequence[Task]) -> list[Placement]:
    """Places tasks as if the journal knew none of them.

    The split hash is that of a task's id. A row number or a hash of the content would change with
    the next edit to the file, so then it is that of the task's main field.
    """
    contents = list(map(_content, tasks))
    columns = [[_normal(t.record.get(name)) for t in tasks] for name in _distinct_columns(tasks)]
    main = columns[0] if columns else contents
    columns = [contents, *columns] if _are_distinct(contents) else columns
    counted = [(values, Counter(values)) for values in columns]
    is_numbered = _are_row_numbers([task.id for task in tasks]) and _are_distinct(main)
    placements = []
    for row, (task, anchor) in enumerate(zip(tasks, _ids(tasks), strict=True)):
        is_hashed = task.id == task.filed_as and "id" not in map(str.lower, task.record)
        if is_numbered or is_hashed:
            anchor = main[row] or contents[row]
        own = (values[row] for values, counts in counted if counts[values[row]] <= 2)
        marks = [task.key, *map(digest, filter(None, own))]
        placements.append(Placement(split_hash(anchor), marks, digest(task.id), time.time_ns()))
    return placements


def split_hash(anchor: str) -> str:
    return digest("split", anchor)


def id_column(records: Sequence[Mapping[str, Any]], private: Collection[str]) -> str | None:
    """Finds a column such as `task_id` that names each record, if the records have no `id`."""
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
    """Returns the names that usually stand for a task's input, the likeliest first."""
    return _by_name(names, _INPUTS)


def prose_hash(task: Task) -> str | None:
    """Hashes a task's fields without its id. None if they hold too little text to identify it."""
    has_prose = any(len(as_text(v).split(maxsplit=2)) == 3 for v in task.fields.values())
    return digest(task.fields) if has_prose else None


def _ids(tasks: Sequence[Task]) -> list[str]:
    """Returns each task's id. One that is entered twice gets one name, and so one split."""
    contents = list(map(prose_hash, tasks))
    copies = Counter(contents)
    pairs = zip(tasks, contents, strict=True)
    return [content if content and copies[content] == 2 else task.id for task, content in pairs]


def _are_row_numbers(ids: Sequence[str]) -> bool:
    """Whether the ids count rows, allowing for deleted rows and for Inspect's prefix."""
    numbers = [re.fullmatch(r"(?:[^:]+:)?(\d{1,9})(?:\.0)?", each) for each in ids]
    small = sum(int(found[1]) <= 2 * len(ids) for found in numbers if found)
    return small >= _NEARLY_ALL * len(ids)


def _distinct_columns(tasks: Sequence[Task]) -> list[str]:
    """Returns the public columns that differ from task to task, the likeliest input first.

    A column of numbers may count the rows, so it is used only if no column of text will do.
    """
    names = dict.fromkeys(n for task in tasks for n in task.public if _bare(n) not in _ID_COLUMNS)
    values = {name: [as_text(task.record.get(name)) for task in tasks] for name in names}
    distinct = [name for name in names if _are_distinct(values[name])]
    textual = [name for name in distinct if re.search(r"[^-\d.,]", "".join(values[name]))]
    return list(dict.fromkeys([*input_columns(textual), *textual])) or distinct


def _are_distinct(values: Sequence[str]) -> bool:
    return len(set(filter(None, values))) >= _NEARLY_ALL * len(values)


def _content(task: Task) -> str:
    fields = ((_bare(name), _normal(value)) for name, value in task.record.items())
    return digest(sorted(f"{name} {value}" for name, value in fields if name not in _ID_COLUMNS))


def _normal(value: object) -> str:
    return digest(value) if isinstance(value, dict | list) else plain(as_text(value))


def _bare(name: str) -> str:
    return re.sub(r"[^a-z\d#]", "", name.lower())


def _by_name(names: Iterable[str], known: Sequence[str]) -> list[str]:
    return sorted((n for n in names if _bare(n) in known), key=lambda n: known.index(_bare(n)))
