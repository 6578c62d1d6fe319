"""What a person decides: `front`, `revert`, `discard`, `waive`, `forget`, `gc` and `pattern`."""

from typing import Any

import click

from git_evolve.cli.options import (
    AMOUNT,
    Decorator,
    command,
    name_option,
    option,
    reason_option,
    run_named,
)
from git_evolve.cli.terminal import Terminal
from git_evolve.errors import ConfigError

group = click.Group()
_TIME = "a date, a local time such as 2026-12-01T14:30, an age such as 2h or 3d, or `now`"


@command(group)
@name_option
@option("--branch ID", "Make a branch of the harness with this id.", "wanted")
def front(terminal: Terminal, name: str, wanted: str | None) -> None:
    """List the best trade-offs between score and cost.

    These are the run's harnesses that no other beats on both. It costs nothing. Each id names a
    commit, so `git evolve test ID` proves that harness on new trials.
    """
    from git_evolve.commands.front import make_branch, read_run, to_read
    from git_evolve.store.state.run_log import advice_to_sync
    from git_evolve.views.front import front, front_note, front_table
    from git_evolve.views.log import in_columns

    repo = terminal.repo
    project, state = read_run(repo, name, terminal.progress)
    members = front(repo, state)
    repo.staging.publish()
    if wanted:
        if not (members := [member for member in members if member.commit.startswith(wanted)][:1]):
            raise ConfigError(
                f"--branch: '{wanted}' is not on the front. Take an id that it lists."
            )
        branch = make_branch(repo, state, members[0].commit)
        for reason in to_read(project, state, members[0].candidates):
            terminal.progress.warn(reason)
        terminal.report(members[0].as_json() | {"branch": branch}, branch)
        terminal.advise(f"read it, and `git merge {branch}` takes it.")
    elif not members:
        why = "No measured edit looks better or cheaper than your branch"
        terminal.echo(f"{why if state.start else 'The run has not started'}.", err=True)
        flags = repo.config_file.flags_for(name)
        terminal.advise(advice_to_sync(repo) or f"`git evolve run{flags}` searches.")
    elif terminal.as_json:
        terminal.report_each((member.as_json() for member in members), str)
    else:
        terminal.echo(in_columns(front_table(members)))
        terminal.conclude(front_note(state))


@command(group)
@click.argument("candidates", nargs=-1)
@name_option
@reason_option
def revert(terminal: Terminal, candidates: tuple[str, ...], name: str, reason: str) -> None:
    """Undo the last accepted change, or the candidates given.

    It adds new commits to the run's branch, and rewrites no history.
    """
    from git_evolve.commands.common.reverting import revert
    from git_evolve.records import counted
    from git_evolve.views import log, next_steps

    state, reverts = revert(terminal.repo, name, candidates, reason, terminal.progress)
    terminal.report_each((log.candidate_entry(state, c) for c in reverts), log.describe_entry)
    happened = f"{state.branch} has new commits that undo {counted(len(reverts), 'candidate')}."
    advice = f"`git merge {state.branch}` undoes it on your branch too, if you had merged it."
    terminal.conclude(next_steps.ending(happened, None, advice))


@command(group)
@click.argument("run", callback=run_named)
@reason_option
def discard(terminal: Terminal, run: str, reason: str) -> None:
    """Set a run aside, so that its name can start afresh.

    Nothing is deleted: it can still be read as RUN@1, and its trials are still reused.
    """
    from git_evolve.commands.cleanup import discard
    from git_evolve.views import next_steps, status

    old = discard(terminal.repo, run, reason)
    terminal.report(status.run_entry(old), next_steps.of_discard(old))


@command(group)
@click.argument("finding", metavar="[ID]", required=False)
@reason_option
@option("--withdraw", "Take the waiver back, so that the finding counts again.")
def waive(terminal: Terminal, finding: str | None, reason: str, withdraw: bool) -> None:
    """Overrule a wrong finding of the check for leaks and cheating.

    ID is what `git evolve screen` prints after the finding. Without an ID, it lists the waivers.
    """
    from git_evolve.commands.screen import waive
    from git_evolve.store.journal.waivers import read_waivers

    if finding:
        waiver = waive(terminal.repo, finding, reason, withdraw=withdraw)
        terminal.report(waiver.as_json(), f"{finding} counts again." if withdraw else str(waiver))
        terminal.advise("repeat the `review`, or use `git evolve remeasure` on a run's candidate.")
    elif reason or withdraw:
        raise click.UsageError("Give the ID that `git evolve screen` prints after the finding.")
    elif standing := read_waivers(terminal.repo):
        for waiver in standing.values():
            terminal.report(waiver.as_json(), str(waiver))
    else:
        terminal.echo("There are no waivers.", err=True)


@command(group)
@option("--since TIME", f"Trials that ran from this time on: {_TIME}.")
@option("--before TIME", "Trials that ran before this time.")
@option("--commit REF", "Trials of this commit's harness.", "commits", multiple=True)
@option("--task ID", "Trials of this task.", "tasks", multiple=True)
@reason_option
@option("--dry-run", "Say what would be voided, and record nothing.")
def forget(terminal: Terminal, reason: str, dry_run: bool, **conditions: Any) -> None:
    """Void stored trials that you know to be bad, so that they run again.

    A trial must meet every condition given; --commit and --task may be repeated. It names the
    verdicts that rested on those trials. Without a condition, it lists what has been voided.
    """
    from git_evolve.commands.forget import Selection, forget, forgotten
    from git_evolve.views.reports import describe_new_void, describe_void

    if str(selection := Selection(**conditions)):
        entry = forget(terminal.repo, selection, reason, is_dry=dry_run)
        terminal.report(entry, describe_new_void(entry))
    elif reason or dry_run:
        raise click.UsageError("Say which trials, with --since, --before, --commit or --task.")
    else:
        none = "No trial has been voided. `git evolve forget -h` says how to choose some."
        terminal.report_each(forgotten(terminal.repo), describe_void, none)


@command(group)
@option("--days N", "Keep the last N days. Default: retention.days in evolve.yaml.", type=AMOUNT)
def gc(terminal: Terminal, days: float | None) -> None:
    """Delete old traces and the branches of finished candidates.

    Their verdicts are kept.
    """
    from git_evolve.commands.cleanup import collect
    from git_evolve.views.reports import describe_collected

    result = collect(terminal.repo, days, terminal.progress)
    terminal.report(result, describe_collected(result))


@group.group()
def pattern() -> None:
    """Read and correct the failure patterns that a run has found."""


def _pattern_command(word: str, summary: str, *parameters: Decorator) -> None:
    def call(terminal: Terminal, name: str, **arguments: Any) -> None:
        from git_evolve.commands.pattern import use_registry
        from git_evolve.views.patterns import DESCRIBERS, describe_pattern

        result = use_registry(terminal.repo, name, word, **arguments)
        terminal.report_each(
            result if isinstance(result, list) else [result],
            DESCRIBERS.get(word, describe_pattern),
            "None yet. A run with a policy such as activesaddler finds patterns.",
        )

    for decorate in reversed((*parameters, name_option)):
        call = decorate(call)
    command(pattern, name=word, help=summary)(call)


_ID = click.argument("pattern")
_QUERY = option("--query WORDS", "List only patterns whose label has one of these.", default="")
_CAUSE = option("--cause TEXT", "Why the task failed.")
_RATIONALE = option("--rationale TEXT", "Your reason, which is recorded.")
_RATINGS = [
    option(f"--{part} N", type=click.FloatRange(0, 1), required=True)
    for part in ("severity", "fixability", "breadth", "side-effect")
]

_pattern_command("list", "List the patterns, the most urgent first.", _QUERY)
_pattern_command("show", "Show a pattern with its root causes.", _ID)
_pattern_command("score", "Show each open pattern's rating, and its chance to be worked on next.")
_pattern_command("scenarios", "List the failures that a pattern was seen in.", _ID)
_pattern_command("history", "List what was tried against a pattern.", _ID)
_pattern_command(
    "register",
    "Add a pattern. The bot can work on it once you `tag` a task with it.",
    click.argument("label"),
)
_pattern_command("tag", "Record that a task shows a pattern.", _ID, click.argument("task"), _CAUSE)
_pattern_command("rate", "Rate a pattern for the next round.", _ID, *_RATINGS, _RATIONALE)
_pattern_command(
    "decide",
    "Choose what the next round works on: unseen tasks (draw) or a known pattern (pull).",
    click.argument("action", type=click.Choice(["draw", "pull"])),
    _RATIONALE,
)
_pattern_command("merge", "Merge PATTERN into INTO.", _ID, click.argument("into"))
_pattern_command("retire", "Stop working on a pattern until it is seen again.", _ID)
