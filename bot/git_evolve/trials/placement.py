"""Where untrusted work runs: in the sandbox if one is configured, or else on this machine."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from git_evolve.config import safety, schema
from git_evolve.config.paths import resolve_against
from git_evolve.progress import Progress
from git_evolve.store.project import Project
from git_evolve.store.workspace import Workspace
from git_evolve.trials.children import Launch
from git_evolve.trials.environment import child_environment
from git_evolve.trials.process import OnHost


@dataclass
class Host:
    project: Project
    workspace: Workspace

    @contextmanager
    def runner(self, program: schema.Program, commit: str, branch: str | None) -> Iterator[Launch]:
        with self.workspace.worktree(commit, branch) as folder:
            yield OnHost("runner", program.command, folder, child_environment(program.env))

    @contextmanager
    def proposer(self, settings: schema.Proposer, draft: Path) -> Iterator[Launch]:
        # The base's files but for the tasks, so that none lies beside the proposer's script.
        paths = set(self.project.files) - set(self.project.config.tasks.paths)
        with self.workspace.folder() as trusted:
            self.workspace.export(self.project.commit, paths, trusted)
            env = {"PYTHONPATH": str(trusted)} | child_environment(settings.env)
            yield OnHost("proposer", _resolved(settings, self.project, trusted), draft, env)


class Sandboxed:
    def __init__(
        self, settings: safety.Sandbox, project: Project, workspace: Workspace, progress: Progress
    ) -> None:
        from git_evolve.trials.sandbox import containers

        self._containers = containers
        self._project = project
        self._sandbox = containers.Sandbox(settings, project, workspace, progress)

    @contextmanager
    def runner(self, program: schema.Program, commit: str, branch: str | None) -> Iterator[Launch]:
        with self._sandbox.files_of(commit) as files:
            yield self._containers.InSandbox(
                "runner", program.command, self._sandbox, files, program.env
            )

    @contextmanager
    def proposer(self, settings: schema.Proposer, draft: Path) -> Iterator[Launch]:
        inside = self._containers.FILES
        command = _resolved(settings, self._project, inside)
        env = [f"PYTHONPATH={inside}", *settings.env]
        with self._sandbox.files_of(self._project.commit) as files:
            yield self._containers.InSandbox("proposer", command, self._sandbox, files, env, draft)


Place = Host | Sandboxed


def place(
    settings: safety.Sandbox | None, project: Project, workspace: Workspace, progress: Progress
) -> Place:
    """Raises if the sandbox is configured and cannot be had."""
    if settings is None:
        return Host(project, workspace)
    return Sandboxed(settings, project, workspace, progress)


def _resolved(settings: schema.Proposer, project: Project, trusted: Path) -> str | list[str]:
    def is_trusted(path: str) -> bool:
        return path in project.files and path not in project.harness

    assert settings.command is not None
    return resolve_against(settings.command, trusted, is_trusted)
