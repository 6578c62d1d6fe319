"""Asking a model: within the budget, with retries, and never paying twice for one answer."""

import asyncio
import json
import re
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from git_evolve.budget.ledger import Ledger
from git_evolve.budget.pricing import Usage, price_of
from git_evolve.config import programs
from git_evolve.errors import ConfigError, OutageError
from git_evolve.events import Spent
from git_evolve.llm.reply import Reply, TransientError, Unusable
from git_evolve.llm.saved_replies import SavedReplies
from git_evolve.llm.transport import Book, Message, Request, Transport
from git_evolve.progress import Progress
from git_evolve.records import Account, Spend, digest
from git_evolve.redaction import map_strings, redact, redact_secrets

AnswerT = TypeVar("AnswerT", bound=BaseModel)

_SHAPES_THE_REPLY = {"name", "provider", "base_url", "max_tokens", "effort"}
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


def require_price(model: programs.Model, ledger: Ledger) -> None:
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

    @property
    def wants_new_sample(self) -> bool:
        """Each draft should be another idea, even from the same brief."""
        return self.account == "proposer"


def _is_whole(reply: Reply) -> bool:
    return reply.fault is None


@dataclass
class Model:
    """Asks a language model, within the budget and with retries."""

    settings: programs.Model
    ledger: Ledger
    progress: Progress
    replies: SavedReplies | None = None

    def __post_init__(self) -> None:
        require_price(self.settings, self.ledger)
        self.calls_tools = self.settings.tools
        """It turns false when the model, or its server, proves unable to."""
        self.has_called_a_tool = False
        self.fruitless_attempts = 0

    def require_credentials(self) -> None:
        """As far as that can be told without a request."""
        self._transport.require_credentials()

    async def ask(
        self, purpose: Purpose, request: Request, is_good: Callable[[Reply], bool] = _is_whole
    ) -> Reply:
        """A reply that `is_good` also answers the same request later in the run."""
        paused: list[dict[str, Any]] = []
        for _ in range(_PAUSES):
            begun = [{"role": "assistant", "content": paused}] if paused else []
            turns = [*request.messages, *begun]
            reply = await self._replay_or_send(purpose, replace(request, messages=turns), is_good)
            paused = [*paused, *reply.content]
            if reply.stop_reason != "pause_turn":
                break
        return Reply(reply.stop_reason, paused, reply.refusal_category)

    async def ask_for(
        self,
        answer: type[AnswerT],
        purpose: Purpose,
        system: str,
        question: str,
        *,
        clean: Callable[[str], str] = redact,
    ) -> AnswerT | Unusable:
        def read(reply: Reply) -> AnswerT | Unusable:
            if reply.fault:
                return reply.fault
            try:
                # A server that ignores the schema may wrap the object in a code fence.
                data = json.loads(re.sub(r"\A```\w*|```\Z", "", reply.text))
                return answer.model_validate(map_strings(data, clean))
            except (ValueError, ValidationError):
                return Unusable("unreadable", "the reply was not the JSON that was asked for")

        request = Request(system, [user_turn(question)], answer_schema=answer.model_json_schema())
        return read(await self.ask(purpose, request, lambda reply: isinstance(read(reply), answer)))

    async def _replay_or_send(
        self, purpose: Purpose, request: Request, is_good: Callable[[Reply], bool]
    ) -> Reply:
        """Any reply is kept for its own purpose, so that a step that is resumed replays it."""
        if (saved := self.replies) is None:
            return await self._send(purpose, request)
        shared = digest(self.settings.model_dump(include=_SHAPES_THE_REPLY), asdict(request))
        own, lasts = digest(shared, asdict(purpose)), not purpose.wants_new_sample
        reply = saved.find(own, is_lasting=False)
        if reply := reply or (saved.find(shared, is_lasting=True) if lasts else None):
            return reply
        reply = await self._send(purpose, request)
        lasts = lasts and is_good(reply)
        saved.save(shared if lasts else own, reply, is_lasting=lasts)
        return reply

    async def _send(self, purpose: Purpose, request: Request) -> Reply:
        settings, ledger = self.settings, self.ledger

        def book(usage: Usage, reported: float | None) -> None:
            usd = price_of(settings, usage) if settings.price or reported is None else reported
            spend = Spend.of(usd, tokens=usage.total)
            ledger.book(Spent(purpose.account, spend, purpose.candidate))
            self.progress.show_spend(ledger.spent)

        attempt, ceiling = 0, self._ceiling(request)
        what = f"the {purpose.account}'s next model call"
        while True:
            try:
                async with ledger.holding(ceiling, what), ledger.deadline():
                    return await self._send_once(request, book)
            except TransientError as error:
                ledger.check_clock()
                if attempt == settings.retries or error.retry_after_seconds > _LONGEST_WAIT_SECONDS:
                    raise OutageError(
                        f"{settings.name} is not answering: {error}. "
                        "Nothing is lost; the same command carries on later."
                    ) from None
                self.progress.warn(f"{settings.name}: {error}; trying again.")
                backoff = min(settings.backoff_seconds * 2**attempt, _LONGEST_WAIT_SECONDS)
                async with ledger.deadline():
                    await asyncio.sleep(max(backoff, error.retry_after_seconds))
                attempt += 1

    async def _send_once(self, request: Request, book: Book) -> Reply:
        transport = self._transport
        try:
            async with asyncio.timeout(self.settings.timeout_seconds):
                return await transport.send(request, book)
        except TimeoutError:
            raise TransientError("the reply took too long") from None

    def _ceiling(self, request: Request) -> float:
        """The most that a request can cost: no token is shorter than a byte."""
        if not self.ledger.caps_dollars:
            return 0
        size = len(json.dumps(asdict(request), ensure_ascii=False).encode(errors="replace"))
        usage = Usage(cache_write=size + _HIDDEN_TOKENS, output=self.settings.max_tokens)
        return price_of(self.settings, usage) or 0

    @cached_property
    def _transport(self) -> Transport:
        """Each SDK takes a second to import."""
        if self.settings.provider == "openai":
            from git_evolve.llm.openai_api import OpenAITransport

            return OpenAITransport(self.settings)
        from git_evolve.llm.anthropic_api import AnthropicTransport

        return AnthropicTransport(self.settings)


def user_turn(*texts: str) -> Message:
    return {"role": "user", "content": [{"type": "text", "text": text} for text in texts]}
