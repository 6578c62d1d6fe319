"""Checking requests and replies against GitHub's published OpenAPI description."""

import functools
import json
import re
from pathlib import Path

from jsonschema import Draft4Validator


class Description:
    """GitHub's published OpenAPI description."""

    def __init__(self, path):
        self.document = json.loads(Path(path).read_bytes())
        self.templates = sorted(self.document["paths"], key=lambda name: name.count("{"))
        self.operations = {}

    def check(self, method, path, query, body, status, reply):
        """The reply with every field that GitHub requires, and what is wrong with the exchange."""
        operation = self._operation(method.lower(), path)
        if not operation:
            return reply, ["no such operation"]
        known = {p["name"]: p["schema"] for p in operation["parameters"] if p["in"] == "query"}
        typed = {
            name: int(text)
            if text.isdigit() and known.get(name, {}).get("type") == "integer"
            else text
            for name, text in query.items()
        }
        problems = _problems("query", {"properties": known}, typed)
        problems += _problems("body", _json_schema(operation.get("requestBody", {})), body)
        if status < 300:
            schema = _json_schema(operation["responses"].get(str(status), {}))
            reply = _filled(schema, reply)
            problems += _problems("reply", schema, reply)
        return reply, problems

    def _operation(self, method, path):
        for template in self.templates:
            operation = self.document["paths"][template].get(method)
            if operation and re.fullmatch(re.sub(r"{.*?}", "[^/]+", template), path):
                if (method, template) not in self.operations:
                    self.operations[method, template] = {"parameters": []} | self._plain(operation)
                return self.operations[method, template]
        return None

    def _plain(self, node):
        """JSON Schema with neither references nor `nullable`."""
        if isinstance(node, list):
            return [self._plain(item) for item in node]
        if not isinstance(node, dict):
            return node
        if "$ref" in node:
            target = functools.reduce(dict.get, node["$ref"].split("/")[1:], self.document)
            return self._plain(target)
        node = {key: self._plain(value) for key, value in node.items() if key != "examples"}
        return {"anyOf": [{"type": "null"}, node]} if node.pop("nullable", False) else node


load_description = functools.cache(Description)
_BLANKS = {"string": "", "integer": 0, "number": 0, "boolean": False, "array": [], "object": {}}


def _json_schema(part):
    return part.get("content", {}).get("application/json", {}).get("schema", {})


def _parts(schema):
    yield schema
    for key in ("allOf", "anyOf", "oneOf"):
        for part in schema.get(key, []):
            yield from _parts(part)


def _properties(schema):
    parts = reversed(list(_parts(schema)))
    return {name: field for part in parts for name, field in part.get("properties", {}).items()}


def _items(schema):
    return next((part["items"] for part in _parts(schema) if "items" in part), {})


def _blank(schema):
    part = next((part for part in _parts(schema) if "type" in part), {})
    if "enum" in part:
        return part["enum"][0]
    dated = part.get("format") == "date-time"
    return "2020-01-01T00:00:00Z" if dated else _BLANKS.get(part.get("type"))


def _filled(schema, value):
    if isinstance(value, list):
        return [_filled(_items(schema), item) for item in value]
    if not isinstance(value, dict):
        return value
    fields = _properties(schema)
    required = [name for part in _parts(schema) for name in part.get("required", [])]
    value = {name: _blank(fields.get(name, {})) for name in required} | value
    return {name: _filled(fields.get(name, {}), field) for name, field in value.items()}


def _undeclared(where, schema, value):
    if isinstance(value, list):
        for item in value:
            yield from _undeclared(f"{where}[]", _items(schema), item)
    elif isinstance(value, dict):
        fields = _properties(schema)
        for name, field in value.items():
            if name in fields:
                yield from _undeclared(f"{where}.{name}", fields[name], field)
            else:
                yield f"{where}.{name} is not declared"


def _problems(where, schema, value):
    errors = Draft4Validator(schema).iter_errors(value)
    wrong = [f"{where}{error.json_path[1:]}: {error.message[-200:]}" for error in errors]
    return [*wrong, *_undeclared(where, schema, value)]
