"""The options of a multiple-choice task, as data sets write them, and which of them is right."""

import re
from collections.abc import Mapping, Sequence
from string import ascii_uppercase
from typing import Any, Literal

from git_evolve.graders.sameness import plain
from git_evolve.records import as_text, shorten
from git_evolve.records.field_paths import field_of

Record = Mapping[str, Any]
Notation = Literal["text", "letter", "from 0", "from 1"]
"""How a suite's answers name an option."""

_LISTS = ("choices", "options", "endings", "answer_choices")
_COLUMN = re.compile(r"(?i)(?:(?:option|choice|op)[ _]?)?([a-z])")
_LETTER = re.compile(r"\(?([A-Za-z])(?:[.)](?: .*)?)?")
_LABEL = re.compile(r"^\(?[A-Z][.):] ")


def options_of(record: Record) -> list[str]:
    """Their texts, in order. Empty if they are only part of the question."""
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
    """None if the answers are numbers that could count from 0 or from 1."""
    values = [(field_of(record, field), options_of(record)) for record in records]
    tasks = [(v[0] if isinstance(v, list) and v else v, options) for v, options in values]
    answers = [(plain(as_text(value)), options) for value, options in tasks]
    numbers = [(int(a), options) for a, options in answers if re.fullmatch(r"[0-9]{1,2}", a)]
    if all(_LETTER.fullmatch(answer) for answer, _ in answers):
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
    """That of the option which an expected answer names. Raises ValueError if it names none."""
    text = plain(as_text(answer))
    if notation == "text" and text in options:
        index = options.index(text)
    elif found := _LETTER.fullmatch(text):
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
