"""The action's steps: evolve and offer the result, review a change, or save what was paid for."""

import time
from pathlib import Path

from git_evolve.commands.common.job import Job
from git_evolve.commands.heldout import TestPlan, test
from git_evolve.commands.run import run
from git_evolve.commands.sync import sync
from git_evolve.errors import BudgetSpentError, ConfigError, EvolveError, GitError, OutageError
from git_evolve.github import markdown, workflow
from git_evolve.github.client import Client, client_for
from git_evolve.github.pulls import Pulls, open_pulls
from git_evolve.github.review_job import ReviewJob
from git_evolve.github.workflow import Inputs
from git_evolve.progress import Progress
from git_evolve.records import Spend
from git_evolve.store import journal
from git_evolve.store.git.remote import Remote, RuleError, token_environment
from git_evolve.store.git.repository import Repository
from git_evolve.store.state.merging import OvertakenError
from git_evolve.store.state.outgoing import has_unpushed, write_bundle
from git_evolve.store.state.run_log import RunLog, commit_leftovers
from git_evolve.store.state.run_state import RunState

_WAITS = (1, 2, 4, 8, 15, 30)
_BUNDLE = "git-evolve.bundle"
_SEARCH_SHARE = 0.8
"""Of a job's minutes and dollars. The rest is kept for measuring the merge."""


def run_step(mode: str, repo: Repository, inputs: Inputs, progress: Progress) -> bool:
    """Do one step of the action. Returns whether it passes."""
    token = workflow.take_token(repo)
    env = token_environment(workflow.variable("GITHUB_SERVER_URL"), token)
    remote = Remote(repo, "origin", inputs.traces, env, _WAITS)
    client = client_for(remote, token, progress)
    job = Job(inputs.minutes, inputs.usd, remote, inputs.push_seconds)
    if mode == "review":
        return ReviewJob(remote, client, workflow.change_to_review()).run(job, inputs)
    if mode == "evolve":
        _evolve(remote, client, job, inputs)
    else:
        _rescue(remote, progress)
    return True


def _evolve(remote: Remote, client: Client, job: Job, inputs: Inputs) -> None:
    """Continue the run, test its merge, offer that in a pull request, and write the report."""
    from git_evolve.views.report.page import write_page  # a review needs no matplotlib

    repo, name, started = remote.repo, inputs.name, time.monotonic()
    try:
        pulls = open_pulls(client, remote, None, name, inputs.each)
        before = RunLog(repo, name).state
        run(repo, name, client.progress, rounds=inputs.rounds, job=job.share(_SEARCH_SHARE))
        pulls.take_answers()  # a reviewer may have answered in these hours
        _test_merge(pulls, job, before, started)
        offer = pulls.publish()
    except EvolveError as error:
        workflow.add_summary(markdown.failure(repo.config_file, "stopped", error))
        raise
    workflow.add_summary(offer["description"])
    log = RunLog(repo, name)
    workflow.set_outputs(_outputs(before, log.state) | {"pull-request": offer["number"]})
    page = Path(workflow.variable("RUNNER_TEMP"), f"git-evolve-report-{name}.html")
    workflow.set_outputs({"run": name, "report": write_page(log, page, with_traces=inputs.traces)})


def _test_merge(pulls: Pulls, job: Job, before: RunState, started: float) -> None:
    """Run `test` with what is left of the job, unless the merge has had the best test there is.

    If it cannot be done, the pull request says that the merge is not measured.
    """
    repo, progress = pulls.project.repo, pulls.client.progress
    state = RunLog(repo, pulls.run).state
    merge = pulls.headline(state)
    if "command" not in merge or merge["state"] == "conflict":
        return
    try:
        rest = job.after((time.monotonic() - started) / 60, _paid(state).usd - _paid(before).usd)
        test(repo, pulls.run, TestPlan(base=pulls.base), progress, rest)
    except (BudgetSpentError, ConfigError, OutageError, OvertakenError) as error:
        progress.warn(f"The merge was not tested: {error}")
    else:
        pulls.take_answers()


def _paid(state: RunState) -> Spend:
    return sum(state.accounts(test=True).values(), state.spent)


def _rescue(remote: Remote, progress: Progress) -> None:
    """After a failure or a cancellation, push what the job has paid for, or else bundle it."""
    repo, path = remote.repo, Path(workflow.variable("RUNNER_TEMP"), _BUNDLE)
    commit_leftovers(repo)
    if workflow.outsider() or not has_unpushed(remote):
        return
    # The bundle comes first, since this step may be cut short while it waits for the remote.
    write_bundle(remote, path)
    parts = ("git-evolve-unpushed", repo.config_file.label, repo.resolve(journal.REF)[:12])
    artifact = "-".join(filter(None, parts))  # no other job or attempt has this name
    workflow.set_outputs({"bundle": path, "artifact": artifact})
    try:
        sync(remote, progress)
    except EvolveError as error:
        progress.warn(str(error))
        is_secret = isinstance(error, RuleError) and error.is_about_secret
        if is_secret or not isinstance(error, OutageError | GitError):
            progress.warn("No bundle is left, since it could publish a secret.")
        elif has_unpushed(remote):
            advice = (
                "What this job paid for could not be pushed, so it is left in an artifact. "
                f"Before the next job, run `gh run download --name {artifact}` and "
                f"`git evolve sync --bundle {_BUNDLE}` in a clone."
            )
            progress.say(advice)
            workflow.add_summary(f"\n{advice}\n")
            return
    workflow.set_outputs({"bundle": "", "artifact": ""})


def _outputs(before: RunState, state: RunState) -> dict[str, object]:
    promoted = set(state.applied(state.incumbent)) - set(before.applied(before.incumbent))
    return {
        "verdict": "accepted" if promoted else "held" if state.held else "inconclusive",
        "commit": state.incumbent,
        "rollouts": _paid(state).rollouts - _paid(before).rollouts,
        "usd": round(_paid(state).usd - _paid(before).usd, 6),
    }
