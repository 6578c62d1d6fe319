"""What the runners that wrap a tool have in common."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from pydantic import AliasPath, BaseModel, ConfigDict, Field, ValidationError

from git_evolve.config.programs import Runner
from git_evolve.evals.protocol import Request
from git_evolve.evals.runners.exchange import Reply, Result, Tool
from git_evolve.evals.runners.script import SHELL, Call, Transcript
from git_evolve.records import shorten
from git_evolve.redaction import redact

Results = Iterable[tuple[str, Result]]
"""By task id."""


class Reported(BaseModel):
    """A part of a tool's output. Keys that are not named are ignored."""

    model_config = ConfigDict(coerce_numbers_to_str=True, defer_build=True)


def at(*path: str, default: Any = None) -> Any:
    """A field of a `Reported` whose value lies under these nested keys."""
    return Field(default, validation_alias=AliasPath(*path))


def total(amounts: Iterable[float | None]) -> float | None:
    known = [amount for amount in amounts if amount is not None]
    return sum(known) if known else None


class ScriptedTool(Tool):
    """The base of the runners that wrap an existing eval tool in a shell script."""

    command = SHELL

    def __init__(self, runner: Runner, is_graded: bool) -> None:
        self.runner = runner
        self.is_graded = is_graded

    @abstractmethod
    def call(self, requests: Sequence[Request]) -> Call: ...

    def streamed(self, record: Any) -> Results:
        """From a record that its shim reports while it runs."""
        return ()

    def concluded(self, requests: Sequence[Request], transcript: Transcript, log: str) -> Results:
        """From what it has printed and written by its end."""
        return ()

    def listing(self) -> Call | None:
        """A call that names the tool's own tasks, and runs none."""
        return None

    def tasks(self, records: list[Any], transcript: Transcript) -> list[dict[str, Any]]:
        return records

    def private_fields(self, records: list[Any]) -> Sequence[str]:
        """The fields of its own tasks that hold the answer, from the records of its listing."""
        return ()

    def line_of(self, request: Request) -> bytes:
        """A request, for a tool that reads them from its input."""
        return request.line()

    def transcript(self, requests: Sequence[Request]) -> tuple[Transcript, bytes]:
        """What reads a process's output, and that process's input."""
        transcript = Transcript(self.call(requests))
        return transcript, transcript.script

    def begin(self, requests: Sequence[Request]) -> "_Exchange":
        return _Exchange(self, requests)


class _Exchange:
    def __init__(self, tool: ScriptedTool, requests: Sequence[Request]) -> None:
        self._tool = tool
        self._requests = requests
        self._trials = {request.task.id: str(request.trial) for request in requests}
        self._transcript, self.stdin = tool.transcript(requests)

    @property
    def is_complete(self) -> bool:
        return self._transcript.is_complete

    def further(self, request: Request) -> bytes:
        self._trials[request.task.id] = str(request.trial)
        return self._tool.line_of(request)

    def read(self, line: str) -> Iterator[Reply] | None:
        was_printing = self._transcript.status is None
        if (record := self._transcript.take(line)) is not None:
            return self._replies(self._tool.streamed(record))
        return None if line and was_printing and self._transcript.status is None else iter(())

    def conclude(self, log: str) -> Iterator[Reply]:
        if self.is_complete:
            yield from self._replies(self._tool.concluded(self._requests, self._transcript, log))

    def _replies(self, results: Results) -> Iterator[Reply]:
        try:
            for name, result in results:
                if name not in self._trials:
                    raise ValueError(f"ran '{shorten(redact(name), 80)}', which it was not asked")
                yield Reply(name, self._trials[name], result)
        except ValidationError as invalid:
            error = invalid.errors()[0]
            where = ".".join(map(str, error["loc"]))
            raise ValueError(
                f"wrote a result that cannot be read: {where}: {error['msg']}"
            ) from None
