"""Naming a field inside a record, as in `meta.gold` or `messages.0.content`.

A key that itself has dots wins. In a list, a number picks one item, counting from the end if it
is negative, and a name is looked for in every item.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

_Keys = tuple[str | int, ...]
_REMOVED = object()


def has_field(record: Mapping[str, Any], path: str) -> bool:
    return bool(_places(record, path))


def field_of(record: Mapping[str, Any], path: str) -> Any:
    """None if there is none, and a list if there are several."""
    values = [_at(record, keys) for keys in _places(record, path)]
    return values if len(values) > 1 else next(iter(values), None)


def without_fields(record: Mapping[str, Any], paths: Iterable[str]) -> dict[str, Any]:
    places = {keys: _REMOVED for path in paths for keys in _places(record, path)}
    return dict(_changed(record, places))


def with_fields_of(
    record: Mapping[str, Any], other: Mapping[str, Any], paths: Iterable[str]
) -> dict[str, Any]:
    """With the values that `other`, a record of the same shape, has in these fields."""
    places = (keys for path in paths for keys in _places(other, path))
    return dict(_changed(record, {keys: _at(other, keys) for keys in places}))


def field_paths(record: Mapping[str, Any]) -> Iterator[str]:
    """Those of its fields, and of the fields of the records in it."""
    for name, value in record.items():
        yield name
        if isinstance(value, dict):
            yield from (f"{name}.{inner}" for inner in field_paths(value))


def _at(value: Any, keys: _Keys) -> Any:
    for key in keys:
        value = value[key]
    return value


def _places(value: Any, path: str) -> list[_Keys]:
    if isinstance(value, list):
        first, _, rest = path.partition(".")
        if not re.fullmatch(r"-?[0-9]{1,9}", first):
            return [(n, *keys) for n, item in enumerate(value) for keys in _places(item, path)]
        if not -len(value) <= int(first) < len(value):
            return []
        index = int(first) % len(value)
        return [(index, *keys) for keys in _places(value[index], rest)] if rest else [(index,)]
    if not isinstance(value, Mapping):
        return []
    if path in value:
        return [(path,)]
    for dot in reversed([n for n, character in enumerate(path) if character == "."]):
        if inner := _places(value.get(path[:dot]), path[dot + 1 :]):
            return [(path[:dot], *keys) for keys in inner]
    return []


def _changed(value: Any, changes: Mapping[_Keys, Any]) -> Any:
    if () in changes or not changes:
        return changes.get((), value)
    if not isinstance(value, Mapping | list):
        return value
    inner: dict[object, dict[_Keys, Any]] = {}
    for keys, new in changes.items():
        inner.setdefault(keys[0], {})[keys[1:]] = new
    items = value.items() if isinstance(value, Mapping) else enumerate(value)
    changed = {key: _changed(item, inner[key]) if key in inner else item for key, item in items}
    kept = {key: item for key, item in changed.items() if item is not _REMOVED}
    return kept if isinstance(value, Mapping) else list(kept.values())
