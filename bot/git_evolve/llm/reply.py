"""A model's reply, apart from the SDK, which is slow to import."""

from dataclasses import dataclass, field
from typing import Any

from git_evolve.events import ProposalOutcome

_TOO_LONG = (
    "the conversation outgrew the model's context window; a small model does better with "
    "`tools: false`"
)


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
    """A model's answer as plain data, so that it can be stored and read without the SDK."""

    stop_reason: str
    content: list[dict[str, Any]] = field(default_factory=list)
    refusal_category: str = ""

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
        match self.stop_reason:
            case "max_tokens":
                return Unusable("truncated", "the reply was cut off; raise the model's max_tokens")
            case "model_context_window_exceeded":
                return Unusable("truncated", _TOO_LONG)
            case "refusal":
                category = f" ({self.refusal_category})" if self.refusal_category else ""
                return Unusable("refused", f"the model refused{category}")
            case "end_turn" | "stop_sequence" | "tool_use":
                has_content = self.text or self.tool_calls
                return None if has_content else Unusable("empty", "the reply was empty")
        return Unusable("unreadable", f"the reply stopped with {self.stop_reason}")
