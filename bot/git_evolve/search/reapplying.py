"""Cherry-picking or reverting a candidate onto another commit."""

from dataclasses import replace

from git_evolve.events import Judged, Proposed
from git_evolve.records import Verdict
from git_evolve.search.context import RunContext
from git_evolve.store.drafts import commit_edits
from git_evolve.store.state import Candidate


def reapply(
    context: RunContext, slot: Proposed, origin: Candidate, onto: str, *, reverse: bool = False
) -> tuple[Proposed] | tuple[Proposed, Judged]:
    """The events that put the new candidate in `slot`. A conflict comes with its verdict."""
    objects = context.project.repo.objects
    ends = [origin.parent, str(origin.commit)]
    old, new = reversed(ends) if reverse else ends
    edits = origin.edits
    if reverse:
        claim = f"The harness is better off without candidate {origin.number}:"
        edits = tuple(
            replace(edit, hypothesis=f"{claim} {edit.hypothesis}", predicts=(), move="")
            for edit in edits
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
    name = f"{context.log.name}/{slot.candidate}"
    commit, edits = commit_edits(context.project, onto, tree, edits, name)
    return (replace(event, commit=commit, edits=edits),)
