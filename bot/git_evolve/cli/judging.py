"""`review`, `rejudge`, `audit` and `remeasure`."""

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
)
from git_evolve.errors import OutageError

_policy_option = click.option(
    "--policy", metavar="P", help="Use this search policy: a built-in name or a file."
)


@click.command()
@click.argument("head", default="HEAD")
@click.option(
    "--base",
    required=True,
    metavar="REF",
    help="The branch to compare with. Its config, tasks and hooks are used.",
)
@click.option(
    "--seed",
    type=int,
    default=0,
    metavar="N",
    help="The random seed. Change it to measure again with new trials.",
)
@click.option("--require-gain", is_flag=True, help="Exit 1 if the verdict is inconclusive.")
@click.option(
    "--reuse-hours",
    type=click.FloatRange(0),
    default=0,
    metavar="N",
    help="Reuse trials that another review took of this base within N hours.",
)
@_policy_option
@json_option
def review(
    head: str,
    base: str,
    seed: int,
    require_gain: bool,
    reuse_hours: float,
    policy: str | None,
    as_json: bool,
) -> None:
    """Judge whether a branch of yours improves the harness.

    It checks HEAD for leaked answers, then scores it against --base. No branch is changed.
    """
    from git_evolve.cli.progress import show_progress
    from git_evolve.commands import review as reviewing
    from git_evolve.views import next_steps
    from git_evolve.views.reports import describe_review

    on_interrupt("Every finished rollout is saved; the same command resumes.")
    with show_progress() as progress:
        entry = reviewing.review(
            open_repository(),
            head,
            base,
            progress,
            policy=policy,
            seed=seed,
            reuse_hours=reuse_hours,
        )
    report(entry, describe_review(entry), as_json)
    flag = open_repository().config_file.flag
    conclude(next_steps.of_review(entry, head, flag, progress.cost), as_json)
    statuses = {
        "accepted": 0,
        "inconclusive": int(require_gain),
        "invalid": OutageError.exit_status,
    }
    click.get_current_context().exit(statuses.get(entry["verdict"], 1))


@click.command()
@name_option
@_policy_option
@json_option
def rejudge(name: str, policy: str | None, as_json: bool) -> None:
    """Show how another policy would have judged a run's candidates.

    It uses the stored results, so it costs nothing and changes nothing.
    """
    from git_evolve.cli.progress import show_progress
    from git_evolve.commands import rejudge as rejudging
    from git_evolve.views.reports import describe_rejudged

    with show_progress() as progress:
        entries = list(rejudging.rejudge(open_repository(), name, policy, progress.warn))
    for entry in entries:
        report(entry, describe_rejudged(entry), as_json)
    caveat = "This cost nothing, and changed nothing. These trials also chose the candidates."
    echo(caveat if entries else "The run has measured no candidate.", err=True)
    flags = open_repository().config_file.flags_for(name)
    advise(f"`git evolve remeasure NUMBER{flags}` judges a candidate on new trials.", as_json)


@click.command()
@name_option
@json_option
def audit(name: str, as_json: bool) -> None:
    """Check whether each accepted edit still helps.

    It scores the harness with random edits switched off. If an edit is not needed, you get a
    branch that removes it.
    """
    from git_evolve.cli.progress import show_progress
    from git_evolve.commands import audit as auditing
    from git_evolve.views import next_steps
    from git_evolve.views.log import candidate_entry
    from git_evolve.views.reports import describe_removal

    on_interrupt("Every finished rollout is saved; the same command resumes.")
    with show_progress() as progress:
        state, removals = auditing.audit(open_repository(), name, progress)
    for entry in (entries := [candidate_entry(state, removal) for removal in removals]):
        report(entry, describe_removal(entry), as_json)
    if not state.applied(state.incumbent):
        echo(f"{state.branch} holds no edit to audit.", err=True)
    conclude(next_steps.of_audit(state, entries, progress.cost), as_json)


@click.command()
@click.argument("candidate")
@name_option
@json_option
def remeasure(candidate: str, name: str, as_json: bool) -> None:
    """Check and measure a candidate again, such as an inconclusive one.

    CANDIDATE is a number, a branch or a commit. It is applied to the run's branch as that is now,
    and judged on new trials. If it passes, it is accepted.
    """
    from git_evolve.cli.progress import show_progress
    from git_evolve.commands.decisions import remeasure as remeasuring

    on_interrupt("Every finished rollout is saved; the same command resumes.")
    with show_progress() as progress:
        state, result = remeasuring.remeasure(open_repository(), name, candidate, progress)
    exit_with_verdict(state, result, progress.cost, as_json, also_fine=("inconclusive", "held"))
