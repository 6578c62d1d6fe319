"""What the kinds of file with inline prompts have in common."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple, Protocol


class Part(NamedTuple):
    """One stretch of a file that may be edited."""

    name: str
    """Finds the same part in another version of the file."""
    start: int
    end: int


class Dialect(Protocol):
    """Finds the editable parts of one kind of file. Raises ValueError for one it cannot read."""

    def parts(self, text: str) -> list[Part]:
        """In the order of the file."""

    def excerpt(self, text: str) -> str:
        """A file of the same kind, with those parts and nothing else."""

    def graft(self, onto: str, other: str) -> str:
        """`onto`, with the parts that `other`, a version of it or an excerpt, has too."""


def spliced(text: str, parts: Iterable[Part], new: Mapping[str, str]) -> str:
    for name, start, end in sorted(parts, key=lambda part: -part.start):
        text = text[:start] + new.get(name, text[start:end]) + text[end:]
    return text


def rest_of(dialect: Dialect, text: str) -> str:
    """All that may not be edited. A long text brings its own brackets, which do not count."""
    parts = dialect.parts(text)
    pieces = spliced(text, parts, {part.name: f"\0{part.name}\0" for part in parts}).split("\0")
    return "\0".join(piece.lstrip(") \r\n").rstrip("( \r\n") for piece in pieces)
