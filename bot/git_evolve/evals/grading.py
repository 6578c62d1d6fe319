"""Who scores a runner's outputs: a built-in rule, the model judge, or a command."""

import sys
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from typing import Any

from git_evolve.config.programs import Grader
from git_evolve.evals.backends.environment import Deployment, child_environment
from git_evolve.evals.backends.local import LocalBackend, OnHost
from git_evolve.evals.pool.jobs import Job, Service
from git_evolve.evals.protocol import Answer, Failure, Request
from git_evolve.evals.runners.commit_tests import CommitTests
from git_evolve.evals.runners.exchange import Exchange, JsonLines, Reply, Result
from git_evolve.graders import grade
from git_evolve.project.base import Project
from git_evolve.records import Task, Trial, shorten
from git_evolve.redaction import redact
from git_evolve.store.git.workspace import Workspace

_CREDENTIALS = ("ANTHROPIC_*", "OPENAI_*", "AWS_*", "GOOGLE_*", "CLOUD_ML_*", "XDG_CONFIG_HOME")
_REVISION = 1000
"""Add 1000 whenever a built-in rule would score some output differently. See `regrading.py`, which
uses the numbers in between for scores that change with the answers of the other tasks."""
FEEDBACK_CHARACTERS = 1000


def revision_of(grader: Grader | None) -> int:
    return _REVISION if grader and grader.rule else 0


def graded_by_rule(trial: Trial, grader: Grader, task: Task, output: Any) -> Trial:
    score, feedback = grade(grader, task, output)
    answer = Answer(float(score), feedback=redact(feedback))
    return replace(graded(trial, answer), revision=revision_of(grader))


def graded(trial: Trial, grade: Answer) -> Trial:
    feedback = "\n".join(filter(None, (grade.feedback, trial.feedback)))
    return replace(
        trial,
        score=grade.score,
        feedback=shorten(feedback, FEEDBACK_CHARACTERS),
        metrics={**trial.metrics, **grade.metrics},
    )


class _Judge(JsonLines):
    def begin(self, requests: Sequence[Request]) -> Any:
        return _Grades(super().begin(requests))


@dataclass(frozen=True)
class _Grades:
    """The judge's lines. An output that it could not grade is that trial's fault, and no outage."""

    lines: Exchange

    def __getattr__(self, name: str) -> Any:
        return getattr(self.lines, name)

    def read(self, line: str) -> list[Reply] | None:
        replies = self.lines.read(line)
        return None if replies is None else [replace(r, result=_grade(r.result)) for r in replies]


def _grade(said: Result) -> Result:
    if isinstance(said, Failure):
        return said
    if "no_grade" in said:
        problem = f"the judge gave no grade: {said['no_grade']}"
        return Failure("malformed", problem, said["tokens"], said["usd"])
    return {**said, "feedback": said.get("reason")}


@asynccontextmanager
async def open_grader(
    project: Project,
    workspace: Workspace,
    take: Callable[[Job, Answer | Failure], None],
    finish: Callable[[Job], None] = lambda job: None,
) -> AsyncIterator[Service | None]:
    """None if grading takes no process."""
    grader = project.config.grader
    if grader and grader.command:
        # It gets a checkout of its own, which the harness has not run in.
        host = LocalBackend(project, workspace)
        async with host.open(Deployment(grader, grader.command, project.commit)) as launch:
            yield Service(launch, JsonLines(grader.command), "score", take, finish)
    elif grader and grader.tests:
        tests = CommitTests(project)
        async with tests.open(workspace) as launch:
            yield Service(launch, tests, "score", take, finish)
    elif grader and (model := project.config.judge):
        # As a process, the judge has the jobs, retries and timeouts of any other grader.
        command = [sys.executable, "-P", "-m", "git_evolve.llm.judge"]
        command += [model.model_dump_json(), str(grader.judge)]
        with workspace.folder() as folder:
            env = child_environment([*_CREDENTIALS, model.key_variable or "", *grader.env])
            tool = _Judge(command, is_persistent=True)  # it takes seconds to start
            yield Service(OnHost("grader", command, folder, env), tool, "score", take, finish)
    else:
        yield None
