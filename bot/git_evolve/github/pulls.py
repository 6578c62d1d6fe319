"""The bot's own pull requests, and what reviewers say of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from git_evolve.commands.common.following import taken_tip
from git_evolve.commands.common.loading import load_project
from git_evolve.commands.sync import sync
from git_evolve.errors import ConfigError
from git_evolve.events import Feedback
from git_evolve.github.client import Client
from git_evolve.github.reports import run_description
from git_evolve.github.verdicts import post_check
from git_evolve.project.base import Project
from git_evolve.records import counted, shorten
from git_evolve.redaction import redact
from git_evolve.store.git.refs import EVOLUTION
from git_evolve.store.git.remote import Remote
from git_evolve.store.state.candidate import Candidate, Stage
from git_evolve.store.state.publishing import branch_of
from git_evolve.store.state.run_log import RunLog
from git_evolve.store.state.run_state import RunState

_TRUSTED = ("OWNER", "MEMBER", "COLLABORATOR")
"""Anyone can comment on a public repository, and a proposer does as it is told."""
_RECENT = 5

Pull = dict[str, Any]


@dataclass
class Pulls:
    """Opens and updates a run's pull requests, and collects what reviewers say of them."""

    client: Client
    remote: Remote
    project: Project
    """At the tip of the user's branch."""
    base: str
    run: str
    each: Sequence[str]
    """The verdicts whose candidates get a pull request of their own as well."""

    def gather_feedback(self) -> None:
        repo = self.project.repo
        state = RunLog(repo, self.run).state
        branches = [state.branch, *(branch_of(self.run, c) for c in self._singles(state))]
        pulls = (pull for branch in branches for pull in islice(self._from(branch), _RECENT))
        known = {feedback.source for feedback in state.feedback}
        said = [feedback for pull in pulls for feedback in self._feedback(state, pull, known)]
        if state.start and said:
            with RunLog.writing(repo, self.run) as log:
                log.record(*said)

    def publish(self) -> dict[str, Any]:
        """Push, and open or update the pull requests. Returns what `pr --json` prints."""
        state = RunLog(self.project.repo, self.run).require_started().state
        branches = {branch_of(self.run, c): str(c.commit) for c in self._singles(state)}
        # Once it has a pull request, a candidate's branch is the reviewers' to push to.
        new = {name: commit for name, commit in branches.items() if not any(self._from(name))}
        is_gone = self.remote.theirs(f"refs/heads/{state.branch}") is None
        if is_gone and self._is_worth_opening(state, state.incumbent):
            new[state.branch] = state.incumbent
        if self.run in sync(self.remote, self.client.progress, branches=new).moved:
            return self.publish()
        pull = self._offer(state, state.branch, state.incumbent)
        singles = (self._offer(state, name, commit) for name, commit in branches.items())
        return {
            "run": self.run,
            "commit": state.incumbent,
            "number": pull and pull["number"],
            "url": pull and pull["html_url"],
            "candidates": [single["html_url"] for single in singles if single],
            "description": run_description(state, self._unmerged(state, state.incumbent)),
        }

    def _singles(self, state: RunState) -> list[Candidate]:
        accepted = self._unmerged(state, state.incumbent) if "accepted" in self.each else []
        return [*accepted, *(state.held if "held" in self.each else ())]

    def _unmerged(self, state: RunState, commit: str) -> list[Candidate]:
        project = self.project
        if not commit or project.same_harness(commit, project.commit):
            return []
        taken = [*state.taken, taken_tip(project, state, project.commit)]
        there = {candidate for tip in filter(None, taken) for candidate in state.line(tip)}
        line = (candidate for candidate in state.line(commit) if candidate not in there)
        return [c for c in line if not project.repo.is_ancestor(str(c.commit), project.commit)]

    def _offer(self, state: RunState, branch: str, commit: str) -> Pull | None:
        kept = self._unmerged(state, commit)
        pull = next(self._from(branch, "open"), None)
        if pull is None and not self._is_worth_opening(state, commit):
            return None
        title = f"Improve the harness: {counted(len(kept), 'change')} from {branch}"
        content = {"title": title[:250], "body": run_description(state, kept)}
        if pull is None:
            pull = self.client.write(
                "POST", "/pulls", content | {"head": branch, "base": self.base}
            )
        elif any(pull[key] != value for key, value in content.items()):
            pull = self.client.write("PATCH", f"/pulls/{pull['number']}", content)
        # What a job's token pushes or opens starts no workflow unattended.
        if any(c.stage is Stage.HELD for c in kept):
            post_check(self.client, commit, "failure", "held for approval", content["body"])
        else:
            post_check(self.client, commit, "success", "accepted", content["body"])
        return pull

    def _is_worth_opening(self, state: RunState, commit: str) -> bool:
        """What a person has closed is not offered again until there is more."""
        project = self.project
        closed = (each.commit for each in state.feedback if each.verdict == "closed")
        return bool(self._unmerged(state, commit)) and not any(
            project.repo.objects.exists(c) and project.same_harness(c, commit) for c in closed
        )

    def _from(self, branch: str, state: str = "all") -> Iterator[Pull]:
        """Newest first. Not every server heeds the filter, and a fork may use the same name."""
        repository = self.client.repository
        head = f"{repository.partition('/')[0]}:{branch}"
        for pull in self.client.pages("/pulls", state=state, head=head):
            source = (pull["head"].get("repo") or {}).get("full_name", "")
            if pull["head"]["ref"] == branch and source.lower() == repository.lower():
                yield pull

    def _feedback(self, state: RunState, pull: Pull, known: set[str]) -> Iterator[Feedback]:
        number, commit = pull["number"], pull["head"]["sha"]
        if pull["merged_at"] or f"closed {number}" in known:
            return
        is_here = self.project.repo.objects.exists(commit)
        about = self._unmerged(state, commit) if is_here else []
        edits = tuple(edit.hypothesis for candidate in about for edit in candidate.edits)
        for review in self.client.pages(f"/pulls/{number}/reviews"):
            source = f"review {review['id']}"
            if (
                review["state"] == "CHANGES_REQUESTED"
                and _is_trusted(review)
                and source not in known
            ):
                remarks = (
                    f"{remark['path']}: {remark['body']}"
                    for remark in self.client.pages(f"/pulls/{number}/comments")
                    if remark["pull_request_review_id"] == review["id"]
                )
                yield Feedback(
                    source, "changes_requested", commit, edits, _joined([review["body"], *remarks])
                )
        if pull["state"] == "closed":
            comments = self.client.pages(f"/issues/{number}/comments")
            said = [comment.get("body") for comment in comments if _is_trusted(comment)]
            yield Feedback(f"closed {number}", "closed", commit, edits, _joined(said[-_RECENT:]))


def open_pulls(
    client: Client, remote: Remote, base: str | None, run: str, each: Sequence[str]
) -> Pulls:
    """Takes in what the remote has, and what reviewers have said."""
    repo = remote.repo
    if not (base := base or repo.git("branch", "--show-current")) or base.startswith(EVOLUTION):
        raise ConfigError("A pull request needs a branch of yours to merge into. Check one out.")
    sync(remote, client.progress, push=False)
    pulls = Pulls(client, remote, load_project(repo, repo.resolve(base)), base, run, each)
    pulls.gather_feedback()
    return pulls


def _is_trusted(item: dict[str, Any]) -> bool:
    is_person = (item.get("user") or {}).get("type") != "Bot"
    return is_person and item.get("author_association") in _TRUSTED


def _joined(remarks: Sequence[str | None]) -> str:
    return shorten(redact("\n".join(filter(None, remarks))), 3000)
