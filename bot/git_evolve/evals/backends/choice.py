"""What a backend offers, and choosing one. Docker's and Ray's libraries load only when chosen."""

from collections.abc import Collection
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from pathlib import Path
from typing import Protocol

from git_evolve.config.fields import Command
from git_evolve.evals.backends.children import Launch
from git_evolve.evals.backends.confined.confinement import built_in
from git_evolve.evals.backends.environment import Deployment
from git_evolve.evals.backends.local import LocalBackend
from git_evolve.evals.backends.new_repositories import NewRepositories
from git_evolve.progress import Progress
from git_evolve.project.base import Project
from git_evolve.store.git.workspace import Workspace


class RunnerBackend(Protocol):
    """A place where a runner or grader can run: this machine, Docker or a Ray cluster."""

    def open(self, deployment: Deployment) -> AbstractAsyncContextManager[Launch]:
        """Prepares the files of its commit, for its command to run in."""


class ProposerBackend(Protocol):
    """A place where a proposer's program can run: this machine or Docker."""

    @property
    def evidence_mount(self) -> str | None:
        """Where the program finds the evidence folder, if not at its path on this machine."""

    @property
    def is_confining(self) -> bool:
        """Whether the program runs in a sandbox."""

    def proposer(
        self, command: Command, env: Collection[str], draft: Path, evidence: Path
    ) -> AbstractContextManager[Launch]: ...


def runner_backend(
    project: Project, workspace: Workspace, progress: Progress, *, logs_denials: bool = False
) -> RunnerBackend:
    """Returns the configured backend. Raises if its sandbox or cluster is unavailable."""
    if project.config.ray:
        from git_evolve.evals.backends.ray.backend import RayBackend

        return RayBackend(project, workspace, progress)
    if project.config.docker:
        from git_evolve.evals.backends.docker.containers import DockerBackend

        return DockerBackend(project.config.docker, project, workspace, progress)
    if project.config.runner.agent:
        return NewRepositories(project, workspace, built_in(project.config.sandbox))
    warn = progress.warn if logs_denials else None
    return LocalBackend(project, workspace, built_in(project.config.sandbox), warn)


def image_versions(project: Project, progress: Progress) -> list[str]:
    """Resolves the tag of the sandbox's image, or those of its base images, to digests."""
    if not (sandbox := project.config.docker):
        return []
    from git_evolve.evals.backends.docker import engine

    dockerfile = project.read(sandbox.dockerfile) if sandbox.dockerfile else None
    names = [sandbox.image] if sandbox.image else engine.base_images(dockerfile or b"")
    if not (tags := [name for name in names if "@" not in name]):
        return []
    if project.config.ray:
        from git_evolve.evals.backends.ray.connection import connect

        return connect(str(project.config.ray)).image_versions(tags)
    return engine.image_versions(tags, progress)


def proposer_backend(project: Project, workspace: Workspace, progress: Progress) -> ProposerBackend:
    if (sandbox := project.config.proposer_sandbox) and sandbox.is_docker:
        from git_evolve.evals.backends.docker.containers import DockerBackend

        return DockerBackend(sandbox, project, workspace, progress)
    return LocalBackend(project, workspace, settings=built_in(sandbox))
