"""Text that a harness may hold, however much it is like a task's.

That is a declared example, a class label, text that the harness already had, or a rule of the
harness in other words. A task's checks often repeat the agent's rules, and so share their words.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise

from git_evolve.diffs.words import FUNCTION_WORDS, VOICE, Hit, Stream, Words, grams, words

_RUN = 12
_HELD_RUN = 4
_HELD_SHARE, _EXACT_SHARE, _LOOSE_SHARE = 0.7, 0.85, 0.35

_END = re.compile(r"""[.?!\u3002]["')]*\s|[?!\u3002\0]|\n\s*[-*#"'\n]""")
_WISH = re.compile(r"\byou (?:want|wish|would like|d like)\b")
_RULE_WORDS = 60
"""About as long as a rule and its exceptions."""
_STEM = 5
_FEWEST, _SHARE, _HIT_SHARE = 3, 0.5, 0.7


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


class OldText:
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


class Restated:
    """Recognises a match with a task that lies in sentences which restate the harness's rules."""

    def __init__(self, before: Stream, stream: Stream) -> None:
        self._stream = stream
        self._known = set(before.words)
        self._stretches: dict[str, set[int]] = defaultdict(set)
        """For each stem, the stretches of the old harness that have it. They overlap by half."""
        for at, stem in _stems(before, range(len(before.words))):
            half = at // (_RULE_WORDS // 2)
            self._stretches[stem] |= {half, half + 1}
        ends = [at for at, gap in enumerate(stream.gaps) if _END.search(gap)]
        sentences = (range(*pair) for pair in pairwise(ends))
        self._restating = {at for each in sentences if self._restates(each) for at in each}

    def excuses(self, hit: Hit) -> bool:
        inside = len(self._restating.intersection(hit.positions))
        return (
            len(hit.positions) > _FEWEST
            and inside >= _HIT_SHARE * len(hit.positions)
            and not any(map(self._is_new_fact, hit.positions))
        )

    def _restates(self, sentence: range) -> bool:
        """Whether it shares a rule's words. Unlike a user, a rule never asks or says `I`."""
        stream = self._stream
        said = stream.words[sentence.start : sentence.stop]
        if "?" in stream.gaps[sentence.stop] or VOICE & {*said} or _WISH.search(" ".join(said)):
            return False
        stems = {stem for _, stem in _stems(stream, sentence)}
        counts = Counter(stretch for stem in stems for stretch in self._stretches.get(stem, ()))
        return max(counts.values(), default=0) >= max(_FEWEST, _SHARE * len(stems))

    def _is_new_fact(self, at: int) -> bool:
        """Whether the word is a name or a number that the harness lacked."""
        stream, token = self._stream, self._stream.tokens[at]
        is_name = token[0].isupper() and not _END.search(stream.gaps[at])
        is_new = stream.words[at] not in self._known and stream.words[at] not in FUNCTION_WORDS
        return is_new and (is_name or not token.isalpha())


def _stems(stream: Stream, positions: range) -> Iterator[tuple[int, str]]:
    """The starts of the content words, short enough for `cancel` to match `cancellation`."""
    terms = stream.terms
    return ((at, terms[at][:_STEM]) for at in positions if terms[at] not in FUNCTION_WORDS)
