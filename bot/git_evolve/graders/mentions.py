"""Where a reply names possible answers, and which of them it gives as its own."""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

from git_evolve.graders.final_answer import FinalAnswer
from git_evolve.graders.sameness import plain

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


def lines_of(text: str) -> str:
    """In plain characters and with single spaces, but with its line ends."""
    return "\n".join(map(plain, text.splitlines()))


def spans_of(
    answer: str, text: str, *, ignore_case: bool, whole_words: bool | None
) -> Iterator[tuple[int, int]]:
    """With `whole_words` left open, a word may have an ending, and a number a unit."""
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
    """In order, and without those that are part of another, as `spam` is of `not spam`."""
    kept: list[Mention] = []
    for mention in sorted(mentions, key=lambda each: (each.start, -each.end)):
        if not kept or mention.start >= kept[-1].end:
            kept.append(mention)
    return kept


def listings(text: str, mentions: Iterable[Mention], before: int) -> list[Listing]:
    """Those that begin before this position, without the answers that the text rules out."""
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
