"""Wording a statement so that it fits any task, by what the statements of many tasks share."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from git_evolve.patterns.statements import BLANK, Statement, Token, gist, is_stock_word, parse
from git_evolve.records import Task, as_text

_RARE = 2
"""A word that occurs in at most this many tasks may be particular to them."""
_VARIANTS = 8
"""If one position in a statement has this many rare words, that position holds a value."""
_LABEL_CHARACTERS = 160
_BLANKS = re.compile(rf"{BLANK}(?:[\s,]*{BLANK})+")

Words = tuple[str, ...]


class Label(NamedTuple):
    """A statement with its particulars blanked."""

    text: str
    gist: Words


def particular_words(tasks: Sequence[Task]) -> dict[str, set[str]]:
    """For each task id, the words of its text that hardly any other task has."""
    words = {task.id: set(re.findall(r"\w+", as_text(task.record).lower())) for task in tasks}
    counts = Counter(word for found in words.values() for word in found)
    return {task: {w for w in found if counts[w] <= _RARE} for task, found in words.items()}


class Labeller:
    """Keeps the words that come back from task to task, and blanks those that come with a task."""

    def __init__(
        self,
        said: Iterable[tuple[str, Sequence[Statement]]],
        inputs: Mapping[str, Any],
        own_words: Mapping[str, Collection[str]],
        registered: Collection[str],
    ) -> None:
        """`said` holds each trial's task id and statements. `inputs` is by task id."""
        self._inputs, self._own_words, self._registered = inputs, own_words, registered
        self._said = [(task, each) for task, statements in said for each in statements]
        self._tasks: dict[Words, set[str]] = defaultdict(set)
        for task, statement in self._said:
            self._tasks[statement.words].add(task)
        self._hidden: dict[Words, frozenset[str]] = {}

    def label(self, statement: Statement) -> Label:
        words = statement.words
        if words not in self._hidden:
            self._hidden[words] = self._own(words) | self._varying.get(words, frozenset())
        return _render(statement.tokens, self._hidden[words], self._name_among_values(statement))

    def _own(self, words: Words) -> frozenset[str]:
        """The words that are particular to every task that makes this statement."""
        found = frozenset(word for word in words if not is_stock_word(word))
        for task in self._tasks[words]:
            own = self._own_words.get(task, ())
            if not (found := frozenset(word for word in found if word in own)):
                break
        return found

    @cached_property
    def _varying(self) -> dict[Words, frozenset[str]]:
        """For statements that are alike but for a rare word, such as a city's, those words."""
        users: dict[str, set[str]] = defaultdict(set)
        for words, tasks in self._tasks.items():
            for word in words:
                if len(users[word]) <= _RARE:
                    users[word] |= tasks
        alike = defaultdict(list)
        for words in self._tasks:
            rare = frozenset(word for word in words if len(users[word]) <= _RARE)
            if 0 < 2 * len(rare) < len(words):
                alike[tuple(BLANK if w in rare else w for w in words)].append((words, rare))
        return dict(pair for pairs in alike.values() if len(pairs) >= _VARIANTS for pair in pairs)

    def _name_among_values(self, statement: Statement) -> str:
        if statement.names:
            return ""
        for place, value in enumerate(statement.values):
            if value in self._names or (statement.words, place) in self._places_of_names:
                return value
        return ""

    @cached_property
    def _names(self) -> set[str]:
        """The known names of tools. A value that a registered label shows is one too."""
        labels = [parse(label) for label in self._registered]
        return {name for _, each in self._said for name in each.names} | {
            name for label in labels for name in (*label.names, *label.values)
        }

    @cached_property
    def _places_of_names(self) -> set[tuple[Words, int]]:
        """The places where most values are known names, or recur in other statements."""
        unnamed = [(task, each) for task, each in self._said if each.values and not each.names]
        siblings = Counter(
            m for words in {each.words for _, each in unnamed} for m in _masks(words)
        )
        places = defaultdict(set)
        tasks, statements = defaultdict(set), defaultdict(set)
        for task, each in unnamed:
            # Statements that differ in one plain word have their tool's name in that word.
            if all(siblings[mask] <= _RARE for mask in _masks(each.words)):
                for place, value in enumerate(each.values):
                    places[each.words, place].add((task, value, each.text))
                    tasks[value].add(task)
                    statements[value].add(each.words)

        def comes_back(task: str, value: str, text: str) -> bool:
            if value in self._names:
                return True
            if len(tasks[value]) < 2 or len(statements[value]) < 2 or " " in value:
                return False
            given = as_text(self._inputs[task])
            return value.capitalize() not in given or text in given

        return {
            place
            for place, seen in places.items()
            if 3 * sum(comes_back(*each) for each in seen) >= 2 * len(seen)
        }


def _masks(words: Words) -> Iterator[tuple[Words, Words]]:
    return ((words[:place], words[place + 1 :]) for place in range(len(words)))


@lru_cache(maxsize=32_768)
def _render(tokens: tuple[Token, ...], hidden: frozenset[str], name: str) -> Label:
    pieces = (
        BLANK if kind == "blank" or word in hidden or (kind == "value" and word != name) else text
        for text, kind, word in tokens
    )
    text = " ".join(_BLANKS.sub(BLANK, "".join(pieces)).split()).strip(" .-*")[:_LABEL_CHARACTERS]
    return Label(text, gist(text))
