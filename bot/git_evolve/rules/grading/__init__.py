"""The built-in graders that follow a rule."""

import re
from fractions import Fraction
from typing import Any

from git_evolve.config.programs import Grader
from git_evolve.records import as_text, shorten
from git_evolve.rules.grading import numbers, sameness

_WHOLE_NUMBER = re.compile(r"-?[1-9][0-9]{0,2}(?:,?[0-9]{3}){0,9}")


def accepted_answers(grader: Grader, expected: Any) -> list[Any]:
    """A list offers several. Raises ValueError for one that could grade nothing."""
    answers = expected if isinstance(expected, list) else [expected]
    if not answers or not all(sameness.plain(as_text(answer)) for answer in answers):
        raise ValueError("is missing or empty")
    if grader.numeric:
        return [_expected_number(grader, as_text(answer)) for answer in answers]
    for answer in answers if grader.regex else ():
        try:
            re.compile(as_text(answer))
        except re.error as error:
            raise ValueError(f"is no regular expression ({error})") from None
    if grader.extract and not grader.regex:
        answers = [*answers, *(part for a in answers for part in _marked(grader.extract, a))]
    return [expected, *answers] if grader.exact and isinstance(expected, list) else answers


def grade(grader: Grader, expected: Any, output: Any) -> tuple[float, str]:
    """The score, and feedback that does not give the answer away."""
    if grader.extract and (output := _extracted(grader.extract, as_text(output))) is None:
        return 0, f"the output has no match for {grader.extract}"
    answers, text = accepted_answers(grader, expected), as_text(output)
    if grader.numeric:
        if (given := numbers.answer_in(text)) is None:
            return 0, "the output holds no number"
        is_right = any(given.is_near(each, Fraction(str(grader.tolerance))) for each in answers)
    else:
        is_right = any(_matches(grader, answer, output) for answer in answers)
    return (1, "") if is_right else (0, f"wrong answer: {text.strip()}")


def _extracted(pattern: str, text: str) -> str | None:
    found = list(re.finditer(pattern, text))
    return (found[-1][1 if found[-1].re.groups else 0] or "") if found else None


def _marked(pattern: str, answer: Any) -> list[str]:
    """The end of a worked solution, which marks it as the outputs mark theirs.

    A pattern without a mark, such as one for the last word, does not make half an answer right.
    """
    found = list(re.finditer(pattern, answer)) if isinstance(answer, str) else []
    if not found or not sameness.plain(part := (_extracted(pattern, answer) or "").strip()):
        return []
    if not re.search(r"[^\s.]", found[-1][0].replace(part, "", 1)) and "\n" not in answer.strip():
        return []
    if not _WHOLE_NUMBER.fullmatch(part):
        return [part]
    number = int(part.replace(",", ""))
    return [str(number), f"{number:,}"]


def _expected_number(grader: Grader, text: str) -> numbers.Number:
    """It may end a worked solution, marked in the way that the outputs mark theirs."""
    number = numbers.stated_by(text)
    if number is None and grader.extract:
        number = numbers.stated_by(_extracted(grader.extract, text) or "")
    if number is None:
        raise ValueError(f"is {shorten(text, 40)!r}, not a number such as 1,234.5 or 3/4")
    return number


def _matches(grader: Grader, answer: Any, output: Any) -> bool:
    if grader.regex:
        flags = re.IGNORECASE if grader.ignore_case else 0
        return bool(re.search(as_text(answer), as_text(output), flags))
    if grader.contains:
        return sameness.holds(as_text(output), answer, grader.ignore_case, grader.whole_words)
    return sameness.equals(output, answer, grader.ignore_case)
