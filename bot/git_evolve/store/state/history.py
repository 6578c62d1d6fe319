"""Queries on what was judged: a run's edits with their outcomes, and candidates by name."""

from collections import Counter, defaultdict

from git_evolve.errors import ConfigError
from git_evolve.events import AUDIT_ROUND, Reviewed
from git_evolve.records import Edit, PastEdit, Verdict
from git_evolve.store.git.repository import Repository
from git_evolve.store.state.candidate import Candidate
from git_evolve.store.state.run_state import RunState


def history(state: RunState) -> list[PastEdit]:
    aims = {index: batch.pattern for index, batch in state.batches.items()}
    stacked = state.leaders
    undoing = {c.reverted.undo for c in state.withdrawn if c.reverted}
    return [
        PastEdit(
            c.round,
            c.number,
            c.parent,
            edit,
            v.outcome,
            v.explanation,
            (v if v.rule in ("harm_check", "reverted") else c.trial_verdict or v).comparison,
            aims.get(c.round),
            c in stacked,
        )
        for c in state.slots.values()
        if (c.verdict or c.reverted) and c.round != AUDIT_ROUND and c.number not in undoing
        for edit in c.edits
        if (v := _verdict(c, edit))
    ]


def tasks_in_mixes(state: RunState) -> dict[int, Counter[str]]:
    """Counts, by candidate and task, the trials of mixes that included the candidate."""
    counts: dict[int, Counter[str]] = defaultdict(Counter)
    for mixed in state.mixes:
        for number in mixed.candidates:
            counts[number].update(mixed.tasks)
    return counts


def _verdict(candidate: Candidate, edit: Edit) -> Verdict | None:
    if candidate.reverted is None or edit not in candidate.reverted_edits:
        return candidate.verdict
    reason = f"a person reverted it, so do not propose it again. {candidate.reverted.reason}"
    return Verdict("rejected", reason.strip(), "reverted")


def as_number(given: str) -> int | None:
    """Reads a candidate's number. Seven digits or more may be a commit, and give None."""
    return int(given) if given.isdecimal() and len(given) < 7 else None


def find_candidate(repo: Repository, state: RunState, given: str) -> Candidate:
    """Finds a candidate by its number (`7` or `main/7`), its branch or one of its commits."""
    number = as_number(given.removeprefix(f"{state.name}/"))
    found = owner_of(state, repo.resolve(given)) if number is None else state.slots.get(number)
    if found is None or found.verdict is None:
        raise ConfigError(
            f"'{given}' is no candidate of the run '{state.name}', exactly as the bot made it. "
            "`git evolve log` lists them; `git evolve review` judges a branch of your own."
        )
    return found


def owner_of(state: RunState, commit: str) -> Candidate | None:
    commit = state.merges.get(commit, commit)
    owners = (
        c
        for c in state.candidates
        if commit in (c.commit, *c.former_commits, *(edit.commit for edit in c.edits))
    )
    return next(owners, None)


def patterns_of(state: RunState, candidate: Candidate) -> list[str]:
    """Returns the failure patterns that a candidate's edits were aimed at or tried on."""
    first = state.versions(candidate)[0]
    batch = None if first.origin else state.batches.get(first.round)
    named = filter(None, (batch.pattern if batch else None, *state.met.get(first.number, ())))
    return list(dict.fromkeys(state.registry.resolve(pattern).id for pattern in named))


def last_audit(state: RunState, candidate: Candidate, edit: Edit) -> Candidate | None:
    """The last removal of this edit that `audit` measured. Edits of one file go together."""
    removals = (
        removal
        for removal in reversed(state.by_round.get(AUDIT_ROUND, ()))
        if removal.origin == candidate.number and removal.comparison
    )
    matching = (r for r in removals if any(set(e.files) & set(edit.files) for e in r.edits))
    return next(matching, None)


def versions_of(repo: Repository, review: Reviewed) -> tuple[str, str] | None:
    """Commits with the harness before and after: the branch's own, or else their copies."""
    objects = repo.objects
    if objects.exists(review.base) and objects.exists(review.commit):
        return review.base, review.commit
    return (objects.parents_of(review.kept)[0], review.kept) if review.kept else None
