"""The action's review of one change, which ends in a check whenever the token allows one."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from git_evolve.commands.common.job import Job
from git_evolve.commands.common.loading import load_project
from git_evolve.commands.review import UNCHANGED, review, with_included
from git_evolve.commands.screen import screen_by_rules
from git_evolve.commands.sync import sync
from git_evolve.errors import ConfigError, EvolveError
from git_evolve.github import markdown, workflow
from git_evolve.github.client import Client, RefusedError
from git_evolve.github.verdicts import Conclusion, post_check, post_comment
from git_evolve.project.base import Project
from git_evolve.records import Finding
from git_evolve.store.git.refs import BOT_BRANCHES
from git_evolve.store.git.remote import Remote
from git_evolve.store.state.run_log import RunLog, has_commits, read_logs
from git_evolve.views.headline import describe_headline, headline, is_harmful
from git_evolve.views.log import Entry

_NO_SECRETS = {
    "fork": "A pull request from a fork gets no secrets, so this one was only checked for leaked "
    "answers and cheating. To measure it, push its commits to a branch of this repository.",
    "dependabot": "Dependabot's jobs get none of your Actions secrets, so this change to the "
    "harness was only checked for leaked answers and cheating. To measure it, push a commit of "
    "your own to its branch.",
}
_RECENT_COMMITS = 50


@dataclass
class ReviewJob:
    """Reviews the change that started the job. It runs rollouts only if the verdict needs them."""

    remote: Remote
    client: Client
    change: workflow.Change

    def run(self, job: Job, inputs: workflow.Inputs) -> bool:
        """Returns whether the change passes."""
        change, repo = self.change, self.remote.repo
        config = repo.config_file
        if change.is_queued and (limit := inputs.queue_minutes):
            job = replace(job, minutes=min(job.minutes or limit, limit))
        self.remote.fetch(change.head)
        base = self.remote.commit_of(change.base)
        workflow.set_outputs({"commit": change.head, "pull-request": change.number})
        if not repo.objects.entry(base, config.path):
            if not (config.is_root or repo.objects.entry(change.head, config.path)):
                raise ConfigError(f"The action's `config` is {config.path}: no such file.")
            why = f"The base has no {config.path} yet, so nothing was reviewed."
            return self._report_unmeasured("unmeasured", "neutral", why)
        try:
            project = with_included(load_project(repo, base), change.head, inputs.include)
            if (passes := self._report_if_known(project)) is not None:
                return passes
            progress, hours, include = self.client.progress, inputs.reuse_hours, inputs.include
            entry = review(
                repo, change.head, base, progress, job=job, reuse_hours=hours, include=include
            )
        except EvolveError as error:
            with suppress(EvolveError):  # an expired token cannot tell of its own expiry
                body = markdown.failure(config, "not measured", error)
                self._report("failure", "could not measure", body)
            raise
        return self._conclude(entry, inputs.require_gain) != "failure"

    def _report_if_known(self, project: Project) -> bool | None:
        """Reports a verdict that needs no rollout, if there is one. Returns whether it passes."""
        change, repo = self.change, self.remote.repo
        if project.same_harness(repo.merge_base(project.commit, change.head), change.head):
            verdict = "unmeasured" if change.outsider else "inconclusive"
            return self._report_unmeasured(verdict, "neutral", f"This {UNCHANGED.reason}.")
        sync(self.remote, self.client.progress, push=False)
        if change.outsider:
            findings = screen_by_rules(repo, change.head, project.commit).findings
            verdict, why = "screened" if findings else "unmeasured", _NO_SECRETS[change.outsider]
            return self._report_unmeasured(verdict, "failure", why, findings)
        may_be_own = change.branch is None or change.branch.startswith(BOT_BRANCHES)
        if may_be_own and (known := _verdict_of_run(project, change.head)):
            verdict, name = known
            why = f"This is the work of the run '{name}', where it is {verdict} already."
            merge = headline(repo, RunLog(repo, name).state, project.commit, change.head)
            if is_harmful(merge):
                verdict, why = "rejected", describe_headline(merge)[0]
            return self._report_unmeasured(
                verdict, "success" if verdict == "accepted" else "failure", why
            )
        return None

    def _report_unmeasured(
        self, verdict: str, conclusion: Conclusion, why: str, findings: Sequence[Finding] = ()
    ) -> bool:
        """Report a verdict that cost nothing. Returns whether the job passes."""
        workflow.set_outputs({"verdict": verdict, "rollouts": 0, "usd": 0})
        self.client.progress.say(why)
        for finding in findings:
            workflow.annotate(finding)
        title = verdict.replace("unmeasured", "not measured")
        heading = markdown.heading(self.remote.repo.config_file, title)
        body = markdown.document([heading, markdown.text(why), markdown.findings_table(findings)])
        try:
            self._report(conclusion, f"{title}: {why}", body, findings, is_quiet=True)
        except RefusedError as refusal:
            if not self.change.outsider:
                raise
            self.client.progress.warn(str(refusal))
        return verdict not in ("screened", "held", "rejected")

    def _conclude(self, entry: Entry, require_gain: bool) -> Conclusion:
        verdict, cost = entry["verdict"], entry["cost"]
        workflow.set_outputs({"verdict": verdict, "rollouts": cost["rollouts"], "usd": cost["usd"]})
        conclusion: Conclusion = "success" if verdict == "accepted" else "failure"
        if verdict == "inconclusive" and entry["score"] and not require_gain:
            conclusion = "neutral"
        findings = [Finding(**finding) for finding in entry["findings"]]
        body = markdown.review_comment(entry, self.remote.repo.config_file)
        self._report(conclusion, f"{verdict}: {entry['reason']}", body, findings)
        return conclusion

    def _report(
        self,
        conclusion: Conclusion,
        title: str,
        body: str,
        findings: Sequence[Finding] = (),
        *,
        is_quiet: bool = False,
    ) -> None:
        change, config = self.change, self.remote.repo.config_file
        workflow.add_summary(body)
        if change.outsider == "fork":
            workflow.add_summary("\nA fork's job may not post a check, so none will arrive.\n")
            return
        post_check(self.client, config, change.head, conclusion, title, body, findings)
        if change.number:
            post_comment(self.client, config, change.number, body, only_update=is_quiet)


def _verdict_of_run(project: Project, head: str) -> tuple[str, str] | None:
    """The verdict and the run's name, if a run has judged the same change to the harness.

    Measuring it again would cost rollouts, and could pass a change that is held for approval.
    """
    for state in read_logs(project.repo, "runs"):
        if not has_commits(project.repo, state):
            continue
        if any(_is_same_change(project, head, str(c.commit)) for c in state.held):
            return "held", state.name
        line = (str(candidate.commit) for candidate in state.line(state.incumbent))
        judged = list(dict.fromkeys([*line, *state.tips[1:]]))
        if head in judged or any(
            _is_same_change(project, head, c) for c in judged[::-1][:_RECENT_COMMITS]
        ):
            return "accepted", state.name
    return None


def _is_same_change(project: Project, head: str, commit: str) -> bool:
    repo = project.repo
    fork, own_fork = (repo.merge_base(project.commit, each) for each in (head, commit))
    merged = repo.objects.carry(own_fork, project.with_harness_of(own_fork, commit), fork)
    return merged is not None and project.same_harness(merged, head)
