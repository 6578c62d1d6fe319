"""The suite's texts, with how much each word says of the task that it is from."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from git_evolve.diffs.words import STOP_WORDS, Hit, Words, ngrams, plain, split, strings, term
from git_evolve.records import Task

RARE = 2
"""Text that more tasks than this share belongs to the suite, not to a task."""
LONGEST_ANSWER = 3
"""In words. A longer answer is a text like any other."""
_BOILERPLATE_WORDS = 6
_RAREST_SHARE = 1 / 1000
"""The floor on a word's document frequency, so that weights mean the same in any size of suite."""
_ANSWER_FIELDS = frozenset(
    {"answer", "expected", "expected_output", "ideal", "solution", "target", "label", "gold"}
)


@dataclass(eq=False)
class Text:
    """One string of one task, split into weighted words for comparing with a diff."""

    task: int
    is_answer: bool
    source: str
    tokens: Sequence[str]
    words: Words
    terms: Words
    weights: Sequence[float] = ()
    """Each word's weight in nats: 0 for a stop word, and in a passage that many tasks share."""

    @cached_property
    def bag(self) -> dict[str, float]:
        """The terms that weigh anything, heaviest first."""
        weighed = sorted(zip(self.weights, self.terms, strict=True), reverse=True)
        return {name: weight for weight, name in weighed if weight}

    @cached_property
    def weight(self) -> float:
        return sum(self.bag.values())

    def hit(self, what: str, positions: Sequence[int], *, is_exact: bool = False) -> Hit:
        return Hit(self.task, "the answer" if self.is_answer else what, positions, is_exact)


class Corpus:
    """All the tasks' texts, weighted so that words which single out a task count most."""

    def __init__(self, tasks: Sequence[Task]) -> None:
        self.tasks = tasks
        self.label_fields = label_fields(tasks)
        self.texts_of = [list(self._read(number)) for number in range(len(tasks))]
        self.texts = [text for texts in self.texts_of for text in texts]
        owners: dict[str, set[int]] = defaultdict(set)
        passages: dict[int, set[int]] = defaultdict(set)
        for text in self.texts:
            passages[text.task].update(map(hash, ngrams(text.words, _BOILERPLATE_WORDS)))
            for name in text.terms:
                owners[name].add(text.task)
        self.owners = dict(owners)
        """The tasks that hold each term."""
        self.weights = {name: self._weigh(name) for name in owners}
        counts = Counter(passage for held in passages.values() for passage in held)
        shared = {passage for passage, count in counts.items() if count > RARE}
        for text in self.texts:
            text.weights = self._weigh_text(text, shared)
        joined = (" | ".join(" ".join(text.words) for text in texts) for texts in self.texts_of)
        self._joined = [f" {words} " for words in joined]

    def is_shared(self, phrase: Words) -> bool:
        rarest = min((self.owners.get(term(word), set()) for word in phrase), key=len)
        joined = f" {' '.join(phrase)} "
        return sum(joined in self._joined[task] for task in rarest) > RARE

    def labels(self, number: int) -> Iterator[str]:
        record = self.tasks[number].parts
        return strings([record[field] for field in self.label_fields if field in record])

    def answer_labels(self, number: int) -> Iterator[str]:
        """The task's labels that are answers. If no field is marked as one, any may be."""
        task = self.tasks[number]
        answers = [field for field in task.parts if _is_answer(task, field)] or task.parts
        return strings([task.parts[field] for field in answers if field in self.label_fields])

    def _read(self, number: int) -> Iterator[Text]:
        task = self.tasks[number]
        for field, value in task.parts.items():
            if field.lower() == "id" or field in self.label_fields:
                continue
            is_answer = _is_answer(task, field)
            for source in strings(value):
                if written := split(source)[1::2]:
                    words = tuple(map(plain, written))
                    yield Text(number, is_answer, source, written, words, tuple(map(term, words)))

    def _weigh(self, name: str) -> float:
        """A term's inverse document frequency, in nats: how rare it is in the other tasks."""
        share = (len(self.owners[name]) - 1) / max(len(self.tasks) - 1, 1)
        return 0 if name in STOP_WORDS else max(-math.log(share + _RAREST_SHARE), 0)

    def _weigh_text(self, text: Text, shared: set[int]) -> list[float]:
        weights = [self.weights[name] for name in text.terms]
        for start, passage in enumerate(map(hash, ngrams(text.words, _BOILERPLATE_WORDS))):
            if passage in shared:
                weights[start : start + _BOILERPLATE_WORDS] = [0] * _BOILERPLATE_WORDS
        return weights


def _is_answer(task: Task, field: str) -> bool:
    return field in task.private or field.lower() in _ANSWER_FIELDS


def label_fields(tasks: Sequence[Task]) -> set[str]:
    """Fields whose few values many tasks share, as the labels of a classification suite do."""
    values: dict[str, list[str]] = defaultdict(list)
    for task in tasks:
        for field, value in task.parts.items():
            if value not in (None, "", [], {}):  # a field that few tasks fill in is no label
                values[field].append(str(value))
    return {
        field
        for field, seen in values.items()
        if len(set(seen)) * 2 <= len(seen) and not all(re.fullmatch(r"[-\d.,]+", v) for v in seen)
    }
