"""How each coding agent is started, as a proposer or on a task, and how its output is read."""

import shlex
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from git_evolve.budget.pricing import Usage, price_of, price_of_calls
from git_evolve.config.programs import AGENT_PROGRAMS, Runner
from git_evolve.config.schema import Proposer
from git_evolve.evals.runners.reports import MiniTrajectory, read_trajectory, text_of
from git_evolve.records.values import amount, objects_in


@dataclass(frozen=True)
class AgentReport:
    """What one call of a coding agent cost and how it ended, as read from its output."""

    usd: float | None = None
    tokens: float | None = None
    problem: str = ""
    is_cut_short: bool = False
    """Whether it ran into a limit on turns or dollars."""
    reply: str = ""
    trace: Any = None


@dataclass(frozen=True)
class AgentCall:
    """The prompt, settings and limits with which a coding agent is started once."""

    settings: Proposer | Runner
    prompt: str
    trajectory: str
    """The file in which the agent may save its steps."""
    is_confined: bool
    evidence: str | None = None
    """The folder that a proposer reads. An agent that works on a task has none."""
    usd: float | None = None
    """The most that it should spend."""

    def flag(self, name: str, value: object) -> list[str]:
        return [] if value is None else [name, str(value)]

    @property
    def model(self) -> str | None:
        return self.settings.model.name if self.settings.model else None


@dataclass(frozen=True)
class Preset:
    """How to start one supported coding agent, and how to read what it spent."""

    env: tuple[str, ...]
    arguments: Callable[[AgentCall], list[str]]
    report: Callable[[AgentCall, str, str], AgentReport]
    """Reads the cost and the ending from the agent's output, and from its trajectory if any."""
    loads: tuple[str, ...] = ()
    """The instruction file and the folders of skills that it finds by itself."""
    read_only: tuple[str, ...] = ()
    """The names of folders in which it edits nothing."""
    on_a_task: str = "{}"
    """The shell command around its own when it works on a task."""

    def command(self, call: AgentCall) -> str | list[str]:
        given = call.settings.command or [AGENT_PROGRAMS[str(call.settings.agent)]]
        if isinstance(given, str):
            return f"{given.strip()} {shlex.join(self.arguments(call))}"
        return [*given, *self.arguments(call)]


def _claude_arguments(call: AgentCall) -> list[str]:
    if call.evidence:
        # Without --bare, it would run hooks and MCP servers that a harness's files name. With it,
        # its only other tool is Bash.
        mode, tools = ["--bare"], ["--tools", "Read,Edit", "--add-dir", call.evidence]
    else:
        # With --bare, it would load neither CLAUDE.md nor skills. The web may hold the solution.
        mode = ["--setting-sources", "project"]
        tools = ["--allowedTools", "Bash,Skill", "--disallowedTools", "WebSearch,WebFetch"]
    return [
        *(*mode, "-p", "--output-format", "json", "--no-session-persistence"),
        *("--permission-mode", "acceptEdits", *tools),
        *call.flag("--max-turns", call.settings.max_turns),
        *call.flag("--max-budget-usd", call.usd),
        *call.flag("--model", call.model),
    ]


def _claude_report(call: AgentCall, output: str, trajectory: str) -> AgentReport:
    *_, result = dict[str, Any](), *(each for each in objects_in(output) if "subtype" in each)
    # `usage` leaves out subagents.
    counts = ("inputTokens", "outputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")
    models = _mapping(result.get("modelUsage")).values()
    tokens = sum(amount(_mapping(usage).get(name)) or 0 for usage in models for name in counts)
    subtype, reply = result.get("subtype", "it printed no result"), str(result.get("result") or "")
    failed = result.get("is_error") or subtype != "success"
    return AgentReport(
        amount(result.get("total_cost_usd")),
        tokens or None,
        reply or str(subtype) if failed else "",
        subtype in ("error_max_turns", "error_max_budget_usd"),
        reply,
    )


def _codex_arguments(call: AgentCall) -> list[str]:
    # Its own sandbox needs namespaces and mounts, which both Docker and Landlock refuse.
    sandbox = "danger-full-access" if call.is_confined else "workspace-write"
    return [
        *("exec", "--json", "--sandbox", sandbox, "--ephemeral"),
        *("--ignore-user-config", "--skip-git-repo-check"),
        *call.flag("--config", None if call.evidence else "web_search=disabled"),
        *call.flag("--model", call.model),
        "-",
    ]


def _codex_report(call: AgentCall, output: str, trajectory: str) -> AgentReport:
    """Codex reports tokens only, so its model's price gives the dollars."""
    events = list(objects_in(output))
    turns = [_mapping(e.get("usage")) for e in events if e.get("type") == "turn.completed"]
    if not turns:
        errors = (_mapping(e.get("error")) or e for e in reversed(events))
        return AgentReport(
            problem=str(next((e["message"] for e in errors if "message" in e), "no turn"))
        )
    given, cached, written = (
        int(sum(amount(turn.get(name)) or 0 for turn in turns))
        for name in ("input_tokens", "cached_input_tokens", "output_tokens")
    )
    usage, model = Usage(max(given - cached, 0), written, cached), call.settings.model
    usd = None
    if model:
        usd = price_of(model, usage) if model.price else price_of_calls("openai", model.name, usage)
    steps = [_mapping(e.get("item")) for e in events if e.get("type") == "item.completed"]
    *_, reply = "", *(step.get("text") for step in steps if step.get("type") == "agent_message")
    return AgentReport(usd, usage.total, reply=text_of(reply), trace=steps)


def _mini_arguments(call: AgentCall) -> list[str]:
    return [
        *("--yolo", "--exit-immediately", "--output", call.trajectory),
        *("--config", "mini.yaml", "--config", f"agent.step_limit={call.settings.max_turns}"),
        # Its interactive agent answers a limit by asking for a higher one.
        *("--agent-class", "default"),
        *call.flag("--cost-limit", call.usd or 0),  # 0 lifts its own cap of $3
        *call.flag("--model", call.model),
        *("--task", call.prompt),
    ]


def _mini_report(call: AgentCall, output: str, trajectory: str) -> AgentReport:
    saved = read_trajectory(trajectory)
    if not isinstance(saved, MiniTrajectory):
        return AgentReport(problem="it wrote no trajectory")
    status = saved.info.exit_status or "it was cut off"
    *_, reply = "", *(m.content for m in saved.messages if m.role == "assistant" and m.content)
    return AgentReport(
        amount(saved.usd),
        amount(saved.tokens),
        "" if status == "Submitted" else status,
        status == "LimitsExceeded",
        text_of(reply),
        saved.readable(),
    )


def _mapping(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


PRESETS = {
    "claude-code": Preset(
        ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL"),
        _claude_arguments,
        _claude_report,
        loads=("CLAUDE.md", ".claude/skills"),
        read_only=(".claude",),
    ),
    "codex": Preset(
        ("CODEX_API_KEY",),
        _codex_arguments,
        _codex_report,
        loads=("AGENTS.md", ".agents/skills", ".codex/skills"),
        read_only=(".codex", ".agents"),
        # It no longer reads the variable that leads to the gateway.
        on_a_task='{} ${{OPENAI_BASE_URL:+--config openai_base_url="$OPENAI_BASE_URL"}}',
    ),
    "mini-swe-agent": Preset(
        ("MSWEA_CONFIGURED=true",),
        _mini_arguments,
        _mini_report,
        # It would otherwise download prices, and stop at a model that has none.
        on_a_task="export MSWEA_CONFIGURED=true MSWEA_COST_TRACKING=ignore_errors "
        "LITELLM_LOCAL_MODEL_COST_MAP=True LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS=True; {}",
    ),
}
