"""What reviewers have done with the bot's pull requests, and what follows from it for the run."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from typing import Any

from git_evolve.commands.common.following import follow_pushed
from git_evolve.commands.common.invocation import Invocation, reopen_run
from git_evolve.commands.common.reverting import (
    Edits,
    dropped_from,
    in_force,
    last_shown,
    withdraw,
)
from git_evolve.commands.sync import is_changed_by_people
from git_evolve.errors import OutageError
from git_evolve.events import Feedback
from git_evolve.github.client import Client, Pull
from git_evolve.project.base import Project
from git_evolve.project.merged_commits import has_change, to_merge
from git_evolve.records import Edit, shorten
from git_evolve.redaction import redact
from git_evolve.store.git.remote import Remote
from git_evolve.store.state.candidate import Stage
from git_evolve.store.state.run_state import RunState

_TRUSTED = ("OWNER", "MEMBER", "COLLABORATOR")
"""Anyone can comment on a public repository, and a proposer does as it is told."""
_RECENT = 5


@dataclass
class Answers:
    """Records reviewers' words for the proposer, and withdraws the edits that they turned down."""

    client: Client
    remote: Remote
    project: Project
    """Loaded from the tip of the user's branch."""

    def take(self, state: RunState, singles: Mapping[str, int]) -> None:
        """Applies new answers. `singles` maps branches to candidates that are offered alone."""
        repo, branches = self.project.repo, (state.branch, *singles)
        recent = [list(islice(self.client.pulls_from(branch), _RECENT)) for branch in branches]
        feedback = {p["number"]: list(self._feedback(state, p)) for pulls in recent for p in pulls}
        # An older one was replaced by the newest, whose outcome is the answer.
        newest = (pulls[0] for pulls in recent if pulls)
        ended = [p for p in newest if self._has_new_outcome(state, p, feedback[p["number"]])]
        pushed = self.remote.theirs(f"refs/heads/{state.branch}")
        is_changed = pushed and is_changed_by_people(repo, state, pushed)
        if not (ended or any(feedback.values()) or is_changed):
            return
        with reopen_run(repo, state.name, self.client.progress) as context:
            follow_pushed(context, self.remote)
            for pull in ended:
                self._apply_outcome(context, pull, singles, feedback.pop(pull["number"]))
            if rest := [each for own in feedback.values() for each in own]:
                context.log.record(*rest)

    def _has_new_outcome(self, state: RunState, pull: Pull, feedback: list[Feedback]) -> bool:
        """Whether it is newly closed, or was merged as something other than was offered."""
        if not pull["merged_at"]:
            return any(each.verdict == "closed" for each in feedback)
        head = pull["head"]["sha"]
        is_as_offered = head == state.offered.get(pull["number"], head) and head in state.tips
        return pull["head"]["ref"] == state.branch and not is_as_offered and self._can_fetch(head)

    def _apply_outcome(
        self, context: Invocation, pull: Pull, singles: Mapping[str, int], feedback: list[Feedback]
    ) -> None:
        """Withdraws what a closed or merged pull request left out, and records the feedback."""
        state, number = context.log.state, pull["number"]
        single = singles.get(pull["head"]["ref"])
        if shown := state.slots[single].commit if single else self._shown(state, pull):
            if pull["merged_at"]:
                wanted = pull["head"]["sha"]
                edits = dropped_from(self.project, state, shown, wanted)
                reason = f"It was taken out of pull request {number} before the merge."
            else:
                held = {c for c in state.candidates if c.stage is Stage.HELD}
                live = held.union(in_force(state))
                line = (c for c in to_merge(self.project, state, shown) if c in live)
                closed = (c for c in line if single in (None, c.number) or c in held)
                edits = {candidate: candidate.standing_edits for candidate in closed}
                wanted = self.project.repo.merge_base(shown, self.project.commit)
                reason = f"Pull request {number} was closed without a merge."
            if edits := self._not_in_base(edits):
                withdraw(context, edits, reason, shown, wanted, feedback)
                return
        if feedback:
            context.log.record(*feedback)

    def _shown(self, state: RunState, pull: Pull) -> str | None:
        head, offered = pull["head"]["sha"], state.offered.get(pull["number"])
        return last_shown(self.project, state, head, offered) if self._can_fetch(head) else offered

    def _not_in_base(self, edits: Edits) -> Edits:
        """Leave out the edits that a person has picked into their own branch."""
        objects, base = self.project.repo.objects, self.project.commit

        def is_absent(edit: Edit) -> bool:
            return not has_change(objects, objects.parents_of(edit.commit)[0], edit.commit, base)

        left = {candidate: list(filter(is_absent, own)) for candidate, own in edits.items()}
        return {candidate: own for candidate, own in left.items() if own}

    def _can_fetch(self, commit: str) -> bool:
        """Whether the commit exists or can be fetched, as it can after its branch is deleted."""
        if not self.project.repo.objects.exists(commit):
            with suppress(OutageError):
                self.remote.fetch(commit)
        return self.project.repo.objects.exists(commit)

    def _feedback(self, state: RunState, pull: Pull) -> Iterator[Feedback]:
        number, commit = pull["number"], pull["head"]["sha"]
        known = {feedback.source for feedback in state.feedback}
        closed = {(feedback.source, feedback.commit) for feedback in state.feedback}
        is_closed = pull["state"] == "closed"
        if pull["merged_at"] or (is_closed and (f"closed {number}", commit) in closed):
            return
        if number not in state.offered and not self._is_of_this_run(state, commit):
            return
        shown = commit if commit in state.by_commit else self._shown(state, pull)
        about = to_merge(self.project, state, shown) if shown else []
        edits = tuple(edit.hypothesis for candidate in about for edit in candidate.standing_edits)
        for review in self.client.pages(f"/pulls/{number}/reviews"):
            source = f"review {review['id']}"
            if (
                review["state"] == "CHANGES_REQUESTED"
                and source not in known
                and _is_since_discard(state, review.get("submitted_at"))
                and self._is_trusted(review, number)
            ):
                remarks = (
                    f"{remark['path']}: {remark['body']}"
                    for remark in self.client.pages(f"/pulls/{number}/comments")
                    if remark["pull_request_review_id"] == review["id"]
                )
                words = _joined([review["body"], *remarks])
                yield Feedback(source, "changes_requested", commit, edits, words)
        if is_closed:
            comments = list(self.client.pages(f"/issues/{number}/comments"))[::-1]
            recent = (c for c in comments if _is_since_discard(state, c.get("created_at")))
            last = islice((c.get("body") for c in recent if self._is_trusted(c, number)), _RECENT)
            yield Feedback(f"closed {number}", "closed", commit, edits, _joined([*last][::-1]))

    def _is_of_this_run(self, state: RunState, commit: str) -> bool:
        """Tell this run's pull requests from those of a discarded run on the same branch."""
        if not state.discarded:
            return True
        own = (str(candidate.commit) for candidate in (*state.line(state.incumbent), *state.held))
        return self._can_fetch(commit) and any(self.remote.repo.is_ancestor(c, commit) for c in own)

    def _is_trusted(self, item: dict[str, Any], number: int) -> bool:
        """Whether its author may instruct the proposer. A private member needs write access."""
        if not (user := item.get("user")) or user.get("type") == "Bot":
            return False
        if item.get("author_association") in _TRUSTED or self.client.may_write(user["login"]):
            return True
        self.client.progress.warn(
            f"What {user['login']} wrote on pull request {number} is not passed to the proposer, "
            "since they have no write access."
        )
        return False


def _is_since_discard(state: RunState, when: str | None) -> bool:
    if not (state.discarded and when):
        return True
    return datetime.fromisoformat(when).timestamp() >= int(state.discarded[-1].updated_at)


def _joined(remarks: Sequence[str | None]) -> str:
    return shorten(redact("\n".join(filter(None, remarks))), 3000)
