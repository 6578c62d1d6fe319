"""Deriving branches and notes from the journal. Doing so again repairs them after a crash."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from git_evolve import events
from git_evolve.store.git import refs
from git_evolve.store.git.repository import Repository
from git_evolve.store.state import notes
from git_evolve.store.state.candidate import Candidate
from git_evolve.store.state.run_log import RunLog
from git_evolve.store.state.run_state import RunState

_CHANGE_A_CANDIDATE = events.Judged | events.Reverted | events.Reapplied


def branch_of(run: str, candidate: Candidate) -> str:
    text = " ".join(edit.hypothesis for edit in candidate.edits)
    words = re.findall(r"[a-z0-9]{1,20}", unicodedata.normalize("NFKD", text).lower())
    return f"{refs.CANDIDATES}{run}/{candidate.number}-{'-'.join(words[:5]) or 'edit'}"


def record(log: RunLog, new: Sequence[events.Event], *, is_new: bool = True) -> None:
    """Journals the events, and then updates the branches and notes that they affect."""
    log.record(*new)
    concerned = (e.candidate for e in new if isinstance(e, _CHANGE_A_CANDIDATE))
    publish(log, [log.state.slots[number] for number in concerned], new=is_new)


def publish(log: RunLog, candidates: Iterable[Candidate], *, new: bool = False) -> None:
    """Updates the evolution branch, and these candidates' branches and notes, from the journal.

    With `new`, a candidate's missing branch is created even if its round has ended.
    """
    repo, state = log.repo, log.state
    if state.discarded:
        _clear_discarded(repo, state)
    if not state.start:
        return
    described: dict[str, dict[str, object]] = {}
    for candidate in candidates:
        if candidate.commit and candidate.verdict:
            spend = state.candidate_spend[candidate.number]
            tips = [*candidate.former_commits, candidate.commit]
            described |= dict.fromkeys(tips, notes.describe(candidate, spend))
            branch = branch_of(log.name, candidate)
            at = repo.objects.ref(ref := f"refs/heads/{branch}")
            # A branch of a finished round that someone deleted stays deleted.
            is_missing = not at and (
                new or candidate.round == state.round or candidate.number == state.newest
            )
            is_behind = at in tips[:-1] and branch not in refs.checked_out(repo)
            if (is_missing or is_behind) and repo.objects.exists(candidate.commit):
                refs.swap(repo, ref, candidate.commit, at)
    described |= {merge: described[of] for merge, of in state.merges.items() if of in described}
    notes.write(repo, described)
    if repo.objects.exists(state.incumbent):  # or the clone that made it has held it back
        _clear_abandoned(repo, state)
        refs.fast_forward(repo, state.branch, state.incumbent)


def _clear_abandoned(repo: Repository, state: RunState) -> None:
    """Deletes the evolution branch if another clone has rebuilt it, so that it can move."""
    if (tip := repo.objects.ref(ref := f"refs/heads/{state.branch}")) in state.abandoned:
        refs.refuse_if_checked_out(repo, state.branch)
        refs.delete(repo, ref, tip)


def _clear_discarded(repo: Repository, state: RunState) -> None:
    """Frees the branch names of discarded runs. The journal keeps their commits."""
    tip = repo.objects.ref(ref := f"refs/heads/{state.branch}")
    if tip is None or tip in state.tips or tip not in state.discarded_tips:
        return
    refs.refuse_if_checked_out(repo, state.branch)
    in_use = refs.checked_out(repo)
    for old in state.discarded:
        for candidate in old.candidates:
            if candidate.commit and (branch := branch_of(state.name, candidate)) not in in_use:
                refs.delete(repo, f"refs/heads/{branch}", candidate.commit)
        if tip in old.tips and old.incumbent != old.start:
            last = next(filter(repo.objects.exists, reversed(old.tips)))
            refs.swap(repo, f"refs/heads/{old.branch}", last, None)
    refs.delete(repo, ref, tip)
