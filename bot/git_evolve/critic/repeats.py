"""Whether a change makes an edit again, in another place or among other changes."""

import re
from collections.abc import Sequence
from itertools import pairwise

from git_evolve.records import FileChange

_SAME = 0.8
_Pairs = set[tuple[str, str]]


def repeats(changes: Sequence[FileChange], earlier: Sequence[FileChange]) -> bool:
    """It adds most of what `earlier` added or, if that added nothing, removes what it removed."""
    (added, removed), (was_added, was_removed) = _word_pairs(changes), _word_pairs(earlier)
    ours, theirs = (added, was_added) if was_added else (removed, was_removed)
    return bool(theirs) and len(ours & theirs) >= _SAME * len(theirs)


def _word_pairs(changes: Sequence[FileChange]) -> tuple[_Pairs, _Pairs]:
    """Neighbouring words that only the new lines have, and those that only the old lines have."""

    def pairs(lines: Sequence[str]) -> _Pairs:
        found = re.findall(r"-?\d+\.\d+|\w+|[<>!=+*/-]+", " ".join(lines).casefold())
        return set(pairwise(found * 2 if len(found) == 1 else found))

    after = {pair for c in changes for pair in pairs([text for _, text in c.added])}
    before = {pair for change in changes for pair in pairs(change.removed_lines)}
    return after - before, before - after
