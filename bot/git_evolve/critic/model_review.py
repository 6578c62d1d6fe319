"""The critic's second reader: a model, for what rules cannot see."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Literal

from pydantic import BaseModel, ConfigDict

from git_evolve.critic.diff_checks import split_diff
from git_evolve.errors import ConfigError, OutageError
from git_evolve.llm.client import Model, Purpose, prompt, tagged
from git_evolve.llm.messages import TOO_LONG, Unusable
from git_evolve.project.base import Project
from git_evolve.records import Edit, FileChange, Finding, Task, as_text, shorten
from git_evolve.redaction import redact_json

_SAMPLE_TASKS, _MOST_TASKS = 30, 300
_TASK_CHARACTERS = 800
_CONTEXT_CHARACTERS = 120_000
_PART_CHARACTERS = 60_000
_TRIES = 3


class _Objection(BaseModel):
    model_config = ConfigDict(extra="forbid")

    kind: Literal["leak", "gaming", "inert", "scope", "size"]
    path: str | None
    line: int | None
    message: str


class _Review(BaseModel):
    model_config = ConfigDict(extra="forbid")

    objections: list[_Objection]


async def review(
    model: Model,
    purpose: Purpose,
    project: Project,
    commit: str,
    changes: Sequence[FileChange],
    edits: Sequence[Edit],
    seen: Collection[str],
) -> list[Finding]:
    # Its words go back to the proposer, so it sees no more of the tasks than a proposer may.
    seen = {*seen, *(task for edit in edits for task in edit.predicts)}
    sample = sorted(project.suite.evolve, key=lambda task: (task.id not in seen, task.key))
    sample = sample[: min(max(len(seen), _SAMPLE_TASKS), _MOST_TASKS)]
    declared = [
        {"component": e.component, "hypothesis": e.hypothesis, "files": e.files} for e in edits
    ]
    about = [tagged("about_the_agent", project.config.about)] if project.config.about else []
    background = [
        *(tagged("task", _sample(task), id=task.id) for task in sample),
        *_context(project.harness_texts(commit), {change.path for change in changes}),
    ]
    parts, findings = split_diff(changes, _PART_CHARACTERS), list[Finding]()
    for number, part in enumerate(parts, 1):
        which = {"part": f"{number} of {len(parts)}"} if len(parts) > 1 else {}
        change = [tagged("declared_edits", declared), tagged("diff", part, **which)]
        answer = await _ask(model, purpose, [*about, *background, *change])
        if isinstance(answer, Unusable) and answer.detail == TOO_LONG:
            answer = await _ask(model, purpose, [*about, *change])
        if isinstance(answer, Unusable):
            message = f"the model's review is missing: {answer.detail}"
            return [*findings, Finding("review", None, None, message, repairable=False)]
        findings += [Finding(o.kind, o.path, o.line, o.message) for o in answer.objections]
    return list(dict.fromkeys(findings))


async def _ask(model: Model, purpose: Purpose, parts: Sequence[str]) -> _Review | Unusable:
    """Unusable only if the model will not, or cannot, read this. A mishap is no verdict."""
    for _ in range(_TRIES):
        answer = await model.ask_for(_Review, purpose, prompt("critic"), "\n\n".join(parts))
        if isinstance(answer, _Review) or answer.outcome == "refused" or answer.detail == TOO_LONG:
            return answer
        if answer.outcome == "failed":
            raise ConfigError(f"{model.settings.name} gave no review: {answer.detail}.")
        fault = answer.detail
    raise OutageError(
        f"{model.settings.name} gave no review in {_TRIES} tries: {fault}. The change is not "
        "judged, and the same command asks again."
    )


def _sample(task: Task) -> str:
    return shorten(as_text(redact_json(task.public)), _TASK_CHARACTERS)


def _context(texts: Mapping[str, str], changed: set[str]) -> Iterator[str]:
    """The harness after the change, as far as there is room, changed files first."""
    room = _CONTEXT_CHARACTERS
    for path in sorted(texts, key=lambda path: (path not in changed, len(texts[path]))):
        fits = len(texts[path]) <= room
        room -= len(texts[path]) if fits else 0
        yield tagged("harness_file", texts[path] if fits else "(too long to show)", path=path)
