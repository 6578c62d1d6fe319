"""What a program gets beside its committed files: its variables, `copy` and `setup`.

The variables come from an allow-list. A program never inherits the bot's whole environment.
"""

import fnmatch
import io
import os
import re
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from git_evolve import redaction
from git_evolve.config.fields import Command
from git_evolve.config.programs import Program, Runner
from git_evolve.errors import ConfigError, OutageError
from git_evolve.evals.backends.children import Launch, run_to_end
from git_evolve.evals.backends.tunnels import GatewayAccess
from git_evolve.project.base import Project
from git_evolve.records import shorten

# PYTHONPATH is left out: it could make a runner import the user's checkout, not the candidate.
_ON_HOST = (
    *("PATH", "HOME", "USER", "LOGNAME", "SHELL", "TERM", "TMPDIR", "TZ", "XDG_CACHE_HOME"),
    *("LANG", "LANGUAGE", "LC_*"),
    *("VIRTUAL_ENV", "CONDA_PREFIX", "PYENV_ROOT", "PYENV_VERSION", "LD_LIBRARY_PATH"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "*_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"),
    *("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy"),
)
LARGEST_SETTINGS_FILE = 256 * 1024
"""A larger file is taken for data, and is not searched for secrets."""
_OF_THE_JOB = re.compile(r"GITHUB_(?:ENV|OUTPUT|PATH|STATE|STEP_SUMMARY)|ACTIONS_\w+")
"""These would let a child steer a workflow's later steps, so no glob passes them on."""


@dataclass(frozen=True)
class Deployment:
    """A runner or a grader that a backend is to prepare, with its `copy` and `setup`."""

    program: Program
    command: Command
    commit: str
    branch: str | None = None
    gateway: GatewayAccess | None = None
    """With one, the copied files hold no real key, and the command can reach its port."""

    @property
    def role(self) -> str:
        return "runner" if isinstance(self.program, Runner) else "grader"

    @property
    def port(self) -> int | None:
        return self.gateway.port if self.gateway else None


@dataclass(frozen=True)
class Layout:
    """Where in a checkout a command starts, and where its Python finds that checkout's code."""

    folder: str = ""
    imports: Sequence[str] = ()

    @classmethod
    def of(cls, project: Project) -> Self:
        return cls(project.folder, project.import_folders)

    def python_path(self, root: Path, env: Iterable[str]) -> list[str]:
        """Returns the folders to put first on PYTHONPATH, or none if the config sets it."""
        is_set = "PYTHONPATH" in given_values(env)
        return [] if is_set else [str(root / folder) for folder in self.imports]

    def environment(self, root: Path, env: Sequence[str]) -> dict[str, str]:
        return with_python_path(child_environment(env), first=self.python_path(root, env))


def with_python_path(
    env: dict[str, str], *, first: Sequence[str] = (), last: Sequence[str] = ()
) -> dict[str, str]:
    """Returns the same variables, with these folders added at either end of PYTHONPATH."""
    folders = dict.fromkeys([*first, *env.get("PYTHONPATH", "").split(os.pathsep), *last])
    return env | {"PYTHONPATH": os.pathsep.join(filter(None, folders))} if first or last else env


def child_environment(extra: Iterable[str]) -> dict[str, str]:
    return named_environment([*_ON_HOST, *extra])


def named_environment(named: Collection[str]) -> dict[str, str]:
    """Resolves a config's `env`, which has names or globs to pass on and `NAME=value` pairs."""
    variables = passed_on(named) | given_values(named)
    # A result that sits in Python's output buffer is lost when the process is killed.
    return {"PYTHONUNBUFFERED": "1", "PYTHONIOENCODING": "utf-8"} | variables


def given_values(named: Iterable[str]) -> dict[str, str]:
    """The variables that the config's `env` sets as `NAME=value`."""
    return dict(entry.split("=", 1) for entry in named if "=" in entry)


def passed_on(named: Collection[str]) -> dict[str, str]:
    """Returns those of the bot's own variables that these names and globs match."""
    patterns = [entry for entry in named if "=" not in entry]
    inherited = os.environ.keys() - given_values(named)
    matching = (name for pattern in patterns for name in fnmatch.filter(inherited, pattern))
    return {n: os.environ[n] for n in matching if n in patterns or not _OF_THE_JOB.fullmatch(n)}


class SetupError(OutageError):
    """The user's `setup` command failed in a checkout.

    For a candidate whose parent is set up well, it is the candidate's own fault.
    """


def find_copies(checkout: Path, patterns: Iterable[str]) -> Iterator[Path]:
    """Yields the paths that match. A missing one is no error, since CI seldom has a `.env`."""
    for pattern in patterns:
        yield from (p.relative_to(checkout) for p in checkout.glob(pattern) if p != checkout)


def copy_in(
    checkout: Path, patterns: Iterable[str], target: Path, gateway: GatewayAccess | None = None
) -> None:
    """Copies the matching files, but never over an existing one, so uncommitted edits stay out."""
    for path in find_copies(checkout, patterns):
        _copy(checkout / path, target / path, target.resolve(), gateway.withheld if gateway else {})


def _copy(source: Path, target: Path, root: Path, withheld: Mapping[str, str]) -> None:
    if source.name == ".git" or not target.parent.resolve().is_relative_to(root):
        return
    if source.is_dir() and not source.is_symlink():
        target.mkdir(parents=True, exist_ok=True)
        for child in source.iterdir():
            _copy(child, target / child.name, root, withheld)
    elif not os.path.lexists(target) and (source.is_file() or source.is_symlink()):
        target.parent.mkdir(parents=True, exist_ok=True)
        if not (withheld and _copy_without(withheld, source, target)):
            shutil.copy2(source, target, follow_symlinks=False)
        if ".env" in source.name and source.is_file():
            dotenv_variables(source)


def _copy_without(withheld: Mapping[str, str], source: Path, target: Path) -> bool:
    """Copies a file of settings that holds one of these keys. False for any other file."""
    if not source.is_file() or source.stat().st_size > LARGEST_SETTINGS_FILE:
        return False
    original = content = source.read_bytes()
    for key, stand_in in withheld.items():
        content = content.replace(key.encode(), stand_in.encode())
    if content != original:
        target.write_bytes(content)
        shutil.copymode(source, target)
    return content != original


def dotenv_variables(file: Path) -> dict[str, str]:
    """Returns the variables that a `.env` sets, and registers its secrets for redaction."""
    from dotenv import dotenv_values

    values = dotenv_values(
        stream=io.StringIO(file.read_text("utf-8", "replace")), interpolate=False
    )
    variables = {name: value for name, value in values.items() if value}
    redaction.add_variables(variables)
    return variables


async def set_up(
    launch: Launch, timeout_seconds: float, env: Mapping[str, str] | None = None
) -> None:
    try:
        finished = await run_to_end(launch, b"", timeout_seconds, env)
    except ConfigError as error:
        raise SetupError(str(error).replace(".command:", ".setup:", 1)) from None
    if finished.status != 0:
        said = shorten(finished.log or redaction.redact(finished.output), 2000)
        raise SetupError(f"{launch.role}.setup {finished.ending}:\n{said}")
