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
    """A module that finds the editable parts of one kind of file, or else raises ValueError."""

    def parts(self, text: str) -> list[Part]:
        """Returns the parts in the order of the file."""

    def excerpt(self, text: str) -> str:
        """A file of the same kind, with those parts and nothing else."""

    def graft(self, onto: str, other: str) -> str:
        """`onto`, with the parts that `other`, a version of it or an excerpt, has too."""


def spliced(text: str, parts: Iterable[Part], new: Mapping[str, str]) -> str:
    for name, start, end in sorted(parts, key=lambda part: -part.start):
        text = text[:start] + new.get(name, text[start:end]) + text[end:]
    return text
