"""What the pool needs of any kind of runner, and the plainest kind, which speaks JSON Lines."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from git_evolve.evals.protocol import Failure, Request, parse_line
from git_evolve.records import as_text

Result = Mapping[str, Any] | Failure
"""The fields of a result in the JSON Lines protocol, or a failure that is known already."""


@dataclass(frozen=True)
class Reply:
    """A result from a runner, with the task and trial that it answers."""

    id: str
    trial: str
    result: Result


@dataclass
class Exchange:
    """One process's input, and the reading of its output. This one speaks JSON Lines."""

    stdin: bytes
    is_complete: bool = False
    """Whether all output has arrived, although the process may still be running."""

    def further(self, request: Request) -> bytes:
        """The input that gives a persistent process its next request."""
        return request.line()

    def read(self, line: str) -> Iterable[Reply] | None:
        """Returns a line's results, or None for a log line. Raises ValueError for a bad result."""
        if (message := parse_line(line)) is None:
            return None
        return [Reply(as_text(message["id"]), as_text(message.get("trial")), message)]

    def conclude(self, log: str) -> Iterable[Reply]:
        """Returns the results that are known only when the process ends. Raises like `read`."""
        return ()


class Tool(ABC):
    """What each kind of runner provides, so that all can be started and read in the same way."""

    command: str | list[str]
    batch_size: int | None = None
    """The batch size, if this kind allows only one."""
    is_persistent = False
    """Whether it answers each request as it comes, so that it can be kept running."""
    is_serial = False
    """Whether it works on one request at a time, so that a crash spares the later ones."""
    grace_seconds = 0
    """How much longer to wait for a tool that applies `timeout_seconds` itself."""

    def name_of(self, request: Request) -> Hashable:
        """Names a request as results do. No process is given two requests with the same name."""
        return request.task.id

    @abstractmethod
    def begin(self, requests: Sequence[Request]) -> Exchange: ...


class JsonLines(Tool):
    """Runs tasks through a command that reads and writes the bot's own JSON Lines protocol."""

    def __init__(self, command: str | list[str], is_persistent: bool = False) -> None:
        self.command, self.is_persistent = command, is_persistent

    def name_of(self, request: Request) -> Hashable:
        return request.task.id, request.trial

    def begin(self, requests: Sequence[Request]) -> Exchange:
        return Exchange(b"".join(request.line() for request in requests))
