"""Three-way merges of a file, in which only changes to the very same lines conflict.

Git also refuses changes that merely touch, and edits that each add a line to the end of one prompt
always do. What is merged here is measured before it is trusted.
"""

import re
from collections import Counter
from difflib import SequenceMatcher
from itertools import chain

from git_evolve.diffs.syntax import is_sound_merge

Hunk = tuple[int, int, list[bytes]]
"""The lines from the first number up to the second are replaced by these."""

_SENTENCE = re.compile(rb"(?:[-*>]|\d+[.)])?\s*[\"']?[A-Z][a-z']*,?(?: \S+){2,}")
_SHARED_WORDS = 0.6
"""A sentence of three words in which one is replaced still shares more than this."""


def merge_file(
    path: str, base: bytes, ours: bytes, theirs: bytes, by_git: bytes | None = None
) -> bytes | None:
    """Merges, or returns None on a conflict. Git's own merge, `by_git`, is tried first."""
    # If ours ends a file with a new section, a key that theirs adds there must go before it.
    by_lines = (merge_lines(base, *sides) for sides in ((ours, theirs), (theirs, ours)))
    for merged in chain([by_git], by_lines):
        if merged is not None and (
            merged in (ours, theirs) or is_sound_merge(path, merged, (ours, theirs))
        ):
            return merged
    return None


def restores_a_line(base: bytes, ours: bytes, theirs: bytes, merged: bytes) -> bool:
    """Whether `merged` has a line that one side deleted, and the other only moved."""
    before, first, second, after = map(_worded_lines, (base, ours, theirs, merged))
    deleted = (line for line in before if not (first[line] and second[line]))
    return any(after[line] and first[line] + second[line] <= before[line] for line in deleted)


def _worded_lines(content: bytes | None) -> Counter[bytes]:
    """Counts the stripped lines, except blank ones and brackets, which all versions share."""
    lines = (content or b"").splitlines()
    return Counter(line.strip() for line in lines if re.search(rb"[\w\x80-\xff]", line))


def merge_lines(base: bytes, ours: bytes, theirs: bytes) -> bytes | None:
    """Merges, or returns None on a conflict. Where both add lines at one place, ours come first.

    Lines that both sides put at one place go in once.
    """
    if b"\0" in base + ours + theirs:
        return None
    lines = _lines(base)
    own, other = _hunks(lines, ours), _hunks(lines, theirs)
    other = [hunk for hunk in other if not any(_includes(mine, hunk) for mine in own)]
    own = [hunk for hunk in own if not any(_includes(rival, hunk) for rival in other)]
    hunks = sorted([*own, *other], key=lambda hunk: hunk[:2])
    merged: list[bytes] = []
    done = 0
    for start, end, replacement in hunks:
        if start < done:
            return None
        merged += lines[done:start] + replacement
        done = end
    content = b"".join(merged + lines[done:])
    return content if ours.endswith(b"\n") or not ours else content.removesuffix(b"\n")


def _includes(whole: Hunk, part: Hunk) -> bool:
    """Whether `whole` makes the same change as `part`, and perhaps adds lines around it."""
    if whole[:2] != part[:2] or not part[2]:
        return whole == part
    return b"".join([b"\n", *part[2]]) in b"".join([b"\n", *whole[2]])


def _hunks(lines: list[bytes], changed: bytes) -> list[Hunk]:
    new = _lines(changed)
    opcodes = SequenceMatcher(None, lines, new, autojunk=False).get_opcodes()
    return [(start, end, new[a:b]) for tag, start, end, a, b in opcodes if tag != "equal"]


def _lines(content: bytes) -> list[bytes]:
    return [line + b"\n" for line in content.removesuffix(b"\n").split(b"\n")] if content else []


def has_own_version(before: bytes | None, edited: bytes | None, theirs: bytes | None) -> bool:
    """True if `theirs` adds all of the edit's lines, only some of them, or a similar sentence."""
    old = _worded_lines(before)
    by_edit, by_person = (set(_worded_lines(version) - old) for version in (edited, theirs))
    if by_edit and by_person and (by_edit <= by_person or by_person <= by_edit):
        return True
    their_sentences = _sentences(by_person)
    return any(
        2 * len(ours & other) > _SHARED_WORDS * (len(ours) + len(other))
        for ours in _sentences(by_edit)
        for other in their_sentences
    )


def _sentences(lines: set[bytes]) -> list[set[bytes]]:
    return [set(re.findall(rb"\w+", line.lower())) for line in lines if _SENTENCE.match(line)]
