"""Working with a remote: `sync`, `pr`, and the command that the GitHub Action calls."""

import sys
from pathlib import Path
from typing import Any

import click

from git_evolve.cli import options
from git_evolve.cli.options import command, name_option, option
from git_evolve.cli.terminal import Terminal

group = click.Group()
_remote_option = option("--remote NAME", "The git remote.", default="origin", show_default=True)
_each_option = option(
    "--each [held|accepted]",
    "Also open a separate pull request for each candidate with this verdict.",
    type=click.Choice(["held", "accepted"]),
    multiple=True,
)


@command(group)
@_remote_option
@option("--no-push", "Fetch from the remote, but push nothing.")
@option("--traces", "Also fetch and push the traces of your agent's runs.")
@option("--bundle FILE", "First take in what a job could not push.", type=options.EXISTING_FILE)
def sync(terminal: Terminal, remote: str, no_push: bool, traces: bool, bundle: Path | None) -> None:
    """Fetch and push the bot's records, notes and evolve/* branches."""
    from git_evolve.commands.sync import Synced, merge_bundle, sync
    from git_evolve.store.git.remote import Remote
    from git_evolve.views.reports import describe_sync

    where = Remote(terminal.repo, remote, traces)
    taken = merge_bundle(where, bundle, terminal.progress) if bundle else Synced()
    done = sync(where, terminal.progress, push=not no_push)
    result = {
        "fetched": sorted(done.moved | taken.moved),
        "set_aside": sorted(done.set_aside | taken.set_aside),
        "pushed": done.pushed,
        "refused": sorted(done.refused),
        "held_back": done.held_back,
    }
    terminal.report(result, describe_sync(where, result))
    done.require(*done.refused)


@command(group)
@name_option
@_remote_option
@option("--base BRANCH", "The branch to merge into. Default: the current one.")
@_each_option
def pr(terminal: Terminal, name: str, remote: str, base: str | None, each: tuple[str, ...]) -> None:
    """Open or update the run's pull request. Needs GITHUB_TOKEN."""
    from git_evolve.github.client import client_for
    from git_evolve.github.pulls import open_pulls
    from git_evolve.store.git.remote import Remote
    from git_evolve.views.reports import describe_offer

    where = Remote(terminal.repo, remote)
    pulls = open_pulls(client_for(where, None, terminal.progress), where, base, name, each)
    offer = pulls.publish()
    nothing = "No pull request: the run has nothing new to offer."
    terminal.report(offer, "\n".join([offer["url"] or nothing, *offer["candidates"]]))
    terminal.conclude(describe_offer(where, offer, pulls.base), err=True)


@command(group, json=False, hidden=True, context_settings={"auto_envvar_prefix": "EVOLVE"})
@click.argument("mode", type=click.Choice(["evolve", "review", "sync"]))
@name_option
@_each_option
@option("--include PATH", multiple=True)
@option("--minutes N", type=options.POSITIVE_AMOUNT)
@option("--queue-minutes N", type=options.POSITIVE_AMOUNT)
@option("--usd N", type=options.AMOUNT)
@option("--rounds N", type=options.COUNT)
@option("--traces BOOLEAN", type=bool, default=False)
@option("--require-gain BOOLEAN", type=bool, default=False)
@option("--reuse-hours N", type=options.AMOUNT, default=0)
@option("--push-seconds N", type=options.AMOUNT, default=60)
def action(terminal: Terminal, mode: str, **inputs: Any) -> None:
    """Run a step of action.yml, which passes its inputs as EVOLVE_* and its token on stdin."""
    from git_evolve.github.action import run_step
    from git_evolve.github.workflow import Inputs

    sys.exit(0 if run_step(mode, terminal.repo, Inputs(**inputs), terminal.progress) else 1)
