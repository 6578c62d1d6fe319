"""`sync`, `pr`, and what the action calls."""

from pathlib import Path

import click

from git_evolve.cli.output import (
    conclude,
    json_option,
    name_option,
    open_repository,
    report,
    run_named,
)

_remote_option = click.option(
    "--remote", default="origin", show_default=True, metavar="NAME", help="The git remote to use."
)
_each_option = click.option(
    "--each",
    multiple=True,
    type=click.Choice(["held", "accepted"]),
    help="Also open a separate pull request for each candidate with this verdict.",
)


@click.command()
@_remote_option
@click.option("--no-push", is_flag=True, help="Fetch from the remote, but push nothing.")
@click.option("--traces", is_flag=True, help="Also fetch and push the traces of your agent's runs.")
@click.option(
    "--bundle",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    metavar="FILE",
    help="First take in the records that a job could not push, and left in this file.",
)
@json_option
def sync(remote: str, no_push: bool, traces: bool, bundle: Path | None, as_json: bool) -> None:
    """Fetch and push the bot's records, notes and evolve/* branches."""
    from git_evolve.cli.progress import show_progress
    from git_evolve.commands import sync as syncing
    from git_evolve.store.git.remote import Remote
    from git_evolve.views.sharing import describe_sync

    with show_progress() as progress:
        where = Remote(open_repository(), remote, traces)
        taken = syncing.take_in_bundle(where, bundle, progress) if bundle else syncing.Synced()
        done = syncing.sync(where, progress, push=not no_push)
    result = {
        "fetched": sorted(done.moved | taken.moved),
        "set_aside": sorted(done.set_aside | taken.set_aside),
        "pushed": done.pushed,
        "refused": sorted(done.refused),
        "held_back": done.held_back,
    }
    report(result, describe_sync(where, result), as_json)
    done.require(*done.refused)


@click.command()
@name_option
@_remote_option
@click.option(
    "--base", metavar="BRANCH", help="The branch to merge into. Default: the current one."
)
@_each_option
@json_option
def pr(name: str, remote: str, base: str | None, each: tuple[str, ...], as_json: bool) -> None:
    """Open or update the run's pull request. Needs GITHUB_TOKEN."""
    from git_evolve.cli.progress import show_progress
    from git_evolve.github.access import client_for
    from git_evolve.github.pulls import open_pulls
    from git_evolve.store.git.remote import Remote
    from git_evolve.views.sharing import describe_offer

    with show_progress() as progress:
        where = Remote(open_repository(), remote)
        pulls = open_pulls(client_for(where, None, progress), where, base, name, each)
        offer = pulls.publish()
    nothing = "No pull request: the run has nothing new to offer."
    report(offer, "\n".join([offer["url"] or nothing, *offer["candidates"]]), as_json)
    conclude(describe_offer(where, offer, pulls.base), as_json, err=True)


@click.command(hidden=True)
@click.argument("mode", type=click.Choice(["evolve", "review", "sync"]))
@click.option("--name", envvar="EVOLVE_NAME", default="main", callback=run_named)
@click.option("--minutes", envvar="EVOLVE_MINUTES", type=click.FloatRange(0, min_open=True))
@click.option("--usd", envvar="EVOLVE_USD", type=click.FloatRange(0))
@click.option("--rounds", envvar="EVOLVE_ROUNDS", type=click.IntRange(0))
@click.option(
    "--each", envvar="EVOLVE_EACH", multiple=True, type=click.Choice(["held", "accepted"])
)
@click.option("--traces", envvar="EVOLVE_TRACES", type=bool, default=False)
@click.option("--require-gain", envvar="EVOLVE_REQUIRE_GAIN", type=bool, default=False)
@click.option("--reuse-hours", envvar="EVOLVE_REUSE_HOURS", type=click.FloatRange(0), default=0)
@click.option("--push-seconds", envvar="EVOLVE_PUSH_SECONDS", type=click.FloatRange(0), default=60)
@click.option(
    "--queue-minutes", envvar="EVOLVE_QUEUE_MINUTES", type=click.FloatRange(0, min_open=True)
)
def action(
    mode: str,
    name: str,
    minutes: float | None,
    usd: float | None,
    rounds: int | None,
    each: tuple[str, ...],
    traces: bool,
    require_gain: bool,
    reuse_hours: float,
    push_seconds: float,
    queue_minutes: float | None,
) -> None:
    """A step of action.yml, which is the public face of this. The token comes on standard input."""
    from git_evolve.cli.progress import show_progress
    from git_evolve.commands.common.job import Job
    from git_evolve.github.action import Action

    job = Job(minutes, usd, None, push_seconds)
    with show_progress() as progress:
        step = Action.start(open_repository(), progress, traces=traces)
        if mode == "sync":
            step.rescue()
        elif mode == "evolve":
            step.evolve(name, job, rounds, each)
        else:
            passes, commands = step.review(
                job, reuse_hours, queue_minutes, require_gain=require_gain
            )
            for command in commands:
                click.echo(command)
            click.get_current_context().exit(0 if passes else 1)
