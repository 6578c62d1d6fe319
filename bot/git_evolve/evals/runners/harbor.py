"""Harbor, and through it Terminal-Bench, SWE-bench and the other datasets of its registry."""

import glob
import re
import tomllib
from collections.abc import Sequence
from datetime import datetime
from pathlib import PurePosixPath
from typing import Any

from git_evolve.config.paths import as_shell, values_of
from git_evolve.config.programs import Runner
from git_evolve.errors import ConfigError
from git_evolve.evals.outages import signs
from git_evolve.evals.protocol import SIGN, Request
from git_evolve.evals.runners.reports import Reported, at, read_trajectory, total
from git_evolve.evals.runners.scripted import (
    SCRATCH,
    Call,
    Results,
    ScriptedTool,
    Transcript,
    shims,
)
from git_evolve.project.suite import Listing

_QUIET = {"HARBOR_TELEMETRY": "0"}
_PICKING = ("-i", "--include-task-name", "-x", "--exclude-task-name", "-l", "--n-tasks")
_REGISTRY_FLAGS = ("--registry-path", "--registry-url", "--repo")
_TASK_FILES = ("task.toml", "instruction.md", "steps/*/instruction.md")


class _Exception(Reported):
    exception_type: str
    exception_message: str = ""
    exception_traceback: str = ""

    def __str__(self) -> str:
        return f"{self.exception_type}: {self.exception_message}"


class _Step(Reported):
    started_at: datetime | None = at("agent_execution", "started_at")
    finished_at: datetime | None = at("agent_execution", "finished_at")
    input_tokens: float | None = at("agent_result", "n_input_tokens")
    output_tokens: float | None = at("agent_result", "n_output_tokens")
    usd: float | None = at("agent_result", "cost_usd")
    exception_info: _Exception | None = None

    @property
    def seconds(self) -> float | None:
        start, end = self.started_at, self.finished_at
        return end.timestamp() - start.timestamp() if start and end else None


class _Trial(_Step):
    rewards: dict[str, float | None] | None = at("verifier_result", "rewards")
    reward_valid: bool = True
    step_results: tuple[_Step, ...] | None = None


class _Ended(Reported):
    id: str
    result: _Trial
    trajectories: tuple[str, ...] = ()
    verifier_output: str = ""


class Harbor(ScriptedTool):
    """Runs tasks through Harbor, which offers Terminal-Bench, SWE-bench and other datasets."""

    def __init__(self, runner: Runner, is_graded: bool) -> None:
        super().__init__(runner, is_graded)
        self._folders = values_of(runner.command, "-p", "--path")
        self._datasets = values_of(runner.command, "-d", "--dataset")
        if values_of(runner.command, *_PICKING) or len(self._folders + self._datasets) != 1:
            raise ConfigError(
                "evolve.yaml: runner.command: give Harbor one -p or -d, and none of -i, -x and -l. "
                "To use some of its tasks, list their ids in a task file."
            )

    def call(self, requests: Sequence[Request]) -> Call:
        # A task of a package is known to the filter as org/name.
        names = (f"{org}{glob.escape(r.task.id)}" for r in requests for org in ("", "*/"))
        return Call(
            self.runner.command,
            [
                *(f"--include-task-name={name}" for name in names),
                *("--n-attempts=1", "--max-retries=0", f"--jobs-dir={SCRATCH}/jobs", "-y", "-q"),
                "--plugin=git_evolve_harbor:Reporter",
            ],
            env=_QUIET,
            files=shims("git_evolve_harbor.py"),
        )

    def streamed(self, record: Any) -> Results:
        ended = _Ended.model_validate(record)
        trial = ended.result
        trajectories = [*filter(None, map(read_trajectory, ended.trajectories))]
        steps = (trial, *(trial.step_results or ()))
        raised = [e for step in steps if (e := step.exception_info)]
        problem = "\n".join(map(str, raised))
        outages = filter(None, (signs.in_exception(str(e), e.exception_traceback) for e in raised))
        rewards = trial.rewards or {}
        name = self.runner.score or (next(iter(rewards)) if len(rewards) == 1 else "reward")
        tokens = total(n for step in steps for n in (step.input_tokens, step.output_tokens))
        usd = total(step.usd for step in steps)
        result: dict[str, Any] = {
            "tokens": tokens or total(each.tokens for each in trajectories),
            "usd": total(each.usd for each in trajectories) if usd is None else usd,
            "seconds": total(step.seconds for step in steps),
        }
        if not (trial.reward_valid and rewards):
            result["error"] = problem or "the verifier wrote no reward"
        elif name not in rewards:
            raise ValueError(f"gave the rewards {', '.join(rewards)}; name one in runner.score")
        else:
            said = ended.verifier_output if rewards[name] != 1 else ""
            result |= {
                "score": rewards[name],
                # Harbor grades any exception whose name it does not know.
                SIGN: next(outages, "") if rewards[name] != 1 else "",
                "feedback": f"{problem}\n{said}".strip(),
                "trace": [turn for each in trajectories for turn in each.readable()] or None,
                "metrics": {key: value for key, value in rewards.items() if key != name},
            }
        yield ended.id, result

    def listing(self) -> Call:
        if self._folders:
            roots = (self._folders[0], f"{self._folders[0]}/*")
            return Call(":", outputs=[f"{root}/{name}" for root in roots for name in _TASK_FILES])
        command = self.runner.command
        text = as_shell(command)
        registry = (f"{flag}={v}" for flag in _REGISTRY_FLAGS for v in values_of(command, flag))
        return Call(
            re.sub(r"""(harbor['"]?)\s+(?:run|jobs?)\s.*""", r"\1", text, count=1, flags=re.S),
            ["dataset", "download", self._datasets[0], f"--output-dir={SCRATCH}/all", *registry],
            env=_QUIET,
            outputs=[f"{SCRATCH}/all/*/*/{name}" for name in _TASK_FILES],
        )

    def listed(self, records: list[Any], transcript: Transcript) -> Listing:
        files = {PurePosixPath(path): text for path, text in transcript.files.items()}
        instructions: dict[PurePosixPath, list[str]] = {}
        for path in (path for path in files if path.name == "instruction.md"):
            folder = path.parents[2] if path.parent.parent.name == "steps" else path.parent
            instructions.setdefault(folder, []).append(files[path].strip())
        tasks = [
            {
                "id": path.parent.name,
                "instruction": "\n\n".join(instructions.get(path.parent, ())),
                **_labels(text),
            }
            for path, text in files.items()
            if path.name == "task.toml"
        ]
        return Listing(tasks)


def _labels(settings: str) -> dict[str, str]:
    metadata = tomllib.loads(settings).get("metadata", {})
    return {key: str(metadata[key]) for key in ("category", "difficulty") if key in metadata}
