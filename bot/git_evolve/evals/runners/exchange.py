"""What the scheduler needs of any kind of runner."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from git_evolve.evals.protocol import Failure, Request

Result = Mapping[str, Any] | Failure
"""The fields of a result in the JSON Lines protocol, or a failure that is known already."""


@dataclass(frozen=True)
class Reply:
    """A result from a runner, with the task and trial that it answers."""

    id: str
    trial: str
    result: Result


class Exchange(Protocol):
    """One process's input, and the reading of its output."""

    @property
    def stdin(self) -> bytes: ...

    @property
    def is_complete(self) -> bool:
        """Nothing more is to come, although the process may linger."""

    def further(self, request: Request) -> bytes:
        """The input that gives a persistent process its next request."""

    def read(self, line: str) -> Iterable[Reply] | None:
        """None for a line of log. Raises ValueError for a result that cannot be read."""

    def conclude(self, log: str) -> Iterable[Reply]:
        """What can be told once the process has ended. Raises as `read` does."""


class Tool(ABC):
    """What each kind of runner provides, so that all can be started and read in the same way."""

    command: str | list[str]
    batch_size: int | None = None
    """Set if the kind leaves no choice."""
    is_persistent = False
    """It answers each request as it comes, so it can be kept running and given the next."""
    is_serial = False
    """It is known to work on one request at a time, so a crash has not touched later ones."""

    def name_of(self, request: Request) -> Hashable:
        """Requests with one name cannot be told apart, so no process gets two."""
        return request.task.id

    @abstractmethod
    def begin(self, requests: Sequence[Request]) -> Exchange: ...
