"""The write-ahead file: what a run has paid for or noted since the journal's last commit."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError

from git_evolve import events
from git_evolve.errors import GitError
from git_evolve.records import Spend
from git_evolve.store.journal.results import Result
from git_evolve.store.locks import append_whole

AnyEvent = Annotated[events.Event, Field(discriminator="kind")]
Stamped = tuple[int, events.Event]
"""With its time in microseconds."""


@dataclass(frozen=True)
class Line:
    """A payment with what it bought, or events that happen together."""

    at: int
    spent: events.Spent | None = None
    result: Result | None = None
    noted: tuple[tuple[int, AnyEvent], ...] = ()

    __pydantic_config__ = ConfigDict(defer_build=True)  # reading seldom needs it


_LINE = TypeAdapter(Line)


class WriteAhead:
    """A local file that saves results until the journal's next commit, in case of a crash."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.lines: list[Line] = []
        self.size = 0

    def load(self) -> None:
        try:
            # What follows the last newline is a line that a crash cut short.
            *lines, _ = self._path.read_bytes().split(b"\n")
            self.lines = [_LINE.validate_json(line) for line in lines]
        except FileNotFoundError:
            self.lines = []
        except ValidationError:
            raise GitError(
                f"{self._path} is damaged. Delete the lines that are not JSON; "
                "their rollouts will run again."
            ) from None

    def add(self, line: Line) -> None:
        append_whole(self._path, content := _LINE.dump_json(line) + b"\n")
        self.lines.append(line)
        self.size += len(content)

    def clear(self) -> None:
        self.lines, self.size = [], 0
        self._path.unlink(missing_ok=True)

    @property
    def results(self) -> list[Result]:
        return [line.result for line in self.lines if line.result]

    def as_events(self) -> list[Stamped]:
        """Payments for one purpose become one."""
        parts: dict[events.Spent, list[Spend]] = {}
        at = 0
        for line in self.lines:
            if line.spent:
                parts.setdefault(replace(line.spent, spend=Spend()), []).append(line.spent.spend)
                at = line.at
        paid = [(at, replace(purpose, spend=sum(each, Spend()))) for purpose, each in parts.items()]
        return [*(stamped for line in self.lines for stamped in line.noted), *paid]
