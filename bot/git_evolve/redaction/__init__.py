"""Finding secrets and personal data in text, and taking them out.

The user's additions hold for the whole process, so that no caller can forget to pass them on.
"""

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any
from urllib.parse import quote

from git_evolve.records import FileChange, Finding
from git_evolve.redaction.escapes import Span, readings
from git_evolve.redaction.named import Hint, hint_of, is_secret, named_secrets
from git_evolve.redaction.shapes import FINDERS, is_id_name, known_keys

_SECRET_NAME = re.compile(
    r"(^|_)(KEY|APIKEY|TOKEN|PASSWORD|PASSWD|CREDENTIALS?|PAT|DSN)$|(^|_)SECRET(_|$)", re.IGNORECASE
)
_SURE_LENGTH, _LIKELY_LENGTH, _DECLARED_LENGTH = 12, 8, 4
"""The shortest values that are masked. That of `SORT_KEY` may be a word that source files use."""
_SWITCH_OR_NUMBER = re.compile(r"true|false|yes|no|on|off|\d+", re.IGNORECASE)
_KEY_ID = r"(?i)key_?id\W{1,6}[\w-]{16,}"
"""A key's id, which is rotated together with the key, as in a service account's file."""
_SECRET = "[secret]"
_Finder = Callable[[str], Iterator[Span]]
_Found = tuple[Span, str]
"""A place in a text, and what replaces it."""
_OF_SETTINGS = re.compile(
    r"(?:^|/)(?:[\w.-]*\.env|\.env\.(?!example$|sample$|template$|dist$)[\w.-]+|\.envrc|\.npmrc"
    r"|\.pypirc|\.git-credentials|(?:credentials|secrets?)(?:\.(?:json|ya?ml|toml|ini))?)$"
)
"""The files in which a name such as `PASSWORD` marks a secret. In source code it does not."""


@dataclass
class _Rules:
    patterns: tuple[str, ...] = ()
    variables: tuple[str, ...] = ()
    personal: tuple[str, ...] = tuple(FINDERS)
    given: Mapping[str, str] = field(default_factory=dict)

    @cached_property
    def sure(self) -> _Finder:
        """Finds what is a secret wherever it stands, even in source code."""
        return self._finder([self._values(_SURE_LENGTH)], by_name=False)

    @cached_property
    def likely(self) -> _Finder:
        return self._finder([self._values(_LIKELY_LENGTH)], by_name=True)

    @cached_property
    def keys(self) -> _Finder:
        variables = (*os.environ.items(), *self.given.items())
        keys = (v for n, v in variables if len(v) >= _SURE_LENGTH and is_secret_variable(n, v))
        return self._finder([*map(re.escape, keys), _KEY_ID], by_name=True)

    def _finder(self, own: Iterable[str], *, by_name: bool) -> _Finder:
        patterns = [re.compile(each, re.MULTILINE) for each in (*own, *self.patterns) if each]

        def find(text: str) -> Iterator[Span]:
            yield from known_keys(text)
            yield from (found.span() for p in patterns for found in p.finditer(text) if found[0])
            yield from named_secrets(text) if by_name else ()

        return find

    def _values(self, shortest: int) -> str:
        """A pattern for the values of secret variables, also as a URL or JSON would spell them."""
        spellings = {
            spelling
            for name, value in (*os.environ.items(), *self.given.items())
            if (_SECRET_NAME.search(name) and len(value) >= shortest)
            or (len(value) >= _DECLARED_LENGTH and _is_among(name, self.variables))
            for spelling in (value, quote(value.encode(errors="replace"), ""), _escaped(value))
        }
        return "|".join(map(re.escape, sorted(spellings, key=len, reverse=True)))


_rules = _Rules()


def configure(patterns: Iterable[str], variables: Iterable[str], personal: Iterable[str]) -> None:
    global _rules
    _rules = _Rules(tuple(patterns), tuple(variables), tuple(personal), _rules.given)


def add_variables(given: Mapping[str, str]) -> None:
    """Adds secrets that the bot handles, although its own environment lacks them."""
    global _rules
    _rules = replace(_rules, given={**_rules.given, **given})


def holds_secret(text: str, *, by_name: bool = False) -> bool:
    """Whether the text has a secret. `by_name` also counts what follows `password=`."""
    return any(_find(text, _rules.likely if by_name else _rules.sure))


def redact_secrets(text: str) -> str:
    """Masks only certain secrets, for harness text that a model must see in order to edit it."""
    return _replace(text, _find(text, _rules.sure))


def redact_keys(text: str) -> str:
    """Takes out keys and passwords. Personal data stays, and so does the value of a `SORT_KEY`."""
    return _replace(text, _find(text, _rules.keys))


def is_secret_variable(name: str, value: str, declared: Iterable[str] | None = None) -> bool:
    """Whether its whole value is a secret. `declared` replaces the present `redact.variables`."""
    hint = hint_of(re.sub(r"(?i)(?<=key)_id$", "", name))
    declared = _rules.variables if declared is None else declared
    if _is_among(name, declared) or is_secret(hint, value):
        return True
    if hint in (Hint.SECRET, Hint.TOKEN):
        return hint is Hint.SECRET or not _SWITCH_OR_NUMBER.fullmatch(value)
    is_named_a_key = hint is not None or name.upper() == "KEY"
    return is_named_a_key and len(value) >= _LIKELY_LENGTH and not value.isalpha()


def redact(text: str) -> str:
    """Masks secrets and personal data in what a program or a model says. Call it before cutting."""
    return _replace(text, _find(text, _rules.likely, _rules.personal))


def redact_json(value: Any, name: str = "") -> Any:
    """Redacts a JSON value, with what a key such as `password` holds, and numeric card numbers."""
    hint = hint_of(name) if name else None
    if isinstance(value, dict):
        # Any entry of `cookies` or `credentials` may be secret, whatever it is called.
        is_jar = hint is not None and name.lower().endswith("s")
        label = next((value[key] for key in ("name", "Name", "key") if key in value), None)
        names: dict[str, Any] = {k: label for k in ("value", "Value") if isinstance(label, str)}
        names |= {key: name for key in value if is_jar and not hint_of(key)}
        return {
            redact(key): redact_json(item, names.get(key) or str(key))
            for key, item in value.items()
        }
    if isinstance(value, list):
        if len(value) == 2 and all(isinstance(item, str) for item in value) and not hint:
            is_header = re.fullmatch(r"[\w-]+", value[0]) and is_secret(Hint.KEY, value[1])
            return [redact(value[0]), redact_json(value[1], value[0] if is_header else "")]
        return [redact_json(item, name) for item in value]
    if isinstance(value, int) and 10**12 < value < 10**19:
        return value if (masked := redact_json(str(value), name)) == str(value) else masked
    if not isinstance(value, str):
        return value
    if is_secret(hint, value):
        return _SECRET
    is_id = is_id_name(name) and "@" not in value and not value.startswith("+")
    return _replace(value, _find(value, _rules.likely, () if is_id else _rules.personal))


def map_strings(value: Any, change: Callable[[str], str]) -> Any:
    """Apply `change` to every string inside a JSON value."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, list):
        return [map_strings(item, change) for item in value]
    if isinstance(value, dict):
        return {change(key): map_strings(item, change) for key, item in value.items()}
    return value


def _find(text: str, secrets: _Finder, personal: Iterable[str] = ()) -> Iterator[_Found]:
    for reading in readings(text):
        yield from ((reading.in_source(span), _SECRET) for span in secrets(reading.text))
        for kind in personal:
            yield from ((reading.in_source(s), f"[{kind}]") for s in FINDERS[kind](reading.text))
        personal = ()  # as it is written, an escaped line end and a decorator make an address


def _replace(text: str, found: Iterable[_Found]) -> str:
    """Puts in the masks, and removes the lone surrogates that JSON can carry but UTF-8 cannot."""
    parts: list[str] = []
    done = 0
    for (start, stop), mask in sorted(found, key=lambda each: (each[0][0], each[1] != _SECRET)):
        if start >= done:
            parts += [text[done:start], mask]
        elif mask != _SECRET:  # a password and the host after it look like an address
            continue
        done = max(done, stop)
    return "".join([*parts, text[done:]]).encode(errors="replace").decode()


def _is_among(name: str, globs: Iterable[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in globs)


def _escaped(value: str) -> str:
    return json.dumps(value)[1:-1]


def check_secrets(changes: Sequence[FileChange]) -> Iterator[Finding]:
    message = "holds a key or token; read it from the environment instead"
    for change in changes:
        unnumbered = [change.path if change.is_new else "", change.data.decode(errors="replace")]
        lines = (*((None, text) for text in unnumbered), *change.added)
        for number, _ in _with_secrets(change.path, lines):
            yield Finding("secret", redact_secrets(change.path), number, message)


def secret_lines(path: str, content: bytes) -> dict[str, int | None]:
    """Maps each line of a file that holds a secret to its number."""
    lines = list(enumerate(content.decode(errors="replace").split("\n"), 1))
    return {text.strip(): number for number, text in _with_secrets(path, lines)}


def _with_secrets(
    path: str, lines: Sequence[tuple[int | None, str]]
) -> Iterable[tuple[int | None, str]]:
    by_name = bool(_OF_SETTINGS.search(path))
    # Few files have any, and one search of the whole is far quicker than one of each line.
    if not holds_secret("\n".join(text for _, text in lines), by_name=by_name):
        return ()
    return (line for line in lines if holds_secret(line[1], by_name=by_name))
