"""A program that the bot has started: reading its output as it comes, and ending it in time."""

import asyncio
import os
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Protocol

from git_evolve import interrupts
from git_evolve.errors import ConfigError, EvolveError, OutageError
from git_evolve.evals.backends.reads import ReadWatch
from git_evolve.redaction import redact

POLL_SECONDS = 0.1
LOG_BYTES = 1 << 16
"""How much of standard error is redacted before its tail is cut, so that no secret is halved."""
_TAIL_CHARACTERS = 4000
FLOOD_BYTES = 256_000_000
"""The most that a child may write between two results."""
FLOODED = f"wrote more than {FLOOD_BYTES // 10**6} MB without a result"
_LINE_BYTES = 64
"""Each line counts as this many extra bytes, since a flood of short lines is slowest to read."""


class InputWriter:
    """Writes to a child's input without blocking, since the child may be writing to us."""

    def __init__(self, descriptor: int, close: Callable[[], None]) -> None:
        os.set_blocking(descriptor, False)
        self._descriptor, self._close = descriptor, close
        self._unsent = b""
        self._is_ending = self._is_closed = False

    def send(self, more: bytes | None) -> None:
        self._unsent += more or b""
        self._is_ending |= more is None
        try:
            while self._unsent and not self._is_closed:
                self._unsent = self._unsent[os.write(self._descriptor, self._unsent) :]
        except BlockingIOError:
            return
        except ConnectionError:  # it has ended, as its status will tell
            self._unsent = b""
        if self._is_ending:
            self.close()

    def close(self) -> None:
        if not self._is_closed:
            self._is_closed = True
            with suppress(OSError):
                self._close()


class Child(ABC):
    """A running program that the bot can read from and stop, wherever it runs."""

    where = "on PATH"
    """Where the program is looked for, as an error message puts it."""
    not_started: tuple[int, ...] = (126, 127)
    """The exit statuses by which a shell says that it found nothing to run."""
    fault: EvolveError | None = None
    """What has ended it, if that was not its own doing."""
    lost = ""
    """How its machine was lost, if that is what ended it."""

    def __init__(self, role: str, output: int, writer: InputWriter | None = None) -> None:
        self._role, self._descriptor, self._writer = role, output, writer
        self._partial = bytearray()
        self.output_closed = False
        self.written = 0
        """Bytes of output and of log so far."""
        self.long_log = ""
        """Once it has ended, the end of its standard error, with room for chained tracebacks."""
        self.folders = ExitStack()
        """Those that were made for it alone, and are removed when it has ended."""
        os.set_blocking(output, False)

    def fileno(self) -> int:
        return self._descriptor

    @property
    @abstractmethod
    def status(self) -> int | None:
        """Its exit status, or None while it runs."""

    @property
    def is_waiting(self) -> bool:
        """Whether it is still in a cluster's queue, where the timeout does not count."""
        return False

    def send(self, more: bytes | None) -> None:
        """Adds to the input of a child that was started with `keep_open`. None ends the input."""
        if self._writer:
            self._writer.send(more)

    def denials(self, said: str) -> list[str]:
        """Explains each refusal by the sandbox that its output mentions, and gives the fix."""
        return []

    def withdraw(self) -> None:  # noqa: B027  (only a cluster has a queue)
        """Cancels it, if it is still in a queue."""

    @property
    def log(self) -> str:
        return tail_of(self.long_log)

    def poll(self) -> bool:
        """Reads what has arrived, and returns whether a line has ended. It never blocks."""
        if self._writer:
            self._writer.send(b"")
        chunk = self._read()
        self._partial += chunk
        self.written += len(chunk) + _LINE_BYTES * chunk.count(b"\n")
        return b"\n" in chunk

    def take_output(self) -> bytes:
        output, self._partial = bytes(self._partial), bytearray()
        return output

    def read_lines(self) -> list[str]:
        """Returns the whole lines that have arrived."""
        if not self.poll():
            return []
        *lines, self._partial = self._partial.split(b"\n")
        return [line.decode(errors="replace") for line in lines]

    def end(self) -> list[str]:
        """Kills whatever still runs, and returns the rest of the output."""
        with self.folders:
            self.long_log = redact(self.stop().decode(errors="replace"))
        rest = self.take_output().decode(errors="replace")
        return rest.removesuffix("\n").split("\n") if rest else []

    def require_started(self) -> None:
        """Call after `end`. Raises if there was nothing to run."""
        if self.status in self.not_started:
            raise cannot_start(self._role, self.log, self.where, self.denials(self.log))

    def require_intact(self) -> None:
        """Call after `end`. Raises if it was ended by a fault that was not its own."""
        if self.fault:
            raise self.fault

    @abstractmethod
    def stop(self) -> bytes:
        """Kills it, then drains and closes its output. Returns the end of standard error."""

    def _drain(self) -> None:
        limit = len(self._partial) + FLOOD_BYTES  # an orphan may write for ever
        while len(self._partial) < limit and (chunk := self._read()):
            self._partial += chunk

    def _read(self) -> bytes:
        try:
            chunk = os.read(self._descriptor, 1 << 16)
        except BlockingIOError:
            return b""
        self.output_closed |= not chunk
        return chunk


def tail_of(log: str) -> str:
    """Returns as much of the end of a log as is worth showing."""
    return log[-_TAIL_CHARACTERS:].strip()


class Launch(Protocol):
    """A command that is ready to be started, as often as it is needed."""

    @property
    def role(self) -> str:
        """Its key in `evolve.yaml`, for messages."""

    @property
    def reads(self) -> ReadWatch | None:
        """Tells which files it has opened, where that can be seen."""

    def start(
        self, stdin: bytes, *, keep_open: bool = False, env: Mapping[str, str] | None = None
    ) -> Child:
        """`env` replaces some of the variables, for this process alone."""


def cannot_start(role: str, cause: str, where: str, denials: list[str]) -> ConfigError:
    problem = f"evolve.yaml: {role}.command: could not be started"
    if denials:
        return ConfigError(f"{problem}. {denials[0]}")
    return ConfigError(
        f"{problem}: {cause}. Check that the program is {where}, or is committed and "
        "executable (`chmod +x`)."
    )


async def _output_of(child: Child) -> None:
    """Waits until the child has written something, or for one polling interval."""
    loop, has_written = asyncio.get_running_loop(), asyncio.Event()
    if not child.output_closed:
        loop.add_reader(child.fileno(), has_written.set)
    timer = loop.call_later(POLL_SECONDS, has_written.set)
    try:
        await has_written.wait()
    finally:
        timer.cancel()
        loop.remove_reader(child.fileno())


@dataclass(frozen=True)
class Finished:
    """How a program ended, and what it printed."""

    status: int | None
    """The exit status, or None if the bot killed it."""
    ending: str
    """How it ended, in words."""
    output: str
    log: str


def describe_ending(status: int | None, has_flooded: bool, timeout_seconds: float) -> str:
    if status is not None:
        return f"exited with status {status}"
    return FLOODED if has_flooded else f"timed out after {timeout_seconds:g} seconds"


async def run_to_end(
    launch: Launch, stdin: bytes, timeout_seconds: float, env: Mapping[str, str] | None = None
) -> Finished:
    deadline = time.monotonic() + timeout_seconds
    lines: list[str] = []
    with ExitStack() as cleanup:
        with interrupts.deferred():
            child = launch.start(stdin, env=env)
            cleanup.callback(lambda: lines.extend(child.end()))
        while (status := child.status) is None and child.written <= FLOOD_BYTES:
            if child.is_waiting:
                deadline = time.monotonic() + timeout_seconds
            elif time.monotonic() >= deadline:
                break
            await _output_of(child)
            lines += child.read_lines()
    child.require_intact()
    child.require_started()
    if child.lost:
        raise OutageError(f"A worker was lost ({child.lost}). The same command carries on.")
    ending = describe_ending(status, child.written > FLOOD_BYTES, timeout_seconds)
    output = "\n".join(lines)
    if status and (denials := child.denials(f"{tail_of(output)}\n{child.log}")):
        ending += f" ({denials[0]})"
    return Finished(status, ending, output, child.log)
