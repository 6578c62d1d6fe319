"""What every backend offers, and which of the trusted files a proposer gets in any."""

from collections.abc import Collection
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Protocol

from git_evolve.config.fields import Command
from git_evolve.config.paths import PathSet, named_paths, resolve_against
from git_evolve.config.programs import Program
from git_evolve.evals.backends.children import Launch
from git_evolve.evals.backends.environment import Entrance
from git_evolve.project.base import Project


class RunnerBackend(Protocol):
    """A place where a runner or grader can run: this machine, Docker or a Ray cluster."""

    def open(
        self, role: str, program: Program, command: Command, commit: str, branch: str | None = None
    ) -> AbstractContextManager[Launch]:
        """The files of `commit`, provided for as `program` says, ready to run `command` in."""


class ProposerBackend(Protocol):
    """A place where a proposer's program can run: this machine or Docker."""

    def proposer(
        self, command: Command, env: Collection[str], draft: Path, evidence: Path
    ) -> AbstractContextManager[Launch]: ...

    def evidence_path(self, evidence: Path) -> str:
        """Where the program finds that folder."""


def entrance(project: Project) -> Entrance:
    return Entrance(project.folder, project.import_folders)


def proposer_files(project: Project) -> set[str]:
    """The base's files but for the tasks, so that none lies beside the proposer's script.

    A tool may keep its tasks anywhere, so there it gets only what its command names.
    """
    files, proposer = set(project.files) - project.task_files, project.config.proposer
    if not project.config.runner.holds_tasks:
        return files
    command = proposer.command if proposer and proposer.command else []
    named = PathSet(named_paths(command, files, project.folder))
    return {path for path in files if path in named}


def resolved(command: Command, project: Project, trusted: Path) -> Command:
    def is_trusted(path: str) -> bool:
        return path in project.files and path not in project.harness

    return resolve_against(command, project.folder, trusted, is_trusted)
