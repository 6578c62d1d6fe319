"""Which lines of a file hold a secret."""

import re
from collections.abc import Iterable, Iterator, Sequence

from git_evolve.records import FileChange, Finding
from git_evolve.redaction import holds_secret, redact_secrets

_OF_SETTINGS = re.compile(
    r"(?:^|/)(?:[\w.-]*\.env|\.env\.(?!example$|sample$|template$|dist$)[\w.-]+|\.envrc|\.npmrc"
    r"|\.pypirc|\.git-credentials|(?:credentials|secrets?)(?:\.(?:json|ya?ml|toml|ini))?)$"
)
"""In these files a name such as `PASSWORD` is proof enough. In code it is not."""


def check_secrets(changes: Sequence[FileChange]) -> Iterator[Finding]:
    message = "holds a key or token; read it from the environment instead"
    for change in changes:
        unnumbered = [change.path if change.is_new else "", change.data.decode(errors="replace")]
        lines = (*((None, text) for text in unnumbered), *change.added)
        for number, _ in _with_secrets(change.path, lines):
            yield Finding("secret", redact_secrets(change.path), number, message)


def secret_lines(path: str, content: bytes) -> dict[str, int | None]:
    """Maps each line of a file that holds a secret to its number."""
    lines = list(enumerate(content.decode(errors="replace").split("\n"), 1))
    return {text.strip(): number for number, text in _with_secrets(path, lines)}


def _with_secrets(
    path: str, lines: Sequence[tuple[int | None, str]]
) -> Iterable[tuple[int | None, str]]:
    by_name = bool(_OF_SETTINGS.search(path))
    # Few files have any, and one search of the whole is far quicker than one of each line.
    if not holds_secret("\n".join(text for _, text in lines), by_name=by_name):
        return ()
    return (line for line in lines if holds_secret(line[1], by_name=by_name))
