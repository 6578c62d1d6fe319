"""The sandbox on this machine, for the runner or a proposer."""

from collections.abc import AsyncIterator, Collection, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

from git_evolve.config import schema
from git_evolve.config.fields import Command
from git_evolve.config.programs import Program
from git_evolve.evals.backends.backend import resolved
from git_evolve.evals.backends.children import Launch
from git_evolve.evals.backends.docker.containers import (
    EVIDENCE,
    FILES,
    DockerSandbox,
    InContainer,
    open_up,
)
from git_evolve.evals.backends.docker.images import build_context, image_name
from git_evolve.evals.backends.environment import Layout
from git_evolve.evals.backends.provisions import set_up
from git_evolve.evals.backends.visible_files import container_files, exported, proposer_files
from git_evolve.progress import Progress
from git_evolve.project.base import Project
from git_evolve.store.git.workspace import Workspace


class DockerBackend:
    """Runs a runner or a proposer in Docker containers on this machine."""

    def __init__(
        self,
        settings: schema.Sandbox,
        project: Project,
        workspace: Workspace,
        progress: Progress,
    ) -> None:
        self._project = project
        self._workspace = workspace
        context = build_context(project, settings, workspace)
        name = image_name(project, settings)
        self._sandbox = DockerSandbox(settings, name, context, workspace.root, progress)

    @asynccontextmanager
    async def open(
        self, role: str, program: Program, command: Command, commit: str, branch: str | None = None
    ) -> AsyncIterator[Launch]:
        project, sandbox = self._project, self._sandbox
        paths = container_files(project, sandbox.settings, commit)
        with exported(project, self._workspace, commit, paths, program.copied) as files:
            open_up(files, 0o004)
            launch = InContainer(role, command, sandbox, files, program.env, Layout.of(project))
            if program.setup:
                await set_up(launch.for_setup(program.setup), program.timeout_seconds)
            yield launch

    @contextmanager
    def proposer(
        self, command: Command, env: Collection[str], draft: Path, evidence: Path
    ) -> Iterator[Launch]:
        project, sandbox = self._project, self._sandbox
        paths = container_files(project, sandbox.settings, project.commit) & proposer_files(project)
        command, layout = resolved(command, project, FILES), Layout(project.folder)
        env = [f"PYTHONPATH={FILES / project.folder}", *env]
        with exported(project, self._workspace, project.commit, paths) as files:
            open_up(files, 0o004)
            open_up(evidence, 0o004)
            yield InContainer("proposer", command, sandbox, files, env, layout, draft, evidence)

    def evidence_path(self, evidence: Path) -> str:
        return EVIDENCE
