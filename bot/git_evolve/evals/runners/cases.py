"""A test case's outcome as a result, for pytest and for JUnit XML."""

import json
from contextlib import suppress
from typing import Any, Literal

from git_evolve.evals.outages import signs
from git_evolve.evals.protocol import Failure
from git_evolve.evals.runners.exchange import Result
from git_evolve.evals.runners.scripted import Reported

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
            return Failure.outage(f"the test was skipped: {self.message}")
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
        if self.outcome != "passed" and (outage := self._outage()):
            return result | {"error": outage}
        return result | {"score": 0} if self.outcome == "raised" else result

    def _outage(self) -> str | None:
        if self.outcome == "raised" and (said := signs.in_exception(self.causes or self.message)):
            return said
        if self.causes:
            return signs.in_exception(self.causes.partition("\n")[2])
        return signs.in_failed_test(f"{self.message}\n{self.details}")


def _parsed(value: Any) -> Any:
    """XML keeps a property as text."""
    with suppress(ValueError, TypeError, RecursionError):
        return json.loads(value)
    return value
