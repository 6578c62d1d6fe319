"""Text as it reads once its escapes and colour codes are undone, with the way back."""

import re
from bisect import bisect_right
from collections.abc import Iterator

Span = tuple[int, int]

_ESC = r"(?:\x1b|\\{1,16}(?:u001[bB]|x1[bB]|033|e)|%1[bB]|\^\[)"
_ESCAPE = re.compile(
    rf"(?P<colour>{_ESC}(?:\[[0-9;:?]{{0,40}}[A-Za-z]|\(B))"
    r"|\\{1,16}(?:(?P<letter>[nrt\"'/])|(?:u00|x)(?P<code>[0-7][0-9a-fA-F]))"
    r"|%(?:25)?(?P<percent>0[9AaDd]|[23][0-9A-Fa-f]|40|[57][BbDd])"
    r"|&(?P<entity>quot|amp|lt|gt|#34|#39|#x27);"
)
_LETTERS = {"n": "\n", "r": "\r", "t": "\t"}
_ENTITIES = {"quot": '"', "#34": '"', "#39": "'", "#x27": "'", "amp": "&", "lt": "<", "gt": ">"}


class Reading:
    """One way to read a text, which knows where each of its parts stands in that text."""

    def __init__(self, source: str, escapes: list[re.Match[str]], colour: str = "") -> None:
        parts: list[str] = []
        self._starts, self._origins = [0], [0]
        size = done = 0
        for found in escapes:
            for part, end in (
                (source[done : found.start()], found.start()),
                (colour if found["colour"] else _meaning(found), found.end()),
            ):
                parts.append(part)
                size += len(part)
                self._starts.append(size)
                self._origins.append(end)
            done = found.end()
        self.text = "".join([*parts, source[done:]])

    def in_source(self, span: Span) -> Span:
        """Where a span of this reading stands in the source, without colour codes at its ends."""
        start, stop = span
        first, last = (bisect_right(self._starts, at) - 1 for at in (start, stop - 1))
        begins = self._origins[first] + start - self._starts[first]
        if self._starts[last + 1 : last + 2] == [stop]:
            return begins, self._origins[last + 1]
        return begins, self._origins[last] + stop - self._starts[last]


def readings(text: str) -> Iterator[Reading]:
    """Yields the text unescaped, with spaces for colour codes (which may end a key), and raw."""
    escapes = list(_ESCAPE.finditer(text))
    yield Reading(text, escapes)
    if any(found["colour"] for found in escapes):
        yield Reading(text, escapes, colour=" ")
    if escapes:
        yield Reading(text, [])


def _meaning(found: re.Match[str]) -> str:
    if letter := found["letter"]:
        return _LETTERS.get(letter, letter)
    if entity := found["entity"]:
        return _ENTITIES[entity]
    return chr(int(found["code"] or found["percent"], 16))
