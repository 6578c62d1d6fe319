"""Cherry-picking or reverting candidates onto another commit."""

from dataclasses import replace

from git_evolve.events import Judged, Proposed
from git_evolve.project.base import Project
from git_evolve.project.drafts import commit_edits
from git_evolve.records import Verdict
from git_evolve.store.state.candidate import Candidate
from git_evolve.store.state.run_state import RunState

UNMEASURED = Verdict("inconclusive", "its round ended before it was measured", "unmeasured")


def reapply(
    project: Project,
    run: str,
    slot: Proposed,
    origin: Candidate,
    onto: str,
    *,
    reverse: bool = False,
) -> tuple[Proposed] | tuple[Proposed, Judged]:
    """The events that put the new candidate in `slot`. A conflict comes with its verdict."""
    objects = project.repo.objects
    ends = [origin.parent, str(origin.commit)]
    old, new = reversed(ends) if reverse else ends
    edits = origin.edits
    if reverse:
        gone = (path for edit in edits if edit.commit in origin.dropped for path in edit.files)
        old = objects.edit_tree(old, {path: objects.entry(new, path) for path in gone})
        claim = f"Remove candidate {origin.number}:"
        edits = tuple(
            replace(edit, hypothesis=f"{claim} {edit.hypothesis}", predicts=(), move="")
            for edit in edits
            if edit.commit not in origin.dropped
        )
    event = replace(
        slot,
        edits=edits,
        parent=onto,
        picks=None if reverse else origin.number,
        reverts=origin.number if reverse else None,
    )
    tree = objects.carry(old, new, onto)
    if tree is None or tree == objects.tree_of(onto):
        what = "conflicts with" if tree is None else "changes nothing in"
        reason = f"{'reverting' if reverse else 'picking'} {origin.number} {what} {onto[:7]}"
        return event, Judged(slot.candidate, Verdict("invalid", reason, "conflict"))
    name = f"{run}/{slot.candidate}"
    commit, edits = commit_edits(project, onto, tree, edits, name)
    return (replace(event, commit=commit, edits=edits),)


def slot_between_rounds(state: RunState, taken: int = 0) -> Proposed:
    """For a candidate that no proposer drafts. `taken` numbers are given out but not recorded."""
    return Proposed(state.round - 1, -1, state.next_number + taken, 0, "drafted")


def lost(candidate: Candidate, why: str) -> Verdict:
    verdict = candidate.trial_verdict
    assert verdict is not None
    return replace(verdict, outcome="lost", reason=f"{verdict.reason}; but {why}", sensitive=())
