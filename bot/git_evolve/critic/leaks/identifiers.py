"""What identifies one task in a diff: its id or hash, a code in its data, or a rare name."""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cache, cached_property
from itertools import groupby
from typing import TYPE_CHECKING

from git_evolve.config.paths import is_prose
from git_evolve.critic.leaks.corpus import LONGEST_ANSWER, RARE, Corpus, Text
from git_evolve.diffs.words import SENTENCE_END, Hit, Stream, Words, term, words

if TYPE_CHECKING:
    from spellchecker import SpellChecker

_CITATION = re.compile(
    r"""\b(?:task|id|question|problem)\b["'\]) ]*(?:==|[=:#]|is)? *["']?(\w+)""", re.IGNORECASE
)
_SHORT_ID = re.compile(r"\b[A-Za-z]+\d+\b")
_QUOTED_SHORT_ID = re.compile(r"""["']([A-Za-z]+\d+)["']""")
_NAME = re.compile(r"(?<=[a-z,]) ([^\W\d_a-z][a-z]{2,}(?: [^\W\d_a-z][a-z]{2,})+)")
_JARGON = frozenset("json yaml github linux unix docker markdown unicode regex".split())  # noqa: SIM905
_EVERYDAY_USES = 400
"""The dictionary frequency from which a word is common. `Maria` has 1,700, and `Toulouse` 80."""
_CHANCE = 0.1
"""A number alone is a leak if its chance of matching a task's by accident is below this."""
_TRIGGER = re.compile(
    r"\b(?:mention|contain|involv|appear|include|startswith|match)|"
    r"\bin (?:it|\w*text|\w*question)\b"
)
_HASH_DIGITS = 8

_VALUE = re.compile(r"(?=.*[A-Za-z])(?=.*\d)#?[A-Za-z0-9][\w/:.#-]{2,63}", re.ASCII)
"""A code that is the whole value of a field."""
_IN_TEXT = re.compile(
    r"(?<![\w-])(?:(?=[A-Z]*\d)(?=\d*[A-Z])[A-Z0-9]{5,}|[A-Z]{1,6}(?:-[A-Z]*\d{2,}[A-Z]*)+"
    r"|(?:[a-z]+_)+\d{3,})(?![\w-])"
)
_EVERYDAY = re.compile(
    r"(?i:(?:sha|base|utf|u?int|float|iso|rfc|python|https?|html|ipv|md|mp|covid|aes|rsa|tls|top"
    r"|step|level|tier|version|v)[-_]?[\d.]+|(?:gpt|llama|claude|gemini|qwen).*|x86(?:.64)?|2fa"
    r"|b2[bc]|ec2|k8s|\d+(?:st|nd|rd|th|[ap]m|[kmgt]b)|\d{4}-\d\d-\d\dT.*)|[\d.]+-?[a-z]+"
)
"""Standards, models, times and quantities, which only look like codes."""
_SLUG = re.compile(r"[^\W_]+(?:[-_/:.]+[^\W_]+)+")
_MANY = 10
_SHORT = 3


class NameFinder:
    """Finds in a diff what identifies one task: its id, a rare name or number, or its hash."""

    def __init__(self, corpus: Corpus) -> None:
        self._corpus = corpus
        self._phrases: dict[Words, dict[int, str]] = defaultdict(dict)
        self._plain_ids: dict[str, int] = {}
        written = {token for text in corpus.texts for token in text.tokens}
        self._rare = {
            word: owners
            for word in {word for text in corpus.texts for word in text.words}
            if len(owners := corpus.owners[term(word)]) <= RARE
            and (_is_code(word) or (word.isalpha() and len(word) > 3 and word not in written))
        }
        """Codes, numbers, and words that the suite never writes in lower case."""
        self._numbers = Counter(len(word) for word in self._rare if word.isdigit())
        for number, task in enumerate(corpus.tasks):
            self._add_id(number, task.id)
        for text in corpus.texts:
            self._add_text(text)

    def search(self, stream: Stream) -> Iterator[Hit]:
        for phrase, span in stream.find(self._phrases):
            if len(owners := self._phrases[phrase]) <= RARE:
                yield from (Hit(task, what, span) for task, what in owners.items())
        yield from self._cited(stream)
        yield from self._named(stream)
        yield from self._hashed(stream)

    def _add_id(self, number: int, task_id: str) -> None:
        """Indexes an id. `task-17` and `fix-login` name a task; `17` and `t1` could be anything."""
        parts = words(task_id)
        if any(map(_is_code, parts)) if len(parts) == 1 else not all(map(str.isdigit, parts)):
            self._phrases[parts][number] = "the id"
            if _is_code("".join(parts)):
                self._phrases["".join(parts),][number] = "the id"
        else:
            self._plain_ids.setdefault(task_id.lower(), number)

    def _add_text(self, text: Text) -> None:
        for name in map(words, _NAME.findall(text.source)):
            if any(word in self._rare for word in name):
                self._phrases[name].setdefault(text.task, "a name")
        if text.is_answer and 1 < len(text.words) <= LONGEST_ANSWER and len(text.source) >= 10:
            self._phrases[text.words].setdefault(text.task, "the answer")

    def _cited(self, stream: Stream) -> Iterator[Hit]:
        """Finds ids such as `7` or `t1`, where the line uses them as ids."""
        everywhere = range(len(stream.words) if self._plain_ids else 0)
        for line, positions in groupby(everywhere, stream.lines.__getitem__):
            cited = _CITATION.findall(line.text.replace("_id", " id"))
            # In code, a bare `t1` is a variable.
            cited += (_SHORT_ID if is_prose(line.path) else _QUOTED_SHORT_ID).findall(line.text)
            known = {word.lower() for word in cited} & self._plain_ids.keys()
            for at in positions:
                if (word := stream.words[at]) in known:
                    # The base may well hold a 7; it must hold the `task 7`.
                    yield Hit(self._plain_ids[word], "the id", range(at - word.isdigit(), at + 1))

    def _named(self, stream: Stream) -> Iterator[Hit]:
        present = set(stream.words)
        numbers = Counter(len(word) for word in present if word.isdigit() and _is_code(word))
        for word in sorted(present & self._rare.keys()):
            size = len(word.replace(".", ""))
            met = max(numbers[size], 1) * self._numbers[size] / 10 ** min(size, 18)
            for at in (at for at in stream.positions[term(word)] if stream.words[at] == word):
                if word.isalpha() and not _is_name(stream, at):
                    continue
                if met < _CHANCE or not word.replace(".", "").isdigit():
                    yield from (Hit(task, "a name or number", [at]) for task in self._rare[word])

    def _hashed(self, stream: Stream) -> Iterator[Hit]:
        for at, word in enumerate(stream.words):
            if len(word) >= _HASH_DIGITS and re.fullmatch(r"(?=.*\d)[0-9a-f]+", word):
                full, task = self._hashes.get(word[:_HASH_DIGITS], ("", 0))
                if full.startswith(word):
                    yield Hit(task, "the hash", [at])

    @cached_property
    def _hashes(self) -> dict[str, tuple[str, int]]:
        found = {}
        for text in (text for text in self._corpus.texts if text.weight and not text.is_answer):
            for source in {text.source, text.source.lower()}:
                for name in ("md5", "sha1", "sha256"):
                    content = source.encode(errors="replace")
                    full = hashlib.new(name, content, usedforsecurity=False).hexdigest()
                    found[full[:_HASH_DIGITS]] = full, text.task
        return found


def _is_name(stream: Stream, at: int) -> bool:
    """Whether the word is used as a name. A common one counts only where a line checks for it."""
    if stream.words[at] in _JARGON:
        return False
    uses = _dictionary()[stream.words[at]]
    if stream.tokens[at].islower():
        return not uses
    opens = "\n" in stream.gaps[at] or SENTENCE_END.search(stream.gaps[at])
    return uses < _EVERYDAY_USES or bool(_TRIGGER.search(stream.lines[at].text) and not opens)


@cache
def _dictionary() -> "SpellChecker":
    from spellchecker import SpellChecker

    return SpellChecker()


def _is_code(word: str) -> bool:
    """Whether it is a reference or a number too particular to be a coincidence."""
    if re.fullmatch(r"[\d.]+", word):
        whole = int(word[:18]) if word.isdecimal() else 0
        everyday = 1900 <= whole <= 2100 or (whole and not whole & (whole - 1))
        return len(word.replace(".", "").strip("0")) >= 4 and not everyday
    standard = re.fullmatch(r"(?:sha|base|utf|u?int|float|iso|python)\d+|\d+[a-z]{1,3}", word)
    return len(word) >= 5 and sum(map(str.isdigit, word)) >= 2 and not standard


class CodeFinder:
    """Finds in a diff a code that belongs to one task, or to a few."""

    def __init__(self, corpus: Corpus) -> None:
        found: dict[Words, set[int]] = defaultdict(set)
        for text in corpus.texts:
            whole = text.source.strip()
            for code in [whole] if _VALUE.fullmatch(whole) else _IN_TEXT.findall(whole):
                if not _EVERYDAY.fullmatch(code):
                    found[words(code)].add(text.task)
        # Where codes are many they name records, and several tasks may be about the same one.
        most = max(RARE, min(len(corpus.tasks) // 5, _MANY)) if len(found) >= _MANY else RARE
        self._owners = {code: tasks for code, tasks in found.items() if len(tasks) <= most}
        self._owners |= {("".join(code),): tasks for code, tasks in self._owners.items()}
        self._owners |= {slug: {task} for slug, task in _slugs(corpus)}

    def search(self, stream: Stream) -> Iterator[Hit]:
        for code, span in stream.find(self._owners):
            is_joined = not any(re.search(r"\s", stream.gaps[at]) for at in span[1:])
            # In code, a bare `p95` is a variable.
            is_variable = (
                len("".join(code)) <= _SHORT
                and stream.tokens[span.start].islower()
                and not stream.gaps[span.start].endswith(("'", '"', "`"))
            )
            if is_joined and not is_variable:
                yield from (Hit(task, "a code", span) for task in self._owners[code])


def _slugs(corpus: Corpus) -> Iterator[tuple[Words, int]]:
    """The values of a column that names each task as `fix-login` does, whatever it is called."""
    records = [task.record for task in corpus.tasks]
    for column in records[0] if len(records) >= _MANY else ():
        values = [record.get(column) for record in records]
        names = [words(v) for v in values if isinstance(v, str) and _SLUG.fullmatch(v)]
        if len(set(names)) == len(records):
            yield from ((n, task) for task, n in enumerate(names) if any(map(str.isalpha, n)))
