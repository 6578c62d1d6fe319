"""A local cache of a run's state, so that a long journal is not read from its start each time.

It can be deleted at any time. Pickle is safe for it, since whoever can write to `.git` can run
hooks too.
"""

import gc
import pickle
import sys
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Literal

import git_evolve
from git_evolve.records import digest
from git_evolve.store.locks import write_whole
from git_evolve.store.state.run_state import RunState

_SOURCES = ("records/*.py", "events.py", "store/state/*.py")


@dataclass
class Snapshot:
    """A run's state, with how much of the journal it includes."""

    state: RunState
    tree: str | None = None
    """The git tree of the run's journal folder when `state` was built."""
    aside: str | None = None
    files: int = 0
    clock: int = 0
    origins: dict[str, Literal["user", "bot"]] = field(default_factory=dict)
    """Whether the user or the bot made each commit of the run."""


def load(path: Path) -> Snapshot | None:
    gc.disable()  # or it scans these many objects over and over, and none is garbage
    try:
        with suppress(Exception), path.open("rb") as file:
            found = pickle.load(file) if file.readline() == _code_hash() else None
            return found if isinstance(found, Snapshot) else None
        return None
    finally:
        gc.freeze()
        gc.enable()


def save(path: Path, snapshot: Snapshot) -> None:
    """Saves the snapshot if it can, since reading must work on a full or read-only disk."""
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        write_whole(path, _code_hash() + pickle.dumps(snapshot, pickle.HIGHEST_PROTOCOL))


@cache
def _code_hash() -> bytes:
    """Hashes the code that builds a state, so that a change to it voids the snapshots."""
    package = Path(git_evolve.__file__).parent
    files = sorted(file for pattern in _SOURCES for file in package.glob(pattern))
    return f"{digest(sys.version, [file.read_text('utf-8') for file in files])}\n".encode()
