"""Which merge of two versions of a file may be used, if any."""

import re
from collections import Counter
from collections.abc import Iterator

from git_evolve.diffs.line_merge import merge_lines
from git_evolve.diffs.syntax import is_sound_merge


def merge_file(
    path: str, base: bytes, ours: bytes, theirs: bytes, by_git: bytes | None = None
) -> bytes | None:
    """None on a conflict. `by_git` is git's own merge, if it found one, which is preferred."""
    for merged in _attempts(base, ours, theirs, by_git):
        if merged is not None and (
            merged in (ours, theirs) or is_sound_merge(path, merged, (ours, theirs))
        ):
            return merged
    return None


def restores_a_line(base: bytes, ours: bytes, theirs: bytes, merged: bytes) -> bool:
    """Whether `merged` has a line that one side deleted, and the other only moved."""
    before, first, second, after = map(worded_lines, (base, ours, theirs, merged))
    deleted = (line for line in before if not (first[line] and second[line]))
    return any(after[line] and first[line] + second[line] <= before[line] for line in deleted)


def worded_lines(content: bytes | None) -> Counter[bytes]:
    """Without indentation, and without blank lines and brackets, which any two versions share."""
    lines = (content or b"").splitlines()
    return Counter(line.strip() for line in lines if re.search(rb"[\w\x80-\xff]", line))


def _attempts(
    base: bytes, ours: bytes, theirs: bytes, by_git: bytes | None
) -> Iterator[bytes | None]:
    yield by_git
    yield merge_lines(base, ours, theirs)
    # If ours ends a file with a new section, a key that theirs adds there must go before it.
    yield merge_lines(base, theirs, ours)
