"""The answers that the other tasks of a suite have, among which a reply must choose."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from git_evolve.graders import options
from git_evolve.graders.sameness import plain
from git_evolve.records import Task, as_text
from git_evolve.records.field_paths import field_of

_AROUND_A_WORD = re.compile(r"\(\?i\)|\\b")
_EITHER_CASE = re.compile(r"\[([A-Za-z])(?i:\1)\]")
_PLAIN_TEXT = re.compile(r"(?:[^\\.^$*+?{}\[\]|()]|\\\W|\.(?= ))+")


@dataclass(frozen=True, eq=False)
class PossibleAnswers:
    """What one field holds throughout a suite. Each fact is worked out when it is first needed."""

    field: str
    records: Sequence[Mapping[str, Any]]

    @cached_property
    def values(self) -> list[Any]:
        """Those of all the tasks, with repeats."""
        return [each for record in self.records for each in members(field_of(record, self.field))]

    @cached_property
    def texts(self) -> list[str]:
        return list(dict.fromkeys(filter(None, (plain(as_text(v)) for v in self.values))))

    @cached_property
    def pattern_texts(self) -> list[str]:
        """If the field holds regular expressions, the texts that they spell out."""
        return list(dict.fromkeys(text for each in self.texts for text in spelled_out(each)))

    @cached_property
    def are_labels(self) -> bool:
        """Whether a few words are the answers of all the tasks. Numbers repeat by chance."""
        has_words = all(re.search(r"[^\W\d]", text) for text in self.texts)
        return has_words and 2 * len(self.texts) <= len(self.records)

    @cached_property
    def notation(self) -> options.Notation | None:
        return options.notation_of(self.records, self.field)


def as_suite(tasks: Iterable[Task]) -> list[Task]:
    """The same tasks, each of which knows the others' answers."""
    tasks = list(tasks)
    records, private = [task.record for task in tasks], {n for t in tasks for n in t.private}
    possible = {name: PossibleAnswers(name, records) for name in private}
    return [replace(task, possible=possible) for task in tasks]


def possible_answers(task: Task, name: str) -> PossibleAnswers:
    return task.possible.get(name) or PossibleAnswers(name, [task.record])


def members(expected: Any) -> list[Any]:
    """A list offers several right answers."""
    return expected if isinstance(expected, list) else [expected]


def spelled_out(pattern: str) -> list[str]:
    """The texts that a pattern such as `\\b(yes|yep)\\b` looks for. Empty if it is any cleverer."""
    pattern = _EITHER_CASE.sub(r"\1", _AROUND_A_WORD.sub("", pattern))
    group = re.fullmatch(r"\((?:\?:)?([^()]*)\)", pattern)
    parts = (group[1] if group else pattern).split("|")
    is_plain = all(_PLAIN_TEXT.fullmatch(part) and part == plain(part) for part in parts)
    return [re.sub(r"\\(\W)", r"\1", part) for part in parts] if is_plain else []
