"""Which fields of a task file hold its answers, and which grader suits them."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from git_evolve.graders.possible import letter_of, members, notation_of, options_of
from git_evolve.project.identity import input_columns
from git_evolve.records import as_text
from git_evolve.records.field_paths import field_of, field_paths

Records = Sequence[Mapping[str, Any]]

_LIKELIEST = re.findall(
    r"\S+",
    """answer finalanswer correctanswer goldanswer expectedanswer bestanswer expected
    expectedoutput ideal target label gold groundtruth reference referenceanswer answerkey answers
    solution""",
)
"""In lower case and without punctuation, the likeliest first."""
_ANSWER = re.compile(
    r"""(?x)
    (?!(?:possible|candidate|allowed|student|user|draft|previous|num|max|has)[ ])
    (?:\w+[ ])*(?:answers?|solutions?)(?:[ ](?:key|idx|index|text|letter|label|value|aliases|\d+))?
    | (?:gold|golden|expected|ideal|correct|ground[ ]truth)(?:[ ]\w+)*
    | (?:true|class|target|reference|best)[ ](?:labels?|outputs?|responses?) | label[ ](?:text|name)
    """
)
_GIVES_IT_AWAY = re.compile(
    r"(?:\w+ )*(?:explanations?|rationales?|(?:incorrect|wrong) answers?(?: \d+)?)"
)
_LAST_RESORT = ("output", "completion", "response", "intent", "category", "class", "sentiment")
"""These names count as an answer only if the task has no other field but its input."""
_QUANTITY = re.compile(r"(\A|#### ?)-?(0|[1-9]\d*(,\d{3})*)\Z|#### ?-?[\d,]*\.\d+\Z")
"""A whole number, or any number that closes a worked solution. 007 and 3.10 may be names."""
_ROWS_LOOKED_AT = 50


def answer_fields(records: Records) -> list[str]:
    """Returns the fields named like answers, the likeliest first and the least nested only."""
    named = [path for path in _paths(records) if _is_answer(_name(path))]
    depth = min((path.count(".") for path in named), default=0)

    def rank(path: str) -> tuple[bool, int]:
        bare = _name(path).replace(" ", "")
        place = _LIKELIEST.index(bare) if bare in _LIKELIEST else len(_LIKELIEST)
        return any(field_of(record, path) in (None, "") for record in records), place

    return sorted((path for path in named if path.count(".") == depth), key=rank)


def private_fields(records: Records) -> list[str]:
    """Returns the answer fields, and then those that give an answer away."""
    paths = [path for path in _paths(records) if "." not in path]
    if answers := answer_fields(records):
        return [*answers, *(path for path in paths if _GIVES_IT_AWAY.fullmatch(_name(path)))]
    inputs = input_columns(paths)
    rest = [path for path in paths if path not in inputs and _name(path) != "id"]
    return rest if inputs and len(rest) == 1 and _name(rest[0]) in _LAST_RESORT else []


def exposure(fields: Sequence[str]) -> str:
    """Returns the warning for a task file in which no field is private."""
    return (
        f"No field is private, so the proposer will see {', '.join(fields)}. "
        "List any that holds an answer under `tasks.private`."
    )


def grader_for(path: str, records: Records) -> dict[str, str | bool]:
    """Chooses a built-in grader for the field. A yes or a no may come with an explanation."""
    name = _graded_part(path, records)
    answers = [members(field_of(record, name)) or [None] for record in records]
    texts = {as_text(each).strip().lower() for answer in answers for each in answer}
    is_single = all(len(answer) == 1 for answer in answers)
    if is_single and texts <= {"yes", "no", "true", "false", "maybe"}:
        return {"contains": name, "whole_words": True, "ignore_case": True}
    is_one_small_letter = len(texts) == 1 and as_text(answers[0][0]).islower()
    if not is_one_small_letter and _is_multiple_choice(name, records):
        return {"choice": name}
    return {"numeric" if is_single and all(map(_QUANTITY.search, texts)) else "exact": name}


def _paths(records: Records) -> list[str]:
    return list(dict.fromkeys(p for r in records[:_ROWS_LOOKED_AT] for p in field_paths(r)))


def _name(path: str) -> str:
    """`Best Answer`, `best_answer` and `bestAnswer` are the same words."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z\d])", " ", path.rpartition(".")[2])
    return " ".join(re.findall(r"[a-z\d]+", spaced.lower()))


def _is_answer(name: str) -> bool:
    is_named = name.replace(" ", "") in _LIKELIEST or _ANSWER.fullmatch(name)
    return bool(is_named) and not _GIVES_IT_AWAY.fullmatch(name)


def _graded_part(path: str, records: Records) -> str:
    """Returns the path of the answer itself, where it comes with notes as SQuAD's does."""
    value = field_of(records[0], path)
    names = value.keys() if isinstance(value, dict) and path != "expected_output" else set()
    return next((f"{path}.{name}" for name in ("answer", "text", "value") if name in names), path)


def _is_multiple_choice(name: str, records: Records) -> bool:
    """Without a field for the options, the answers must be letters from the alphabet's start."""
    notation = notation_of(records, name)
    for record in records:
        texts = options_of(record)
        try:
            letters = [
                letter_of(answer, texts, notation) for answer in members(field_of(record, name))
            ]
        except ValueError:
            return False
        if not letters or not (texts or (notation == "letter" and max(letters) <= "J")):
            return False
    return True
