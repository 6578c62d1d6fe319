"""The kinds of value that `evolve.yaml` takes, with their shorter spellings."""

import shlex
from typing import Annotated, Any, ClassVar

from pydantic import (
    AfterValidator,
    BeforeValidator,
    GetJsonSchemaHandler,
    ValidationInfo,
    model_validator,
)
from pydantic_core import CoreSchema

from git_evolve.config.location import rooted
from git_evolve.config.parsing import Section


def _from_root(path: str, info: ValidationInfo) -> str:
    """Respells a path from the repository's root. The context is the config's folder."""
    normal = rooted(info.context or "", path)
    if not path or path.startswith("~") or normal.startswith(("/", "../")) or normal == "..":
        start = f"{info.context}/" if info.context else "its root"
        raise ValueError(f"'{path}' is not in the repository. Give a path from {start}.")
    return normal


def _as_written(path: str, info: ValidationInfo) -> str:
    _from_root(path, info)
    return rooted("", path)


def _as_list(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _as_ids(value: object) -> object:
    ids = value if isinstance(value, list) else [value]
    return [str(given) if isinstance(given, int) else given for given in ids]


def _as_variables(value: object) -> object:
    if isinstance(value, dict):
        return [name if text is None else f"{name}={text}" for name, text in value.items()]
    return _as_list(value)


def _as_command(value: object) -> object:
    if isinstance(value, list) and value and all(isinstance(w, str | int | float) for w in value):
        return [str(word) for word in value]
    if not isinstance(value, str) or not value.strip():
        raise ValueError("should be a shell string or a list of arguments, such as: python run.py")
    try:
        shlex.split(value, comments=True)
    except ValueError as error:
        raise ValueError(f"is not a shell command ({error}). Close the quotes.") from None
    return value


_Words = str | list[str]
_Scalar = str | float | bool | None

RepoPath = Annotated[str, AfterValidator(_from_root)]
"""A path that is written relative to the config's folder, and stored relative to the root."""
LocalPath = Annotated[str, AfterValidator(_as_written)]
"""A path that is stored as it is written, because a command uses it."""
Paths = Annotated[list[RepoPath], BeforeValidator(_as_list, _Words)]
Names = Annotated[list[str], BeforeValidator(_as_list, _Words)]
Ids = Annotated[list[str], BeforeValidator(_as_ids, str | int | list[str | int])]
Variables = Annotated[list[str], BeforeValidator(_as_variables, _Words | dict[str, _Scalar])]
Command = Annotated[_Words, BeforeValidator(_as_command, str | list[str | float])]


class Shorthand(Section):
    """A section that may be written as just the value of its main key."""

    main_key: ClassVar[str]

    @model_validator(mode="before")
    @classmethod
    def _expand(cls, value: object) -> object:
        return {cls.main_key: value} if isinstance(value, str | list) else value

    @classmethod
    def __get_pydantic_json_schema__(
        cls, schema: CoreSchema, handler: GetJsonSchemaHandler
    ) -> dict[str, Any]:
        found = handler(schema)
        mapping = handler.resolve_ref_schema(found)
        if "properties" in mapping:
            either = {"anyOf": [dict(mapping), mapping["properties"][cls.main_key]]}
            mapping.clear()
            mapping.update(either)
        return found
