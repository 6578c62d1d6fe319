"""The built-in graders that follow a rule."""

import re
from contextlib import suppress
from decimal import Decimal
from typing import Any

from git_evolve.config.programs import Grader
from git_evolve.records import as_text, shorten

_NUMBER = re.compile(
    r"(?:(?<![\w.])-[$€£]?)?(?:(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?|\.\d+)(?:[eE][-+]?\d{1,3})?"
)
_TRUTHS = {True: ("true", "yes"), False: ("false", "no")}


def accepted_answers(grader: Grader, expected: Any) -> list[Any]:
    """A list offers several. Raises ValueError for one that could grade nothing."""
    assert grader.rule is not None
    answers = expected if isinstance(expected, list) else [expected]
    if not answers or not all(as_text(answer).strip() for answer in answers):
        raise ValueError("is missing or empty")
    for text in map(as_text, answers):
        if grader.numeric and not _NUMBER.fullmatch(text.strip().strip("$€£%")):
            raise ValueError(f"is {shorten(text, 40)!r}, not a number such as 1,234.5")
        if grader.regex:
            try:
                re.compile(text)
            except re.error as error:
                raise ValueError(f"is no regular expression ({error})") from None
    return answers


def grade(grader: Grader, expected: Any, output: Any) -> tuple[float, str]:
    """The score, and feedback that does not give the answer away."""
    text = as_text(output)
    if grader.extract:
        if not (found := list(re.finditer(grader.extract, text))):
            return 0, f"the output has no match for {grader.extract}"
        text = found[-1][1 if found[-1].re.groups else 0] or ""
    if grader.numeric and not _NUMBER.search(text):
        return 0, "the output holds no number"
    if any(_matches(grader, answer, text) for answer in accepted_answers(grader, expected)):
        return 1, ""
    return 0, f"wrong answer: {text.strip()}"


def _matches(grader: Grader, answer: Any, text: str) -> bool:
    if grader.numeric:
        with suppress(ArithmeticError):
            difference = abs(_last_number(text) - _last_number(as_text(answer)))
            return difference <= Decimal(str(grader.tolerance))
        return False
    if grader.regex:
        return bool(re.search(as_text(answer), text, re.IGNORECASE if grader.ignore_case else 0))
    if isinstance(answer, bool):  # YAML reads a bare yes or no so
        words = re.findall(r"\w+", text.lower()) if grader.contains else [text.strip().lower()]
        return any(word in _TRUTHS[answer] for word in words)
    wanted, given = (" ".join(each.split()) for each in (as_text(answer), text))
    if grader.ignore_case:
        wanted, given = wanted.casefold(), given.casefold()
    return wanted in given if grader.contains else wanted == given


def _last_number(text: str) -> Decimal:
    return Decimal(re.sub("[,$€£]", "", _NUMBER.findall(text)[-1]))
