"""Opening and updating the bot's own pull requests."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from git_evolve.commands.common.loading import load_project
from git_evolve.commands.sync import sync
from git_evolve.config.paths import PathSet
from git_evolve.config.schema import read_config
from git_evolve.errors import ConfigError, GitError
from git_evolve.events import Offered
from git_evolve.github.answers import Answers
from git_evolve.github.client import Client, Pull
from git_evolve.github.description import run_description
from git_evolve.github.verdicts import Conclusion, post_check
from git_evolve.project.base import Project
from git_evolve.project.merged_commits import to_merge, unmerged
from git_evolve.records import counted
from git_evolve.store.git.refs import EVOLUTION
from git_evolve.store.git.remote import Remote
from git_evolve.store.state.candidate import Stage
from git_evolve.store.state.publishing import branch_of
from git_evolve.store.state.run_log import RunLog
from git_evolve.store.state.run_state import RunState
from git_evolve.views.front import Member, front
from git_evolve.views.headline import headline, is_harmful

_LEFT_ALONE = "This pull request improves another agent, and changes no file of this one's harness."


@dataclass
class Pulls:
    """Opens and updates a run's pull requests."""

    client: Client
    remote: Remote
    project: Project
    """Loaded from the tip of the user's branch."""
    base: str
    run: str
    each: Sequence[str]
    """The verdicts whose candidates get a pull request of their own as well."""

    def take_answers(self) -> None:
        if (state := RunLog(self.project.repo, self.run).state).start:
            Answers(self.client, self.remote, self.project).take(state, self._singles(state))

    def publish(self) -> dict[str, Any]:
        """Push, and open or update the pull requests. Returns what `pr --json` prints."""
        log = RunLog(self.project.repo, self.run).require_started()
        state = log.state
        branches = {name: str(state.slots[n].commit) for name, n in self._singles(state).items()}
        # Once it has a pull request, a candidate's branch is the reviewers' to push to.
        new = {name: c for name, c in branches.items() if not any(self.client.pulls_from(name))}
        is_gone = self.remote.theirs(ref := f"refs/heads/{state.branch}") is None
        if is_gone and self._is_worth_opening(state, state.incumbent):
            new[state.branch] = state.incumbent
        synced = sync(self.remote, self.client.progress, branches=new)
        if self.run in synced.moved:
            return self.publish()
        synced.require(ref)
        members = front(self.project.repo, state, self.base)
        if pull := self._open_or_update(log, state.branch, state.incumbent, members):
            self._record_offer(state, pull)
        pushed = (name for name in branches if f"refs/heads/{name}" not in synced.refused)
        singles = [self._open_or_update(log, name, branches[name]) for name in pushed]
        synced.require(*(f"refs/heads/{name}" for name in branches))
        kept, merge = to_merge(self.project, state, state.incumbent), self.headline(state)
        return {
            "run": self.run,
            "commit": state.incumbent,
            "number": pull and pull["number"],
            "url": pull and pull["html_url"],
            "candidates": [single["html_url"] for single in singles if single],
            "description": run_description(log, kept, merge, members),
            "headline": merge,
        }

    def headline(self, state: RunState, commit: str | None = None) -> dict[str, Any]:
        return headline(self.project.repo, state, self.base, commit)

    def _singles(self, state: RunState) -> dict[str, int]:
        accepted = to_merge(self.project, state, state.incumbent) if "accepted" in self.each else []
        held = state.held if "held" in self.each else []
        return {branch_of(self.run, c): c.number for c in (*accepted, *held)}

    def _open_or_update(
        self, log: RunLog, branch: str, commit: str, members: Sequence[Member] = ()
    ) -> Pull | None:
        state = log.state
        kept = to_merge(self.project, state, commit)
        pull = next(self.client.pulls_from(branch, "open"), None)
        if pull is None and not self._is_worth_opening(state, commit):
            return None
        title = f"Improve the harness: {counted(len(kept), 'change')} from {branch}"
        merge = self.headline(state, commit)
        content = {"title": title[:250], "body": run_description(log, kept, merge, members)}
        if pull is None:
            branches = {"head": branch, "base": self.base}
            pull = self.client.write("POST", "/pulls", content | branches)
        elif any(pull[key] != value for key, value in content.items()):
            pull = self.client.write("PATCH", f"/pulls/{pull['number']}", content)
        # What a job's token pushes or opens starts no workflow unattended.
        title = "worse on unseen tasks" if is_harmful(merge) else "accepted"
        if any(candidate.stage is Stage.HELD for candidate in kept):
            title = "held for approval"
        conclusion: Conclusion = "success" if title == "accepted" else "failure"
        post_check(self.client, log.repo.config_file, commit, conclusion, title, content["body"])
        self._post_neutral_checks(commit)
        return pull

    def _post_neutral_checks(self, commit: str) -> None:
        """Post a neutral check for each agent that is left alone, as it may be required too."""
        repo, base = self.project.repo, self.project.commit
        changed = repo.objects.differences(repo.merge_base(base, commit), commit)
        for other in repo.configs_at(base):
            if other == repo.config_file:
                continue
            try:
                config = read_config(other, repo.objects.read(base, other.path) or b"")[0]
            except ConfigError as error:
                self.client.progress.warn(f"{other.path} gets no check. {error}")
                continue
            if any(map(PathSet(config.harness).__contains__, changed)):
                self.client.progress.warn(
                    f"The pull request also changes the harness of {other.path}, so that config's "
                    "check needs its review workflow to run."
                )
            else:
                post_check(self.client, other, commit, "neutral", "harness unchanged", _LEFT_ALONE)

    def _record_offer(self, state: RunState, pull: Pull) -> None:
        """Record what was offered, to tell a branch that a person rewound from one that lags."""
        is_there = self.remote.theirs(f"refs/heads/{state.branch}") == state.incumbent
        is_known = state.offered.get(pull["number"]) == state.last_offered == state.incumbent
        if is_there and not is_known:
            # A run that is at work here holds the lock, and the next `pr` makes up for it.
            with suppress(GitError), RunLog.writing(self.project.repo, self.run) as log:
                log.record(Offered(pull["number"], state.incumbent))
            sync(self.remote, self.client.progress)

    def _is_worth_opening(self, state: RunState, commit: str) -> bool:
        """Whether `commit` has something to merge that no person has closed or reverted."""
        project = self.project
        line = unmerged(project, state, commit)
        undone = {candidate.proposals[0].reverts for candidate in line}
        if commit != state.incumbent and any(c.reverted and c.number not in undone for c in line):
            return False
        closed = (each.commit for each in state.feedback if each.verdict == "closed")
        return bool(to_merge(project, state, commit)) and not any(
            project.repo.objects.exists(c) and project.same_harness(c, commit) for c in closed
        )


def open_pulls(
    client: Client, remote: Remote, base: str | None, run: str, each: Sequence[str]
) -> Pulls:
    """Fetches the remote's records and applies reviewers' answers, ready for `publish`."""
    repo = remote.repo
    if not (base := base or repo.git("branch", "--show-current")) or base.startswith(EVOLUTION):
        raise ConfigError("A pull request needs a branch of yours to merge into. Check one out.")
    sync(remote, client.progress, push=False)
    pulls = Pulls(client, remote, load_project(repo, repo.resolve(base)), base, run, each)
    pulls.take_answers()
    return pulls
