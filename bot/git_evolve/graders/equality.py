"""Whether an output says what was expected, as a reader would judge it."""

import json
import re
import unicodedata
from decimal import Decimal
from functools import cache
from typing import Any

TRUTHS = {True: ("true", "yes"), False: ("false", "no")}
_SWITCHES = {True: "on", False: "off"}
_LOOK_ALIKES = {
    **dict.fromkeys("\u2018\u2019\u02bc", "'"),
    **dict.fromkeys("\u201c\u201d\u201e", '"'),
    **dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2212", "-"),
    **dict.fromkeys("\u00ad\u200b\u200e\u200f\u2060\ufe0f\ufeff", ""),
}
_SAME_TO_A_READER = ("<compat>", "<wide>", "<narrow>", "<noBreak>")
"""Unicode's other equivalents change the meaning: 10² is not 102."""
FENCED = re.compile(r"```\w*\n(.*)```", re.DOTALL)
_WHOLE_NUMBER = re.compile(r"(-?(?:0|[1-9]\d*))\.0+")


def plain(text: str, ignore_case: bool = False) -> str:
    """One spelling for all the texts that look the same."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", "".join(map(_plain_character, text)))
    return " ".join((text.casefold() if ignore_case else text).split())


def equals(output: Any, expected: Any, ignore_case: bool) -> bool:
    """Whether they say the same. Either side may be a value, or the JSON text of one."""
    if _same(output, expected, ignore_case):
        return True
    if isinstance(expected, str):
        expected = _parsed(expected)
        if not isinstance(expected, dict | list):  # as text, the version 3.10 is not 3.1
            return False
    return _same(_parsed(output) if isinstance(output, str) else output, expected, ignore_case)


@cache
def _plain_character(character: str) -> str:
    if unicodedata.decomposition(character).startswith(_SAME_TO_A_READER):
        character = unicodedata.normalize("NFKC", character)
    return _LOOK_ALIKES.get(character, character)


def _parsed(text: str) -> Any:
    """Parses JSON, or returns the text itself if it is none."""
    fenced = FENCED.fullmatch(text.strip())
    try:
        return json.loads(fenced[1] if fenced else text.strip(), parse_float=Decimal)
    except (ValueError, ArithmeticError, RecursionError):
        return text


def _same(given: Any, expected: Any, ignore_case: bool) -> bool:
    match given, expected:
        case dict(), dict():
            given, expected = (
                {plain(key, ignore_case): value for key, value in record.items()}
                for record in (given, expected)
            )
            return given.keys() == expected.keys() and all(
                _same(given[key], expected[key], ignore_case) for key in expected
            )
        case list(), list():
            return len(given) == len(expected) and all(
                _same(a, b, ignore_case) for a, b in zip(given, expected, strict=True)
            )
        case str(), str():
            return _spelling(given, ignore_case) == _spelling(expected, ignore_case)
        case str(), bool():
            return plain(given, True) in TRUTHS[expected]
        case bool(), str():
            return plain(expected, True) in (*TRUTHS[given], _SWITCHES[given])
        case (bool(), _) | (_, bool()):
            return given is expected
        case int() | float() | Decimal(), _:
            number = _parsed(plain(expected)) if isinstance(expected, str) else expected
            is_number = type(number) in (int, float, Decimal)
            return is_number and Decimal(str(given)) == Decimal(str(number))
    return given is None and expected is None


def _spelling(text: str, ignore_case: bool) -> str:
    """The plain text, with 3.0 as 3, since a spreadsheet may save it so."""
    whole = _WHOLE_NUMBER.fullmatch(text := plain(text, ignore_case))
    return whole[1] if whole else text
