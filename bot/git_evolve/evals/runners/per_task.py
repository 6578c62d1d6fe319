"""One command for each task, scored by its exit status or by what it prints."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from git_evolve.config.paths import as_shell
from git_evolve.evals.backends.children import tail_of
from git_evolve.evals.outages import signs
from git_evolve.evals.protocol import SIGN, Failure, Request
from git_evolve.evals.runners.exchange import Result
from git_evolve.evals.runners.reports import MiniTrajectory, Trajectory, read_trajectory
from git_evolve.evals.runners.scripted import SCRATCH, Call, Results, ScriptedTool, Transcript
from git_evolve.records import COST_MEASURES, as_text, shorten
from git_evolve.redaction import redact

_TRAJECTORY = f"{SCRATCH}/trajectory.json"
_WITH_A_FOLDER = """export TRIAL_FOLDER="$(mktemp -d)"; trap 'rm -rf "$TRIAL_FOLDER"' EXIT\n"""
_TRY_LATER = 75
"""EX_TEMPFAIL of sysexits.h."""
_NOT_RUN_OR_KILLED = 126
_LONGEST_VARIABLE = 100_000
"""In bytes. Linux starts no program with a variable of 128 KiB."""
_RESULT_KEYS = {"score", "output", "feedback", "trace", "metrics", "error", *COST_MEASURES}


class PerTask(ScriptedTool):
    """Runs one command for each task, and scores it by its exit status or its output."""

    batch_size = 1

    def call(self, requests: Sequence[Request]) -> Call:
        [request] = requests
        task = request.payload["task"]
        fields = {**task, "id": request.task.id}.items()
        env = {f"TASK_{re.sub('[^A-Z0-9]', '_', k.upper())}": as_text(v) for k, v in fields}
        env = {k: v for k, v in env.items() if len(v.encode(errors="replace")) < _LONGEST_VARIABLE}
        env |= {"TRIAL": str(request.trial), "TRIAL_SEED": str(request.payload["seed"])}
        env["TRIAL_TRAJECTORY"] = _TRAJECTORY
        command, stdin = _WITH_A_FOLDER + as_shell(self.runner.command), f"{json.dumps(task)}\n"
        return Call(command, env=env, stdin=stdin, outputs=[_TRAJECTORY])

    def concluded(self, requests: Sequence[Request], transcript: Transcript, log: str) -> Results:
        result = self._result(transcript.status or 0, transcript.printed, log)
        for saved in filter(None, map(read_trajectory, transcript.files.values())):
            result = _with_trajectory(result, saved)
        yield requests[0].task.id, result

    def _result(self, status: int, printed: str, long_log: str) -> Result:
        log, (before, _, last) = tail_of(long_log), printed.rpartition("\n")
        reported = _reported(last)
        printed = before if reported else printed
        said = shorten(redact(log or printed), 1000)
        ending = f"exited with status {status}{': ' if said else ''}{said}"
        if status == _TRY_LATER:
            return {"error": ending, **reported}
        by_status = not self.is_graded and self.runner.score != "printed"
        sign = signs.in_log(long_log or printed, is_verdict=by_status) if status else ""
        if status >= _NOT_RUN_OR_KILLED or (status and not by_status and not reported):
            return Failure("crash", f"the command {ending}", sign=sign)
        result = {"trace": {"stdout": printed, "stderr": log}, "feedback": ending if status else ""}
        result[SIGN] = sign
        if self.is_graded:
            return {**result, "output": printed, **reported}
        if by_status:
            return {**result, **reported, "score": float(not status)}
        return {**result, **(reported or {"score": _number(last)})}


def _with_trajectory(result: Result, saved: Trajectory | MiniTrajectory) -> Result:
    ending = saved.info.exit_status if isinstance(saved, MiniTrajectory) else ""
    sign = signs.in_exception(ending)
    if isinstance(result, Failure):
        return replace(result, tokens=saved.tokens, usd=saved.usd, sign=sign or result.sign)
    result = {"tokens": saved.tokens, "usd": saved.usd, **result, "trace": saved.readable()}
    result[SIGN] = sign or result.get(SIGN)
    if ending and result.get("feedback"):
        result["feedback"] = f"the agent ended with {ending}, and the task failed"
    return result


def _reported(line: str) -> dict[str, Any]:
    """Parses a line of result fields. An object with other keys is the command's own output."""
    try:
        value = json.loads(line)
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) and value.keys() <= _RESULT_KEYS else {}


def _number(line: str) -> float | str:
    try:
        return float(line)
    except ValueError:
        return line
