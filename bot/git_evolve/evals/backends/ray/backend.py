"""Sending a harness and its batches to the cluster."""

import io
import os
import secrets
import select
import tarfile
import threading
import time
from collections import deque
from collections.abc import AsyncIterator, Mapping
from contextlib import ExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path

from git_evolve.config.programs import Runner
from git_evolve.errors import OutageError
from git_evolve.evals.backends.children import POLL_SECONDS, Child, Launch
from git_evolve.evals.backends.confined.confinement import Confinement, built_in, runner_rules
from git_evolve.evals.backends.docker.engine import build_context, image_name
from git_evolve.evals.backends.environment import Deployment, Layout, named_environment
from git_evolve.evals.backends.ray.connection import Cluster, connect
from git_evolve.evals.backends.ray.worker import Arrived, Batch, Connected, Ending, Message, Parcel
from git_evolve.evals.backends.tunnels import GatewayAccess, SocketEnd, join
from git_evolve.evals.backends.visible_files import container_files, exported
from git_evolve.progress import Progress
from git_evolve.project.base import Project
from git_evolve.store.git.workspace import Workspace

_STOP_SECONDS = 5
_QUIET_SECONDS = 30


class RayBackend:
    """Runs batches of tasks on the workers of a Ray cluster."""

    def __init__(self, project: Project, workspace: Workspace, progress: Progress) -> None:
        self._project, self._workspace, self._progress = project, workspace, progress
        self._cluster = connect(str(project.config.ray))

    @asynccontextmanager
    async def open(self, deployment: Deployment) -> AsyncIterator[Launch]:
        project, cluster, sandbox = self._project, self._cluster, self._project.config.docker
        program, commit = deployment.program, deployment.commit
        rules, paths = None, set(project.repo.objects.files(commit))
        if sandbox:
            paths = container_files(project, sandbox, commit)
        elif isinstance(program, Runner) and (settings := built_in(project.config.sandbox)):
            rules = runner_rules(project, settings, program, deployment.command)
            paths -= set(rules.hidden)
        with exported(project, self._workspace, paths, deployment) as folder:
            tree = cluster.ship(_packed(folder))
        context = None
        if sandbox:
            with build_context(project, sandbox, self._workspace) as sources:
                context = cluster.ship(_packed(sources)) if sources else None
        spec = Parcel(
            owner=cluster.owner,
            name=secrets.token_hex(8),
            version=version("git-evolve"),
            tree=tree,
            command=deployment.command,
            setup=program.setup,
            timeout_seconds=program.timeout_seconds,
            env=tuple(map("=".join, named_environment(program.env).items())),
            sandbox=sandbox,
            image=image_name(project, sandbox) if sandbox else "",
            context=context,
            layout=Layout.of(project),
            rules=rules,
            port=deployment.port,
        )
        try:
            yield _OnWorkers(spec, cluster, self._progress, deployment.gateway)
        finally:
            cluster.clear(spec.name)


def _packed(folder: Path) -> bytes:
    """Packs a folder into a reproducible tar file, so that equal files have one hash."""

    def plain(member: tarfile.TarInfo) -> tarfile.TarInfo:
        member.mtime = 315_532_800  # 1980, the earliest that a zip file, and so a wheel, can hold
        member.uid = member.gid = 0
        member.uname = member.gname = ""
        return member

    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        archive.add(folder, ".", filter=plain)
    return packed.getvalue()


@dataclass
class _OnWorkers:
    spec: Parcel
    cluster: Cluster
    progress: Progress
    gateway: GatewayAccess | None
    heard_at: float = 0
    """When a worker last sent a message, or when the first batch was queued."""
    open_batches: int = 0
    role: str = "runner"
    reads: None = None

    def start(
        self, stdin: bytes, *, keep_open: bool = False, env: Mapping[str, str] | None = None
    ) -> Child:
        if not self.open_batches:
            self.heard_at = time.monotonic()
        self.open_batches += 1
        return _Remote(self, Batch(stdin, keep_open, dict(env or {})))


class _Remote(Child):
    """A batch on a worker. Its pipe only wakes the reader, so a slow reader blocks nothing."""

    where, not_started = "on the workers' PATH", (125, 126, 127)

    def __init__(self, launch: _OnWorkers, batch: Batch) -> None:
        reading, self._wakeup = os.pipe()
        os.set_blocking(self._wakeup, False)
        super().__init__(launch.role, reading)
        self._launch, self._cluster = launch, launch.cluster
        self._chunks: deque[bytes] = deque()
        self._ending: Ending | None = None
        self._confinement: Confinement | None = None
        self._has_arrived = self._has_started = False
        self._lock = threading.Lock()
        with ExitStack() as stack:
            if launch.gateway and launch.spec.setup:  # any batch may be the first on its node
                program = stack.enter_context(launch.gateway.setting_up())
                batch = replace(batch, setup_env=named_environment(program.env))
            self._number, self._task = self._cluster.submit(launch.spec, batch, self._take)
            self._setting_up = stack.pop_all()

    def send(self, more: bytes | None) -> None:
        self._cluster.feed(self._number, more)

    def _take(self, message: Message) -> None:
        self._launch.heard_at = time.monotonic()
        if isinstance(message, bytes):
            self._has_started = True
            self._chunks.append(message)
        elif isinstance(message, Arrived):
            self._has_arrived = True
            self._cluster.nodes.add(message.node)
        elif isinstance(message, Confinement):
            self._confinement = message
        elif isinstance(message, Connected):
            assert self._launch.spec.port
            join(SocketEnd.to(self._launch.spec.port), self._cluster.end_of(message))
        elif self._ending is None:
            self.fault, self.lost, self._ending = message.fault, message.lost, message
        with self._lock, suppress(BlockingIOError):
            if self._wakeup >= 0:
                os.write(self._wakeup, b".")

    @property
    def status(self) -> int | None:
        if self._ending is None or self._chunks:
            return None
        return 1 if self._ending.status is None else self._ending.status

    @property
    def is_waiting(self) -> bool:
        if self._has_started or self._ending:
            return False
        quiet = time.monotonic() - self._launch.heard_at
        if not self._has_arrived and quiet > self._launch.spec.timeout_seconds:
            raise OutageError(
                f"No Ray worker has taken a batch in {quiet:.0f} seconds. Each needs one free CPU; "
                "add a worker, and the same command carries on."
            )
        if not self._has_arrived and quiet > _QUIET_SECONDS:
            self._launch.progress.warn("Waiting for a Ray worker with a free CPU.")
        return True

    def denials(self, said: str) -> list[str]:
        return self._confinement.explain_denials(said, is_here=False) if self._confinement else []

    def withdraw(self) -> None:
        if self._ending is None and not self._has_started:
            self._cluster.stop(self._number, self._task, is_queued=not self._has_arrived)

    def stop(self) -> bytes:
        if self._ending is None:
            self._cluster.stop(self._number, self._task, is_queued=not self._has_arrived)
        deadline = time.monotonic() + _STOP_SECONDS
        while self._has_started and self._ending is None and time.monotonic() < deadline:
            select.select([self], [], [], POLL_SECONDS)
            self._drain()
        self._drain()
        self._setting_up.close()
        self._cluster.forget(self._number)
        self._launch.open_batches -= 1
        with self._lock:
            os.close(self._wakeup)
            self._wakeup = -1
        os.close(self.fileno())
        return self._ending.log if self._ending else b""

    def _read(self) -> bytes:
        with suppress(BlockingIOError):
            os.read(self.fileno(), 1 << 16)
        if self._has_started:
            self._setting_up.close()
        has_ended = self._ending is not None
        output = b"".join(self._chunks.popleft() for _ in range(len(self._chunks)))
        self.output_closed |= has_ended
        return output
