"""Novelty: credit for a structural component that no winning edit has touched (RRSI's nu)."""

import re
from collections.abc import Mapping, Sequence

from git_evolve.config.paths import PathSet, is_prose
from git_evolve.records import Edit, FileChange

_NAMES = {
    "client_tool": {"tool", "tools"},
    "skill": {"skill", "skills"},
    "memory": {"memory", "memories"},
    "subagent": {"subagent", "subagents"},
}
_DEFINITION = re.compile(
    r"\s*(?:@|(?:(?:export|pub|async)\s+)*(?:def|class|function|func|fn)\s+)([\w.]+)"
)


def is_borne_out(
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
        (name for name in _NAMES if is_borne_out(Edit(name, "", paths), changes, homes)), None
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
