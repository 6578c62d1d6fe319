"""Text that a harness may hold, however much it is like a task's."""

from collections import defaultdict
from collections.abc import Iterable

from git_evolve.diffs.words import Hit, Stream, Words, grams, words

_RUN = 12
_HELD_RUN = 4
_HELD_SHARE, _EXACT_SHARE, _LOOSE_SHARE = 0.7, 0.85, 0.35


class Examples:
    """Recognises text that a harness may quote: the declared examples and the class labels.

    A pool has most short phrases of the suite somewhere, so only a whole example or a long run
    counts as taken from it.
    """

    def __init__(self, texts: Iterable[str]) -> None:
        self._whole = set(filter(None, map(words, set(texts))))
        self._runs = {hash(run) for example in self._whole for run in grams(example, _RUN)}
        self._lengths: dict[Words, set[int]] = defaultdict(set)
        for example in self._whole:
            self._lengths[example[:2]].add(len(example))

    def covered(self, stream: Stream) -> set[int]:
        found: set[int] = set()
        edges = {at for at, gap in enumerate(stream.gaps) if gap not in (" ", "_")}
        for start in range(len(stream.words)):
            for length in (1, *self._lengths.get(stream.words[start : start + 2], ())):
                stop = start + length
                if stream.words[start:stop] in self._whole:
                    # A short example can be part of a task, so it must stand by itself.
                    is_name = length > 1 and stream.gaps[start + 1] == "_"
                    found.update(range(start, stop) if is_name or {start, stop} <= edges else ())
            if hash(stream.words[start : start + _RUN]) in self._runs:
                found.update(range(start, start + _RUN))
        return found


class Held:
    """Recognises text that the harness already held, so that moving it is not taken for a leak."""

    def __init__(self, before: Stream, stream: Stream, covered: set[int]) -> None:
        self._words = stream.words
        self._text = f" {' '.join(before.words)} "
        self._examples = covered
        self._held: set[int] = set()
        runs = set(grams(before.words, _HELD_RUN))
        for start, run in enumerate(grams(stream.words, _HELD_RUN)):
            if run in runs:
                self._held.update(range(start, start + _HELD_RUN))

    def excuses(self, hit: Hit) -> bool:
        def share(positions: set[int]) -> float:
            return len(positions.intersection(hit.positions)) / len(hit.positions)

        # An example that is merely like a task must not lend its words to a loose match.
        if share(self._examples) >= (_EXACT_SHARE if hit.is_exact else _LOOSE_SHARE):
            return True
        if share(self._held) >= _HELD_SHARE:
            return True
        return f" {' '.join(self._words[hit.positions[0] : hit.positions[-1] + 1])} " in self._text
