"""The `git-evolve` program. Commands import their work when called, so that `-h` is instant."""

import atexit
import gc
import io
import sys
from typing import Any

import click

from git_evolve import interrupts
from git_evolve.cli import deciding, getting_started, measuring, reading, sharing
from git_evolve.cli.options import config_option
from git_evolve.cli.terminal import Terminal
from git_evolve.errors import EvolveError, OutageError

INTERRUPTED = 130
_COMMANDS = {
    name: command
    for module in (getting_started, measuring, reading, deciding, sharing)
    for name, command in module.group.commands.items()
}
_HEADINGS = {
    "Set up": "demo init check tasks mine schema",
    "Search for a better harness": "run brief submit approve",
    "Decide what to merge": "status test front report pr",
    "Judge a change of your own": "review screen waive hook",
    "Read the evidence": "log show blame runs pattern",
    "Check again, or undo": "audit remeasure rejudge revert forget discard",
    "Share and tidy up": "sync gc",
}


class _Program(click.Group):
    """Groups the help, and turns expected errors and interrupts into a message and a status."""

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        widest = max(map(len, self.commands))
        room = formatter.width - widest - 4
        for heading, names in _HEADINGS.items():
            listed = [name for name in names.split() if name in self.commands]
            with formatter.section(heading):
                formatter.write_dl(
                    [(n.ljust(widest), self.commands[n].get_short_help_str(room)) for n in listed]
                )

    def invoke(self, ctx: click.Context) -> Any:
        terminal = ctx.ensure_object(Terminal)
        try:
            return super().invoke(ctx)
        except EvolveError as error:
            message, status = f"error: {error}", error.exit_status
        except KeyboardInterrupt:
            message, status = f"Interrupted. {terminal.how_to_resume}".strip(), INTERRUPTED
        except (BrokenPipeError, click.ClickException, click.exceptions.Exit):
            raise  # before the next clause, whose import would slow `-h`
        except _system_errors() as error:
            message = f"error: {error}. Fix that, then run the same command to resume."
            status = OutageError.exit_status
        finally:
            terminal.end_progress()
        terminal.echo(message, err=True)
        sys.exit(status)


def _system_errors() -> tuple[type[Exception], ...]:
    """The errors of a failing machine, such as a full disk, for which pygit2 has its own."""
    import pygit2

    return OSError, pygit2.GitError


@click.group(
    cls=_Program, commands=_COMMANDS, context_settings={"help_option_names": ["-h", "--help"]}
)
@click.version_option(package_name="git-evolve")
@config_option
def main() -> None:
    """Improve an LLM agent's harness, and keep the evidence in git.

    The harness is your agent's prompts, tools and control flow. A candidate is a proposed change
    to it, and a rollout, or trial, is one run of your agent on one task.

    \b
    Exit status: 0 done, 1 rejected or screened out, 2 bad usage or config, 3 could not measure.
    """
    interrupts.install()
    # Imports make many objects and no garbage; the default threshold scans them over and over.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)  # and once more on the way out
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
