"""Lines that the harness's authors have marked as not to be changed."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from git_evolve.records import Finding, digest

_MARKER = re.compile(r"\bevolve:(freeze|end)\b")


@dataclass(frozen=True)
class _Region:
    start: int
    lines: tuple[str, ...]
    """With the lines of its markers."""


def check_frozen(path: str, old: str, new: str, *, may_freeze: bool) -> Iterator[Finding]:
    """Unless the author `may_freeze`, new markers are refused too, since they bind later edits."""
    if "evolve:" not in old and "evolve:" not in new:
        return
    before, after = old.splitlines(), new.splitlines()
    unmatched = list(_regions(after))
    for region in _regions(before):
        same = next((each for each in unmatched if each.lines == region.lines), None)
        if same:
            unmatched.remove(same)
        if same is None or _has_moved(region, before, same, after):
            span = f"lines {region.start + 1} to {region.start + len(region.lines)}"
            message = (
                f"{'moves' if same else 'changes'} what was {span}, which are frozen with "
                "`evolve:freeze`; put them and their markers back as they were"
            )
            yield Finding("scope", path, None, message).named(digest(path, region.lines, new))
            return
    if unmatched and not may_freeze:
        message = "adds an `evolve:freeze` marker, which only a person may do; remove it"
        yield Finding("scope", path, unmatched[0].start + 1, message)


def _regions(lines: list[str]) -> Iterator[_Region]:
    """Markers may nest, and one that is never closed freezes the rest of its file."""
    depth, start = 0, 0
    for number, line in enumerate(lines):
        was_open, markers = depth > 0, _MARKER.findall(line)
        for marker in markers:
            depth = depth + 1 if marker == "freeze" else max(depth - 1, 0)
        start = start if was_open else number
        if (was_open or "freeze" in markers) and (not depth or number == len(lines) - 1):
            yield _Region(start, tuple(lines[start : number + 1]))


def _has_moved(old: _Region, before: list[str], new: _Region, after: list[str]) -> bool:
    """Whether a line that stood only on one side of the region now stands only on the other."""
    (above, below), (now_above, now_below) = _sides(old, before), _sides(new, after)
    return bool(above & now_below or below & now_above)


def _sides(region: _Region, lines: list[str]) -> tuple[set[str], set[str]]:
    counts = Counter(lines)
    parts = lines[: region.start], lines[region.start + len(region.lines) :]
    above, below = (
        {ln for ln in part if counts[ln] == 1 and re.search(r"\w", ln)} for part in parts
    )
    return above, below
