"""pytest: each test is a task."""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Literal

from git_evolve.evals.outages import signs
from git_evolve.evals.protocol import SIGN, Request
from git_evolve.evals.runners.exchange import Result
from git_evolve.evals.runners.reports import Reported
from git_evolve.evals.runners.scripted import Call, Results, ScriptedTool, shims

# A long traceback prints a test's decorators, and with them every other task and its answer.
_FLAGS = ("-p", "git_evolve_pytest", "--tb=short", "--maxfail=0", "--color=no")
_FIELDS = ("score", "tokens", "usd", "feedback", "trace")


class Case(Reported):
    """One test's outcome from pytest or JUnit XML, to be turned into a score."""

    id: str
    outcome: Literal["passed", "skipped", "failed", "raised"]
    """`failed` is by an assertion, and `raised` by any other exception."""
    message: str = ""
    details: str = ""
    causes: str = ""
    """A line for each exception of the chain, where the tool can tell them."""
    output: str = ""
    seconds: float | None = None
    properties: dict[str, Any] = {}  # noqa: RUF012  (pydantic copies it)

    def result(self) -> Result:
        if self.outcome == "skipped":
            return {"error": f"the test was skipped: {self.message}"}
        given = {name: _parsed(value) for name, value in self.properties.items()}
        trace = {"output": self.output, "failure": self.details}
        result: dict[str, Any] = {
            "score": float(self.outcome == "passed"),
            "feedback": self.message,
            "seconds": self.seconds,
            "trace": {name: text for name, text in trace.items() if text} or None,
            "metrics": {name: value for name, value in given.items() if name not in _FIELDS},
            **{name: given[name] for name in _FIELDS if name in given},
        }
        if self.outcome != "passed":
            result[SIGN] = self._sign()
        return result | {"score": 0} if self.outcome == "raised" else result

    def _sign(self) -> str:
        if self.outcome == "raised" and (said := signs.in_exception(self.causes or self.message)):
            return said
        if self.causes:
            return signs.in_exception(self.causes.partition("\n")[2])
        return signs.in_failed_test(f"{self.message}\n{self.details}")


class Pytest(ScriptedTool):
    """Runs the tests of a pytest suite as tasks."""

    def call(self, requests: Sequence[Request]) -> Call:
        flags = _FLAGS if requests else (*_FLAGS, "--collect-only", "-qq")
        return Call(self.runner.command, flags, files=shims("git_evolve_pytest.py", requests))

    def streamed(self, record: Any) -> Results:
        case = Case.model_validate(record)
        yield case.id, case.result()

    def listing(self) -> Call:
        return self.call([])


def _parsed(value: Any) -> Any:
    """Parses a property as JSON if it can, since XML stores every property as text."""
    with suppress(ValueError, TypeError, RecursionError):
        return json.loads(value)
    return value
