"""The answers among which a reply must choose: a task's options, or the other tasks' answers."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from string import ascii_uppercase
from typing import Any, Literal

from git_evolve.graders.equality import plain
from git_evolve.records import Task, as_text, shorten
from git_evolve.records.field_paths import field_of

_AROUND_A_WORD = re.compile(r"\(\?i\)|\\b")
_EITHER_CASE = re.compile(r"\[([A-Za-z])(?i:\1)\]")
_PLAIN_TEXT = re.compile(r"(?:[^\\.^$*+?{}\[\]|()]|\\\W|\.(?= ))+")

Record = Mapping[str, Any]
Notation = Literal["text", "letter", "from 0", "from 1"]
"""How a suite's answers name an option."""

_LISTS = ("choices", "options", "endings", "answer_choices")
_COLUMN = re.compile(r"(?i)(?:(?:option|choice|op)[ _]?)?([a-z])")
_OPTION_LETTER = re.compile(r"\(?([A-Za-z])(?:[.)](?: .*)?)?")
_LABEL = re.compile(r"^\(?[A-Z][.):] ")


@dataclass(frozen=True, eq=False)
class PossibleAnswers:
    """What one field holds throughout a suite. Each fact is worked out when it is first needed."""

    field: str
    records: Sequence[Mapping[str, Any]]

    @cached_property
    def values(self) -> list[Any]:
        """The answers of all the tasks, with repeats."""
        return [each for record in self.records for each in members(field_of(record, self.field))]

    @cached_property
    def texts(self) -> list[str]:
        return list(dict.fromkeys(filter(None, (plain(as_text(v)) for v in self.values))))

    @cached_property
    def pattern_texts(self) -> list[str]:
        """If the field holds regular expressions, the texts that they spell out."""
        return list(dict.fromkeys(text for each in self.texts for text in spelled_out(each)))

    @cached_property
    def are_labels(self) -> bool:
        """Whether a few words are the answers of all the tasks. Numbers repeat by chance."""
        has_words = all(re.search(r"[^\W\d]", text) for text in self.texts)
        return has_words and 2 * len(self.texts) <= len(self.records)

    @cached_property
    def notation(self) -> Notation | None:
        return notation_of(self.records, self.field)


def as_suite(tasks: Iterable[Task]) -> list[Task]:
    """The same tasks, each of which knows the others' answers."""
    tasks = list(tasks)
    records, private = [task.record for task in tasks], {n for t in tasks for n in t.private}
    possible = {name: PossibleAnswers(name, records) for name in private}
    return [replace(task, possible=possible) for task in tasks]


def possible_answers(task: Task, name: str) -> PossibleAnswers:
    return task.possible.get(name) or PossibleAnswers(name, [task.record])


def members(expected: Any) -> list[Any]:
    """The right answers in a field, where a list offers several."""
    return expected if isinstance(expected, list) else [expected]


def spelled_out(pattern: str) -> list[str]:
    """The texts that a pattern such as `\\b(yes|yep)\\b` looks for. Empty if it is any cleverer."""
    pattern = _EITHER_CASE.sub(r"\1", _AROUND_A_WORD.sub("", pattern))
    group = re.fullmatch(r"\((?:\?:)?([^()]*)\)", pattern)
    parts = (group[1] if group else pattern).split("|")
    is_plain = all(_PLAIN_TEXT.fullmatch(part) and part == plain(part) for part in parts)
    return [re.sub(r"\\(\W)", r"\1", part) for part in parts] if is_plain else []


def options_of(record: Record) -> list[str]:
    """The texts of a task's options, in order. Empty if they are only part of the question."""
    given = next((value for name, value in record.items() if name.lower() in _LISTS), None)
    if isinstance(given, dict):
        given = given.get("text", list(given.values()))
    if not isinstance(given, list):
        names = ((_COLUMN.fullmatch(name), value) for name, value in record.items())
        columns = {found[1].upper(): value for found, value in names if found}
        count = next((n for n, each in enumerate(ascii_uppercase) if each not in columns), 0)
        given = [columns[letter] for letter in ascii_uppercase[:count]] if count > 2 else []
    texts = (each.get("text") if isinstance(each, dict) else each for each in given)
    options = [_LABEL.sub("", plain(as_text(text))) for text in texts]
    return options if 1 < len(options) <= len(ascii_uppercase) else []


def notation_of(records: Sequence[Record], field: str) -> Notation | None:
    """How the answers name options. None for numbers that could count from 0 or from 1."""
    values = [(field_of(record, field), options_of(record)) for record in records]
    tasks = [(v[0] if isinstance(v, list) and v else v, options) for v, options in values]
    answers = [(plain(as_text(value)), options) for value, options in tasks]
    numbers = [(int(a), options) for a, options in answers if re.fullmatch(r"[0-9]{1,2}", a)]
    if all(_OPTION_LETTER.fullmatch(answer) for answer, _ in answers):
        return "letter"
    if all(answer in options for answer, options in answers):
        return "text"
    if any(number == 0 for number, _ in numbers):
        return "from 0"
    # ARC has letters for most tasks, and numbers from 1 for a few.
    if len(numbers) < len(answers) or any(number == len(options) for number, options in numbers):
        return "from 1"
    return None


def letter_of(answer: Any, options: Sequence[str], notation: Notation | None) -> str:
    """The letter of the option that an expected answer names. Raises ValueError for none."""
    text = plain(as_text(answer))
    if notation == "text" and text in options:
        index = options.index(text)
    elif found := _OPTION_LETTER.fullmatch(text):
        index = ascii_uppercase.index(found[1].upper())
    elif not re.fullmatch(r"1?[0-9]", text):
        raise ValueError(f"is {shorten(text, 40)!r}, not the letter, number or text of an option")
    elif notation is None:
        raise ValueError(
            f"is {text}, and no task shows whether the options count from 0 or from 1; "
            "a letter would be clear"
        )
    else:
        index = int(text) - (notation != "from 0")
    if options and index >= len(options):
        raise ValueError(f"is {text!r}, but the task has {len(options)} options")
    return ascii_uppercase[index]
