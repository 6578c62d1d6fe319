"""The JSON Lines that runners and graders read and write."""

import json
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from git_evolve.config.bounded_yaml import MAX_DEPTH
from git_evolve.evals.outages import signs
from git_evolve.records import Spend, Task, as_text, depth_of, shorten
from git_evolve.redaction import redact, redact_json

Wanted = Literal["score", "output"]
SIGN = "sign of an outage"
"""The key under which a built-in runner gives a result's `sign`."""
UNUSABLE = "why it has no score"
"""The key under which the model judge says that it could not grade an output. That is no outage."""
_TRACE_CHARACTERS, _SEAM = 8_000_000, 10_000


@dataclass(frozen=True, eq=False)
class Request:
    """Asks a runner or a grader for one trial of one task."""

    task: Task
    trial: int
    payload: Mapping[str, Any]

    def line(self) -> bytes:
        message = {"id": self.task.id, "trial": self.trial, **self.payload}
        return f"{json.dumps(message)}\n".encode()

    def __str__(self) -> str:
        return f"task '{self.task.id}', trial {self.trial}"


@dataclass(frozen=True)
class Served:
    """The model that one call asked for, and the one that the provider answered with."""

    asked: str
    answered: str
    started: float
    """Unix time."""


@dataclass(frozen=True)
class Metered:
    """What the gateway has seen of a rollout's model calls. Those that were paid for are booked."""

    calls: tuple[str, ...] | None
    """As a `Trial` has them."""
    usd: float = 0
    """Of the calls that have a price, paid or replayed."""
    saved: float = 0
    paid_share: float = 1
    """Of their tokens."""
    is_whole_price: bool = False
    """The price that the runner reports adds nothing."""
    served: tuple[Served, ...] = ()

    @property
    def models(self) -> tuple[str, ...]:
        """As a `Trial` has them."""
        return tuple(sorted({call.asked for call in self.served})) if self.calls else ()

    def spend(self, price: float | None) -> Spend:
        """What is left to book of a rollout that would have had this price without replay."""
        is_unpriced = price is None and not self.is_whole_price
        rest = 0 if price is None or self.is_whole_price else max(price - self.usd, 0)
        is_paid = self.paid_share > 0
        return Spend(
            rollouts=int(is_paid),
            usd=rest * self.paid_share,
            unpriced=int(is_paid and is_unpriced),
            dearest=price or 0,
            saved=self.saved + rest * (1 - self.paid_share),
            replayed=int(not is_paid),
        )


@dataclass(frozen=True)
class Answer:
    """What a runner or a grader reported for one trial."""

    score: float | None = None
    output: Any = None
    tokens: float | None = None
    usd: float | None = None
    feedback: str = ""
    trace: Any = None
    metrics: Mapping[str, float] = field(default_factory=dict)
    seconds: float | None = None
    metered: Metered | None = None
    sign: str = ""
    """A line of its errors that reads like an outage. The gateway may know better."""


@dataclass(frozen=True)
class Failure:
    """Why a request got no usable answer, and what it cost all the same."""

    kind: Literal[
        "error", "malformed", "denied", "crash", "suspect", "bystander", "unstarted", "stopped"
    ]
    """`error`: the infrastructure failed. `malformed`: the result cannot be used. `denied`: the
    sandbox kept it from a file. `crash`: the process died or hung on this request alone.
    `suspect`: it did so with this request first among several. `bystander`: it did so with this
    one later among them, which it may have been running at the same time. `unstarted`: the process
    ended before this request's turn. `stopped`: it was only to replay, and made a new request."""
    message: str
    tokens: float | None = None
    usd: float | None = None
    has_ended_process: bool = False
    """The process died of it, and took its other requests with it."""
    metered: Metered | None = None
    sign: str = ""
    """As for an `Answer`."""

    @property
    def is_rate_limit(self) -> bool:
        return self.kind == "error" and signs.is_rate_limit(self.message)

    @property
    def was_run(self) -> bool:
        """Whether it counts as a rollout. An error without a cost, such as a refusal, does not."""
        if self.kind == "error":
            return bool(self.usd or self.tokens)
        return self.kind not in ("unstarted", "stopped")


def failure_of(
    cause: str, traceback: str = "", tokens: float | None = None, usd: float | None = None
) -> Failure:
    """What an exception makes of a rollout."""
    message, sign = shorten(redact(traceback or cause), 2000), signs.in_exception(cause, traceback)
    return Failure("crash", message, tokens, usd, sign=sign)


def as_outage(outcome: Answer | Failure, said: str) -> Answer | Failure:
    """The outcome is not scored if anything has been `said` of an outage. Its cost stands."""
    if not said:
        return outcome
    message = shorten(redact(said), 500)
    if isinstance(outcome, Failure):
        return replace(outcome, kind="error", message=message, sign="")
    return Failure("error", message, outcome.tokens, outcome.usd, metered=outcome.metered)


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

    if depth_of(dict(message)) > MAX_DEPTH:
        return Failure("malformed", f"the result is nested more than {MAX_DEPTH} deep")
    tokens, usd = amount("tokens"), amount("usd")
    if message.get("error"):
        return Failure("error", shorten(_clean(message["error"]), 500), tokens, usd)
    sign = as_text(message.get(SIGN))
    if wanted not in message:
        problem = _clean(message.get(UNUSABLE)) or f"the result has no `{wanted}`"
        return Failure("malformed", problem, tokens, usd, sign=sign)
    score = message["score"] if wanted == "score" else None
    if wanted == "score" and not (_is_number(score) and 0 <= message["score"] <= 1):
        problem = f"`score` is {_quote(score)}; it must be a number from 0 to 1"
        return Failure("malformed", problem, tokens, usd, sign=sign)
    feedback = _clean(message.get("feedback"))
    if not (score or sign):
        sign = _caught_outage(feedback, message, tokens)
    metrics = message.get("metrics")
    named = metrics.items() if isinstance(metrics, dict) else ()
    numbers = {redact(name): float(value) for name, value in named if _is_number(value)}
    seconds = amount("seconds")
    return Answer(
        None if score is None else float(score),
        message.get("output"),
        tokens,
        usd,
        feedback,
        clean_trace(message.get("trace"), warn),
        numbers,
        None if seconds is None else float(f"{seconds:.4g}"),
        sign=sign,
    )


def _caught_outage(feedback: str, message: Mapping[str, Any], tokens: float | None) -> str:
    """Finds an outage in the feedback or, if no model wrote them, in the output or the trace."""
    texts = () if tokens else (message.get("output"), message.get("trace"))
    found = (signs.in_zero(text) for text in (feedback, *texts) if isinstance(text, str))
    return next((f"the result only passes on an error: {said}" for said in found if said), "")


def clean_trace(trace: object, warn: Callable[[str], None] = lambda problem: None) -> Any:
    """As it may be stored."""
    return redact_json(_bounded(trace, warn))


def _bounded(value: object, warn: Callable[[str], None]) -> object:
    """Cuts the middle out of an oversized trace. Its score was paid for, so it is not refused."""
    if value is None or len(text := as_text(value)) <= _TRACE_CHARACTERS:
        return value
    warn(f"reported over {_TRACE_CHARACTERS // 10**6} MB of trace or feedback; its middle is cut")
    head, tail = text[: _TRACE_CHARACTERS // 4], text[-_TRACE_CHARACTERS // 4 :]
    # Half a secret would not be recognised, so what lay near the cut goes after redacting.
    return f"{redact(head)[:-_SEAM]} [cut] {redact(tail)[_SEAM:]}"


def _clean(value: object) -> str:
    return as_text(clean_trace(value))


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and abs(value) < 1e300 and math.isfinite(value)


def _quote(value: object) -> str:
    return shorten(json.dumps(redact_json(value)), 120)
