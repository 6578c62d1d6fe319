"""A task's short answer or label, beside words of its question."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from git_evolve.critic.leaks.corpus import LONGEST_ANSWER, RARE, Corpus
from git_evolve.diffs.words import Hit, Stream, Words, words

_REACH = 14
_CUE_WEIGHT = 11
"""In nats, and more for each further pair of an answer and a task that a diff brings together."""
_LIST_WEIGHT = 5
_JOINT = re.compile(r"""["']?(?:,? and |, ?|\.\*\??|\n\s*- | in \w+ and )r?["']?""")


class Answers:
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
        """Keywords that together single out one task, which has this very answer."""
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
    """Single words joined by commas, `and`, hyphens, `.*`, bullets, or `"a" in text and "b"`."""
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
