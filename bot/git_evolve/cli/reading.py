"""`status`, `runs`, `log`, `show`, `blame` and `report`: reading the evidence."""

import json
import os
import shlex
from itertools import groupby, islice
from pathlib import Path

import click

from git_evolve.cli.output import (
    advise,
    conclude,
    echo,
    given_config,
    json_option,
    name_option,
    open_repository,
    report,
    run_named,
)

_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command()
@name_option
@json_option
def status(name: str, as_json: bool) -> None:
    """Show a run's current score, its verdicts and what it spent."""
    from git_evolve.store.state.run_log import RunLog, has_commits
    from git_evolve.views import status as view
    from git_evolve.views.next_steps import next_for_run

    repo = open_repository()
    state = RunLog(repo, name).require_started().state
    report(facts := view.status(state), view.describe_status(state, facts), as_json)
    advice = next_for_run(repo, state) if has_commits(repo, state) else view.COMMITS_ARE_ELSEWHERE
    conclude(f"Next: {advice}", as_json)


@click.command()
@json_option
def runs(as_json: bool) -> None:
    """List the runs, with what each has gained and spent.

    At the repository's root, it lists those of every config.
    """
    from git_evolve.views.runs import describe_runs, list_runs, run_entry

    repo = open_repository()
    states = list_runs(repo, of_any_config=repo.config_file.is_root and not given_config())
    if not states:
        _say_no_runs()
        return
    echo("\n".join(json.dumps(run_entry(s)) for s in states) if as_json else describe_runs(states))
    advise(f"`git evolve status{states[0].flags}` says more of the newest.", as_json)


@click.command()
@click.option("--name", "--run", metavar="RUN", callback=run_named, help="List only this run.")
@click.option(
    "--verdict", multiple=True, metavar="VERDICT", help="List only entries with this verdict."
)
@click.option(
    "--component", multiple=True, metavar="NAME", help="List only edits of this component."
)
@click.option(
    "--pattern",
    multiple=True,
    help="List only attempts to fix this failure pattern: its id, or words of its label.",
)
@click.option("--graph", is_flag=True, help="Draw which candidate is built on which.")
@click.option(
    "-n", "--max-count", type=click.IntRange(0), metavar="N", help="List at most N entries."
)
@json_option
def log(
    name: str | None,
    verdict: tuple[str, ...],
    component: tuple[str, ...],
    pattern: tuple[str, ...],
    graph: bool,
    max_count: int | None,
    as_json: bool,
) -> None:
    """List candidates and reviews with their verdicts, newest first."""
    from git_evolve.store.state.run_log import RunLog, read_logs
    from git_evolve.views.graph import draw
    from git_evolve.views.log import Filter, describe_entry

    repo, wanted = open_repository(), Filter(verdict, component, pattern)
    states = (
        [RunLog(repo, name).require_started().state]
        if name
        else [*read_logs(repo, "runs"), *([] if graph else read_logs(repo, "reviews"))]
    )
    if not states:
        _say_no_runs()
    wanted.require_known(states)
    states.sort(key=lambda state: state.updated_at, reverse=True)
    entries = islice((entry for state in states for entry in wanted.entries(state)), max_count)
    if graph and not as_json:
        by_name = {state.name: state for state in states}
        for run, own in groupby(entries, lambda entry: entry["run"]):
            echo("\n".join(draw(by_name[run], list(own))))
        return
    entry = None
    for entry in entries:
        report(entry, describe_entry(entry), as_json)
    if states and not entry:
        echo("There is no such candidate yet.", err=True)
    elif entry:
        advise("`git evolve show COMMIT` prints one of them in full.", as_json)


@click.command()
@click.argument("candidate")
@click.option(
    "--name",
    metavar="RUN",
    callback=run_named,
    help="The run that the candidate's number refers to.  [default: main]",
)
@click.option("--task", metavar="ID", help="Print both sides' output and trace for this task.")
@json_option
def show(candidate: str, name: str | None, task: str | None, as_json: bool) -> None:
    """Show a candidate's verdict, the figures behind it, and its diff.

    CANDIDATE is a number, RUN/NUMBER, a branch or a commit. A reviewed commit will do too.
    """
    from git_evolve.views import show as view
    from git_evolve.views.task_changes import describe_sides

    if task is not None:
        sides = view.show_task(open_repository(), name, candidate, task)
        report(sides, describe_sides(sides), as_json)
        return
    entry = view.show(open_repository(), name, candidate)
    report(entry, view.describe_shown(entry), as_json)
    if entry["changed_tasks"]:
        task = shlex.quote(entry["changed_tasks"][0]["id"])
        advise(f"add `--task {task}` to see what both sides did on a task.", as_json)


@click.command()
@click.argument("first", metavar="[REF] FILE")
@click.argument("second", required=False, metavar="")
@json_option
def blame(first: str, second: str | None, as_json: bool) -> None:
    """Show why each line of a file is there, and its gain and cost."""
    from git_evolve.views import blame as view

    repo, file = open_repository(), Path(second or first)
    path = Path(os.path.relpath(file.parent.resolve() / file.name, repo.root)).as_posix()
    lines = view.blame(repo, first if second else None, path)
    if as_json:
        for line in lines:
            report(line, "", as_json)
    elif lines:
        echo(view.describe_blame(lines))
    if not any(line["edit"] for line in lines):
        echo(
            "No run or review that this clone knows wrote a line of it. `git evolve sync` fetches "
            "the journal, and `git evolve blame evolve/main FILE` shows what is not merged yet.",
            err=True,
        )


@click.command(name="report")
@name_option
@click.option(
    "-o", "--output", type=_FILE, help="Where to write the page.  [default: under .git/evolve/]"
)
@click.option("--trials", type=_FILE, help="Also write every trial to this .csv or .jsonl file.")
@json_option
def write_report(name: str, output: Path | None, trials: Path | None, as_json: bool) -> None:
    """Write a run's charts and tables as one HTML page."""
    from git_evolve.store.state.run_log import RunLog
    from git_evolve.views.report.export import write_trials
    from git_evolve.views.report.page import write_page

    run = RunLog(open_repository(), name).require_started()
    if trials:
        write_trials(run, trials)
    page = write_page(run, output or run.repo.local / f"report-{name}.html")
    written = {"page": str(page), "trials": str(trials.absolute()) if trials else None}
    report({"run": name} | written, "\n".join(filter(None, written.values())), as_json)
    advise("open that page in a browser.", as_json)


def _say_no_runs() -> None:
    from git_evolve.store.state.run_log import advice_to_sync

    advice = advice_to_sync(open_repository()) or "`git evolve run` starts one."
    echo(f"There are no runs yet. {advice}", err=True)
