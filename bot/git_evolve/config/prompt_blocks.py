"""Prompts that are kept inside a YAML file, as many agents keep theirs."""

import re
from collections.abc import Iterator

_NAME = (
    r"\w*prompts?|instructions?|system|"
    r"(?:system|instance|user|task|observation|\w*error)_(?:template|message)"
)
_BLOCK = re.compile(
    rf"^( *)(?:{_NAME}): *[|>][-+]? *\r?\n((?:(?:\1 +\S.*| *\r?)(?:\n|\Z))+)", re.MULTILINE | re.I
)


def prompt_blocks(path: str, text: str) -> Iterator[tuple[int, str]]:
    """Where each starts in `text`, and its lines with their indentation."""
    if path.endswith((".yaml", ".yml")):
        yield from ((found.start(2), found[2]) for found in _BLOCK.finditer(text))


def prompt_lines(path: str, text: str) -> set[int]:
    """Their line numbers, from 1."""
    numbers: set[int] = set()
    first, counted = 1, 0
    for start, block in prompt_blocks(path, text):
        first, counted = first + text.count("\n", counted, start), start
        numbers.update(range(first, first + block.removesuffix("\n").count("\n") + 1))
    return numbers
