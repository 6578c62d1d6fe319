"""What runs on a worker: one batch, in a tree that the node fetches once."""

import pickle
import secrets
import select
import shutil
import socket
import tarfile
import tempfile
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import ray

from git_evolve.concurrency import run_async
from git_evolve.config.schema import Sandbox
from git_evolve.errors import EvolveError, OutageError
from git_evolve.evals.backends.children import POLL_SECONDS, Child, Launch
from git_evolve.evals.backends.confined.confinement import BuiltInSandbox, Confinement, Rules
from git_evolve.evals.backends.confined.kernel import is_switched_off
from git_evolve.evals.backends.docker import engine
from git_evolve.evals.backends.docker.containers import DockerSandbox, InContainer, grant_access
from git_evolve.evals.backends.environment import Layout, set_up
from git_evolve.evals.backends.local import OnHost
from git_evolve.evals.backends.tunnels import BACKLOG, LOOPBACK, forwarding, readdressed
from git_evolve.progress import Silent
from git_evolve.store.locks import locked, write_whole

_HEARTBEAT_SECONDS = 0.5
# A worker's process lives on between batches, and prepares each sandbox only once.
_built_in_sandbox = cache(BuiltInSandbox)
_docker_sandboxes: dict[tuple[str, str, str], DockerSandbox] = {}


@dataclass(frozen=True)
class Archive:
    """A tar file in Ray's object store. Only a node that lacks its hash fetches it."""

    hash: str
    reference: Any


@dataclass(frozen=True)
class Parcel:
    """What a worker needs to set up one harness and run it. A node's batches share one folder."""

    owner: str
    """Names the invocation, and so the folder on each node that is removed at its end."""
    name: str
    version: str
    tree: Archive
    command: str | list[str]
    setup: str | list[str] | None
    timeout_seconds: float
    env: tuple[str, ...]
    sandbox: Sandbox | None
    image: str
    context: Archive | None
    """What the sandbox's image is built from."""
    layout: Layout
    rules: Rules | None
    """The built-in sandbox's rules, if it is to be used."""
    port: int | None
    """The gateway's, on the bot's machine."""


@dataclass(frozen=True)
class Batch:
    """One start of a parcel's command."""

    stdin: bytes
    keep_open: bool
    env: Mapping[str, str]
    """These replace some of the parcel's variables."""
    setup_env: Mapping[str, str] = field(default_factory=dict)
    """The same for `setup`, if this batch is the first on its node."""


@dataclass(frozen=True)
class Ending:
    """A worker's message that its batch has ended, and how."""

    status: int | None = None
    log: bytes = b""
    fault: EvolveError | None = None
    lost: str = ""
    """What Ray says, if the worker or its node has died."""


@dataclass(frozen=True)
class Arrived:
    """A worker's message that it has taken a batch, and on which node."""

    node: str


@dataclass(frozen=True)
class Connected:
    """A worker's message that its batch calls the gateway. It names two queues in the mailbox."""

    requests: str = field(default_factory=secrets.token_hex)
    replies: str = field(default_factory=secrets.token_hex)


@dataclass(frozen=True)
class MailboxEnd:
    """One end of a connection through the mailbox, since a worker may have no way to the bot."""

    mailbox: Any
    incoming: str
    outgoing: str

    def receive(self) -> bytes:
        return self._call("next_input", self.incoming) or b""

    def send(self, data: bytes) -> None:
        self._call("feed", self.outgoing, data or None)

    def close(self) -> None:
        """The mailbox drops a queue when its end has been read."""

    def _call(self, method: str, *arguments: object) -> Any:
        with suppress(Exception):  # the cluster is lost, which the batch itself will report
            if ray.is_initialized():  # or Ray would start a cluster of its own
                return _get(getattr(self.mailbox, method).remote(*arguments))
        return None


Message = Arrived | Confinement | Connected | bytes | Ending
"""What a worker posts about a batch. The bytes are its output."""


def run_batch(spec: Parcel, batch: Batch, mailbox: Any, number: int) -> None:
    """Runs one batch and posts its messages. The mailbox's reply says whether to go on."""

    def post(message: Message) -> bool:
        # As bytes, since the mailbox may not know these classes.
        return bool(_get(mailbox.post.remote(number, pickle.dumps(message))))

    def connect() -> MailboxEnd:
        post(connection := Connected())
        return MailboxEnd(mailbox, connection.replies, connection.requests)

    keep_open, tunnel = batch.keep_open, ExitStack()
    try:
        if (own := version("git-evolve")) != spec.version:
            raise OutageError(
                f"A Ray worker has git-evolve {own}, and this is {spec.version}. Install the same."
            )
        if not post(Arrived(ray.get_runtime_context().get_node_id())):
            return
        if spec.port:
            listener = socket.create_server((LOOPBACK, 0), backlog=BACKLOG)
            tunnel.enter_context(forwarding(listener, connect))
            spec, batch = _through(listener.getsockname()[1], spec, batch)
        launch = _launch(spec, batch.setup_env)
        if isinstance(launch, OnHost) and launch.confinement:
            post(launch.confinement)
        if not post(b""):
            post(Ending())
            return
        child = launch.start(batch.stdin, keep_open=keep_open, env=batch.env)
        try:
            _forward(child, post, partial(mailbox.next_input.remote, number) if keep_open else None)
        finally:
            if keep_open:
                mailbox.drop.remote(number)  # which ends the wait for its next input
            status, log = child.status, child.stop()
        post(child.take_output())
        child.require_intact()
        post(Ending(status, log))
    except EvolveError as fault:
        post(Ending(fault=fault))
    finally:
        tunnel.close()


def _through(port: int, spec: Parcel, batch: Batch) -> tuple[Parcel, Batch]:
    """The same work, with this port of the worker in place of the gateway's."""
    assert spec.port
    moved = partial(readdressed, port=spec.port, address=f"{LOOPBACK}:{port}")
    batch = replace(batch, env=moved(batch.env), setup_env=moved(batch.setup_env))
    return replace(spec, port=port), batch


def _forward(
    child: Child, post: Callable[[bytes], bool], next_input: Callable[[], Any] | None
) -> None:
    """Relays input and output until the child has ended, or the bot no longer wants it."""
    posted_at = time.monotonic()
    awaited = next_input().future() if next_input else None
    while (status := child.status) is None or not (status or child.output_closed):
        open_output = [] if child.output_closed else [child]
        select.select(open_output, [], [], POLL_SECONDS / (4 if awaited else 1))
        if next_input and awaited and awaited.done():
            child.send(more := awaited.result())
            awaited = None if more is None else next_input().future()
        child.poll()
        if (output := child.take_output()) or time.monotonic() - posted_at > _HEARTBEAT_SECONDS:
            posted_at = time.monotonic()
            if not post(output):
                return


def image_versions(names: list[str]) -> list[str] | EvolveError:
    """Returns the images' digests or the error, since Ray would add a traceback to a raised one."""
    try:
        return engine.image_versions(names, Silent())
    except EvolveError as fault:
        return fault


def clear(owner: str, name: str = "") -> None:
    shutil.rmtree(_home(owner) / name, ignore_errors=True)


def _get(reference: Any) -> Any:
    """Waits without `ray.get`, which frees the task's CPU and so lets too many batches start."""
    return reference.future().result()


def _home(owner: str) -> Path:
    return Path(tempfile.gettempdir(), f"git-evolve-ray-{owner}")


def _launch(spec: Parcel, setup_env: Mapping[str, str]) -> Launch:
    """The first batch on a node unpacks the files and runs `setup`. The others wait for that."""
    home = _home(spec.owner)
    home.mkdir(mode=0o700, exist_ok=True)
    own = home / spec.name
    files, start = own / "files", own / "files" / spec.layout.folder
    with locked(own / "lock"):
        launch = _in_container(spec, spec.sandbox, files) if spec.sandbox else _on_host(spec, files)
        if not (own / "ready").exists():
            _unpack(spec.tree, home, files)
            start.mkdir(parents=True, exist_ok=True)
            if spec.sandbox:
                grant_access(files, 0o004)
            if spec.setup:
                (packages := home / "packages").mkdir(exist_ok=True)
                setup = launch.for_setup(spec.setup, packages)
                run_async(set_up(setup, spec.timeout_seconds, setup_env))
            (own / "ready").touch()
    return launch


def _on_host(spec: Parcel, files: Path) -> OnHost:
    env, confinement = spec.layout.environment(files, spec.env), None
    if spec.rules and not is_switched_off():
        sandbox = _built_in_sandbox(spec.rules, spec.env, _home(spec.owner))
        confinement = sandbox.confine(files.with_name("own"), files)
    return OnHost("runner", spec.command, files / spec.layout.folder, env, None, confinement)


def _in_container(spec: Parcel, settings: Sandbox, files: Path) -> InContainer:
    home = _home(spec.owner)
    with locked(home / "image.lock"):
        if (key := (spec.owner, spec.image, settings.model_dump_json())) not in _docker_sandboxes:
            context = _unpack(spec.context, home, home / "context") if spec.context else None
            _docker_sandboxes[key] = DockerSandbox(settings, spec.image, context, home, Silent())
    box = _docker_sandboxes[key]
    return InContainer("runner", spec.command, box, files, spec.env, spec.layout, port=spec.port)


def _unpack(archive: Archive, home: Path, target: Path) -> Path:
    packed = home / "trees" / f"{archive.hash}.tar"
    with locked(packed.with_suffix(".lock")):
        if not packed.exists():
            write_whole(packed, _get(archive.reference))
    shutil.rmtree(target, ignore_errors=True)
    with tarfile.open(packed) as tar:
        # Debian 12 has a Python without filters. The bot itself has packed the archive.
        tar.extraction_filter = getattr(tarfile, "tar_filter", None)
        tar.extractall(target)
    return target
