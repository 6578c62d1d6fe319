"""What every backend offers."""

from collections.abc import Collection
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from pathlib import Path
from typing import Protocol

from git_evolve.config.fields import Command
from git_evolve.config.paths import resolve_against
from git_evolve.config.programs import Program
from git_evolve.evals.backends.children import Launch
from git_evolve.project.base import Project


class RunnerBackend(Protocol):
    """A place where a runner or grader can run: this machine, Docker or a Ray cluster."""

    def open(
        self, role: str, program: Program, command: Command, commit: str, branch: str | None = None
    ) -> AbstractAsyncContextManager[Launch]:
        """The files of `commit`, provided for as `program` says, ready to run `command` in."""


class ProposerBackend(Protocol):
    """A place where a proposer's program can run: this machine or Docker."""

    def proposer(
        self, command: Command, env: Collection[str], draft: Path, evidence: Path
    ) -> AbstractContextManager[Launch]: ...

    def evidence_path(self, evidence: Path) -> str:
        """Where the program finds that folder."""


def resolved(command: Command, project: Project, trusted: Path) -> Command:
    """The command, with each file that it names outside the harness taken from `trusted`."""

    def is_trusted(path: str) -> bool:
        return path in project.files and path not in project.harness

    return resolve_against(command, project.folder, trusted, is_trusted)
