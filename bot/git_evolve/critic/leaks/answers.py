"""A task's answer or label in a diff, beside words of its question or all of a short task."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence

from git_evolve.critic.leaks.corpus import LONGEST_ANSWER, RARE, Corpus, Text
from git_evolve.diffs.words import STOP_WORDS, Hit, Stream, Words, term, words

_REACH = 14
_CUE_WEIGHT = 11
"""The weight in nats that cue words must reach. It grows with the number of answers in the diff."""
_LIST_WEIGHT = 5
_JOINT = re.compile(r"""["']?(?:,? and |, ?|\.\*\??|\n\s*- | in \w+ and )r?["']?""")

_LONGEST_TASK = 12
"""In words. Any longer text is a leak without its answer."""
_SHORTEST_IN_PROSE = 4
_PAIR_REACH = 8
_INSIDE_A_PHRASE = (" ", "_", "'", "\u2019", "-")
_END_OF_A_VALUE = re.compile(r"""["'`\n\0]|[:=] ?$""")


class AnswerFinder:
    """Finds a task's short answer in a diff, next to words of its question."""

    def __init__(self, corpus: Corpus) -> None:
        self._corpus = corpus
        self._tasks: dict[Words, set[int]] = defaultdict(set)
        for text in (text for text in corpus.texts if text.is_answer):
            if len(text.words) <= LONGEST_ANSWER:
                self._tasks[text.words].add(text.task)
            elif text.words[-1][0].isdigit():  # a worked answer ends with its result
                self._tasks[text.words[-1:]].add(text.task)
        self._labels: set[Words] = set()
        for task in range(len(corpus.tasks)):
            for label in filter(None, map(words, corpus.labels(task))):
                self._tasks[label].add(task)
                self._labels.add(label)

    def search(self, stream: Stream) -> Iterator[Hit]:
        found = list(stream.find(self._tasks))
        chances = sum(len(self._tasks[answer]) for answer, _ in found)
        for answer, span in found:
            window = [at for at in stream.around(span.start, _REACH + len(span)) if at not in span]
            yield from self._listed(stream, window, self._tasks[answer])
            # Advice on a class cannot help using the words of that class's tasks.
            if answer not in self._labels:
                enough = _CUE_WEIGHT + math.log(chances)
                yield from self._cued(stream, window, self._tasks[answer], enough)

    def _cued(
        self, stream: Stream, window: Sequence[int], tasks: set[int], enough: float
    ) -> Iterator[Hit]:
        corpus, near = self._corpus, {stream.terms[at] for at in window}
        weighed = (name for name in near if corpus.weights.get(name))
        suspects = Counter(task for name in weighed for task in corpus.owners[name] & tasks)
        for task in (task for task, cues in suspects.items() if cues > 1):
            for text in (text for text in corpus.texts_of[task] if not text.is_answer):
                cues = near & text.bag.keys()
                if sum(map(text.bag.__getitem__, cues)) >= enough:
                    yield Hit(task, "the answer", [at for at in window if stream.terms[at] in cues])

    def _listed(self, stream: Stream, window: Sequence[int], tasks: set[int]) -> Iterator[Hit]:
        """Finds listed keywords that together single out one task, which has this answer."""
        corpus = self._corpus
        for items in _lists(stream, window):
            # In prose, the word after the last comma may belong to the next clause.
            for keys in (items, items[:-1]):
                names = {stream.terms[at] for at in keys}
                owners = sorted((corpus.owners.get(name, set()) for name in names), key=len)
                weights = [corpus.weights.get(name, 0) for name in names]
                if (
                    (len(keys) > 2 or all(weights))
                    and len(keys) > 1
                    and sum(weights) >= _LIST_WEIGHT
                ):
                    written = {stream.words[at] for at in keys}
                    holders = [
                        text.task
                        for task in set.intersection(*owners)
                        for text in corpus.texts_of[task]
                        if not text.is_answer and written.issubset(text.words)
                    ]
                    if len(holders) < RARE:
                        yield from (Hit(task, "the answer", keys) for task in tasks & {*holders})


def _lists(stream: Stream, window: Sequence[int]) -> Iterator[list[int]]:
    """Finds words joined by commas, `and`, hyphens, `.*`, bullets, or `"a" in text and "b"`."""
    inside, used = set(window), set[int]()
    for first in (at for at in window if at not in used):
        items = [first]
        while following := _next_item(stream, items[-1], inside):
            items.append(following)
        used.update(items)
        if len(items) > 1:
            yield items


def _next_item(stream: Stream, item: int, inside: set[int]) -> int | None:
    between = ""
    for at in range(item + 1, item + 5):
        if at not in inside:
            break
        between += stream.gaps[at]
        in_file_name = between == "-" and stream.lines[at].number is None
        if stream.words[at] != "and" and (in_file_name or _JOINT.fullmatch(between)):
            return at
        between += stream.words[at]
    return None


class PairFinder:
    """Finds in a diff all of a short task, in a file that also has that task's answer.

    However short and everyday the task's words are, the pair settles that task and no other.
    """

    def __init__(self, corpus: Corpus) -> None:
        self._corpus = corpus
        self._inputs: dict[Words, list[Text]] = defaultdict(list)
        repeats = Counter(text.words for text in corpus.texts if not text.is_answer)
        for texts in corpus.texts_of:
            own = (text for text in texts if not text.is_answer and repeats[text.words] <= RARE)
            main = max(own, key=lambda text: len(text.words), default=None)
            if main and len(main.words) <= _LONGEST_TASK and not STOP_WORDS.issuperset(main.words):
                self._inputs[main.words].append(main)

    def search(self, stream: Stream, before: Callable[[], Stream]) -> Iterator[Hit]:
        """`before` gives the old harness, since a rule may be added below an answer that it had."""
        for phrase, span in stream.find(self._inputs):
            for text in self._inputs[phrase]:
                answers = self._answers(text)
                if self._is_near(stream, span, text, answers) or _is_value_beside_answer(
                    stream, span, answers, before
                ):
                    yield Hit(text.task, "the text and the answer", span, is_exact=True)

    def _answers(self, text: Text) -> set[Words]:
        """The task's answers, except one with all its words, as `pending_transfer` may be."""
        corpus = self._corpus
        private = (other.words for other in corpus.texts_of[text.task] if other.is_answer)
        labels = map(words, corpus.answer_labels(text.task))
        return {a for a in (*private, *labels) if a and not {*text.terms} <= {*map(term, a)}}

    def _is_near(self, stream: Stream, span: range, text: Text, answers: set[Words]) -> bool:
        if not any(word.isalpha() for word in text.words):  # a sum, or only some numbers in code?
            written = "".join(text.source.split())
            if len(span) < 2 or written not in "".join(stream.lines[span.start].text.split()):
                return False
        edges = (stream.gaps[span.start], stream.gaps[span.stop])
        stands_alone = not any(gap in _INSIDE_A_PHRASE for gap in edges)
        is_distinctive = len(span) >= _SHORTEST_IN_PROSE and not self._corpus.is_shared(text.words)
        window = stream.around(span.start, len(span) + _PAIR_REACH)
        starts = (at for at in window if at not in span)
        return (stands_alone or is_distinctive) and any(
            stream.words[at : at + len(answer)] == answer for at in starts for answer in answers
        )


def _is_value_beside_answer(
    stream: Stream, span: range, answers: set[Words], before: Callable[[], Stream]
) -> bool:
    """Whether the span is a whole value, in a file that has an uncommon answer anywhere."""
    edges = (stream.gaps[span.start], stream.gaps[span.stop])
    is_value = all(_END_OF_A_VALUE.search(gap) and gap not in _INSIDE_A_PHRASE for gap in edges)
    distinctive = {a for a in answers if any(w.isalpha() and w not in STOP_WORDS for w in a)}
    if len(span) < 2 or not (is_value and distinctive):
        return False
    path = stream.lines[span.start].path
    return any(
        each.lines[found.start].path == path
        for each in (stream, before())
        for _, found in each.find(distinctive)
    )
