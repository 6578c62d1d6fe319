"""Keeping out of the way of `git gc --prune=now`, which deletes objects that are being written.

Any other `git gc` spares recent objects, and is not waited for.
"""

import socket
import time
from collections.abc import Sequence

from git_evolve.errors import GitError, OutageError
from git_evolve.store.git.repository import Repository

_AT_ONCE = ("now", "all")


def is_pruning(repo: Repository) -> bool:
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
    return (given[-1] if given else repo.setting("gc.pruneExpire")) in _AT_ONCE


def wait_for_pruning(repo: Repository, unsaved: Sequence[str] = ()) -> None:
    """`unsaved` are commits that no ref may lead to yet, and that must be whole afterwards."""
    if not is_pruning(repo):
        return
    while is_pruning(repo):
        time.sleep(0.02)
    try:
        if unsaved:
            repo.git("rev-list", "--quiet", "--objects", *unsaved, "--not", "--all")
    except GitError:
        raise OutageError(
            "`git gc --prune=now` deleted a commit before it could be recorded. No rollout is "
            "lost, and the same command carries on."
        ) from None
