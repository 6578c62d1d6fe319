"""How a shim reports to git-evolve. Shims run in the user's interpreter, from Python 3.9 up."""

from __future__ import annotations

import json
import os
import sys
from typing import Any

_MARK = os.environ["GIT_EVOLVE_MARK"]
_MAX_CAUSES = 30

# Whatever else is printed goes to standard error, so that it cannot land inside a record.
sys.stdout.flush()
_output = os.fdopen(os.dup(1), "w", encoding="ascii")
os.dup2(2, 1)


def report(record: dict[str, Any]) -> None:
    _output.write(f"\n{_MARK} record {json.dumps(record, default=_plain)}\n")
    _output.flush()


def causes(error: BaseException) -> str:
    """A line for this exception, and for each that it wraps or that was being handled."""
    chain = [error]
    for each in chain:
        attempt = _part(each, "last_attempt")  # of tenacity's RetryError
        inner = [each.__cause__, each.__context__, *each.args, _part(attempt, "_exception")]
        members = _part(each, "exceptions")
        for found in [*inner, *(members if isinstance(members, (list, tuple)) else ())]:
            is_new = all(found is not known for known in chain)
            if isinstance(found, BaseException) and is_new and len(chain) < _MAX_CAUSES:
                chain.append(found)
    return "\n".join(map(_describe, chain))


def _describe(error: BaseException) -> str:
    kind, holders = type(error), (error, _part(error, "response"))
    name = kind.__name__ if kind.__module__ == "builtins" else f"{kind.__module__}.{kind.__name__}"
    codes = (_part(each, key) for each in holders for key in ("status_code", "status", "code"))
    status = next((f"[HTTP {c:d}] " for c in codes if isinstance(c, int) and 400 <= c < 600), "")
    # An error in OpenAI's stream has no status, and says what it is only here.
    kinds = (_part(error, key) for key in ("type", "code") if hasattr(error, "body"))
    status = status or "".join(f"[{each}] " for each in kinds if isinstance(each, str))
    try:
        said = " ".join(str(error).split())
    except Exception:
        said = ""
    # The address tells a model's provider from a tool's server. Its query may hold a key.
    url = _part(error, "url") or _part(_part(error, "request"), "url")
    where = str(url).partition("?")[0] if url else ""
    return f"{name}: {status}{said}" + (f" at {where}" if where not in said else "")


def _part(value: object, name: str) -> Any:
    """Some properties of an exception raise when they have no value."""
    try:
        return getattr(value, name, None)
    except Exception:
        return None


def _plain(value: Any) -> Any:
    for method in ("model_dump", "tolist"):  # pydantic and NumPy
        if hasattr(value, method):
            return getattr(value, method)()
    return vars(value) if hasattr(value, "__dataclass_fields__") else str(value)
