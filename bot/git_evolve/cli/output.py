"""What the commands share: options, the repository, and printing."""

import json
import os
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from git_evolve.errors import ConfigError, OutageError

if TYPE_CHECKING:
    from git_evolve.records import Spend
    from git_evolve.store.git.repository import Repository
    from git_evolve.store.state.candidate import Candidate
    from git_evolve.store.state.run_state import RunState

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
config_option = click.Option(
    ["--config"],
    type=click.Path(path_type=Path),
    metavar="FILE",
    is_eager=True,
    expose_value=False,
    callback=lambda context, _, path: path and context.meta.update(config=path),
    help="Use this config.  [default: the nearest evolve.yaml, from this folder up]",
)


def given_config() -> Path | None:
    return click.get_current_context().meta.get("config")


def open_repository() -> "Repository":
    from git_evolve.store.git.repository import Repository

    context = click.get_current_context()
    if "repository" not in (shared := context.meta):
        shared["repository"] = Repository(Path.cwd(), given_config())
        context.find_root().call_on_close(shared["repository"].staging.close)
    repo: Repository = shared["repository"]
    return repo


def run_named(context: click.Context, parameter: click.Parameter, name: str | None) -> str | None:
    """The callback of an option that names a run. Each config has runs of its own."""
    if name is None:
        return None
    config_file = open_repository().config_file
    if not config_file.owns(full := config_file.qualified(name)):
        raise ConfigError(
            f"'{name}' cannot name a run of {config_file.path}. Use letters, digits and single "
            "dashes; for another config's run, pass --config."
        )
    return full


name_option = click.option(
    "--name",
    default="main",
    show_default=True,
    metavar="RUN",
    callback=run_named,
    help="The name of the run.",
)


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


def conclude(ending: str, as_json: bool, *, err: bool = False) -> None:
    """`err` is for a command whose output may be piped, or used as a path."""
    if not as_json:
        echo(ending if err else f"\n{ending}", err=err)


def advise(advice: str, as_json: bool) -> None:
    """The ending of a command that costs nothing, and whose output says what happened."""
    conclude(f"Next: {advice}", as_json, err=True)


def exit_with_verdict(
    state: "RunState",
    candidate: "Candidate",
    paid: "Spend",
    as_json: bool,
    also_fine: tuple[str, ...] = (),
) -> None:
    from git_evolve.views import next_steps
    from git_evolve.views.log import candidate_entry, describe_entry

    entry = candidate_entry(state, candidate)
    report(entry, describe_entry(entry), as_json)
    conclude(next_steps.of_candidate(open_repository(), state, entry, paid), as_json)
    statuses = dict.fromkeys(("accepted", *also_fine), 0) | {"invalid": OutageError.exit_status}
    click.get_current_context().exit(statuses.get(entry["verdict"], 1))


def on_interrupt(advice: str) -> None:
    click.get_current_context().meta["resume"] = advice
