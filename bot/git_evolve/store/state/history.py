"""A run's edits with what became of them, as proposers and the rules of RRSI read them."""

from collections import Counter, defaultdict

from git_evolve.events import AUDIT_ROUND
from git_evolve.records import Edit, PastEdit, Verdict
from git_evolve.store.state.candidate import Candidate
from git_evolve.store.state.run_state import RunState


def history(state: RunState) -> list[PastEdit]:
    aims = {index: batch.pattern for index, batch in state.batches.items()}
    stacked = state.stack if state.is_by_proof else []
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
    """By candidate and task, how many trials of mixes have had it switched on."""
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
