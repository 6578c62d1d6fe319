"""Running in a worktree on this machine."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from git_evolve.config.fields import Command
from git_evolve.config.paths import is_project_note
from git_evolve.config.programs import Program
from git_evolve.evals.backends.backend import entrance, proposer_files, resolved
from git_evolve.evals.backends.children import Launch
from git_evolve.evals.backends.environment import child_environment
from git_evolve.evals.backends.process import OnHost
from git_evolve.evals.backends.provisions import copy_in, set_up
from git_evolve.evals.backends.reads import ReadWatch
from git_evolve.project.base import Project
from git_evolve.store.git.workspace import Workspace


@dataclass
class LocalBackend:
    """Runs a runner or a proposer directly on this machine, with no sandbox."""

    project: Project
    workspace: Workspace
    tick: Callable[[], None] = lambda: None
    """Called while `setup` runs. It raises when the time is up."""

    @contextmanager
    def open(
        self, role: str, program: Program, command: Command, commit: str, branch: str | None = None
    ) -> Iterator[Launch]:
        with self.workspace.worktree(commit, branch) as folder:
            env = entrance(self.project).environment(folder, program.env)
            copy_in(self.project.repo.root, program.copied, folder)
            bare = OnHost(role, command, folder / self.project.folder, env)
            with self._runner_launches(bare, program, folder) as (launch, installers):
                files = self.project.files_at(commit)
                can_use_git = not launch.cell or launch.cell.can_read(self.project.repo.local)
                reads = ReadWatch.start(folder, files, can_use_git=can_use_git)
                for installer in installers:
                    set_up(installer, program.timeout_seconds, self.tick)
                if program.setup and reads:
                    # An installer searches every folder, and reads the README for its metadata.
                    reads.restart([*reads.folders, *filter(is_project_note, reads.files)])
                yield replace(launch, reads=reads)

    @contextmanager
    def proposer(
        self, command: Command, env: Collection[str], draft: Path, evidence: Path
    ) -> Iterator[Launch]:
        trusted = self.workspace.copy_of(self.project.commit, proposer_files(self.project))
        variables = {"PYTHONPATH": str(trusted / self.project.folder)} | child_environment(env)
        folder = draft / self.project.folder
        bare = OnHost("proposer", resolved(command, self.project, trusted), folder, variables)
        with self._proposer_launch(bare, env, draft, (trusted, evidence)) as launch:
            yield launch

    def evidence_path(self, evidence: Path) -> str:
        return str(evidence)

    @contextmanager
    def _runner_launches(
        self, bare: OnHost, program: Program, checkout: Path
    ) -> Iterator[tuple[OnHost, list[OnHost]]]:
        """How the runner is started, and each step of its `setup`."""
        yield bare, [replace(bare, command=program.setup)] if program.setup else []

    @contextmanager
    def _proposer_launch(
        self, bare: OnHost, env: Collection[str], draft: Path, shown: Collection[Path]
    ) -> Iterator[OnHost]:
        yield bare
