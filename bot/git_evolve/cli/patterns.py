"""`pattern`: the registry of failure patterns."""

from collections.abc import Callable
from typing import Any

import click

from git_evolve.cli.output import echo, json_option, name_option, open_repository, report

_VIEWS = {
    "score": "describe_score",
    "scenarios": "describe_scenario",
    "history": "describe_attempt",
    "decide": "describe_decision",
}


@click.group()
def pattern() -> None:
    """Read and correct the failure patterns that a run has found."""


def _command(command: str, summary: str, *parameters: Callable[[Any], Any]) -> None:
    def call(name: str, as_json: bool, **arguments: Any) -> None:
        from git_evolve.commands.pattern import use_registry
        from git_evolve.views import patterns as view

        result = use_registry(open_repository(), name, command, **arguments)
        describe = getattr(view, _VIEWS.get(command, "describe_pattern"))
        if result == []:
            echo("None yet. A run with a policy such as activesaddler finds patterns.", err=True)
        for row in result if isinstance(result, list) else [result]:
            report(row, describe(row), as_json)

    for decorate in reversed((*parameters, name_option, json_option)):
        call = decorate(call)
    pattern.command(command, help=summary)(call)


_ID = click.argument("pattern")
_RATIONALE = click.option("--rationale", metavar="TEXT", help="Your reason, which is recorded.")

_command(
    "list",
    "List the patterns, the most urgent first.",
    click.option(
        "--query",
        default="",
        metavar="WORDS",
        help="List only patterns whose label has one of these words.",
    ),
)
_command("show", "Show a pattern with its root causes.", _ID)
_command("score", "Show each open pattern's rating, and its chance of being worked on next.")
_command("scenarios", "List the failures that a pattern was seen in.", _ID)
_command("history", "List what was tried against a pattern.", _ID)
_command(
    "register",
    "Add a pattern. The bot can work on it once you `tag` a task with it.",
    click.argument("label"),
)
_command(
    "tag",
    "Record that an evolve task shows a pattern.",
    _ID,
    click.argument("task"),
    click.option("--cause", metavar="TEXT", help="Why the task failed."),
)
_command(
    "rate",
    "Rate a pattern for the next round.",
    _ID,
    *(
        click.option(f"--{part}", type=click.FloatRange(0, 1), required=True)
        for part in ("severity", "fixability", "breadth", "side-effect")
    ),
    _RATIONALE,
)
_command(
    "decide",
    "Choose what the next round works on: unseen tasks (draw) or a known pattern (pull).",
    click.argument("action", type=click.Choice(["draw", "pull"])),
    _RATIONALE,
)
_command("merge", "Merge PATTERN into INTO.", _ID, click.argument("into"))
_command("retire", "Stop working on a pattern until it is seen again.", _ID)
