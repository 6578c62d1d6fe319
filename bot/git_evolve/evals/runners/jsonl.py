"""A command that speaks the JSON Lines protocol itself."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from git_evolve.evals.protocol import Request, parse_line
from git_evolve.evals.runners.exchange import Reply, Tool
from git_evolve.records import as_text


class JsonLines(Tool):
    """Runs tasks through a command that reads and writes the bot's own JSON Lines protocol."""

    def __init__(self, command: str | list[str], is_persistent: bool = False) -> None:
        self.command, self.is_persistent = command, is_persistent

    def name_of(self, request: Request) -> Hashable:
        return request.task.id, request.trial

    def begin(self, requests: Sequence[Request]) -> "_Lines":
        return _Lines(b"".join(request.line() for request in requests))


@dataclass(frozen=True)
class _Lines:
    stdin: bytes
    is_complete: bool = False

    def further(self, request: Request) -> bytes:
        return request.line()

    def read(self, line: str) -> list[Reply] | None:
        if (message := parse_line(line)) is None:
            return None
        return [Reply(as_text(message["id"]), as_text(message.get("trial")), message)]

    def conclude(self, log: str) -> list[Reply]:
        return []
