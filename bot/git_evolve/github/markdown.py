"""Markdown in which a task's or a model's text stays text."""

import re
from collections.abc import Iterable, Sequence

from git_evolve.records import shorten

_JOINER = "\u2060"
"""Invisible. It parts `@name`, `#12` and URLs, which GitHub finds even after an escape."""
_LIVE = re.compile(r"(?<=[@#])|(?<=\bGH)(?=-)|(?<=:)(?=//|\w+:)|(?<=www)(?=\.)", re.IGNORECASE)
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;"}


def text(value: object, limit: int = 600) -> str:
    """One line, with no markup, mention, reference or link."""
    line = shorten(" ".join(re.sub(r"[\x00-\x1f\x7f]", " ", str(value)).split()), limit)
    line = re.sub(r"[\\`*_\[\]|~$]|^[-+#=]", r"\\\g<0>", _LIVE.sub(_JOINER, line))
    return re.sub("[&<>]", lambda found: _ENTITIES[found[0]], line)


def code(command: str) -> str:
    """A span that no path within it can end."""
    longest = max(map(len, re.findall("`+", command)), default=0)
    fence, space = "`" * (longest + 1), " " * bool(longest)
    return f"{fence}{space}{' '.join(command.splitlines())}{space}{fence}"


def table(header: Sequence[str], rows: Iterable[Sequence[str]], most: int = 40) -> str:
    """Of cells that are Markdown already. Empty without rows."""
    if not (body := list(rows)):
        return ""
    lines = [f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *body[:most])]
    more = f"\n\nAnd {len(body) - most:,} more, in `git evolve log`." if len(body) > most else ""
    return "\n".join(lines) + more


def document(parts: Iterable[str], limit: int = 60_000) -> str:
    """Cut at a line's end if need be. GitHub takes 65,535, and may count bytes."""
    whole = "\n\n".join(filter(None, parts)).encode(errors="replace")
    if len(whole) <= limit:
        return f"{whole.decode()}\n"
    kept = whole[:limit].rpartition(b"\n")[0].decode()
    return f"{kept}\n\nThis is cut short; `git evolve log` has the rest.\n"
