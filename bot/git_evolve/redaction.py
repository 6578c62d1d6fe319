"""Finding secrets and personal data in text, and taking them out.

The user's additions hold for the whole process, so that no caller can forget to pass them on.
"""

import json
import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any
from urllib.parse import quote

_SECRET_NAME = re.compile(
    r"(^|_)(KEY|APIKEY|TOKEN|PASSWORD|PASSWD|CREDENTIALS?|PAT|DSN)$|(^|_)SECRET(_|$)", re.IGNORECASE
)
_SURE_LENGTH, _LIKELY_LENGTH, _DECLARED_LENGTH = 12, 8, 4
"""A short value of `SORT_KEY` may be an everyday word, which source files are free to use."""

_KEYS = (
    r"\bsk-(?=[\w-]{0,200}\d)[\w-]{20,}",
    r"\b[sr]k_(?:live|test)_\w{16,}",
    r"\bgh[pousr]_[\w.-]{36,}",
    r"\bgithub_pat_\w{30,}",
    r"\bglpat-[\w-]{20,}",
    r"\b(?:AKIA|ASIA)[A-Z0-9]{16}\b",
    r"\bAIza[\w-]{35}",
    r"\bya29\.[\w-]{30,}",
    r"\b(?:hf|npm|gsk)_[A-Za-z0-9]{30,}",
    r"\bxox[abprs]-[\w-]{20,}",
    r"\beyJ[\w-]{10,}\.eyJ[\w-]{10,}\.[\w-]{10,}",
    # Without its last line, a key ends where the text stops looking like one.
    r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----"
    r"(?:(?s:.){0,8000}?-----END [A-Z ]*-----|(?:(?:\s|\\n)+[\w+/=]{20,})*)",
)
_FIELD = r"(?:password|passwd|secret(?:[_-]access)?(?:[_-]key)?|api[_-]?key|[a-z]+[_-]token)"
_SECRET_FIELD = re.compile(rf"(?i)(?:^|[_-]){_FIELD}$|^(?:authorization|(?:set-)?cookie)$")
_IN_CONTEXT = re.compile(
    "|".join(
        (
            r"""(authorization\\?["']?\s{0,3}[:=]\s{0,3}\\?["']?(?:[a-z]{5,6} )?)[\w.~+/=-]{8,}""",
            r"(\bbearer )(?=[\w.~+/=-]*\d)[\w.~+/=-]{12,}",
            r"(://[^\s/:@]{0,100}:)[^\s/]{1,200}(?=@)",
            r"""((?:password|passwd|secret|(?:api|access|secret)[_-]?key|[_-]token)"""
            r"""\\?["']?[ ]?[:=][ ]?\\?["']?)(?!\[)(?![a-z]+\b(?![-_!@#]))[^\s"'\\&,;]{6,}""",
        )
    ),
    re.IGNORECASE,
)
_PERSONAL = {
    "email": re.compile(
        r"(?<![\w.%+-])[\w.%+-]{1,64}@(?:[\w-]{1,63}\.){1,8}(?!png|jpe?g|svg)[^\W\d_]{2,}\b"
    ),
    "card": re.compile(
        r"(?<![\w.])[2-6]\d{3}(?:\d{9,15}|([ -])\d{4,6}\1\d{4,5}(?:\1\d{2,4})?)(?!\w|\.\d)"
    ),
    "phone": re.compile(
        r"(?<![\w.+)])(?:\+[1-9](?:[ .()-]{0,2}\d){8,14}"
        r"|(?:1[ .-])?(?:\([2-9]\d\d\) ?\d{3}[ .-]|[2-9]\d\d([ .-])\d{3}\1)\d{4}"
        r"|0\d{2,4}[ -]\d{3,4}[ -]?\d{3,4}|0\d(?: \d\d){4})(?!\w|\.\d)"
    ),
}


@dataclass
class _Rules:
    patterns: tuple[str, ...] = ()
    variables: tuple[str, ...] = ()
    personal: tuple[str, ...] = tuple(_PERSONAL)
    given: Mapping[str, str] = field(default_factory=dict)

    @cached_property
    def sure(self) -> list[re.Pattern[str]]:
        known = "|".join([*self._values(_SURE_LENGTH), *_KEYS])
        return [re.compile(pattern) for pattern in (known, *self.patterns)]

    @cached_property
    def likely(self) -> re.Pattern[str]:
        return re.compile("|".join(self._values(_LIKELY_LENGTH)) or "(?!)")

    def _values(self, shortest: int) -> list[str]:
        """Longest first, and also as a URL or a JSON string would spell them."""
        spellings = {
            spelling
            for name, value in (*os.environ.items(), *self.given.items())
            if (_SECRET_NAME.search(name) and len(value) >= shortest)
            or (len(value) >= _DECLARED_LENGTH and self._is_declared(name))
            for spelling in (value, quote(value.encode(errors="replace"), ""), _escaped(value))
        }
        return [re.escape(value) for value in sorted(spellings, key=len, reverse=True)]

    def _is_declared(self, name: str) -> bool:
        return any(fnmatchcase(name, pattern) for pattern in self.variables)


_rules = _Rules()


def configure(patterns: Iterable[str], variables: Iterable[str], personal: Iterable[str]) -> None:
    global _rules
    _rules = _Rules(tuple(patterns), tuple(variables), tuple(personal), _rules.given)


def add_variables(given: Mapping[str, str]) -> None:
    """Secrets that the bot handles, although its own environment lacks them."""
    global _rules
    _rules = _Rules(_rules.patterns, _rules.variables, _rules.personal, {**_rules.given, **given})


def holds_secret(text: str) -> bool:
    return any(pattern.search(text) for pattern in _rules.sure)


def redact_secrets(text: str) -> str:
    """For the harness's own text, which a model must see as it is in order to edit it.

    Also removes the lone surrogates that JSON can carry but UTF-8 cannot.
    """
    for pattern in _rules.sure:
        text = pattern.sub("[secret]", text)
    return text.encode(errors="replace").decode()


def redact(text: str) -> str:
    """For all that a runner, a proposer or a model says. Call it before cutting a text short."""
    text = _rules.likely.sub("[secret]", redact_secrets(text))
    text = _IN_CONTEXT.sub(lambda found: f"{found[found.lastindex or 0]}[secret]", text)
    for kind, pattern in _PERSONAL.items():
        if kind in _rules.personal and (kind != "email" or "@" in text):
            text = pattern.sub(_mask_card if kind == "card" else f"[{kind}]", text)
    return text


def redact_json(value: Any) -> Any:
    """Also masks what a key such as `password` holds, and a card number that is no string."""
    if isinstance(value, dict):
        return {
            redact(key): "[secret]"
            if isinstance(item, str) and _SECRET_FIELD.search(key)
            else redact_json(item)
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [redact_json(item) for item in value]
    if isinstance(value, int) and 10**12 < value < 10**19:
        return value if (masked := redact(str(value))) == str(value) else masked
    return redact(value) if isinstance(value, str) else value


def map_strings(value: Any, change: Callable[[str], str]) -> Any:
    """Apply `change` to every string inside a JSON value."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, list):
        return [map_strings(item, change) for item in value]
    if isinstance(value, dict):
        return {change(key): map_strings(item, change) for key, item in value.items()}
    return value


def _escaped(value: str) -> str:
    return json.dumps(value)[1:-1]


def _mask_card(found: re.Match[str]) -> str:
    """Only a number that passes Luhn's check."""
    digits = [int(digit) for digit in reversed(found[0]) if digit.isdigit()]
    total = sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])
    return "[card]" if len(digits) >= 13 and total % 10 == 0 else found[0]
