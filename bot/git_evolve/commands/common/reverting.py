"""Undoing edits on the evolution branch with new commits, for `revert` and for reviewers."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

from git_evolve import events
from git_evolve.commands.common.invocation import Invocation
from git_evolve.commands.common.moving import move_branch, open_started
from git_evolve.engine.reapplying import reapply, slot_between_rounds
from git_evolve.errors import ConfigError, GitError
from git_evolve.progress import Progress
from git_evolve.project.base import Project
from git_evolve.project.merged_commits import dropped_commits
from git_evolve.records import Edit, Verdict, counted
from git_evolve.redaction import redact_secrets
from git_evolve.store.git.refs import refuse_if_checked_out
from git_evolve.store.git.repository import Repository
from git_evolve.store.state import publishing
from git_evolve.store.state.candidate import Candidate, Stage
from git_evolve.store.state.history import find_candidate
from git_evolve.store.state.run_state import RunState

Edits = Mapping[Candidate, Sequence[Edit]]


def promoted(state: RunState) -> dict[int, Candidate]:
    """The promoted candidates that are not undone, by the number that first made their edits."""
    applied, found = state.applied(state.incumbent), {}
    for candidate in state.line(state.incumbent):
        first = state.versions(candidate)[0]
        prunes = first.proposals[0].reverts or any(e.move.startswith("revert") for e in first.edits)
        if first.number in applied or (prunes and candidate.comparison and not candidate.reverted):
            found[first.number] = candidate
    return found


def in_force(state: RunState) -> list[Candidate]:
    """The promoted candidates with edits that a person has not reverted, oldest first."""
    whole = set(promoted(state).values())
    line = state.line(state.incumbent)
    return [c for c in line if c.standing_edits and (c in whole or c.reverted)]


def last_shown(project: Project, state: RunState, theirs: str, offered: str | None) -> str | None:
    """The newest tip that `theirs` descends from, or that its pull request offered."""
    tips = reversed(state.tips)
    return next((t for t in tips if t == offered or project.repo.is_ancestor(t, theirs)), None)


def dropped_from(project: Project, state: RunState, shown: str, theirs: str) -> Edits:
    """The edits in force that were taken out between the commits `shown` and `theirs`."""
    seen = set(state.line(shown))
    candidates = [candidate for candidate in in_force(state) if candidate in seen]
    commits = dict.fromkeys(edit.commit for c in candidates for edit in c.standing_edits)
    gone = dropped_commits(project.repo.objects, list(commits), shown, theirs)
    found = {c: [edit for edit in c.standing_edits if edit.commit in gone] for c in candidates}
    return {candidate: edits for candidate, edits in found.items() if edits}


def revert(
    repo: Repository, name: str, given: Sequence[str], reason: str, progress: Progress
) -> tuple[RunState, list[Candidate]]:
    """Reverts these candidates, or else the last promotion. Returns the new candidates."""
    with open_started(repo, name, progress) as context:
        state, first = context.log.state, context.log.state.next_number
        named = [_revertible(state, find_candidate(repo, state, each)) for each in given]
        edits = {candidate: candidate.edits for candidate in named or _last_promotion(state)}
        _undo_all(context, edits, repo.person(), dict.fromkeys(edits, redact_secrets(reason)))
        return state, [state.slots[number] for number in range(first, state.next_number)]


def withdraw(
    context: Invocation,
    edits: Edits,
    reason: str,
    shown: str,
    wanted: str,
    also: Sequence[events.Event] = (),
) -> None:
    """Undoes the edits that a reviewer turned down after seeing the commit `shown`.

    Where an undo conflicts, the files are taken from the commit `wanted`. `also` is recorded in
    the same commit of the journal.
    """
    refuse_if_checked_out(context.project.repo, context.log.state.branch)
    dependent = _dependents(context.project, context.log.state, edits, shown)
    reasons = dict.fromkeys(dependent, "It rests on an edit that was dropped.")
    reasons |= dict.fromkeys(edits, reason)
    edits = {**edits, **dependent}
    _undo_all(context, edits, "a reviewer", reasons, wanted, also)
    count = counted(sum(map(len, edits.values())), "edit")
    context.progress.say(f"A reviewer has turned down {count}, which the run goes on without.")


def _undo_all(
    context: Invocation,
    targets: Edits,
    by: str,
    reasons: Mapping[Candidate, str],
    wanted: str | None = None,
    also: Sequence[events.Event] = (),
) -> None:
    """Undoes the newest first, and rejects held ones. Without `wanted`, a conflict is an error."""
    state = context.log.state
    tip, decisions = state.incumbent, list(also)
    for target in sorted(targets, key=lambda c: len(state.line(str(c.commit))), reverse=True):
        edits, reason, number = targets[target], reasons[target], None
        verdict = Verdict("accepted", f"reverted by {by}{f': {reason}' if reason else ''}")
        slot = slot_between_rounds(state, sum(isinstance(e, events.Proposed) for e in decisions))
        if target.stage is Stage.HELD:
            refused = replace(target.verdict or verdict, outcome="rejected", reason=verdict.reason)
            decisions.append(events.Judged(target.number, replace(refused, rule="reverted")))
        elif (undo := _undo(context, slot, target, edits, tip, wanted)).commit:
            tip, number = undo.commit, undo.candidate
            decisions += [undo, events.Judged(undo.candidate, verdict)]
        elif not wanted:
            raise _conflict(state, target)
        gone = [edit for edit in target.edits if edit in (*edits, *target.reverted_edits)]
        only = () if len(gone) == len(target.edits) else tuple(edit.commit for edit in gone)
        decisions.append(events.Reverted(target.number, number, by, reason, only))
    if tip == state.incumbent:
        publishing.record(context.log, decisions, is_new=False)
    else:
        move_branch(context, tip, None, decisions)


def _undo(
    context: Invocation,
    slot: events.Proposed,
    target: Candidate,
    edits: Sequence[Edit],
    tip: str,
    wanted: str | None,
) -> events.Proposed:
    """Commits the undo of `edits`. The result has no commit if that conflicts or is empty."""
    objects = context.project.repo.objects

    def with_files(commit: str, source: str) -> str:
        return objects.edit_tree(commit, {p: objects.entry(source, p) for p in _paths(edits)})

    new = str(target.commit)
    old = target.parent if len(edits) == len(target.edits) else with_files(new, target.parent)
    if wanted and objects.carry(new, old, tip) is None:
        old, new = with_files(tip, wanted), tip
    assert target.draft is not None
    draft = replace(target.draft, commit=new, edits=tuple(edits))
    part = replace(target, parent=old, proposals=[draft])
    return reapply(context.project, context.log.name, slot, part, tip, reverse=True)[0]


def _revertible(state: RunState, candidate: Candidate) -> Candidate:
    """The version of `candidate` that is on the branch. Raises if none is."""
    if found := promoted(state).get(state.versions(candidate)[0].number):
        return found
    numbers = ", ".join(str(c.number) for c in promoted(state).values()) or "none"
    why = "is reverted already" if candidate.reverted else f"is not in force on {state.branch}"
    raise ConfigError(f"Candidate {candidate.number} {why}. These can be reverted: {numbers}.")


def _last_promotion(state: RunState) -> list[Candidate]:
    """The candidates of the branch's last move that is not undone yet."""
    candidates = promoted(state).values()
    for newer, older in pairwise(reversed(state.tips)):
        gained = set(state.line(newer)) - set(state.line(older))
        if found := [candidate for candidate in candidates if candidate in gained]:
            return found
    raise ConfigError(f"{state.branch} holds no promotion to revert. `git evolve log` shows why.")


def _conflict(state: RunState, target: Candidate) -> GitError:
    line, files = list(promoted(state).values()), set(_paths(target.edits))
    later = (c for c in line[line.index(target) :] if files.intersection(_paths(c.edits)))
    numbers = " ".join(str(candidate.number) for candidate in later)
    return GitError(
        f"Later edits have changed the lines of candidate {target.number}, so nothing was "
        f"reverted. Revert them with it: git evolve revert {numbers}{state.flags}"
    )


def _dependents(project: Project, state: RunState, unwanted: Edits, shown: str) -> Edits:
    """Edits that the reviewer has not seen, and that changed the unwanted lines further."""
    objects, seen = project.repo.objects, set(state.line(shown))
    stuck = {
        path
        for candidate, edits in unwanted.items()
        if candidate.stage is not Stage.HELD
        for edit in edits
        if not objects.carry(edit.commit, objects.parents_of(edit.commit)[0], state.incumbent)
        for path in edit.files
    }
    later = (candidate for candidate in in_force(state) if candidate not in seen)
    return {c: c.standing_edits for c in later if stuck.intersection(_paths(c.standing_edits))}


def _paths(edits: Sequence[Edit]) -> Iterator[str]:
    return (path for edit in edits for path in edit.files)
