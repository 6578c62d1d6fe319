"""The built-in graders that follow a rule."""

import re
from fractions import Fraction
from typing import Any

from git_evolve.config.programs import Grader
from git_evolve.graders import choices, containing, equality, numbers
from git_evolve.graders.final_answer import FinalAnswer, extracted, final_answer, undecorated
from git_evolve.graders.possible import letter_of, members, options_of, possible_answers
from git_evolve.records import Task, as_text, shorten

_WHOLE_NUMBER = re.compile(r"-?[1-9][0-9]{0,2}(?:,?[0-9]{3}){0,9}")


def accepted_answers(grader: Grader, task: Task) -> list[Any]:
    """The task's right answers. Raises ValueError for one that could grade nothing."""
    assert grader.rule is not None
    answers = members(expected := task.value(grader.rule[1]))
    if not answers or not all(equality.plain(as_text(answer)) for answer in answers):
        raise ValueError("is missing or empty")
    if grader.numeric:
        return [_expected_number(grader, as_text(answer)) for answer in answers]
    if grader.choice:
        texts, possible = options_of(task.record), possible_answers(task, grader.choice)
        return [letter_of(answer, texts, possible.notation) for answer in answers]
    for answer in answers if grader.regex else ():
        try:
            re.compile(as_text(answer))
        except re.error as error:
            raise ValueError(f"is no regular expression ({error})") from None
    if grader.extract and not grader.regex:
        answers = [*answers, *(part for a in answers for part in _marked(grader.extract, a))]
    return [expected, *answers] if grader.exact and isinstance(expected, list) else answers


def grade(grader: Grader, task: Task, output: Any) -> tuple[float, str]:
    """The score, and feedback that does not give the answer away."""
    assert grader.rule is not None
    answers, possible = accepted_answers(grader, task), possible_answers(task, grader.rule[1])
    expected = " ".join(map(as_text, members(task.value(grader.rule[1]))))
    if (final := final_answer(output, expected, grader.extract)) is None:
        return 0, f"the output has no match for {grader.extract}"
    if grader.numeric:
        if (given := numbers.answer_in(final.text)) is None:
            return 0, "the output gives no single number"
        is_right = any(given.is_near(each, Fraction(str(grader.tolerance))) for each in answers)
    elif grader.choice:
        question = choices.Question(options_of(task.record), possible.notation, answers)
        if len(picks := question.picks(final)) != 1:
            return 0, f"the output picks {'several options' if picks else 'no option'}"
        is_right = picks <= set(answers)
    elif grader.exact:
        readings = [*([] if grader.extract else [output]), *_readings(final)]
        is_right = any(equality.equals(r, a, grader.ignore_case) for r in readings for a in answers)
    else:
        is_right = containing.is_given(grader, answers, possible, final)
    return (1, "") if is_right else (0, f"wrong answer: {final.text.strip()}")


def _readings(final: FinalAnswer) -> list[str]:
    """All that the reply says, and the part that it presents as its answer."""
    mark = final.marked or next(iter(final.marks), None)
    marked = [*undecorated(mark.text), *undecorated(mark.lead)] if mark else []
    return [final.text, *marked, *([] if final.marked else [final.last_line])]


def _marked(pattern: str, answer: Any) -> list[str]:
    """The end of a worked solution, which marks it as the outputs mark theirs.

    A pattern without a mark, such as one for the last word, does not make half an answer right.
    """
    found = list(re.finditer(pattern, answer)) if isinstance(answer, str) else []
    if not found or not equality.plain(part := (extracted(pattern, answer) or "").strip()):
        return []
    if not re.search(r"[^\s.]", found[-1][0].replace(part, "", 1)) and "\n" not in answer.strip():
        return []
    if not _WHOLE_NUMBER.fullmatch(part):
        return [part]
    number = int(part.replace(",", ""))
    return [str(number), f"{number:,}"]


def _expected_number(grader: Grader, text: str) -> numbers.Number:
    """Reads the expected number, which may end a worked solution that `extract` matches."""
    number = numbers.stated_by(text)
    if number is None and grader.extract:
        number = numbers.stated_by(extracted(grader.extract, text) or "")
    if number is None:
        raise ValueError(f"is {shorten(text, 40)!r}, not a number such as 1,234.5 or 3/4")
    return number
