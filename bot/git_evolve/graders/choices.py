"""The `choice` grader: which option of a multiple-choice task a reply picks."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from string import ascii_uppercase

from git_evolve.graders.containing import Mention, given_by, lines_of, longest, spans_of
from git_evolve.graders.final_answer import FinalAnswer, Mark
from git_evolve.graders.possible import Notation

_USUAL_LETTERS = "ABCDEFGHIJ"
_ALONE = re.compile(r"(?i)^[\W_]*(?:(?:option|choice) \W?)?([a-z]|\d\d?)[\W_]*$")
_LETTER = re.compile(
    r"""(?x)
    (?<![A-Za-z\d'°/-])(?<![A-Za-z]\.)(?P<capital>[A-Z])(?![A-Za-z\d'+#]|[.-][A-Za-z\d])
    | (?<=[A-Z]/)(?P<after_slash>[A-Z])\b
    | (?<![\w'])(?:\(|(?i:option|choice)[ ]\(?|^)(?P<small>[a-z])(?=[).,]|$)
    """
)
_AS_A_WORD = re.compile(r"[AI] (?!(?:is|or|and|because|since|seems|looks|fits)\b)[a-z\d]")
_SENTENCE_START = re.compile(r"(?:^|[.!?:\n] ?)[*_\"]*$")
_CALLED_RIGHT = re.compile(r"\b[A-Z][)*]* is (?:the )?(?:correct|right|best)\b")
_OPENING = re.compile(r"[(*]*([A-Z])[)*]*(?:[.):]|\n|$)")
_ANOTHER_PICK = re.compile(
    r"(?:\n|[.,;] )[(*-]* ?[A-Z][)*]*(?:[.):]|\n|$)| [A-Z]\)|\b(?i:or)(?: \w+)? [(*]*[A-Z]\b"
)
_ONLY_LETTERS = re.compile(r"(?i)\W*[a-z](?:\W+(?:or |and )?[a-z])+\W*")


@dataclass(frozen=True)
class Question:
    """The options of one task, which may be unknown, and how its suite names them."""

    options: Sequence[str]
    notation: Notation | None
    right: Sequence[str]

    def picks(self, final: FinalAnswer) -> set[str]:
        """The letters that the reply gives. An option's text counts if it names no letter."""
        text = final.text.upper() if _ONLY_LETTERS.fullmatch(final.text) else final.text
        final = FinalAnswer(text, (*map(_narrowed, final.marks), *_own_marks(final)))
        marked = given_by(final, self._named) if final.marked else set()
        return marked or given_by(final, self._letters) or given_by(final, self._texts)

    @property
    def _known(self) -> str:
        count = len(self.options)
        return ascii_uppercase[:count] if count else _USUAL_LETTERS + "".join(self.right)

    def _named(self, text: str) -> list[Mention]:
        letters, texts = self._letters(text), self._texts(text)
        opens_with_text = texts and (not letters or texts[0].start < letters[0].start)
        return longest([*letters, *texts]) if opens_with_text else letters

    def _letters(self, text: str) -> list[Mention]:
        if (alone := _ALONE.match(text)) and (letter := self._letter_for(alone[1])):
            return [Mention(0, len(text), letter)]
        quoted = [mention for mention in self._texts(text) if mention.end - mention.start > 1]
        found = (
            Mention(*match.span(match.lastgroup), match[match.lastgroup].upper())
            for match in _LETTER.finditer(text)
            if match.lastgroup and not _is_word(text, match.start())
        )
        letters = {mention for mention in found if mention.answer in self._known}
        return [mention for mention in longest([*letters, *quoted]) if mention in letters]

    def _letter_for(self, name: str) -> str | None:
        """The letter for a letter or for an option's number, unless that number is an option."""
        if not name.isdecimal():
            return name.upper()
        if self.notation not in ("from 0", "from 1") or name in self.options:
            return None
        index = int(name) - (self.notation == "from 1")
        return ascii_uppercase[index] if 0 <= index < len(ascii_uppercase) else None

    def _texts(self, text: str) -> list[Mention]:
        return longest(
            Mention(*span, letter)
            for letter, option in zip(ascii_uppercase, self.options, strict=False)
            if option
            for span in spans_of(
                option.rstrip(".") or ".", text, ignore_case=True, whole_words=True
            )
        )


def _is_word(text: str, at: int) -> bool:
    """Whether the capital is the pronoun `I`, or the article that opens a sentence."""
    opens = _SENTENCE_START.search(text, max(at - 5, 0), at)
    return bool(_AS_A_WORD.match(text, at)) and (text[at] == "I" or bool(opens))


def _narrowed(mark: Mark) -> Mark:
    """Cuts a mark down to the letter, or the list of options, that it opens with."""
    paragraph = lines_of(mark.text).partition("\n\n")[0]
    if not (opening := _OPENING.match(paragraph)):
        return mark
    return replace(mark, kind="field", text=paragraph if _is_list(paragraph) else opening[1])


def _is_list(text: str) -> bool:
    """Whether the letter that opens it is followed by another that is written the same way."""
    return bool(_ANOTHER_PICK.search(text, 1) or re.match(r"\(.*\([A-Z]\)", text))


def _own_marks(final: FinalAnswer) -> Iterator[Mark]:
    """Finds `B is correct`, a letter that opens the reply and no list, or a last line in bold."""
    text = lines_of(final.text).strip()
    if called := [found[0][0] for found in _CALLED_RIGHT.finditer(text)]:
        yield Mark("field", " or ".join(called))
    elif (opening := _OPENING.match(text)) and not _is_list(text):
        yield Mark("field", opening[1])
    elif re.fullmatch(r"\*\*[^*]+\*\*", text.rpartition("\n\n")[2]) and final.last_line:
        yield _narrowed(Mark("announcement", final.last_line))
