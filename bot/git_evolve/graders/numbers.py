"""Finding the number that a text gives as its answer, in prose, Markdown or LaTeX.

`math-verify` is not used: outside LaTeX delimiters it drops the sign and the thousands of
numbers such as -$40 and 12\\,500, and it brings SymPy along.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise

from text_to_num import alpha2digit

from git_evolve.graders.equality import plain
from git_evolve.graders.final_answer import Mark, marks_in

_RAISED = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-")
_VULGAR = "[¼-¾⅐-⅞]"
_SCALES = {"hundred": 2, "k": 3, "thousand": 3, "million": 6, "billion": 9, "trillion": 12}
_WITHOUT_MARKUP = (
    (r"\x1b\[[\d;]*m", ""),
    (r"\\(?:text\w*|math(?:rm|bf|it|sf)|boldsymbol|mbox) ?\{([^{}]*)\}", r"\1"),
    (r"\{([,.])\}", r"\1"),
    (r"(?<=\d,)\\! ?", ""),
    (r"\\(?:!|left\b|right\b|displaystyle\b|[][()])", ""),
    (r"\\(?:[,;: ]|q?quad\b)|(?<=\d)~", " "),
    (r"\\%", "%"),
    (r"\\?[$€£¥₹]|\\(?:pounds|euro)\b|\b(?:USD|EUR|GBP|CHF|INR|Rs\.?|RM)(?![A-Za-z])", ""),
    (r"\\(?:times|cdot)(?![a-z])|\u00d7|\u00b7", "*"),
    (r"\\approx\b|≈", "="),
    (r"(?<=\d)(?=\\[dtc]?frac)", " "),
    (r"(?<![\w)] )- (?=\\[dtc]?frac)", "-"),
    (r"\\[dtc]?frac ?(?:\{ ?([-\d.,]+) ?\}|(\d)) ?(?:\{ ?([-\d.,]+) ?\}|(\d))", r"\1\2/\3\4"),
    (r"\b[Nn]egative (?=\d)", "-"),
    (r"\^\{([^{}]*)\}", r"^\1"),
    (r" {2,}", " "),
)
_DIGITS = r"""(?:
    (?:\d{1,3}(?:,\d{3})+|\d{1,2}(?:,\d\d)+,\d{3}|\d{1,3}(?:[ '_]\d{3})+(?!-[a-z]))(?!\d)(?:\.\d+)?
    | \d+(?:\.\d+)? | (?<![A-Za-z.])\.\d+
)"""
_NUMBER = re.compile(
    rf"""
    (?<![A-Za-z\d^])(?<!\^-)(?<![A-Za-z]_)(?<![A-Za-z]_\{{)
    (?P<sign>(?<![A-Za-z\d.)%])-|\+)?
    (?:
        (?P<several>\d+(?:/\d+){{2,}})
        | (?P<comma>(?:\d{{1,3}}(?:[. ]\d{{3}})+|(?<!\d,)\d+),\d\d?(?!,?\d))
        | (?:(?P<whole>\d+)[ ](?:and[ ])?(?=\d+/\d))?
          (?P<digits>{_DIGITS})
          (?:[ ]?/[ ]?(?P<divisor>-?{_DIGITS}))?
    )
    (?:(?:[eE]|[ ]?[*x][ ]?10\^)(?P<exponent>[-+]?\d+) | \^(?P<power>-?\d+))?
    (?:(?P<scale>k|[ ](?i:hundred|thousand|million|billion|trillion))\b)?
    (?P<percent>[ ]?(?:%|per[ ]?cent\b))?
    """,
    re.VERBOSE,
)
_MAX_CHARACTERS, _LARGEST_EXPONENT = 400, 999
_FLOAT_ERROR = Fraction(1, 10**15)
_LEAD_IN = re.compile(r"(?:[\s*_`\"':=~{<>]|about|approximately|exactly|roughly)*")
_GOES_ON = re.compile(r"[xy]\b| ?(?:[-+*/x:^] ?\(?\d|(?:or|to) -?\d|[*/]? ?(?:\\[a-z]|[√π]))")
_SYMBOLIC = re.compile(r"\\(?:sqrt|pi|[dtc]?frac|log|ln|sin|cos|tan)(?![a-z])|[√π]")
_SYMBOL_BEFORE = re.compile(rf"(?:{_SYMBOLIC.pattern}|\}}\{{)[ {{(/]*$")
_SECOND_THOUGHT = re.compile(r"(?i)\b(?:wait|actually|correction|but|however|wrong|incorrect)\b")
_BOLD = re.compile(r"\*\*([^*\n]+)\*\*")
_ASIDE = re.compile(r"(\d%?(?: [A-Za-z]+){0,3}\.?) \([^()\n]*\)")
_OR = re.compile(r"(?P<unit>(?: [A-Za-z]+)?),? (?:and/)?or (?:maybe |perhaps |possibly )?")
_IN_A_LIST = re.compile(r"[,;]?\s(?:[-*] |and |or )?")
_ROUNDING = Fraction(1, 200)


@dataclass(frozen=True)
class Number:
    """A number's exact value, and whether it was written as a percentage."""

    value: Fraction
    is_percent: bool

    def is_near(self, other: "Number", tolerance: Fraction) -> bool:
        """Whether they are equal within the tolerance. 50% equals both 50 and 0.5."""
        pairs = [(self.value, other.value)]
        if self.is_percent != other.is_percent:
            pairs.append((self._share, other._share))
        # A float cannot hold 1/3, so its last digits are forgiven.
        return any(
            abs(a - b) <= tolerance + _FLOAT_ERROR * min(abs(b), Fraction(1)) for a, b in pairs
        )

    @property
    def _share(self) -> Fraction:
        return self.value / 100 if self.is_percent else self.value


def answer_in(text: str) -> Number | None:
    """The number that is marked as the answer, or else the last."""
    text = _without_markup(text)
    if not re.search(r"\d", text):
        # Amid other words, "one" is seldom a number.
        text = _without_markup(alpha2digit(text, "en", threshold=2 if " " in text else 0))
    marks = marks_in(text)
    if marks and marks[0].kind == "box":
        boxed = marks[0].text.rpartition("=")[2]
        is_worded = re.match(r" ?[A-Za-z]{2}", boxed) and not _SYMBOLIC.search(boxed)
        return _last(boxed) if is_worded else _opening(boxed)
    if marks and marks[-1].kind == "field":
        text = marks[-1].text
    return next(filter(None, map(_opening, _marked(text, marks))), None) or _last(text)


def stated_by(text: str) -> Number | None:
    """Reads an expected answer without guessing: one number, alone or marked, and its unit."""
    text = _without_markup(text)
    marks = (mark for mark in marks_in(text) if mark.kind in ("box", "hashes"))
    stated = next((m.text.rpartition("=")[2] if m.kind == "box" else m.text for m in marks), text)
    found = list(_NUMBER.finditer(stated))
    return _opening(stated) if len(found) == 1 and not found[0]["comma"] else None


def _without_markup(text: str) -> str:
    text = re.sub("[⁰¹²³⁴⁵⁶⁷⁸⁹⁻]+", lambda found: f"^{found[0].translate(_RAISED)}", text)
    text = re.sub(rf"(?<=\d)(?={_VULGAR})", " ", text)
    text = re.sub(_VULGAR, lambda found: unicodedata.normalize("NFKC", found[0]), text)
    text = "\n".join(map(plain, text.replace("\u2044", "/").splitlines()))
    for pattern, replacement in _WITHOUT_MARKUP:
        text = re.sub(pattern, replacement, text)
    return text.strip()


def _marked(text: str, marks: Sequence[Mark]) -> Iterator[str]:
    """The passages that may open with the answer, the surest first."""
    for mark in marks:
        if mark.kind != "announcement" or not _SECOND_THOUGHT.search(mark.text):
            yield mark.text
    last_line = next((line for line in reversed(text.split("\n")) if re.search(r"\d", line)), "")
    bold = [found for found in _BOLD.finditer(last_line) if re.search(r"\d", found[1])]
    for found in bold[-1:]:
        is_step = "=" in last_line[found.end() :] or ":" in found[1]
        if not (is_step or last_line[: found.start()].endswith(" or ")):
            yield found[1]


def _opening(text: str) -> Number | None:
    """The number that opens the text. None if it only begins a sum, a range or a list."""
    found = _NUMBER.match(text := _LEAD_IN.sub("", text, count=1))
    if found is None or _GOES_ON.match(rest := text[found.end() :]):
        return None
    clause = re.split(r"[\n(]|[.,;] ", rest, maxsplit=1)[0]
    return None if "=" in clause or re.match(r", ?-?\d", rest) else _value(found)


def _last(text: str) -> Number | None:
    text = _ASIDE.sub(r"\1", text)
    if not (found := list(_NUMBER.finditer(text))):
        return None
    start, end = found[-1].span()
    is_part = _SYMBOL_BEFORE.search(text[:start][-20:]) or _SYMBOLIC.match(text[end:].lstrip(" *"))
    return None if is_part or _ends_in_guesses(text, found[-3:]) else _value(found[-1])


def _ends_in_guesses(text: str, found: Sequence[re.Match[str]]) -> bool:
    """Whether the last number is offered beside another, as in `17 or 18` or `16, 17, 18`."""
    values = [value for value in map(_value, found[-2:]) if value]
    if len(values) < 2 or values[0].is_near(values[1], _ROUNDING):
        return False
    gaps = [text[a.end() : b.start()].replace("**", "") for a, b in pairwise(found)]
    if gaps[-1] == " and " and text[: found[-2].start()].lower().endswith("between "):
        return True
    if either := _OR.fullmatch(gaps[-1]):
        # With another unit, it is the same amount again.
        return text.startswith(either["unit"], found[-1].end())
    has_no_words = not re.search(r"[^\W\d]", text)
    return all(map(_IN_A_LIST.fullmatch, gaps)) and (len(gaps) > 1 or has_no_words)


def _value(found: re.Match[str]) -> Number | None:
    if found["several"] or len(found[0]) > _MAX_CHARACTERS:
        return None
    exponent, power = int(found["exponent"] or 0), int(found["power"] or 1)
    if max(abs(exponent), abs(power)) > _LARGEST_EXPONENT:
        return None
    digits = found["digits"] or found["comma"].replace(".", "").replace(",", ".")
    try:
        value = _fraction(digits)
        value = value / _fraction(found["divisor"]) ** power if found["divisor"] else value**power
    except ZeroDivisionError:
        return None
    value += int(found["whole"] or 0)
    value *= Fraction(10) ** (exponent + _SCALES.get((found["scale"] or "").strip().lower(), 0))
    return Number(-value if found["sign"] == "-" else value, bool(found["percent"]))


def _fraction(digits: str) -> Fraction:
    return Fraction(re.sub("[, '_]", "", digits))
