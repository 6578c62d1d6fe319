"""What the critic does with a diff alone: check its scope and size, compare it, and split it."""

import re
from collections.abc import Container, Iterator, Sequence
from itertools import pairwise
from pathlib import PurePosixPath

from git_evolve.records import FileChange, Finding, digest

LONGEST_DIFF = 400_000
_GIT_FILES = (".gitattributes", ".gitmodules")

_SAME = 0.8
_Pairs = set[tuple[str, str]]


def check_scope(changes: Sequence[FileChange], harness: Container[str]) -> Iterator[Finding]:
    for change in changes:
        if change.path not in harness:
            yield Finding("scope", change.path, None, "is outside the harness")
        elif change.kind in ("symlink", "submodule"):
            message = f"is a {change.kind}, which can lead outside the harness"
            yield Finding("scope", change.path, None, message)
        elif PurePosixPath(change.path).name in _GIT_FILES:
            yield Finding("scope", change.path, None, "changes how git checks files out")


def check_readable(changes: Sequence[FileChange]) -> Iterator[Finding]:
    """Refuses binary files and oversized diffs, so that nothing passes unread."""
    for change in changes:
        if change.kind == "binary":
            yield Finding("review", change.path, None, "is binary, so the critic cannot read it")
    if (size := sum(len(change.patch) for change in changes)) > LONGEST_DIFF:
        message = f"the diff has {size:,} characters, and the critic reads {LONGEST_DIFF:,}"
        yield Finding("size", None, None, message)


def is_oversized(changes: Sequence[FileChange]) -> bool:
    """Whether it adds more than the critic reads."""
    sizes = (len(c.data) + sum(len(text) + 1 for _, text in c.added) for c in changes)
    return sum(sizes) > LONGEST_DIFF


def name_finding(finding: Finding, changes: Sequence[FileChange]) -> Finding:
    """Gives a finding the id that a waiver names: a hash of its line, or else of the diff."""
    if finding.id or not finding.repairable or finding.kind == "scope":
        return finding
    concerned = [change for change in changes if finding.path in (None, change.path)]
    text = [line.strip() for c in concerned for number, line in c.added if number == finding.line]
    whole = (
        [(c.path, c.data.hex(), c.added, c.removed_lines) for c in concerned] if not text else []
    )
    # A model or a hook words its objection anew each time.
    about = finding.message.partition("\n")[0] if finding.kind == "review" else ""
    return finding.named(digest(finding.kind, finding.path, about, text, whole))


def repeats(changes: Sequence[FileChange], earlier: Sequence[FileChange]) -> bool:
    """Whether it adds most of what `earlier` added or, failing that, removes what it removed."""
    (added, removed), (was_added, was_removed) = _word_pairs(changes), _word_pairs(earlier)
    ours, theirs = (added, was_added) if was_added else (removed, was_removed)
    return bool(theirs) and len(ours & theirs) >= _SAME * len(theirs)


def _word_pairs(changes: Sequence[FileChange]) -> tuple[_Pairs, _Pairs]:
    """Neighbouring words that only the new lines have, and those that only the old lines have."""

    def pairs(lines: Sequence[str]) -> _Pairs:
        found = re.findall(r"-?\d+\.\d+|\w+|[<>!=+*/-]+", " ".join(lines).casefold())
        return set(pairwise(found * 2 if len(found) == 1 else found))

    after = {pair for c in changes for pair in pairs([text for _, text in c.added])}
    before = {pair for change in changes for pair in pairs(change.removed_lines)}
    return after - before, before - after


def split_diff(changes: Sequence[FileChange], size: int) -> list[str]:
    """Splits a diff into parts of at most `size` characters and a heading, omitting nothing."""
    parts: list[str] = []
    for piece in (piece for change in changes for piece in _pieces(change, size)):
        if parts and len(parts[-1]) + len(piece) <= size:
            parts[-1] += piece
        else:
            parts.append(piece)
    return parts


def _pieces(change: FileChange, size: int) -> Iterator[str]:
    piece, room, number = "", size, 0
    for line in re.findall(r"[^\n]*\n|[^\n]+", change.patch):
        for start in range(0, len(line), size):
            if len(chunk := line[start : start + size]) > room:
                yield piece
                piece, room = f"({change.path} goes on, in line {number} of the new file)\n", size
            piece, room = piece + chunk, room - len(chunk)
        if hunk := re.match(r"@@ -\S+ \+(\d+)", line):
            number = int(hunk[1])
        elif line.startswith(("+", " ")):
            number += 1
    yield piece
