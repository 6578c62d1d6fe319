"""The write-ahead file: what a run has paid for or noted since the journal's last commit."""

import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import reduce
from itertools import takewhile
from operator import or_
from pathlib import Path
from typing import Annotated, Any

from pydantic import ConfigDict, Field, GetPydanticSchema, TypeAdapter, ValidationError

from git_evolve import events
from git_evolve.errors import GitError
from git_evolve.records import Spend
from git_evolve.store.journal.results import Result
from git_evolve.store.locks import append_whole, force_to_disk

_BY_KIND: Any = Annotated[reduce(or_, events.Event.KINDS), Field(discriminator="kind")]
AnyEvent = Annotated[events.Event, GetPydanticSchema(lambda _, get: get.generate_schema(_BY_KIND))]
"""An event that is read as the class which its `kind` names."""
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
_BACKGROUND = ThreadPoolExecutor(1, "write-ahead")
_SECONDS_BETWEEN_FORCES = 0.05


class WriteAhead:
    """A local file that saves results until the journal's next commit, in case of a crash.

    A thread forces each line to disk, so that results which arrive together wait for it once.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self.lines: list[Line] = []
        self.size = 0
        self._forcing: Future[None] | None = None

    def load(self) -> None:
        try:
            # What follows the last newline is a line that a crash cut short.
            *lines, _ = self._path.read_bytes().split(b"\n")
            # A power cut leaves zeros in place of what had not reached the disk.
            self.lines = [_LINE.validate_json(line) for line in takewhile(_is_whole, lines)]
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
        if self._forcing and self._forcing.done():
            self._forcing.result()  # raises if the disk has failed
        if len(self.lines) == 1:  # the folders below `.git` may be as new as the file
            self._forcing = _BACKGROUND.submit(_force, self._path, *self._path.parents[:4])
        elif not self._forcing or self._forcing.running() or self._forcing.done():
            self._forcing = _BACKGROUND.submit(_force, self._path)

    def clear(self) -> None:
        """Deletes the file. Call it only once the journal's commit is on disk."""
        self.lines, self.size = [], 0
        self._path.unlink(missing_ok=True)

    @property
    def results(self) -> list[Result]:
        return [line.result for line in self.lines if line.result]

    def as_events(self) -> list[Stamped]:
        """Returns the events of the file, with the payments for each purpose added up."""
        parts: dict[events.Spent, list[Spend]] = {}
        at = 0
        for line in self.lines:
            if line.spent:
                parts.setdefault(replace(line.spent, spend=Spend()), []).append(line.spent.spend)
                at = line.at
        paid = [(at, replace(purpose, spend=sum(each, Spend()))) for purpose, each in parts.items()]
        return [*(stamped for line in self.lines for stamped in line.noted), *paid]


def _force(*paths: Path) -> None:
    with suppress(FileNotFoundError):  # the journal has taken the file in meanwhile
        force_to_disk(*paths)
        time.sleep(_SECONDS_BETWEEN_FORCES)


def _is_whole(line: bytes) -> bool:
    return b"\0" not in line
