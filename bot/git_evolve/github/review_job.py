"""The action's review of one change, which ends in a check whenever the token allows one."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from git_evolve.commands.common.job import Job
from git_evolve.commands.common.loading import load_project
from git_evolve.commands.review import UNCHANGED, review
from git_evolve.commands.screen import screen_by_rules
from git_evolve.commands.sync import sync
from git_evolve.errors import ConfigError, EvolveError
from git_evolve.github import reports, workflow
from git_evolve.github.client import Client, RefusedError
from git_evolve.github.recognising import verdict_of_run
from git_evolve.github.verdicts import Conclusion, post_check, post_comment
from git_evolve.records import Finding
from git_evolve.store.git.refs import BOT_BRANCHES
from git_evolve.store.git.remote import Remote

_WITHOUT_SECRETS = {
    "fork": "A pull request from a fork gets no secrets, so this one was only checked for leaked "
    "answers and cheating. To measure it, push its commits to a branch of this repository.",
    "dependabot": "Dependabot's jobs get none of your Actions secrets, so this change to the "
    "harness was only checked for leaked answers and cheating. To measure it, push a commit of "
    "your own to its branch.",
}
_NO_CHECK = "A fork's job may not post a check, so a required one will not arrive."


@dataclass
class ReviewJob:
    """Reviews what the job's event is about, and spends only if nothing else settles it."""

    remote: Remote
    client: Client
    change: workflow.Change

    def run(self, job: Job, reuse_hours: float, *, require_gain: bool) -> tuple[bool, list[str]]:
        """Whether the change passes, and the workflow commands to print."""
        change, repo, progress = self.change, self.remote.repo, self.client.progress
        self.remote.fetch(change.head)
        base = self.remote.commit_of(change.base)
        workflow.set_outputs({"commit": change.head, "pull-request": change.number})
        if not repo.objects.entry(base, repo.config_file.path):
            self._without_config()
            return True, []
        try:
            project = load_project(repo, base)
            if project.same_harness(repo.merge_base(base, change.head), change.head):
                verdict = "unmeasured" if change.outsider else "inconclusive"
                self._unmeasured(verdict, "neutral", f"This {UNCHANGED.reason}.")
                return True, []
            sync(self.remote, progress, push=False)
            if change.outsider:
                return self._screen(base, _WITHOUT_SECRETS[change.outsider])
            may_be_own = change.branch is None or change.branch.startswith(BOT_BRANCHES)
            if may_be_own and (known := verdict_of_run(project, change.head)):
                verdict, name = known
                why = f"This is the work of the run '{name}', where it is {verdict} already."
                self._unmeasured(verdict, "success" if verdict == "accepted" else "failure", why)
                return verdict == "accepted", []
            job = replace(job, remote=self.remote)
            entry = review(repo, change.head, base, progress, job=job, reuse_hours=reuse_hours)
        except EvolveError as error:
            with suppress(EvolveError):  # an expired token cannot tell of its own expiry
                body = reports.failure(repo.config_file, "not measured", error)
                self._report("failure", "could not measure", body)
            raise
        return self._conclude(entry, require_gain) != "failure", []

    def _without_config(self) -> None:
        repo = self.remote.repo
        config = repo.config_file
        if not (config.is_root or repo.objects.entry(self.change.head, config.path)):
            raise ConfigError(f"The action's `config` is {config.path}, and there is no such file.")
        why = f"The base has no {config.path} yet, so nothing was reviewed."
        self._unmeasured("unmeasured", "neutral", why)

    def _screen(self, base: str, why: str) -> tuple[bool, list[str]]:
        findings = screen_by_rules(self.remote.repo, self.change.head, base).findings
        self._unmeasured("screened" if findings else "unmeasured", "failure", why, findings)
        return not findings, [workflow.error_command(finding) for finding in findings]

    def _unmeasured(
        self, verdict: str, conclusion: Conclusion, why: str, findings: Sequence[Finding] = ()
    ) -> None:
        workflow.set_outputs({"verdict": verdict, "rollouts": 0, "usd": 0})
        self.client.progress.say(why)
        heading = verdict.replace("unmeasured", "not measured")
        words = [why, *([_NO_CHECK] if self.change.outsider == "fork" else [])]
        body = reports.unmeasured(self.remote.repo.config_file, heading, words, findings)
        try:
            self._report(conclusion, f"{heading}: {why}", body, findings, is_quiet=True)
        except RefusedError as refusal:
            if not self.change.outsider:
                raise
            self.client.progress.warn(str(refusal))

    def _conclude(self, entry: reports.Entry, require_gain: bool) -> Conclusion:
        verdict, cost = entry["verdict"], entry["cost"]
        workflow.set_outputs({"verdict": verdict, "rollouts": cost["rollouts"], "usd": cost["usd"]})
        conclusion: Conclusion = "success" if verdict == "accepted" else "failure"
        if verdict == "inconclusive" and entry["score"] and not require_gain:
            conclusion = "neutral"
        findings = [Finding(**finding) for finding in entry["findings"]]
        body = reports.review_comment(entry, self.remote.repo.config_file)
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
            return
        post_check(self.client, config, change.head, conclusion, title, body, findings)
        if change.number:
            post_comment(self.client, config, change.number, body, only_update=is_quiet)
