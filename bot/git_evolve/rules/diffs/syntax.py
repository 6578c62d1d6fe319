"""Whether a file still parses, for the formats whose syntax a merge of lines can break."""

import ast
import json
import tomllib
import warnings
from collections.abc import Callable
from pathlib import PurePosixPath

import yaml


def _yaml(content: bytes) -> object:
    """Without building values, so that custom tags and large aliases do no harm."""
    return list(yaml.parse(content))


_PARSERS: dict[str, Callable[[bytes], object]] = {
    ".py": ast.parse,
    ".json": json.loads,
    ".toml": lambda content: tomllib.loads(content.decode()),
    ".yaml": _yaml,
    ".yml": _yaml,
}


def syntax_error(path: str, content: bytes | None) -> str | None:
    """None also for a file that is absent, or in any other format."""
    if content is None or (parse := _PARSERS.get(PurePosixPath(path).suffix.lower())) is None:
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            parse(content)
    except (SyntaxError, ValueError, RecursionError, yaml.YAMLError) as error:
        return " ".join(str(error).split())
    return None
