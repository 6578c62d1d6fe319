"""Mixes of candidates, and what they have shown."""

from dataclasses import dataclass
from typing import Literal

from git_evolve.records import Edit


@dataclass(frozen=True)
class TasksOpened:
    """From here on these tasks may shape the edits, so they can never prove one."""

    tasks: tuple[str, ...]
    kind: Literal["tasks_opened"] = "tasks_opened"


@dataclass(frozen=True)
class Concluded:
    """A search has had its last proof. What the run spends from here on belongs to the next."""

    funds: str
    """Names the budget, the suite and the harness that it ended with."""
    kind: Literal["concluded"] = "concluded"


@dataclass(frozen=True)
class Mixed:
    """The trials under the measurement key `key` are of `base` with these candidates merged in."""

    key: str
    setup: str
    """Names the runner and the grader."""
    base: str
    candidates: tuple[int, ...]
    trial: int = 0
    tasks: tuple[str, ...] = ()
    """The ids that the search runs it on, under the number `trial`."""
    is_audit: bool = False
    kind: Literal["mixed"] = "mixed"


@dataclass(frozen=True)
class Replayed:
    """Some trials under the measurement key `source` were run again with `candidate` added."""

    candidate: int
    setup: str
    source: str
    key: str
    """Those that reached their end are stored under this key."""
    trial: int
    stops: dict[str, int]
    """By task id, the number of the model call at which it was stopped, or else 0."""
    kind: Literal["replayed"] = "replayed"


@dataclass(frozen=True)
class Clashed:
    """These candidates must never all be in one mix."""

    candidates: tuple[int, ...]
    reason: str
    kind: Literal["clashed"] = "clashed"


@dataclass(frozen=True)
class Needs:
    """The harness crashes if it has `candidate` without these others."""

    candidate: int
    others: tuple[int, ...]
    kind: Literal["needs"] = "needs"


@dataclass(frozen=True)
class Reapplied:
    """The candidate's edits have been committed again on `parent`, and its branch follows."""

    candidate: int
    parent: str
    commit: str
    edits: tuple[Edit, ...]
    kind: Literal["reapplied"] = "reapplied"
