"""File locks, which the system releases however a process ends, and durable writes."""

import errno
import fcntl
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from git_evolve.errors import GitError

_WRITERS = ThreadPoolExecutor(16, "force-to-disk")


def force_to_disk(*paths: Path) -> None:
    """Calls fsync on files and folders, in parallel, since many take about the time of one."""
    list(_WRITERS.map(_force, paths) if len(paths) > 1 else map(_force, paths))


def _force(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno != errno.EINVAL:  # a file system that has no such call
            raise
    finally:
        os.close(descriptor)


@contextmanager
def writing_whole(path: Path) -> Iterator[Path]:
    """Yields a temporary path, which then replaces `path` atomically and durably."""
    partial = path.with_name(f"{path.name}.{os.getpid()}.partial")
    try:
        yield partial
        force_to_disk(partial)
        partial.replace(path)
        force_to_disk(path.parent)
    finally:
        partial.unlink(missing_ok=True)


def write_whole(path: Path, content: bytes) -> None:
    with writing_whole(path) as partial:
        partial.write_bytes(content)


def append_whole(path: Path, content: bytes) -> None:
    """Appends all of `content` or, on a full disk, none, so that no line is left half written."""
    with path.open("ab", buffering=0) as file:
        size = file.tell()
        try:
            while content:
                content = content[file.write(content) :]
        except OSError:
            file.truncate(size)
            raise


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
