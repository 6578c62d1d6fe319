"""Reading symptoms from a failure without a model, and telling whether two are the same."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from git_evolve.records import Task, as_text

_BLANK = "…"
_SAME = 0.7
"""The share of their words that two symptoms must have in common."""
_PARTICULARS = re.compile(
    r"""
      \B(["'`]).*?\1\B | “.*?” | \[[^\]]*\] | \{[^}]*\}   # quoted values
    | \S*[/\\@]\S* | \b\w[\w-]*\.[a-z]\w{0,4}\b(?!\()     # paths, addresses and file names
    | [-+$#]?\b[\w.:-]*\d[\w.:%-]*                        # numbers and ids
    | (?<=[a-z,:]\ )[A-Z][a-z]+\b(?:\ [A-Z][a-z]+\b)*     # names
    """,
    re.VERBOSE,
)
_COMPARISON = re.compile(r"\b(?:expected|wanted)\b.*\b(?:got|found|received|was|actual)\b.*", re.I)
_TROUBLE = re.compile(r"error|exception|timed out|timeout|denied|not found|refused", re.I)
_FILLER = frozenset(
    """a an the is are was were be been it its this that of to in on at for with by from and or but
    as did does do has have had than then""".split()  # noqa: SIM905
)
_CATCH_ALL = frozenset(
    """wrong incorrect bad invalid unexpected mismatch match matches equal differs different no not
    correct right answer answers result output response reply value label prediction predicted
    final expected got actual should instead gave chose returned fail fails failed failure error
    test tests check checks task case score scored grader agent model assert assertion
    assertionerror reference gold private try again please pass passed out solution
    solved unsolved unresolved""".split()  # noqa: SIM905
)


def particular_words(tasks: Sequence[Task]) -> dict[str, set[str]]:
    """For each task id, the words of its text that hardly any other task has."""
    words = {task.id: set(re.findall(r"\w+", as_text(task.record).lower())) for task in tasks}
    counts = Counter(word for found in words.values() for word in found)
    return {task: {w for w in found if counts[w] <= 2} for task, found in words.items()}


def symptoms(feedback: str, trace: Any, own_words: Collection[str] = ()) -> dict[str, str]:
    """What went wrong, with the particulars blanked, each with the text that it came from.

    Empty for a catch-all such as "wrong answer": that is no weakness which a patch could aim at.
    """
    found = _read(_clauses(feedback), own_words)
    if not found:
        troubles = [line for line in _lines(trace) if _TROUBLE.search(line)]
        found = _read(troubles[-1:], own_words)
    return found


def closest(symptom: str, labels: Mapping[str, str]) -> str | None:
    """The key of the label that says the same, if one does."""
    words = _content(symptom)

    def overlap(key: str) -> float:
        other = _content(labels[key])
        return len(words & other) / (len(words | other) or 1)

    best = max(labels, key=overlap, default=None)
    return best if best is not None and overlap(best) >= _SAME else None


def _clauses(feedback: str) -> list[str]:
    lines = [line.strip() for line in feedback.splitlines() if line.strip()]
    if any(line.startswith("Traceback") for line in lines):
        return lines[-1:]
    return [clause for line in lines for clause in line.split("; ")][:5]


def _read(texts: Sequence[str], own_words: Collection[str]) -> dict[str, str]:
    found = {}
    for text in texts:
        symptom = _blank(text[:500], own_words)
        if _content(_COMPARISON.sub("", symptom)) - _CATCH_ALL:
            found[symptom[:160]] = text[:300]
    return found


def _blank(text: str, own_words: Collection[str]) -> str:
    def own(word: re.Match[str]) -> str:
        plain = word[0].lower()
        return _BLANK if plain in own_words and plain not in _FILLER | _CATCH_ALL else word[0]

    text = re.sub(r"\w+", own, _PARTICULARS.sub(_BLANK, text))
    return " ".join(re.sub(rf"{_BLANK}(?:[\s,]*{_BLANK})+", _BLANK, text).split()).strip(" .-*")


def _content(symptom: str) -> set[str]:
    return set(re.findall(r"\w+", symptom.lower())) - _FILLER


def _lines(trace: Any) -> Iterator[str]:
    if isinstance(trace, dict | list):
        for item in trace.values() if isinstance(trace, dict) else trace:
            yield from _lines(item)
    elif isinstance(trace, str):
        yield from trace.splitlines()
