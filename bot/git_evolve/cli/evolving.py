"""`run`, `screen` and `test`."""

import time

import click

from git_evolve.cli.output import (
    conclude,
    json_option,
    name_option,
    on_interrupt,
    open_repository,
    report,
)


@click.command()
@name_option
@click.option("--policy", metavar="P", help="Use this search policy: a built-in name or a file.")
@click.option(
    "--rounds", type=click.IntRange(0), metavar="N", help="Stop after at most N more rounds."
)
@click.option(
    "--seed", type=int, metavar="N", help="The random seed for the trials and the proposer."
)
@click.option(
    "--minutes",
    type=click.FloatRange(0, min_open=True),
    metavar="N",
    help="Stop after N minutes. Run again to resume.",
)
@click.option(
    "--usd",
    type=click.FloatRange(0),
    metavar="N",
    help="Spend at most N dollars before this command stops.",
)
@click.option(
    "--remote",
    metavar="NAME",
    help="Fetch and push the run through this remote, and merge HEAD into the run.",
)
@json_option
def run(
    name: str,
    policy: str | None,
    rounds: int | None,
    seed: int | None,
    minutes: float | None,
    usd: float | None,
    remote: str | None,
    as_json: bool,
) -> None:
    """Search for a better harness, until the budget is used up.

    Each edit is drafted, checked and scored. Those that are accepted go on the branch evolve/RUN.
    You can stop at any time; the same command resumes.
    """
    from git_evolve.cli.progress import show_progress
    from git_evolve.commands import run as running
    from git_evolve.commands.common.job import Job
    from git_evolve.store.git.remote import Remote
    from git_evolve.views import next_steps
    from git_evolve.views.status import describe_status, status

    repo, started = open_repository(), time.time()
    flags = repo.config_file.flags_for(name)
    on_interrupt(f"Every finished rollout is saved; `git evolve run{flags}` resumes.")
    with show_progress() as progress:
        job = Job(minutes, usd, Remote(repo, remote) if remote else None)
        state = running.run(repo, name, progress, policy=policy, rounds=rounds, seed=seed, job=job)
    report(facts := status(state), describe_status(state, facts), as_json)
    conclude(next_steps.of_run(repo, state, started, progress.cost), as_json)


@click.command()
@click.argument("head", default="HEAD")
@click.option(
    "--base",
    required=True,
    metavar="REF",
    help="The branch to compare with. Its config, tasks and hooks are used.",
)
@json_option
def screen(head: str, base: str, as_json: bool) -> None:
    """Check a branch for leaked answers and cheating.

    This does not run your agent.
    """
    from git_evolve.cli.progress import show_progress
    from git_evolve.commands import screen as screening
    from git_evolve.views import next_steps
    from git_evolve.views.findings import describe_screening, screening_entry

    with show_progress() as progress:
        found = screening.screen(open_repository(), head, base, progress)
    report(entry := screening_entry(found), describe_screening(found), as_json)
    flag = open_repository().config_file.flag
    conclude(next_steps.of_screen(entry["findings"], head, base, flag), as_json, err=True)
    click.get_current_context().exit(1 if found.findings else 0)


@click.command()
@click.argument("ref", required=False)
@name_option
@click.option("--tasks", metavar="FILE", help="Use these tasks in place of the held-out ones.")
@click.option(
    "--runner",
    metavar="COMMAND",
    help="Run the tasks with this command, for example to try another model.",
)
@click.option(
    "--env",
    multiple=True,
    metavar="NAME[=VALUE]",
    help="Pass this environment variable to the runner.",
)
@click.option("--trials", type=click.IntRange(1), metavar="N", help="Run each task N times.")
@click.option("--fresh", is_flag=True, help="Measure again, even if this test was run before.")
@json_option
def test(
    ref: str | None,
    name: str,
    tasks: str | None,
    runner: str | None,
    env: tuple[str, ...],
    trials: int | None,
    fresh: bool,
    as_json: bool,
) -> None:
    """Score the harness before and after a run, on unseen tasks.

    It compares REF with the commit that the run started from, on the held-out tasks. REF is the
    run's branch, evolve/RUN, unless given.
    """
    from git_evolve.cli.progress import show_progress
    from git_evolve.commands import heldout
    from git_evolve.store.state.run_log import RunLog
    from git_evolve.views import next_steps
    from git_evolve.views.reports import describe_test

    on_interrupt("Every finished rollout is saved; the same command, without --fresh, resumes.")
    plan = heldout.TestPlan(ref, tasks, runner, env, trials, fresh)
    with show_progress() as progress:
        result = heldout.test(open_repository(), name, plan, progress)
    report(result, describe_test(result), as_json)
    conclude(
        next_steps.of_test(RunLog(open_repository(), name).state, result, progress.cost), as_json
    )
