"""What runs on a worker: one batch, in a tree that the node fetches once."""

import pickle
import shutil
import tarfile
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import ray

from git_evolve.errors import EvolveError, OutageError
from git_evolve.evals.backends.children import POLL_SECONDS, Child, Launch, wait_for_output
from git_evolve.evals.backends.confined.cell import Cell, Rules, Warden
from git_evolve.evals.backends.confined.kernel import is_switched_off
from git_evolve.evals.backends.environment import Entrance, child_environment
from git_evolve.evals.backends.process import OnHost
from git_evolve.evals.backends.provisions import set_up
from git_evolve.progress import Silent
from git_evolve.store.locks import locked, write_whole

if TYPE_CHECKING:
    from git_evolve.config import schema
    from git_evolve.evals.backends.docker.containers import Sandbox

_HEARTBEAT_SECONDS = 0.5


@dataclass(frozen=True)
class Parcel:
    """Carries files to Ray's workers.

    A tar file in the object store. Only a node that lacks its hash fetches it.
    """

    hash: str
    reference: Any


@dataclass(frozen=True)
class Site:
    """What a Ray worker needs to set up one harness and run its command.

    One harness under measurement. The batches on a node share its folder, as local jobs do.
    """

    owner: str
    """Names the invocation, and so the folder on each node that is removed at its end."""
    name: str
    version: str
    tree: Parcel
    role: str
    command: str | list[str]
    setup: str | list[str] | None
    timeout_seconds: float
    env: list[str]
    sandbox: "schema.Sandbox | None"
    image: str
    context: Parcel | None
    """What the sandbox's image is built from."""
    entrance: Entrance
    rules: Rules | None
    """Those of the built-in sandbox, if it is to be used."""


@dataclass(frozen=True)
class Ending:
    """A worker's message that its batch has ended, and how."""

    status: int | None = None
    log: bytes = b""
    fault: EvolveError | None = None
    lost: str = ""
    """What Ray says, if the worker or its node has died."""
    is_unready: bool = False
    """The worker lacks git-evolve."""


@dataclass(frozen=True)
class Arrived:
    """A worker's message that it has taken a batch, and on which node."""

    node: str


def run_batch(site: Site, stdin: bytes, keep_open: bool, mailbox: Any, number: int) -> None:
    """Posts `Arrived`, then the output, then an `Ending`. The answer says whether to go on."""

    def post(message: bytes | Arrived | Cell | Ending) -> bool:
        # As bytes, since the mailbox may not know these classes.
        return bool(_get(mailbox.post.remote(number, pickle.dumps(message))))

    try:
        if (own := version("git-evolve")) != site.version:
            raise OutageError(
                f"A Ray worker has git-evolve {own}, and this is {site.version}. Install the same."
            )
        if not post(Arrived(ray.get_runtime_context().get_node_id())):
            return
        launch = _launch(site)
        if isinstance(launch, OnHost) and launch.cell:
            post(replace(launch.cell))  # a copy, without what only this process can use
        if not post(b""):
            post(Ending())
            return
        child = launch.start(stdin, keep_open=keep_open)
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


def _forward(
    child: Child, post: Callable[[bytes], bool], next_input: Callable[[], Any] | None
) -> None:
    """Until the child has ended, or the bot no longer wants it."""
    posted_at = time.monotonic()
    awaited = next_input().future() if next_input else None
    while (status := child.status) is None or not (status or child.output_closed):
        wait_for_output([child], POLL_SECONDS / (4 if awaited else 1))
        if next_input and awaited and awaited.done():
            child.send(more := awaited.result())
            awaited = None if more is None else next_input().future()
        child.poll()
        if (output := child.take_output()) or time.monotonic() - posted_at > _HEARTBEAT_SECONDS:
            posted_at = time.monotonic()
            if not post(output):
                return


def image_versions(names: list[str]) -> list[str] | EvolveError:
    """It returns its error, since Ray would wrap one that is raised in a traceback."""
    from git_evolve.evals.backends.docker import engine

    try:
        return engine.image_versions(names, Silent())
    except EvolveError as fault:
        return fault


def clear(owner: str, name: str = "") -> None:
    shutil.rmtree(_home(owner) / name, ignore_errors=True)


def _get(reference: Any) -> Any:
    """While `ray.get` waits, Ray lends the task's CPU out, and starts more batches than fit."""
    return reference.future().result()


def _home(owner: str) -> Path:
    return Path(tempfile.gettempdir(), f"git-evolve-ray-{owner}")


def _launch(site: Site) -> Launch:
    home = _home(site.owner)
    home.mkdir(mode=0o700, exist_ok=True)
    files, ready = home / site.name / "files", home / site.name / "ready"
    env = site.entrance.environment(files, site.env)
    launch: Any = OnHost(site.role, site.command, files / site.entrance.folder, env)
    if site.sandbox:
        from git_evolve.evals.backends.docker.containers import InSandbox, open_up

        with locked(home / "image.lock"):
            sandbox = _sandbox(site.sandbox.model_dump_json(), site.image, site.context, home)
        launch = InSandbox(
            site.role, site.command, sandbox, files, site.env, entrance=site.entrance
        )
    with locked(home / site.name / "lock"):
        installer = launch
        if site.rules and not is_switched_off():
            cell = _warden(site.rules, tuple(site.env), home).cell(home / site.name / "own", files)
            (packages := home / "packages").mkdir(exist_ok=True)
            installer = launch.confined(cell.with_package_cache(packages), site.env)
            launch = launch.confined(cell, site.env)
        if not ready.exists():
            _unpack(site.tree, home, files)
            (files / site.entrance.folder).mkdir(parents=True, exist_ok=True)
            if site.sandbox:
                open_up(files, 0o004)
            if site.setup:
                folder = files if site.sandbox else launch.folder
                set_up(replace(installer, command=site.setup, folder=folder), site.timeout_seconds)
            ready.touch()
    return launch  # type: ignore[no-any-return]


@cache
def _warden(rules: Rules, env: tuple[str, ...], home: Path) -> Warden:
    return Warden(rules, child_environment(env), home)


@cache
def _sandbox(settings: str, image: str, context: Parcel | None, home: Path) -> "Sandbox":
    from git_evolve.config import schema
    from git_evolve.evals.backends.docker.containers import Sandbox

    @contextmanager
    def build_context() -> Iterator[Path]:
        assert context is not None
        _unpack(context, home, home / "context")
        yield home / "context"

    return Sandbox(
        schema.Sandbox.model_validate_json(settings), image, build_context(), home, Silent()
    )


def _unpack(parcel: Parcel, home: Path, target: Path) -> None:
    packed = home / "trees" / f"{parcel.hash}.tar"
    with locked(packed.with_suffix(".lock")):
        if not packed.exists():
            write_whole(packed, _get(parcel.reference))
    shutil.rmtree(target, ignore_errors=True)
    with tarfile.open(packed) as archive:
        archive.extractall(target, filter="tar")
