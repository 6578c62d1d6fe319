"""What the commands share: options, the repository, and printing."""

import json
import os
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from git_evolve.store.git.repository import Repository

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
name_option = click.option(
    "--name", default="main", show_default=True, metavar="RUN", help="The name of the run."
)


def open_repository() -> "Repository":
    from git_evolve.store.git.repository import Repository

    return Repository(Path.cwd())


def printable(text: str) -> str:
    """Hypotheses and feedback are untrusted, and must not steer the terminal or a workflow."""
    from git_evolve.records import without_controls

    text = without_controls(text)
    if "GITHUB_ACTIONS" in os.environ:
        # Inside JSON, the escape reads back as it was.
        text = re.sub(r"(?m)^(\s*)::", r"\1: :", text).replace("##[", "#\\u0023[")
    return text


def echo(text: str, *, err: bool = False) -> None:
    click.echo(printable(text), None if err else sys.__stdout__, err=err)


def report(data: object, text: str, as_json: bool) -> None:
    echo(json.dumps(data) if as_json else text)


def on_interrupt(advice: str) -> None:
    click.get_current_context().meta["resume"] = advice
