"""Who scores a runner's outputs, unless a built-in rule does: the model judge, or a command."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from git_evolve.project.base import Project
from git_evolve.store.git.workspace import Workspace
from git_evolve.trials.backends.environment import child_environment
from git_evolve.trials.backends.local import LocalBackend
from git_evolve.trials.backends.process import OnHost
from git_evolve.trials.protocol import Answer, Failure
from git_evolve.trials.runners.jsonl import JsonLines
from git_evolve.trials.scheduling.jobs import Job, Recipe

_CREDENTIALS = ("ANTHROPIC_*", "AWS_*", "GOOGLE_*", "CLOUD_ML_*", "XDG_CONFIG_HOME")


@dataclass(eq=False)
class Grading:
    """The scheduler's client for the grader. A rollout's reservation has covered its grade."""

    recipe: Recipe
    take: Callable[[Job, Answer | Failure], None]
    finish: Callable[[Job], None]

    def admit(self, jobs: Sequence[Job]) -> int:
        return len(jobs)


@contextmanager
def open_grader(
    project: Project, workspace: Workspace, warn: Callable[[str], None], tick: Callable[[], None]
) -> Iterator[Recipe | None]:
    """None if grading takes no process."""
    grader = project.config.grader
    if grader and grader.command:
        # It gets a checkout of its own, which the harness has not run in.
        host = LocalBackend(project, workspace, tick)
        with host.open("grader", grader, grader.command, project.commit) as launch:
            yield Recipe(launch, JsonLines(grader.command), "score", warn)
    elif grader and (model := project.config.judge):
        # As a process, the judge has the jobs, retries and timeouts of any other grader.
        command = [sys.executable, "-P", "-m", "git_evolve.roles.judge"]
        command += [model.model_dump_json(), str(grader.judge)]
        with workspace.folder() as folder:
            env = child_environment([*_CREDENTIALS, *grader.env])
            yield Recipe(OnHost("grader", command, folder, env), JsonLines(command), "score", warn)
    else:
        yield None
