"""Email addresses, card numbers and phone numbers, told from code and from ids."""

import re
from collections.abc import Callable, Iterator

from git_evolve.redaction.escapes import Span

# One that starts with a sign is a decorator in a diff, and one before a path is a git remote.
_EMAIL = re.compile(
    r"(?<![\w%])[^\W_][\w.%+-]{0,63}(?<![+.-])@(?:[\w-]{1,63}\.){1,8}"
    r"(?!(?:png|jpe?g|svg|gif|webp|invalid|service)\b)[^\W\d_]{2,}+(?![\w(]|\.\w|:[\w.-]+/)"
)
_CARD = re.compile(
    r"(?<![\w.])(?<!\w-)[2-6]\d{3}(?:\d{9,15}|([ -])\d{4,6}\1\d{4,5}(?:\1\d{2,4})?)(?!\w|[.-]\w)"
)
_ISSUED = re.compile(r"(?:4\d|5[1-5]|2[2-7]|35|6[0245])\d{14}|3[47]\d{13}|3[068]\d{12}|62\d{17}")
_PHONE = re.compile(
    r"(?<![\w.+)])(?<!\w-)(?:\+[1-9](?:[ .()-]{0,2}\d){8,14}"
    r"|(?:1[ .-])?(?:\([2-9]\d\d\) ?\d{3}[ .-]|[2-9]\d\d([ .-])\d{3}\1)\d{4}"
    r"|0\d{2,4}[ -]\d{3,4}[ -]?\d{3,4}|0\d(?: \d\d){4})(?!\w|\.\d|-\w)"
)
_ID_NAME = re.compile(r"(?:(?:\b|_)(?i:u?u?id|sha|hash|seed|sku|isbn)|[a-z]I[Dd])s?\W{0,5}\Z")
_DRAWING = re.compile(r"(?<!\w)[MLQC] (?:-?[\d.]+ )*\Z")
"""What stands before the coordinates of an SVG path."""
_PERSONAL_NAME = re.compile(r"(?i)card|payment|phone|caller|mobile")


def is_id_name(before: str) -> bool:
    """Whether a number that follows this text is an id, however much it looks like a card's."""
    before = before[-30:]
    return bool(_ID_NAME.search(before)) and not _PERSONAL_NAME.search(before)


def _emails(text: str) -> Iterator[Span]:
    return (found.span() for found in (_EMAIL.finditer(text) if "@" in text else ()))


def _cards(text: str) -> Iterator[Span]:
    return (found.span() for found in _numbers(_CARD, text) if _is_card(found[0]))


def _phones(text: str) -> Iterator[Span]:
    return (found.span() for found in _numbers(_PHONE, text))


def _numbers(pattern: re.Pattern[str], text: str) -> Iterator[re.Match[str]]:
    for found in pattern.finditer(text):
        before = text[max(found.start() - 30, 0) : found.start()]
        if not is_id_name(before) and not _DRAWING.search(before):
            yield found


def _is_card(written: str) -> bool:
    """It begins as an issuer's numbers do, and passes Luhn's check."""
    number = re.sub(r"\D", "", written)
    digits = [int(digit) for digit in reversed(number)]
    total = sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])
    return total % 10 == 0 and bool(_ISSUED.fullmatch(number))


FINDERS: dict[str, Callable[[str], Iterator[Span]]] = {
    "email": _emails,
    "card": _cards,
    "phone": _phones,
}
