"""Prompts that are kept inside a YAML file, as many agents keep theirs, or in an eval script."""

import re
from collections.abc import Iterator

EXCERPT_HEADER = "# The parts of this script that may be edited. Keep their names, and this line."
_NAME = (
    r"\w*prompts?|instructions?|system|"
    r"(?:system|instance|user|task|observation|\w*error)_(?:template|message)"
)
_BLOCK = re.compile(
    rf"^( *)(?:{_NAME}): *[|>][-+]? *\r?\n((?:(?:\1 +\S.*| *\r?)(?:\n|\Z))+)", re.MULTILINE | re.I
)
_PROMPT_LIST = re.compile(r"^prompts: *\r?\n(?:(?:[ #-].*|\r?)(?:\n|\Z))+", re.MULTILINE)
_LISTED_BLOCK = re.compile(
    r"^( *)(?:- +|(?:- +)?raw: *)[|>][-+]? *\r?\n((?:(?:\1 +(?!label:|id:)\S.*| *\r?)(?:\n|\Z))+)",
    re.MULTILINE,
)
_LONG_STRING = re.compile(r'("""|\'\'\')(.*?)\1', re.DOTALL)


def prompt_blocks(path: str, text: str) -> Iterator[tuple[int, str]]:
    """Yields where each prompt starts in `text`, and its lines with their indentation."""
    if path.endswith((".yaml", ".yml")):
        yield from ((found.start(2), found[2]) for found in _BLOCK.finditer(text))
        for listed in _PROMPT_LIST.finditer(text):
            blocks = _LISTED_BLOCK.finditer(text, *listed.span())
            yield from ((found.start(2), found[2]) for found in blocks)
    elif text.startswith(EXCERPT_HEADER):
        yield from ((found.start(2), found[2]) for found in _LONG_STRING.finditer(text))


def prompt_lines(path: str, text: str) -> set[int]:
    """Returns the numbers, from 1, of the lines that belong to a prompt."""
    numbers: set[int] = set()
    first, counted = 1, 0
    for start, block in sorted(prompt_blocks(path, text)):
        first, counted = first + text.count("\n", counted, start), start
        numbers.update(range(first, first + block.removesuffix("\n").count("\n") + 1))
    return numbers
