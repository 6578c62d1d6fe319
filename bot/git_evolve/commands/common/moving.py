"""Changing a run between its rounds: for a person's decision, or because the harness has shrunk."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from git_evolve import events
from git_evolve.commands.common.invocation import Invocation, reopen_run
from git_evolve.engine.reapplying import UNMEASURED, lost, slot_between_rounds
from git_evolve.progress import Progress
from git_evolve.project.base import Project
from git_evolve.records import FROM_MIXES, Verdict
from git_evolve.store.git import refs
from git_evolve.store.git.repository import Repository
from git_evolve.store.state import publishing
from git_evolve.store.state.candidate import Candidate, Stage
from git_evolve.store.state.run_state import RunState

_MOVED = "a person's change moved the evolution branch"


@contextmanager
def open_started(repo: Repository, name: str, progress: Progress) -> Iterator[Invocation]:
    with reopen_run(repo, name, progress) as context:
        refs.refuse_if_checked_out(repo, context.log.state.branch)
        # This mends a crash, and refuses a branch that has commits which the journal lacks.
        publishing.publish(context.log, context.log.state.candidates)
        yield context


def move_branch(
    context: Invocation, tip: str, score: float | None, decisions: Sequence[events.Event]
) -> None:
    """Ends any open round and moves the branch to `tip`, in one commit with the `decisions`."""
    ended = _end_round(context.log.state, carries_waiting=_tests_in_mixes(context))
    publishing.record(context.log, [*ended, *decisions, events.Moved(tip, score)])


def _tests_in_mixes(context: Invocation) -> bool:
    """Whether the policy merges each waiting candidate's own edits onto the branch to test them."""
    return context.policy.gate.kind == "sequential"


def _end_round(state: RunState, *, carries_waiting: bool) -> list[events.Event]:
    """Closes the open round, since a winner that is built on the old tip would undo the move."""
    if (opened := state.open_round) is None:
        return []
    pending = (c for c in state.in_round(opened.round) if c.is_pending and not carries_waiting)
    return [
        *(events.Judged(c.number, lost(c, _MOVED) if c.is_kept else UNMEASURED) for c in pending),
        events.RoundClosed(opened.round, state.incumbent, opened.score, state.next_parent),
    ]


def keep_to_harness(context: Invocation) -> None:
    """Drops the run's changes to files that the config no longer lists under `harness`.

    Only harness files are screened and measured, so no trial would run with those changes.
    """
    _refuse_waiting(context)
    _restore_files(context)


def _refuse_waiting(context: Invocation) -> None:
    """Makes `invalid` every waiting candidate that changes a file outside the harness."""
    project, state, decisions = context.project, context.log.state, list[events.Event]()
    waiting = [c for c in state.slots.values() if _may_be_promoted(c)]
    outside = {c: _outside(project, c.parent, str(c.commit)) for c in waiting}
    for candidate in waiting:
        # A mix takes only a candidate's own edits. Elsewhere it lands with those below it.
        is_alone = _tests_in_mixes(context) and candidate.stage is not Stage.HELD
        line = [candidate] if is_alone else state.ahead(str(candidate.commit))
        if paths := sorted({path for each in line for path in outside.get(each, ())}):
            reason = f"it changes {', '.join(paths)}, outside what is now the harness"
            decisions.append(events.Judged(candidate.number, Verdict("invalid", reason, "scope")))
            context.progress.say(f"Candidate {candidate.number} invalid: {reason}.")
    if any(outside.get(candidate) for candidate in state.waiting_in(state.parent)):
        if opened := state.open_round:
            decisions.append(events.RoundClosed(opened.round, state.incumbent, opened.score, None))
        decisions.append(events.Restacked(state.incumbent))
    if decisions:
        publishing.record(context.log, decisions, is_new=False)


def _restore_files(context: Invocation) -> None:
    """Undoes accepted changes to such files, since the trials now run with the user's version."""
    project, state = context.project, context.log.state
    repo, tip, entry = project.repo, state.incumbent, project.repo.objects.entry
    edited = {
        path
        for candidate in state.line(tip)
        for path in repo.objects.differences(candidate.parent, str(candidate.commit))
        if path not in project.harness and entry(tip, path) == entry(candidate.commit, path)
    }
    if not (edited := {path for path in edited if entry(tip, path) != project.files.get(path)}):
        return
    fork = repo.merge_base(tip, project.commit)
    files = {path: entry(fork, path) for path in edited if entry(fork, path) != entry(tip, path)}
    if not files:
        return
    names = ", ".join(sorted(files))
    message = (
        f"Restore files that have left the harness\n\nNo trial runs with the edits of {names}.\n"
    )
    commit = repo.commit(repo.objects.edit_tree(tip, files), tip, message)
    undo = replace(slot_between_rounds(state), commit=commit, parent=tip)
    verdict = Verdict("accepted", f"restores {names}, outside what is now the harness")
    move_branch(context, commit, None, [undo, events.Judged(undo.candidate, verdict)])
    context.progress.warn(
        f"{state.branch} goes on without its edits of {names}, outside what is now the harness. "
        f"They stay in its history, at {tip[:7]}. `git evolve audit{state.flags}` measures the "
        "edits that remain."
    )


def _may_be_promoted(candidate: Candidate) -> bool:
    if not candidate.commit or candidate.round == events.AUDIT_ROUND:
        return False
    if candidate.verdict is None:
        return candidate.findings == ()  # otherwise the critic has its say first
    was_passed_over = candidate.verdict.rule == FROM_MIXES and candidate.stage is not Stage.ACCEPTED
    return candidate.is_pending or candidate.stage is Stage.HELD or was_passed_over


def _outside(project: Project, old: str, new: str) -> list[str]:
    """The files that differ between `new` and what is measured: its harness applied to `old`."""
    return list(project.repo.objects.differences(project.with_harness_of(old, new), new))
