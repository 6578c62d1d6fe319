"""`hook`: what the scripts in `hooks/` and `.pre-commit-hooks.yaml` call."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from git_evolve.cli.output import echo, given_config, open_repository

if TYPE_CHECKING:
    from git_evolve.commands.hook import Scope
    from git_evolve.store.journal.waivers import Screening


@click.group()
def hook() -> None:
    """Run as a git hook."""


@hook.command("pre-commit")
def pre_commit() -> None:
    """Check staged harness changes for leaked answers and cheating."""
    from git_evolve.commands.hook import screen_staged

    index = os.environ.get("GIT_INDEX_FILE")  # opening the repository clears it
    screening = screen_staged(open_repository(), _scope(), Path(index).resolve() if index else None)
    click.get_current_context().exit(_show(screening))


@hook.command("pre-push")
@click.argument("remote", required=False)
@click.argument("url", required=False)
def pre_push(remote: str | None, url: str | None) -> None:
    """Check pushed branches for leaked answers, and protect evolve/*."""
    from git_evolve.commands.hook import refusal, screen_push

    repo, refused = open_repository(), False
    remote = remote or os.environ.get("PRE_COMMIT_REMOTE_NAME", "origin")
    for ref, new, old in _pushes():
        if problem := refusal(repo, ref, new, old):
            echo(f"{problem} `git push --no-verify` skips this check.", err=True)
        found = new is not None and _show(screen_push(repo, _scope(), remote, ref, new, old))
        refused |= found or bool(problem)
    click.get_current_context().exit(refused)


def _scope() -> "Scope":
    from git_evolve.commands.hook import Scope

    only = open_repository().config_file if given_config() else None
    return Scope(only, lambda text: echo(f"warning: {text}", err=True))


def _pushes() -> Iterator[tuple[str, str | None, str | None]]:
    """The remote ref, with its new and its old commit. pre-commit keeps git's lines to itself."""
    if ref := os.environ.get("PRE_COMMIT_REMOTE_BRANCH"):
        new = os.environ.get("PRE_COMMIT_TO_REF") or os.environ["PRE_COMMIT_LOCAL_BRANCH"]
        yield ref, open_repository().resolve(new), os.environ.get("PRE_COMMIT_FROM_REF")
        return
    for line in sys.stdin:
        if len(fields := line.rsplit(maxsplit=3)) != 4:
            raise click.UsageError(
                "Run this as a pre-push hook: it reads the lines that git sends."
            )
        _, new, ref, old = fields
        yield ref, new if new.strip("0") else None, old if old.strip("0") else None


def _show(screening: "Screening") -> bool:
    from git_evolve.views.findings import describe_screening

    if screening.findings:
        echo(describe_screening(screening), err=True)
    return bool(screening.findings)
