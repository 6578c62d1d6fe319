"""The environment that child processes get: an allow-list, never the bot's own."""

import os
from collections.abc import Iterable
from fnmatch import fnmatchcase

# PYTHONPATH is left out: it could make a runner import the user's checkout, not the candidate.
_ON_HOST = (
    *("PATH", "HOME", "USER", "LOGNAME", "SHELL", "TERM", "TMPDIR", "TZ", "XDG_CACHE_HOME"),
    *("LANG", "LANGUAGE", "LC_*"),
    *("VIRTUAL_ENV", "CONDA_PREFIX", "PYENV_ROOT", "PYENV_VERSION", "LD_LIBRARY_PATH"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "*_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"),
    *("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy"),
)


def child_environment(extra: Iterable[str]) -> dict[str, str]:
    return named_environment([*_ON_HOST, *extra])


def named_environment(named: Iterable[str]) -> dict[str, str]:
    """`named` holds names or globs to pass on, and `NAME=value` pairs to set."""
    entries = [entry.partition("=") for entry in named]
    patterns = [name for name, equals, _ in entries if not equals]
    passed = {n: os.environ[n] for n in os.environ if any(fnmatchcase(n, p) for p in patterns)}
    given = {name: value for name, equals, value in entries if equals}
    # A result that sits in Python's output buffer is lost when the process is killed.
    return {"PYTHONUNBUFFERED": "1", "PYTHONIOENCODING": "utf-8"} | passed | given
