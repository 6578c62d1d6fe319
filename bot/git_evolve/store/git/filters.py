"""Running the user's clean and smudge filters, such as git-crypt's, outside the user's checkout.

A filter may keep its state, such as a key, in the checkout's git directory. A worktree has a git
directory of its own, where the filter would find nothing.
"""

import re
import shlex
from pathlib import Path

import pygit2

_COMMAND = re.compile(r"filter\.(?!lfs\.).+\.(clean|smudge|process)")
"""Git LFS is left out, since it supports worktrees by itself."""
_FILES_OF_GIT = re.compile(
    r"[A-Z_]+|.*\.lock|(BISECT_|config|fsmonitor|gc\.|index|next-index|rebase-|sharedindex).*"
    r"|commondir|gitdir|hooks|info|locked|logs|modules|objects|packed-refs|refs|reftable"
    r"|sequencer|shallow|worktrees|evolve"
)


class Filters:
    """The filters that a checkout is configured with."""

    def __init__(self, config: pygit2.Config, root: Path, git_directories: list[Path]) -> None:
        """If several `git_directories` have a file of the same name, the first one's is used."""
        found = (entry for entry in config if _COMMAND.fullmatch(entry.name))
        self._commands = {entry.name: entry.value for entry in found if entry.value}
        self._root = root
        self._git_directories = git_directories

    @property
    def options(self) -> list[str]:
        """Git options that start each filter in the user's checkout, wherever it writes files."""
        enter = f"cd {shlex.quote(str(self._root))} || exit"
        enter += "; unset GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE"
        options = []
        for name, command in self._commands.items():
            # Git replaces %f and %% in the command of a filter that gets one file at a time.
            first = enter if name.endswith(".process") else enter.replace("%", "%%")
            options += ["-c", f"{name}={first}; {command}"]
        return options

    def share_state(self, worktree: Path) -> None:
        """Links the filters' state into a new worktree, where a runner or hook may start git."""
        if not self._commands:
            return
        own = worktree / (worktree / ".git").read_text().removeprefix("gitdir:").strip()
        for directory in self._git_directories:
            for state in directory.iterdir():
                link = own / state.name
                if not _FILES_OF_GIT.fullmatch(state.name) and not link.is_symlink():
                    link.symlink_to(state)
