"""Worktrees and scratch folders, kept outside the user's checkout."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from git_evolve import interrupts
from git_evolve.store.repository import Repository

_PREFIX = "git-evolve-"


class Workspace:
    def __init__(self, repo: Repository, root: Path) -> None:
        self._repo = repo
        self.root = root

    @contextmanager
    def folder(self) -> Iterator[Path]:
        path = Path(tempfile.mkdtemp(dir=self.root))
        try:
            yield path
        finally:
            shutil.rmtree(path, ignore_errors=True)

    @contextmanager
    def worktree(self, commit: str, branch: str | None = None) -> Iterator[Path]:
        """A checkout of `commit`, on `branch` if that is where the branch points."""
        on_branch = branch and self._repo.objects.ref(f"refs/heads/{branch}") == commit
        target = [str(branch)] if on_branch else ["--detach", commit]
        with self.folder() as path:
            self._repo.git("worktree", "add", "--force", "--quiet", str(path), *target)
            try:
                yield path
            finally:
                _remove_worktrees(self._repo, path)

    def export(self, commit: str, paths: Iterable[str], target: Path) -> None:
        """Write files as a checkout would, but with no `.git` that leads to the others."""
        target.mkdir(exist_ok=True)
        with self._index(commit) as env:
            command = (f"--work-tree={target}", "checkout-index", "--force", "-z", "--stdin")
            self._repo.git(*command, stdin=_listed(paths), env=env)

    def snapshot(self, commit: str, source: Path, paths: Iterable[str]) -> str:
        """The tree of `commit`, with `paths` as they are in `source`, absent ones removed."""
        with self._index(commit) as env:
            update = ("update-index", "--add", "--remove", "--replace", "-z", "--stdin")
            self._repo.git(f"--work-tree={source}", *update, stdin=_listed(paths), env=env)
            return self._repo.git("write-tree", env=env)

    def working_copy(self, but: Iterable[str]) -> str:
        """The user's files as they are now, in a commit that no ref leads to."""
        left_out = [f"--exclude=/{pattern}" for pattern in but]
        with self._index("HEAD" if self._repo.objects.has_commits else "--empty") as env:
            new = self._repo.git(
                "ls-files", "-z", "--others", "--exclude-standard", *left_out, env=env
            )
            self._repo.git("add", "--update", env=env)
            self._repo.git(
                "update-index", "--add", "-z", "--stdin", stdin=os.fsencode(new), env=env
            )
            tree = self._repo.git("write-tree", env=env)
        return self._repo.objects.add_commit(tree, [], "Working copy")

    def staged_tree(self, index: Path | None) -> str:
        """From a copy of the index, since git may hold its lock."""
        with self.folder() as folder:
            usual = self._repo.git("rev-parse", "--path-format=absolute", "--git-path", "index")
            copy = shutil.copy(index or usual, folder / "index")
            return self._repo.git("write-tree", env={"GIT_INDEX_FILE": str(copy)})

    @contextmanager
    def _index(self, commit: str) -> Iterator[dict[str, str]]:
        with self.folder() as folder:
            env = {"GIT_INDEX_FILE": str(folder / "index")}
            self._repo.git("read-tree", commit, env=env)
            yield env


@contextmanager
def open_workspace(repo: Repository, local: Path | None = None) -> Iterator[Workspace]:
    """With the `local` folder of a locked run, first clears what a killed process left."""
    marker = local / "workspace" if local else None
    if marker and marker.exists() and (old := Path(marker.read_text())).name.startswith(_PREFIX):
        _clear(repo, old)
    root = Path(tempfile.mkdtemp(prefix=_PREFIX)).resolve()
    if marker:
        marker.write_text(str(root))
    try:
        yield Workspace(repo, root)
    finally:
        _clear(repo, root)


def _clear(repo: Repository, root: Path) -> None:
    _remove_worktrees(repo, root)
    shutil.rmtree(root, ignore_errors=True)


def _remove_worktrees(repo: Repository, folder: Path) -> None:
    with interrupts.deferred():
        for line in repo.git("worktree", "list", "--porcelain").splitlines():
            path = Path(line.removeprefix("worktree "))
            if line.startswith("worktree ") and path.is_relative_to(folder):
                # Git refuses to remove a worktree that a runner damaged, but not a missing one.
                shutil.rmtree(path, ignore_errors=True)
                repo.git("worktree", "remove", "--force", "--force", str(path))


def _listed(paths: Iterable[str]) -> bytes:
    return b"".join(path.encode(errors="surrogateescape") + b"\0" for path in paths)
