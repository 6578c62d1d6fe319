"""Repositories that keep their refs in a reftable. pygit2 reads their objects, but no refs."""

from collections.abc import Callable, Collection
from pathlib import Path

import pygit2

from git_evolve.store.git.diffing import DiffingObjects


class ReftableObjects(DiffingObjects):
    """Reads refs through git itself, and caches each until any ref moves."""

    def __init__(
        self,
        repository: pygit2.Repository,
        fetch: Callable[[Collection[str]], None] | None,
        git: Callable[..., str],
        common: Path,
    ) -> None:
        super().__init__(repository, fetch)
        self._git = git
        # HEAD is in the worktree's own tables.
        self._lists = [
            Path(folder, "reftable", "tables.list") for folder in (common, repository.path)
        ]
        self._tables: list[bytes] = []
        self._known: dict[str, str | None] = {}

    @property
    def head(self) -> str | None:
        return self.ref("HEAD")

    def ref(self, name: str) -> str | None:
        if (tables := [file.read_bytes() for file in self._lists]) != self._tables:
            self._tables, self._known = tables, {}
        known = self._known
        if name not in known:
            known[name] = (
                self._git("rev-parse", "--verify", "--quiet", name, allowed_status=1) or None
            )
        return known[name]

    def refs_under(self, prefix: str) -> list[str]:
        return self._git("for-each-ref", "--format=%(refname)", f"{prefix}/").split()

    def try_swap(self, name: str, new: str, old: str | None) -> bool:
        """Always fails, so that the caller uses `git update-ref`."""
        return False
