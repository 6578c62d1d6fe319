"""Taking the edits that a reviewer has turned down off the evolution branch, with new commits."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from git_evolve import events
from git_evolve.commands.common.invocation import Invocation
from git_evolve.commands.common.merged_commits import dropped_commits
from git_evolve.commands.common.moving import move_branch
from git_evolve.engine.reapplying import reapply, slot_between_rounds
from git_evolve.project.base import Project
from git_evolve.records import Edit, Verdict, counted
from git_evolve.store.git.refs import refuse_if_checked_out
from git_evolve.store.state import publishing
from git_evolve.store.state.candidate import Candidate, Stage
from git_evolve.store.state.run_state import RunState

_BY = "a reviewer"

Edits = Mapping[Candidate, Sequence[Edit]]


@dataclass(frozen=True)
class Withdrawal:
    """Edits that a reviewer does not want, and why."""

    edits: Edits
    reason: str
    shown: str
    """The commit that the reviewer saw."""
    wanted: str
    """A commit with their files as the reviewer would have them, for when an undo conflicts."""


def standing(state: RunState) -> dict[int, Candidate]:
    """What the bot promoted and nothing has undone, by the candidate that first made the edits."""
    applied, found = state.applied(state.incumbent), {}
    for candidate in state.line(state.incumbent):
        first = state.versions(candidate)[0]
        prunes = first.proposals[0].reverts or any(e.move.startswith("revert") for e in first.edits)
        if first.number in applied or (prunes and candidate.comparison and not candidate.reverted):
            found[first.number] = candidate
    return found


def in_force(state: RunState) -> list[Candidate]:
    """Those that are standing, or that a person has reverted only in part. Oldest first."""
    whole = set(standing(state).values())
    line = state.line(state.incumbent)
    return [c for c in line if c.standing_edits and (c in whole or c.reverted)]


def last_shown(project: Project, state: RunState, theirs: str, offered: str | None) -> str | None:
    """The newest tip that `theirs` was made from, or that its pull request was given."""
    tips = reversed(state.tips)
    return next((t for t in tips if t == offered or project.repo.is_ancestor(t, theirs)), None)


def dropped_from(project: Project, state: RunState, shown: str, theirs: str) -> Edits:
    """The edits in force that `shown` had, and that were taken out on the way to `theirs`."""
    seen = set(state.line(shown))
    candidates = [candidate for candidate in in_force(state) if candidate in seen]
    commits = dict.fromkeys(edit.commit for c in candidates for edit in c.standing_edits)
    gone = dropped_commits(project.repo.objects, list(commits), shown, theirs)
    found = {c: [edit for edit in c.standing_edits if edit.commit in gone] for c in candidates}
    return {candidate: edits for candidate, edits in found.items() if edits}


def withdraw(context: Invocation, asked: Withdrawal, also: Sequence[events.Event] = ()) -> None:
    """Undo the edits, newest first. `also` is recorded in the same commit of the journal."""
    project, state = context.project, context.log.state
    refuse_if_checked_out(project.repo, state.branch)
    tip, decisions = state.incumbent, list(also)
    targets = {**asked.edits, **_built_on(project, state, asked)}
    for target in sorted(targets, key=lambda c: len(state.line(str(c.commit))), reverse=True):
        edits, number = targets[target], None
        reason = asked.reason if target in asked.edits else "It rests on an edit that was dropped."
        verdict = Verdict("accepted", f"reverted by {_BY}: {reason.rstrip('.')}")
        slot = slot_between_rounds(state, sum(isinstance(e, events.Proposed) for e in decisions))
        if target.stage is Stage.HELD:
            refused = replace(target.verdict or verdict, outcome="rejected", reason=verdict.reason)
            decisions.append(events.Judged(target.number, replace(refused, rule="reverted")))
        elif undo := _undo(context, slot, target, edits, tip, asked.wanted):
            tip, number = str(undo.commit), undo.candidate
            decisions += [undo, events.Judged(undo.candidate, verdict)]
        gone = [edit for edit in target.edits if edit in (*edits, *target.reverted_edits)]
        only = () if len(gone) == len(target.edits) else tuple(edit.commit for edit in gone)
        decisions.append(events.Reverted(target.number, number, _BY, reason, only))
    if tip == state.incumbent:
        publishing.record(context.log, decisions, is_new=False)
    else:
        move_branch(context, tip, None, decisions)
    count = counted(sum(map(len, targets.values())), "edit")
    context.progress.say(f"A reviewer has turned down {count}, which the run goes on without.")


def _built_on(project: Project, state: RunState, asked: Withdrawal) -> Edits:
    """Edits that the reviewer has not seen, and that changed the unwanted lines further."""
    objects, seen = project.repo.objects, set(state.line(asked.shown))
    stuck = {
        path
        for candidate, edits in asked.edits.items()
        if candidate.stage is not Stage.HELD
        for edit in edits
        if not objects.carry(edit.commit, objects.parents_of(edit.commit)[0], state.incumbent)
        for path in edit.files
    }
    later = (candidate for candidate in in_force(state) if candidate not in seen)
    return {c: c.standing_edits for c in later if stuck.intersection(_paths(c.standing_edits))}


def _undo(
    context: Invocation,
    slot: events.Proposed,
    target: Candidate,
    edits: Sequence[Edit],
    tip: str,
    wanted: str,
) -> events.Proposed | None:
    """Make the commit that undoes `edits`, or return None if `tip` is without them already."""
    objects = context.project.repo.objects

    def with_files(commit: str, source: str) -> str:
        return objects.edit_tree(commit, {p: objects.entry(source, p) for p in _paths(edits)})

    new = str(target.commit)
    old = target.parent if len(edits) == len(target.edits) else with_files(new, target.parent)
    if objects.carry(new, old, tip) is None:
        old, new = with_files(tip, wanted), tip
    assert target.draft is not None
    part = replace(
        target, parent=old, proposals=[replace(target.draft, commit=new, edits=(*edits,))]
    )
    undo = reapply(context.project, context.log.name, slot, part, tip, reverse=True)[0]
    return undo if undo.commit else None


def _paths(edits: Sequence[Edit]) -> Iterator[str]:
    return (path for edit in edits for path in edit.files)
