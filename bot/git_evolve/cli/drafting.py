"""Drafting edits yourself, or with your coding agent: `brief` and `submit`."""

import sys

import click

from git_evolve.cli.options import command, name_option, option
from git_evolve.cli.terminal import Terminal

group = click.Group()


@command(group)
@name_option
def brief(terminal: Terminal, name: str) -> None:
    """Open a draft for you or your coding agent to edit.

    It prints the failures to repair, and a folder with a copy of the harness. It needs
    `proposer: external`. The first brief of a run also runs some tasks, to find failures.
    """
    from git_evolve.commands import submitting
    from git_evolve.views import drafts, next_steps

    state, facts = submitting.brief(terminal.repo, name, terminal.progress)
    terminal.report(facts, drafts.describe_brief(facts))
    happened, advice = "The draft stays until you submit it.", drafts.after_brief(state, facts)
    terminal.conclude(next_steps.ending(happened, terminal.progress.cost, advice))


@command(group)
@click.argument("given", metavar="ID|BRANCH")
@option("--hypothesis TEXT", "What the edit changes, and why that should help.", default="")
@option("--component NAME", "The part of the harness that it changes, such as prompt.", default="")
@name_option
def submit(terminal: Terminal, given: str, hypothesis: str, component: str, name: str) -> None:
    """Hand in a draft, or a branch, as a candidate.

    It is checked for leaked answers and cheating, and the next `run` measures it. A draft that is
    refused stays open for repair. For a branch, the two options default to what its commits say.
    """
    from git_evolve.commands import submitting
    from git_evolve.views import drafts, next_steps

    repo, progress = terminal.repo, terminal.progress
    state, candidate = submitting.submit(repo, name, given, hypothesis, component, progress)
    terminal.report(drafts.submission_entry(candidate), drafts.describe_submission(candidate))
    happened, advice = drafts.after_submission(state, candidate)
    terminal.conclude(next_steps.ending(happened, progress.cost, advice))
    sys.exit(1 if candidate.findings else 0)
