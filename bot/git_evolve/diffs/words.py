"""Text as the critic compares it: words without case, accents, escapes or punctuation."""

import html
import re
import unicodedata
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import accumulate
from typing import Any, NamedTuple

Words = tuple[str, ...]

# Scripts without spaces between words are taken a character at a time.
_WORD = re.compile(
    r"([\u3040-\u9fff]|\d{1,3}(?:[,_]\d{3})+(?:\.\d+)?(?!\d)|\d+\.\d+|[^\W_\u3040-\u9fff]+)"
)
_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})|\\x([0-9a-fA-F]{2})|%(2[0-9A-F])|\\[ntrbs]")
_NUMBERS = "zero one two three four five six seven eight nine ten eleven twelve"
_DIGITS = {word: str(number) for number, word in enumerate(_NUMBERS.split())}
_BREAK = "\0"
SENTENCE_END = re.compile(r"[.?!\u3002]\s|[?!\u3002]")
FIRST_PERSON = frozenset({"i", "my", "me", "we", "our"})

STOP_WORDS = frozenset(
    """a about after again all also am an and any are aren as at be because been before being both
    but by can cannot could couldn d did didn do does doesn doing don each for from had has hasn
    have haven having he her here him his how i if in into is isn it its just ll m many me more
    much my no nor not now of off on only or other our out over own please re s same she should so
    some still such t than that the their them then there these they this those through to too
    until up us ve very was wasn we were what when where which while who why will with won would
    yet you your""".split()  # noqa: SIM905
)


def split(text: str) -> list[str]:
    """Splits text into gaps and words by turns, with escapes and accents undone."""
    text = _ESCAPE.sub(_unescape, html.unescape(text))
    if not text.isascii():
        decomposed = unicodedata.normalize("NFKD", text)
        text = "".join(c for c in decomposed if unicodedata.category(c) not in ("Mn", "Cf"))
    return _WORD.split(text)


def words(text: str) -> Words:
    return tuple(map(plain, split(text)[1::2]))


@lru_cache(1 << 17)
def plain(token: str) -> str:
    return token.casefold().replace(",", "").replace("_", "")


@lru_cache(1 << 17)
def term(word: str) -> str:
    """A word's stem: `ducks` is `duck`, and `three` is `3`."""
    if word in STOP_WORDS or not word.isalpha():
        return word
    return _DIGITS.get(word) or re.sub(r"(?<=\w{3})(?:ing|ed|es|(?<!s)s|e)$", "", word)


def strings(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings(item)
    elif value is not None and not isinstance(value, bool):
        yield str(value)


def ngrams(sequence: Sequence[str], size: int) -> Iterator[Words]:
    return zip(*(sequence[start:] for start in range(size)), strict=False)


def squash(sequence: Iterable[str]) -> tuple[str, list[int]]:
    """The words with nothing between them, and where each starts, followed by the total length."""
    parts = [word.replace(".", "") for word in sequence]
    return "".join(parts), list(accumulate(map(len, parts), initial=0))


class Line(NamedTuple):
    """One line of text to search for leaks, with the place to report if one is found."""

    path: str
    number: int | None
    text: str


class Stream:
    """The words of a diff in one row, so that wrapping hides nothing."""

    def __init__(self, passages: Iterable[Sequence[Line]]) -> None:
        """Joins the passages, with a break between them that no match can cross."""
        self.tokens: list[str] = []
        self.lines: list[Line] = []
        """The line of each word."""
        self.gaps: list[str] = []
        """What stands before each word."""
        for passage in filter(None, passages):
            gap = _BREAK
            for line in passage:
                parts = split(line.text)
                parts[0] = gap + parts[0]
                self.tokens += parts[1::2]
                self.gaps += parts[:-1:2]
                self.lines += [line] * (len(parts) // 2)
                gap = f"{parts[-1]}\n"
            self.tokens.append(_BREAK)
            self.gaps.append(gap + _BREAK)
            self.lines.append(passage[-1])
        self.words = tuple(map(plain, self.tokens))
        self.terms = tuple(map(term, self.words))
        self._ends = [at for at, word in enumerate(self.words) if word == _BREAK]

    @cached_property
    def positions(self) -> dict[str, list[int]]:
        """The positions of each term."""
        found = defaultdict(list)
        for position, name in enumerate(self.terms):
            found[name].append(position)
        return dict(found)

    def find(self, phrases: Collection[Words]) -> Iterator[tuple[Words, range]]:
        lengths, openings = {len(p) for p in phrases}, {p[0] for p in phrases if p}
        for start, word in enumerate(self.words):
            for length in lengths if word in openings else ():
                if (phrase := self.words[start : start + length]) in phrases:
                    yield phrase, range(start, start + len(phrase))

    def around(self, position: int, reach: int) -> range:
        """The positions within reach, as far as its passage goes."""
        passage = bisect_left(self._ends, position)
        start = self._ends[passage - 1] + 1 if passage else 0
        return range(max(position - reach, start), min(position + reach + 1, self._ends[passage]))


@dataclass(frozen=True)
class Hit:
    """A match between some words of a diff and one task."""

    task: int
    """The task's index in the corpus."""
    what: str
    positions: Sequence[int]
    """The positions of the matching words in the stream, in order."""
    is_exact: bool = False


def _unescape(found: re.Match[str]) -> str:
    return chr(int(found[found.lastindex], 16)) if found.lastindex else " "
