"""Reading a YAML document into a schema, with one useful message for a mistake."""

import difflib
import typing
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic.fields import FieldInfo
from pydantic_core import ErrorDetails

from git_evolve.errors import ConfigError

Location = Sequence[str | int]


class Section(BaseModel):
    """A mapping that users write. A field's first example is shown when it is wrong."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, strict=True, allow_inf_nan=False, defer_build=True
    )


SectionT = TypeVar("SectionT", bound=Section)


@dataclass(frozen=True)
class Document:
    name: str
    data: Any
    root: yaml.Node | None
    prefix: tuple[str, ...] = ()
    """Where `data` sits in the file."""

    @classmethod
    def parse(cls, name: str, content: bytes) -> "Document":
        try:
            document = cls(name, yaml.safe_load(content), yaml.compose(content, yaml.SafeLoader))
        except yaml.MarkedYAMLError as error:
            mark = error.problem_mark
            raise ConfigError(
                f"{name}:{mark.line + 1 if mark else 1}: not valid YAML: {error.problem}. Indent "
                "with spaces, close brackets, and quote a value that has ': ' or starts with '*'."
            ) from None
        except yaml.YAMLError:
            raise ConfigError(f"{name}: not readable as text. Save it as UTF-8.") from None
        except ValueError as error:
            raise ConfigError(f"{name}: a date is not valid: {error}. Quote it.") from None
        document._refuse_repeated_keys(document.root, set())
        return document

    def inside(self, key: str, data: Any) -> "Document":
        return Document(self.name, data, self.root, (*self.prefix, key))

    def validate(self, schema: type[SectionT]) -> SectionT:
        try:
            return schema.model_validate(self.data)
        except ValidationError as invalid:
            # A misspelt key also makes the right one missing; the spelling is the cause.
            error = min(invalid.errors(), key=lambda e: e["type"] != "extra_forbidden")
            raise self.error(error["loc"], _explain(schema, error)) from None

    def error(self, location: Location, problem: str) -> ConfigError:
        path = (*self.prefix, *location)
        key = ".".join(str(part) for part in path)
        return ConfigError(f"{self.name}{self._line(path)}: {key}{': ' if key else ''}{problem}")

    def _line(self, path: Location) -> str:
        node, line = self.root, ""
        for part in path:
            if isinstance(node, yaml.MappingNode):
                for key, value in node.value:
                    if key.value == str(part):
                        node, line = value, f":{key.start_mark.line + 1}"
        return line

    def _refuse_repeated_keys(self, node: yaml.Node | None, visited: set[int]) -> None:
        if not isinstance(node, yaml.MappingNode) or id(node) in visited:
            return
        visited.add(id(node))
        seen = set()
        for key, value in node.value:
            if key.value in seen:
                place = f"{self.name}:{key.start_mark.line + 1}"
                raise ConfigError(f"{place}: {key.value}: given twice. Keep one.")
            seen.add(key.value)
            self._refuse_repeated_keys(value, visited)


def suggest(word: str, choices: Iterable[str]) -> str:
    known = sorted(choices)
    if close := difflib.get_close_matches(word, known, n=1):
        return f"Did you mean '{close[0]}'?"
    return f"Choose from: {', '.join(known)}."


def _explain(schema: type[BaseModel], error: ErrorDetails) -> str:
    location = error["loc"]
    section, field = _find(schema, location)
    if error["type"] == "extra_forbidden":
        return f"unknown key. {suggest(str(location[-1]), section.model_fields)}"
    if error["type"] == "value_error":
        return str(error["ctx"]["error"])
    example = f" For example: {field.examples[0]}" if field and field.examples else ""
    if error["type"] == "missing":
        return f"is missing.{example}"
    if error["type"] in ("model_type", "dict_type"):
        keys = f" Its keys: {', '.join(section.model_fields)}."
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
        if isinstance(part, str) and part in schema.model_fields:
            field = schema.model_fields[part]
            schema = _section_in(field.annotation) or schema
    return schema, field


def _section_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_section_in, typing.get_args(annotation))), None)
