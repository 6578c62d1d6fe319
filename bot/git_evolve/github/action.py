"""The action's steps: evolve and offer the result, review a change, or save what was paid for."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from git_evolve.commands.common.job import Job
from git_evolve.commands.run import run
from git_evolve.commands.sync import sync
from git_evolve.errors import EvolveError, GitError, OutageError
from git_evolve.github import reports, workflow
from git_evolve.github.access import client_for, take_token
from git_evolve.github.client import Client
from git_evolve.github.pulls import open_pulls
from git_evolve.github.review_job import ReviewJob
from git_evolve.progress import Progress
from git_evolve.store import journal
from git_evolve.store.git.remote import Remote, RuleError, token_environment
from git_evolve.store.git.repository import Repository
from git_evolve.store.state.outgoing import has_unpushed, write_bundle
from git_evolve.store.state.run_log import RunLog, commit_leftovers
from git_evolve.store.state.run_state import RunState

_WAITS = (1, 2, 4, 8, 15, 30)
_BUNDLE = "git-evolve.bundle"


@dataclass
class Action:
    """Does the work of the GitHub Action: continues a run, or reviews a pull request."""

    remote: Remote
    client: Client
    progress: Progress

    @classmethod
    def start(cls, repo: Repository, progress: Progress, *, traces: bool) -> "Action":
        token = take_token(repo)
        env = token_environment(workflow.variable("GITHUB_SERVER_URL"), token)
        remote = Remote(repo, "origin", traces, env, _WAITS)
        return cls(remote, client_for(remote, token, progress), progress)

    def evolve(self, name: str, job: Job, rounds: int | None, each: Sequence[str]) -> None:
        repo = self.remote.repo
        try:
            pulls = open_pulls(self.client, self.remote, None, name, each)
            before = RunLog(repo, name).state
            run(repo, name, self.progress, rounds=rounds, job=replace(job, remote=self.remote))
            pulls.take_answers()  # a reviewer may have answered in these hours
            offer = pulls.publish()
        except EvolveError as error:
            workflow.add_summary(reports.failure(repo.config_file, "stopped", error))
            raise
        workflow.add_summary(offer["description"])
        log = RunLog(repo, name)
        workflow.set_outputs(_outputs(before, log.state) | {"pull-request": offer["number"]})
        from git_evolve.views.report.page import write_page  # a review needs no matplotlib

        page = Path(workflow.variable("RUNNER_TEMP"), f"git-evolve-report-{name}.html")
        report = write_page(log, page, with_traces=self.remote.with_traces)
        workflow.set_outputs({"run": name, "report": report})

    def review(
        self, job: Job, reuse_hours: float, queue_minutes: float | None, *, require_gain: bool
    ) -> tuple[bool, list[str]]:
        """Whether the change passes, and the workflow commands to print."""
        change = workflow.change_to_review()
        if change.is_queued and queue_minutes:
            job = replace(job, minutes=min(job.minutes or queue_minutes, queue_minutes))
        reviewer = ReviewJob(self.remote, self.client, change)
        return reviewer.run(job, reuse_hours, require_gain=require_gain)

    def rescue(self) -> None:
        """After a failure or a cancellation, push what the job has paid for, or else bundle it."""
        commit_leftovers(self.remote.repo)
        if workflow.outsider() or not has_unpushed(self.remote):
            return
        # First, since this step may itself be cut short while it waits for the remote.
        artifact = self._leave_bundle()
        try:
            sync(self.remote, self.progress)
        except EvolveError as error:
            self.progress.warn(str(error))
            is_secret = isinstance(error, RuleError) and error.is_about_secret
            if is_secret or not isinstance(error, OutageError | GitError):
                self.progress.warn("No bundle is left, since it could publish a secret.")
            elif has_unpushed(self.remote):
                advice = reports.bundle_advice(artifact, _BUNDLE)
                self.progress.say(advice)
                workflow.add_summary(f"\n{advice}\n")
                return
        workflow.set_outputs({"bundle": "", "artifact": ""})

    def _leave_bundle(self) -> str:
        """Returns the artifact's name, which no other job or attempt has."""
        repo, path = self.remote.repo, Path(workflow.variable("RUNNER_TEMP"), _BUNDLE)
        write_bundle(self.remote, path)
        parts = ("git-evolve-unpushed", repo.config_file.label, repo.resolve(journal.REF)[:12])
        artifact = "-".join(filter(None, parts))
        workflow.set_outputs({"bundle": path, "artifact": artifact})
        return artifact


def _outputs(before: RunState, state: RunState) -> dict[str, object]:
    promoted = set(state.applied(state.incumbent)) - set(before.applied(before.incumbent))
    return {
        "verdict": "accepted" if promoted else "held" if state.held else "inconclusive",
        "commit": state.incumbent,
        "rollouts": state.spent.rollouts - before.spent.rollouts,
        "usd": round(state.spent.usd - before.spent.usd, 6),
    }
