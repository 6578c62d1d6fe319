"""Cutting a diff into parts that a model can read with care. No character is left out."""

import re
from collections.abc import Iterator, Sequence

from git_evolve.records import FileChange


def split_diff(changes: Sequence[FileChange], size: int) -> list[str]:
    """A file stays in one part if it fits. Parts have `size` characters at most, and a heading."""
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
