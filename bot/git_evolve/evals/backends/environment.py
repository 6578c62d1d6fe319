"""The environment that child processes get: an allow-list, never the bot's own."""

import os
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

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
class Entrance:
    """Where in a checkout a command starts, and where its Python finds that checkout's code."""

    folder: str = ""
    imports: Sequence[str] = ()

    def python_path(self, root: Path, env: Iterable[str]) -> list[str]:
        """It goes before what is installed. A PYTHONPATH that the config sets is left as it is."""
        is_set = any(entry.startswith("PYTHONPATH=") for entry in env)
        return [] if is_set else [str(root / folder) for folder in self.imports]

    def environment(self, root: Path, env: Sequence[str]) -> dict[str, str]:
        variables = child_environment(env)
        if path := self.python_path(root, env):
            variables["PYTHONPATH"] = os.pathsep.join(
                filter(None, [*path, variables.get("PYTHONPATH")])
            )
        return variables


def child_environment(extra: Iterable[str]) -> dict[str, str]:
    return named_environment([*_ON_HOST, *extra])


def named_environment(named: Collection[str]) -> dict[str, str]:
    """`named` holds names or globs to pass on, and `NAME=value` pairs to set."""
    given = dict(entry.split("=", 1) for entry in named if "=" in entry)
    # A result that sits in Python's output buffer is lost when the process is killed.
    return {"PYTHONUNBUFFERED": "1", "PYTHONIOENCODING": "utf-8"} | passed_on(named) | given


def passed_on(named: Collection[str]) -> dict[str, str]:
    """The bot's own variables that a child gets as they are."""
    patterns = [entry for entry in named if "=" not in entry]
    replaced = {entry.partition("=")[0] for entry in named if "=" in entry}
    matching = (n for n in os.environ.keys() - replaced if any(fnmatchcase(n, p) for p in patterns))
    return {n: os.environ[n] for n in matching if n in patterns or not _OF_THE_JOB.fullmatch(n)}
