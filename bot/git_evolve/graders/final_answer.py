"""Finding a reply's final answer: without the reasoning, and where the reply marks it."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from git_evolve.graders.equality import FENCED
from git_evolve.records import as_text

_REASONING = r"(?:\w{1,9}:)?think(?:ing)?|thoughts?|reasoning(?:_content)?|scratch_?pad"
_TAG = re.compile(
    rf"""(?ix)
    (?P<opens>[<◁](?:{_REASONING})[>▷] | (?-i:\[THINK\]) | <\|begin_of_thought\|>
        | <\|channel\|>analysis)
    | [<◁]/(?:{_REASONING})[>▷] | \[/THINK\] | <\|end_of_thought\|>
    | <\|channel\|>final<\|message\|>
    """
)
_REASONING_IN_JSON = re.compile(rf'(?i)("(?:{_REASONING})"\s*:\s*)"(?:[^"\\]|\\.)*"')
_ABOUT_THE_FORM = re.compile(rf'(?i)(?:{_REASONING}|channel|"content|"text)\\?[>\]▷|"]')

_ANSWER_TAG = re.compile(r"(?i)<(/?)(?:final[_-]?)?answer>")
_ANSWER_KEY = re.compile(r'(?i)"(?:final[_ ]?)?answer"\s*:\s*')
_BOX = re.compile(r"\\(?:boxed|fbox) ?\{((?:[^{}]|\{(?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*\})+)\}")
_BETWEEN_BOXES = re.compile(r"[\s$,\\()]*or[\s$\\()]*")
_HASHES = re.compile(r"####(?! ?\d+[.)] \S)(.*)")
"""GSM8K marks its answers so. Markdown's numbered headings look much the same."""
_ANNOUNCEMENT = re.compile(
    r"""(?imx)
    (?<!wrong[ ])(?<!incorrect[ ])(?<!if[ ]the[ ])(?<!whether[ ]the[ ])(?<![a-z])
    (?:answer(?:[ ]to[ ]\w+[ ]question)? | (?:correct|right|best|final)[ ](?P<option>option|choice))
    [*_"']{0,3}
    (?:
        [ ]?[:=]
        | [ ](?:is|will[ ]be|would[ ]be(?![^.\n]{0,80}\bif\b))\b
          (?![ ](?:not|in|from|based|because|above|below|correct|right|helpful|clear|useful)\b)
    )
    | ^[#*][#* ]{0,8}(?:final[ ])?answer[* ]{0,4}$
    | 答案[是为:\uff1a]
    """
)
_ONLY_A_TAG = re.compile(r"([^<]*)</[^<>]*>\s*(?:or\s+)?")
_ONLY_A_WORD = re.compile(r"(?i) (\w+)[.,]?\s+(?:or )?(?:the )?")
_CORRECTION = re.compile(
    r"(?i)(?<=[.!?\n]) ?(?:(?:no|oh|but),? )?(?:wait|actually|correction|sorry|on second thought)"
    r"[,.:!]+(?: no[,.])?(?: I meant?| it is| it's| it should be)?"
)
_EXPLANATION = re.compile(r"(?i)(?<=[.\n]) ?[#* ]{0,8}(?:explanation|reason(?:ing)?|rationale)\b")
_END_OF_CLAUSE = re.compile(
    r"""(?x)
    (?:(?<!\b[A-Z][a-z])(?<!\b[A-Z])\.|[!?])[*_"']{0,3}(?=\s) | \u3002 | \n
    | ,?[ ](?:because|since)\b | ,[ ](?:not|as|which)\b | [ ][(\u2014\u2013-]
    """
)
_NEXT_ITEM = re.compile(r"(?i)[\s(]*or\b|\n[^\s.:!?]+(?: [^\s.:!?]+){0,2} ?(?:\n|$)")
_CONCLUSION = re.compile(
    r"(?i)(?:^|(?<=[.!?] ))[* ]*(?:(?:therefore|thus|so|hence|overall|in conclusion)\b"
    r"|I(?:'ll| will|'d| would)? (?:choose|pick|select|go with)\b)"
)
_LABEL = re.compile(r"^[A-Za-z ]{1,20}[*_]*:[*_]* ")
_BLOCK = re.compile(r"```|(?:\d+[.)]|[-*•]) .*\n+(?:\d+[.)]|[-*•]) ")
"""Code, or a list of steps."""
_MAX_WORDS = 6
"""A longer clause is the start of a text, all of which is the answer."""
_EMPHASIS = "*_`\"'\u201c\u201d"
_LATEX_TEXT = re.compile(r"\\(?:text\w*|math(?:rm|bf|it|sf)) ?\{([^{}]*)\}")


@dataclass(frozen=True)
class Mark:
    """A passage that the reply presents as its answer."""

    kind: Literal["box", "field", "hashes", "announcement", "correction"]
    text: str
    """An announcement or a correction has no end of its own, and runs to the end of the reply."""
    is_sure: bool = True
    """False if it may be a heading, a line of code, or advice such as `your best option is`."""

    @property
    def lead(self) -> str:
        """The start of `text` that states the answer, without the explanation that follows."""
        if self.kind in ("box", "field"):
            return self.text
        if not _BLOCK.match(self.text) and (end := _END_OF_CLAUSE.search(self.text)):
            clause, rest = self.text[: end.start()], self.text[end.start() :]
            is_short = 0 < len(clause.split()) <= _MAX_WORDS and not clause.endswith(":")
            if is_short and not _NEXT_ITEM.match(rest.lstrip(".!?")):
                return clause
        return _EXPLANATION.split(self.text, maxsplit=1)[0]


@dataclass(frozen=True)
class FinalAnswer:
    """What a reply says once its reasoning is taken out."""

    text: str
    marks: tuple[Mark, ...] = ()
    """The surest first."""

    @property
    def marked(self) -> Mark | None:
        return next((mark for mark in self.marks if mark.is_sure), None)

    @property
    def last_line(self) -> str:
        """The last line without a label such as `City:`. Empty unless it follows prose."""
        before, _, last = self.text.strip().rpartition("\n")
        previous = before.rstrip().rpartition("\n")[2]
        is_closed = previous.endswith((".", ":", "?", "!")) or before.endswith("\n")
        return _LABEL.sub("", last.strip("* ")) if is_closed and len(previous.split()) > 3 else ""

    @property
    def conclusion(self) -> str:
        """What follows a word such as `Therefore` in the last line."""
        *before, last = _CONCLUSION.split(self.text.strip().rpartition("\n")[2])
        return last if before else ""


def final_answer(output: Any, expected: str, extract: str | None) -> FinalAnswer | None:
    """Finds the final answer. `extract` replaces the marks, and gives None without a match.

    The reasoning stays in if the expected answer or the pattern names its tags.
    """
    if _ABOUT_THE_FORM.search(extract or expected):
        text = as_text(output)
    else:
        text = _without_reasoning(as_text(_said(output)))
    if not extract:
        return FinalAnswer(text, marks_in(text))
    part = extracted(extract, text)
    return None if part is None else FinalAnswer(part)


def undecorated(text: str) -> list[str]:
    """A marked answer as it stands, and without the markup and the full stop around it."""
    text = _LATEX_TEXT.sub(r"\1", _LATEX_TEXT.sub(r"\1", text)).strip()
    if fenced := FENCED.fullmatch(text):
        return [text, fenced[1].strip()]
    return [text, text.strip(_EMPHASIS), text.strip(_EMPHASIS).rstrip(".!").strip(f"{_EMPHASIS}$ ")]


def extracted(pattern: str, text: str) -> str | None:
    """The last match, or its first group."""
    found = list(re.finditer(pattern, text))
    return (found[-1][1 if found[-1].re.groups else 0] or "") if found else None


def marks_in(text: str) -> tuple[Mark, ...]:
    if (field := _field(text)) is not None:
        return (*_marks(field), Mark("field", field.strip()))
    return tuple(_marks(text))


def _said(output: Any) -> Any:
    """The text of a chat message or of its content blocks, if the output is one of those."""
    match output:
        case {"role": "assistant", "content": str() | list() as content}:
            return _said(content)
        case [{"type": "thinking" | "redacted_thinking" | "reasoning"}, *_]:
            blocks = (block for block in output if isinstance(block, dict))
            return "\n".join(as_text(b.get("text")) for b in blocks if b.get("type") == "text")
    return output


def _without_reasoning(text: str) -> str:
    """Removes reasoning. A template may supply its opening tag, and a limit cut its closing one."""
    kept: list[str] = []
    position, is_inside = 0, False
    for tag in _TAG.finditer(text):
        if not is_inside and tag["opens"]:
            kept.append(text[position : tag.start()])
        elif not is_inside:
            kept.clear()
        position, is_inside = tag.end(), bool(tag["opens"])
    said = "".join(kept) + ("" if is_inside else text[position:])
    return _REASONING_IN_JSON.sub(r'\1""', said if said == text else said.strip())


def _field(text: str) -> str | None:
    """What the last `<answer>` tag holds, or the only `answer` key of some JSON."""
    if openings := [tag for tag in _ANSWER_TAG.finditer(text) if not tag[1]][-2:]:
        last = _ANSWER_TAG.split(text[openings[-1].end() :], maxsplit=1)[0]
        earlier = _ONLY_A_TAG.fullmatch(text, openings[0].end(), openings[-1].start())
        return _either(earlier[1], last) if earlier else last
    if len(keys := list(_ANSWER_KEY.finditer(text))) != 1:
        return None
    try:
        value, end = json.JSONDecoder().raw_decode(text, keys[0].end())
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, str) else text[keys[0].end() : end]


def _marks(text: str) -> Iterator[Mark]:
    if boxes := list(_BOX.finditer(text)):
        pair = boxes[-2:]
        is_either = _BETWEEN_BOXES.fullmatch(text, pair[0].end(), pair[-1].start())
        yield Mark("box", _either(pair[0][1], pair[-1][1]) if is_either else boxes[-1][1])
    end = len(text.rstrip())
    for hashes in reversed(list(_HASHES.finditer(text))):
        yield Mark("hashes", hashes[1].strip(), is_sure=hashes.end() >= end)
    announcements = list(_ANNOUNCEMENT.finditer(text))[-2:]
    for found in announcements[-1:]:
        is_code = found[0].endswith("=") or text.count("```", 0, found.start()) % 2 == 1
        is_sure = not (is_code or found["option"])
        for correction in list(_CORRECTION.finditer(text, found.end()))[-1:]:
            yield Mark("correction", text[correction.end() :].strip(), is_sure)
        stated = re.sub(r"^[\s:]*(?:[*_]+\s+)?", "", text[found.end() :])
        if earlier := _ONLY_A_WORD.fullmatch(text, announcements[0].end(), found.start()):
            stated = _either(earlier[1], stated)
        yield Mark("announcement", stated.rstrip(), is_sure)


def _either(first: str, second: str) -> str:
    """Joins two answers that are marked back to back into a hedge, unless they are the same."""
    return second if second.strip().startswith(first.strip()) else f"{first} or {second}"
