"""`status` and `log`."""

from itertools import islice

import click

from git_evolve.cli.output import echo, json_option, name_option, open_repository, report


@click.command()
@name_option
@json_option
def status(name: str, as_json: bool) -> None:
    """Show a run's incumbent, verdicts and spend."""
    from git_evolve.store.run_log import RunLog
    from git_evolve.views import status as view

    state = RunLog(open_repository(), name).require_started().state
    report(view.status(state), view.describe_status(state), as_json)


@click.command()
@click.option("--name", metavar="RUN", help="Only this run.")
@click.option("-n", "--max-count", type=click.IntRange(0), metavar="N", help="At most N.")
@json_option
def log(name: str | None, max_count: int | None, as_json: bool) -> None:
    """List candidates and reviews with their verdicts, newest first."""
    from git_evolve.store.run_log import RunLog, read_logs
    from git_evolve.views.log import describe_entry, entries

    repo = open_repository()
    states = (
        [RunLog(repo, name).require_started().state]
        if name
        else [*read_logs(repo, "runs"), *read_logs(repo, "reviews")]
    )
    if not states:
        echo("There are no runs yet. `git evolve run` starts one.", err=True)
    states.sort(key=lambda state: state.updated_at, reverse=True)
    for entry in islice((entry for state in states for entry in entries(state)), max_count):
        report(entry, describe_entry(entry), as_json)
