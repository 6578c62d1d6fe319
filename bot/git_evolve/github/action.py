"""The action's two jobs: evolve and offer the result, or review a change."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from git_evolve.commands import review as reviewing
from git_evolve.commands.common.job import Job
from git_evolve.commands.run import run
from git_evolve.commands.screen import screen_by_rules
from git_evolve.commands.sync import sync
from git_evolve.config.location import FILE_NAME
from git_evolve.errors import EvolveError
from git_evolve.github import reports, workflow
from git_evolve.github.access import client_for, take_token
from git_evolve.github.client import Client
from git_evolve.github.pulls import open_pulls
from git_evolve.github.verdicts import Conclusion, post_check, post_comment
from git_evolve.progress import Progress
from git_evolve.records import Finding
from git_evolve.store.git.refs import BOT_BRANCHES
from git_evolve.store.git.remote import Remote, token_environment
from git_evolve.store.git.repository import Repository
from git_evolve.store.state.run_log import RunLog, read_logs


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
        remote = Remote(repo, "origin", traces, env)
        return cls(remote, client_for(remote, token, progress), progress)

    def evolve(self, name: str, job: Job, rounds: int | None, each: Sequence[str]) -> None:
        repo = self.remote.repo
        pulls = open_pulls(self.client, self.remote, None, name, each)
        before = RunLog(repo, name).state
        state = run(repo, name, self.progress, rounds=rounds, job=replace(job, remote=self.remote))
        offer = pulls.publish()
        workflow.add_summary(offer["description"])
        page = Path(workflow.variable("RUNNER_TEMP"), f"git-evolve-report-{name}.html")
        promoted = set(state.applied(state.incumbent)) - set(before.applied(before.incumbent))
        workflow.set_outputs(
            {
                "verdict": "accepted" if promoted else "held" if state.held else "inconclusive",
                "commit": state.incumbent,
                "pull-request": offer["number"],
                "rollouts": state.spent.rollouts - before.spent.rollouts,
                "usd": round(state.spent.usd - before.spent.usd, 6),
            }
        )
        if state.start:
            from git_evolve.views.report.page import (
                write_page,  # a review has no use for matplotlib
            )

            workflow.set_outputs({"report": write_page(RunLog(repo, name), page)})

    def review(self, job: Job, reuse_hours: float, *, require_gain: bool) -> tuple[bool, list[str]]:
        """Whether the change passes, and the workflow commands to print."""
        change, repo = workflow.change_to_review(), self.remote.repo
        self.remote.fetch(change.head)
        base = self.remote.commit_of(change.base)
        workflow.set_outputs({"commit": change.head, "pull-request": change.number})
        if not repo.objects.entry(base, FILE_NAME):
            _unmeasured("unmeasured", f"The base has no `{FILE_NAME}` yet; nothing was reviewed.\n")
            return True, []
        sync(self.remote, self.progress, push=False)
        if workflow.is_untrusted():
            findings = screen_by_rules(repo, change.head, base).findings
            _unmeasured("screened" if findings else "unmeasured", reports.fork_summary(findings))
            return not findings, [workflow.error_command(finding) for finding in findings]
        if verdict := _verdict_of_run(repo, change):
            _unmeasured(verdict, f"This is the bot's own pull request, which is {verdict}.\n")
            return verdict == "accepted", []
        try:
            job = replace(job, remote=self.remote)
            entry = reviewing.review(
                repo, change.head, base, self.progress, job=job, reuse_hours=reuse_hours
            )
        except EvolveError as error:
            self._report(change, "failure", "could not measure", reports.failure(error), [])
            raise
        return self._conclude(change, entry, require_gain) != "failure", []

    def _conclude(
        self, change: workflow.Change, entry: reports.Entry, require_gain: bool
    ) -> Conclusion:
        verdict, cost = entry["verdict"], entry["cost"]
        workflow.set_outputs({"verdict": verdict, "rollouts": cost["rollouts"], "usd": cost["usd"]})
        conclusion: Conclusion = "success" if verdict == "accepted" else "failure"
        is_unchanged = entry["reason"].startswith(reviewing.UNCHANGED.reason)
        if verdict == "inconclusive" and (is_unchanged or (entry["score"] and not require_gain)):
            conclusion = "neutral"
        findings = [Finding(**finding) for finding in entry["findings"]]
        title, body = f"{verdict}: {entry['reason']}", reports.review_comment(entry)
        self._report(change, conclusion, title, body, findings, is_quiet=is_unchanged)
        return conclusion

    def rescue(self) -> None:
        """After a failure or a cancellation, push what the job has paid for."""
        if not workflow.is_untrusted():
            sync(self.remote, self.progress)

    def _report(
        self,
        change: workflow.Change,
        conclusion: Conclusion,
        title: str,
        body: str,
        findings: Sequence[Finding],
        *,
        is_quiet: bool = False,
    ) -> None:
        workflow.add_summary(body)
        post_check(self.client, change.head, conclusion, title, body, findings)
        if change.number:
            post_comment(self.client, change.number, body, only_update=is_quiet)


def _unmeasured(verdict: str, summary: str) -> None:
    workflow.add_summary(summary)
    workflow.set_outputs({"verdict": verdict, "rollouts": 0})


def _verdict_of_run(repo: Repository, change: workflow.Change) -> str | None:
    """A second opinion would cost rollouts, and could turn a hold into a pass."""
    if not (change.branch or "").startswith(BOT_BRANCHES):
        return None
    for state in read_logs(repo, "runs"):
        if any(candidate.commit == change.head for candidate in state.held):
            return "held"
        if change.head in (*state.tips, *(c.commit for c in state.line(state.incumbent))):
            return "accepted"
    return None
