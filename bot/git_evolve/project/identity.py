"""What tells one task from another, in a way that outlasts edits to its file."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from git_evolve.graders.sameness import plain
from git_evolve.records import Task, as_text, digest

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
