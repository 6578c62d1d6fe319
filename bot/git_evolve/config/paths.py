"""The repository paths that a setting or a command names, and what kind of file each is."""

import re
import shlex
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import pairwise
from pathlib import Path

from pathspec import GitIgnoreSpec

from git_evolve.config.location import rooted

_SHELL_WORD = re.compile(r"""(?:[^\s'"\\|&;<>()]|\\.|'[^']*'|"(?:[^"\\]|\\.)*")+""")
_SCRIPT_SUFFIXES = (".py", ".sh", ".bash", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl", ".go")
_PROSE_SUFFIXES = (".md", ".txt", ".rst", ".prompt", ".j2", ".jinja")
CODE = (".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".sh", ".go", ".rs", ".java")
_PROJECT_NOTE = re.compile(
    r"(?:.*/)?(?:README|CHANGELOG|CONTRIBUTING|LICEN[CS]E)(?:\.(?:md|rst|txt))?"
    r"|(?:.*/)?\.gitignore|\.github/.*",
    re.IGNORECASE,
)


def is_prose(path: str) -> bool:
    return path.lower().endswith(_PROSE_SUFFIXES)


class PathSet:
    """Files, folders and globs from the repository's root, which a path can be `in`."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self._literal = set(patterns)
        self._folders = tuple("" if path == "." else f"{path}/" for path in self._literal)
        globs = [f"/{pattern}" for pattern in self._literal if re.search(r"[*?]", pattern)]
        self._globs = GitIgnoreSpec.from_lines(globs)

    def __contains__(self, path: str) -> bool:
        return (
            path in self._literal or path.startswith(self._folders) or self._globs.match_file(path)
        )


def as_shell(command: str | list[str]) -> str:
    return command.strip() if isinstance(command, str) else shlex.join(command)


def named_paths(command: str | list[str], files: Collection[str], folder: str) -> list[str]:
    """The files and folders that a command in `folder` names, `python -m` modules included."""
    named, previous = [], ""
    for word in words_of(command):
        module = word.replace(".", "/")
        options = [f"{module}.py", f"{module}/__main__.py"] if previous == "-m" else [word]
        named += [path for each in options if _exists(path := _path(each, folder), files)]
        previous = word
    return named


def modules_of(command: str | list[str]) -> list[str]:
    """Returns the modules that a command runs with `-m`."""
    return values_of(command, "-m")


def values_of(command: str | list[str], *flags: str) -> list[str]:
    """Returns the values that a command gives to any of these flags."""
    words = list(words_of(command))
    joined = (word.partition("=") for word in words)
    return [word for flag, word in pairwise(words) if flag in flags] + [
        value for flag, equals, value in joined if equals and flag in flags
    ]


def script_of(command: str | list[str], files: Collection[str], folder: str) -> str | None:
    """The repository file that a command executes, as opposed to those it takes as data."""
    program = _path(next(words_of(command), ""), folder)
    scripts = (
        path
        for path in named_paths(command, files, folder)
        if path in files and (path == program or path.endswith(_SCRIPT_SUFFIXES))
    )
    return next(scripts, None)


def missing_script(command: str | list[str], files: Collection[str], folder: str) -> str | None:
    """A script that a plain `./x` or `python x.py` command needs and `files` lacks."""
    words = list(words_of(command))
    for index, word in enumerate(words[:2]):
        is_script = word.endswith(_SCRIPT_SUFFIXES) if index else word.startswith("./")
        if is_script and not re.search(r"^[/~]|[$*=]", word) and _path(word, folder) not in files:
            return _path(word, folder) if folder else word
    return None


def resolve_against(
    command: str | list[str], folder: str, root: Path, wanted: Callable[[str], bool]
) -> str | list[str]:
    """Points each word that names a `wanted` path at its copy under `root`."""

    def resolve(word: str) -> str:
        option, equals, _ = word.rpartition("=")
        path = _path(word, folder)
        return f"{option}{equals}{root / path}" if wanted(path) else word

    def resolve_quoted(match: re.Match[str]) -> str:
        word = _unquote(match[0])
        return match[0] if resolve(word) == word else shlex.quote(resolve(word))

    if isinstance(command, str):
        return _SHELL_WORD.sub(resolve_quoted, command)
    return [resolve(word) for word in command]


def words_of(command: str | list[str]) -> Iterator[str]:
    return (
        map(_unquote, _SHELL_WORD.findall(command)) if isinstance(command, str) else iter(command)
    )


def _unquote(word: str) -> str:
    return "".join(shlex.split(word))


def _path(word: str, folder: str) -> str:
    """Returns the path that a word names, or nothing if it names `folder` itself."""
    path = rooted(folder, word.rpartition("=")[2])
    return "" if path == folder else path


def _exists(path: str, files: Collection[str]) -> bool:
    return path in files or any(file.startswith(f"{path}/") for file in files)


def is_project_note(path: str) -> bool:
    """Whether the file is about the project, as a README is, and seldom an input of its evals."""
    return bool(_PROJECT_NOTE.fullmatch(path))


def folders_above(path: str) -> list[str]:
    """Returns a path's folders, nearest first. The last is the repository's root, as `.`."""
    parts = path.split("/")
    return ["/".join(parts[:depth]) or "." for depth in reversed(range(len(parts)))]
