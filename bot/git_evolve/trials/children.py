"""A program that the bot has started, wherever it runs: read as it goes, and ended in time."""

import os
import selectors
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Protocol

from git_evolve import interrupts
from git_evolve.errors import ConfigError
from git_evolve.redaction import redact

POLL_SECONDS = 0.1
LOG_BYTES = 1 << 16
"""So much of standard error is redacted, so that the cut to its tail halves no secret."""
_TAIL_CHARACTERS = 4000


class Child(ABC):
    def __init__(self, output: int) -> None:
        self._descriptor = output
        self._partial = bytearray()
        self.output_closed = False
        self.log = ""
        """The end of standard error, once the child has ended."""
        os.set_blocking(output, False)

    def fileno(self) -> int:
        return self._descriptor

    @property
    @abstractmethod
    def status(self) -> int | None:
        """None while it runs."""

    def read_lines(self) -> list[str]:
        """The whole lines that have arrived. Never waits."""
        chunk = self._read()
        self._partial += chunk
        if b"\n" not in chunk:
            return []
        *lines, self._partial = self._partial.split(b"\n")
        return [line.decode(errors="replace") for line in lines]

    def end(self) -> list[str]:
        """Kill whatever still runs, and return the rest of the output."""
        self.log = redact(self._kill().decode(errors="replace"))[-_TAIL_CHARACTERS:].strip()
        return [line.decode(errors="replace") for line in self._partial.split(b"\n") if line]

    @abstractmethod
    def require_started(self) -> None:
        """Call after `end`. Raises if there was nothing to run."""

    def require_intact(self) -> None:  # noqa: B027  (a process has no machinery that could fail)
        """Call after `end`. Raises if it was ended by a fault that was not its own."""

    @abstractmethod
    def _kill(self) -> bytes:
        """Drain and close the output too. Returns the end of standard error."""

    def _drain(self) -> None:
        while chunk := self._read():
            self._partial += chunk

    def _read(self) -> bytes:
        try:
            chunk = os.read(self._descriptor, 1 << 16)
        except BlockingIOError:
            return b""
        self.output_closed |= not chunk
        return chunk


class Launch(Protocol):
    @property
    def role(self) -> str:
        """Its key in `evolve.yaml`, for messages."""

    def start(self, stdin: bytes) -> Child: ...


def cannot_start(role: str, cause: str, where: str) -> ConfigError:
    return ConfigError(
        f"evolve.yaml: {role}.command: could not be started: {cause}. Check that "
        f"the program is {where}, or is committed and executable (`chmod +x`)."
    )


def wait_for_output(children: Iterable[Child]) -> None:
    """Return when one of them has written, or after a moment."""
    with selectors.DefaultSelector() as selector:
        for child in children:
            if not child.output_closed:
                selector.register(child, selectors.EVENT_READ)
        selector.select(POLL_SECONDS)


@dataclass(frozen=True)
class Finished:
    status: int | None
    """None if it ran out of time."""
    output: str
    log: str


def run_to_end(
    launch: Launch, stdin: bytes, timeout_seconds: float, check_clock: Callable[[], None]
) -> Finished:
    deadline = time.monotonic() + timeout_seconds
    lines: list[str] = []
    with interrupts.deferred():
        child = launch.start(stdin)
        try:
            while (status := child.status) is None and time.monotonic() < deadline:
                if interrupts.requested():
                    break
                check_clock()
                wait_for_output([child])
                lines += child.read_lines()
        finally:
            lines += child.end()
    child.require_intact()
    child.require_started()
    return Finished(status, "\n".join(lines), child.log)
