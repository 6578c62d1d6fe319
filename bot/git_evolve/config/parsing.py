"""Reading a YAML document into a schema, with one useful message for a mistake."""

import difflib
import re
import typing
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import yaml
from pydantic import (
    BaseModel,
    ConfigDict,
    ValidationError,
    ValidatorFunctionWrapHandler,
    field_validator,
)
from pydantic.fields import FieldInfo
from pydantic_core import ErrorDetails

from git_evolve.config.bounded_yaml import load_yaml, read_text
from git_evolve.errors import ConfigError

Location = Sequence[str | int]
_MEGABYTES = 5
_NUMBER = re.compile(r"[-+]?(?:\d[\d_]{0,30}(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d\d?)?")
_SWITCHES = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


class Section(BaseModel):
    """A mapping that users write. A field's first example is shown when it is wrong."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        strict=True,
        allow_inf_nan=False,
        defer_build=True,
        serialize_by_alias=True,
    )

    @field_validator("*", mode="wrap")
    @classmethod
    def _whatever_its_quotes(cls, value: object, validate: ValidatorFunctionWrapHandler) -> object:
        """Accepts a quoted number or switch, and a number where text is expected."""
        try:
            return validate(value)
        except ValidationError as invalid:
            if not invalid.errors()[0]["type"].endswith("_type"):
                raise
            try:
                return validate(_requoted(value))
            except ValidationError as again:
                raise invalid if again.errors()[0]["type"].endswith("_type") else again from None


SectionT = TypeVar("SectionT", bound=Section)


@dataclass(frozen=True)
class Document:
    """A parsed YAML file that remembers its lines, so that an error can point to one."""

    name: str
    data: Any
    root: yaml.Node | None
    prefix: tuple[str, ...] = ()
    """Where `data` sits in the file."""
    folder: str = ""
    """Where its paths start."""

    @classmethod
    def parse(cls, name: str, content: bytes, folder: str = "") -> "Document":
        return cls(name, *load_yaml(name, read_text(name, content, _MEGABYTES)), folder=folder)

    def inside(self, key: str, data: Any) -> "Document":
        return replace(self, data=data, prefix=(*self.prefix, key))

    def validate(self, schema: type[SectionT]) -> SectionT:
        try:
            return schema.model_validate(without_blanks(schema, self.data), context=self.folder)
        except ValidationError as invalid:
            # A misspelt key also makes the right one missing; the spelling is the cause.
            error = min(invalid.errors(), key=lambda e: e["type"] != "extra_forbidden")
            raise self.error(error["loc"], _explain(schema, error)) from None

    def has(self, location: Location) -> bool:
        """Whether the user wrote this key."""
        data = self.data
        for part in location:
            if not isinstance(data, dict) or part not in data:
                return False
            data = data[part]
        return True

    def error(self, location: Location, problem: str) -> ConfigError:
        return ConfigError(self.remark(location, problem))

    def remark(self, location: Location, text: str) -> str:
        """The text, after the file, line and key that it is about."""
        path = (*self.prefix, *location)
        key = ".".join(str(part) for part in path)
        return f"{self.name}{self._line(path)}: {key}{': ' if key else ''}{text}"

    def _line(self, path: Location) -> str:
        node, line = self.root, ""
        for part in path:
            if isinstance(node, yaml.MappingNode):
                for key, value in node.value:
                    if key.value == str(part):
                        node, line = value, f":{key.start_mark.line + 1}"
        return line


def suggest(word: str, choices: Iterable[str]) -> str:
    known = sorted(choices)
    if close := difflib.get_close_matches(word, known, n=1):
        return f"Did you mean '{close[0]}'?"
    return f"Choose from: {', '.join(known[:30])}{', and more' if len(known) > 30 else ''}."


def keys_of(section: type[BaseModel]) -> dict[str, FieldInfo]:
    return {field.alias or name: field for name, field in section.model_fields.items()}


def without_blanks(section: type[BaseModel], data: Any) -> Any:
    """Drops the keys that have no value, unless `null` is one of their values."""
    if not isinstance(data, dict):
        return data
    fields, kept = keys_of(section), dict(data)
    for key in data.keys() & fields.keys():
        kind = fields[key].annotation
        if data[key] is None and type(None) not in typing.get_args(kind):
            del kept[key]
        elif typing.get_origin(kind) is not dict and (inner := _section_in(kind)):
            kept[key] = without_blanks(inner, data[key])
    return kept


def _requoted(value: object) -> object:
    """A text as the number or switch that it spells, and a number as text or as an integer."""
    if isinstance(value, str) and _NUMBER.fullmatch(value.strip()):
        number = float(value.replace("_", ""))
        return int(number) if number.is_integer() else number
    if isinstance(value, str):
        return _SWITCHES.get(value.strip().lower(), value)
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return str(value) if type(value) is int else value


def _explain(schema: type[BaseModel], error: ErrorDetails) -> str:
    location = error["loc"]
    section, field = _find(schema, location)
    if error["type"] == "extra_forbidden":
        return f"unknown key. {suggest(str(location[-1]), keys_of(section))}"
    if error["type"] == "value_error":
        return str(error["ctx"]["error"])
    example = f" For example: {field.examples[0]}" if field and field.examples else ""
    if error["type"] == "missing":
        return f"is missing.{example}"
    if error["type"] in ("model_type", "dict_type"):
        keys = f" Its keys: {', '.join(keys_of(section))}."
        return f"should be a mapping, but is {_show(error['input'])}.{example or keys}"
    wanted = (
        error["msg"].removeprefix("Input ").replace("a valid ", "a ").replace("a int", "an int")
    )
    return f"{wanted}, but is {_show(error['input'])}.{example}"


def _show(value: object) -> str:
    return "empty" if value in (None, "", []) else f"{value!r:.60}"


def _find(schema: type[BaseModel], location: Location) -> tuple[type[BaseModel], FieldInfo | None]:
    """The innermost section and field along `location`."""
    field = None
    for part in location:
        if isinstance(part, str) and part in keys_of(schema):
            field = keys_of(schema)[part]
            schema = _section_in(field.annotation) or schema
    return schema, field


def _section_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_section_in, typing.get_args(annotation))), None)
