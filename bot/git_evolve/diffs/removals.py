"""Finding the text that a change takes away, as opposed to text that it moves or rewords."""

import re
from collections.abc import Collection, Iterable
from difflib import SequenceMatcher

from git_evolve.records.changes import Versions


def removed_passages(versions: Versions, exempt: Collection[str]) -> list[str]:
    """Names each passage that gives way to fewer words, such as `lines 7-9 of prompt.md`.

    A line does not count if it is `exempt`, or if it still stands in one of the changed files.
    """
    before, after = (
        {line.strip() for texts in versions.values() for line in texts[side].splitlines()}
        for side in (0, 1)
    )
    passages = []
    for path, texts in versions.items():
        old, new = ([line.strip() for line in text.splitlines()] for text in texts)
        for _, start, end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes():
            lost = [line for line in old[start:end] if line not in after and line not in exempt]
            gained = [line for line in new[new_start:new_end] if line not in before]
            if _words(lost) > _words(gained):
                span = f"line {end}" if end == start + 1 else f"lines {start + 1}-{end}"
                passages.append(f"{span} of {path}")
    return passages


def _words(lines: Iterable[str]) -> int:
    return sum(len(re.findall(r"\w+", line)) for line in lines)
