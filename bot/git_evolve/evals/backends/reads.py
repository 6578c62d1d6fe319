"""Seeing which files of a checkout a program has opened, from their times of last access."""

import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Self

from git_evolve.config.paths import folders_above


class ReadWatch:
    """Watches the files and folders of one worktree. It changes no file's content."""

    def __init__(self, root: Path, files: list[str], now: int, can_use_git: bool) -> None:
        """`now` is the file system's own time, in nanoseconds."""
        self._can_use_git = can_use_git
        self.files = files
        one_of_each = {file.rpartition("/")[0]: file for file in files}.values()
        self.folders = list({path for file in one_of_each for path in folders_above(file)})
        self._root, self._now = f"{root}/", now
        self._unread: dict[str, int] = {}
        self._read: set[str] = set()
        self.restart([*files, *self.folders])

    @classmethod
    def start(cls, root: Path, files: Iterable[str], *, can_use_git: bool) -> Self | None:
        """Starts watching. Returns None if the file system keeps no access times (`noatime`)."""
        probe = root / ".git"
        _clear_access_time(probe)
        probe.read_bytes()
        if not probe.stat().st_atime:
            return None
        _clear_access_time(probe)
        return cls(root, list(files), probe.stat().st_ctime_ns, can_use_git)

    @property
    def read(self) -> set[str]:
        """The files that have been read, and the folders that have been listed."""
        for path in [path for path, at in self._unread.items() if self._accessed_at(path) != at]:
            del self._unread[path]
            self._read.add(path)
        return self._read

    @property
    def has_used_git(self) -> bool:
        """Whether the program ran git, which gives a file's content without opening it."""
        return self._can_use_git and self._accessed_at(".git") != 0

    def restart(self, paths: Iterable[str]) -> None:
        """Marks these paths as unread. A path that no longer exists is no longer watched."""
        for path in paths:
            self._read.discard(path)
            self._unread.pop(path, None)
            with suppress(FileNotFoundError, NotADirectoryError):
                self._unread[path] = self._arm(self._root + path)

    def _arm(self, file: str) -> int:
        """Returns an access time that the next read will change.

        Linux does so if the file has not been read since it was written. Such a file is left
        alone, since git would write again a file whose times were set, when it reuses the worktree.
        """
        status = os.lstat(file)
        is_unread = status.st_atime_ns <= status.st_mtime_ns < self._now
        if is_unread and sys.platform == "linux":
            return status.st_atime_ns
        _clear_access_time(file)
        return 0

    def _accessed_at(self, path: str) -> int | None:
        try:
            return os.lstat(self._root + path).st_atime_ns
        except OSError:  # the program has moved or deleted it
            return None


def _clear_access_time(file: str | Path) -> None:
    os.utime(file, ns=(0, os.lstat(file).st_mtime_ns), follow_symlinks=False)
