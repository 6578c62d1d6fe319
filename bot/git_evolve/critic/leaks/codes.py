"""The short codes in a task's data, such as a booking's reference or an id in any column."""

import re
from collections import defaultdict
from collections.abc import Iterator

from git_evolve.critic.leaks.corpus import RARE, Corpus
from git_evolve.diffs.words import Hit, Stream, Words, words

_VALUE = re.compile(r"(?=.*[A-Za-z])(?=.*\d)#?[A-Za-z0-9][\w/:.#-]{2,63}", re.ASCII)
"""All of a field."""
_IN_TEXT = re.compile(
    r"(?<![\w-])(?:(?=[A-Z]*\d)(?=\d*[A-Z])[A-Z0-9]{5,}|[A-Z]{1,6}(?:-[A-Z]*\d{2,}[A-Z]*)+"
    r"|(?:[a-z]+_)+\d{3,})(?![\w-])"
)
_EVERYDAY = re.compile(
    r"(?i:(?:sha|base|utf|u?int|float|iso|rfc|python|https?|html|ipv|md|mp|covid|aes|rsa|tls|top"
    r"|step|level|tier|version|v)[-_]?[\d.]+|(?:gpt|llama|claude|gemini|qwen).*|x86(?:.64)?|2fa"
    r"|b2[bc]|ec2|k8s|\d+(?:st|nd|rd|th|[ap]m|[kmgt]b)|\d{4}-\d\d-\d\dT.*)|[\d.]+-?[a-z]+"
)
"""Standards, models, times and quantities."""
_SLUG = re.compile(r"[^\W_]+(?:[-_/:.]+[^\W_]+)+")
_MANY = 10
_SHORT = 3


class Codes:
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
