"""The connection to Ray, and the mailbox through which workers' output comes back."""

import asyncio
import atexit
import hashlib
import logging
import os
import pickle
import secrets
import socket
import sys
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import cache, partial
from itertools import count
from typing import Any

from git_evolve.errors import ConfigError, EvolveError, OutageError
from git_evolve.records import shorten
from git_evolve.redaction import redact

try:
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy
except ImportError:
    raise ConfigError(
        "evolve.yaml: ray: needs Ray. In git-evolve's folder, run `pip install '.[ray]'`."
    ) from None

from git_evolve.evals.backends.ray import worker
from git_evolve.evals.backends.ray.worker import Batch, Ending, Parcel

_ANSWER_SECONDS, _PULL_SECONDS = 60, 1800
_MOST_WAITING = 100_000
"""Calls that the mailbox has open at once. Each connection to the gateway keeps two open."""


Listener = Callable[[worker.Message], None]
"""Receives what a worker sends back about one batch."""


def _mailbox_class() -> type:
    """Defines the mailbox locally, so that Ray sends it by value and the head needs no install."""

    class Mailbox:
        """Holds the workers' output on the cluster until the bot fetches it."""

        def __init__(self) -> None:
            self._messages: list[tuple[int, bytes]] = []
            self._arrived = asyncio.Event()
            self._unwanted: set[int] = set()
            self._inputs: dict[int | str, asyncio.Queue[bytes | None]] = {}
            """Of each batch, and of each direction of a connection to the gateway."""

        async def post(self, number: int, message: bytes) -> bool:
            self._messages.append((number, message))
            self._arrived.set()
            return number not in self._unwanted

        async def collect(self) -> list[tuple[int, bytes]]:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._arrived.wait(), 1)
            messages, self._messages = self._messages, []
            self._arrived.clear()
            return messages

        async def drop(self, number: int) -> None:
            self._unwanted.add(number)
            if number in self._inputs:
                await self.feed(number, None)

        async def feed(self, name: int | str, more: bytes | None) -> None:
            self._inputs.setdefault(name, asyncio.Queue()).put_nowait(more)

        async def next_input(self, name: int | str) -> bytes | None:
            more = await self._inputs.setdefault(name, asyncio.Queue()).get()
            if more is None:
                del self._inputs[name]
            return more

    return Mailbox


class Cluster:
    """The connection to Ray, through which files and batches are sent to workers."""

    def __init__(self, address: str) -> None:
        self.owner = secrets.token_hex(8)
        self.nodes = set[str]()
        """The nodes that have run a batch, and so have folders to remove."""
        self._archives: dict[str, worker.Archive] = {}
        self._listeners: dict[int, Listener] = {}
        self._numbers = count()
        self._lost: deque[tuple[int, Ending]] = deque()
        self._run = ray.remote(num_cpus=1, max_retries=0)(worker.run_batch)
        self._clear = ray.remote(num_cpus=0, max_retries=0)(worker.clear)
        self._fault: OutageError | None = None
        try:
            _join(address)
            # On the head node, it outlives any worker.
            on_head = ray.remote(num_cpus=0, resources={"node:__internal_head__": 0.001})
            mailbox = on_head(_mailbox_class()).options(max_concurrency=_MOST_WAITING)
            self._mailbox: Any = mailbox.remote()
            ray.get(self._mailbox.drop.remote(-1), timeout=_ANSWER_SECONDS)
        except (OSError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
            raise _outage(f"reach Ray at {address}", error) from None
        self._is_open = True
        self._reader = threading.Thread(target=self._deliver, daemon=True)
        self._reader.start()
        atexit.register(self._close)

    def ship(self, packed: bytes) -> worker.Archive:
        name = hashlib.sha256(packed).hexdigest()[:32]
        if name not in self._archives:
            # Older ones leave the object store. Nodes keep their own copies.
            self._archives = dict(list(self._archives.items())[-7:])
            self._archives[name] = worker.Archive(name, ray.put(packed))
        return self._archives[name]

    def submit(self, spec: Parcel, batch: Batch, listener: Listener) -> tuple[int, Any]:
        if self._fault:
            raise self._fault
        number = next(self._numbers)
        self._listeners[number] = listener
        task = self._run.remote(spec, batch, self._mailbox, number)
        task.future().add_done_callback(partial(self._task_ended, number))
        return number, task

    def image_versions(self, names: list[str]) -> list[str]:
        """Resolves the images' names on one of the workers."""
        task = ray.remote(num_cpus=1, max_retries=0)(worker.image_versions).remote(names)
        try:
            found = ray.get(task, timeout=_PULL_SECONDS)
        except ray.exceptions.RayError as error:
            raise _outage("ask a Ray worker for the sandbox's image", error) from None
        if isinstance(found, EvolveError):
            raise found
        return list(found)

    def feed(self, number: int, more: bytes | None) -> None:
        if not self._fault:
            self._mailbox.feed.remote(number, more)

    def end_of(self, connection: worker.Connected) -> worker.MailboxEnd:
        return worker.MailboxEnd(self._mailbox, connection.requests, connection.replies)

    def stop(self, number: int, task: Any, *, is_queued: bool) -> None:
        if not self._fault:
            self._mailbox.drop.remote(number)
            if is_queued:
                ray.cancel(task)

    def forget(self, number: int) -> None:
        self._listeners.pop(number, None)

    def clear(self, name: str = "") -> list[Any]:
        """Removes one harness's folder, or all of this invocation's, from the nodes that are up."""
        pinned = (NodeAffinitySchedulingStrategy(node, soft=False) for node in set(self.nodes))
        options = (self._clear.options(scheduling_strategy=where) for where in pinned)
        return [] if self._fault else [task.remote(self.owner, name) for task in options]

    def _task_ended(self, number: int, done: "Future[None]") -> None:
        """Notes a lost worker. It runs in Ray's thread, where a call to Ray could deadlock."""
        if not done.cancelled() and (error := done.exception()):
            cause = getattr(error, "cause", None) or error
            said = f"{type(cause).__name__}: {shorten(redact(str(cause).strip()), 300)}"
            unready = f"A Ray worker cannot run git-evolve ({said}). Install it on every worker."
            fault = OutageError(unready) if "No module named" in str(error) else None
            self._lost.append((number, Ending(fault=fault, lost=said)))

    def _deliver(self) -> None:
        try:
            while self._is_open:
                # A loss is told only after all that its worker had posted.
                lost = [self._lost.popleft() for _ in range(len(self._lost))]
                collected = ray.get(self._mailbox.collect.remote(), timeout=_ANSWER_SECONDS)
                for number, message in [*((n, pickle.loads(m)) for n, m in collected), *lost]:
                    if listener := self._listeners.get(number):
                        listener(message)
        except Exception as error:
            self._fault = _outage("hear from Ray's head node", error)
            for listener in list(self._listeners.values()):
                listener(Ending(fault=self._fault))

    def _close(self) -> None:
        """Cleans up before Ray's shutdown, which kills the process if a thread still uses Ray."""
        self._is_open = False
        with suppress(Exception):
            self._mailbox.post.remote(-1, pickle.dumps(None))
            if tasks := self.clear():
                ray.wait(tasks, num_returns=len(tasks), timeout=10)
        self._reader.join(5)


@cache
def connect(address: str) -> Cluster:
    """Returns the one connection, since a process can join a cluster only once."""
    return Cluster(address)


def _join(address: str) -> None:
    host, _, port = address.removeprefix("ray://").rpartition(":")
    if port.isdecimal():
        # Ray itself keeps trying a closed port for many minutes.
        socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    sys.stdout = sys.stderr  # Ray prints its warnings there; results go to sys.__stdout__
    # Workers' logs would reach the terminal unredacted.
    ray.init(address=address, log_to_driver=False, logging_level=logging.ERROR)


def _outage(doing: str, error: Exception) -> OutageError:
    return OutageError(
        f"Could not {doing}: {shorten(redact(str(error).strip()), 400)}\nNothing runs here in its "
        "place. Start the cluster, or correct `ray` in evolve.yaml; the same command carries on."
    )
