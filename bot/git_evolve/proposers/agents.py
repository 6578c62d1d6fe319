"""Coding agents as proposers: how each is started, and what its output says of its spend."""

import shlex
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from git_evolve.budget.pricing import Usage, price_of, price_of_calls
from git_evolve.config import schema
from git_evolve.evals.runners.trajectories import MiniTrajectory, read_trajectory
from git_evolve.proposers.declaration import amount, objects_in

TRAJECTORY = "trajectory.json"


@dataclass(frozen=True)
class Bill:
    """What one call of a coding agent cost and how it ended, as read from its output."""

    usd: float | None = None
    tokens: float | None = None
    problem: str = ""
    is_cut_short: bool = False
    """It ran into a limit of turns or dollars."""


@dataclass(frozen=True)
class AgentCall:
    """The prompt, settings and dollar limit with which a coding agent is started once."""

    settings: schema.Proposer
    prompt: str
    folder: str
    """Where the agent may leave files that are not edits."""
    evidence: str
    usd: float | None
    """The most that it should spend."""

    def flag(self, name: str, value: object) -> list[str]:
        return [] if value is None else [name, str(value)]

    @property
    def model(self) -> str | None:
        return self.settings.model.name if self.settings.model else None


@dataclass(frozen=True)
class Preset:
    """How to start one supported coding agent, and how to read what it spent."""

    program: str
    env: tuple[str, ...]
    arguments: Callable[[AgentCall], list[str]]
    bill: Callable[[AgentCall, str, str], Bill]
    """From the agent's output, and its trajectory if it wrote one."""

    def command(self, call: AgentCall) -> str | list[str]:
        given, arguments = call.settings.command or [self.program], self.arguments(call)
        if isinstance(given, str):
            return f"{given.strip()} {shlex.join(arguments)}"
        return [*given, *arguments]


def _claude_arguments(call: AgentCall) -> list[str]:
    # Without --bare, it would run hooks and MCP servers that a harness's files name. With it, its
    # only other tool is Bash.
    return [
        *("--bare", "-p", "--output-format", "json", "--no-session-persistence"),
        *("--permission-mode", "acceptEdits", "--tools", "Read,Edit"),
        *("--add-dir", call.evidence),
        *call.flag("--max-turns", call.settings.max_turns),
        *call.flag("--max-budget-usd", call.usd),
        *call.flag("--model", call.model),
    ]


def _claude_bill(call: AgentCall, output: str, trajectory: str) -> Bill:
    *_, result = dict[str, Any](), *(each for each in objects_in(output) if "subtype" in each)
    # `usage` leaves out subagents.
    counts = ("inputTokens", "outputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")
    models = _mapping(result.get("modelUsage")).values()
    tokens = sum(amount(_mapping(usage).get(name)) or 0 for usage in models for name in counts)
    subtype = result.get("subtype", "it printed no result")
    failed = result.get("is_error") or subtype != "success"
    return Bill(
        amount(result.get("total_cost_usd")),
        tokens or None,
        str(result.get("result") or subtype) if failed else "",
        subtype in ("error_max_turns", "error_max_budget_usd"),
    )


def _codex_arguments(call: AgentCall) -> list[str]:
    return [
        *("exec", "--json", "--sandbox", "workspace-write", "--ephemeral"),
        *("--ignore-user-config", "--skip-git-repo-check"),
        *call.flag("--model", call.model),
        "-",
    ]


def _codex_bill(call: AgentCall, output: str, trajectory: str) -> Bill:
    """Codex reports tokens only, so its model's price gives the dollars."""
    events = list(objects_in(output))
    turns = [_mapping(e.get("usage")) for e in events if e.get("type") == "turn.completed"]
    if not turns:
        errors = (_mapping(e.get("error")) or e for e in reversed(events))
        return Bill(problem=str(next((e["message"] for e in errors if "message" in e), "no turn")))
    given, cached, written = (
        int(sum(amount(turn.get(name)) or 0 for turn in turns))
        for name in ("input_tokens", "cached_input_tokens", "output_tokens")
    )
    usage, model = Usage(max(given - cached, 0), written, cached), call.settings.model
    if model and model.price:
        return Bill(price_of(model, usage), usage.total)
    return Bill(price_of_calls("openai", model.name, usage) if model else None, usage.total)


def _mini_arguments(call: AgentCall) -> list[str]:
    return [
        *("--yolo", "--exit-immediately", "--output", f"{call.folder}/{TRAJECTORY}"),
        *("--config", "mini.yaml", "--config", f"agent.step_limit={call.settings.max_turns}"),
        # Its interactive agent answers a limit by asking for a higher one.
        *("--agent-class", "default"),
        *call.flag("--cost-limit", call.usd or 0),  # 0 lifts its own cap of $3
        *call.flag("--model", call.model),
        *("--task", call.prompt),
    ]


def _mini_bill(call: AgentCall, output: str, trajectory: str) -> Bill:
    saved = read_trajectory(trajectory)
    if not isinstance(saved, MiniTrajectory):
        return Bill(problem="it wrote no trajectory")
    status = saved.info.exit_status or "it was cut off"
    problem = "" if status == "Submitted" else status
    return Bill(amount(saved.usd), amount(saved.tokens), problem, status == "LimitsExceeded")


def _mapping(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


PRESETS = {
    "claude-code": Preset(
        "claude", ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL"), _claude_arguments, _claude_bill
    ),
    "codex": Preset("codex", ("CODEX_API_KEY",), _codex_arguments, _codex_bill),
    "mini-swe-agent": Preset("mini", ("MSWEA_CONFIGURED=true",), _mini_arguments, _mini_bill),
}
