"""Cutting feedback and traces into statements, each of which may tell of one cause."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

from git_evolve.patterns.tokens import Statement, parse
from git_evolve.records import depth_of

_LINE_CHARACTERS = 5000
_JSON_DEPTH = 20
_BREAK = re.compile(
    r"""(?<!\w)(?P<quote>['"`]).{0,200}?(?P=quote)(?!\w)
    | [(\[{] | [)\]}] | ;\  | (?<!\.[a-z])[.!?]\ +(?=[A-Z\d])""",
    re.VERBOSE,
)
_HEADING = re.compile(r"(?:[^\s:]+ ){2,}[^\s:]+: (?=[^\s:]+(?<!Error)(?<!Exception): )")
_TOOL_KEYS = ("tool", "tool_name", "function")
_CALL_KEYS = frozenset(("role", "type", "arguments", "args", "input", "output", "result"))


@lru_cache(maxsize=4096)
def in_feedback(feedback: str) -> tuple[Statement, ...]:
    """One for each line, sentence and item of a list. A traceback says only its last line."""
    lines = feedback.strip().splitlines()
    if any(line.lstrip().startswith("Traceback") for line in lines):
        lines = lines[-1:]
    texts = (_without_heading(text) for line in lines for text in _clauses(line))
    return tuple(map(parse, dict.fromkeys(filter(None, texts))))


def in_trace(trace: Any) -> tuple[Statement, ...]:
    """One for each line of text and each other value, in any JSON."""
    return _in_lines(tuple(_lines(trace, "", "")))


@lru_cache(maxsize=512)
def _in_lines(lines: tuple[str, ...]) -> tuple[Statement, ...]:
    return tuple(map(parse, dict.fromkeys(lines)))


def _clauses(line: str) -> Iterator[str]:
    start = depth = 0
    for found in _BREAK.finditer(line):
        if found[0] in "([{":
            depth += 1
        elif found[0] in ")]}":
            depth = max(depth - 1, 0)
        elif not depth and not found["quote"]:
            yield line[start : found.end()].strip("; ")[:_LINE_CHARACTERS]
            start = found.end()
    yield line[start:].strip()[:_LINE_CHARACTERS]


def _without_heading(text: str) -> str:
    """In "Faults of this run: search: never called", the first item reads like any later one."""
    heading = _HEADING.match(text)
    return text[heading.end() :] if heading and not parse(heading[0]).names else text


def _lines(value: Any, key: str, tool: str) -> Iterator[str]:
    """What stands in the record of a tool's call is said of that tool."""
    if isinstance(value, str) and value.startswith(('{"', '[{"')):
        with suppress(ValueError, RecursionError):
            if depth_of(parsed := json.loads(value)) <= _JSON_DEPTH:
                value = parsed
    if isinstance(value, dict):
        tool = _tool_of(value) or tool
        for name, item in value.items():
            yield from _lines(item, name, tool)
    elif isinstance(value, list):
        for item in value:
            yield from _lines(item, key, tool)
    elif value is not None:
        for line in filter(None, map(str.strip, str(value).splitlines())):
            text = f"{key}: {line}" if key and " " not in line else line
            yield (text if tool in text else f"tool {tool}: {text}")[:_LINE_CHARACTERS]


def _tool_of(record: dict[str, Any]) -> str:
    keys = _TOOL_KEYS if _CALL_KEYS.isdisjoint(record) else (*_TOOL_KEYS, "name")
    names = (record.get(key) for key in keys)
    return next((name for name in names if isinstance(name, str) and " " not in name), "")
