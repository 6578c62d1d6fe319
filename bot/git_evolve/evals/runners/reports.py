"""Reading the JSON that tools and agents report, and cutting a trajectory down for its reader."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from pydantic import AliasPath, BaseModel, ConfigDict, Field, ValidationError


class Reported(BaseModel):
    """A part of a tool's output. Keys that are not named are ignored."""

    model_config = ConfigDict(coerce_numbers_to_str=True, defer_build=True)


def at(*path: str, default: Any = None) -> Any:
    """A field of a `Reported` whose value lies under these nested keys."""
    return Field(default, validation_alias=AliasPath(*path))


def total(amounts: Iterable[float | None]) -> float | None:
    known = [amount for amount in amounts if amount is not None]
    return sum(known) if known else None


class _ToolCall(Reported):
    function_name: str = ""
    arguments: Any = None


class _Output(Reported):
    content: Any = None


class _Step(Reported):
    source: str = ""
    message: Any = None
    reasoning_content: str | None = None
    tool_calls: tuple[_ToolCall, ...] | None = None
    results: tuple[_Output, ...] = at("observation", "results", default=())
    prompt_tokens: float | None = at("metrics", "prompt_tokens")
    completion_tokens: float | None = at("metrics", "completion_tokens")
    usd: float | None = at("metrics", "cost_usd")
    is_copied_context: bool | None = None


class Trajectory(Reported):
    """Reads an agent's steps and cost from the Agent Trajectory Interchange Format, ATIF."""

    steps: tuple[_Step, ...] = ()
    prompt_tokens: float | None = at("final_metrics", "total_prompt_tokens")
    completion_tokens: float | None = at("final_metrics", "total_completion_tokens")
    total_usd: float | None = at("final_metrics", "total_cost_usd")
    subagent_trajectories: "tuple[Trajectory, ...] | None" = None

    @property
    def tokens(self) -> float | None:
        counts = (n for s in self._own_steps for n in (s.prompt_tokens, s.completion_tokens))
        return total([self.prompt_tokens, self.completion_tokens]) or total(counts)

    @property
    def usd(self) -> float | None:
        return total(s.usd for s in self._own_steps) if self.total_usd is None else self.total_usd

    @property
    def _own_steps(self) -> list[_Step]:
        return [step for step in self.steps if not step.is_copied_context]

    def readable(self) -> list[dict[str, Any]]:
        turns = [
            turn(
                step.source,
                step.message,
                reasoning=step.reasoning_content,
                calls=[{c.function_name: c.arguments} for c in step.tool_calls or ()],
                results=[text_of(output.content) for output in step.results],
            )
            for step in self._own_steps
        ]
        return turns + [{"subagent": each.readable()} for each in self.subagent_trajectories or ()]


class _MiniMessage(Reported):
    role: str = ""
    content: Any = None
    actions: tuple[dict[str, Any], ...] = at("extra", "actions", default=())
    tokens: float | None = at("extra", "response", "usage", "total_tokens")


class _MiniInfo(Reported):
    exit_status: str = ""
    usd: float | None = at("model_stats", "instance_cost")


class MiniTrajectory(Reported):
    """Reads an agent's steps and cost from the file that mini-swe-agent saves."""

    info: _MiniInfo
    messages: tuple[_MiniMessage, ...] = ()

    @property
    def tokens(self) -> float | None:
        return total(message.tokens for message in self.messages)

    @property
    def usd(self) -> float | None:
        return self.info.usd

    def readable(self) -> list[dict[str, Any]]:
        return [
            turn(message.role, message.content, calls=[a.get("command") for a in message.actions])
            for message in self.messages
        ]


def read_trajectory(text: str) -> Trajectory | MiniTrajectory | None:
    """Parses either format. Returns None for the partial file that a killed agent may leave."""
    for kind in (MiniTrajectory, Trajectory):
        with suppress(ValidationError):
            return kind.model_validate_json(text)
    return None


def turn(role: str, content: Any, **more: Any) -> dict[str, Any]:
    return {k: v for k, v in {"role": role, "text": text_of(content), **more}.items() if v}


def text_of(content: Any) -> str:
    """Returns the text of a message, which may be a list of parts. An image is only named."""
    if isinstance(content, list):
        return "\n".join(map(text_of, content))
    if isinstance(content, dict):
        return str(content.get("text") or content.get("reasoning") or f"[{content.get('type')}]")
    return "" if content is None else str(content)
