"""`demo`, `init`, `check`, `tasks` and `schema`."""

from pathlib import Path

import click

from git_evolve.cli.output import echo, json_option, on_interrupt, open_repository, report


@click.command()
@click.argument("folder", metavar="[DIR]", required=False, type=click.Path(path_type=Path))
@click.option(
    "--tasks",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Your own labelled messages: a task file with a text and a label field.",
)
@click.option(
    "--sample",
    type=click.IntRange(4),
    default=200,
    show_default=True,
    metavar="N",
    help="With --tasks: evolve on N messages at most, and hold out as many.",
)
@click.option("--model", metavar="NAME", help="Let this Claude model propose. Needs a key.")
@click.option("--policy", metavar="P", help="The policy to extend.", default="default")
@click.option("--rounds", type=click.IntRange(1), metavar="N", help="12, or what suits the policy.")
@click.option("--seed", type=int, default=0, metavar="N", help="Seeds the tasks and the run.")
@json_option
def demo(
    folder: Path | None,
    tasks: Path | None,
    sample: int,
    model: str | None,
    policy: str,
    rounds: int | None,
    seed: int,
    as_json: bool,
) -> None:
    """Make a sample repository and evolve it with a local model.

    DIR is a new temporary folder unless given. Given again, it resumes.
    """
    from git_evolve.cli.progress import show_progress
    from git_evolve.demo import tour
    from git_evolve.demo.repository import DemoPlan, prepare

    plan = DemoPlan(tasks, sample, model, policy, rounds, seed)
    with show_progress() as progress:
        repo = prepare(folder, plan, progress)
        on_interrupt(f"`git evolve demo {repo.root}` resumes.")
        result, text = tour.tour(repo, plan, progress)
    report(result, text, as_json)


@click.command()
@click.option("--harness", multiple=True, metavar="PATH", help="What the bot may edit.")
@click.option("--tasks", default="", metavar="FILE", help="The task file or folder.")
@click.option("--runner", default="", metavar="COMMAND", help="Runs tasks.")
@click.option("--github", is_flag=True, help="Also write workflows to evolve and to review.")
@click.option("--action", metavar="OWNER/REPO@COMMIT", help="Where those find the action.")
def init(
    harness: tuple[str, ...], tasks: str, runner: str, github: bool, action: str | None
) -> None:
    """Find your evals and harness, and write evolve.yaml.

    Also has `git log` show the bot's notes.
    """
    from git_evolve.commands.init import initialise
    from git_evolve.github.setup import write_workflows

    repo = open_repository()
    workflows = write_workflows(repo, action) if github or action else []
    for line in (*initialise(repo, list(harness), tasks, runner), *workflows):
        echo(line)


@click.command()
@json_option
def check(as_json: bool) -> None:
    """Validate the working copy's config, try one task, and estimate the spend."""
    from git_evolve.cli.progress import show_progress
    from git_evolve.commands import check as checking
    from git_evolve.views.reports import describe_check

    with show_progress() as progress:
        result = checking.check(open_repository(), progress)
    report(result, describe_check(result), as_json)


@click.command()
@click.argument("file", required=False, type=click.Path(exists=True, path_type=Path))
@json_option
def tasks(file: Path | None, as_json: bool) -> None:
    """List the working copy's tasks and their splits, or show how FILE is read."""
    from git_evolve.cli.progress import show_progress
    from git_evolve.commands.check import list_tasks
    from git_evolve.views.reports import describe_task

    with show_progress() as progress:
        entries = list_tasks(file or open_repository(), progress)
    for entry in entries:
        report(entry, describe_task(entry), as_json)


@click.command()
def schema() -> None:
    """Print the JSON Schema of evolve.yaml."""
    import json

    from git_evolve.commands.schema import json_schema

    echo(json.dumps(json_schema(), indent=2))
