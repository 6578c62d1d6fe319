"""After a patch is measured: what it teaches, and where the search goes next."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from git_evolve.events import Reflected
from git_evolve.llm.client import Model, Purpose, tagged
from git_evolve.llm.messages import Unusable
from git_evolve.llm.prompting import prompt
from git_evolve.patterns.curriculum import Step
from git_evolve.proposers.analyst import render_example
from git_evolve.proposers.brief import Example
from git_evolve.records import Edit, as_text, counted, shorten

_TRACE_CHARACTERS = 20_000


class _Lessons(BaseModel):
    model_config = ConfigDict(extra="forbid")

    lessons: list[str]


class _Step(BaseModel):
    model_config = ConfigDict(extra="forbid")

    action: Literal["continue", "switch", "revert", "cherry_pick"]
    candidate: int | None


def lessons_by_rule(reflection: Reflected, edits: Sequence[Edit]) -> tuple[str, ...]:
    effects = {
        "fixed": reflection.fixed,
        "broke": reflection.regressed,
        "did not fix": reflection.still_failing,
    }
    told = " and ".join(f"{verb} {counted(len(t), 'task')}" for verb, t in effects.items() if t)
    tried = " ".join(edit.hypothesis for edit in edits)
    return (f"Candidate {reflection.candidate} {told or 'changed nothing'}: {tried}",)


async def lessons_with_model(
    model: Model, reflection: Reflected, edits: Sequence[Edit], diff: str, runs: Sequence[Example]
) -> tuple[str, ...]:
    keys = ("fixed", "regressed", "still_failing", "still_passing")
    parts = [
        tagged("hypotheses", [edit.hypothesis for edit in edits]),
        tagged("diff", diff),
        tagged("outcome", {key: getattr(reflection, key) for key in keys}),
        *(render_example("failure", r, shorten(as_text(r.trace), _TRACE_CHARACTERS)) for r in runs),
    ]
    purpose = Purpose("curriculum", reflection.candidate)
    answer = await model.ask_for(_Lessons, purpose, prompt("reflector"), "\n\n".join(parts))
    if isinstance(answer, Unusable):
        return lessons_by_rule(reflection, edits)
    return tuple(shorten(lesson, 500) for lesson in answer.lessons[:3])


async def step_with_model(model: Model, head: int, graph: Mapping[str, Any]) -> Step | None:
    answer = await model.ask_for(
        _Step, Purpose("curriculum", head), prompt("evolver"), tagged("graph", graph)
    )
    return None if isinstance(answer, Unusable) else Step(answer.action, answer.candidate)
