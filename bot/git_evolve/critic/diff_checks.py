"""The critic's rules that need only the diff: scope and size."""

from collections.abc import Container, Iterator, Sequence
from pathlib import PurePosixPath

from git_evolve.records import FileChange, Finding, digest

LONGEST_DIFF = 400_000
_GIT_FILES = (".gitattributes", ".gitmodules")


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
    """Nothing passes unread."""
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
    """After the flagged line or, without one, the whole diff, so that a waiver covers no more."""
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
