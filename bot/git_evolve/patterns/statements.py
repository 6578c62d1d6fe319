"""Splitting feedback and traces into statements, and statements into tokens.

A statement may tell of one cause. Its form shows which words name a tool, and which are values.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Literal, NamedTuple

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

BLANK = "…"
_TROUBLE = re.compile(r"error|exception|timed out|timeout|denied|not found|refused", re.I)
_ERROR = re.compile(
    r"""(?-i:\w(?:Error|Exception)|ERROR)\b | \b(?:error|exception)s?\W*[:=]
    | :\ (?:error|denied|refused)$ | timed\ out | timeout | not\ found | connection\ refused
    | (?:access|permission)\ denied | denied\ access""",
    re.I | re.VERBOSE,
)
"""How a program reports a fault. A person may well write that a card was denied in error."""
_READ_CHARACTERS = 500
_FILLER = frozenset(
    """a an the is are was were be been it its this that of to in on at for with by from and or but
    as did does do has have had than then""".split()  # noqa: SIM905
)
_CATCH_ALL = frozenset(
    """wrong incorrect bad invalid unexpected mismatch match matches equal differs different no not
    correct right answer answers result output response reply value label prediction predicted
    final expected got actual should instead gave chose returned fail fails failed failure error
    test tests check checks task case score scored grader agent model assert assertion
    assertionerror reference gold private try again please pass passed out solution
    solved unsolved unresolved reward status success true false wanted""".split()  # noqa: SIM905
)
_TOOL = r"(?:tool|function|command|api|endpoint)"
_NUMBER = re.compile(r"(?<![\w.-])(?<!HTTP )(?<!status: )\d+\b")
_BRACKETS = re.compile(r"\[(?![a-zA-Z][\w.-]*\])[^\[\]{}]*\]|\[private\]|\{[^\[\]{}]*\}")
_COMPARED = re.compile(
    r"\b(?:expected|wanted)\b(.*?)\b(?:got|found|received|but was|actual)\b(.*)"
    r"|\b(?:answer|label) (?:is|was|should be)\b(?! (?:not|\w+ed|missing|empty)\b)(.*)"
    r"|(\S+) instead of (\S+)$",
    re.I,
)
_TOKEN = re.compile(
    rf"""
      (?P<code>(?<=HTTP\ )[1-5]\d\d\b | (?<=status:\ )[1-5]\d\d\b)
    | (?P<blank>{BLANK}
        | \b(?!(?:{_TOOL}|name|status|error|reason)=)\w+=(?:'[^']*'|"[^"]*"|{BLANK}|[-\d][\w.:-]*)
        | (?<![\w.~:-])[\w.~:-]*[/\\@][^\s,;)'"`]*                  # paths and addresses
        | [-+$\#]?\b\d(?:[\w.:%-]*[\w%])?)                          # numbers
    | (?P<quoted>(?<!\w)(?:'[^']*'|"[^"]*"|`[^`]*`|“[^”]*”|\[[\w.-]*\])(?!\w))
    | (?P<proper>(?<=[a-z,]\ )[A-Z][a-z]+(?:\ [A-Z][a-z]+)*(?![\w-]|\.\w))
    | (?P<word>\w+(?:[.'-]\w+)*)
    | (?P<mark>\s+|.)
    """,
    re.VERBOSE,
)
_IDENTIFIER = re.compile(r"[^\W\d][\w.-]+")
_NUMBERED = re.compile(r"\d{3}|[_.-]\d|^[^_.]*\d[^_.]*$")
_CODE = re.compile(r"\w[_.]+\w\w|[a-z][A-Z]")
_FILE = re.compile(r"\.(?:py|[jt]s|jsonl?|csv|txt|md|ya?ml|pdf|html|log|png|xlsx?|docx?|com|org)$")
_BEFORE_TOOL = re.compile(
    rf"\b(?:{_TOOL}(?: call)?[:=]?|calls? to|call(?:ed|ing)|invok(?:ed|ing)) ?$", re.I
)
_AFTER_TOOL = re.compile(rf"\((?!s\))| (?:{_TOOL}|call)\b")
_SUBJECT = re.compile(r"(?:^|[:\]] |^The )$")
_PREPOSITION = re.compile(r"\b(?:for|in|from|on|to|by|of|with|via|using) $")

Kind = Literal["word", "name", "value", "blank", "mark"]
Place = tuple[str, str]
"""Where a line of a trace stands: the tool whose record it is in, and its field."""


class Token(NamedTuple):
    """A piece of a statement. A `value` is a particular, unless other trials show it is a name."""

    text: str
    kind: Kind
    word: str = ""
    """The text in lower case and without quotes. It is empty for punctuation and stop words."""


@dataclass(frozen=True, eq=False)
class Statement:
    """One line, sentence or item of a trial's feedback or trace."""

    text: str
    tokens: tuple[Token, ...]
    words: tuple[str, ...]
    """The words that a label shows by default, including names."""
    names: frozenset[str]
    values: tuple[str, ...]
    shape: tuple[str, ...]
    """Its words without the names: what happened, whichever tool it happened to."""
    place: Place = ("", "")

    @property
    def is_error(self) -> bool:
        return bool(_ERROR.search(f"{self.place[1]}: {self.text[:_READ_CHARACTERS]}"))


@lru_cache(maxsize=4096)
def in_feedback(feedback: str) -> tuple[Statement, ...]:
    """Splits feedback into lines, sentences and list items. A traceback gives its last line."""
    lines = feedback.strip().splitlines()
    if any(line.lstrip().startswith("Traceback") for line in lines):
        lines = lines[-1:]
    texts = (_without_heading(text) for line in lines for text in _clauses(line))
    return tuple(map(parse, dict.fromkeys(filter(None, texts))))


def in_trace(trace: Any) -> tuple[Statement, ...]:
    """Splits a trace, which may be any JSON, into its lines of text and its other values."""
    return _in_lines(tuple(_lines(trace, "", "")))


@lru_cache(maxsize=512)
def _in_lines(lines: tuple[tuple[str, Place], ...]) -> tuple[Statement, ...]:
    return tuple(parse(*line) for line in dict.fromkeys(lines))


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
    """Drops a heading such as "Faults of this run:", so the first item reads like the others."""
    heading = _HEADING.match(text)
    return text[heading.end() :] if heading and not parse(heading[0]).names else text


def _lines(value: Any, key: str, tool: str) -> Iterator[tuple[str, Place]]:
    """Flattens JSON into lines. Those in the record of a tool's call get that tool's name."""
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
            yield (text if tool in text else f"tool {tool}: {text}")[:_LINE_CHARACTERS], (tool, key)


def _tool_of(record: dict[str, Any]) -> str:
    keys = _TOOL_KEYS if _CALL_KEYS.isdisjoint(record) else (*_TOOL_KEYS, "name")
    names = (record.get(key) for key in keys)
    return next((name for name in names if isinstance(name, str) and " " not in name), "")


def parse(text: str, place: Place = ("", "")) -> Statement:
    # Lines that differ only in their numbers, as most in a trace do, are read once.
    return replace(_parse(_NUMBER.sub("0", text)), text=text, place=place)


@lru_cache(maxsize=32_768)
def _parse(text: str) -> Statement:
    flat, count = text, 1
    for _ in range(8):
        if count:
            flat, count = _BRACKETS.subn(BLANK, flat)
    tokens = tuple(_tokens(_COMPARED.sub(_blank_compared, flat[:_READ_CHARACTERS])))
    words = tuple(t.word for t in tokens if t.word and t.kind != "value")
    names = frozenset(t.word for t in tokens if t.kind == "name")
    values = tuple(t.word for t in tokens if t.kind == "value")
    return Statement(text, tokens, words, names, values, tuple(w for w in words if w not in names))


def gist(label: str) -> tuple[str, ...]:
    """A key that is equal for labels that say the same, and empty for "wrong answer"."""
    words = tuple(word for word in re.findall(r"\w+", label.lower()) if word not in _FILLER)
    return () if _CATCH_ALL.issuperset(words) else words


def is_stock_word(word: str) -> bool:
    return word in _CATCH_ALL


def _blank_compared(found: re.Match[str]) -> str:
    """Blanks the expected and the actual value, unless they speak of a tool."""
    text, start = found[0], found.start()
    for group in range(len(found.groups()), 0, -1):
        if found[group] and not re.search(rf"\b(?:{_TOOL}|call)\b|\bfrom [`'\"]?\w", found[group]):
            text = (
                f"{text[: found.start(group) - start]} {BLANK} {text[found.end(group) - start :]}"
            )
    return text


def _tokens(text: str) -> Iterator[Token]:
    has_name = False
    for found in _TOKEN.finditer(text):
        piece, form = found[0], found.lastgroup
        word = piece[1:-1] if form == "quoted" else piece
        if form == "mark":
            yield Token(piece, "mark")
        elif form == "quoted" and " " in word and _TROUBLE.search(word):
            yield from (Token(piece[0], "mark"), *_tokens(word), Token(piece[-1], "mark"))
        elif form == "blank" or (form == "quoted" and not _IDENTIFIER.fullmatch(word)):
            yield Token(piece, "blank")
        elif form == "code" or (form == "word" and word.lower() in _FILLER):
            yield Token(piece, "word", word if form == "code" else "")
        else:
            kind = _kind(found, word, has_name)
            has_name |= kind == "name"
            yield Token(piece, kind, word.lower())


def _kind(found: re.Match[str], word: str, has_name: bool) -> Kind:
    """Classifies a word. A statement is about one tool, so a second name needs a clear cue."""
    text, form = found.string, found.lastgroup
    before = text[max(found.start() - 16, 0) : found.start()]
    if " " in word or _NUMBERED.search(word):
        return "value"
    is_marked = form != "word" or _CODE.search(word)
    if _BEFORE_TOOL.search(before) or (is_marked and _AFTER_TOOL.match(text, found.end())):
        return "name"
    if _FILE.search(word):
        return "value"
    if not is_marked or word.endswith(("Error", "Exception")) or word.isupper():
        return "value" if form == "quoted" and not _TROUBLE.search(word) else "word"
    if re.search(r"\b(?:status|error|reason)=$", before):
        return "word"
    is_subject = _SUBJECT.search(before) and found.end() < len(text) - 1
    is_object = form == "quoted" and word.islower() and _PREPOSITION.search(before)
    if not has_name and (is_subject or is_object or _CODE.search(word) or found[0][0] == "`"):
        return "name"
    return "value"
