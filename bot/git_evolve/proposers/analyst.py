"""The analyst: from the incumbent's best and worst trials to what goes wrong and why."""

import re
from collections import defaultdict
from collections.abc import Sequence

from pydantic import BaseModel

from git_evolve.llm.client import Model, Purpose, prompt, tagged
from git_evolve.llm.messages import Request, Unusable, user_turn
from git_evolve.proposers.brief import Evidence, Example
from git_evolve.records import Analysis, as_text, counted, shorten
from git_evolve.redaction import redact

_LONG_TRACE = 8_000
_LONGEST_DIGESTED = 300_000
_TASK_CHARACTERS = 3_000
_OTHER_HARNESS = "This ran on another version of the harness than the one to edit."
_PURPOSE = Purpose("analyst")


class _Report(BaseModel, extra="forbid"):
    failure_modes: list[str]
    capability_gaps: list[str]
    habits: list[str]


def analyse_by_rule(evidence: Evidence) -> Analysis:
    """Groups failures by their feedback. Without a model, no cause can be read from a trace."""
    groups: dict[str, list[str]] = defaultdict(list)
    for example in evidence.failures:
        last_line = (example.feedback.strip().splitlines() or ["no feedback"])[-1]
        groups[shorten(re.sub(r"""\B(["'`]).*?\1\B|\d+""", "…", last_line), 200)].append(example.id)
    modes = tuple(
        f"{symptom} ({counted(len(tasks), 'task')}: {', '.join(tasks)})"
        for symptom, tasks in sorted(groups.items(), key=lambda group: -len(group[1]))
    )
    solved = ", ".join(example.id for example in evidence.successes)
    return Analysis(modes, habits=(f"Does best on: {solved}",) if solved else ())


async def analyse_with_model(model: Model, evidence: Evidence, about: str) -> Analysis:
    parts = [tagged("about_the_agent", about)] if about else []
    parts += await _runs(model, "failure", evidence.failures) + await _runs(
        model, "success", evidence.successes
    )
    report = await model.ask_for(_Report, _PURPOSE, prompt("analyst"), "\n\n".join(parts))
    if isinstance(report, Unusable):
        model.progress.warn(
            f"No analysis from the model: {report.detail}. The bot's built-in analysis is used."
        )
        return analyse_by_rule(evidence)
    return Analysis(
        tuple(report.failure_modes), tuple(report.capability_gaps), tuple(report.habits)
    )


def render_example(name: str, example: Example, trace: str = "") -> str:
    parts = {
        "note": _OTHER_HARNESS if example.other_harness else "",
        "task": shorten(as_text(example.task), _TASK_CHARACTERS),
        "feedback": example.feedback,
        "trace": trace,
    }
    body = "\n".join(tagged(tag, text) for tag, text in parts.items() if text)
    return tagged(name, body, id=example.id, score=example.score)


async def _runs(model: Model, name: str, examples: Sequence[Example]) -> list[str]:
    return [render_example(name, example, await _digested(model, example)) for example in examples]


async def _digested(model: Model, example: Example) -> str:
    trace = as_text(example.trace)
    if len(trace) <= _LONG_TRACE:
        return trace
    question = render_example("run", example, shorten(trace, _LONGEST_DIGESTED))
    reply = await model.ask(_PURPOSE, Request(prompt("digest"), [user_turn(question)]))
    return shorten(trace if reply.fault else f"(a summary) {redact(reply.text)}", _LONG_TRACE)
