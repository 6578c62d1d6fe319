"""promptfoo: each test is a task, and scores the mean over its prompts and providers."""

import re
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import Any

from pydantic import AliasPath, Field

from git_evolve.diffs.words import strings
from git_evolve.evals.protocol import Request, failure_of
from git_evolve.evals.runners.exchange import Result
from git_evolve.evals.runners.reports import Reported, at, total
from git_evolve.evals.runners.scripted import (
    SCRATCH,
    Call,
    Results,
    ScriptedTool,
    Transcript,
    shims,
)
from git_evolve.project.suite import Listing
from git_evolve.records import as_text

_SHIM = "git_evolve_promptfoo.cjs"
_TEMPLATE = re.compile(r"\{[{%](.*?)[%}]\}", re.DOTALL)
_ERROR = 2
"""The `failureReason` of a row whose provider failed; 1 is a failed assertion."""
_FLAGS = ("--repeat=1", "--no-cache", "--no-write", "--no-share", "--no-table", "--no-progress-bar")
_ENV = {
    "PROMPTFOO_DISABLE_TELEMETRY": "1",
    "PROMPTFOO_DISABLE_UPDATE": "1",
    # Its database takes one writer at a time, and is the user's own.
    "PROMPTFOO_CONFIG_DIR": f"{SCRATCH}/home",
}


class _Grade(Reported):
    metadata: dict[str, Any] | None = None
    componentResults: "tuple[_Grade, ...] | None" = None

    @property
    def is_broken(self) -> bool:
        parts = self.componentResults or ()
        return bool((self.metadata or {}).get("graderError")) or any(p.is_broken for p in parts)


class _Row(Reported):
    id: str = Field(validation_alias=AliasPath("testCase", "metadata", "gitEvolveId"))
    score: float = 0
    latencyMs: float | None = None
    failureReason: int = 0
    error: str | None = None
    prompt: str = at("prompt", "raw", default="")
    output: Any = at("response", "output")
    tokens: float | None = at("response", "tokenUsage", "total")
    usd: float | None = at("response", "cost")
    gradingResult: _Grade | None = None
    namedScores: dict[str, float] | None = None


class _Output(Reported):
    rows: tuple[_Row, ...] = Field(validation_alias=AliasPath("results", "results"))


class Promptfoo(ScriptedTool):
    """Runs the tests of a promptfoo config as tasks."""

    def call(self, requests: Sequence[Request]) -> Call:
        output = f"{SCRATCH}/output.json"
        ours = ("--extension", f"file://{SCRATCH}/{_SHIM}:beforeAll", "--output", output)
        files = shims(_SHIM, requests)
        return Call(self.runner.command, [*ours, *_FLAGS], _ENV, files, outputs=[output])

    def concluded(self, requests: Sequence[Request], transcript: Transcript, log: str) -> Results:
        by_test: dict[str, list[_Row]] = {}
        for text in transcript.files.values():
            for row in _Output.model_validate_json(text).rows:
                by_test.setdefault(row.id, []).append(row)
        for name, rows in by_test.items():
            yield name, _result(rows)

    def listing(self) -> Call:
        return self.call([])

    def listed(self, records: list[Any], transcript: Transcript) -> Listing:
        """The first record holds the prompts and assertions, which read the tests' variables."""
        tests = records[1:]
        return Listing(tests, ["assert", *answer_variables(tests, **records[0])] if tests else [])


def _result(rows: Sequence[_Row]) -> Result:
    tokens, usd = total(row.tokens for row in rows) or None, total(row.usd for row in rows)
    for row in rows:
        if row.failureReason == _ERROR:
            return failure_of(row.error or "the provider failed", "", tokens, usd)
        if row.gradingResult and row.gradingResult.is_broken:
            return {"error": f"its grader failed: {row.error}", "tokens": tokens, "usd": usd}
    named = [row.namedScores or {} for row in rows]
    outputs, milliseconds = [row.output for row in rows], total(row.latencyMs for row in rows)
    return {
        "output": outputs if len(outputs) > 1 else outputs[0],
        "seconds": milliseconds and milliseconds / 1000,
        "score": fmean(row.score for row in rows),
        "tokens": tokens,
        "usd": usd,
        "feedback": "\n".join(row.error for row in rows if row.error),
        "trace": [{"prompt": row.prompt, "output": as_text(row.output)} for row in rows],
        "metrics": {
            key: fmean(n[key] for n in named if key in n) for each in named for key in each
        },
    }


def answer_variables(tests: Sequence[Mapping[str, Any]], prompts: Any, checks: Any) -> list[str]:
    """The variables that hold an answer: those that an assertion reads and no prompt does.

    `checks` has the assertions, and the text of the files that they name.
    """
    inputs = _with_nested(_read_by(prompts), tests)
    checked = _with_nested(_read_by(checks), tests)
    return sorted((checked - inputs - {"id"}) & {name for test in tests for name in test})


def _read_by(value: Any) -> set[str]:
    """Returns the names that templates read, and every word of a script that mentions `vars`."""
    texts = set(strings(value))
    code = (t if re.search(r"\bvars\b", t) else " ".join(_TEMPLATE.findall(t)) for t in texts)
    return {word for text in code for word in _names_in(text)}


def _names_in(code: str) -> Iterable[str]:
    quoted = re.findall(r"""(?=["']([^"'\n]{1,80})["'])""", code)
    return {*re.findall(r"\w+", code), *re.findall(r"[\w-]+", code), *quoted}


def _with_nested(names: set[str], tests: Sequence[Mapping[str, Any]]) -> set[str]:
    """Adds the variables that these refer to, since a variable's value may be a template."""
    new = names = names - {"assert"}
    while new:
        values = strings([test[name] for test in tests for name in new.intersection(test)])
        inner = " ".join(code for value in values for code in _TEMPLATE.findall(value))
        new = set(_names_in(inner)) - names - {"assert"}
        names = names | new
    return names
