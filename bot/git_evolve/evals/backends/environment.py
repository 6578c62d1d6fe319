"""The environment that child processes get: an allow-list, never the bot's own."""

import fnmatch
import os
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from git_evolve.project.base import Project

# PYTHONPATH is left out: it could make a runner import the user's checkout, not the candidate.
_ON_HOST = (
    *("PATH", "HOME", "USER", "LOGNAME", "SHELL", "TERM", "TMPDIR", "TZ", "XDG_CACHE_HOME"),
    *("LANG", "LANGUAGE", "LC_*"),
    *("VIRTUAL_ENV", "CONDA_PREFIX", "PYENV_ROOT", "PYENV_VERSION", "LD_LIBRARY_PATH"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "*_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"),
    *("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy"),
)
_OF_THE_JOB = re.compile(r"GITHUB_(?:ENV|OUTPUT|PATH|STATE|STEP_SUMMARY)|ACTIONS_\w+")
"""With these, a child could steer a workflow's later steps. No glob passes them on."""


@dataclass(frozen=True)
class Layout:
    """Where in a checkout a command starts, and where its Python finds that checkout's code."""

    folder: str = ""
    imports: Sequence[str] = ()

    @classmethod
    def of(cls, project: Project) -> Self:
        return cls(project.folder, project.import_folders)

    def python_path(self, root: Path, env: Iterable[str]) -> list[str]:
        """It goes before what is installed. A PYTHONPATH that the config sets is left as it is."""
        is_set = "PYTHONPATH" in given_values(env)
        return [] if is_set else [str(root / folder) for folder in self.imports]

    def environment(self, root: Path, env: Sequence[str]) -> dict[str, str]:
        return with_python_path(child_environment(env), first=self.python_path(root, env))


def with_python_path(
    env: dict[str, str], *, first: Sequence[str] = (), last: Sequence[str] = ()
) -> dict[str, str]:
    """The same variables, with these folders added at either end of PYTHONPATH."""
    folders = dict.fromkeys([*first, *env.get("PYTHONPATH", "").split(os.pathsep), *last])
    return env | {"PYTHONPATH": os.pathsep.join(filter(None, folders))} if first or last else env


def child_environment(extra: Iterable[str]) -> dict[str, str]:
    return named_environment([*_ON_HOST, *extra])


def named_environment(named: Collection[str]) -> dict[str, str]:
    """`named` holds names or globs to pass on, and `NAME=value` pairs to set."""
    variables = passed_on(named) | given_values(named)
    # A result that sits in Python's output buffer is lost when the process is killed.
    return {"PYTHONUNBUFFERED": "1", "PYTHONIOENCODING": "utf-8"} | variables


def given_values(named: Iterable[str]) -> dict[str, str]:
    """The variables that the config's `env` sets as `NAME=value`."""
    return dict(entry.split("=", 1) for entry in named if "=" in entry)


def passed_on(named: Collection[str]) -> dict[str, str]:
    """The bot's own variables that a child gets as they are."""
    patterns = [entry for entry in named if "=" not in entry]
    inherited = os.environ.keys() - given_values(named)
    matching = (name for pattern in patterns for name in fnmatch.filter(inherited, pattern))
    return {n: os.environ[n] for n in matching if n in patterns or not _OF_THE_JOB.fullmatch(n)}
