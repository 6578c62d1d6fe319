"""Worktrees and scratch folders, kept outside the user's checkout."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from git_evolve import interrupts
from git_evolve.errors import GitError, folder_deleted
from git_evolve.store.git.refs import worktrees_lock
from git_evolve.store.git.repository import Repository, run_git
from git_evolve.store.locks import locked

_PREFIX = "git-evolve-"
_NOT_SPARSE = ("-c", "core.sparseCheckout=false", "-c", "index.sparse=false")
"""Git options that check out every file, even if the user's own checkout is sparse."""


class Workspace:
    """Provides temporary worktrees and folders, so that the user's checkout is left alone."""

    def __init__(self, repo: Repository, root: Path) -> None:
        self._repo = repo
        self.root = root
        self._spare_worktrees: list[Path] = []
        self._copies: dict[tuple[str, frozenset[str]], Path] = {}

    @contextmanager
    def folder(self) -> Iterator[Path]:
        path = self.new_folder()
        try:
            yield path
        finally:
            shutil.rmtree(path, ignore_errors=True)

    @contextmanager
    def worktree(self, commit: str, branch: str | None = None) -> Iterator[Path]:
        """Checks out `commit`, on `branch` if that is where the branch points.

        Writing thousands of files takes most of a candidate's time, so a released worktree is reset
        and reused under a new path.
        """
        on_branch = branch and self._repo.objects.ref(f"refs/heads/{branch}") == commit
        target = ["--ignore-other-worktrees", str(branch)] if on_branch else ["--detach", commit]
        self._repo.staging.publish()
        path = self._reuse_worktree(target) or self._add_worktree(commit, target)
        link = (path / ".git").read_bytes()
        try:
            yield path
        finally:
            self._release(path, commit, link)

    def copy_of(self, commit: str, paths: Iterable[str]) -> Path:
        """Returns a folder with these files and no `.git`. Asking again resets the same folder."""
        wanted = commit, frozenset(paths)
        if wanted not in self._copies:
            self._copies[wanted] = self.new_folder()
            objects = self._repo.objects
            tree = objects.edit_tree(
                commit, dict.fromkeys(objects.files(commit).keys() - wanted[1])
            )
            self._git("read-tree", tree, env={"GIT_INDEX_FILE": f"{self._copies[wanted]}/index"})
        files = self._copies[wanted] / "files"
        files.mkdir(exist_ok=True)
        where = (f"--git-dir={self._repo.local.parent}", f"--work-tree={files}")
        for command in ("clean -ffdxq", "checkout-index --all --force --index"):
            env = {"GIT_INDEX_FILE": str(files.with_name("index"))}
            run_git(
                files, *self._repo.filters.options, *_NOT_SPARSE, *where, *command.split(), env=env
            )
        return files

    def export(self, commit: str, paths: Iterable[str], target: Path) -> None:
        """Writes these files as a checkout would, but with no `.git` that leads to other files."""
        target.mkdir(exist_ok=True)
        with self._index(commit) as env:
            command = (f"--work-tree={target}", "checkout-index", "--force", "-z", "--stdin")
            self._git(*command, stdin=_nul_separated(paths), env=env)

    def snapshot(self, commit: str, source: Path, paths: Iterable[str]) -> str:
        """The tree of `commit` with `paths` taken from `source`. Absent paths are removed."""
        with self._index(commit) as env:
            update = ("update-index", "--add", "--remove", "--replace", "-z", "--stdin")
            self._git(f"--work-tree={source}", *update, stdin=_nul_separated(paths), env=env)
            return self._repo.git("write-tree", env=env)

    def working_copy(self, but: Iterable[str]) -> str:
        """Commits the user's working files, without moving a ref. `but` has patterns to skip."""
        left_out = [f"--exclude=/{pattern}" for pattern in but]
        with self._index(self._repo.objects.head or "--empty") as env:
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
        """Returns the tree of the index. It works on a copy, since git may hold its lock."""
        with self.folder() as folder:
            usual = self._repo.git("rev-parse", "--path-format=absolute", "--git-path", "index")
            copy = shutil.copy(index or usual, folder / "index")
            return self._repo.git("write-tree", env={"GIT_INDEX_FILE": str(copy)})

    @contextmanager
    def _index(self, commit: str) -> Iterator[dict[str, str]]:
        with self.folder() as folder:
            env = {"GIT_INDEX_FILE": str(folder / "index")}
            self._git("read-tree", commit, env=env)
            yield env

    def _git(self, *arguments: str, stdin: bytes = b"", env: dict[str, str] | None = None) -> str:
        return self._repo.git(*_NOT_SPARSE, *arguments, stdin=stdin, env=env)

    def new_folder(self) -> Path:
        """Makes a folder that lasts as long as the workspace, and is named after it."""
        try:
            return Path(tempfile.mkdtemp(prefix=f"{self.root.name}-", dir=self.root))
        except FileNotFoundError:
            raise folder_deleted(self.root) from None

    def _add_worktree(self, commit: str, target: list[str]) -> Path:
        path = self.new_folder()
        with worktrees_lock(self._repo):
            self._git("worktree", "add", "--quiet", "--no-checkout", "--detach", str(path), commit)
        self._repo.filters.share_state(path)
        self._check_out(path, target)
        return path

    def _check_out(self, folder: Path, target: list[str]) -> None:
        command = ("checkout", "--quiet", "--force", "--no-recurse-submodules", *target, "--")
        _git_in(folder, *self._repo.filters.options, *command)

    def _reuse_worktree(self, target: list[str]) -> Path | None:
        if not self._spare_worktrees:
            return None
        old, path = self._spare_worktrees.pop(), self.new_folder()
        try:
            path.rmdir()
            with worktrees_lock(self._repo):
                self._git("worktree", "move", str(old), str(path))
            self._check_out(path, target)
            _git_in(path, "clean", "-ffdxq")
        except GitError:  # a runner has damaged it
            _remove_worktrees(self._repo, self.root, only=(old, path))
            return None
        return path

    def _release(self, path: Path, commit: str, link: bytes) -> None:
        """Keeps a worktree for reuse, unless it has submodules, which `git clean` passes over."""
        with interrupts.deferred():
            if not self._repo.objects.entry(commit, ".gitmodules"):
                with suppress(GitError, OSError):
                    _make_safe(path, link)
                    _git_in(path, "update-ref", "--no-deref", "HEAD", commit)
                    self._spare_worktrees.append(path)
                    return
            _remove_worktrees(self._repo, self.root, only=(path,))


@contextmanager
def open_workspace(repo: Repository) -> Iterator[Workspace]:
    """Yields a new workspace, after clearing any that a killed process has left.

    Each has a marker file that is locked while it is in use.
    """
    markers = repo.local / "workspaces"
    with ExitStack() as alive:
        with locked(repo.local / "workspaces.lock"):
            for marker in markers.glob(f"{_PREFIX}*"):
                with suppress(GitError), locked(marker, if_busy="in use"):
                    _clear(repo, Path(marker.read_text() or marker.parent, marker.name), marker)
            root = Path(tempfile.mkdtemp(prefix=_PREFIX)).resolve()
            alive.enter_context(locked(marker := markers / root.name))
            alive.callback(_clear, repo, root, marker)
            marker.write_text(str(root.parent))
        yield Workspace(repo, root)


def _make_safe(worktree: Path, link: bytes) -> None:
    """Makes a worktree in which edited code has run safe to use again.

    Its `.git` may now lead to a config that has git run anything, so the true `link` is put back.
    A sandbox knows a folder by its inode, so a new one shuts out any process that has survived.
    """
    used = worktree.rename(f"{worktree}-used")
    worktree.mkdir(mode=0o700)
    (worktree / ".git").write_bytes(link)
    for entry in used.iterdir():
        if entry.name.lower() != ".git":
            entry.rename(worktree / entry.name)
    shutil.rmtree(used, ignore_errors=True)


def _git_in(worktree: Path, *arguments: str) -> None:
    """Runs git in a worktree. Naming its git directory keeps git from searching the parents."""
    run_git(
        worktree, *_NOT_SPARSE, f"--git-dir={worktree}/.git", f"--work-tree={worktree}", *arguments
    )


def _clear(repo: Repository, root: Path, marker: Path) -> None:
    with interrupts.deferred():
        _remove_worktrees(repo, root)
        shutil.rmtree(root, ignore_errors=True)
        marker.unlink(missing_ok=True)


def _remove_worktrees(repo: Repository, root: Path, only: Sequence[Path] = ()) -> None:
    """Deletes worktrees directly, since git refuses one that is damaged or half made."""
    names = {path.name for path in only}
    with worktrees_lock(repo):
        for record in repo.local.parent.glob(f"worktrees/{root.name}-*"):
            if not only or Path((record / "gitdir").read_text()).parent.name in names:
                shutil.rmtree(record, ignore_errors=True)
    for path in only:
        shutil.rmtree(path, ignore_errors=True)


def _nul_separated(paths: Iterable[str]) -> bytes:
    return b"".join(path.encode(errors="surrogateescape") + b"\0" for path in paths)
