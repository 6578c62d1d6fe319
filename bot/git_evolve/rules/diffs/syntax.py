"""Whether a file still parses after an edit or a merge."""

import ast
import json
import re
import tomllib
import warnings
from collections.abc import Callable
from pathlib import PurePosixPath

import yaml

from git_evolve.config.paths import is_prose


def _yaml(content: bytes) -> object:
    """Without building values, so that custom tags and large aliases do no harm."""
    return list(yaml.parse(content))


def _jinja(content: bytes) -> object:
    import jinja2

    extensions = ["jinja2.ext.do", "jinja2.ext.loopcontrols", "jinja2.ext.i18n"]
    try:
        return jinja2.Environment(extensions=extensions).parse(content.decode())
    except jinja2.TemplateSyntaxError as error:
        raise ValueError(f"line {error.lineno}: {error.message}") from None


_JINJA = re.compile(rb"\{%-?\s*(?:if|for|include|set|block)\b|\{\{-?\s*[\w.]+\s*\|")
"""What sets Jinja apart from other templates with double braces."""
_PARSERS: dict[str, Callable[[bytes], object]] = {
    ".py": ast.parse,
    ".json": json.loads,
    ".toml": lambda content: tomllib.loads(content.decode()),
    ".yaml": _yaml,
    ".yml": _yaml,
    **dict.fromkeys((".j2", ".jinja", ".jinja2"), _jinja),
}


def new_syntax_error(path: str, old: bytes | None, new: bytes | None) -> str | None:
    """None also if the file did not parse before, since it is then in some other dialect."""
    parse = _PARSERS.get(PurePosixPath(path).suffix.lower())
    if parse is None and old and is_prose(path) and _JINJA.search(old):
        parse = _jinja
    if parse is None or new is None or (error := _error(parse, new)) is None:
        return None
    return None if old is not None and _error(parse, old) else error


def _error(parse: Callable[[bytes], object], content: bytes) -> str | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            parse(content)
    except (SyntaxError, ValueError, RecursionError, yaml.YAMLError) as error:
        return " ".join(str(error).split())
    return None
