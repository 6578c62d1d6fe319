"""Seeing which files of a checkout a program has opened, from their times of last access."""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self


@dataclass(frozen=True)
class ReadWatch:
    """Watches some files of one worktree. It costs no rollout, and changes no file's content."""

    root: Path
    names: list[str]

    @classmethod
    def start(cls, root: Path, names: Iterable[str]) -> Self | None:
        """None on a file system that keeps no such times, as with `noatime`."""
        watch = cls(root, [name for name in names if (root / name).is_file()])
        watch._reset(".git")
        (root / ".git").read_bytes()
        if not watch._is_read(".git"):
            return None
        for name in (".git", *watch.names):
            watch._reset(name)
        return watch

    @property
    def read(self) -> set[str]:
        return set(filter(self._is_read, self.names))

    @property
    def has_used_git(self) -> bool:
        """A program can get the files' content from git, without opening them."""
        return self._is_read(".git")

    def _reset(self, name: str) -> None:
        os.utime(self.root / name, ns=(0, (self.root / name).stat().st_mtime_ns))

    def _is_read(self, name: str) -> bool:
        with suppress(OSError):
            return bool((self.root / name).stat().st_atime)
        return True  # the program has moved or deleted it
