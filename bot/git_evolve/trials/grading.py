"""Who scores a runner's outputs: a rule in this process, the model judge, or a command."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from git_evolve.config.programs import Grader
from git_evolve.project.base import Project
from git_evolve.redaction import redact
from git_evolve.rules.grading import grade
from git_evolve.store.git.workspace import Workspace
from git_evolve.trials.backends.environment import child_environment
from git_evolve.trials.backends.local import LocalBackend
from git_evolve.trials.backends.process import OnHost
from git_evolve.trials.batches import Pool, Take, Workers
from git_evolve.trials.protocol import Answer, Request
from git_evolve.trials.runners.jsonl import JsonLines

_CREDENTIALS = ("ANTHROPIC_*", "AWS_*", "GOOGLE_*", "CLOUD_ML_*", "XDG_CONFIG_HOME")


@dataclass(frozen=True)
class _ByRule:
    settings: Grader
    warn: Callable[[str], None]

    def split(self, requests: Sequence[Request]) -> list[list[Request]]:
        return [list(requests)]

    def run(
        self, batches: Sequence[Sequence[Request]], take: Take, stop: Callable[[], bool]
    ) -> None:
        assert self.settings.rule is not None
        for request in (request for batch in batches for request in batch):
            expected = request.task.record.get(self.settings.rule[1])
            score, feedback = grade(self.settings, expected, request.payload["output"])
            take(request, Answer(float(score), feedback=redact(feedback)))


@contextmanager
def open_grader(
    project: Project, workspace: Workspace, warn: Callable[[str], None]
) -> Iterator[Workers | None]:
    grader = project.config.grader
    if grader is None:
        yield None
    elif grader.command:
        # It gets a checkout of its own, which the harness has not run in.
        host = LocalBackend(project, workspace)
        with host.open("grader", grader, grader.command, project.commit) as launch:
            yield Pool(launch, JsonLines(grader.command), grader, "score", warn)
    elif model := project.config.judge:
        # As a process, the judge has the jobs, retries and timeouts of any other grader.
        command = [sys.executable, "-P", "-m", "git_evolve.roles.judge"]
        command += [model.model_dump_json(), str(grader.judge)]
        with workspace.folder() as folder:
            env = child_environment([*_CREDENTIALS, *grader.env])
            launch = OnHost("grader", command, folder, env)
            yield Pool(launch, JsonLines(command), grader, "score", warn)
    else:
        yield _ByRule(grader, warn)
