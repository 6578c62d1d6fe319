"""Edits that break a harness file: its frozen lines, its placeholders, or its braces."""

import ast
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath
from string import Formatter

from git_evolve.config.paths import is_prose
from git_evolve.critic.inert import Mentions
from git_evolve.project.file_roles import instruction_paths
from git_evolve.project.python_source import parse
from git_evolve.records import Finding, Versions, digest

_MARKER = re.compile(r"\bevolve:(freeze|end)\b")

_NAME = r"[A-Za-z_]\w*"
_PLACEHOLDER = re.compile(
    rf"\{{\{{-?\s*(?P<a>{_NAME})[^{{}}\n]*\}}\}}|\$?\{{(?P<b>{_NAME})(?:[.!]\w+|:[^\s{{}}]*)*\}}|"
    rf"%\((?P<c>{_NAME})\)s"
)
_FIELD = re.compile(rf"{_NAME}(?:[.[].*)?")
_DATA = (".yaml", ".yml", ".json", ".toml", ".jinja2", ".tmpl", ".tpl", ".mustache", ".hbs")


@dataclass(frozen=True)
class _Region:
    start: int
    lines: tuple[str, ...]
    """With the lines of its markers."""


def check_frozen(path: str, old: str, new: str, *, may_freeze: bool) -> Iterator[Finding]:
    """Refuses changes to frozen lines, and new markers unless the author `may_freeze`."""
    if "evolve:" not in old and "evolve:" not in new:
        return
    before, after = old.splitlines(), new.splitlines()
    unmatched = list(_regions(after))
    for region in _regions(before):
        same = next((each for each in unmatched if each.lines == region.lines), None)
        if same:
            unmatched.remove(same)
        if same is None or _has_moved(region, before, same, after):
            span = f"lines {region.start + 1} to {region.start + len(region.lines)}"
            message = (
                f"{'moves' if same else 'changes'} what was {span}, which are frozen with "
                "`evolve:freeze`; put them and their markers back as they were"
            )
            yield Finding("scope", path, None, message).named(digest(path, region.lines, new))
            return
    if unmatched and not may_freeze:
        message = "adds an `evolve:freeze` marker, which only a person may do; remove it"
        yield Finding("scope", path, unmatched[0].start + 1, message)


def _regions(lines: list[str]) -> Iterator[_Region]:
    """Finds frozen regions. Markers may nest, and an unclosed one freezes the rest of the file."""
    depth, start = 0, 0
    for number, line in enumerate(lines):
        was_open, markers = depth > 0, _MARKER.findall(line)
        for marker in markers:
            depth = depth + 1 if marker == "freeze" else max(depth - 1, 0)
        start = start if was_open else number
        if (was_open or "freeze" in markers) and (not depth or number == len(lines) - 1):
            yield _Region(start, tuple(lines[start : number + 1]))


def _has_moved(old: _Region, before: list[str], new: _Region, after: list[str]) -> bool:
    """Whether a line that stood only on one side of the region now stands only on the other."""
    (above, below), (now_above, now_below) = _sides(old, before), _sides(new, after)
    return bool(above & now_below or below & now_above)


def _sides(region: _Region, lines: list[str]) -> tuple[set[str], set[str]]:
    counts = Counter(lines)
    parts = lines[: region.start], lines[region.start + len(region.lines) :]
    above, below = (
        {ln for ln in part if counts[ln] == 1 and re.search(r"\w", ln)} for part in parts
    )
    return above, below


def check_placeholders(versions: Versions) -> Iterator[Finding]:
    """Refuses a lost placeholder, unless it moved or the code that fills it in went too."""
    found = {path: [_placeholders(path, text) for text in versions[path]] for path in versions}
    kept = {name for _, after in found.values() for name in after}
    code = [texts for path, texts in versions.items() if not _is_text(path)]
    for path, (before, _) in found.items():
        for name in sorted(before.keys() - kept) if versions[path][1] else ():
            if not any(_uses(name, new) < _uses(name, old) for old, new in code):
                message = (
                    f"drops the placeholder {before[name]}, so the agent no longer gets that "
                    "value; put it back, or also remove the code that fills it in"
                )
                yield Finding("review", path, None, message)


def check_braces(versions: Versions, mentions: Mentions) -> Iterator[Finding]:
    """Refuses braces that Python's `format` would fail on, as those of a JSON example."""
    for path, (old, new) in versions.items():
        if is_prose(path) and _fields(old) and not _stray(old) and (stray := _stray(new)):
            users = mentions([PurePosixPath(path).name]).values()
            if any(re.search(r"\.format(?:_map)?\(", text) for text in users):
                message = f"is filled in by `format`, which fails on {stray}; double literal braces"
                yield Finding("review", path, None, message)


def _is_text(path: str) -> bool:
    return is_prose(path) or path.lower().endswith(_DATA)


def _placeholders(path: str, text: str) -> dict[str, str]:
    """Maps the name of each placeholder to how it is written."""
    if instruction_paths([path]):  # a coding agent reads them as they are
        return {}
    texts = _literals(text) if path.endswith(".py") else [text] if _is_text(path) else []
    matches = (match for each in texts for match in _PLACEHOLDER.finditer(each))
    return {match[str(match.lastgroup)]: match[0] for match in matches}


def _literals(source: str) -> list[str]:
    """The strings of a Python file that may be prompts. An f-string's names are code."""
    try:
        nodes = ast.walk(parse(source))
    except ValueError:
        return [source]
    held = (n.value for n in nodes if isinstance(n, ast.Assign | ast.AnnAssign))
    return [n.value for n in held if isinstance(n, ast.Constant) and isinstance(n.value, str)]


def _uses(name: str, code: str) -> int:
    return len(re.findall(rf"\b{name}\b", _PLACEHOLDER.sub("", code)))


def _fields(text: str) -> list[str]:
    try:
        return [name for _, name, _, _ in Formatter().parse(text) if name is not None]
    except ValueError:
        return ["a single brace"]


def _stray(text: str) -> str | None:
    strays = (name for name in _fields(text) if not _FIELD.fullmatch(name))
    return next((f"`{' '.join(name.split())[:40] or '{}'}`" for name in strays), None)
