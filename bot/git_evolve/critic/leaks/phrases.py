"""A task's short sentences in a diff.

A few everyday words in a row prove nothing inside other text. They do when they stand alone, as a
sentence, a line or a string literal, and little else stands with them.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import combinations, pairwise
from typing import NamedTuple

from git_evolve.critic.leaks.corpus import RARE, Corpus, Text
from git_evolve.diffs.words import SENTENCE_END, VOICE, Hit, Stream, Words, split, term

_QUOTE = re.compile(r"""["`\[\]{}=|#>\0]|:\s|\s'|'[\s,)]|[(.?!]'""")
_LINE_END = re.compile(r"\n")
_SHORTEST, _LONGEST = 4, 40
_RAREST = 4
_KEPT_WORDS, _KEPT_WEIGHT, _ALL_WEIGHT, _LEAST_WEIGHT = 0.45, 0.5, 0.85, 5
_COMMON_WORDS, _LIKENESS, _LIKE_SHARE = 5, 0.6, 0.4
_IN_ANY_ORDER = 10
_ASKING = frozenset("what when where which who why how is are can do does will".split())  # noqa: SIM905


class _Sentence(NamedTuple):
    """One of a text, or all of that text."""

    text: Text
    words: Words
    terms: Words


class Phrases:
    """Finds a task's short sentences in a diff."""

    def __init__(self, corpus: Corpus) -> None:
        self._corpus = corpus
        self._sentences = [
            _Sentence(text, text.words[part], text.terms[part])
            for text in corpus.texts
            for part in _parts(text)
        ]
        self._holders: dict[str, set[int]] = defaultdict(set)
        for number, sentence in enumerate(self._sentences):
            for name in filter(corpus.weights.get, sentence.terms):
                self._holders[name].add(number)

    def search(self, stream: Stream) -> Iterator[Hit]:
        units = _units(stream)
        for words, spans in units.items():
            if _SHORTEST <= len(words) <= _LONGEST:
                ending = "".join(stream.gaps[span.stop][:1] for span in spans)
                for text, what in self._sources(words, ending).items():
                    yield from (text.hit(what, span) for span in spans)
        yield from self._tiled(stream, units)

    def _sources(self, words: Words, ending: str) -> dict[Text, str]:
        """None if many tasks are as close to it."""
        terms = tuple(map(term, words))
        # The description of a class has the words of its tasks, but neither asks nor says `I`.
        counts, is_said = Counter(terms), "?" in ending or not VOICE.isdisjoint(words)
        holders = sorted((self._holders[n] for n in counts if n in self._holders), key=len)
        if not holders:
            return {}

        def among(numbers: set[int]) -> Iterator[_Sentence]:
            sentences = map(self._sentences.__getitem__, sorted(numbers))
            return (
                sentence for sentence in sentences if is_said or sentence.words[0] not in _ASKING
            )

        is_known = counts.keys() <= self._corpus.weights.keys()
        could_be = is_known and self._weigh(counts) >= _LEAST_WEIGHT
        with_all = among(holders[0].intersection(*holders[1:]) if could_be else set())
        found = {s.text: "a passage" for s in with_all if self._is_abridged(words, s.words)}
        if not found and (is_said or "." in ending):
            with_two = set[int]().union(*(a & b for a, b in combinations(holders[:_RAREST], 2)))
            close = among(with_two | (holders[0] if len(holders[0]) <= _LONGEST else set()))
            found = {s.text: "a retelling" for s in close if self._is_like(counts, s, is_said)}
        is_common = len({text.task for text in found}) > RARE
        return {} if is_common or (found and self._corpus.is_shared(words)) else found

    def _is_abridged(self, words: Words, theirs: Words) -> bool:
        remaining = iter(theirs)
        if not all(word in remaining for word in words):
            return False
        kept, whole = (self._weigh(map(term, some)) for some in (words, theirs))
        share = _KEPT_WEIGHT if len(words) >= _KEPT_WORDS * len(theirs) else _ALL_WEIGHT
        return kept >= max(share * whole, _LEAST_WEIGHT)

    def _is_like(self, counts: Counter[str], sentence: _Sentence, is_said: bool) -> bool:
        """Most words of each are in the other."""
        theirs, size = sentence.terms, counts.total()
        needed = max(_LIKENESS * (size + len(theirs)) / 2, _COMMON_WORDS)
        if size < needed or sum(map(counts.__contains__, theirs)) < needed:
            return False
        common = counts & Counter(theirs)
        enough = max(_LIKE_SHARE * self._weigh(sentence.text.terms), _LEAST_WEIGHT)
        keeps_voice = is_said or VOICE.isdisjoint(theirs)
        return common.total() >= needed and keeps_voice and self._weigh(common) >= enough

    def _weigh(self, terms: Iterable[str]) -> float:
        return sum(self._corpus.weights[name] for name in set(terms))

    def _tiled(self, stream: Stream, units: dict[Words, list[range]]) -> Iterator[Hit]:
        """All of a text, cut into pieces that may lie in any order and in different files."""
        present = set(stream.words)
        for text in self._corpus.texts:
            if text.words[0] in present and present.issuperset(text.words):
                pieces = _tiling(text.words, units)
                singles = sum(len(piece) == 1 for piece in pieces)
                if len(pieces) > 1 >= singles and not self._corpus.is_shared(text.words):
                    yield text.hit("the pieces", sorted(at for piece in pieces for at in piece))


def _parts(text: Text) -> list[slice]:
    gaps = enumerate(split(text.source)[2:-1:2], 1)
    cuts = [
        0,
        *(at for at, gap in gaps if gap != " " and SENTENCE_END.search(gap)),
        len(text.words),
    ]
    ends = {*pairwise(cuts), (0, len(text.words))}
    return [slice(start, stop) for start, stop in sorted(ends) if stop - start >= _SHORTEST]


def _units(stream: Stream) -> dict[Words, list[range]]:
    """A line end may be only a wrap, and a literal may hold several sentences: all are tried."""

    def cuts(pattern: re.Pattern[str]) -> set[int]:
        ending = {gap for gap in set(stream.gaps) if pattern.search(gap)}
        return {at for at, gap in enumerate(stream.gaps) if gap in ending}

    quotes, sentences, lines = cuts(_QUOTE), cuts(SENTENCE_END), cuts(_LINE_END)
    ways = (quotes, quotes | sentences, quotes | lines, quotes | sentences | lines)
    units: dict[Words, list[range]] = {}
    for start, stop in sorted({pair for way in ways for pair in pairwise(sorted(way))}):
        units.setdefault(stream.words[start:stop], []).append(range(start, stop))
    return units


def _tiling(words: Words, units: dict[Words, list[range]]) -> list[range]:
    """The fewest units that make up these words. Those of a short text must be in order."""
    made: dict[int, list[range]] = {0: []}
    for start in range(len(words)):
        for stop in range(start + 1, len(words) + 1) if start in made else ():
            earlier = made[start]
            after = earlier[-1].stop if earlier and len(words) < _IN_ANY_ORDER else 0
            span = next((s for s in units.get(words[start:stop], ()) if s.start >= after), None)
            if span and len(earlier) + 1 < len(made.get(stop, words)):
                made[stop] = [*earlier, span]
    return made.get(len(words), [])
