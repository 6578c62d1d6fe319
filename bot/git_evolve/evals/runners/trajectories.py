"""Agents' trajectories, cut down to what a reader needs."""

from contextlib import suppress
from typing import Any

from pydantic import ValidationError

from git_evolve.evals.runners.scripted import Reported, total


class _ToolCall(Reported):
    function_name: str = ""
    arguments: Any = None


class _Output(Reported):
    content: Any = None


class _Observation(Reported):
    results: tuple[_Output, ...] = ()


class _Usage(Reported):
    prompt_tokens: float | None = None
    completion_tokens: float | None = None
    cost_usd: float | None = None


class _Totals(Reported):
    total_prompt_tokens: float | None = None
    total_completion_tokens: float | None = None
    total_cost_usd: float | None = None


class _Step(Reported):
    source: str = ""
    message: Any = None
    reasoning_content: str | None = None
    tool_calls: tuple[_ToolCall, ...] | None = None
    observation: _Observation | None = None
    metrics: _Usage | None = None
    is_copied_context: bool | None = None


class Trajectory(Reported):
    """Reads an agent's steps and cost from the Agent Trajectory Interchange Format, ATIF."""

    steps: tuple[_Step, ...] = ()
    final_metrics: _Totals | None = None
    subagent_trajectories: "tuple[Trajectory, ...] | None" = None

    @property
    def tokens(self) -> float | None:
        final = self.final_metrics or _Totals()
        counts = (n for u in self._usage for n in (u.prompt_tokens, u.completion_tokens))
        return total([final.total_prompt_tokens, final.total_completion_tokens]) or total(counts)

    @property
    def usd(self) -> float | None:
        final = (self.final_metrics or _Totals()).total_cost_usd
        return total(usage.cost_usd for usage in self._usage) if final is None else final

    @property
    def _usage(self) -> list[_Usage]:
        return [step.metrics for step in self.steps if step.metrics and not step.is_copied_context]

    def readable(self) -> list[dict[str, Any]]:
        turns = [
            turn(
                step.source,
                step.message,
                reasoning=step.reasoning_content,
                calls=[{c.function_name: c.arguments} for c in step.tool_calls or ()],
                results=[text_of(o.content) for o in (step.observation or _Observation()).results],
            )
            for step in self.steps
            if not step.is_copied_context
        ]
        return turns + [{"subagent": each.readable()} for each in self.subagent_trajectories or ()]


class _MiniUsage(Reported):
    total_tokens: float | None = None


class _MiniResponse(Reported):
    usage: _MiniUsage | None = None


class _MiniExtra(Reported):
    actions: tuple[dict[str, Any], ...] = ()
    response: _MiniResponse | str | None = None


class _MiniMessage(Reported):
    role: str = ""
    content: Any = None
    extra: _MiniExtra = _MiniExtra()


class _MiniStats(Reported):
    instance_cost: float | None = None


class _MiniInfo(Reported):
    exit_status: str = ""
    model_stats: _MiniStats = _MiniStats()


class MiniTrajectory(Reported):
    """Reads an agent's steps and cost from the file that mini-swe-agent saves."""

    info: _MiniInfo
    messages: tuple[_MiniMessage, ...] = ()

    @property
    def tokens(self) -> float | None:
        replies = (message.extra.response for message in self.messages)
        return total(
            r.usage.total_tokens for r in replies if isinstance(r, _MiniResponse) and r.usage
        )

    @property
    def usd(self) -> float | None:
        return self.info.model_stats.instance_cost

    def readable(self) -> list[dict[str, Any]]:
        return [
            turn(
                message.role,
                message.content,
                calls=[a.get("command") for a in message.extra.actions],
            )
            for message in self.messages
        ]


def read_trajectory(text: str) -> Trajectory | MiniTrajectory | None:
    """None for half of one, which an agent that was cut off may leave."""
    for kind in (MiniTrajectory, Trajectory):
        with suppress(ValidationError):
            return kind.model_validate_json(text)
    return None


def turn(role: str, content: Any, **more: Any) -> dict[str, Any]:
    return {k: v for k, v in {"role": role, "text": text_of(content), **more}.items() if v}


def text_of(content: Any) -> str:
    """A message is text or a list of parts. An image is only named."""
    if isinstance(content, list):
        return "\n".join(map(text_of, content))
    if isinstance(content, dict):
        return str(content.get("text") or content.get("reasoning") or f"[{content.get('type')}]")
    return "" if content is None else str(content)
