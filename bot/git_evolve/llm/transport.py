"""What a provider's API is asked, and what each kind of refusal means for a run."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from git_evolve.budget.pricing import Usage
from git_evolve.config import programs
from git_evolve.errors import ConfigError, OutageError
from git_evolve.evals.outages.signs import is_lack_of_credit
from git_evolve.llm.reply import Reply, TransientError
from git_evolve.records import shorten
from git_evolve.redaction import redact

Message = dict[str, Any]
"""A turn as Anthropic's Messages API has it. Other transports translate it."""

_CREDENTIALS = {
    "anthropic": "Set ANTHROPIC_API_KEY.",
    "bedrock": "Set AWS credentials or AWS_BEARER_TOKEN_BEDROCK, and `region`.",
    "vertex": "Set Google application default credentials, `region` and `project`.",
    "openai": "Set OPENAI_API_KEY.",
}
_OVERFLOW = re.compile(
    r"(?:prompt|input) is too long|exceed_context_size|context_length_exceeded|"
    r"maximum context length|exceeds? the (?:\w+ )?context (?:size|window|limit)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Request:
    """One question to a model, in no provider's form."""

    system: str
    messages: Sequence[Message]
    tools: Sequence[Mapping[str, Any]] = ()
    """Each has a `name`, a `description` and an `input_schema`."""
    answer_schema: Mapping[str, Any] | None = None


Book = Callable[[Usage, float | None], None]
"""Gets the usage, and the price if the provider names one. A broken stream is billed too."""


class Transport(Protocol):
    """Sends one request through a provider's SDK, and turns its errors into ours."""

    def require_credentials(self) -> None: ...

    async def send(self, request: Request, book: Book) -> Reply: ...


class NoToolsError(ConfigError):
    """The server does not take tools."""


def refused(
    model: programs.Model, status: int, said: str, headers: Mapping[str, str] | None = None
) -> Reply:
    """Only a request that was too long has a reply, since that loses no more than one draft."""
    if status == 413 or (status != 429 and _OVERFLOW.search(said)):
        return Reply("model_context_window_exceeded")
    cannot_pay, said = status == 402 or is_lack_of_credit(said), shorten(redact(said), 500)
    if cannot_pay:
        raise OutageError(
            f"The account for {model.name} cannot pay ({said}). "
            "Add credit or raise its limit; the same command then carries on."
        )
    if status in (408, 409, 429, 499) or status >= 500:
        raise TransientError(said, _retry_after(headers or {}))
    fix = "Check the model's `name`, `base_url`, `max_tokens` and `effort` in evolve.yaml."
    if status in (401, 403):
        fix = _CREDENTIALS[model.provider]
    raise ConfigError(f"The request to {model.name} was refused ({said}). {fix}")


def no_credentials(model: programs.Model, error: Exception) -> ConfigError:
    cause = shorten(redact(str(error)).partition(". ")[0], 200)
    return ConfigError(f"No credentials for {model.name}: {cause}. {_CREDENTIALS[model.provider]}")


def _retry_after(headers: Mapping[str, str]) -> float:
    try:
        milliseconds = float(headers.get("retry-after-ms", 0))
        return milliseconds / 1000 or float(headers.get("retry-after", 0))
    except ValueError:
        return 0
