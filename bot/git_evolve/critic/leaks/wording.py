"""A task's wording in a diff: quoted, abridged, retold, or scattered in pieces.

Weights are in nats (see `Corpus`). `make bench-critic` measures what the thresholds catch and cost.
"""

import re
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations, islice, pairwise
from typing import NamedTuple

from git_evolve.critic.leaks.corpus import RARE, Corpus, Text
from git_evolve.diffs.words import (
    FIRST_PERSON,
    SENTENCE_END,
    Hit,
    Stream,
    Words,
    ngrams,
    split,
    squash,
    term,
)

_CHUNK = 12
"""The length of the chunks that are indexed, so that any quotation twice as long is found."""
_SHORTEST_TEXT, _SHORTEST_PASSAGE = 4, 6
_PASSAGE_WEIGHT = 18
_ABRIDGED_WEIGHT = 22
_MAJORITY, _MAJORITY_WEIGHT = 0.7, 9
_LONGEST_GAP = 3
_SEEDS, _SEED_OWNERS = 3, 12
_RETOLD_SHARE, _RETOLD_WEIGHT = 0.6, 24
_PARTICULARS_SHARE = 0.8
_PIECE, _SCATTERED_SHARE = 3, 0.85

_QUOTE = re.compile(r"""["`\[\]{}=|#>\0]|:\s|\s'|'[\s,)]|[(.?!]'""")
_LINE_END = re.compile(r"\n")
_SHORTEST, _LONGEST = 4, 40
_RAREST = 4
_KEPT_WORDS, _KEPT_WEIGHT, _ALL_WEIGHT, _LEAST_WEIGHT = 0.45, 0.5, 0.85, 5
_COMMON_WORDS, _LIKENESS, _LIKE_SHARE = 5, 0.6, 0.4
_IN_ANY_ORDER = 10
_QUESTION_WORDS = frozenset("what when where which who why how is are can do does will".split())  # noqa: SIM905


class _Sentence(NamedTuple):
    """One sentence of a text, or all of that text."""

    text: Text
    words: Words
    terms: Words


class PassageFinder:
    """Finds a task's text in a diff, even if it is shortened, reworded or split up."""

    def __init__(self, corpus: Corpus) -> None:
        self._corpus = corpus
        self._texts = [text for text in corpus.texts if len(text.words) >= _SHORTEST_TEXT - 1]
        self._squashed = {text: squash(text.words) for text in self._texts}
        self._particulars = {text: _particulars(text) for text in self._texts}
        self._vocabulary = {text: frozenset(text.bag) for text in self._texts}
        self._anchors: dict[str, list[tuple[Text, int]]] = defaultdict(list)
        self._seeds: dict[str, list[tuple[Text, int]]] = defaultdict(list)
        for text in self._texts:
            self._add(text)

    def search(self, stream: Stream) -> Iterator[Hit]:
        yield from self._quoted(stream)
        yield from self._abridged(stream)
        present = frozenset(stream.terms)
        pieces = {piece: start for start, piece in enumerate(ngrams(stream.terms, _PIECE))}
        for text, vocabulary in self._vocabulary.items():
            if len(shared := vocabulary & present) < 3:
                continue
            weight = sum(map(text.bag.__getitem__, shared))
            if self._is_retelling(text, shared):
                yield from self._retold(stream, text, shared)
            if weight >= _SCATTERED_SHARE * text.weight:
                yield from self._scattered(text, pieces)

    def _add(self, text: Text) -> None:
        letters, starts = self._squashed[text]
        last = len(letters) - _CHUNK
        for offset in {*range(0, last, _CHUNK), last} if last >= 0 else ():
            first, end = bisect_right(starts, offset) - 1, bisect_left(starts, offset + _CHUNK)
            if any(text.weights[first:end]) or (offset == last and not text.weight):
                self._anchors[letters[offset : offset + _CHUNK]].append((text, offset))
        rarest = set(islice(text.bag, _SEEDS))
        for position, name in enumerate(text.terms):
            is_rare = name in rarest or len(self._corpus.owners[name]) <= _SEED_OWNERS
            if is_rare and text.weights[position]:
                self._seeds[name].append((text, position))

    def _quoted(self, stream: Stream) -> Iterator[Hit]:
        """Finds passages letter for letter, wherever the spaces, quotes and line ends fall."""
        letters, starts = squash(stream.words)
        reached: dict[tuple[Text, int], int] = {}
        for here in range(len(letters)):
            for text, there in self._anchors.get(letters[here : here + _CHUNK], ()):
                if reached.get((text, shift := here - there), 0) > there:
                    continue
                theirs, their_starts = self._squashed[text]
                low, high = there, there + _CHUNK
                while low and low + shift and theirs[low - 1] == letters[low - 1 + shift]:
                    low -= 1
                while high < len(theirs) and theirs[high] == letters[high + shift]:
                    high += 1
                reached[text, shift] = high
                run = range(bisect_left(their_starts, low), bisect_right(their_starts, high) - 1)
                if self._is_distinctive(text, run, _PASSAGE_WEIGHT):
                    first = bisect_right(starts, their_starts[run.start] + shift) - 1
                    end = bisect_left(starts, their_starts[run.stop] + shift)
                    yield text.hit("a passage", range(first, end), is_exact=True)

    def _abridged(self, stream: Stream) -> Iterator[Hit]:
        """Finds a task's words in their order, with some left out and none put in."""
        terms = stream.terms
        for name, places in stream.positions.items():
            beside: dict[str, set[int]] = defaultdict(set)
            for here in places:
                for neighbour in terms[max(here - 1, 0) : here + 2 : 2 if here else 1]:
                    beside[neighbour].add(here)
            for text, there in self._seeds.get(name, ()):
                close = text.terms[max(there - _LONGEST_GAP - 1, 0) : there + _LONGEST_GAP + 2]
                for here in {at for word in beside.keys() & close for at in beside[word]}:
                    before = _follow(terms, here, text.terms, there, -1)
                    after = _follow(terms, here, text.terms, there, 1)
                    if self._is_distinctive(text, [*before[::-1], there, *after], _ABRIDGED_WEIGHT):
                        run = range(here - len(before), here + len(after) + 1)
                        yield text.hit("a passage", run)

    def _is_distinctive(self, text: Text, run: Sequence[int], enough: float) -> bool:
        if len(run) < _SHORTEST_TEXT - 1:
            return False
        weight = sum({text.terms[at]: text.weights[at] for at in run}.values())
        is_whole = len(run) == len(text.words)
        is_most = len(run) >= _MAJORITY * len(text.words) and weight >= _MAJORITY * text.weight
        distinctive = (
            (is_whole and (len(run) >= _SHORTEST_TEXT or weight >= _MAJORITY_WEIGHT))
            or (is_most and len(run) > _SHORTEST_PASSAGE + 1 and weight >= _MAJORITY_WEIGHT)
            or (len(run) >= _SHORTEST_PASSAGE and weight >= enough)
        )
        return distinctive and not self._corpus.is_shared(tuple(text.words[at] for at in run))

    def _retold(self, stream: Stream, text: Text, shared: frozenset[str]) -> Iterator[Hit]:
        """Finds most of a text's rare words, in any order, in a stretch of about its size."""
        for name in islice((name for name in text.bag if name in shared), _SEEDS):
            for position in stream.positions[name]:
                window = stream.around(position, len(text.words) + _SHORTEST_TEXT)
                near = stream.terms[window.start : window.stop]
                if self._is_retelling(text, found := shared.intersection(near), near):
                    yield text.hit("a retelling", [p for p in window if stream.terms[p] in found])

    def _is_retelling(self, text: Text, found: frozenset[str], near: Sequence[str] = ()) -> bool:
        weight = sum(map(text.bag.__getitem__, found))
        if weight < _RETOLD_WEIGHT:
            return False
        if weight >= _RETOLD_SHARE * text.weight:
            return True
        marks = self._particulars[text]
        if not any(len(named & found) >= _PARTICULARS_SHARE * len(named) for named in marks):
            return False
        # A table of numbers has those of many a task.
        return sum(map(str.isdigit, set(near) - found)) <= sum(map(str.isdigit, found)) + 1

    def _scattered(self, text: Text, pieces: dict[tuple[str, ...], int]) -> Iterator[Hit]:
        """Finds nearly all of a long text, in runs of a few words anywhere in the diff."""
        places = {
            there + step: pieces[piece] + step
            for there, piece in enumerate(ngrams(text.terms, _PIECE))
            if piece in pieces
            for step in range(_PIECE)
        }
        is_all = len(places) >= max(_SCATTERED_SHARE * len(text.words), 4 * _PIECE)
        if is_all and self._is_distinctive(text, sorted(places), _PASSAGE_WEIGHT):
            yield text.hit("the pieces", sorted(places.values()))


def _follow(
    ours: Sequence[str], here: int, theirs: Sequence[str], there: int, step: int
) -> list[int]:
    """The positions in `theirs` that our next words match, skipping a few of theirs at a time."""
    matched: list[int] = []
    while 0 <= (here := here + step) < len(ours):
        ahead = theirs[there + step :: step][: _LONGEST_GAP + 1] if there + step >= 0 else ()
        if ours[here] not in ahead:
            break
        there += step * (ahead.index(ours[here]) + 1)
        matched.append(there)
    return matched


def _particulars(text: Text) -> list[frozenset[str]]:
    """The sets of terms that give a text away: its names and numbers, or its many numbers."""
    numbers = frozenset(name for name in text.bag if name[0].isdigit())
    names = {name for token, name in zip(text.tokens, text.terms, strict=True) if token.istitle()}
    both = numbers | (names & text.bag.keys())
    return [marks for marks, least in ((both, 3), (numbers, 4)) if len(marks) >= least]


class SentenceFinder:
    """Finds a task's short sentences in a diff.

    A few everyday words in a row prove nothing inside other text. They do when they stand alone as
    a unit: a sentence, a line or a string literal.
    """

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
        """The texts that a unit was taken from. Empty if many tasks are as close to it."""
        terms = tuple(map(term, words))
        # The description of a class has the words of its tasks, but neither asks nor says `I`.
        counts, is_utterance = Counter(terms), "?" in ending or not FIRST_PERSON.isdisjoint(words)
        holders = sorted((self._holders[n] for n in counts if n in self._holders), key=len)
        if not holders:
            return {}

        def among(numbers: set[int]) -> Iterator[_Sentence]:
            sentences = map(self._sentences.__getitem__, sorted(numbers))
            return (
                sentence
                for sentence in sentences
                if is_utterance or sentence.words[0] not in _QUESTION_WORDS
            )

        is_known = counts.keys() <= self._corpus.weights.keys()
        could_be = is_known and self._weigh(counts) >= _LEAST_WEIGHT
        with_all = among(holders[0].intersection(*holders[1:]) if could_be else set())
        found = {s.text: "a passage" for s in with_all if self._is_abridged(words, s.words)}
        if not found and (is_utterance or "." in ending):
            with_two = set[int]().union(*(a & b for a, b in combinations(holders[:_RAREST], 2)))
            close = among(with_two | (holders[0] if len(holders[0]) <= _LONGEST else set()))
            found = {s.text: "a retelling" for s in close if self._is_like(counts, s, is_utterance)}
        is_common = len({text.task for text in found}) > RARE
        return {} if is_common or (found and self._corpus.is_shared(words)) else found

    def _is_abridged(self, words: Words, theirs: Words) -> bool:
        remaining = iter(theirs)
        if not all(word in remaining for word in words):
            return False
        kept, whole = (self._weigh(map(term, some)) for some in (words, theirs))
        share = _KEPT_WEIGHT if len(words) >= _KEPT_WORDS * len(theirs) else _ALL_WEIGHT
        return kept >= max(share * whole, _LEAST_WEIGHT)

    def _is_like(self, counts: Counter[str], sentence: _Sentence, is_utterance: bool) -> bool:
        """Whether the unit and the sentence each have most of the other's words."""
        theirs, size = sentence.terms, counts.total()
        needed = max(_LIKENESS * (size + len(theirs)) / 2, _COMMON_WORDS)
        if size < needed or sum(map(counts.__contains__, theirs)) < needed:
            return False
        common = counts & Counter(theirs)
        enough = max(_LIKE_SHARE * self._weigh(sentence.text.terms), _LEAST_WEIGHT)
        keeps_voice = is_utterance or FIRST_PERSON.isdisjoint(theirs)
        return common.total() >= needed and keeps_voice and self._weigh(common) >= enough

    def _weigh(self, terms: Iterable[str]) -> float:
        return sum(self._corpus.weights[name] for name in set(terms))

    def _tiled(self, stream: Stream, units: dict[Words, list[range]]) -> Iterator[Hit]:
        """Finds all of a text, cut into units that may lie in different files."""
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
    """Splits the diff into units in every way, since a line end may be only a wrap."""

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
