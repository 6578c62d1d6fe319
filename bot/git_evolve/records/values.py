"""Naming, measuring and wording plain values."""

import hashlib
import json
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_SEQUENCES = re.compile(
    r"(?:\x1b\[|\x9b)[0-?]*[ -/]*[@-~]|\x1b[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)|\x1b\([0-B]"
)


def digest(*values: object) -> str:
    """A stable name for JSON values. Stored results are filed under it, so it never changes."""
    text = json.dumps(values, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def derive_seed(*values: object) -> int:
    """A seed that fits a signed 32-bit integer."""
    return int(digest(*values), 16) % 2**31


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def join_first(names: Sequence[str], most: int = 8) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def dollars(usd: float) -> str:
    """In cents, or to two figures where cents would hide the price of a cheap rollout."""
    places = max(2, 1 - math.floor(math.log10(abs(usd) or 1)))
    whole, fraction = f"{usd:,.{places}f}".split(".")
    return f"${whole}.{fraction.rstrip('0'):0<2}"


def shorten(text: str, limit: int) -> str:
    """Cut from the middle, since a trace or a log ends with what went wrong."""
    if len(text) <= limit:
        return text
    half = limit // 2
    return f"{text[:half]} [{len(text) - 2 * half:,} characters cut] {text[-half:]}"


def depth_of(value: object) -> int:
    """How deep lists and mappings are nested in a JSON value."""
    depth = 0
    level: list[Any] = [value]
    while level := [each for each in level if isinstance(each, dict | list)]:
        depth += 1
        level = [v for each in level for v in (each.values() if isinstance(each, dict) else each)]
    return depth


def as_text(value: object) -> str:
    if value is None:
        return ""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def objects_in(text: str) -> Iterator[dict[str, Any]]:
    """The JSON objects that start a line, even if they are spread over several."""
    for match in re.finditer(r"^\{", text, re.MULTILINE):
        with suppress(ValueError, RecursionError):
            yield json.JSONDecoder().raw_decode(text, match.start())[0]


def amount(value: object) -> float | None:
    return float(value) if isinstance(value, int | float) and 0 <= value < 1e300 else None


def clipped(text: str, limit: int) -> str:
    """On one line, and cut at the end."""
    text = " ".join(text.split())
    return text if len(text) <= limit else f"{text[: limit - 3]}..."


def plain_text(text: str) -> str:
    """For what git will print: without a terminal's escape sequences, or any other control."""
    return without_controls(_SEQUENCES.sub("", text).replace("\r\n", "\n"))


def without_controls(text: str) -> str:
    """Those that steer a terminal or reorder what is shown, and halves of a character."""
    return _CONTROLS.sub("?", text)
