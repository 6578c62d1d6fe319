"""`demo`, `init`, `check`, `tasks` and `schema`."""

from pathlib import Path

import click

from git_evolve.cli.output import (
    conclude,
    echo,
    given_config,
    json_option,
    on_interrupt,
    open_repository,
    report,
)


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
    help="With --tasks: learn from at most N messages, and keep as many for the final test.",
)
@click.option(
    "--model", metavar="NAME", help="Have this Claude model draft the edits. Needs an API key."
)
@click.option("--policy", metavar="P", help="The search policy to use.", default="default")
@click.option(
    "--rounds",
    type=click.IntRange(1),
    metavar="N",
    help="How many rounds to run. Default: 12, or what suits the policy.",
)
@click.option(
    "--seed", type=int, default=0, metavar="N", help="The random seed for the tasks and the run."
)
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
    """Improve a sample agent that runs on a local model.

    The sample repository is made in DIR, or else in a new temporary folder. Give the same DIR
    again to resume.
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
@click.option(
    "--harness", multiple=True, metavar="PATH", help="A file or folder that the bot may edit."
)
@click.option("--tasks", default="", metavar="FILE", help="The task file or folder.")
@click.option(
    "--runner", default="", metavar="COMMAND", help="The command that runs your agent on the tasks."
)
@click.option(
    "--github",
    is_flag=True,
    help="Also write GitHub workflows that run the bot and review pull requests.",
)
@click.option(
    "--action",
    metavar="OWNER/REPO@COMMIT",
    help="Where those workflows find the git-evolve action.",
)
def init(
    harness: tuple[str, ...], tasks: str, runner: str, github: bool, action: str | None
) -> None:
    """Find your evals and harness, and write evolve.yaml.

    A subfolder that holds an agent of its own gets its own evolve.yaml. It also sets up `git log`
    to show the bot's notes.
    """
    from git_evolve.commands.init import Given, initialise, place_config
    from git_evolve.github.setup import write_workflows

    repo, given = open_repository(), Given(harness, tasks, runner)
    if not given_config():
        repo = place_config(repo, Path.cwd(), given)
    workflows = write_workflows(repo, action) if github or action else []
    done, advice = initialise(repo, Path.cwd(), given)
    for line in (*done, *workflows, advice):
        echo(line)


@click.command()
@json_option
def check(as_json: bool) -> None:
    """Check evolve.yaml, try one task, and estimate a run's cost.

    It uses your files as they are now, committed or not.
    """
    from git_evolve.cli.progress import show_progress
    from git_evolve.commands import check as checking
    from git_evolve.views.next_steps import of_check
    from git_evolve.views.reports import describe_check

    with show_progress() as progress:
        result = checking.check(open_repository(), progress)
    report(result, describe_check(result), as_json)
    conclude(of_check(open_repository(), progress.cost), as_json)


@click.command()
@click.argument("file", required=False, type=click.Path(exists=True, path_type=Path))
@json_option
def tasks(file: Path | None, as_json: bool) -> None:
    """List your tasks, or show how FILE is read as tasks.

    Without FILE, each task is shown with the set that it is in, such as evolve, dev or heldout.
    """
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
