"""Requests and replies as plain data. They are saved in this form, and read without any SDK."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from git_evolve.events import ProposalOutcome

Message = dict[str, Any]
"""A turn, with the `text`, `thinking`, `tool_use` and `tool_result` blocks of Anthropic's API."""

OUTGROWN = "model_context_window_exceeded"
TOO_LONG = "the request outgrew the model's context window; enlarge that, or set `tools: false`"


@dataclass(frozen=True)
class Request:
    """One question to a model, in no provider's form."""

    system: str
    messages: Sequence[Message]
    tools: Sequence[Mapping[str, Any]] = ()
    """Each has a `name`, a `description` and an `input_schema`."""
    answer_schema: Mapping[str, Any] | None = None


def user_turn(*texts: str) -> Message:
    return {"role": "user", "content": [{"type": "text", "text": text} for text in texts]}


class TransientError(Exception):
    """A failed request that is worth sending again."""

    def __init__(self, message: str, retry_after_seconds: float = 0) -> None:
        super().__init__(message)
        self.retry_after_seconds = retry_after_seconds


@dataclass(frozen=True)
class Unusable:
    """Why a model's reply cannot be used, such as a refusal or being cut off."""

    outcome: ProposalOutcome
    detail: str


@dataclass(frozen=True)
class Reply:
    """A model's answer, or the server's reason for turning down this one request."""

    stop_reason: str
    content: list[dict[str, Any]] = field(default_factory=list)
    refusal_category: str = ""
    """The kind of the model's refusal, or the words of the server's."""

    @property
    def text(self) -> str:
        return "".join(block["text"] for block in self.content if block["type"] == "text").strip()

    @property
    def tool_calls(self) -> list[dict[str, Any]]:
        """Only those of a reply that stopped to have them run: any other may be half written."""
        calls = [block for block in self.content if block["type"] == "tool_use"]
        return calls if self.stop_reason == "tool_use" else []

    @property
    def fault(self) -> Unusable | None:
        why = f" ({self.refusal_category})" if self.refusal_category else ""
        match self.stop_reason:
            case "max_tokens":
                return Unusable("truncated", "the reply was cut off; raise the model's max_tokens")
            case "model_context_window_exceeded":
                return Unusable("truncated", TOO_LONG)
            case "refusal":
                return Unusable("refused", f"the model refused{why}")
            case "filtered":
                return Unusable("refused", f"the provider's content filter refused{why}")
            case "no_tools":
                return Unusable("unfinished", f"its server takes no tools{why}")
            case "rejected":
                fix = "Check the model's `name`, `base_url`, `max_tokens` and `effort`"
                return Unusable("failed", f"the request was refused{why}. {fix} in evolve.yaml")
            case "end_turn" | "stop_sequence" | "pause_turn" | "tool_use":
                has_content = self.text or self.tool_calls
                return None if has_content else Unusable("empty", "the reply was empty")
        return Unusable("unreadable", f"the reply stopped with {self.stop_reason}")
