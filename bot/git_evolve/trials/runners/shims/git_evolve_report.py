"""How a shim reports to git-evolve. Shims run in the user's interpreter, from Python 3.9 up."""

from __future__ import annotations

import json
import os
import sys
from typing import Any

_MARK = os.environ["GIT_EVOLVE_MARK"]

# Whatever else is printed goes to standard error, so that it cannot land inside a record.
sys.stdout.flush()
_output = os.fdopen(os.dup(1), "w", encoding="ascii")
os.dup2(2, 1)


def report(record: dict[str, Any]) -> None:
    _output.write(f"\n{_MARK} record {json.dumps(record, default=_plain)}\n")
    _output.flush()


def _plain(value: Any) -> Any:
    for method in ("model_dump", "tolist"):  # pydantic and NumPy
        if hasattr(value, method):
            return getattr(value, method)()
    return vars(value) if hasattr(value, "__dataclass_fields__") else str(value)
