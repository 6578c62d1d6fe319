"""Reading and changing one setting in YAML, JSON or TOML, leaving every other byte alone."""

import json
import re
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Any

import tomlkit
import yaml
from yaml.reader import Reader

Steps = list[Any]

_STRING_OR_BLANK = re.compile(r'("(?:[^"\\]|\\.)*")|//[^\n]*|/\*.*?\*/|[\s\ufeff]', re.DOTALL)
_FORMATS = {".yaml": "YAML", ".yml": "YAML", ".json": "JSON", ".jsonc": "JSON", ".toml": "TOML"}
_SHARED = "is tied to another setting by a YAML anchor. Write it out by itself."


class SettingError(Exception):
    """A setting cannot be read or changed in its file. The message says why."""


def read_setting(path: str, text: str, key: str) -> Any:
    """Reads the value at `key`, which is dotted, with numbers for positions in lists."""
    value = _load(path, text)
    for step in _steps(value, key):
        value = value[step]
    return value


def write_setting(path: str, text: str, key: str, value: Any) -> str:
    expected = _load(path, text)
    steps = _steps(expected, key)
    if _format(path) == "TOML":
        if value is None:
            raise SettingError("cannot be null in TOML. Drop that value.")
        document = tomlkit.parse(text)
        _assign(document, steps, value)
        return tomlkit.dumps(document)
    start, end, literal = (_in_json if _format(path) == "JSON" else _in_yaml)(text, steps, value)
    changed = text[:start] + literal + text[end:]
    _assign(expected, steps, value)
    with suppress(SettingError):
        if _load(path, changed) == expected:
            return changed
    raise SettingError(_SHARED)


def _format(path: str) -> str:
    if (name := _FORMATS.get(PurePosixPath(path).suffix.lower())) is None:
        raise SettingError("is not in a YAML, JSON or TOML file. Move it to one.")
    return name


def _load(path: str, text: str) -> Any:
    try:
        if _format(path) == "TOML":
            return tomlkit.parse(text).unwrap()
        if _format(path) == "JSON":
            return json.loads(_without_comments(text))
        return yaml.safe_load(text)
    except (ValueError, yaml.YAMLError):
        raise SettingError(f"is in a file that is not valid {_format(path)}. Fix it.") from None


def _steps(data: Any, key: str) -> Steps:
    """Splits a dotted key. A name may hold dots, so each level takes its longest match."""
    names = range(len(data)) if isinstance(data, list) else data if isinstance(data, dict) else ()
    for name in sorted(names, key=lambda name: -len(str(name))):
        if key == str(name):
            return [name]
        if key.startswith(f"{name}."):
            return [name, *_steps(data[name], key.removeprefix(f"{name}."))]
    raise SettingError("is not in that file. Add it there with its present value.")


def _assign(data: Any, steps: Steps, value: Any) -> None:
    for step in steps[:-1]:
        data = data[step]
    data[steps[-1]] = value


def _node_at(text: str, steps: Steps) -> Any:
    """The YAML node of a setting, which knows where it stands in the text."""
    node: Any = yaml.compose(text, yaml.SafeLoader)
    for step in steps:
        if isinstance(node, yaml.SequenceNode):
            node = node.value[step]
        elif (node := next((v for k, v in node.value if k.value == str(step)), None)) is None:
            raise SettingError(_SHARED)
    return node


def _in_yaml(text: str, steps: Steps, value: Any) -> tuple[int, int, str]:
    """Where the setting's value starts and ends, and the text that replaces it."""
    node = _node_at(text, steps)
    # Dumped inside a list, so that the literal is safe in a flow collection too.
    dumped = yaml.safe_dump([value], default_flow_style=True, allow_unicode=True, width=2**30)
    literal = dumped.strip()[1:-1]
    if "\n" in literal:
        literal = json.dumps(value, ensure_ascii=False)
    last = node
    while isinstance(last, yaml.CollectionNode) and not last.flow_style:
        # A block's own end lies past any comments that follow it; its last value's does not.
        last = last.value[-1][1] if isinstance(last, yaml.MappingNode) else last.value[-1]
    start = node.start_mark.index
    end = start + len(text[start : last.end_mark.index].rstrip())
    if start == end or (last is not node and isinstance(node, yaml.SequenceNode)):
        literal = f" {literal}"
    return start, end, literal


def _in_json(text: str, steps: Steps, value: Any) -> tuple[int, int, str]:
    """Likewise for JSON, which is YAML once its comments and control characters are masked."""
    node = _node_at(Reader.NON_PRINTABLE.sub("?", _without_comments(text)), steps)
    return node.start_mark.index, node.end_mark.index, json.dumps(value, ensure_ascii=False)


def _without_comments(text: str) -> str:
    """JSON with spaces in place of its comments, tabs and line ends, so that nothing moves."""
    return _STRING_OR_BLANK.sub(lambda found: found[1] or " " * len(found[0]), text)
