"""The sandbox on this machine, for the runner or a proposer."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from git_evolve.config import schema
from git_evolve.config.fields import Command
from git_evolve.config.programs import Program
from git_evolve.evals.backends.backend import entrance, proposer_files, resolved
from git_evolve.evals.backends.children import Launch
from git_evolve.evals.backends.docker.containers import EVIDENCE, FILES, InSandbox, Sandbox, open_up
from git_evolve.evals.backends.docker.contents import build_context, image_name, visible_files
from git_evolve.evals.backends.environment import Entrance
from git_evolve.evals.backends.provisions import copy_in, set_up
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
        tick: Callable[[], None] = lambda: None,
    ) -> None:
        self._project = project
        self._workspace, self._tick = workspace, tick
        context = build_context(project, settings, workspace)
        name = image_name(project, settings)
        self._sandbox = Sandbox(settings, name, context, workspace.root, progress)

    @contextmanager
    def open(
        self, role: str, program: Program, command: Command, commit: str, branch: str | None = None
    ) -> Iterator[Launch]:
        paths = visible_files(self._project, self._sandbox.settings, commit)
        with self._exported(commit, paths) as files:
            copy_in(self._project.repo.root, program.copied, files)
            launch = InSandbox(
                role, command, self._sandbox, files, program.env, entrance=entrance(self._project)
            )
            open_up(files, 0o004)
            if program.setup:
                set_up(
                    replace(launch, command=program.setup, folder=files),
                    program.timeout_seconds,
                    self._tick,
                )
            yield launch

    @contextmanager
    def proposer(
        self, command: Command, env: Collection[str], draft: Path, evidence: Path
    ) -> Iterator[Launch]:
        project = self._project
        paths = visible_files(project, self._sandbox.settings, project.commit).keys()
        with self._exported(project.commit, paths & proposer_files(project)) as files:
            open_up(files, 0o004)
            inside, variables = (
                resolved(command, project, FILES),
                [f"PYTHONPATH={FILES / project.folder}", *env],
            )
            open_up(evidence, 0o004)
            yield InSandbox(
                "proposer",
                inside,
                self._sandbox,
                files,
                variables,
                draft,
                evidence,
                Entrance(project.folder),
            )

    def evidence_path(self, evidence: Path) -> str:
        return EVIDENCE

    @contextmanager
    def _exported(self, commit: str, paths: Collection[str]) -> Iterator[Path]:
        with self._workspace.folder() as outer:
            self._workspace.export(commit, paths, outer / "files")
            yield outer / "files"
