"""The `contains` and `regex` graders: whether a reply gives an answer, and not several."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from git_evolve.config.programs import Grader
from git_evolve.graders import mentions
from git_evolve.graders.final_answer import FinalAnswer, marks_in, undecorated
from git_evolve.graders.mentions import Mention
from git_evolve.graders.possible import PossibleAnswers, spelled_out
from git_evolve.graders.sameness import TRUTHS, plain
from git_evolve.records import as_text

_RIGHT = ""
"""Stands for any of the task's own answers. No other answer is empty."""
_OPPOSITES = {"yes": "no", "no": "yes", "true": "false", "false": "true"}
_OPENER = re.compile(r"(?i)\W*(?:yes|no|sure|certainly|of course)\b")
_SHORTEST_LIST = 3


def is_given(
    grader: Grader, answers: Sequence[Any], possible: PossibleAnswers, final: FinalAnswer
) -> bool:
    if any(marks_in(as_text(answer)) for answer in answers):
        final = FinalAnswer(final.text)  # the mark is part of what is expected
    if not grader.regex:
        return _Search.of(grader, answers, possible.texts, possible).is_given(final)
    for pattern in map(as_text, answers):
        if not spelled_out(pattern) and _matches(pattern, final, grader.ignore_case):
            return True
    plain_patterns = [pattern for pattern in map(as_text, answers) if spelled_out(pattern)]
    return _Search.of(grader, plain_patterns, possible.pattern_texts, possible).is_given(final)


def _matches(pattern: str, final: FinalAnswer, ignore_case: bool) -> bool:
    """A pattern that is about the reply's form is also tried on all of the reply."""
    texts = undecorated(final.marked.lead) if final.marked else []
    if not texts or re.search(r"(?i)^(?:\(\?\w+\))?(?:\^|\\A)|answer|boxed|####|\\n", pattern):
        texts.append(final.text)
    return any(re.search(pattern, text, re.IGNORECASE if ignore_case else 0) for text in texts)


@dataclass(frozen=True)
class _Search:
    grader: Grader
    own: Sequence[Any]
    rivals: Sequence[str]
    """The other possible answers."""
    are_labels: bool

    @classmethod
    def of(
        cls, grader: Grader, own: Sequence[Any], texts: Sequence[str], possible: PossibleAnswers
    ) -> "_Search":
        spelled = (spelled_out(answer) if grader.regex else _words_for(answer) for answer in own)
        right = {text.lower() for each in spelled for text in each}
        opposites = [_OPPOSITES[text] for text in right if text in _OPPOSITES]
        rivals = [text for text in (*texts, *opposites) if text.lower() not in right]
        return cls(grader, own, rivals, possible.are_labels or bool(opposites))

    def is_given(self, final: FinalAnswer) -> bool:
        if not any(self._own_spans(mentions.lines_of(final.text))):
            return False
        if self.are_labels:
            return mentions.given_by(final, self._find) == {_RIGHT}
        mark = final.marked
        text = mentions.lines_of(mark.text if mark else final.text)
        lead = mentions.lines_of(mark.lead) if mark and not _OPENER.match(text) else text
        found = mentions.listings(text, self._find(text), len(lead))
        # The working of a sum has many numbers, so only rivals in words count here.
        named = {each for listing in found for each in listing.answers if re.search(r"\D", each)}
        if len(named) >= max(_SHORTEST_LIST, len(self.rivals) / 2):
            return False
        return any(_RIGHT in each.answers and not self._is_hedge(each) for each in found)

    def _is_hedge(self, listing: mentions.Listing) -> bool:
        """Two answers side by side may well be one, as in `Oslo, Norway`."""
        rivals = len(listing.answers) - 1
        is_long = rivals + 1 >= _SHORTEST_LIST or rivals == len(self.rivals)
        return bool(rivals) and (listing.has_or or is_long)

    def _find(self, text: str) -> list[Mention]:
        own = [Mention(*span, _RIGHT) for span in self._own_spans(text)]
        lowered = " ".join(text.lower().split())
        others = [
            Mention(*span, rival.lower())
            for rival in self.rivals
            if rival.lower() in lowered
            # The label `A` is not the article.
            for span in mentions.spans_of(rival, text, ignore_case=len(rival) > 1, whole_words=True)
        ]
        if not self.are_labels:  # `Washington` is in `George Washington`, whoever else expects that
            covered = {at for mention in own for at in range(mention.start, mention.end)}
            others = [each for each in others if covered.isdisjoint(range(each.start, each.end))]
        return mentions.longest([*own, *others])

    def _own_spans(self, text: str) -> Iterator[tuple[int, int]]:
        grader = self.grader
        for answer in self.own:
            if grader.regex:
                found = re.finditer(answer, text, re.IGNORECASE if grader.ignore_case else 0)
                yield from (match.span() for match in found)
                continue
            is_truth = isinstance(answer, bool)
            for word in _words_for(answer):
                yield from mentions.spans_of(
                    word,
                    text,
                    ignore_case=is_truth or grader.ignore_case,
                    whole_words=is_truth or grader.whole_words,
                )


def _words_for(answer: Any) -> Sequence[str]:
    return TRUTHS[answer] if isinstance(answer, bool) else [plain(as_text(answer))]
