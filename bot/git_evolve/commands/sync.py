"""`sync`: exchange the journal, the notes and the evolution branches with a remote."""

import random
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from git_evolve.config.safety import Retention
from git_evolve.config.schema import read_config
from git_evolve.errors import EvolveError, GitError, OutageError
from git_evolve.progress import Progress
from git_evolve.redaction import redact
from git_evolve.store import journal
from git_evolve.store.git import refs
from git_evolve.store.git.refs import TRACES
from git_evolve.store.git.remote import Remote
from git_evolve.store.journal import traces
from git_evolve.store.journal.results import expire_traces
from git_evolve.store.state import notes, publishing, reviewed
from git_evolve.store.state.merging import Merged, merge_journal, merge_notes
from git_evolve.store.state.outgoing import refuse_secrets
from git_evolve.store.state.run_log import RunLog, commit_leftovers, read_logs, run_names
from git_evolve.store.state.run_state import RunState

_ATTEMPTS, _ATTEMPTS_WITHOUT_NEWS = 20, 3


class OvertakenError(Exception):
    """Another clone has carried on the run that this process is playing."""


@dataclass
class Synced:
    """What an exchange with a remote fetched, set aside and pushed, for telling the user."""

    moved: set[str] = field(default_factory=set)
    set_aside: set[str] = field(default_factory=set)
    pushed: list[str] = field(default_factory=list)


def sync(
    remote: Remote,
    progress: Progress,
    *,
    push: bool = True,
    own: str | None = None,
    branches: Mapping[str, str] | None = None,
) -> Synced:
    """`branches` are pushed as well. Raises OvertakenError if the run named `own` has moved."""
    synced, failures, seen = Synced(), 0, None
    commit_leftovers(remote.repo)
    for _ in range(_ATTEMPTS):
        remote.fetch()
        merged = _take_in(remote, progress, own)
        if own in merged.moved:
            raise OvertakenError
        synced.moved |= merged.moved
        synced.set_aside |= merged.overtaken.keys()
        if not push or not (moves := _outgoing(remote, progress, branches or {})):
            return synced
        refuse_secrets(remote, filter(None, moves.values()))
        try:
            replaced = [ref for ref in moves if ref.startswith(TRACES)]
            remote.push(moves, forced=[*replaced, *_of_discarded_runs(remote)])
        except GitError as error:
            theirs = [remote.theirs(ref) for ref in moves]
            failures, seen, cause = failures + 1 if theirs == seen else 1, theirs, error
            if failures == _ATTEMPTS_WITHOUT_NEWS:
                break
            time.sleep(random.uniform(0, 0.5))
        else:
            synced.pushed = list(moves)
            return synced
    raise OutageError(
        f"{redact(str(cause))}\nNothing is lost here; `git evolve sync` tries again. In GitHub "
        "Actions, the job needs `contents: write`, and no ruleset may keep it from evolve/*."
    )


def _take_in(remote: Remote, progress: Progress, own: str | None) -> Merged:
    repo = remote.repo
    merged = merge_journal(repo, remote.theirs(journal.REF), own)
    merge_notes(repo, remote.theirs(notes.REF))
    for name in sorted(merged.moved):
        log = RunLog(repo, name)
        if before := merged.overtaken.get(name):
            progress.warn(
                f"Another clone carried on the run '{name}' first, so what was decided here since "
                "is set aside. Its trials and spend are kept. Repeat any `approve` or `revert`."
            )
            _withdraw_branches(log, before)
        waiting = (*log.state.stack[-1:], *log.state.held)
        notes.write(repo, {c.commit: notes.describe_set_aside(c) for c in log.state.set_aside})
        try:
            publishing.publish(log, log.state.candidates)
            publishing.publish(log, waiting, new=True)
        except GitError as error:
            progress.warn(str(error))
    if remote.with_traces:
        _take_in_traces(remote)
    return merged


def _withdraw_branches(log: RunLog, before: RunState) -> None:
    """They were never pushed, since a push is all or nothing."""
    repo, standing = log.repo, {candidate.commit for candidate in log.state.candidates}
    for candidate in before.candidates:
        if candidate.commit and candidate.commit not in standing:
            refs.delete(
                repo, f"refs/heads/{publishing.branch_of(log.name, candidate)}", candidate.commit
            )
    tip = repo.objects.ref(ref := f"refs/heads/{before.branch}")
    if tip in before.tips and log.state.start and before.branch not in refs.checked_out(repo):
        refs.swap(repo, ref, log.state.incumbent, tip)


def _take_in_traces(remote: Remote) -> None:
    repo = remote.repo
    for ref in remote.refs_under(TRACES):
        traces.take_in(repo, ref, str(remote.theirs(ref)))
    retention = Retention()
    if content := repo.objects.read(repo.resolve("HEAD"), repo.config_file.path):
        retention = read_config(repo.config_file, content)[0].retention
    expire_traces(repo, retention.days)


def _outgoing(
    remote: Remote, progress: Progress, branches: Mapping[str, str]
) -> dict[str, str | None]:
    repo = remote.repo
    for commit in reviewed.drop_branches(repo, remote.theirs(journal.REF), remote.name):
        progress.say(
            f"The reviewed commit {commit[:7]} is not pushed with its review. "
            f"It stays here, as {reviewed.LOCAL}/{commit}."
        )
    moves = {ref: repo.objects.ref(ref) for ref in (journal.REF, notes.REF)}
    moves |= {f"refs/heads/{name}": commit for name, commit in branches.items()}
    for state in read_logs(repo, "runs", of_any_config=True):
        # From the journal, so that a commit that someone made on the local branch stays here.
        if state.start and _may_move(remote, state, progress):
            moves[f"refs/heads/{state.branch}"] = state.incumbent
    known = {ref: commit for ref, commit in moves.items() if commit}
    moves = dict.fromkeys(_of_discarded_runs(remote)) | known
    if remote.with_traces:
        traced = {*repo.objects.refs_under(TRACES), *remote.refs_under(TRACES)}
        moves |= {ref: repo.objects.ref(ref) for ref in sorted(traced)}
    return {ref: commit for ref, commit in moves.items() if commit != remote.theirs(ref)}


def _of_discarded_runs(remote: Remote) -> list[str]:
    """The remote's branches that still hold one. They are deleted, or given to the new run."""
    names = run_names(remote.repo, of_any_config=True)
    states = (RunLog(remote.repo, name).state for name in names)
    return [
        ref
        for state in states
        if remote.theirs(ref := f"refs/heads/{state.branch}")
        in state.discarded_tips - {*state.tips}
    ]


def _may_move(remote: Remote, state: RunState, progress: Progress) -> bool:
    repo, theirs = remote.repo, remote.theirs(f"refs/heads/{state.branch}")
    if theirs is None:
        # One that was deleted there, as after a merge, stays so until the run has moved on.
        known = remote.theirs(journal.REF)
        return not known or RunLog(repo, state.name, tip=known).state.incumbent != state.incumbent
    if theirs in state.discarded_tips or repo.is_ancestor(theirs, state.incumbent):
        return True
    progress.warn(
        f"{state.branch} on {remote.name} has commits that the journal lacks, and is not pushed. "
        f"`git evolve run --remote {remote.name}` takes them in."
    )
    return False


@contextmanager
def pushing(
    log: RunLog, remote: Remote | None, seconds: float, progress: Progress
) -> Iterator[None]:
    """Push what the log holds, every so many seconds, so that a lost machine costs little."""
    last = time.monotonic()

    def push() -> None:
        nonlocal last
        if remote is None or time.monotonic() - last < seconds:
            return
        log.commit()
        try:
            sync(remote, progress, own=log.name)
        except EvolveError as error:
            progress.warn(f"Progress is not pushed yet. {error}")
        last = time.monotonic()

    log.at_checkpoint = push
    try:
        yield
    finally:
        log.at_checkpoint = None
