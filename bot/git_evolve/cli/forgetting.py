"""`forget`."""

from typing import Any

import click

from git_evolve.cli.output import echo, json_option, open_repository, report

_TIME = "a date, a local time such as 2026-12-01T14:30, an age such as 2h or 3d, or `now`"


@click.command()
@click.option("--since", metavar="TIME", help=f"Trials that ran from this time on: {_TIME}.")
@click.option("--before", metavar="TIME", help="Trials that ran before this time.")
@click.option(
    "--commit", "commits", multiple=True, metavar="REF", help="Trials of this commit's harness."
)
@click.option("--task", "tasks", multiple=True, metavar="ID", help="Trials of this task.")
@click.option(
    "--reason", default="", metavar="TEXT", help="Why they are bad. It is recorded with your name."
)
@click.option("--dry-run", is_flag=True, help="Say what would be voided, and record nothing.")
@json_option
def forget(
    since: str | None,
    before: str | None,
    commits: tuple[str, ...],
    tasks: tuple[str, ...],
    reason: str,
    dry_run: bool,
    as_json: bool,
) -> None:
    """Void stored trials that you know to be bad, so that they run again.

    A trial must meet every condition given; --commit and --task may be repeated. It names the
    verdicts that rested on those trials. Without a condition, it lists what has been voided.
    """
    from git_evolve.commands.decisions import forget as forgetting

    repo, choice = open_repository(), forgetting.Choice(since, before, commits, tasks)
    if str(choice):
        entry = forgetting.forget(repo, choice, reason, is_dry=dry_run)
        report(entry, _describe_new(entry), as_json)
        return
    if reason or dry_run:
        raise click.UsageError("Say which trials, with --since, --before, --commit or --task.")
    for entry in (entries := list(forgetting.forgotten(repo))):
        report(entry, _describe_old(entry), as_json)
    if not entries:
        echo("No trial has been voided. `git evolve forget -h` says how to choose some.", err=True)


def _describe_new(entry: dict[str, Any]) -> str:
    from git_evolve.records import counted

    if not entry["trials"]:
        return "No stored trial that still counts matches, so nothing was recorded."
    done = "Voided" if entry["recorded"] else "This would void"
    lines = [f"{done} {counted(entry['trials'], 'trial')}.", *_resting(entry)]
    if entry["verdicts"] and entry["recorded"]:
        lines.append(
            "No verdict or branch has changed.\n"
            "Next: repeat a `git evolve review` to judge it anew; "
            "`git evolve audit` measures a run's accepted edits again."
        )
    return "\n".join(lines)


def _describe_old(entry: dict[str, Any]) -> str:
    from git_evolve.records import counted

    who = f"{entry['by']} ({entry['chosen']})" if entry["by"] else "the bot"
    why = entry["reason"] and f": {entry['reason']}"
    head = f"{entry['at']}  {counted(entry['trials'], 'trial')} voided by {who}{why}"
    return "\n".join([head, *_resting(entry)])


def _resting(entry: dict[str, Any]) -> list[str]:
    lines = []
    for each in entry["verdicts"]:
        name = f"{each['run']}/{each['candidate']}" if each["run"] else "The review"
        lines.append(
            f"  {name} ({(each['commit'] or 'no commit')[:9]}, {each['verdict']}) rested on "
            f"{each['voided']:,} of them, among its {each['trials']:,}."
        )
    return lines or ["  No verdict lists any of them among its trials."]
