"""Coding agents as proposers: how each is started and briefed, and what it says that it spent."""

import json
import math
import posixpath
import shlex
import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from string import Template
from typing import Any

from git_evolve.budget.pricing import Usage, price_of, price_of_calls
from git_evolve.config import schema
from git_evolve.evals.runners.trajectories import MiniTrajectory, read_trajectory
from git_evolve.llm.client import tagged
from git_evolve.llm.prompting import prompt
from git_evolve.project.drafts import DraftFolder
from git_evolve.proposers.brief import Brief, Proposal, ProposerTools
from git_evolve.proposers.command import CommandProposer
from git_evolve.proposers.declaration import amount, objects_in
from git_evolve.records import shorten
from git_evolve.redaction import redact

_BRIEF_FOLDER = "_evolve"
_UNDECLARED = {"edits": None}
"""What `edits.json` starts as, since an agent may be able to edit files but not create them."""
TRAJECTORY = "trajectory.json"


@dataclass
class CodingAgentProposer(CommandProposer):
    """Drafts edits by running a coding agent, such as Codex, on the harness files."""

    about: str = ""
    editable: tuple[str, ...] = ()

    async def propose(
        self, brief: Brief, folder: DraftFolder, run_tools: ProposerTools
    ) -> Proposal:
        preset = PRESETS[str(self.settings.agent)]
        brief_folder = folder.root / folder.start / _BRIEF_FOLDER
        evidence = run_tools.evidence().root
        seen_at = self.backend.evidence_mount or str(evidence)
        tools = Template(prompt("coding_agent")).substitute(desk=_BRIEF_FOLDER)
        parts = [prompt("proposer"), tools, prompt("evidence")]
        parts += [tagged("instructions", brief.instructions)] if brief.instructions else []
        call = AgentCall(self.settings, "\n".join(parts), _BRIEF_FOLDER, seen_at, self._cap())
        files = [posixpath.relpath(f"/{path}", f"/{folder.start}") for path in folder.files()]
        self._write_brief(brief, brief_folder, {"harness_files": files, "evidence": seen_at})
        env = [*preset.env, *self.settings.env]
        finished = await self._run(preset.command(call), env, folder, evidence, call.prompt)
        declaration, trajectory = (_read(brief_folder, name) for name in ("edits.json", TRAJECTORY))
        shutil.rmtree(brief_folder, ignore_errors=True)
        report = preset.report(call, finished.output, trajectory)
        self._book(brief.candidate, report.usd, report.tokens)
        problem = shorten(redact(report.problem), 500)
        # It declares last, so what it has declared is whole even if it then met a limit.
        reply = next(objects_in(declaration.lstrip()), None)
        if reply and reply != _UNDECLARED:
            return self._declared(reply, folder)
        if report.is_cut_short:
            return Proposal("unfinished", detail=f"it met its limit ({problem})")
        if finished.status != 0 or problem:
            return self._failed(f"{finished.ending} ({problem})", finished)
        return Proposal("unreadable", detail=f"it declared nothing in {_BRIEF_FOLDER}/edits.json")

    def _cap(self) -> float | None:
        usd = min(self.settings.usd_per_call or math.inf, self.ledger.usd_available)
        return None if usd == math.inf else max(round(usd, 4), 0.0001)

    def _write_brief(self, brief: Brief, brief_folder: Path, places: Mapping[str, object]) -> None:
        facts: dict[str, Any] = {
            "about_the_agent": self.about,
            "editable_paths": self.editable,
            **places,
        }
        facts |= brief.as_json()
        (brief_folder / "traces").mkdir(parents=True)
        files = {"brief.json": facts, "edits.json": _UNDECLARED}
        for kind in ("failures", "successes"):
            for number, example in enumerate(facts[kind], 1):
                files[name := f"traces/{kind}-{number}.json"] = example["trace"]
                example["trace"] = f"{_BRIEF_FOLDER}/{name}"
        for name, content in files.items():
            (brief_folder / name).write_text(
                json.dumps(content, indent=1, ensure_ascii=False), "utf-8"
            )


def _read(brief_folder: Path, name: str) -> str:
    """Reads a file that the agent wrote, but not through a link, which could leave the sandbox."""
    path = brief_folder / name
    is_plain = path.is_file() and not path.is_symlink() and not brief_folder.is_symlink()
    return path.read_text("utf-8-sig", "replace") if is_plain else ""


@dataclass(frozen=True)
class AgentReport:
    """What one call of a coding agent cost and how it ended, as read from its output."""

    usd: float | None = None
    tokens: float | None = None
    problem: str = ""
    is_cut_short: bool = False
    """Whether it ran into a limit on turns or dollars."""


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
    report: Callable[[AgentCall, str, str], AgentReport]
    """Reads the cost and the ending from the agent's output, and from its trajectory if any."""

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


def _claude_report(call: AgentCall, output: str, trajectory: str) -> AgentReport:
    *_, result = dict[str, Any](), *(each for each in objects_in(output) if "subtype" in each)
    # `usage` leaves out subagents.
    counts = ("inputTokens", "outputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")
    models = _mapping(result.get("modelUsage")).values()
    tokens = sum(amount(_mapping(usage).get(name)) or 0 for usage in models for name in counts)
    subtype = result.get("subtype", "it printed no result")
    failed = result.get("is_error") or subtype != "success"
    return AgentReport(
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
    if model and model.price:
        return AgentReport(price_of(model, usage), usage.total)
    return AgentReport(price_of_calls("openai", model.name, usage) if model else None, usage.total)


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


def _mini_report(call: AgentCall, output: str, trajectory: str) -> AgentReport:
    saved = read_trajectory(trajectory)
    if not isinstance(saved, MiniTrajectory):
        return AgentReport(problem="it wrote no trajectory")
    status = saved.info.exit_status or "it was cut off"
    problem = "" if status == "Submitted" else status
    return AgentReport(amount(saved.usd), amount(saved.tokens), problem, status == "LimitsExceeded")


def _mapping(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


PRESETS = {
    "claude-code": Preset(
        "claude", ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL"), _claude_arguments, _claude_report
    ),
    "codex": Preset("codex", ("CODEX_API_KEY",), _codex_arguments, _codex_report),
    "mini-swe-agent": Preset("mini", ("MSWEA_CONFIGURED=true",), _mini_arguments, _mini_report),
}
