"""Rules on a candidate's declared edits: how many it may make, and which count as novel (RRSI)."""

import math
import re
from collections.abc import Mapping, Sequence

from git_evolve.config.paths import PathSet, is_prose
from git_evolve.config.policy import EditBudget
from git_evolve.records import Edit, FileChange, Finding

_NAMES = {
    "client_tool": {"tool", "tools"},
    "skill": {"skill", "skills"},
    "memory": {"memory", "memories"},
    "subagent": {"subagent", "subagents"},
}
_DEFINITION = re.compile(
    r"\s*(?:@|(?:(?:export|pub|async)\s+)*(?:def|class|function|func|fn)\s+)([\w.]+)"
)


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


def shows_component(
    edit: Edit, changes: Sequence[FileChange], homes: Mapping[str, Sequence[str]]
) -> bool:
    """Whether the diff shows the structural component that the edit claims.

    It must add content where the component lives, or define code named for it. A word in
    prose or in a comment earns nothing. `homes` holds the user's own paths by component.
    """
    names = _NAMES.get(edit.component)
    if names is None:
        return False
    for change in changes:
        if change.path not in edit.files:
            continue
        lines = [t for _, t in change.added if t.strip() and not t.lstrip().startswith(("#", "//"))]
        if edit.component in homes:
            shown = change.path in PathSet(homes[edit.component])
        else:
            shown = bool(names & (_words(change.path) | _defined_words(change.path, lines)))
        if lines and shown:
            return True
    return False


def structural_component(
    changes: Sequence[FileChange], homes: Mapping[str, Sequence[str]]
) -> str | None:
    """The first structural component that the diff shows, for a change that declares none."""
    paths = tuple(change.path for change in changes)
    return next(
        (name for name in _NAMES if shows_component(Edit(name, "", paths), changes, homes)), None
    )


def novelty(edits: Sequence[Edit], winners: Sequence[Edit]) -> int:
    proven = {edit.component for edit in winners if edit.structural}
    return len({edit.component for edit in edits if edit.structural} - proven)


def _defined_words(path: str, lines: Sequence[str]) -> set[str]:
    if is_prose(path):
        return set()
    return {word for line in lines if (m := _DEFINITION.match(line)) for word in _words(m[1])}


def _words(name: str) -> set[str]:
    joined = re.sub(r"(?i)sub[_-]?agent", "Subagent", name)
    return {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", joined)}
