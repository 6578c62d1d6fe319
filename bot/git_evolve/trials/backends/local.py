"""Running in a worktree on this machine."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from git_evolve.config.fields import Command
from git_evolve.config.programs import Program
from git_evolve.project.base import Project
from git_evolve.store.git.workspace import Workspace
from git_evolve.trials.backends.backend import entrance, proposer_files, resolved
from git_evolve.trials.backends.children import Launch
from git_evolve.trials.backends.environment import child_environment
from git_evolve.trials.backends.process import OnHost
from git_evolve.trials.backends.provisions import copy_in, set_up
from git_evolve.trials.backends.reads import ReadWatch

_WATCHED = 4
"""So many checkouts are watched for which files are read, since only the first answers matter."""


@dataclass
class LocalBackend:
    """Runs a runner or a proposer directly on this machine, with no sandbox."""

    project: Project
    workspace: Workspace
    tick: Callable[[], None] = lambda: None
    """Called while `setup` runs. It raises when the time is up."""
    _opened: int = 0

    @contextmanager
    def open(
        self, role: str, program: Program, command: Command, commit: str, branch: str | None = None
    ) -> Iterator[Launch]:
        with self.workspace.worktree(commit, branch) as folder:
            env = entrance(self.project).environment(folder, program.env)
            self._opened += 1
            files = self.project.harness_files(commit)
            reads = ReadWatch.start(folder, files) if self._opened <= _WATCHED else None
            launch = OnHost(role, command, folder / self.project.folder, env, reads)
            copy_in(self.project.repo.root, program.copied, folder)
            if program.setup:
                set_up(replace(launch, command=program.setup), program.timeout_seconds, self.tick)
            yield launch

    @contextmanager
    def proposer(
        self, command: Command, env: Collection[str], draft: Path, evidence: Path
    ) -> Iterator[Launch]:
        trusted = self.workspace.copy_of(self.project.commit, proposer_files(self.project))
        variables = {"PYTHONPATH": str(trusted / self.project.folder)} | child_environment(env)
        folder = draft / self.project.folder
        yield OnHost("proposer", resolved(command, self.project, trusted), folder, variables)

    def evidence_path(self, evidence: Path) -> str:
        return str(evidence)
