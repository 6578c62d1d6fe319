"""The extractor: from failures to the patterns that they show."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from statistics import mode

from pydantic import BaseModel

from git_evolve.events import PatternTagged
from git_evolve.llm.client import Model, prompt, tagged
from git_evolve.llm.messages import Unusable
from git_evolve.patterns.pattern_commands import PatternCommands
from git_evolve.patterns.statements import gist
from git_evolve.patterns.symptoms import Outcome, symptoms
from git_evolve.proposers.analyst import render_example
from git_evolve.proposers.brief import Example
from git_evolve.records import as_text, shorten

_TRACE_CHARACTERS = 40_000
_CAUSE_CHARACTERS = 300


class _Symptom(BaseModel, extra="forbid"):
    task: str
    symptom: str
    cause: str


class _Symptoms(BaseModel, extra="forbid"):
    symptoms: list[_Symptom]


def extract_by_rule(
    commands: PatternCommands,
    failures: Sequence[Example],
    own_words: Mapping[str, Collection[str]],
    context: Sequence[Example] = (),
    pass_score: float = 1,
) -> None:
    """Tags the `failures`. `context` holds other trials of evolve tasks, which are only contrast.

    It may repeat the failures. A trial in it passed if it scored at least `pass_score`.
    """
    known = commands.registry.patterns.values()
    labels = {label: p.id for p in known for label in (*p.former_labels, p.label)}
    wordings: dict[str, list[str]] = defaultdict(list)
    patterns = {gist(label): pattern for label, pattern in reversed(labels.items())}
    failed = [_outcome(failure, passed=False) for failure in failures]
    others = [_outcome(trial, passed=trial.score >= pass_score) for trial in context]
    for failure, found in zip(failures, symptoms(failed, others, own_words, labels), strict=True):
        for label, statement in found:
            if label.gist not in patterns:
                patterns[label.gist] = commands.run("register", label=label.text)["id"]
            cause = statement.text[:_CAUSE_CHARACTERS]
            filed = commands.run("tag", pattern=patterns[label.gist], task=failure.id, cause=cause)
            wordings[filed["id"]].append(label.text)
    # Merged patterns have several wordings. The label follows the one that failures now have.
    for name, texts in wordings.items():
        if len(texts) > 1 and gist(commands.registry.patterns[name].label) not in map(gist, texts):
            commands.run("relabel", pattern=name, label=mode(texts))


def _outcome(trial: Example, *, passed: bool) -> Outcome:
    return Outcome(trial.id, trial.task, passed, trial.feedback, trial.trace)


def extract_by_name(commands: PatternCommands, names: Mapping[str, str]) -> None:
    """The paper's ablations: the arm of a failed task is its category, or the task itself."""
    for task, name in names.items():
        commands.run("tag", pattern=commands.run("register", label=name)["id"], task=task)


async def extract_with_model(
    model: Model, commands: PatternCommands, failures: Sequence[Example]
) -> list[Example]:
    """Returns the failures that are left to the rules.

    The symptoms are worded before the registry is in sight, so that its labels do not lead.
    """
    runs = [
        render_example("failure", failure, shorten(as_text(failure.trace), _TRACE_CHARACTERS))
        for failure in failures
    ]
    worded = await model.ask_for(_Symptoms, commands.purpose, prompt("symptoms"), "\n\n".join(runs))
    if isinstance(worded, Unusable):
        model.progress.warn(
            f"The model did not describe the failures: {worded.detail}. Built-in rules are used."
        )
        return list(failures)
    assignment = tagged("symptoms", worded.model_dump()["symptoms"])
    if not worded.symptoms or await commands.consult(model, assignment):
        return []
    done = {event.sighting.task for event in commands.events if isinstance(event, PatternTagged)}
    return [failure for failure in failures if failure.id not in done]
