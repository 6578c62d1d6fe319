"""Whether a person's file has their own version of the lines that an edit adds."""

import re

from git_evolve.diffs.file_merge import worded_lines

_SENTENCE = re.compile(rb"(?:[-*>]|\d+[.)])?\s*[\"']?[A-Z][a-z']*,?(?: \S+){2,}")
_SHARED_WORDS = 0.6
"""A sentence of three words in which one is replaced still shares more than this."""


def has_own_version(before: bytes | None, edited: bytes | None, theirs: bytes | None) -> bool:
    """True if `theirs` adds all of the edit's lines, only some of them, or a similar sentence."""
    old = worded_lines(before)
    by_edit, by_person = (set(worded_lines(version) - old) for version in (edited, theirs))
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
