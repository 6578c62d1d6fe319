"""Rules on a candidate's declared edits: how many it may make, and which count as novel (RRSI)."""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import PurePosixPath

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
_IDENTIFIER = re.compile(r"\w*(?:[^\W_]_[^\W_]|[a-z][A-Z])\w*")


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
    return _grouped(edits, _share_a_file)


def independent_groups(
    edits: Sequence[Edit],
    changes: Sequence[FileChange],
    before: Iterable[str],
    after: Iterable[str],
) -> list[list[Edit]]:
    """Groups the edits that need each other, given the harness's texts before and after them.

    They do if they share a file, or a name that comes or goes with them, such as a new tool's.
    """
    old, new = (set(re.findall(r"\w+", "\n".join(texts))) for texts in (before, after))
    words, names, coming_or_going = dict[str, set[str]](), dict[str, set[str]](), old ^ new
    for change in changes:
        path, added, removed = change.path, [text for _, text in change.added], change.removed_lines
        words[path] = set(re.findall(r"\w+", "\n".join([*added, *removed])))
        named = set(filter(_IDENTIFIER.fullmatch, words[path]))
        if change.is_new or change.kind == "deleted":
            named.add(PurePosixPath(path).stem)
        names[path] = (named & coming_or_going) | (_defined(path, added) ^ _defined(path, removed))

    def uses(user: Edit, other: Edit) -> bool:
        return any(words[a] & names[b] for a in user.files for b in other.files)

    return _grouped(edits, lambda a, b: _share_a_file(a, b) or uses(a, b) or uses(b, a))


def _share_a_file(first: Edit, second: Edit) -> bool:
    return not set(first.files).isdisjoint(second.files)


def _grouped(edits: Sequence[Edit], are_linked: Callable[[Edit, Edit], bool]) -> list[list[Edit]]:
    groups: list[list[Edit]] = []
    for edit in edits:
        linked = [group for group in groups if any(are_linked(edit, other) for other in group)]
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
            shown = any(names & _words(n) for n in (change.path, *_defined(change.path, lines)))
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


def _defined(path: str, lines: Sequence[str]) -> set[str]:
    if is_prose(path):
        return set()
    return {found[1] for line in lines if (found := _DEFINITION.match(line))}


def _words(name: str) -> set[str]:
    joined = re.sub(r"(?i)sub[_-]?agent", "Subagent", name)
    return {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", joined)}
