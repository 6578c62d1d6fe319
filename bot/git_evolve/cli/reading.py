"""Reading the evidence: `status`, `runs`, `log`, `show`, `blame` and `report`."""

import os
import shlex
from itertools import groupby, islice
from pathlib import Path
from typing import Any

import click

from git_evolve.cli.options import COUNT, command, name_option, option, run_named
from git_evolve.cli.terminal import Terminal

group = click.Group()
_FILE = click.Path(dir_okay=False, path_type=Path)


@command(group)
@name_option
def status(terminal: Terminal, name: str) -> None:
    """Show what merging a run would add, and what the run spent."""
    from git_evolve.store.state.run_log import RunLog, has_commits
    from git_evolve.views import status as view
    from git_evolve.views.next_steps import next_for_run

    repo = terminal.repo
    state = RunLog(repo, name).require_started().state
    terminal.report(facts := view.status(repo, state), view.describe_status(state, facts))
    advice = next_for_run(state, facts["headline"])
    terminal.conclude(f"Next: {advice if has_commits(repo, state) else view.COMMITS_ARE_ELSEWHERE}")


@command(group)
def runs(terminal: Terminal) -> None:
    """List the runs, with what each has gained and spent.

    At the repository's root, it lists those of every config.
    """
    from git_evolve.views.status import describe_runs, list_runs, run_entry

    is_of_all = terminal.repo.config_file.is_root and not terminal.config
    if not (states := list_runs(terminal.repo, of_any_config=is_of_all)):
        _say_no_runs(terminal)
    elif terminal.as_json:
        terminal.report_each(map(run_entry, states), str)
    else:
        terminal.echo(describe_runs(states))
        terminal.advise(f"`git evolve status{states[0].flags}` says more of the newest.")


@command(group)
@option("--name RUN", "List only this run.", "--run", callback=run_named)
@option("--verdict VERDICT", "List only entries with this verdict.", "verdicts", multiple=True)
@option("--component NAME", "List only edits of this component.", "components", multiple=True)
@option(
    "--pattern P", "List only edits for this pattern, by id or label.", "patterns", multiple=True
)
@option("--graph", "Draw which candidate is built on which.")
@option("--max-count N", "List at most N entries.", "-n", type=COUNT)
def log(
    terminal: Terminal, name: str | None, graph: bool, max_count: int | None, **filters: Any
) -> None:
    """List candidates and reviews with their verdicts, newest first."""
    from git_evolve.store.state.run_log import RunLog, read_logs
    from git_evolve.views.graph import draw
    from git_evolve.views.log import Filter, describe_entry

    repo, wanted = terminal.repo, Filter(**filters)
    if name:
        states = [RunLog(repo, name).require_started().state]
    else:
        states = [*read_logs(repo, "runs"), *([] if graph else read_logs(repo, "reviews"))]
    if not states:
        _say_no_runs(terminal)
    wanted.require_known(states)
    states.sort(key=lambda state: state.updated_at, reverse=True)
    entries = islice((entry for state in states for entry in wanted.entries(state)), max_count)
    if graph and not terminal.as_json:
        by_name = {state.name: state for state in states}
        for run, own in groupby(entries, lambda entry: entry["run"]):
            terminal.echo("\n".join(draw(by_name[run], list(own))))
    elif states and terminal.report_each(
        entries, describe_entry, "There is no such candidate yet."
    ):
        terminal.advise("`git evolve show COMMIT` prints one of them in full.")


@command(group)
@click.argument("candidate")
@option("--name RUN", "The run that a number refers to.  [default: main]", callback=run_named)
@option("--task ID", "Print both sides' output and trace for this task.")
def show(terminal: Terminal, candidate: str, name: str | None, task: str | None) -> None:
    """Show a candidate's verdict, the figures behind it, and its diff.

    CANDIDATE is a number, RUN/NUMBER, a branch or a commit. A reviewed commit will do too.
    """
    from git_evolve.views.show import describe_shown, describe_sides, show, show_task

    if task is not None:
        sides = show_task(terminal.repo, name, candidate, task)
        terminal.report(sides, describe_sides(sides))
        return
    entry = show(terminal.repo, name, candidate)
    terminal.report(entry, describe_shown(entry))
    if entry["changed_tasks"]:
        task = shlex.quote(entry["changed_tasks"][0]["id"])
        terminal.advise(f"add `--task {task}` to see what both sides did on a task.")


@command(group)
@click.argument("first", metavar="[REF] FILE")
@click.argument("second", required=False, metavar="")
def blame(terminal: Terminal, first: str, second: str | None) -> None:
    """Show why each line of a file is there, and its gain and cost."""
    from git_evolve.views.blame import blame, describe_blame

    repo, file = terminal.repo, Path(second or first)
    path = Path(os.path.relpath(file.parent.resolve() / file.name, repo.root)).as_posix()
    lines = blame(repo, first if second else None, path)
    if terminal.as_json:
        terminal.report_each(lines, str)
    elif lines:
        terminal.echo(describe_blame(lines))
    if not any(line["edit"] or line["removals"] for line in lines):
        terminal.echo(
            "No run or review that this clone knows wrote a line of it. `git evolve sync` fetches "
            "the journal, and `git evolve blame evolve/main FILE` shows what is not merged yet.",
            err=True,
        )


@command(group)
@name_option
@option("--output FILE", "Where to write the page.  [default: in .git/evolve/]", "-o", type=_FILE)
@option("--trials FILE", "Also write every trial to this .csv or .jsonl file.", type=_FILE)
def report(terminal: Terminal, name: str, output: Path | None, trials: Path | None) -> None:
    """Write a run's charts and tables as one HTML page."""
    from git_evolve.store.state.run_log import RunLog
    from git_evolve.views.report.export import write_trials
    from git_evolve.views.report.page import write_page

    run = RunLog(terminal.repo, name).require_started()
    if trials:
        write_trials(run, trials)
    page = write_page(run, output or run.repo.local / f"report-{name}.html")
    written = {"page": str(page), "trials": str(trials.absolute()) if trials else None}
    terminal.report({"run": name} | written, "\n".join(filter(None, written.values())))
    terminal.advise("open that page in a browser.")


def _say_no_runs(terminal: Terminal) -> None:
    from git_evolve.store.state.run_log import advice_to_sync

    advice = advice_to_sync(terminal.repo) or "`git evolve run` starts one."
    terminal.echo(f"There are no runs yet. {advice}", err=True)
