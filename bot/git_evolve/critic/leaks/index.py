"""Searching a diff for leaks, and excusing the text that a harness may hold all the same.

That is a declared example, a class label, text that the harness already had, or a rule of the
harness in other words. A task's checks often repeat the agent's rules, and so share their words.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, cached_property
from itertools import pairwise

from git_evolve.critic.leaks.answers import AnswerFinder, PairFinder
from git_evolve.critic.leaks.corpus import Corpus
from git_evolve.critic.leaks.disguises import readings
from git_evolve.critic.leaks.identifiers import CodeFinder, NameFinder
from git_evolve.critic.leaks.wording import PassageFinder, SentenceFinder
from git_evolve.diffs.words import FIRST_PERSON, STOP_WORDS, Hit, Stream, Words, ngrams, words
from git_evolve.records import FileChange, Finding, Task, digest

_RUN = 12
_HELD_RUN = 4
_HELD_SHARE, _EXACT_SHARE, _LOOSE_SHARE = 0.7, 0.85, 0.35

_END = re.compile(r"""[.?!\u3002]["')]*\s|[?!\u3002\0]|\n\s*[-*#"'\n]""")
_WISH = re.compile(r"\byou (?:want|wish|would like|d like)\b")
_RULE_WORDS = 60
"""About as long as a rule and its exceptions."""
_STEM = 5
_MIN_STEMS, _SHARE, _HIT_SHARE = 3, 0.5, 0.7
_Finder = PassageFinder | SentenceFinder | NameFinder | CodeFinder | AnswerFinder


class Examples:
    """Recognises text that a harness may quote: the declared examples and the class labels.

    A pool has most short phrases of the suite somewhere, so only a whole example or a long run
    counts as taken from it.
    """

    def __init__(self, texts: Iterable[str]) -> None:
        self._whole = set(filter(None, map(words, set(texts))))
        self._runs = {hash(run) for example in self._whole for run in ngrams(example, _RUN)}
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
        runs = set(ngrams(before.words, _HELD_RUN))
        for start, run in enumerate(ngrams(stream.words, _HELD_RUN)):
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
            len(hit.positions) > _MIN_STEMS
            and inside >= _HIT_SHARE * len(hit.positions)
            and not any(map(self._is_new_fact, hit.positions))
        )

    def _restates(self, sentence: range) -> bool:
        """Whether it shares a rule's words. Unlike a user, a rule never asks or says `I`."""
        stream = self._stream
        said = stream.words[sentence.start : sentence.stop]
        if (
            "?" in stream.gaps[sentence.stop]
            or FIRST_PERSON & {*said}
            or _WISH.search(" ".join(said))
        ):
            return False
        stems = {stem for _, stem in _stems(stream, sentence)}
        counts = Counter(stretch for stem in stems for stretch in self._stretches.get(stem, ()))
        return max(counts.values(), default=0) >= max(_MIN_STEMS, _SHARE * len(stems))

    def _is_new_fact(self, at: int) -> bool:
        """Whether the word is a name or a number that the harness lacked."""
        stream, token = self._stream, self._stream.tokens[at]
        is_name = token[0].isupper() and not _END.search(stream.gaps[at])
        is_new = stream.words[at] not in self._known and stream.words[at] not in STOP_WORDS
        return is_new and (is_name or not token.isalpha())


def _stems(stream: Stream, positions: range) -> Iterator[tuple[int, str]]:
    """The starts of the content words, short enough for `cancel` to match `cancellation`."""
    terms = stream.terms
    return ((at, terms[at][:_STEM]) for at in positions if terms[at] not in STOP_WORDS)


class LeakIndex:
    """Searches a diff for anything that was taken from the tasks, by all the leak checks."""

    def __init__(self, tasks: Sequence[Task], examples: Iterable[str] = ()) -> None:
        self._corpus = Corpus(tasks)
        self._finders: list[_Finder] = [
            kind(self._corpus)
            for kind in (PassageFinder, SentenceFinder, NameFinder, CodeFinder, AnswerFinder)
        ]
        self._pairs = PairFinder(self._corpus)
        self._pool = examples

    def search(
        self, changes: Sequence[FileChange], before: Callable[[], Sequence[FileChange]]
    ) -> list[Finding]:
        """One finding for each file and task. `before` gives the old harness, as if all new."""
        stream = _stream(changes)
        old = cache(lambda: _stream(before()))
        pairs = list(self._pairs.search(stream, old))
        hits = [hit for finder in self._finders for hit in finder.search(stream)]
        if not (hits or pairs):
            return []
        held = OldText(old(), stream, self._examples.covered(stream))
        restated = Restated(old(), stream)
        # A list of labels has the words of many a task, but no rule restates a task and its answer.
        hits = [*(hit for hit in hits if not restated.excuses(hit)), *pairs]
        grouped: dict[tuple[str, int], list[Hit]] = defaultdict(list)
        for hit in hits:
            if not held.excuses(hit):
                grouped[stream.lines[hit.positions[0]].path, hit.task].append(hit)
        findings = (self._describe(group, stream) for group in grouped.values())
        return sorted(findings, key=lambda found: (found.path, found.line or 0, found.task))

    def _describe(self, hits: Sequence[Hit], stream: Stream) -> Finding:
        task, line = self._corpus.tasks[hits[0].task], stream.lines[hits[0].positions[0]]
        message = f"holds {hits[0].what} of the {task.split} task '{task.id}'"
        lines = sorted({stream.lines[at].text.strip() for hit in hits for at in hit.positions})
        name = digest("leak", line.path, task.key, lines)
        return Finding("leak", line.path, line.number, message, task.id, task.split).named(name)

    @cached_property
    def _examples(self) -> Examples:
        tasks = range(len(self._corpus.tasks))
        return Examples([*self._pool, *(label for n in tasks for label in self._corpus.labels(n))])


def _stream(changes: Sequence[FileChange]) -> Stream:
    return Stream(reading for change in changes for reading in readings(change))
