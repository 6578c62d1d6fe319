"""The `git-evolve` program. Commands import their work when called, so that `-h` is instant."""

import atexit
import gc
import io
import sys
from typing import Any

import click

from git_evolve import interrupts
from git_evolve.cli import (
    evolving,
    forgetting,
    getting_started,
    hooks,
    judging,
    overseeing,
    patterns,
    reading,
    sharing,
)
from git_evolve.cli.output import config_option, echo
from git_evolve.errors import EvolveError, OutageError

INTERRUPTED = 130


class _Program(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except EvolveError as error:
            echo(f"error: {error}", err=True)
            ctx.exit(error.exit_status)
        except KeyboardInterrupt:
            echo(f"Interrupted. {ctx.meta.get('resume', '')}".strip(), err=True)
            ctx.exit(INTERRUPTED)
        except (BrokenPipeError, click.ClickException, click.exceptions.Exit):
            raise  # before the next clause, whose import would slow `-h`
        except _system_errors() as error:
            echo(f"error: {error}. Fix that, then run the same command to resume.", err=True)
            ctx.exit(OutageError.exit_status)


def _system_errors() -> tuple[type[Exception], ...]:
    """Such as a full disk, for which pygit2 has an error of its own."""
    import pygit2

    return OSError, pygit2.GitError


@click.group(cls=_Program, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="git-evolve")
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


for _command in (
    getting_started.demo,
    getting_started.init,
    getting_started.check,
    getting_started.tasks,
    getting_started.schema,
    evolving.run,
    evolving.screen,
    judging.review,
    evolving.test,
    judging.rejudge,
    judging.audit,
    judging.remeasure,
    reading.status,
    reading.runs,
    reading.log,
    reading.show,
    reading.blame,
    reading.write_report,
    patterns.pattern,
    overseeing.approve,
    overseeing.revert,
    overseeing.discard,
    overseeing.waive,
    forgetting.forget,
    overseeing.gc,
    sharing.sync,
    sharing.pr,
    sharing.action,
    hooks.hook,
):
    main.add_command(_command)
    if _command not in (getting_started.demo, getting_started.schema):
        for _leaf in getattr(_command, "commands", {"": _command}).values():
            _leaf.params.append(config_option)
main.params.append(config_option)
