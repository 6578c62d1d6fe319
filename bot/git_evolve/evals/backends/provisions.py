"""`copy` and `setup`: what a checkout needs beyond its committed files."""

import io
import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from git_evolve import redaction
from git_evolve.errors import ConfigError, OutageError
from git_evolve.evals.backends.children import Launch, run_to_end
from git_evolve.records import shorten


class SetupError(OutageError):
    """The user's `setup` command failed in a checkout.

    For a candidate whose parent is set up well, it is the candidate's own fault.
    """


def find_copies(checkout: Path, patterns: Iterable[str]) -> Iterator[Path]:
    """One that is missing is passed over: in CI, variables take the place of a `.env`."""
    for pattern in patterns:
        yield from (p.relative_to(checkout) for p in checkout.glob(pattern) if p != checkout)


def copy_in(checkout: Path, patterns: Iterable[str], target: Path) -> None:
    """Never over a file that is there, so uncommitted edits stay out."""
    for path in find_copies(checkout, patterns):
        _copy(checkout / path, target / path, target.resolve())


def _copy(source: Path, target: Path, root: Path) -> None:
    if source.name == ".git" or not target.parent.resolve().is_relative_to(root):
        return
    if source.is_dir() and not source.is_symlink():
        target.mkdir(parents=True, exist_ok=True)
        for child in source.iterdir():
            _copy(child, target / child.name, root)
    elif not os.path.lexists(target) and (source.is_file() or source.is_symlink()):
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(source, target, follow_symlinks=False)
        if ".env" in source.name and source.is_file():
            dotenv_variables(source)


def dotenv_variables(file: Path) -> dict[str, str]:
    """Those that it sets. The secrets among them are redacted from here on."""
    from dotenv import dotenv_values

    values = dotenv_values(
        stream=io.StringIO(file.read_text("utf-8", "replace")), interpolate=False
    )
    variables = {name: value for name, value in values.items() if value}
    redaction.add_variables(variables)
    return variables


async def set_up(launch: Launch, timeout_seconds: float) -> None:
    try:
        finished = await run_to_end(launch, b"", timeout_seconds)
    except ConfigError as error:
        raise SetupError(str(error).replace(".command:", ".setup:", 1)) from None
    if finished.status != 0:
        said = shorten(finished.log or redaction.redact(finished.output), 2000)
        raise SetupError(f"{launch.role}.setup {finished.ending}:\n{said}")
