"""Who scores a runner's outputs: a built-in rule, the model judge, or a command."""

import sys
import time
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any

from git_evolve.config.programs import Grader
from git_evolve.evals.backends.environment import Deployment, child_environment
from git_evolve.evals.backends.local import LocalBackend, OnHost
from git_evolve.evals.pool.jobs import Job, Service
from git_evolve.evals.protocol import Answer, Failure
from git_evolve.evals.runners.commit_tests import CommitTests
from git_evolve.evals.runners.exchange import JsonLines
from git_evolve.graders import grade
from git_evolve.project.base import Project
from git_evolve.records import Task, Trial, counted, shorten
from git_evolve.redaction import redact
from git_evolve.store.git.workspace import Workspace
from git_evolve.store.journal.results import Result, Results, Void

_CREDENTIALS = ("ANTHROPIC_*", "OPENAI_*", "AWS_*", "GOOGLE_*", "CLOUD_ML_*", "XDG_CONFIG_HOME")
_REVISION = 1000
"""Add 1000 whenever a built-in rule would score some output differently. See `regrade`, which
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


def regrade(
    results: Results,
    key: str,
    grader: Grader | None,
    tasks: Iterable[Task],
    warn: Callable[[str], None],
) -> None:
    """Grades stored outputs again after a change to the rule, and voids trials without one.

    Where a score depends on the other tasks' answers, every stored output is graded again.
    A score that changes is voided too, so that the verdicts which rested on it can be named.
    """
    if not grader or not grader.rule:
        return
    revision, by_key = revision_of(grader), {task.key: task for task in tasks}
    reads_the_suite = grader.contains or grader.regex or grader.choice
    renewed: list[Trial] = []
    changed: list[tuple[Trial, Trial]] = []
    lost: list[Trial] = []
    for old in results.trials(key).values():
        is_outdated = old.revision < revision
        if old.crashed or old.score is None or old.task not in by_key:
            continue
        details = results.details(key, old) if is_outdated or reads_the_suite else {}
        if "output" not in details:
            lost += [old] if is_outdated else []
            continue
        # The feedback on a 0 begins with the old rule's words.
        bare = replace(old, feedback=old.feedback if old.score else "")
        new = graded_by_rule(bare, grader, by_key[old.task], details["output"])
        if new.score != old.score:
            changed.append((old, new))
        elif is_outdated:
            renewed.append(replace(new, feedback=old.feedback))
    if voided := [*(old for old, _ in changed), *lost]:
        is_corrected = any(old.revision < revision for old in voided)
        cause = "has been corrected" if is_corrected else "has other answers to tell apart"
        reason = (
            f"the `{grader.rule[0]}` grader {cause}, which changes the score of "
            f"{counted(len(changed), 'stored trial')}, and voids {len(lost):,} whose output is gone"
        )
        revision = max(revision, *(old.revision + 1 for old in voided))
        slots = tuple((key, trial.task, trial.number) for trial in voided)
        at, until = time.time_ns() // 1000, max(trial.at for trial in voided)
        results.void(Void(at, "grader", reason, until, trials=slots, revision=revision))
        warn(f"T{reason[1:]}. `git evolve forget` lists the verdicts that rested on them.")
        renewed += [replace(new, revision=revision) for _, new in changed]
    results.amend([Result(key, trial, {}) for trial in renewed])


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
            tool = JsonLines(command, is_persistent=True)  # it takes seconds to start
            yield Service(OnHost("grader", command, folder, env), tool, "score", take, finish)
    else:
        yield None
