"""pytest: each test is a task."""

import json
from collections.abc import Sequence
from typing import Any

from git_evolve.evals.protocol import Request
from git_evolve.evals.runners.cases import Case
from git_evolve.evals.runners.script import Call, shims
from git_evolve.evals.runners.scripted import Results, ScriptedTool

# A long traceback prints a test's decorators, and with them every other task and its answer.
_FLAGS = ("-p", "git_evolve_pytest", "--tb=short", "--maxfail=0", "--color=no")


class Pytest(ScriptedTool):
    """Runs the tests of a pytest suite as tasks."""

    def call(self, requests: Sequence[Request]) -> Call:
        wanted = json.dumps([request.task.id for request in requests])
        return self._call([], {"wanted.json": wanted})

    def streamed(self, record: Any) -> Results:
        case = Case.model_validate(record)
        yield case.id, case.result()

    def listing(self) -> Call:
        return self._call(["--collect-only", "-qq"], {})

    def _call(self, arguments: list[str], files: dict[str, str]) -> Call:
        files = files | shims("git_evolve_report.py", "git_evolve_pytest.py")
        return Call(self.runner.command, [*_FLAGS, *arguments], files=files, imports=True)
