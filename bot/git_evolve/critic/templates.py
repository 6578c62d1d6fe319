"""Edits that would break a prompt template: a lost placeholder, or a brace that `format` reads."""

import ast
import re
import warnings
from collections.abc import Iterator
from pathlib import PurePosixPath
from string import Formatter

from git_evolve.config.paths import is_prose
from git_evolve.critic.inert import Mentions
from git_evolve.records import Finding, Versions

_NAME = r"[A-Za-z_]\w*"
_PLACEHOLDER = re.compile(
    rf"\{{\{{-?\s*(?P<a>{_NAME})[^{{}}\n]*\}}\}}|\$?\{{(?P<b>{_NAME})(?:[.!]\w+|:[^\s{{}}]*)*\}}|"
    rf"%\((?P<c>{_NAME})\)s"
)
_FIELD = re.compile(rf"{_NAME}(?:[.[].*)?")
_DATA = (".yaml", ".yml", ".json", ".toml", ".jinja2", ".tmpl", ".tpl", ".mustache", ".hbs")


def check_placeholders(versions: Versions) -> Iterator[Finding]:
    """One may move to another file, or go together with the code that fills it in."""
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
    """For a text that Python's `format` fills in, a JSON example is an unknown placeholder."""
    for path, (old, new) in versions.items():
        if is_prose(path) and _fields(old) and not _stray(old) and (stray := _stray(new)):
            users = mentions([PurePosixPath(path).name]).values()
            if any(re.search(r"\.format(?:_map)?\(", text) for text in users):
                message = f"is filled in by `format`, which fails on {stray}; double literal braces"
                yield Finding("review", path, None, message)


def _is_text(path: str) -> bool:
    return is_prose(path) or path.lower().endswith(_DATA)


def _placeholders(path: str, text: str) -> dict[str, str]:
    """Each name, and how it is written."""
    texts = _literals(text) if path.endswith(".py") else [text] if _is_text(path) else []
    matches = (match for each in texts for match in _PLACEHOLDER.finditer(each))
    return {match[str(match.lastgroup)]: match[0] for match in matches}


def _literals(source: str) -> list[str]:
    """The strings of a Python file that may be prompts. An f-string's names are code."""
    try:
        with warnings.catch_warnings(action="ignore"):
            nodes = list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError, RecursionError):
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
