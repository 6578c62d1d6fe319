"""The `contains` and `regex` graders: whether a reply gives an answer, and not several.

The `choice` grader finds the options that a reply names in the same way.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

from git_evolve.config.programs import Grader
from git_evolve.graders.equality import TRUTHS, plain
from git_evolve.graders.final_answer import FinalAnswer, marks_in, undecorated
from git_evolve.graders.possible import PossibleAnswers, spelled_out
from git_evolve.records import as_text

_RIGHT = ""
"""Stands for any of the task's own answers. No other answer is empty."""
_OPPOSITES = {"yes": "no", "no": "yes", "true": "false", "false": "true"}
_OPENER = re.compile(r"(?i)\W*(?:yes|no|sure|certainly|of course)\b")
_SHORTEST_LIST = 3

_UNSPACED = r"\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
"""Thai, Lao, Japanese, Chinese and Korean set no space after a word."""
_WORD_CHARACTER, _LETTER = rf"[^\W{_UNSPACED}]", rf"[^\W\d_{_UNSPACED}]"
_SHORTEST_STEM = 4
_BEFORE_A_NOUN = (
    r"(?![ -](?!(?i:or|and|nor|but|because|since|as|is|i|it|he|she|we|you|they|there|that|this|the"
    r"|not|no|yes|for|to|in|on|if|given|based|according|way|sir|\w+ly)\b)[^\W\d])"
)
"""In `no doubt` and `no idea`, the word is no answer."""
_MARKUP = r"""[*_`"'()\[\]]*"""
_OR = re.compile(
    rf"(?i){_MARKUP}[,.]?\s?(?:/ ?|(?:and/)?n?or )(?:else |maybe |perhaps |possibly |option )?"
    + _MARKUP
)
_IN_A_LIST = re.compile(rf"(?i){_MARKUP}[,;.:|&]? ?\n?(?:and |[-*•] |\d+[.)] )?{_MARKUP}")
_DENIAL = re.compile(
    rf"(?i)(?:\bnot|n't(?: be)?|\bneither|\bnever|\brather than|\binstead of|\bover)"
    rf" (?:an? |the |option )?{_MARKUP}$|\bnon-$"
)
_DISMISSAL = re.compile(rf"(?i){_MARKUP} (?:is|are) (?:wrong|incorrect|not (?:correct|right))\b")


class Mention(NamedTuple):
    """One place at which a text names a possible answer."""

    start: int
    end: int
    answer: str


class Listing(NamedTuple):
    """Answers that are named in a row. Most listings have only one."""

    answers: set[str]
    has_or: bool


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
    """Whether the marked answer matches. A pattern about the reply's form may match all of it."""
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
        if not any(self._own_spans(lines_of(final.text))):
            return False
        if self.are_labels:
            return given_by(final, self._find) == {_RIGHT}
        mark = final.marked
        text = lines_of(mark.text if mark else final.text)
        lead = lines_of(mark.lead) if mark and not _OPENER.match(text) else text
        found = listings(text, self._find(text), len(lead))
        # The working of a sum has many numbers, so only rivals in words count here.
        named = {each for listing in found for each in listing.answers if re.search(r"\D", each)}
        if len(named) >= max(_SHORTEST_LIST, len(self.rivals) / 2):
            return False
        return any(_RIGHT in each.answers and not self._is_hedge(each) for each in found)

    def _is_hedge(self, listing: Listing) -> bool:
        """Whether it offers several answers. Two side by side may be one, as `Oslo, Norway`."""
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
            for span in spans_of(rival, text, ignore_case=len(rival) > 1, whole_words=True)
        ]
        if not self.are_labels:  # `Washington` is in `George Washington`, whoever else expects that
            covered = {at for mention in own for at in range(mention.start, mention.end)}
            others = [each for each in others if covered.isdisjoint(range(each.start, each.end))]
        return longest([*own, *others])

    def _own_spans(self, text: str) -> Iterator[tuple[int, int]]:
        grader = self.grader
        for answer in self.own:
            if grader.regex:
                found = re.finditer(answer, text, re.IGNORECASE if grader.ignore_case else 0)
                yield from (match.span() for match in found)
                continue
            is_truth = isinstance(answer, bool)
            for word in _words_for(answer):
                yield from spans_of(
                    word,
                    text,
                    ignore_case=is_truth or grader.ignore_case,
                    whole_words=is_truth or grader.whole_words,
                )


def _words_for(answer: Any) -> Sequence[str]:
    return TRUTHS[answer] if isinstance(answer, bool) else [plain(as_text(answer))]


def lines_of(text: str) -> str:
    """The text in plain characters and with single spaces, but with its line ends."""
    return "\n".join(map(plain, text.splitlines()))


def spans_of(
    answer: str, text: str, *, ignore_case: bool, whole_words: bool | None
) -> Iterator[tuple[int, int]]:
    """Finds the answer. With `whole_words` None, it may be followed by an ending or a unit."""
    literal = r"\s+".join(map(re.escape, answer.split()))
    spans = (found.span() for found in re.finditer(literal, text, re.IGNORECASE * ignore_case))
    if whole_words is False:
        yield from spans
        return
    # These are slow to compile, and few differ, so they are no part of each answer's pattern.
    opening, closing = (re.compile(edge(answer, whole_words)) for edge in (_opening, _closing))
    for start, end in spans:
        if opening.match(text, start) and (ending := closing.match(text, end)):
            yield start, ending.end()


def longest(mentions: Iterable[Mention]) -> list[Mention]:
    """Sorts mentions, and drops those inside another, as `spam` is inside `not spam`."""
    kept: list[Mention] = []
    for mention in sorted(mentions, key=lambda each: (each.start, -each.end)):
        if not kept or mention.start >= kept[-1].end:
            kept.append(mention)
    return kept


def listings(text: str, mentions: Iterable[Mention], before: int) -> list[Listing]:
    """Groups the mentions that begin before a position, without those that the text denies."""
    found: list[Listing] = []
    previous_end, is_denied = None, False
    for start, end, answer in mentions:
        gap = None if previous_end is None else text[previous_end:start]
        is_or = gap is not None and bool(_OR.fullmatch(gap))
        if not (is_or or (gap is not None and _IN_A_LIST.fullmatch(gap))):
            if start >= before:
                break
            found.append(Listing(set(), False))
        is_denied = is_denied if is_or else bool(_DENIAL.search(text[max(start - 30, 0) : start]))
        if not (is_denied or _DISMISSAL.match(text, end)):
            found[-1].answers.add(answer)
            found[-1] = Listing(found[-1].answers, found[-1].has_or or is_or)
        previous_end = end
    return found


def given_by(final: FinalAnswer, find: Callable[[str], list[Mention]]) -> set[str]:
    """The answers of a fixed set that the reply gives. `find` says where a text names them."""

    def given(text: str, lead: str) -> set[str]:
        text = lines_of(text)
        named = listings(text, find(text), len(lines_of(lead)))
        return {answer for listing in named for answer in listing.answers}

    for mark in final.marks:
        if found := given(mark.text, mark.lead):
            return found
        if mark.is_sure and mark.kind in ("box", "field"):
            return set()
    last = lines_of(final.last_line)
    named = find(last)
    unnamed = "".join(last[a.end : b.start] for a, b in pairwise(named))
    if named and not re.search(r"\w", last[: named[0].start] + unnamed + last[named[-1].end :]):
        return given(last, last)
    return given(final.conclusion, final.conclusion) or given(final.text, final.text)


def _opening(answer: str, is_strict: bool | None) -> str:
    if answer[0].isdigit():
        return rf"(?<!{_WORD_CHARACTER})(?<!\d[.,])(?<!^-)(?<!\W-)"
    joined = _WORD_CHARACTER if is_strict else _LETTER
    return f"(?<!{joined})" if re.match(joined, answer[0]) else ""


def _closing(answer: str, is_strict: bool | None) -> str:
    if answer[-1].isdigit():
        return rf"(?!{_WORD_CHARACTER if is_strict else '[0-9]'}|,\d|\.0*[1-9])"
    if not re.match(joined := _WORD_CHARACTER if is_strict else _LETTER, answer[-1]):
        return ""
    ending = "(?i:e?[sd]|ing)?" if not is_strict and len(answer) >= _SHORTEST_STEM else ""
    return rf"{ending}(?!{joined}|'t\b)" + _BEFORE_A_NOUN * (answer.lower() == "no")
