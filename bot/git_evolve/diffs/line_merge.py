"""A three-way merge in which only changes to the very same lines conflict.

Git also refuses changes that merely touch, and edits that each add a line to the end of one prompt
always do. What is merged here is measured before it is trusted.
"""

from difflib import SequenceMatcher

Hunk = tuple[int, int, list[bytes]]
"""The lines from the first number up to the second are replaced by these."""


def merge_lines(base: bytes, ours: bytes, theirs: bytes) -> bytes | None:
    """None on a conflict. Where both add lines at one place, ours come first.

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
