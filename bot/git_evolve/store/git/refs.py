"""Moving the bot's refs: always by compare-and-swap, and never while `git gc` prunes."""

import re
import socket
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager

from git_evolve.errors import GitError, OutageError
from git_evolve.store.git.objects import Entry
from git_evolve.store.git.repository import Repository
from git_evolve.store.locks import locked

EVOLUTION, CANDIDATES = "evolve/", "candidate/"
TRACES = "refs/evolve-traces"
BOT_BRANCHES = (EVOLUTION, CANDIDATES)
"""The prefixes of the bot's branches."""
_ATTEMPTS = 20
_STALE_LOCK_SECONDS = 2
_PRUNE_AT_ONCE = ("now", "all")


def swap(repo: Repository, ref: str, new: str, old: str | None) -> bool:
    """Move `ref` from `old` to `new`. False if someone else has moved it."""
    repo.staging.publish()
    with locked(repo.local / "refs.lock"):
        _clear_stale_lock(repo, ref)
        # A run moves its own refs thousands of times, which is too often to start git for.
        if not ref.startswith("refs/heads/") and repo.objects.try_swap(ref, new, old):
            return True
        return _update_ref(repo, ref, old, ref, new, old or "")


def update(
    repo: Repository, ref: str, build: Callable[[str | None], str | None], keep: Sequence[str] = ()
) -> None:
    """Moves `ref` to the commit that `build` makes from its tip, unless that returns None.

    It starts over if another writer gets there first. `build` must write its objects each time,
    since they may have been pruned. `keep` has unreferenced commits that it builds on.
    """
    for _ in range(_ATTEMPTS):
        wait_for_pruning(repo, keep)
        # Our own writers take turns; the swap is for everyone else, such as `git notes add`.
        with locked(repo.local / "commits.lock"):
            commit = build(tip := repo.objects.ref(ref))
            if commit is None or (not _is_pruning(repo) and swap(repo, ref, commit, tip)):
                return
    raise GitError(f"Another program keeps moving {ref}. Stop it, then run this again.")


def commit_files(
    repo: Repository,
    ref: str,
    changes: Callable[[str | None], Mapping[str, Entry | None]],
    message: str,
    keep: Sequence[str] = (),
) -> None:
    """Commits `changes(tip)` on top of `ref`, unless they change nothing.

    The commits in `keep` become parents, which carries them through `git gc` and a fetch.
    """

    def build(tip: str | None) -> str | None:
        if not (files := changes(tip)):
            return None
        tree = repo.objects.edit_tree(tip, files)
        if tip and tree == repo.objects.tree_of(tip):
            return None
        return repo.objects.add_commit(tree, [tip, *keep] if tip else keep, message)

    update(repo, ref, build, keep)


def fast_forward(repo: Repository, branch: str, commit: str) -> None:
    ref = f"refs/heads/{branch}"
    while (tip := repo.objects.ref(ref)) != commit:
        if tip and not repo.is_ancestor(tip, commit):
            raise GitError(
                f"The branch {branch} has commits that the journal does not know. Keep them "
                f"under another name with `git branch -m {branch} NAME`, then run this again."
            )
        if tip:
            refuse_if_checked_out(repo, branch)
        swap(repo, ref, commit, tip)


def delete(repo: Repository, ref: str, old: str) -> bool:
    """Deletes `ref` if it is at `old`. Returns False if someone else has moved it."""
    with locked(repo.local / "refs.lock"):
        _clear_stale_lock(repo, ref)
        return _update_ref(repo, ref, old, "-d", ref, old)


def worktrees_lock(repo: Repository) -> AbstractContextManager[None]:
    """Serialises changes to worktrees, since git cannot list them while another is being added."""
    return locked(repo.local / "worktrees.lock")


def checked_out(repo: Repository) -> dict[str, str]:
    """Maps each branch that is checked out to its worktree."""
    with worktrees_lock(repo):
        listed = repo.git("worktree", "list", "--porcelain")
    found = re.findall(r"^worktree (.*)\n.*\nbranch refs/heads/(.*)", listed, re.MULTILINE)
    return {branch: folder for folder, branch in found}


def refuse_if_checked_out(repo: Repository, branch: str) -> None:
    """Raises if the branch is checked out, where moving it would leave a staged revert."""
    if folder := checked_out(repo).get(branch):
        raise GitError(
            f"The branch {branch} is checked out in {folder}, so it cannot move. "
            "Switch that checkout to another branch, then run this again."
        )


def _update_ref(repo: Repository, ref: str, old: str | None, *arguments: str) -> bool:
    try:
        repo.git("update-ref", "-m", "git-evolve", *arguments)
    except GitError:
        if repo.objects.ref(ref) == old:
            raise
        return False
    return True


def _clear_stale_lock(repo: Repository, ref: str) -> None:
    """Removes a ref's lock that a killed git has left. A live git holds it for milliseconds."""
    lock = repo.local.parent / f"{ref}.lock"
    deadline = time.monotonic() + _STALE_LOCK_SECONDS
    while lock.exists():
        if time.monotonic() > deadline:
            lock.unlink(missing_ok=True)
        time.sleep(0.05)


def _is_pruning(repo: Repository) -> bool:
    """Whether `git gc --prune=now` is running. Any other `git gc` spares recent objects."""
    try:
        pid, host = (repo.local.parent / "gc.pid").read_text().split()
    except (OSError, ValueError):
        return False
    import psutil  # only now, since it would slow the start of every command

    try:
        # One that has ended has no arguments, and its number may be another program's by now.
        words = psutil.Process(int(pid)).cmdline() if host == socket.gethostname() else []
    except (psutil.Error, ValueError):
        return False
    if "gc" not in words:
        return False
    given = [word.removeprefix("--prune=") for word in words if word.startswith("--prune=")]
    return (given[-1] if given else repo.setting("gc.pruneExpire")) in _PRUNE_AT_ONCE


def wait_for_pruning(repo: Repository, unsaved: Sequence[str] = ()) -> None:
    """Waits for `git gc --prune=now`. Raises if that deleted a part of the `unsaved` commits."""
    if not _is_pruning(repo):
        return
    while _is_pruning(repo):
        time.sleep(0.02)
    try:
        if unsaved:
            repo.git("rev-list", "--quiet", "--objects", *unsaved, "--not", "--all")
    except GitError:
        raise OutageError(
            "`git gc --prune=now` deleted a commit before it could be recorded. No rollout is "
            "lost, and the same command carries on."
        ) from None
