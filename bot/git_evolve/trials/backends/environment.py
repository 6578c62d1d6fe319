"""The environment that child processes get: an allow-list, never the bot's own."""

import os
import re
from collections.abc import Iterable, Sequence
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


def named_environment(named: Iterable[str]) -> dict[str, str]:
    """`named` holds names or globs to pass on, and `NAME=value` pairs to set."""
    entries = [entry.partition("=") for entry in named]
    patterns = [name for name, equals, _ in entries if not equals]
    matching = (name for name in os.environ if any(fnmatchcase(name, p) for p in patterns))
    passed = {n: os.environ[n] for n in matching if n in patterns or not _OF_THE_JOB.fullmatch(n)}
    given = {name: value for name, equals, value in entries if equals}
    # A result that sits in Python's output buffer is lost when the process is killed.
    return {"PYTHONUNBUFFERED": "1", "PYTHONIOENCODING": "utf-8"} | passed | given
