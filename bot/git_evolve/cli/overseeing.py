"""`approve`, `revert`, `discard`, `waive` and `gc`."""

import click

from git_evolve.cli.output import (
    advise,
    conclude,
    echo,
    exit_with_verdict,
    json_option,
    name_option,
    on_interrupt,
    open_repository,
    report,
    run_named,
)

_reason_option = click.option(
    "--reason",
    default="",
    metavar="TEXT",
    help="Why you are doing this. It is recorded with your name.",
)


@click.command()
@click.argument("candidate")
@name_option
@_reason_option
@json_option
def approve(candidate: str, name: str, reason: str, as_json: bool) -> None:
    """Approve a candidate that is held for a person to read.

    CANDIDATE is a number, a branch or a commit. If the run's branch has moved since the candidate
    was measured, it is applied again and measured first.
    """
    from git_evolve.cli.progress import show_progress
    from git_evolve.commands.decisions import approve as approving

    on_interrupt("Every finished rollout is saved; the same command resumes.")
    with show_progress() as progress:
        state, result = approving.approve(open_repository(), name, candidate, reason, progress)
    if result in state.held:
        echo(f"Its files differ from those approved. Read and approve {result.number}.", err=True)
    exit_with_verdict(state, result, progress.cost, as_json)


@click.command()
@click.argument("candidates", nargs=-1)
@name_option
@_reason_option
@json_option
def revert(candidates: tuple[str, ...], name: str, reason: str, as_json: bool) -> None:
    """Undo the last accepted change, or the candidates given.

    It adds new commits to the run's branch, and rewrites no history.
    """
    from git_evolve.cli.progress import show_progress
    from git_evolve.commands.decisions import revert as reverting
    from git_evolve.records import counted
    from git_evolve.views.log import candidate_entry, describe_entry
    from git_evolve.views.next_steps import ending

    with show_progress() as progress:
        state, reverts = reverting.revert(open_repository(), name, candidates, reason, progress)
    for entry in (candidate_entry(state, candidate) for candidate in reverts):
        report(entry, describe_entry(entry), as_json)
    happened = f"{state.branch} has new commits that undo {counted(len(reverts), 'candidate')}."
    advice = f"`git merge {state.branch}` undoes it on your branch too, if you had merged it."
    conclude(ending(happened, None, advice), as_json)


@click.command()
@click.argument("run", callback=run_named)
@_reason_option
@json_option
def discard(run: str, reason: str, as_json: bool) -> None:
    """Set a run aside, so that its name can start afresh.

    Nothing is deleted: it can still be read as RUN@1, and its trials are still reused.
    """
    from git_evolve.commands.decisions import discard as discarding
    from git_evolve.views.next_steps import of_discard
    from git_evolve.views.runs import run_entry

    old = discarding.discard(open_repository(), run, reason)
    report(run_entry(old), of_discard(old), as_json)


@click.command()
@click.argument("finding", metavar="[ID]", required=False)
@_reason_option
@click.option(
    "--withdraw", is_flag=True, help="Take the waiver back, so that the finding counts again."
)
@json_option
def waive(finding: str | None, reason: str, withdraw: bool, as_json: bool) -> None:
    """Overrule a wrong finding of the check for leaks and cheating.

    ID is what `git evolve screen` prints after the finding. Without an ID, it lists the waivers.
    """
    from git_evolve.commands.decisions import waive as waiving
    from git_evolve.store.journal.waivers import read_waivers

    repo = open_repository()
    if finding:
        waiver = waiving.waive(repo, finding, reason, withdraw=withdraw)
        report(waiver.as_json(), f"{finding} counts again." if withdraw else str(waiver), as_json)
        advise("repeat the `review`, or use `git evolve remeasure` on a run's candidate.", as_json)
        return
    if reason or withdraw:
        raise click.UsageError("Give the ID that `git evolve screen` prints after the finding.")
    for waiver in (standing := read_waivers(repo).values()):
        report(waiver.as_json(), str(waiver), as_json)
    if not standing:
        echo("There are no waivers.", err=True)


@click.command()
@click.option(
    "--days",
    type=click.FloatRange(0),
    metavar="N",
    help="Keep the last N days. Default: retention.days in evolve.yaml.",
)
@json_option
def gc(days: float | None, as_json: bool) -> None:
    """Delete old traces and the branches of finished candidates.

    Their verdicts are kept.
    """
    from git_evolve.cli.progress import show_progress
    from git_evolve.commands.gc import collect
    from git_evolve.views.reports import describe_collected

    with show_progress() as progress:
        result = collect(open_repository(), days, progress)
    report(result, describe_collected(result), as_json)
