"""Reading a model call in Chat Completions, Responses or Anthropic's Messages, streamed or not."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from hashlib import sha256
from pathlib import PurePosixPath
from typing import Any, Literal
from urllib.parse import unquote

from git_evolve.budget.pricing import Usage
from git_evolve.evals.outages import signs
from git_evolve.records import as_text, clipped

Protocol = Literal["completions", "responses", "messages", "embeddings", "other"]
"""`other` is any further request that costs money, such as for speech, an image or a batch."""
_PROTOCOLS: tuple[Protocol, ...] = ("completions", "responses", "messages", "embeddings")
_FREE = {"count_tokens", "input_tokens", "tokenize", "moderations", "assistants", "client_secrets"}
"""Endpoints that name a model, and do not run it for money."""
_PAID_LATER = {"batches", "runs"}
_MODEL_IN_FORM = re.compile(rb'name="model"\r\n(?:.+\r\n)*?\r\n([ -~]+)')
_PROMPT_TOKENS = ("prompt_tokens", "input_tokens")
_TERMS = ("service_tier", "speed")
_BOOKKEEPING = {"metadata", "user", "safety_identifier", "prompt_cache_key"}
"""Fields that do not reach the model, and that often hold a random id."""
_KEPT_AT_PROVIDER = ("mcp_servers", "web_search_options", "container", "conversation", "background")
_CLIENT_TOOLS = ("function", "custom", "namespace", "local_shell", "apply_patch", "computer")
_CLIENT_TOOLS_OF_ANTHROPIC = ("bash_", "text_editor_", "memory_")
_LAST_EVENTS = ("message_stop", "response.completed", "response.incomplete")
_PROVIDERS_FAULT = (401, 402, 403, 407, 408, 429)
"""Statuses, beside all from 500 up."""
_CHARACTERS_PER_TOKEN = 4

Json = Mapping[str, Any]


@dataclass(frozen=True)
class Question:
    """A request to a model."""

    protocol: Protocol
    body: Json
    place: Sequence[str]
    """The rest of what decides the reply: the route, the path and some headers."""

    @classmethod
    def parse(cls, path: str, content: bytes, place: Sequence[str]) -> "Question | None":
        """None for a request that costs nothing, as far as can be told."""
        last, body = PurePosixPath(unquote(path).lower()).name, _object(content)
        protocol = next((each for each in _PROTOCOLS if each == last), None)
        is_answered_later = body.get("background") and not body.get("stream")
        if protocol and body.keys() & {"messages", "input", "prompt"} and not is_answered_later:
            return cls(protocol, body, place)
        if not body and (named := _MODEL_IN_FORM.search(content)):
            body = {"model": named[1].decode()}
        is_paid = body and (last in _PAID_LATER or ("model" in body and last not in _FREE))
        return cls("other", body, place) if is_paid else None

    @cached_property
    def name(self) -> str:
        """Equal for requests that the model cannot tell apart."""
        return self._digest(_BOOKKEEPING)

    @property
    def gist(self) -> str:
        """Also equal for a request that is tried again with another model."""
        return self._digest({*_BOOKKEEPING, "model"})

    @property
    def content(self) -> Json:
        """The part of its body that reaches the model."""
        return {key: value for key, value in self.body.items() if key not in _BOOKKEEPING}

    def _digest(self, but: set[str]) -> str:
        """Below the top, the order of keys counts, since a model follows that of a schema."""
        fields = sorted(field for field in self.body.items() if field[0] not in but)
        return sha256(json.dumps([self.place, fields]).encode()).hexdigest()[:16]

    @property
    def is_replayable(self) -> bool:
        """Not if the provider runs a tool or keeps a state, since replay would skip that."""
        kinds = (tool.get("type") or "custom" for tool in objects_in(self.body.get("tools")))
        own = (*_CLIENT_TOOLS, *_CLIENT_TOOLS_OF_ANTHROPIC)
        is_stateful = any(self.body.get(key) not in (None, False, []) for key in _KEPT_AT_PROVIDER)
        is_understood = self.protocol != "other" and not is_stateful
        return is_understood and all(str(kind).startswith(own) for kind in kinds)

    @property
    def lacks_usage(self) -> bool:
        """Chat Completions streams its usage only on request."""
        asks = object_at(self.body, "stream_options").get("include_usage")
        return self.protocol == "completions" and bool(self.body.get("stream")) and not asks

    def asking_for_usage(self) -> bytes:
        options = {**object_at(self.body, "stream_options"), "include_usage": True}
        return json.dumps({**self.body, "stream_options": options}).encode()


@dataclass(eq=False)
class Response:
    """A provider's answer, as far as it has arrived. Its properties are for when it has ended."""

    started: float
    """Unix time."""
    status: int = 0
    headers: list[tuple[str, str]] = field(default_factory=list)
    chunks: list[bytes] = field(default_factory=list)
    seconds: float | None = None
    """How long it took, once it has ended."""
    is_broken: bool = False
    """The connection was lost part of the way."""
    is_abandoned: bool = False
    """Nobody waited for the rest of it."""
    is_opaque: bool = False
    """It is in none of the known protocols, so only its status tells how the call went."""

    @property
    def is_stream(self) -> bool:
        return any(k.lower() == "content-type" and "event-stream" in v for k, v in self.headers)

    @cached_property
    def events(self) -> list[Json]:
        """Those of a stream, or else the whole body as one."""
        body = b"".join(self.chunks)
        if not self.is_stream:
            return [_object(body)]
        return [_object(line[5:]) for line in body.splitlines() if line.startswith(b"data:")]

    @cached_property
    def _summary(self) -> Json:
        """The last word on each field of the reply as a whole, such as its model or an error."""
        parts = (
            p for e in self.events for p in (e, object_at(e, "message"), object_at(e, "response"))
        )
        summary: dict[str, Any] = {"usage": {}}
        for part in parts:
            summary["usage"] |= {k: v for k, v in object_at(part, "usage").items() if v is not None}
            summary |= {key: part[key] for key in ("model", "error", *_TERMS) if part.get(key)}
            summary |= {"error": part.get("error") or part} if part.get("type") == "error" else {}
        return summary

    @property
    def model(self) -> str:
        return str(self._summary.get("model", ""))

    @property
    def is_success(self) -> bool:
        if self.is_opaque:
            return 200 <= self.status < 300 and not self.is_broken
        has_ended = not self.is_stream or any(map(is_last, self.events))
        is_whole = has_ended and any(self.events) and not self.is_broken
        return self.status == 200 and is_whole and "error" not in self._summary

    @property
    def outage(self) -> str | None:
        """What went wrong at the provider. A request that it finds fault with is no outage."""
        if self.is_success or (self.is_abandoned and "error" not in self._summary):
            return None
        said = as_text(self._summary.get("error"))
        if self.status == 200:
            blames_request = any(word in said for word in ("invalid", "context_length"))
            return None if blames_request else f"broke off its reply {clipped(said, 300)}".strip()
        said = said or b"".join(self.chunks).decode(errors="replace")
        is_outage = self.status in _PROVIDERS_FAULT or self.status >= 500
        if is_outage or signs.is_lack_of_credit(said):
            return f"answered with status {self.status}: {clipped(said, 300)}"
        return None

    @property
    def stated_usd(self) -> float | None:
        """As OpenRouter gives it. With the user's own key there, `cost` is only its fee."""
        usage = self._summary["usage"]
        if not isinstance(cost := usage.get("cost"), int | float):
            return None
        upstream = object_at(usage, "cost_details").get("upstream_inference_cost")
        return cost + ((upstream or 0) if usage.get("is_byok", not cost) else 0)

    @property
    def hides_price(self) -> bool:
        """Tokens cannot be estimated for speech or an image, as they can for text."""
        found = self._summary["usage"]
        return self.is_opaque and self.is_success and not _count(found, *_PROMPT_TOKENS)

    @property
    def terms(self) -> dict[str, str]:
        """What else decides its price."""
        stated = self._summary | self._summary["usage"]
        return {key: stated[key] for key in _TERMS if isinstance(stated.get(key), str)}

    def usage(self, question: Question) -> Usage:
        """Where a reply was cut off before its usage, or has none, that is estimated."""
        found = self._summary["usage"]
        if self.status >= 300 or ("error" in self._summary and not found):
            return Usage()
        prompt = _count(found, *_PROMPT_TOKENS)
        output = _count(found, "completion_tokens", "output_tokens")
        if not found:
            prompt = len(json.dumps(question.body)) // _CHARACTERS_PER_TOKEN
        if not (found and self.is_success):
            output = max(output, len("".join(_written(self.events))) // _CHARACTERS_PER_TOKEN)
        if question.protocol == "messages":
            return Usage(
                prompt,
                output,
                _count(found, "cache_read_input_tokens"),
                _count(found, "cache_creation_input_tokens"),
                _count(object_at(found, "cache_creation"), "ephemeral_1h_input_tokens"),
                _count(object_at(found, "server_tool_use"), "web_search_requests"),
            )
        output = max(output, _count(found, "total_tokens") - prompt)  # with Gemini's thinking
        details = object_at(found, "prompt_tokens_details") or object_at(
            found, "input_tokens_details"
        )
        read = _count(details, "cached_tokens") or _count(found, "prompt_cache_hit_tokens")
        written = _count(details, "cache_write_tokens")
        return Usage(prompt - read - written, output, read, written)


def is_only_usage(line: bytes) -> bool:
    """Whether this line of a stream is the one that `include_usage` adds."""
    event = _object(line[5:]) if line.startswith(b"data:") and b"_tokens" in line else {}
    deltas = ([*object_at(c, "delta").values(), c.get("finish_reason")] for c in choices_in(event))
    return bool(event.get("usage")) and not any(map(any, deltas))


def _written(events: Iterable[Json]) -> Iterator[str]:
    for event in events:
        for part in (event, *choices_in(event)):
            written = part.get("delta") or part.get("message")
            yield from map(as_text, written.values() if isinstance(written, dict) else [written])


def is_last(event: Json) -> bool:
    return event.get("type") in _LAST_EVENTS or any(
        c.get("finish_reason") for c in choices_in(event)
    )


def choices_in(event: Json) -> list[Json]:
    return objects_in(event.get("choices"))


def _object(content: bytes) -> Json:
    with suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(content), dict):
            return value
    return {}


def objects_in(value: object) -> list[Json]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def object_at(parent: Json, key: str) -> Json:
    return value if isinstance(value := parent.get(key), dict) else {}


def _count(usage: Json, *keys: str) -> int:
    return next((int(usage[key]) for key in keys if isinstance(usage.get(key), int | float)), 0)
