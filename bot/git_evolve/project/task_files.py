"""Reading the records of a task file, or of a folder of tasks."""

import hashlib
import io
import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any

import yaml

from git_evolve.config.bounded_yaml import MAX_DEPTH, literal_yaml, load_yaml, read_text, too_deep
from git_evolve.errors import ConfigError
from git_evolve.project.tables import read_table
from git_evolve.records import depth_of

_MEGABYTES, _YAML_MEGABYTES = 500, 20
_YAML = (".yaml", ".yml")
_PROSE = (".md", ".txt")
_DATASET_KEYS = {"$schema", "name", "cases", "evaluators", "report_evaluators"}
"""Those of a pydantic-evals dataset."""
_NOT_SPACE = re.compile(r"[^ \t\r\n]")
_SPREAD_OVER_LINES = re.compile(r"\s*\[|\s*\{[ \t]*[\r\n]")
Content = bytes | Mapping[str, bytes]
"""A file's bytes; or a folder's files, by their paths within it."""


@dataclass(frozen=True)
class Row:
    """One record of a task file, with its place in the file for error messages."""

    place: str
    """File and line, for messages."""
    record: dict[str, Any]
    literal: dict[str, Any] | None = None
    """From YAML: the record with 3.10 and `on` as they were typed."""


def is_task_file(name: str) -> bool:
    return _suffix(name) in _SUFFIXES


def read_rows(name: str, content: Content) -> list[Row]:
    """Returns the records of a task file or folder, or raises an error that gives the line."""
    rows = []
    for row in _file(name, content) if isinstance(content, bytes) else _folder(name, content):
        if not isinstance(row.record, dict):
            raise ConfigError(f'{row.place}: a task should be a record, such as {{"id": "t1"}}.')
        if depth_of(row.record) > MAX_DEPTH:
            raise too_deep(row.place)
        rows.append(row)
    if not rows:
        raise ConfigError(f"{name}: holds no tasks. Add at least one.")
    return rows


def read_from_disk(path: Path) -> Content | None:
    if path.is_dir():
        files = (file for file in path.rglob("*") if file.is_file())
        return {file.relative_to(path).as_posix(): file.read_bytes() for file in files}
    return path.read_bytes() if path.is_file() else None


def _suffix(name: str) -> str:
    return PurePosixPath(name).suffix.lower()


def _text(name: str, content: bytes) -> str:
    text = read_text(name, content, _YAML_MEGABYTES if _suffix(name) in _YAML else _MEGABYTES)
    if is_task_file(name) and text.lstrip().startswith("```"):
        raise ConfigError(f"{name}: starts with ```. Delete the Markdown fence.")
    return text


def _file(name: str, content: bytes) -> Iterator[Row]:
    if not is_task_file(name):
        raise ConfigError(f"{name}: unknown kind of task file. Use one of {', '.join(_SUFFIXES)}.")
    text = _text(name, content)
    if _suffix(name) in _READERS:
        return _READERS[_suffix(name)](name, text)
    return (Row(place, record) for place, record in read_table(name, text))


def _json_values(text: str, name: str, line: int | None = None) -> Iterator[Any]:
    """The values that follow each other in the text. `line` is given if the text is one line."""
    place = f"{name}:{line}" if line else name

    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(record := dict(pairs)) < len(pairs):
            [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
            raise ConfigError(f"{place}: {key}: given twice in one record. Keep one.")
        return record

    decoder, end = json.JSONDecoder(object_pairs_hook=without_repeats), 0
    try:
        while start := _NOT_SPACE.search(text, end):
            value, end = decoder.raw_decode(text, start.start())
            yield value
    except json.JSONDecodeError as error:
        raise ConfigError(
            f"{name}:{line or error.lineno}: not valid JSON ({error.msg}). "
            f"{_json_fix(error, is_one_line=bool(line))}"
        ) from None
    except RecursionError:
        raise too_deep(place) from None
    except ValueError:
        raise ConfigError(f"{place}: a number has too many digits. Quote it.") from None


def _json_fix(error: json.JSONDecodeError, *, is_one_line: bool) -> str:
    before, after = error.doc[: error.pos].strip(), error.doc[error.pos :]
    fixes = {
        "Delete the Markdown fence.": after.startswith("```"),
        "Delete the comment; JSON has none.": after.startswith(("#", "//", "/*")),
        "Replace the no-break space with a plain one.": after.startswith("\xa0"),
        "Use straight double quotes.": after.startswith(("'", "\u201c", "\u201d")),
        "Delete the last comma.": (before[-1:] + after).lstrip().startswith((",]", ",}"))
        or after.strip() == ",",
        "Write one task on each line.": is_one_line,
    }
    return next((fix for fix, fits in fixes.items() if fits), f"Correct column {error.colno}.")


def _parse_yaml(text: str, name: str) -> tuple[Any, Any, yaml.Node | None]:
    """Returns the data, the same with scalars as they were typed, and the nodes."""
    data, root = load_yaml(name, text)
    try:
        # Through JSON, so that dates reach the runner as text.
        data, literal = json.loads(json.dumps([data, root and literal_yaml(root)], default=str))
    except TypeError:
        raise ConfigError(f"{name}: a key is a date, or is not plain text. Quote it.") from None
    return data, literal, root


def _json_lines(name: str, text: str) -> Iterator[Row]:
    if _SPREAD_OVER_LINES.match(text):
        yield from _json(name, text)
        return
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        yield from (Row(f"{name}:{number}", value) for value in _json_values(line, name, number))


def _json(name: str, text: str) -> Iterator[Row]:
    """One list of tasks, or one task after another."""
    values = list(_json_values(text, name))
    items = _items(name, values[0]) if len(values) == 1 else values
    return (Row(f"{name}, item {number}", item) for number, item in enumerate(items, 1))


def _yaml(name: str, text: str) -> Iterator[Row]:
    data, literal, root = _parse_yaml(text, name)
    items = _items(name, data)
    if isinstance(root, yaml.MappingNode):
        root = next((n for k, n in root.value if data.get(str(k.value)) is items), None)
    nodes = root.value if root else [None] * len(items)
    places = (f"{name}:{node.start_mark.line + 1}" if node else name for node in nodes)
    return map(Row, places, items, _items(name, literal))


def _items(name: str, value: Any) -> list[Any]:
    """A list, or the one list of records in a mapping such as {"tasks": [...]}."""
    if isinstance(value, dict) and "cases" in value and value.keys() <= _DATASET_KEYS:
        value = value["cases"]
    elif isinstance(value, dict):
        lists = [v for v in value.values() if v and isinstance(v, list) and isinstance(v[0], dict)]
        value = lists[0] if len(lists) == 1 and "id" not in map(str.lower, value) else None
    if not isinstance(value, list):
        raise ConfigError(f"{name}: should hold one list of tasks.")
    return value


def _folder(name: str, files: Mapping[str, bytes]) -> Iterator[Row]:
    """Yields a task for each subfolder and each file, or several for a task file."""
    subfolders: dict[str, dict[str, bytes]] = defaultdict(dict)
    for path, content in sorted(files.items()):
        first, _, rest = path.partition("/")
        place, stem = f"{name}/{path}", PurePosixPath(first).stem
        if first.startswith(".") or (not rest and stem.lower() in ("readme", "license")):
            continue
        if rest:
            subfolders[first][rest] = content
        elif _suffix(path) in _PROSE:
            yield Row(place, {"id": stem, "text": _prose(place, content)})
        elif (row := _single(place, content)) is None or list(row.record) == ["tasks"]:
            yield from _file(place, content)
        else:
            yield replace(row, record=_named(row.record, stem))
    for subfolder, own in subfolders.items():
        yield _subfolder(f"{name}/{subfolder}", own)


def _subfolder(place: str, files: Mapping[str, bytes]) -> Row:
    # The checksum makes stored results stop applying when any file of the task changes.
    record: dict[str, Any] = {"path": place}
    checksum, literal = hashlib.sha256(), None
    for path, content in files.items():
        checksum.update(path.encode(errors="replace") + hashlib.sha256(content).digest())
        stem = PurePosixPath(path).stem
        if "/" not in path and _suffix(path) in _PROSE:
            record[stem] = _prose(f"{place}/{path}", content)
        elif "/" not in path and stem == "task" and (row := _single(f"{place}/{path}", content)):
            record, literal = record | row.record, row.literal
    record = _named(record, PurePosixPath(place).name) | {"checksum": checksum.hexdigest()[:16]}
    return Row(place, record, literal)


def _single(place: str, content: bytes) -> Row | None:
    data = literal = None
    if _suffix(place) == ".json":
        values = list(_json_values(_text(place, content), place))
        data = values[0] if len(values) == 1 else None
    elif _suffix(place) in _YAML:
        data, literal, _ = _parse_yaml(_text(place, content), place)
    return Row(place, data, literal) if isinstance(data, dict) else None


def _named(record: dict[str, Any], name: str) -> dict[str, Any]:
    return record if "id" in map(str.lower, record) else {"id": name} | record


def _prose(place: str, content: bytes) -> str:
    return _text(place, content).replace("\r\n", "\n").strip()


_READERS: dict[str, Callable[[str, str], Iterator[Row]]] = {
    ".jsonl": _json_lines,
    ".ndjson": _json_lines,
    ".json": _json,
    ".yaml": _yaml,
    ".yml": _yaml,
}
_SUFFIXES = (*_READERS, ".csv", ".tsv")
