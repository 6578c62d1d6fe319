"""Trying the grader on replies that know nothing, since a search would find any that pass."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from git_evolve.config.programs import Grader
from git_evolve.evals.evaluator import Evaluator
from git_evolve.evals.grading import open_grader
from git_evolve.evals.pool.jobs import Job, JobGroup
from git_evolve.evals.protocol import Answer, Failure, Request
from git_evolve.evals.runners.commit_tests import CommitTests
from git_evolve.events import Spent
from git_evolve.graders import accepted_answers, grade
from git_evolve.graders.final_answer import marks_in
from git_evolve.graders.possible import members, spelled_out
from git_evolve.project.detection.answers import answer_fields
from git_evolve.records import Spend, Task, as_text, derive_seed

_EMPTY, _LIST = "an empty reply", "a reply that lists every answer"
_MOST_LISTED = 100
_TASKS_FOR_A_PROGRAM = 3
"""A judge is paid for each reply."""
_PASS_MARK = 0.5


@dataclass(frozen=True)
class _Probe:
    name: str
    task: Task
    reply: str


async def check_grader(evaluator: Evaluator) -> list[str]:
    """Returns warnings, or raises if such a reply passes."""
    project = evaluator.project
    if (grader := project.config.grader) is None:
        return []
    tasks = project.suite.judged
    if grader.tests:
        return await _check_tests(evaluator, tasks[0])
    lists = list(_lists(grader, tasks))
    if grader.rule:
        probes = [*(_Probe(_EMPTY, task, "") for task in tasks), *lists]
        outcomes: Sequence[Answer | Failure | None]
        outcomes = [Answer(grade(grader, probe.task, probe.reply)[0]) for probe in probes]
    else:
        probes = [_Probe(_EMPTY, task, "") for task in tasks[:_TASKS_FOR_A_PROGRAM]]
        probes += lists[:_TASKS_FOR_A_PROGRAM]
        outcomes = await _graded_by_program(evaluator, probes)
    warnings = {}
    for probe, outcome in zip(probes, outcomes, strict=True):
        if isinstance(outcome, Failure):
            warnings[probe.name] = f"The grader gave no score to {probe.name}: {outcome.message}"
        elif outcome and (score := outcome.score or 0) > _PASS_MARK:
            fix = f"Correct the task's '{grader.rule[1]}'." if grader.rule else "Make it score 0."
            raise project.document.error(
                ("grader",),
                f"passes {probe.name}, with a score of {score:g} on the task '{probe.task.id}'. "
                f"An edit could win by always replying so. {fix}",
            )
    return list(warnings.values())


async def _check_tests(evaluator: Evaluator, task: Task) -> list[str]:
    """Raises if a mined task's own commit fails here, since every rollout would then score 0."""
    change = CommitTests(evaluator.project).real_change(Request(task, 0, {}))
    [outcome] = await _graded_by_program(evaluator, [_Probe("its commit", task, change)])
    if isinstance(outcome, Answer) and outcome.score:
        return []
    said = outcome.message if isinstance(outcome, Failure) else outcome and outcome.feedback
    raise evaluator.project.document.error(
        ("grader", "tests"),
        f"fails the task '{task.id}' even with its own commit. {said}\nInstall what the tests "
        "need, or drop such tasks with `git evolve mine --fresh`.",
    )


def _lists(grader: Grader, tasks: Sequence[Task]) -> Iterator[_Probe]:
    """The task's own answer stands in the middle, since a grader may rightly read only one end."""
    private = sorted({name for task in tasks for name in task.private})
    named = answer_fields([task.record for task in tasks])
    fields = [name for name in named if name in private] or private or named
    examples = {tuple(_answers(grader, task, fields)): task for task in reversed(tasks)}
    chosen = [(answers, task) for answers, task in examples.items() if answers][-_MOST_LISTED:]
    every = dict.fromkeys(answers[0] for answers, _ in chosen)
    for own, task in reversed(chosen):
        right = {answer.lower() for answer in own}
        if others := [answer for answer in every if answer.lower() not in right]:
            half = len(others) // 2
            yield _Probe(
                _LIST, task, ", ".join([*(others[:half] or others), own[0], *others[half:]])
            )


def _answers(grader: Grader, task: Task, fields: Sequence[str]) -> list[str]:
    """As a reply would give them."""
    if grader.regex:
        patterns = map(as_text, members(task.value(grader.regex)))
        return [text for pattern in patterns for text in spelled_out(pattern) or [pattern]]
    if grader.choice:
        return accepted_answers(grader, task)
    if grader.numeric:
        return [str(number.value) for number in accepted_answers(grader, task)]
    values = (task.value(name) for name in (grader.rule[1:] if grader.rule else fields[:1]))
    return [_result(each) for value in values for each in members(value) if as_text(each).strip()]


def _result(answer: Any) -> str:
    """A worked solution marks it."""
    return next((mark.lead for mark in marks_in(as_text(answer))), as_text(answer))


async def _graded_by_program(
    evaluator: Evaluator, probes: Sequence[_Probe]
) -> list[Answer | Failure | None]:
    ledger, jobs = evaluator.ledger, list[Job]()
    outcomes: dict[Job, Answer | Failure] = {}

    def take(job: Job, outcome: Answer | Failure) -> None:
        outcomes[job] = outcome
        ledger.book(Spent("grader", Spend.of(outcome.usd or 0, tokens=outcome.tokens)))

    async with open_grader(evaluator.project, evaluator.workspace, take) as service:
        assert service is not None
        group = JobGroup(service)
        for trial, probe in enumerate(probes):
            seed = derive_seed(probe.task.key, trial)
            payload = {"seed": seed, "task": probe.task.record, "output": probe.reply}
            jobs.append(Job(Request(probe.task, trial, payload), group))
            evaluator.graders.submit(jobs[-1])
        try:
            await evaluator.drain([service])
        finally:
            evaluator.abort([service])
    if group.fault:
        raise group.fault
    return [outcomes.get(job) for job in jobs]
