"""The critic's rules that need only the diff: scope, size and secrets."""

from collections.abc import Container, Iterator, Sequence
from pathlib import PurePosixPath

from git_evolve.records import FileChange, Finding, digest
from git_evolve.redaction import holds_secret, redact_secrets

_LONGEST_DIFF = 400_000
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
    if (size := sum(len(change.patch) for change in changes)) > _LONGEST_DIFF:
        message = f"the diff has {size:,} characters, and the critic reads {_LONGEST_DIFF:,}"
        yield Finding("size", None, None, message)


def check_secrets(changes: Sequence[FileChange]) -> Iterator[Finding]:
    message = "holds a key or token; read it from the environment instead"
    for change in changes:
        unnumbered = [change.path if change.is_new else "", change.data.decode(errors="replace")]
        for line, text in (*((None, text) for text in unnumbered), *change.added):
            if holds_secret(text):
                yield Finding("secret", redact_secrets(change.path), line, message)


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
