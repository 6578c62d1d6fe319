"""The JSON Lines that runners and graders read and write."""

import json
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from git_evolve.records import Task, as_text, shorten
from git_evolve.redaction import redact, redact_json

Wanted = Literal["score", "output"]


@dataclass(frozen=True, eq=False)
class Request:
    task: Task
    trial: int
    payload: Mapping[str, Any]

    def line(self) -> bytes:
        message = {"id": self.task.id, "trial": self.trial, **self.payload}
        return f"{json.dumps(message)}\n".encode()

    def __str__(self) -> str:
        return f"task '{self.task.id}', trial {self.trial}"


@dataclass(frozen=True)
class Answer:
    score: float | None = None
    output: Any = None
    tokens: float | None = None
    usd: float | None = None
    feedback: str = ""
    trace: Any = None
    metrics: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Failure:
    kind: Literal["error", "malformed", "crash", "suspect", "skipped"]
    """`error`: the infrastructure failed. `malformed`: the result cannot be used. `crash`: the
    process died or hung on this request alone. `suspect`: it did so with this request first
    among several. `skipped`: it did so before this request's turn."""
    message: str
    tokens: float | None = None
    usd: float | None = None

    @property
    def was_run(self) -> bool:
        """An error that reports no cost, such as a refused request, is no rollout."""
        if self.kind == "error":
            return bool(self.usd or self.tokens)
        return self.kind != "skipped"


def parse_line(line: str) -> dict[str, Any] | None:
    """The result on this line, or None for a line of log. Raises ValueError for half a result."""
    text = line.strip().removeprefix("\ufeff")
    if not text.startswith("{") or '"id"' not in text:
        return None
    try:
        message: dict[str, Any] = json.loads(text)
    except (ValueError, RecursionError):
        raise ValueError(f"wrote a line that is not whole JSON: {_quote(text)}") from None
    return message if "id" in message and ("trial" in message or "score" in message) else None


def read_result(
    message: Mapping[str, Any], wanted: Wanted, warn: Callable[[str], None]
) -> Answer | Failure:
    def amount(name: str) -> float | None:
        value = message.get(name)
        if value is None or (_is_number(value) and value >= 0):
            return value
        warn(f"reported {name} {_quote(value)}, which is not a number from 0 up; taken as unknown")
        return None

    tokens, usd = amount("tokens"), amount("usd")
    if message.get("error"):
        return Failure("error", shorten(_clean(message["error"]), 500), tokens, usd)
    if wanted not in message:
        return Failure("malformed", f"the result has no `{wanted}`", tokens, usd)
    score = message["score"] if wanted == "score" else None
    if wanted == "score" and not (_is_number(score) and 0 <= message["score"] <= 1):
        problem = f"`score` is {_quote(score)}; it must be a number from 0 to 1"
        return Failure("malformed", problem, tokens, usd)
    metrics = message.get("metrics")
    named = metrics.items() if isinstance(metrics, dict) else ()
    return Answer(
        None if score is None else float(score),
        message.get("output"),
        tokens,
        usd,
        _clean(message.get("feedback")),
        redact_json(message.get("trace")),
        {redact(name): float(value) for name, value in named if _is_number(value)},
    )


def _clean(value: object) -> str:
    return as_text(redact_json(value))


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and abs(value) < 1e300 and math.isfinite(value)


def _quote(value: object) -> str:
    return shorten(json.dumps(redact_json(value)), 120)
