"""`sync`: exchange the journal, the notes and the evolution branches with a remote.

The journal is pushed first and alone. That push decides between two clones that have continued one
run, so a branch follows only once the remote has the decisions that moved it.
"""

import random
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from git_evolve.config.schema import Retention, read_config
from git_evolve.errors import GitError, OutageError
from git_evolve.progress import Progress
from git_evolve.records import join_first
from git_evolve.redaction import redact
from git_evolve.store import journal
from git_evolve.store.git import refs
from git_evolve.store.git.refs import EVOLUTION, TRACES
from git_evolve.store.git.remote import Remote, RuleError
from git_evolve.store.git.repository import Repository
from git_evolve.store.journal import Journal, traces
from git_evolve.store.journal.results import expire_traces
from git_evolve.store.state import notes, publishing
from git_evolve.store.state.merging import Merged, merge_journal, merge_notes
from git_evolve.store.state.outgoing import (
    Moves,
    Outgoing,
    pending_refs,
    read_bundle,
    record_pending,
    without_private_commits,
)
from git_evolve.store.state.run_log import RunLog, commit_leftovers, read_logs, run_names
from git_evolve.store.state.run_state import RunState
from git_evolve.store.upgrade import Ownership

_ATTEMPTS, _ATTEMPTS_WITHOUT_CHANGE = 20, 3
_COMMITS_NAMED = 3
_PROBE = "A job begins"


@dataclass
class Synced:
    """What an exchange with a remote fetched, set aside and pushed, for telling the user."""

    moved: set[str] = field(default_factory=set)
    set_aside: set[str] = field(default_factory=set)
    pushed: list[str] = field(default_factory=list)
    refused: dict[str, str] = field(default_factory=dict)
    """By ref, the remote's rule and what to do about it."""
    held_back: list[str] = field(default_factory=list)
    """Branches that were not pushed, because they are built on commits that the remote lacks."""
    due: set[str] = field(default_factory=set)
    """Evolution branches that the remote lacks although it has their journal."""

    def require(self, *wanted: str) -> None:
        """Raise if one of these refs was refused."""
        if reasons := dict.fromkeys(self.refused[ref] for ref in wanted if ref in self.refused):
            raise RuleError(
                f"{' '.join(reasons)} The journal is pushed, so nothing is paid for twice."
            )


def sync(
    remote: Remote,
    progress: Progress,
    *,
    push: bool = True,
    own: str | None = None,
    branches: Mapping[str, str] | None = None,
    probe: bool = False,
) -> Synced:
    """Merges the records of a remote into ours and, with `push`, sends ours there.

    `own` names the run that this process is working on. `branches` are pushed as well, for pull
    requests; one that is held back then counts as refused. With `probe`, the journal is pushed even
    if it has no news, since a dry run meets no rule.
    """
    repo, synced, failures, seen = remote.repo, Synced(), 0, None
    if own is None:  # a running job has done so at its start
        commit_leftovers(repo)
    cause = "The remote keeps changing."
    try:
        for _ in range(_ATTEMPTS):
            remote.fetch()
            merged = _merge_remote(remote, progress, own)
            synced.moved |= merged.moved
            synced.set_aside |= merged.overtaken.keys()
            if not push:
                return synced
            if probe and not repo.objects.ref(journal.REF):
                Journal(repo).append({}, _PROBE)
            wanted = _refs_to_push(remote, progress, branches or {}, synced)
            try:
                outgoing = without_private_commits(remote, wanted)
                moves = _changes(remote, outgoing, probe and journal.REF not in synced.pushed)
                synced.held_back = outgoing.held_back
                if branches is not None and outgoing.held_back:
                    reason = _describe_held_back(remote, outgoing)
                    synced.refused |= dict.fromkeys(outgoing.held_back, reason)
                elif outgoing.held_back or (outgoing.private and journal.REF in moves):
                    progress.warn(_describe_held_back(remote, outgoing))
                _push(remote, moves, synced)
            except GitError as error:
                theirs = [remote.theirs(ref) for ref in wanted]
                failures, seen, cause = failures + 1 if theirs == seen else 1, theirs, str(error)
                if failures == _ATTEMPTS_WITHOUT_CHANGE:
                    break
                time.sleep(random.uniform(0, 0.5))
            else:
                if not _record_pending(remote, synced):
                    return synced
    finally:
        if synced.due:
            _record_pending(remote, synced)
    raise OutageError(f"{redact(cause)}\nNothing is lost here; `git evolve sync` tries again.")


def merge_bundle(remote: Remote, path: Path, progress: Progress) -> Synced:
    """Merges a bundle's records after the remote's, whose decisions stand."""
    repo, synced = remote.repo, sync(remote, progress, push=False)
    its_journal, its_notes = read_bundle(remote, path)
    merged = merge_journal(repo, its_journal, is_bundle=True)
    merge_notes(repo, its_notes)
    for name in sorted(merged.too_late):
        progress.warn(
            f"The run '{name}' has gone on since the bundle was made, so the bundle's decisions "
            "are set aside. Its trials and spend are kept."
        )
    for name in sorted(merged.moved | merged.too_late):
        _publish(RunLog(repo, name), progress)
    return Synced(synced.moved | merged.moved, synced.set_aside | merged.too_late)


def _changes(remote: Remote, outgoing: Outgoing, probe: bool) -> Moves:
    objects = remote.repo.objects
    moves = {ref: tip for ref, tip in outgoing.moves.items() if tip != remote.theirs(ref)}
    if probe and journal.REF not in moves and (tip := remote.theirs(journal.REF)):
        moves[journal.REF] = objects.add_commit(objects.tree_of(tip), [tip], _PROBE)
    return moves


def _describe_held_back(remote: Remote, outgoing: Outgoing) -> str:
    named = join_first([commit[:7] for commit in outgoing.private], _COMMITS_NAMED)
    branches = ", ".join(ref.removeprefix("refs/heads/") for ref in outgoing.held_back)
    return (
        f"Held back {branches or 'some candidates'}: that work is built on commits of yours which "
        f"'{remote.name}' lacks ({named}). The records are "
        "shared without them. Once you have pushed those commits, `git evolve sync` sends the rest."
    )


def _push(remote: Remote, moves: Moves, synced: Synced) -> None:
    """Pushes the journal first, and then each other ref, so that one failure blocks no other."""
    if journal.REF in moves:
        remote.push({journal.REF: moves[journal.REF]})
        synced.pushed += [] if journal.REF in synced.pushed else [journal.REF]
    evolving = (ref for ref in moves if ref.startswith(f"refs/heads/{EVOLUTION}") and moves[ref])
    synced.due |= {ref for ref in evolving if not remote.theirs(ref)}
    traced = [ref for ref in moves if ref.startswith(TRACES)]
    others = [[ref] for ref in moves if ref != journal.REF and ref not in traced]
    forced = {*traced, *(_remote_branches_at(remote, _obsolete_tips) if others else ())}
    failures = []
    for group in filter(None, (*others, traced)):
        try:
            remote.push({ref: moves[ref] for ref in group}, sorted(forced.intersection(group)))
        except RuleError as error:
            synced.refused |= dict.fromkeys(group, str(error))
        except GitError as error:
            failures.append(error)
        else:
            synced.pushed += [ref for ref in group if ref not in synced.pushed]
    if failures:
        raise failures[0]


def _record_pending(remote: Remote, synced: Synced) -> bool:
    """Records failed pushes, for any clone to repeat. True if the journal has changed."""
    concerned = synced.due | pending_refs(remote.repo)
    return record_pending(remote.repo, {ref: not remote.theirs(ref) for ref in concerned})


def _merge_remote(remote: Remote, progress: Progress, own: str | None) -> Merged:
    repo, old_tip = remote.repo, remote.repo.objects.ref(journal.REF)
    merged = merge_journal(repo, remote.theirs(journal.REF), own)
    if repo.objects.ref(journal.REF) != old_tip:
        merged.moved |= _runs_with_new_commits(repo, old_tip, own)
    merge_notes(repo, remote.theirs(notes.REF))
    for name in sorted(merged.moved):
        log = RunLog(repo, name)
        if before := merged.overtaken.get(name):
            progress.warn(
                f"Another clone carried on the run '{name}' first, so what was decided here since "
                "is set aside. Its trials and spend are kept. Repeat any `approve` or `revert`."
            )
            _withdraw_branches(log, before)
        _publish(log, progress)
    if remote.with_traces:
        _merge_traces(remote)
    return merged


def _runs_with_new_commits(repo: Repository, old_tip: str | None, own: str | None) -> set[str]:
    """The runs whose records were fetched earlier, and whose commits have arrived only now."""
    return {
        state.name
        for state in read_logs(repo, "runs", but=own, of_any_config=True)
        if old_tip
        and state.start
        and repo.objects.ref(f"refs/heads/{state.branch}") != state.incumbent
        and repo.objects.exists(state.incumbent)
        and not repo.is_ancestor(state.incumbent, old_tip)
    }


def _publish(log: RunLog, progress: Progress) -> None:
    waiting = (*log.state.stack[-1:], *log.state.held)
    notes.write(log.repo, {c.commit: notes.describe_set_aside(c) for c in log.state.set_aside})
    try:
        publishing.publish(log, log.state.candidates)
        publishing.publish(log, waiting, new=True)
    except GitError as error:
        progress.warn(str(error))


def _withdraw_branches(log: RunLog, before: RunState) -> None:
    """Undoes the branch moves of decisions that were set aside. They were never pushed."""
    repo, standing = log.repo, {candidate.commit for candidate in log.state.candidates}
    for candidate in before.candidates:
        if candidate.commit and candidate.commit not in standing:
            refs.delete(
                repo, f"refs/heads/{publishing.branch_of(log.name, candidate)}", candidate.commit
            )
    tip = repo.objects.ref(ref := f"refs/heads/{before.branch}")
    if tip in before.tips and log.state.start and before.branch not in refs.checked_out(repo):
        if repo.objects.exists(log.state.incumbent):
            refs.swap(repo, ref, log.state.incumbent, tip)
        else:
            refs.delete(repo, ref, tip)


def _merge_traces(remote: Remote) -> None:
    repo = remote.repo
    for ref in remote.refs_under(TRACES):
        traces.merge(repo, ref, str(remote.theirs(ref)))
    retention = Retention()
    if content := repo.objects.read(repo.resolve("HEAD"), repo.config_file.path):
        retention = read_config(repo.config_file, content)[0].retention
    expire_traces(repo, retention.days, Ownership(repo).owns)


def _refs_to_push(
    remote: Remote, progress: Progress, branches: Mapping[str, str], synced: Synced
) -> Moves:
    repo = remote.repo
    moves, due = {notes.REF: repo.objects.ref(notes.REF)}, synced.due | pending_refs(repo)
    moves |= {f"refs/heads/{name}": commit for name, commit in branches.items()}
    for state in read_logs(repo, "runs", of_any_config=True):
        # From the journal, so that a commit that someone made on the local branch stays here.
        is_here = state.start and repo.objects.exists(state.incumbent)
        if is_here and _should_push(remote, state, progress, due):
            moves[f"refs/heads/{state.branch}"] = state.incumbent
    # Read last, so that it has all that a live run has decided meanwhile.
    moves[journal.REF] = repo.objects.ref(journal.REF)
    known = {ref: commit for ref, commit in moves.items() if commit}
    moves = known | {
        ref: None for ref in _remote_branches_at(remote, _discarded_tips) if ref not in known
    }
    if remote.with_traces:
        traced = {*repo.objects.refs_under(TRACES), *remote.refs_under(TRACES)}
        moves |= {ref: repo.objects.ref(ref) for ref in sorted(traced)}
    changed = (ref for ref, commit in moves.items() if commit != remote.theirs(ref))
    return {ref: moves[ref] for ref in changed if ref not in synced.refused}


def _remote_branches_at(remote: Remote, tips_of: Callable[[RunState], set[str]]) -> list[str]:
    """The remote's evolution branches that point at one of the commits in `tips_of(run)`."""
    names = run_names(remote.repo, of_any_config=True)
    states = (RunLog(remote.repo, name).state for name in names)
    return [ref for s in states if remote.theirs(ref := f"refs/heads/{s.branch}") in tips_of(s)]


def _discarded_tips(state: RunState) -> set[str]:
    return state.discarded_tips - {*state.tips}


def _obsolete_tips(state: RunState) -> set[str]:
    """The tips from which the branch cannot move forward, since it was discarded or rebuilt."""
    return _discarded_tips(state) | state.abandoned


def _should_push(remote: Remote, state: RunState, progress: Progress, due: set[str]) -> bool:
    repo, theirs = remote.repo, remote.theirs(ref := f"refs/heads/{state.branch}")
    if theirs is None:
        # One that was deleted there, as after a merge, stays so until the run has moved on.
        if ref in due or not (known := remote.theirs(journal.REF)):
            return True
        if RunLog(repo, state.name, tip=known).state.incumbent != state.incumbent:
            return True
        return not repo.is_ancestor(state.incumbent, known)  # then it was held back
    if not is_changed_by_people(repo, state, theirs):
        return True
    progress.warn(
        f"Someone has changed {state.branch} on {remote.name}, so it is not pushed. "
        f"`git evolve run{state.flags} --remote {remote.name}` takes that change in."
    )
    return False


def is_changed_by_people(repo: Repository, state: RunState, theirs: str) -> bool:
    """Whether the remote's evolution branch has gained commits, or lost some that it was given."""
    if theirs in _obsolete_tips(state):
        return False
    if not repo.is_ancestor(theirs, state.incumbent):
        return True
    return state.last_offered is not None and not repo.is_ancestor(state.last_offered, theirs)
