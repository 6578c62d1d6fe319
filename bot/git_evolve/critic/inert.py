"""Finding new code that nothing calls. What might be looked up at run time counts as called."""

import ast
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from git_evolve.project.python_source import parse_or_empty
from git_evolve.records import FileChange, Finding

Mentions = Callable[[Sequence[str]], Mapping[str, str]]
"""The text of each file, as it would be measured, that holds one of these words."""

_BY_NAME = ("getattr", "globals", "getmembers", "vars", "__subclasses__", "eval")
_BY_FOLDER = (
    *("glob", "rglob", "listdir", "scandir", "iterdir", "walk", "iter_modules", "walk_packages"),
    *("import_module", "__import__", "readdirSync", "readdir"),
)
_FUNCTION = re.compile(r"(?:async )?function\s+(\w+)|(\w+)\s*\(\)\s*\{")
_SCRIPTS = (".js", ".mjs", ".cjs", ".ts", ".sh", ".bash")


@dataclass(frozen=True)
class _Definition:
    path: str
    name: str
    lines: range


def check_inert(
    changes: Sequence[FileChange], read: Callable[[str], str], mentions: Mentions
) -> Iterator[Finding]:
    new = [found for change in changes for found in _new_definitions(change, read)]
    if not new:
        return
    paths = {definition.path for definition in new}
    texts = mentions([*(d.name for d in new), *map(_module, paths), *_BY_NAME, *_BY_FOLDER])
    added, dead = {change.path for change in changes if change.is_new}, _unreached(new, texts)
    loaders = {path: text for path, text in texts.items() if _calls(text, _BY_FOLDER)}
    for path in sorted(paths):
        users = [t for p, t in texts.items() if p != path and _holds(t, _module(path))]
        if any(_is_near(loader, text, path) for loader, text in loaders.items()):
            continue
        if path in added and not users:
            yield Finding(
                "inert", path, None, "is a module that nothing loads; use it, or remove it"
            )
        elif not any(_calls(text, _BY_NAME) for text in (*users, texts.get(path, ""))):
            for definition in (definition for definition in dead if definition.path == path):
                message = f"defines {definition.name}, which nothing calls; use it, or remove it"
                yield Finding("inert", path, definition.lines.start, message)


def _new_definitions(change: FileChange, read: Callable[[str], str]) -> Iterator[_Definition]:
    if PurePosixPath(change.path).name.startswith(("test_", "conftest")):
        return
    found: list[_Definition] = []
    if change.added and change.path.endswith(".py"):
        found = list(_python(change.path, read(change.path)))
    elif change.path.endswith(_SCRIPTS):
        matches = ((number, _FUNCTION.match(text)) for number, text in change.added)
        found = [_Definition(change.path, m[1] or m[2], range(n, n + 1)) for n, m in matches if m]
    added = {number for number, _ in change.added}
    for definition in found:
        was_there = change.removed_matches(re.compile(rf"\b{definition.name}\b\s*[(:]"))
        if definition.lines.start in added and not was_there:
            yield definition


def _python(path: str, source: str) -> Iterator[_Definition]:
    """Finds definitions, except those that a decorator may register or a base class may call."""
    body = parse_or_empty(source).body
    plain = (node for node in body if isinstance(node, ast.ClassDef) and not node.bases)
    for node in (*body, *(member for owner in plain for member in owner.body)):
        if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            continue
        if not node.decorator_list and not node.name.endswith("__"):
            yield _Definition(path, node.name, range(node.lineno, (node.end_lineno or 0) + 1))


def _unreached(new: Sequence[_Definition], texts: Mapping[str, str]) -> list[_Definition]:
    """The new definitions that nothing calls, or that only other such definitions call."""
    owners = {(d.path, number): d for d in new for number in d.lines}  # a method after its class
    used: dict[_Definition | None, set[str]] = defaultdict(set)
    for path, text in texts.items():
        for number, line in enumerate(text.split("\n"), 1):
            used[owners.get((path, number))].update(re.findall(r"\w+", line))
    dead, live = list(new), used[None]
    while reached := [definition for definition in dead if definition.name in live]:
        dead = [definition for definition in dead if definition.name not in live]
        live = live.union(*(used[definition] for definition in reached))
    return dead


def _is_near(loader: str, text: str, path: str) -> bool:
    """Whether a file that lists a folder could be listing this file."""
    file = PurePosixPath(path)
    suffixes = re.findall(r"\*(\.\w+)", text)
    if loader == path or (suffixes and file.suffix not in suffixes):
        return False
    is_beside = PurePosixPath(loader).parent == file.parent
    return is_beside or bool(re.search(rf"\b{re.escape(file.parent.name)}\b(?!/\w)", text))


def _module(path: str) -> str:
    file = PurePosixPath(path)
    return file.parent.name if file.stem in ("__init__", "index") else file.stem


def _holds(text: str, word: str) -> bool:
    return word in text and re.search(rf"(?<!\w){re.escape(word)}(?!\w)", text) is not None


def _calls(text: str, names: Sequence[str]) -> bool:
    return re.search(rf"\b(?:{'|'.join(names)})\(", text) is not None
