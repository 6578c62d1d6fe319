"""Recognising, in what a program printed, that the sandbox kept it from a file."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from git_evolve.evals.backends.confined import kernel
from git_evolve.evals.backends.confined.cell import Cell
from git_evolve.evals.backends.confined.kernel import is_within

_REFUSED = re.compile(r"(?i)permission denied|operation not permitted|\bE(?:ACCES|PERM)\b")
_MISSING = re.compile(r"(?i)no such file|not exist|not found|FileNotFound|cannot open|\bENOENT\b")
_DOCKER = re.compile(
    r"(?i)connect to (?:the )?docker|docker daemon is not running|while fetching server API"
)
_PATH = re.compile(r"""['"`]([^'"`\n]*[/.][^'"`\n]*)['"`]|(?<![\w.'"`])([\w.-]*/[^\s:,'"`)]+)""")
_LONGEST_LINE = 2000


def explain_denials(cell: Cell, said: str, *, is_here: bool = True) -> list[str]:
    """For each denial that `said` tells of, the last first: its path, and the line that allows it.

    Unless the program ran `is_here`, its machine's files cannot be looked at.
    """
    lines = (line[-_LONGEST_LINE:] for line in reversed(said.splitlines()))
    found = dict.fromkeys(next(_denied(cell, line, is_here), None) for line in lines)
    return [
        f"The sandbox does not let it {access} {path}. If it should, add this to evolve.yaml: "
        f"`{cell.rules.key}: {{{access}: [{path}]}}`"
        for access, path in filter(None, found)
    ]


def _denied(cell: Cell, line: str, is_here: bool) -> Iterator[tuple[str, str]]:
    is_refused, is_missing = _REFUSED.search(line), _MISSING.search(line)
    for word in ("".join(groups) for groups in _PATH.findall(line) if is_refused or is_missing):
        if is_missing:
            named = os.path.normpath(word).removeprefix("../")
            yield from (("read", f) for f in cell.rules.hidden if _ends_alike(named, f))
        if not word.startswith("/") or word.startswith(("/proc/", "/sys/")):
            continue
        path = _as_the_user_has_it(cell, Path(word))
        exists = os.path.exists(path)  # noqa: PTH110  (never raises)
        if is_within(path, cell.writable):
            continue
        if is_missing and exists and path != Path(word) and not cell.can_read(path):
            yield "read", _short(cell, path)
        elif is_refused and (exists or not is_here) and not cell.can_read(path):
            yield "read" if not path.is_socket() else "write", _short(cell, path)
        elif is_refused and os.access(target := path if exists else path.parent, os.W_OK):
            yield "write", _short(cell, target)
    if "not a git repository" in line and "/worktrees/git-evolve-" in line:
        yield "read", cell.rules.git_folder
    if _DOCKER.search(line) and not any(path.is_socket() for path in cell.writable):
        yield "write", str(kernel.docker_socket())


def _as_the_user_has_it(cell: Cell, path: Path) -> Path:
    home = cell.scratch / "home"
    return cell.real_home / path.relative_to(home) if path.is_relative_to(home) else path


def _ends_alike(first: str, second: str) -> bool:
    return f"/{first}".endswith(f"/{second}") or f"/{second}".endswith(f"/{first}")


def _short(cell: Cell, path: Path) -> str:
    """From `~`, so that the line also holds on a colleague's machine."""
    is_in_home = path.is_relative_to(cell.real_home) and path != cell.real_home
    return f"~/{path.relative_to(cell.real_home)}" if is_in_home else str(path)
