"""Asking a model: within the budget, with retries, and never paying twice for one answer."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from pydantic import BaseModel, ValidationError

from git_evolve.config import models
from git_evolve.errors import ConfigError, OutageError
from git_evolve.events import Spent
from git_evolve.llm.reply import Reply, TransientError, Unusable
from git_evolve.progress import Progress
from git_evolve.records import Account, Spend, digest
from git_evolve.redaction import map_strings, redact, redact_secrets
from git_evolve.store.locks import write_whole
from git_evolve.trials.ledger import Ledger
from git_evolve.trials.pricing import Usage, price_of

if TYPE_CHECKING:
    from git_evolve.llm.transport import Transport

Message = dict[str, Any]
AnswerT = TypeVar("AnswerT", bound=BaseModel)

_CACHED = {"cache_control": {"type": "ephemeral"}}
_LONGEST_WAIT_SECONDS = 120
_PAUSES = 5
_HIDDEN_TOKENS = 1000
"""Allowance for the instructions that the API adds for tools and schemas."""


def tagged(name: str, content: object, **attributes: object) -> str:
    """A part of a prompt. The content cannot close its tag, and holds no secret."""
    text = content if isinstance(content, str) else json.dumps(content, ensure_ascii=False)
    opening = " ".join([name, *(f"{key}={json.dumps(v)}" for key, v in attributes.items())])
    body = redact_secrets(text).replace(f"</{name}>", f"<\\/{name}>")
    return f"<{opening}>\n{body}\n</{name}>"


def require_price(model: models.Model, ledger: Ledger) -> None:
    if ledger.caps_dollars and price_of(model, Usage(1)) is None:
        raise ConfigError(
            f"evolve.yaml: budget.usd: cannot be enforced, because {model.name} has no "
            f"known price. Give one in dollars per million tokens: "
            f"model: {{name: {model.name}, price: {{input: 2, output: 10}}}}"
        )


@dataclass(frozen=True)
class Purpose:
    """What a model call is for, so that its cost goes to the right account and candidate."""

    account: Account
    candidate: int | None = None
    attempt: int = 0


@dataclass
class Model:
    """Asks a language model, within the budget and with retries."""

    settings: models.Model
    ledger: Ledger
    progress: Progress
    replies: Path | None = None
    """Keeps replies until their round is journalled, so that a resumed step replays them."""

    def __post_init__(self) -> None:
        require_price(self.settings, self.ledger)

    def ask(
        self,
        purpose: Purpose,
        system: str,
        messages: Sequence[Message],
        *,
        tools: Sequence[Mapping[str, Any]] = (),
        answer_schema: Mapping[str, Any] | None = None,
    ) -> Reply:
        paused: list[dict[str, Any]] = []
        for _ in range(_PAUSES):
            turns = [*messages, {"role": "assistant", "content": paused}] if paused else messages
            reply = self._replay_or_send(
                purpose, self._request(system, turns, tools, answer_schema)
            )
            paused = [*paused, *reply.content]
            if reply.stop_reason != "pause_turn":
                break
        return Reply(reply.stop_reason, paused, reply.refusal_category)

    def ask_for(
        self, answer: type[AnswerT], purpose: Purpose, system: str, question: str
    ) -> AnswerT | Unusable:
        messages = [user_turn(question)]
        reply = self.ask(purpose, system, messages, answer_schema=answer.model_json_schema())
        if reply.fault:
            return reply.fault
        try:
            # A server that ignores the schema may wrap the object in a code fence.
            data = json.loads(re.sub(r"\A```\w*|```\Z", "", reply.text))
            return answer.model_validate(map_strings(data, redact))
        except (ValueError, ValidationError):
            return Unusable("unreadable", "the reply was not the JSON that was asked for")

    def _request(
        self,
        system: str,
        messages: Sequence[Message],
        tools: Sequence[Mapping[str, Any]],
        answer_schema: Mapping[str, Any] | None,
    ) -> dict[str, Any]:
        settings = self.settings
        output: dict[str, Any] = {"effort": settings.effort} if settings.effort else {}
        if answer_schema:
            output["format"] = {"type": "json_schema", "schema": answer_schema}
        request = {
            "model": settings.name,
            "max_tokens": settings.max_tokens,
            "system": [{"type": "text", "text": system, **_CACHED}],
            # Only a conversation is read again; caching a single question would cost extra.
            "messages": _cached_to_the_end(messages) if tools else list(messages),
            "tools": list(tools),
            "output_config": output,
        }
        return {key: value for key, value in request.items() if value}

    def _replay_or_send(self, purpose: Purpose, request: dict[str, Any]) -> Reply:
        saved = self.replies and self.replies / f"{digest(asdict(purpose), request)}.json"
        if saved and saved.exists():
            return Reply(**json.loads(saved.read_bytes()))
        reply = self._send(purpose, request)
        if saved:
            saved.parent.mkdir(exist_ok=True)
            write_whole(saved, json.dumps(asdict(reply)).encode())
        return reply

    def _send(self, purpose: Purpose, request: dict[str, Any]) -> Reply:
        settings, ledger = self.settings, self.ledger

        def book(usage: Usage) -> None:
            spend = Spend.of(price_of(settings, usage), tokens=usage.total)
            ledger.book(Spent(purpose.account, spend, purpose.candidate))
            self.progress.show_spend(ledger.spent)

        attempt = 0
        while True:
            ledger.require_usd(self._ceiling(request), f"the {purpose.account}'s next model call")
            try:
                seconds = min(settings.timeout_seconds, ledger.seconds_left)
                return self._transport.send(request, seconds, book, ledger.meanwhile)
            except TransientError as error:
                ledger.check_clock()
                if attempt == settings.retries or error.retry_after_seconds > _LONGEST_WAIT_SECONDS:
                    raise OutageError(
                        f"{settings.name} is not answering: {error}. "
                        "Nothing is lost; the same command carries on later."
                    ) from None
                self.progress.warn(f"{settings.name}: {error}; trying again.")
                backoff = min(settings.backoff_seconds * 2**attempt, _LONGEST_WAIT_SECONDS)
                ledger.wait(max(backoff, error.retry_after_seconds))
                attempt += 1

    def _ceiling(self, request: Mapping[str, Any]) -> float:
        """The most that a request can cost: no token is shorter than a byte."""
        if not self.ledger.caps_dollars:
            return 0
        size = len(json.dumps(request, ensure_ascii=False).encode(errors="replace"))
        usage = Usage(cache_write=size + _HIDDEN_TOKENS, output=self.settings.max_tokens)
        return price_of(self.settings, usage) or 0

    @cached_property
    def _transport(self) -> "Transport":
        from git_evolve.llm.transport import Transport

        return Transport(self.settings)


def user_turn(*texts: str) -> Message:
    return {"role": "user", "content": [{"type": "text", "text": text} for text in texts]}


def _cached_to_the_end(messages: Sequence[Message]) -> list[Message]:
    """Marks the first block, which a round's drafts share, and the user's last."""
    marked: list[Message] = json.loads(json.dumps(messages))
    asked = [message for message in marked if message["role"] == "user"]
    asked[0]["content"][0] |= _CACHED
    asked[-1]["content"][-1] |= _CACHED
    return marked
