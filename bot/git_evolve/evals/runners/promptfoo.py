"""promptfoo: each test is a task, and scores the mean over its prompts and providers."""

import json
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from git_evolve.evals.protocol import Request, failure_of
from git_evolve.evals.runners.exchange import Result
from git_evolve.evals.runners.promptfoo_vars import answer_variables
from git_evolve.evals.runners.script import SCRATCH, Call, Transcript, shims
from git_evolve.evals.runners.scripted import Reported, Results, ScriptedTool, total
from git_evolve.records import as_text

_SHIM = "git_evolve_promptfoo.cjs"
_ERROR = 2
"""The `failureReason` of a row whose provider failed; 1 is a failed assertion."""
_FLAGS = ("--repeat=1", "--no-cache", "--no-write", "--no-share", "--no-table", "--no-progress-bar")
_ENV = {
    "PROMPTFOO_DISABLE_TELEMETRY": "1",
    "PROMPTFOO_DISABLE_UPDATE": "1",
    # Its database takes one writer at a time, and is the user's own.
    "PROMPTFOO_CONFIG_DIR": f"{SCRATCH}/home",
}


class _Tokens(Reported):
    total: float | None = None


class _Response(Reported):
    output: Any = None
    tokenUsage: _Tokens | None = None
    cost: float | None = None


class _Prompt(Reported):
    raw: str = ""


class _Grade(Reported):
    metadata: dict[str, Any] | None = None
    componentResults: "tuple[_Grade, ...] | None" = None

    @property
    def is_broken(self) -> bool:
        parts = self.componentResults or ()
        return bool((self.metadata or {}).get("graderError")) or any(p.is_broken for p in parts)


class _Mark(Reported):
    gitEvolveId: str


class _Test(Reported):
    metadata: _Mark


class _Row(Reported):
    testCase: _Test
    score: float = 0
    latencyMs: float | None = None
    failureReason: int = 0
    error: str | None = None
    prompt: _Prompt = _Prompt()
    response: _Response | None = None
    gradingResult: _Grade | None = None
    namedScores: dict[str, float] | None = None


class _Rows(Reported):
    results: tuple[_Row, ...]


class _Output(Reported):
    results: _Rows


class Promptfoo(ScriptedTool):
    """Runs the tests of a promptfoo config as tasks."""

    def call(self, requests: Sequence[Request]) -> Call:
        return self._call({"wanted.json": json.dumps([request.task.id for request in requests])})

    def concluded(self, requests: Sequence[Request], transcript: Transcript, log: str) -> Results:
        by_test: dict[str, list[_Row]] = {}
        for text in transcript.files.values():
            for row in _Output.model_validate_json(text).results.results:
                by_test.setdefault(row.testCase.metadata.gitEvolveId, []).append(row)
        for name, rows in by_test.items():
            yield name, _result(rows)

    def listing(self) -> Call:
        return self._call({})

    def tasks(self, records: list[Any], transcript: Transcript) -> list[dict[str, Any]]:
        """The first record says what reads the tests' variables."""
        return records[1:]

    def private_fields(self, records: list[Any]) -> Sequence[str]:
        return ["assert", *answer_variables(records[1:], **records[0])]

    def _call(self, files: dict[str, str]) -> Call:
        output = f"{SCRATCH}/output.json"
        ours = ("--extension", f"file://{SCRATCH}/{_SHIM}:beforeAll", "--output", output)
        files = files | shims(_SHIM)
        return Call(
            self.runner.command, [*ours, *_FLAGS], _ENV, files, outputs=[output], imports=True
        )


def _result(rows: Sequence[_Row]) -> Result:
    responses = [row.response or _Response() for row in rows]
    tokens = total(each.tokenUsage.total for each in responses if each.tokenUsage) or None
    usd = total(each.cost for each in responses)
    for row in rows:
        if row.failureReason == _ERROR:
            return failure_of(row.error or "the provider failed", "", tokens, usd)
        if row.gradingResult and row.gradingResult.is_broken:
            return {"error": f"its grader failed: {row.error}", "tokens": tokens, "usd": usd}
    named = [row.namedScores or {} for row in rows]
    outputs, milliseconds = [r.output for r in responses], total(row.latencyMs for row in rows)
    return {
        "output": outputs if len(outputs) > 1 else outputs[0],
        "seconds": milliseconds and milliseconds / 1000,
        "score": fmean(row.score for row in rows),
        "tokens": tokens,
        "usd": usd,
        "feedback": "\n".join(row.error for row in rows if row.error),
        "trace": [
            {"prompt": row.prompt.raw, "output": as_text(response.output)}
            for row, response in zip(rows, responses, strict=True)
        ],
        "metrics": {
            key: fmean(n[key] for n in named if key in n) for each in named for key in each
        },
    }
