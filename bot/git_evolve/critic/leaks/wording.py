"""A task's wording in a diff: quoted, abridged, retold, or scattered in pieces.

The thresholds are in nats (see `Corpus`). `make bench-critic` measures what they catch and cost.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice

from git_evolve.critic.leaks.corpus import Corpus, Text
from git_evolve.diffs.words import Hit, Stream, grams, squash

_ANCHOR = 12
"""Every so many letters of a text are looked for, so any quotation twice as long is found."""
_SHORTEST_TEXT, _SHORTEST_PASSAGE = 4, 6
_PASSAGE_WEIGHT = 18
_ABRIDGED_WEIGHT = 22
_MOST, _MOST_WEIGHT = 0.7, 9
_LONGEST_GAP = 3
_SEEDS, _SEED_OWNERS = 3, 12
_RETOLD_SHARE, _RETOLD_WEIGHT = 0.6, 24
_PARTICULARS_SHARE = 0.8
_PIECE, _SCATTERED_SHARE = 3, 0.85


class Wording:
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
        pieces = {piece: start for start, piece in enumerate(grams(stream.terms, _PIECE))}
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
        last = len(letters) - _ANCHOR
        for offset in {*range(0, last, _ANCHOR), last} if last >= 0 else ():
            first, end = bisect_right(starts, offset) - 1, bisect_left(starts, offset + _ANCHOR)
            if any(text.weights[first:end]) or (offset == last and not text.weight):
                self._anchors[letters[offset : offset + _ANCHOR]].append((text, offset))
        rarest = set(islice(text.bag, _SEEDS))
        for position, name in enumerate(text.terms):
            is_rare = name in rarest or len(self._corpus.owners[name]) <= _SEED_OWNERS
            if is_rare and text.weights[position]:
                self._seeds[name].append((text, position))

    def _quoted(self, stream: Stream) -> Iterator[Hit]:
        """Letter for letter, wherever the spaces, quotes and line ends fall."""
        letters, starts = squash(stream.words)
        reached: dict[tuple[Text, int], int] = {}
        for here in range(len(letters)):
            for text, there in self._anchors.get(letters[here : here + _ANCHOR], ()):
                if reached.get((text, shift := here - there), 0) > there:
                    continue
                theirs, their_starts = self._squashed[text]
                low, high = there, there + _ANCHOR
                while low and low + shift and theirs[low - 1] == letters[low - 1 + shift]:
                    low -= 1
                while high < len(theirs) and theirs[high] == letters[high + shift]:
                    high += 1
                reached[text, shift] = high
                run = range(bisect_left(their_starts, low), bisect_right(their_starts, high) - 1)
                if self._is_telling(text, run, _PASSAGE_WEIGHT):
                    first = bisect_right(starts, their_starts[run.start] + shift) - 1
                    end = bisect_left(starts, their_starts[run.stop] + shift)
                    yield text.hit("a passage", range(first, end), is_exact=True)

    def _abridged(self, stream: Stream) -> Iterator[Hit]:
        """The task's words in their order, with some left out and none put in."""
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
                    if self._is_telling(text, [*before[::-1], there, *after], _ABRIDGED_WEIGHT):
                        run = range(here - len(before), here + len(after) + 1)
                        yield text.hit("a passage", run)

    def _is_telling(self, text: Text, run: Sequence[int], enough: float) -> bool:
        if len(run) < _SHORTEST_TEXT - 1:
            return False
        weight = sum({text.terms[at]: text.weights[at] for at in run}.values())
        is_whole = len(run) == len(text.words)
        is_most = len(run) >= _MOST * len(text.words) and weight >= _MOST * text.weight
        telling = (
            (is_whole and (len(run) >= _SHORTEST_TEXT or weight >= _MOST_WEIGHT))
            or (is_most and len(run) > _SHORTEST_PASSAGE + 1 and weight >= _MOST_WEIGHT)
            or (len(run) >= _SHORTEST_PASSAGE and weight >= enough)
        )
        return telling and not self._corpus.is_shared(tuple(text.words[at] for at in run))

    def _retold(self, stream: Stream, text: Text, shared: frozenset[str]) -> Iterator[Hit]:
        """Most of what is particular to the task, in any order, in a stretch of about its size."""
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
        """Nearly all of it, in pieces that may lie in different files."""
        places = {
            there + step: pieces[piece] + step
            for there, piece in enumerate(grams(text.terms, _PIECE))
            if piece in pieces
            for step in range(_PIECE)
        }
        is_all = len(places) >= max(_SCATTERED_SHARE * len(text.words), 4 * _PIECE)
        if is_all and self._is_telling(text, sorted(places), _PASSAGE_WEIGHT):
            yield text.hit("the pieces", sorted(places.values()))


def _follow(
    ours: Sequence[str], here: int, theirs: Sequence[str], there: int, step: int
) -> list[int]:
    """Their positions that our next words match, skipping a few of theirs at a time."""
    matched: list[int] = []
    while 0 <= (here := here + step) < len(ours):
        ahead = theirs[there + step :: step][: _LONGEST_GAP + 1] if there + step >= 0 else ()
        if ours[here] not in ahead:
            break
        there += step * (ahead.index(ours[here]) + 1)
        matched.append(there)
    return matched


def _particulars(text: Text) -> list[frozenset[str]]:
    """Its names and numbers; and its numbers alone, if they are many."""
    numbers = frozenset(name for name in text.bag if name[0].isdigit())
    names = {name for token, name in zip(text.tokens, text.terms, strict=True) if token.istitle()}
    both = numbers | (names & text.bag.keys())
    return [marks for marks, least in ((both, 3), (numbers, 4)) if len(marks) >= least]
