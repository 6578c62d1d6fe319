"""How much one candidate may change, and whether a diff keeps to that."""

import math
from collections.abc import Sequence

from git_evolve.config.policy import EditBudget
from git_evolve.records import Edit, FileChange, Finding


def max_edits(round_index: int, rounds: int | None, budget: EditBudget) -> int:
    """RRSI's b_t = ceil(b_min + (b_max - b_min)(1 + cos(pi t / T)) / 2), with t from 0.

    Past round T the budget stays at b_min.
    """
    if not budget.anneal or rounds is None:
        return budget.max
    horizon = max(rounds - 1, 1) if budget.reach_min else rounds
    share = (1 + math.cos(math.pi * min(round_index / horizon, 1))) / 2
    # Without the rounding, 2.0000000000000004 would allow three edits.
    return math.ceil(round(budget.min + (budget.max - budget.min) * share, 9))


def check_declared(
    edits: Sequence[Edit], changes: Sequence[FileChange], limit: int
) -> list[Finding]:
    declared = {path for edit in edits for path in edit.files}
    findings = [
        Finding("scope", change.path, None, "belongs to no declared edit; declare it or restore it")
        for change in changes
        if change.path not in declared
    ]
    if len(edits) > limit:
        message = f"makes {len(edits)} edits, and this round allows {limit}"
        findings.append(Finding("size", None, None, message))
    return findings


def check_size(changes: Sequence[FileChange], limit: int) -> list[Finding]:
    lines = sum(len(change.added) + change.removed for change in changes)
    if lines > limit:
        return [Finding("size", None, None, f"changes {lines} lines, and the cap is {limit}")]
    return []


def group_by_file(edits: Sequence[Edit]) -> list[list[Edit]]:
    """Groups the edits that share a file, even indirectly: they cannot be committed apart."""
    groups: list[list[Edit]] = []
    for edit in edits:
        linked = [g for g in groups if any(set(edit.files) & set(other.files) for other in g)]
        groups = [group for group in groups if group not in linked]
        groups.append([*(other for group in linked for other in group), edit])
    return groups
