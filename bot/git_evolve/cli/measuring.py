"""Making and judging changes: `run`, `submit`, `screen`, `review`, `test` and their like."""

import sys
import time
from typing import TYPE_CHECKING, Any, NoReturn

import click

from git_evolve.cli.options import (
    AMOUNT,
    COUNT,
    POSITIVE_AMOUNT,
    POSITIVE_COUNT,
    command,
    name_option,
    option,
    reason_option,
)
from git_evolve.cli.terminal import Terminal
from git_evolve.errors import OutageError

if TYPE_CHECKING:
    from git_evolve.store.state.candidate import Candidate
    from git_evolve.store.state.run_state import RunState

group = click.Group()
_RESUMES = "Every finished rollout is saved; the same command resumes."
_policy_option = option("--policy P", "Use this search policy: a built-in name or a file.")
_base_option = option(
    "--base REF", "The branch to compare with. Its config, tasks and hooks are used.", required=True
)


@command(group)
@name_option
@_policy_option
@option("--seed N", "The random seed for the trials and the proposer.", type=int)
@option("--rounds N", "Pause after at most N more rounds.", type=COUNT)
@option("--minutes N", "Pause after N minutes.", type=POSITIVE_AMOUNT)
@option("--usd N", "Pause before this command spends more than N dollars.", type=AMOUNT)
@option("--remote NAME", "Sync with this remote before, during and after the run.")
@option("--finish", "With `proposer: external`: wait for no more drafts, and give the verdict.")
def run(
    terminal: Terminal, name: str, minutes: float | None, usd: float | None, **options: Any
) -> None:
    """Search for a better harness, until the budget is used up.

    Each edit is drafted, checked and scored. Those that are accepted go on the branch evolve/RUN.
    You can stop at any time; the same command resumes.
    """
    from git_evolve.commands.common.job import Job
    from git_evolve.commands.run import run
    from git_evolve.store.git.remote import Remote
    from git_evolve.views import next_steps, status

    repo, started = terminal.repo, time.time()
    flags = repo.config_file.flags_for(name)
    terminal.how_to_resume = f"Every finished rollout is saved; `git evolve run{flags}` resumes."
    remote = options.pop("remote")
    job = Job(minutes, usd, Remote(repo, remote) if remote else None)
    state = run(repo, name, terminal.progress, job=job, **options)
    terminal.report(facts := status.status(repo, state), status.describe_status(state, facts))
    terminal.conclude(next_steps.of_run(state, facts["headline"], started, terminal.progress.cost))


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


@command(group)
@click.argument("head", default="HEAD")
@_base_option
def screen(terminal: Terminal, head: str, base: str) -> None:
    """Check a branch for leaked answers and cheating.

    This does not run your agent.
    """
    from git_evolve.commands.screen import screen
    from git_evolve.views import next_steps, reports

    found = screen(terminal.repo, head, base, terminal.progress)
    flag = terminal.repo.config_file.flag
    terminal.report(entry := reports.screening_entry(found), reports.describe_screening(found))
    terminal.conclude(next_steps.of_screen(entry["findings"], head, base, flag), err=True)
    sys.exit(1 if found.findings else 0)


@command(group)
@click.argument("head", default="HEAD")
@_base_option
@option("--seed N", "The random seed. Change it to measure again with new trials.", default=0)
@option("--require-gain", "Exit 1 if the verdict is inconclusive.")
@option(
    "--reuse-hours N", "Reuse the base's trials from reviews this recent.", type=AMOUNT, default=0
)
@option("--include PATH", "Also measure changes to these files outside the harness.", multiple=True)
@_policy_option
def review(terminal: Terminal, head: str, base: str, require_gain: bool, **options: Any) -> None:
    """Judge whether a branch of yours improves the harness.

    It checks HEAD for leaked answers, then scores it against --base. No branch is changed.
    """
    from git_evolve.commands.review import review
    from git_evolve.views import next_steps, reports

    terminal.how_to_resume = _RESUMES
    flag = terminal.repo.config_file.flag
    entry = review(terminal.repo, head, base, terminal.progress, **options)
    terminal.report(entry, reports.describe_review(entry))
    terminal.conclude(next_steps.of_review(entry, head, flag, terminal.progress.cost))
    _exit(entry["verdict"], () if require_gain else ("inconclusive",))


@command(group)
@click.argument("revision", metavar="[REF]", required=False)
@name_option
@option("--base REF", "Compare with this.  [default: your branch, as it is now]")
@option("--tasks FILE", "Use these tasks in place of the held-out ones.", "tasks_file")
@option("--runner COMMAND", "Run the tasks with this, say to try another model.", "runner_command")
@option("--env NAME[=VALUE]", "Pass this environment variable to the runner.", multiple=True)
@option("--trials N", "Run each task N times.", type=POSITIVE_COUNT)
@option("--fresh", "Measure again, even if this test was run before.")
def test(terminal: Terminal, name: str, **options: Any) -> None:
    """Measure what a merge would add, on unseen tasks.

    It compares your branch with what merging REF into it gives, on the held-out tasks. REF is the
    run's branch, evolve/RUN, unless given.
    """
    from git_evolve.commands import heldout
    from git_evolve.store.state.run_log import RunLog
    from git_evolve.views import next_steps, reports

    terminal.how_to_resume = _RESUMES.replace("command", "command, without --fresh,")
    result = heldout.test(terminal.repo, name, heldout.TestPlan(**options), terminal.progress)
    terminal.report(result, reports.describe_test(result))
    state = RunLog(terminal.repo, name).state
    terminal.conclude(next_steps.of_test(state, result, terminal.progress.cost))


@command(group)
@name_option
@_policy_option
def rejudge(terminal: Terminal, name: str, policy: str | None) -> None:
    """Show how another policy would have judged a run's candidates.

    It uses the stored results, so it costs nothing and changes nothing.
    """
    from git_evolve.commands.rejudge import rejudge
    from git_evolve.views.reports import describe_rejudged

    entries = list(rejudge(terminal.repo, name, policy, terminal.progress.warn))
    if terminal.report_each(entries, describe_rejudged, "The run has measured no candidate."):
        caveat = "This cost nothing, and changed nothing. These trials also chose the candidates."
        terminal.echo(caveat, err=True)
    flags = terminal.repo.config_file.flags_for(name)
    terminal.advise(f"`git evolve remeasure NUMBER{flags}` judges a candidate on new trials.")


@command(group)
@name_option
def audit(terminal: Terminal, name: str) -> None:
    """Check whether each accepted edit still helps.

    It scores the harness with random edits switched off. If an edit is not needed, you get a
    branch that removes it.
    """
    from git_evolve.commands.audit import audit
    from git_evolve.views import log, next_steps, reports

    terminal.how_to_resume = _RESUMES
    state, removals = audit(terminal.repo, name, terminal.progress)
    entries = [log.candidate_entry(state, removal) for removal in removals]
    terminal.report_each(entries, reports.describe_removal)
    if not state.applied(state.incumbent):
        terminal.echo(f"{state.branch} holds no edit to audit.", err=True)
    terminal.conclude(next_steps.of_audit(state, entries, terminal.progress.cost))


@command(group)
@click.argument("candidate")
@name_option
def remeasure(terminal: Terminal, candidate: str, name: str) -> None:
    """Check and measure a candidate again, such as an inconclusive one.

    CANDIDATE is a number, a branch or a commit. It is applied to the run's branch as that is now,
    and judged on new trials. If it passes, it is accepted.
    """
    from git_evolve.commands.retrial import remeasure

    terminal.how_to_resume = _RESUMES
    state, result = remeasure(terminal.repo, name, candidate, terminal.progress)
    _exit(_report_candidate(terminal, state, result), ("inconclusive", "held"))


@command(group)
@click.argument("candidate")
@name_option
@reason_option
def approve(terminal: Terminal, candidate: str, name: str, reason: str) -> None:
    """Approve a candidate that is held for a person to read.

    CANDIDATE is a number, a branch or a commit. If the run's branch has moved since the candidate
    was measured, it is applied again and measured first.
    """
    from git_evolve.commands.retrial import approve

    terminal.how_to_resume = _RESUMES
    state, result = approve(terminal.repo, name, candidate, reason, terminal.progress)
    if result in state.held:
        differs = f"Its files differ from those approved. Read and approve {result.number}."
        terminal.echo(differs, err=True)
    _exit(_report_candidate(terminal, state, result))


def _report_candidate(terminal: Terminal, state: "RunState", candidate: "Candidate") -> str:
    """Print a candidate and the next step. Returns its verdict."""
    from git_evolve.views import log, next_steps

    entry = log.candidate_entry(state, candidate)
    terminal.report(entry, log.describe_entry(entry))
    terminal.conclude(next_steps.of_candidate(terminal.repo, state, entry, terminal.progress.cost))
    return str(entry["verdict"])


def _exit(verdict: str, passing: tuple[str, ...] = ()) -> NoReturn:
    if verdict == "invalid":
        sys.exit(OutageError.exit_status)
    sys.exit(0 if verdict in ("accepted", *passing) else 1)
