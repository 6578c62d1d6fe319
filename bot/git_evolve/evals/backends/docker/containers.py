"""Running programs in Docker. Each start gets a new container, so nothing outlives a batch."""

import os
import select
import shlex
import socket
import sys
import threading
from collections.abc import AsyncIterator, Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any, Self

from docker.errors import NotFound
from docker.types import LogConfig, Mount

from git_evolve.config.fields import Command
from git_evolve.config.schema import Sandbox
from git_evolve.errors import OutageError
from git_evolve.evals.backends.children import LOG_BYTES, POLL_SECONDS, Child, InputWriter, Launch
from git_evolve.evals.backends.docker import engine, gateway_port
from git_evolve.evals.backends.environment import Deployment, Layout, named_environment, set_up
from git_evolve.evals.backends.tunnels import readdressed
from git_evolve.evals.backends.visible_files import (
    container_files,
    exported,
    proposer_files,
    with_trusted_paths,
)
from git_evolve.progress import Progress
from git_evolve.project.base import Project
from git_evolve.store.git.workspace import Workspace

FILES = Path("/evolve/files")
"""Where a container finds the repository's files, read-only."""
_EVIDENCE, _INPUT, _WORK = "/evolve/evidence", "/evolve/input", "/work"
_NOBODY = 65534
_SETUP_FAILED, _KILLED = 125, 137
_SHARES_KERNEL = sys.platform == "linux"
"""Elsewhere the engine has a virtual machine, from which no socket can be handed over."""


class DockerSandbox:
    """Makes containers with the image and limits that the user's `sandbox` setting asks for."""

    def __init__(
        self, settings: Sandbox, image: str, context: Path | None, scratch: Path, progress: Progress
    ) -> None:
        """`context` holds the files that the image is built from, if it has a Dockerfile."""
        self.settings = settings
        self.scratch = scratch
        self.client = engine.connect()
        engine.remove_leftovers(self.client)
        dockerfile = str(settings.dockerfile)
        self.image = engine.get_image(self.client, image, dockerfile, context, progress)

    @cached_property
    def python(self) -> Path:
        """With which a container opens the gateway's port."""
        gateway_port.copy_python(folder := Path(mkdtemp(dir=self.scratch)))
        grant_access(folder, 0o004)
        return folder


@dataclass(frozen=True)
class InContainer:
    """Starts a command in a new container."""

    role: str
    command: str | list[str]
    sandbox: DockerSandbox
    files: Path
    env: Collection[str]
    """The program's `env`, as `evolve.yaml` gives it."""
    layout: Layout
    folder: Path | None = None
    """A host folder to work in. Without one, it works in a copy of `files`, in memory."""
    evidence: Path | None = None
    port: int | None = None
    """The gateway's, on this machine's loopback."""
    reads: None = None

    def for_setup(self, setup: str | list[str], package_cache: Path | None = None) -> Self:
        """Starts `setup` in the files themselves, not in a copy. Containers share no cache."""
        return replace(self, command=setup, folder=self.files)

    def start(
        self, stdin: bytes, *, keep_open: bool = False, env: Mapping[str, str] | None = None
    ) -> Child:
        given = [*self.env, *map("=".join, (env or {}).items())]
        return _Container(replace(self, env=given), stdin, keep_open)


class _Container(Child):
    where, not_started = "in the sandbox's image", (_SETUP_FAILED, 126, 127)

    def __init__(self, launch: InContainer, stdin: bytes, keep_open: bool) -> None:
        self._launch, self._api = launch, launch.sandbox.client.api
        self._status: int | None = None
        self._is_removed = False
        self._errors = bytearray()
        with ExitStack() as stack, engine.engine_errors("start a container"):
            folder = stack.enter_context(TemporaryDirectory(dir=launch.sandbox.scratch))
            source = Path(folder, "input")
            source.write_bytes(stdin)
            source.chmod(0o644)
            if launch.folder:
                grant_access(launch.folder, 0o006)
            if launch.port and _SHARES_KERNEL:
                inbox = source.with_name("inbox")
                stack.enter_context(gateway_port.awaiting_listener(inbox, launch.port))
            created = self._api.create_container(**_specification(launch, source, keep_open))
            self._id = created["Id"]
            stack.callback(self._remove)
            _refuse_discarded_limits(created.get("Warnings") or [])
            frames = self._api.attach(self._id, stream=True, demux=True)
            writer = self._attach_input(stack) if keep_open else None
            self._api.start(self._id)
            self._cleanup = stack.pop_all()
        output, pipe = os.pipe()
        super().__init__(launch.role, output, writer)
        threading.Thread(target=self._pump, args=(frames, pipe), daemon=True).start()
        self.send(stdin)

    def _attach_input(self, stack: ExitStack) -> InputWriter:
        attached = self._api.attach_socket(self._id, {"stdin": 1, "stream": 1})
        stack.callback(attached.close)
        own = stack.enter_context(socket.socket(fileno=os.dup(attached.fileno())))
        writer = InputWriter(own.fileno(), lambda: own.shutdown(socket.SHUT_WR))
        stack.callback(writer.close)
        return writer

    @property
    def status(self) -> int | None:
        return self._status

    def _pump(self, frames: Iterable[Any], pipe: int) -> None:
        with os.fdopen(pipe, "wb") as output:
            try:
                with engine.engine_errors("follow its container"), suppress(NotFound):
                    for out, err in frames:
                        output.write(out or b"")
                        output.flush()
                        self._errors += err or b""
                        self.written += len(err or b"")
                        del self._errors[:-LOG_BYTES]
                    self._status = self._api.wait(self._id)["StatusCode"]
                    if self._status == _KILLED:
                        self._explain_kill()
            except OutageError as fault:
                # The engine may refuse a question about a container that we are removing.
                if not self._is_removed:
                    self.fault, self._status = fault, _KILLED

    def _explain_kill(self) -> None:
        if self._api.inspect_container(self._id)["State"]["OOMKilled"]:
            limit = self._launch.sandbox.settings.memory_mb
            self._errors += f"\nIt needed more than sandbox.memory_mb ({limit}).".encode()

    def stop(self) -> bytes:
        try:
            self._cleanup.close()
        except OutageError as fault:
            self.fault = fault
        while not self.output_closed and not self.fault:
            select.select([self], [], [], POLL_SECONDS)
            self._drain()
        self._drain()
        os.close(self.fileno())
        return bytes(self._errors)

    def _remove(self) -> None:
        self._is_removed = True
        with engine.engine_errors("remove its container"), suppress(NotFound):
            self._api.remove_container(self._id, force=True, v=True)


def _specification(launch: InContainer, source: Path, keep_open: bool) -> dict[str, Any]:
    settings, command = launch.sandbox.settings, launch.command
    user, group = (os.getuid(), os.getgid() or _NOBODY) if os.getuid() else (_NOBODY, _NOBODY)
    in_memory = f"exec,nosuid,nodev,size={settings.memory_mb}m,uid={user},gid={group}"
    mounts = [
        Mount(str(FILES), str(launch.files), "bind", read_only=True),
        Mount(_INPUT, str(source), "bind", read_only=True),
        *([Mount(_WORK, str(launch.folder), "bind")] if launch.folder else []),
    ]
    if launch.evidence:
        mounts.append(Mount(_EVIDENCE, str(launch.evidence), "bind", read_only=True))
    enter = f"cd {_WORK}" if launch.folder else f"cd {_WORK} && cp -R {FILES}/. ."
    if inside := launch.layout.folder:
        enter += f" && mkdir -p ./{shlex.quote(inside)} && cd ./{shlex.quote(inside)}"
    if path := ":".join(launch.layout.python_path(Path(_WORK), launch.env)):
        enter += f' && export PYTHONPATH={shlex.quote(path)}"${{PYTHONPATH:+:$PYTHONPATH}}"'
    environment: Mapping[str, str] = {"HOME": "/tmp"} | named_environment(launch.env)
    if (port := launch.port) and _SHARES_KERNEL:
        inbox, python = source.with_name("inbox"), launch.sandbox.python
        mounts.append(Mount(gateway_port.INBOX, str(inbox), "bind", read_only=True))
        mounts.append(Mount(gateway_port.PYTHON, str(python), "bind", read_only=True))
        enter += f" && {gateway_port.opening_command(port)}"
    elif port:
        environment = readdressed(environment, port, f"host.docker.internal:{port}")
    start = 'exec "$@"' if keep_open else f'exec "$@" < {_INPUT}'
    return {
        "image": launch.sandbox.image,
        "stdin_open": keep_open,
        "entrypoint": ["sh", "-c", f"{enter} || exit {_SETUP_FAILED}; {start}", "sh"],
        "command": ["sh", "-c", command] if isinstance(command, str) else command,
        "user": f"{user}:{group}",
        "environment": environment,
        "use_config_proxy": False,
        "labels": engine.owner(),
        "healthcheck": {"test": ["NONE"]},
        "host_config": launch.sandbox.client.api.create_host_config(
            mounts=mounts,
            tmpfs=dict.fromkeys(["/tmp"] if launch.folder else ["/tmp", _WORK], in_memory),
            read_only=True,
            cap_drop=["ALL"],
            security_opt=["no-new-privileges"],
            network_mode="default" if settings.network else "none",
            mem_limit=f"{settings.memory_mb}m",
            memswap_limit=f"{settings.memory_mb}m",
            pids_limit=settings.processes,
            nano_cpus=int((settings.cpus or 0) * 1e9),
            # The engine's own log would keep the output, unredacted.
            log_config=LogConfig(type=LogConfig.types.NONE),
        ),
    }


def _refuse_discarded_limits(warnings: Iterable[str]) -> None:
    for warning in warnings:
        if "discarded" in warning:
            raise OutageError(
                f"The Docker engine cannot keep the sandbox's limits: {warning} "
                "Use an engine with the memory and pids controllers of cgroups."
            )


def grant_access(root: Path, permissions: int) -> None:
    """Lets the container's user access these files. The folder above `root` keeps others out."""
    for path in (root, *root.rglob("*")):
        if not path.is_symlink():
            mode = path.stat().st_mode
            path.chmod(mode | permissions | (0o001 if mode & 0o100 else 0))


class DockerBackend:
    """Runs a runner or a proposer in Docker containers on this machine."""

    evidence_mount = _EVIDENCE
    is_confining = True

    def __init__(
        self, settings: Sandbox, project: Project, workspace: Workspace, progress: Progress
    ) -> None:
        self._project, self._workspace = project, workspace
        name = engine.image_name(project, settings)
        with engine.build_context(project, settings, workspace) as context:
            self._sandbox = DockerSandbox(settings, name, context, workspace.root, progress)

    @asynccontextmanager
    async def open(self, deployment: Deployment) -> AsyncIterator[Launch]:
        project, sandbox, program = self._project, self._sandbox, deployment.program
        paths = container_files(project, sandbox.settings, deployment.commit)
        with exported(project, self._workspace, paths, deployment) as files:
            grant_access(files, 0o004)
            command, layout, port = deployment.command, Layout.of(project), deployment.port
            launch = InContainer("runner", command, sandbox, files, program.env, layout, port=port)
            if program.setup:
                await set_up(launch.for_setup(program.setup), program.timeout_seconds)
            yield launch

    @contextmanager
    def proposer(
        self, command: Command, env: Collection[str], draft: Path, evidence: Path
    ) -> Iterator[Launch]:
        project, sandbox = self._project, self._sandbox
        paths = container_files(project, sandbox.settings, project.commit)
        paths &= proposer_files(project, sandbox.settings)
        command, layout = with_trusted_paths(command, project, FILES), Layout(project.folder)
        env = [f"PYTHONPATH={FILES / project.folder}", *env]
        with exported(project, self._workspace, paths) as files:
            grant_access(files, 0o004)
            grant_access(evidence, 0o004)
            yield InContainer("proposer", command, sandbox, files, env, layout, draft, evidence)
