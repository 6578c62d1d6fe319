"""Matching ids with tests' names, which a tool may spell one way to run and another to report."""

import re
from collections.abc import Collection, Sequence

from git_evolve.config.fields import Command

_JOINTS = (".", "::", "#", " ")
_NESTING = re.compile(" [>\u203a] ")
"""Vitest and Jest show it between a `describe` and its tests, but select tests by a space."""
_SCRIPT_FILE = re.compile(r"^\S+\.(?:test|spec|eval)\.[cm]?[jt]sx?(?: [>\u203a] |::|[#. ])")


def pattern_for(ids: Sequence[str], command: Command) -> str:
    # Not `re.escape`, whose "\ " some regular expression engines refuse.
    names = (re.sub(r"[][\\^$.*+?(){}|/]", r"\\\g<0>", _SCRIPT_FILE.sub("", n)) for n in ids)
    choices = "|".join(_NESTING.sub("( | > | \u203a )", name) for name in names)
    describes = "(.* )?" if re.search(r"\b(?:jest|vitest)\b", str(command)) else ""
    return f"^{describes}({choices})$"


def ids_of(tests: Sequence[tuple[str, str]], wanted: Collection[str]) -> list[str]:
    """For each test's class and name, the id that means it, or else its name."""
    ids = {_flat(each): each for each in wanted} | {each: each for each in wanted}
    found: dict[tuple[str, str], str] = {}
    for group, name in tests:
        spellings = [*(f"{group}{joint}{name}" for joint in _JOINTS), name]
        if known := [each for each in (*spellings, *map(_flat, spellings)) if each in ids]:
            found[group, name] = ids[known[0]]
    # An id may add the file or omit `describe` blocks, if one test fits. The longest picks first.
    for each in sorted(set(wanted) - set(found.values()), key=len, reverse=True):
        ending = f" {_flat(_SCRIPT_FILE.sub('', each))}"
        fitting = {t for t in tests if t not in found and f" {_flat(t[1])}".endswith(ending)}
        if len(fitting) == 1:
            found[fitting.pop()] = each
    return [found.get(test, test[1]) for test in tests]


def _flat(name: str) -> str:
    return " ".join(_NESTING.sub(" ", name).split())
