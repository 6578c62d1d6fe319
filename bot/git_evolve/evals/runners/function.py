"""A Python function, called in the user's own interpreter."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from git_evolve.config.paths import words_of
from git_evolve.config.programs import Runner
from git_evolve.evals.protocol import Request, failure_of
from git_evolve.evals.runners.reports import Reported
from git_evolve.evals.runners.scripted import (
    SCRATCH,
    Call,
    Results,
    ScriptedTool,
    Transcript,
    shims,
)
from git_evolve.records.field_paths import field_of, has_field


class _Outcome(Reported):
    id: str
    value: Any = None
    seconds: float | None = None
    cause: str = ""
    traceback: str = ""


class Function(ScriptedTool):
    """Runs tasks by calling a Python function in the user's own interpreter."""

    is_serial = True

    def __init__(self, runner: Runner, is_graded: bool) -> None:
        super().__init__(runner, is_graded)
        # A wrapper such as `conda run` may hold lines back; `batch_size` asks for new processes.
        is_safe = len(list(words_of(runner.command))) == 1 and runner.batch_size is None
        self.is_persistent = is_safe if runner.persistent is None else runner.persistent
        if self.is_persistent:
            self._waiting = replace(self.call([]), stdin=None)
            transcript = Transcript(self._waiting)
            self.command, self._mark = ["sh", "-c", transcript.script.decode()], transcript.mark

    def transcript(self, requests: Sequence[Request]) -> tuple[Transcript, bytes]:
        if not self.is_persistent:
            return super().transcript(requests)
        return Transcript(self._waiting, self._mark), b"".join(map(self.line_of, requests))

    def line_of(self, request: Request) -> bytes:
        task, wanted = request.payload["task"], self.runner.arguments.items()
        arguments = {name: field_of(task, path) for name, path in wanted if has_field(task, path)}
        return replace(request, payload={**request.payload, "arguments": arguments}).line()

    def call(self, requests: Sequence[Request]) -> Call:
        return Call(
            self.runner.command,
            [f"{SCRATCH}/git_evolve_function.py", str(self.runner.function)],
            files=shims("git_evolve_function.py"),
            stdin=b"".join(map(self.line_of, requests)).decode(),
        )

    def streamed(self, record: Any) -> Results:
        outcome = _Outcome.model_validate(record)
        value, wanted = outcome.value, "output" if self.is_graded else "score"
        if outcome.cause:
            yield outcome.id, failure_of(outcome.cause, outcome.traceback)
            return
        if not (isinstance(value, dict) and (wanted in value or list(value) == ["error"])):
            if self.is_graded:
                value = {"output": value, "trace": value}
            elif not isinstance(value, dict):
                value = {"score": value}
        yield outcome.id, {"seconds": outcome.seconds, **value}
