"""File locks, which the system releases however a process ends, and whole writes."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from git_evolve.errors import GitError


def write_whole(path: Path, content: bytes) -> None:
    """A reader, or whoever comes after a crash, finds all of it or none."""
    partial = path.with_name(f"{path.name}.{os.getpid()}.partial")
    partial.write_bytes(content)
    partial.replace(path)


@contextmanager
def locked(path: Path, *, if_busy: str | None = None) -> Iterator[None]:
    """Wait for the lock or, given `if_busy`, fail at once with that message."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | (fcntl.LOCK_NB if if_busy else 0))
        except BlockingIOError:
            raise GitError(if_busy) from None
        yield
