"""Whether a file still parses, and defines each name once, after an edit or a merge."""

import configparser
import re
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import PurePosixPath

import yaml

from git_evolve.config.paths import is_prose
from git_evolve.diffs import definitions
from git_evolve.diffs.definitions import Scopes

_Reader = Callable[[bytes], Scopes]


def _jinja(content: bytes) -> Scopes:
    import jinja2

    extensions = ["jinja2.ext.do", "jinja2.ext.loopcontrols", "jinja2.ext.i18n"]
    try:
        template = jinja2.Environment(extensions=extensions).parse(content.decode())
    except jinja2.TemplateSyntaxError as error:
        raise ValueError(f"line {error.lineno}: {error.message}") from None
    yield [node.name for node in template.body if isinstance(node, jinja2.nodes.Macro)]
    yield [node.name for node in template.find_all(jinja2.nodes.Block)]


def _xml(content: bytes) -> Scopes:
    from defusedxml import ElementTree

    ElementTree.fromstring(content)
    yield []


_JINJA = re.compile(rb"\{%-?\s*(?:if|for|include|set|block)\b|\{\{-?\s*[\w.]+\s*\|")
"""What sets Jinja apart from other templates with double braces."""
_FRONT_MATTER = re.compile(rb"---\r?\n(.*?\n)---", re.DOTALL)
_PARSERS: dict[str, _Reader] = {
    ".py": definitions.in_python,
    ".json": definitions.in_json,
    ".toml": definitions.in_toml,
    ".env": definitions.in_dotenv,
    ".xml": _xml,
    **dict.fromkeys((".yaml", ".yml"), definitions.in_yaml),
    **dict.fromkeys((".ini", ".cfg"), definitions.in_ini),
    **dict.fromkeys((".j2", ".jinja", ".jinja2"), _jinja),
}
_SETTINGS = (".json", ".jsonc", ".json5", ".toml", ".yaml", ".yml", ".env", ".envrc", ".ini")
_MORE_SETTINGS = (".cfg", ".conf", ".properties", ".hcl", ".tf", ".tfvars")
_CODE = (".py", ".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".tsx", ".sh", ".bash", ".rb", ".go")
_INDENTED = (*_SETTINGS, *_MORE_SETTINGS, *_CODE, ".rs", ".lua", ".php")
"""Without a parser, or in a dialect that it refuses, these are read by their indentation."""


def new_syntax_error(path: str, old: bytes | None, new: bytes | None) -> str | None:
    """None also if the file did not parse before, since it is then in some other dialect."""
    if new is None or (parser := _parser(path, old)) is None:
        return None
    before = Counter[str]() if old is None else _read(parser, old)
    if isinstance(before, str):
        return None
    if isinstance(after := _read(parser, new), str):
        return after
    repeated = (name for name, count in after.items() if count > 1 >= before[name])
    name = next((name for name in repeated if not definitions.is_list_item(name)), None)
    return name and f"it defines {name} twice"


def is_sound_merge(path: str, merged: bytes, sides: Sequence[bytes]) -> bool:
    """Whether it parses as its sides do, and defines only what one of them does, and only once.

    A name that neither side has is a key or a function that landed in the other's new section.
    """
    reader = _parser(path, b"".join(sides))
    if reader and not any(isinstance(_read(reader, side), str) for side in sides):
        if not _adds_no_name(reader, merged, sides):
            return False
    elif _suffix(path) in _INDENTED:
        return _adds_no_name(definitions.by_indentation, merged, sides)
    return not is_prose(path) or _adds_no_name(_front_matter, merged, sides)


def _adds_no_name(reader: _Reader, merged: bytes, sides: Sequence[bytes]) -> bool:
    """A name that one side repeats already is of a kind that may be repeated."""
    if isinstance(names := _read(reader, merged), str):
        return False
    known = Counter[str]()
    for side in sides:
        known |= Counter(_read(reader, side))
    return all(count <= known[name] or known[name] > 1 for name, count in names.items())


def _front_matter(content: bytes) -> Scopes:
    found = _FRONT_MATTER.match(content)
    return definitions.by_indentation(found[1] if found else b"")


def _suffix(path: str) -> str:
    name = PurePosixPath(path).name.lower()
    suffix = f".{name.rpartition('.')[2]}"
    return ".env" if name.startswith(".env.") and suffix not in _PARSERS else suffix


def _parser(path: str, content: bytes | None) -> _Reader | None:
    is_template = content and is_prose(path) and _JINJA.search(content)
    return _PARSERS.get(_suffix(path), _jinja if is_template else None)


@lru_cache(64)
def _read(reader: _Reader, content: bytes) -> Counter[str] | str:
    """How often one scope defines each name at most, or else why the file does not parse."""
    names = Counter[str]()
    try:
        with warnings.catch_warnings(action="ignore"):
            for scope in reader(content):
                for name, count in Counter(scope).items():
                    names[name] = max(names[name], count)
    except (SyntaxError, ValueError, RecursionError, yaml.YAMLError, configparser.Error) as error:
        return " ".join(str(error).split())
    return names
