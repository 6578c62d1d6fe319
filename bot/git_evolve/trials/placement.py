"""Where untrusted work runs: on this machine, in the sandbox, or on a Ray cluster."""

from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

from git_evolve.config import schema
from git_evolve.config.fields import Command
from git_evolve.config.paths import PathSet, named_paths, resolve_against
from git_evolve.config.programs import Program
from git_evolve.progress import Progress
from git_evolve.store.project import Project
from git_evolve.store.workspace import Workspace
from git_evolve.trials.children import Launch
from git_evolve.trials.environment import child_environment
from git_evolve.trials.process import OnHost
from git_evolve.trials.provisions import copy_in, set_up


class RunnerPlace(Protocol):
    def open(
        self, role: str, program: Program, command: Command, commit: str, branch: str | None = None
    ) -> AbstractContextManager[Launch]:
        """The files of `commit`, provided for as `program` says, ready to run `command` in."""


class ProposerPlace(Protocol):
    def proposer(
        self, command: Command, env: Collection[str], draft: Path
    ) -> AbstractContextManager[Launch]: ...


@dataclass
class Host:
    project: Project
    workspace: Workspace

    @contextmanager
    def open(
        self, role: str, program: Program, command: Command, commit: str, branch: str | None = None
    ) -> Iterator[Launch]:
        with self.workspace.worktree(commit, branch) as folder:
            launch = OnHost(role, command, folder, child_environment(program.env))
            copy_in(self.project.repo.root, program.copied, folder)
            if program.setup:
                set_up(replace(launch, command=program.setup), program.timeout_seconds)
            yield launch

    @contextmanager
    def proposer(self, command: Command, env: Collection[str], draft: Path) -> Iterator[Launch]:
        trusted = self.workspace.copy_of(self.project.commit, proposer_files(self.project))
        variables = {"PYTHONPATH": str(trusted)} | child_environment(env)
        yield OnHost("proposer", resolved(command, self.project, trusted), draft, variables)


def runner_place(project: Project, workspace: Workspace, progress: Progress) -> RunnerPlace:
    """Raises if a sandbox or a cluster is configured and cannot be had."""
    if project.config.ray:
        from git_evolve.trials.cluster.place import OnCluster

        return OnCluster(project, workspace, progress)
    if project.config.sandbox:
        from git_evolve.trials.sandbox.place import Sandboxed

        return Sandboxed(project.config.sandbox, project, workspace, progress)
    return Host(project, workspace)


def proposer_place(
    settings: schema.Proposer, project: Project, workspace: Workspace, progress: Progress
) -> ProposerPlace:
    if sandbox := settings.sandbox or project.config.sandbox:
        from git_evolve.trials.sandbox.place import Sandboxed

        return Sandboxed(sandbox, project, workspace, progress)
    return Host(project, workspace)


def proposer_files(project: Project) -> set[str]:
    """The base's files but for the tasks, so that none lies beside the proposer's script.

    A tool may keep its tasks anywhere, so there it gets only what its command names.
    """
    files, proposer = set(project.files) - project.task_files, project.config.proposer
    if not project.config.runner.holds_tasks:
        return files
    named = PathSet(named_paths(proposer.command, files) if proposer and proposer.command else ())
    return {path for path in files if path in named}


def resolved(command: Command, project: Project, trusted: Path) -> Command:
    def is_trusted(path: str) -> bool:
        return path in project.files and path not in project.harness

    return resolve_against(command, trusted, is_trusted)
