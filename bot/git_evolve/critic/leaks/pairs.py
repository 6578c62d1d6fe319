"""A whole task together with its answer, as a table of rules or of examples holds it.

However short and everyday the task's words are, the pair settles that task and no other.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator

from git_evolve.critic.leaks.corpus import RARE, Corpus, Text
from git_evolve.diffs.words import FUNCTION_WORDS, Hit, Stream, Words, term, words

_LONGEST = 12
"""In words. Any longer text is a leak without its answer."""
_SHORTEST_IN_PROSE = 4
_REACH = 8
_INSIDE_A_PHRASE = (" ", "_", "'", "\u2019", "-")
_END_OF_A_VALUE = re.compile(r"""["'`\n\0]|[:=] ?$""")


class Pairs:
    """Finds in a diff all of a short task, in a file that also has that task's answer."""

    def __init__(self, corpus: Corpus) -> None:
        self._corpus = corpus
        self._inputs: dict[Words, list[Text]] = defaultdict(list)
        repeats = Counter(text.words for text in corpus.texts if not text.is_answer)
        for texts in corpus.texts_of:
            own = (text for text in texts if not text.is_answer and repeats[text.words] <= RARE)
            main = max(own, key=lambda text: len(text.words), default=None)
            if main and len(main.words) <= _LONGEST and not FUNCTION_WORDS.issuperset(main.words):
                self._inputs[main.words].append(main)

    def search(self, stream: Stream, before: Callable[[], Stream]) -> Iterator[Hit]:
        """`before` gives the old harness, since a rule may be added below an answer that it had."""
        for phrase, span in stream.find(self._inputs):
            for text in self._inputs[phrase]:
                answers = self._answers(text)
                if self._is_near(stream, span, text, answers) or _is_filed_under(
                    stream, span, answers, before
                ):
                    yield Hit(text.task, "the text and the answer", span, is_exact=True)

    def _answers(self, text: Text) -> set[Words]:
        """Without one that has all the task's words, as `pending_transfer` does."""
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
        is_telling = len(span) >= _SHORTEST_IN_PROSE and not self._corpus.is_shared(text.words)
        window = stream.around(span.start, len(span) + _REACH)
        starts = (at for at in window if at not in span)
        return (stands_alone or is_telling) and any(
            stream.words[at : at + len(answer)] == answer for at in starts for answer in answers
        )


def _is_filed_under(
    stream: Stream, span: range, answers: set[Words], before: Callable[[], Stream]
) -> bool:
    """A value of its own, in a file that has the answer anywhere. A common word is no sign."""
    edges = (stream.gaps[span.start], stream.gaps[span.stop])
    is_value = all(_END_OF_A_VALUE.search(gap) and gap not in _INSIDE_A_PHRASE for gap in edges)
    telling = {a for a in answers if any(w.isalpha() and w not in FUNCTION_WORDS for w in a)}
    if len(span) < 2 or not (is_value and telling):
        return False
    path = stream.lines[span.start].path
    return any(
        each.lines[found.start].path == path
        for each in (stream, before())
        for _, found in each.find(telling)
    )
