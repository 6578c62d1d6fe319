"""Which of a promptfoo test's variables hold its answer."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from git_evolve.diffs.words import strings

_TEMPLATE = re.compile(r"\{[{%](.*?)[%}]\}", re.DOTALL)


def answer_variables(tests: Sequence[Mapping[str, Any]], prompts: Any, checks: Any) -> list[str]:
    """Those that an assertion reads and no prompt does.

    `checks` has the assertions, and the text of the files that they name.
    """
    inputs = _with_nested(_read_by(prompts), tests)
    checked = _with_nested(_read_by(checks), tests)
    return sorted((checked - inputs - {"id"}) & {name for test in tests for name in test})


def _read_by(value: Any) -> set[str]:
    """A script can reach `vars` in many ways, so each word of one that mentions it counts."""
    texts = set(strings(value))
    code = (t if re.search(r"\bvars\b", t) else " ".join(_TEMPLATE.findall(t)) for t in texts)
    return {word for text in code for word in _names_in(text)}


def _names_in(code: str) -> Iterable[str]:
    quoted = re.findall(r"""(?=["']([^"'\n]{1,80})["'])""", code)
    return {*re.findall(r"\w+", code), *re.findall(r"[\w-]+", code), *quoted}


def _with_nested(names: set[str], tests: Sequence[Mapping[str, Any]]) -> set[str]:
    """A variable's value may be a template of other variables."""
    new = names = names - {"assert"}
    while new:
        values = strings([test[name] for test in tests for name in new.intersection(test)])
        inner = " ".join(code for value in values for code in _TEMPLATE.findall(value))
        new = set(_names_in(inner)) - names - {"assert"}
        names = names | new
    return names
