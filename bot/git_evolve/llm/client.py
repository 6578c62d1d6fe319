"""Asking a model: within the budget, with retries, and never paying twice for one answer."""

import asyncio
import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cached_property, partial
from importlib import resources
from typing import TYPE_CHECKING, Any, TypeVar

from pydantic import BaseModel

from git_evolve.budget.ledger import Ledger
from git_evolve.budget.pricing import Usage, ceiling_of, price_of, require_price
from git_evolve.config import programs
from git_evolve.errors import OutageError
from git_evolve.events import Spent
from git_evolve.llm.content_filter import ContentFilter
from git_evolve.llm.messages import Reply, Request, TransientError, Unusable, user_turn
from git_evolve.llm.saved_replies import SavedReplies
from git_evolve.progress import Progress
from git_evolve.records import Account, Spend, digest
from git_evolve.redaction import map_strings, redact, redact_secrets

if TYPE_CHECKING:
    from git_evolve.llm.transport import Transport

AnswerT = TypeVar("AnswerT", bound=BaseModel)
_Test = Callable[[Reply], bool]

_SHAPES_THE_REPLY = {"name", "provider", "base_url", "max_tokens", "effort"}
_LONGEST_WAIT_SECONDS = 120
_NOT_JSON = Unusable("unreadable", "the reply was not the JSON that was asked for")


def prompt(name: str) -> str:
    """A role's system prompt, from its file in `prompts/`."""
    return resources.files("git_evolve.llm").joinpath(f"prompts/{name}.md").read_text("utf-8")


def tagged(name: str, content: object, **attributes: object) -> str:
    """A part of a prompt. The content cannot close its tag, and holds no secret."""
    text = content if isinstance(content, str) else json.dumps(content, ensure_ascii=False)
    opening = " ".join([name, *(f"{key}={json.dumps(v)}" for key, v in attributes.items())])
    body = redact_secrets(text).replace(f"</{name}>", f"<\\/{name}>")
    return f"<{opening}>\n{body}\n</{name}>"


@dataclass(frozen=True)
class Purpose:
    """What a model call is for, so that its cost goes to the right account and candidate."""

    account: Account
    candidate: int | None = None
    attempt: int = 0


def _objects(text: str, question: str) -> Iterator[Any]:
    """The outermost JSON objects. One among other words may only be a quote of the question."""
    decoder, end = json.JSONDecoder(strict=False), 0
    for start in (opening.start() for opening in re.finditer(r"\{", text)):
        with suppress(ValueError):
            if start >= end:
                data, end = decoder.raw_decode(text, start)
                if text[start:end] == text or text[start:end] not in question:
                    yield data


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
        self._filter = ContentFilter(self.settings.name, self.progress.warn)

    async def ask(self, purpose: Purpose, request: Request, fits: _Test = bool) -> Reply:
        """A resumed step gets its saved replies, but asks again where an answer was of no use.

        A whole reply that `fits` also answers the same request later in the run.
        """
        send = partial(self._filter.send, request, partial(self._send, purpose))
        if (saved := self.replies) is None:
            return await send()
        shared = digest(self.settings.model_dump(include=_SHAPES_THE_REPLY), asdict(request))
        own = digest(shared, asdict(purpose))
        lasts = purpose.account != "proposer"  # each draft should be another idea
        reply = saved.find(own, is_lasting=False)
        if reply and (request.tools or (not reply.fault and fits(reply))):
            return reply
        if lasts and (reply := saved.find(shared, is_lasting=True)):
            return reply
        reply = await send()
        lasts = lasts and not reply.fault and fits(reply)
        saved.save(shared if lasts else own, reply, is_lasting=lasts)
        return reply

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
            found: list[AnswerT] = []
            for data in _objects(reply.text, question):
                with suppress(ValueError):
                    found.append(answer.model_validate(map_strings(data, clean), extra="ignore"))
            is_clear = found and all(each == found[0] for each in found)
            return reply.fault or (found[0] if is_clear else _NOT_JSON)

        request = Request(system, [user_turn(question)], answer_schema=answer.model_json_schema())
        return read(await self.ask(purpose, request, lambda reply: isinstance(read(reply), answer)))

    async def _send(self, purpose: Purpose, request: Request) -> Reply:
        settings, ledger = self.settings, self.ledger

        def book(usage: Usage, reported: float | None) -> None:
            usd = price_of(settings, usage) if reported is None else reported
            spend = Spend.of(usd, tokens=usage.total)
            ledger.book(Spent(purpose.account, spend, purpose.candidate))
            self.progress.show_spend(ledger.spent)

        attempt, ceiling = 0, ceiling_of(settings, asdict(request)) if ledger.caps_dollars else 0
        what = f"the {purpose.account}'s next model call"
        while True:
            try:
                async with ledger.holding(ceiling, what), ledger.deadline():
                    return await self._transport.send(request, book)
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

    @cached_property
    def _transport(self) -> "Transport":
        """pydantic-ai takes seconds to import."""
        from git_evolve.llm.transport import Transport

        return Transport(self.settings)
