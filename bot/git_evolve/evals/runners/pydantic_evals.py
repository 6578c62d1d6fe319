"""pydantic-evals: each case that the user's own script evaluates is a task."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

from git_evolve.evals.protocol import Request, failure_of
from git_evolve.evals.runners.exchange import Result
from git_evolve.evals.runners.reports import Reported, total
from git_evolve.evals.runners.scripted import Call, Results, ScriptedTool, shims

_AGENT_TOKENS, _AGENT_USD = "git_evolve_tokens", "git_evolve_usd"
"""The metrics in which the shim counts what Pydantic AI's agents use."""


class _Evaluation(Reported):
    value: bool | int | float
    reason: str | None = None

    @property
    def is_grade(self) -> bool:
        """Whether it is a boolean or a float from 0 to 1. An integer is more likely a count."""
        return isinstance(self.value, bool | float) and 0 <= self.value <= 1


class _Error(Reported):
    cause: str
    traceback: str = ""


class _Case(Reported):
    id: str
    output: Any = None
    seconds: float | None = None
    evaluations: dict[str, _Evaluation] = {}  # noqa: RUF012  (pydantic copies it)
    metrics: dict[str, float] = {}  # noqa: RUF012
    trace: Any = None
    error: _Error | None = None


class PydanticEvals(ScriptedTool):
    """Runs the cases of a pydantic-evals script as tasks."""

    private = ("expected_output", "evaluators")

    def call(self, requests: Sequence[Request]) -> Call:
        # Under the library's name, the script itself imports the shim, however it is started.
        files = shims("git_evolve_pydantic_evals.py", requests, saved_as="pydantic_evals.py")
        return Call(self.runner.command, files=files)

    def streamed(self, record: Any) -> Results:
        case = _Case.model_validate(record)
        yield case.id, self._result(case)

    def listing(self) -> Call:
        return self.call([])

    def _result(self, case: _Case) -> Result:
        metrics = dict(case.metrics)
        counted = total(metrics.get(name) for name in ("input_tokens", "output_tokens"))
        tokens = metrics.pop(_AGENT_TOKENS, metrics.get("tokens", counted))
        usd = metrics.pop(_AGENT_USD, metrics.get("usd", metrics.get("cost")))
        if case.error:
            return failure_of(case.error.cause, case.error.traceback, tokens, usd)
        grades = self._grades(case.evaluations)
        return {
            "score": fmean(each.value for each in grades.values()),
            "output": case.output,
            "tokens": tokens,
            "usd": usd,
            "seconds": case.seconds,
            "feedback": "\n".join(
                f"{name}: {each.reason or each.value}"
                for name, each in grades.items()
                if each.value < 1
            ),
            "trace": case.trace,
            "metrics": metrics | {name: each.value for name, each in case.evaluations.items()},
        }

    def _grades(self, evaluations: dict[str, _Evaluation]) -> dict[str, _Evaluation]:
        if not evaluations:
            raise ValueError("has a case that nothing scores; give it an evaluator")
        named = self.runner.score
        grades = {n: e for n, e in evaluations.items() if (n == named if named else e.is_grade)}
        if not grades and (named or len(evaluations) > 1):
            raise ValueError(f"gave the scores: {', '.join(evaluations)}; name one in runner.score")
        return grades or evaluations
