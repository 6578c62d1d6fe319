"""A Python function, called in the user's own interpreter."""

from collections.abc import Sequence
from typing import Any

from git_evolve.trials.protocol import Request
from git_evolve.trials.runners.script import SCRATCH, Call, shims
from git_evolve.trials.runners.scripted import Reported, Results, ScriptedTool, failure_of


class _Outcome(Reported):
    id: str
    value: Any = None
    cause: str = ""
    traceback: str = ""


class Function(ScriptedTool):
    """Runs tasks by calling a Python function in the user's own interpreter."""

    def call(self, requests: Sequence[Request]) -> Call:
        return Call(
            self.runner.command,
            [f"{SCRATCH}/git_evolve_function.py", str(self.runner.function)],
            files=shims("git_evolve_report.py", "git_evolve_function.py"),
            stdin="".join(request.line().decode() for request in requests),
            imports=True,
        )

    def streamed(self, record: Any) -> Results:
        outcome = _Outcome.model_validate(record)
        value, wanted = outcome.value, "output" if self.is_graded else "score"
        if outcome.cause:
            yield outcome.id, failure_of(outcome.cause, outcome.traceback)
        elif isinstance(value, dict) and (wanted in value or list(value) == ["error"]):
            yield outcome.id, value
        elif self.is_graded:
            yield outcome.id, {"output": value, "trace": value}
        else:
            yield outcome.id, value if isinstance(value, dict) else {"score": value}
