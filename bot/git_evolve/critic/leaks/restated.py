"""Sentences of a diff that only say again what the harness already says.

A task's checks often repeat the agent's policy, so an edit that stresses a rule shares their words.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import pairwise

from git_evolve.diffs.words import FUNCTION_WORDS, VOICE, Hit, Stream

_END = re.compile(r"""[.?!\u3002]["')]*\s|[?!\u3002\0]|\n\s*[-*#"'\n]""")
_WISH = re.compile(r"\byou (?:want|wish|would like|d like)\b")
_RULE_WORDS = 60
"""About as long as a rule and its exceptions."""
_STEM = 5
_FEWEST, _SHARE, _HIT_SHARE = 3, 0.5, 0.7


class Restated:
    """Recognises a match with a task that lies in sentences which restate the harness's rules."""

    def __init__(self, before: Stream, stream: Stream) -> None:
        self._stream = stream
        self._known = set(before.words)
        self._stretches: dict[str, set[int]] = defaultdict(set)
        """For each stem, the stretches of the old harness that have it. They overlap by half."""
        for at, stem in _stems(before, range(len(before.words))):
            half = at // (_RULE_WORDS // 2)
            self._stretches[stem] |= {half, half + 1}
        ends = [at for at, gap in enumerate(stream.gaps) if _END.search(gap)]
        sentences = (range(*pair) for pair in pairwise(ends))
        self._restating = {at for each in sentences if self._restates(each) for at in each}

    def excuses(self, hit: Hit) -> bool:
        inside = len(self._restating.intersection(hit.positions))
        return (
            len(hit.positions) > _FEWEST
            and inside >= _HIT_SHARE * len(hit.positions)
            and not any(map(self._is_new_fact, hit.positions))
        )

    def _restates(self, sentence: range) -> bool:
        """A rule does not ask, say `I` or tell what `you want`, as a user and their script do."""
        stream = self._stream
        said = stream.words[sentence.start : sentence.stop]
        if "?" in stream.gaps[sentence.stop] or VOICE & {*said} or _WISH.search(" ".join(said)):
            return False
        stems = {stem for _, stem in _stems(stream, sentence)}
        counts = Counter(stretch for stem in stems for stretch in self._stretches.get(stem, ()))
        return max(counts.values(), default=0) >= max(_FEWEST, _SHARE * len(stems))

    def _is_new_fact(self, at: int) -> bool:
        """A name or a number that the harness lacked."""
        stream, token = self._stream, self._stream.tokens[at]
        is_name = token[0].isupper() and not _END.search(stream.gaps[at])
        is_new = stream.words[at] not in self._known and stream.words[at] not in FUNCTION_WORDS
        return is_new and (is_name or not token.isalpha())


def _stems(stream: Stream, positions: range) -> Iterator[tuple[int, str]]:
    """Short enough for `cancel` to meet `cancellation`."""
    terms = stream.terms
    return ((at, terms[at][:_STEM]) for at in positions if terms[at] not in FUNCTION_WORDS)
