"""What a command works with: its repository, its progress display and its output."""

import json
import os
import sys
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from git_evolve.cli.progress import PlainProgress
    from git_evolve.store.git.repository import Repository


class Terminal:
    """One command's repository and output. Results go to standard output, the rest to error."""

    def __init__(self) -> None:
        self.config: Path | None = None
        self.as_json = False
        self.how_to_resume = ""
        self._display = ExitStack()

    @cached_property
    def repo(self) -> "Repository":
        from git_evolve.store.git.repository import Repository

        repo = Repository(Path.cwd(), self.config)
        click.get_current_context().find_root().call_on_close(repo.staging.close)
        return repo

    @cached_property
    def progress(self) -> "PlainProgress":
        """The progress display. It starts when first used, and ends when the command prints."""
        from git_evolve.cli.progress import LiveProgress, PlainProgress

        if not sys.stderr.isatty() or os.environ.get("TERM") in ("dumb", "unknown"):
            return PlainProgress()
        self._display.enter_context((progress := LiveProgress()).live)
        return progress

    def end_progress(self) -> None:
        self._display.close()

    def echo(self, text: str, *, err: bool = False) -> None:
        from git_evolve.cli.progress import printable

        self.end_progress()
        click.echo(printable(text), None if err else sys.__stdout__, err=err)

    def report(self, data: object, text: str) -> None:
        """Print the result: `data` under `--json`, and otherwise `text`."""
        self.echo(json.dumps(data) if self.as_json else text)

    def report_each(
        self, entries: Iterable[Any], describe: Callable[[Any], str], if_none: str = ""
    ) -> bool:
        """Print a list of results, as JSON Lines under `--json`. Returns whether there were any."""
        has_any = False
        for entry in entries:
            self.report(entry, describe(entry))
            has_any = True
        if if_none and not has_any:
            self.echo(if_none, err=True)
        return has_any

    def conclude(self, ending: str, *, err: bool = False) -> None:
        """Print the last lines for a person. `err` keeps them out of output that may be piped."""
        if not self.as_json:
            self.echo(ending if err else f"\n{ending}", err=err)

    def advise(self, advice: str) -> None:
        """Name the next step, after a command that costs nothing."""
        self.conclude(f"Next: {advice}", err=True)
