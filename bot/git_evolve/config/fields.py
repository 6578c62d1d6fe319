"""The kinds of value that `evolve.yaml` takes, with their shorter spellings."""

import posixpath
import shlex
from typing import Annotated, ClassVar

from pydantic import AfterValidator, BeforeValidator, model_validator

from git_evolve.config.parsing import Section


def _inside_repository(path: str) -> str:
    normal = posixpath.normpath(path)
    if not path or normal.startswith(("/", "../", "~")) or normal == "..":
        raise ValueError(f"'{path}' is not in the repository. Give a path from its root.")
    return normal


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


RepoPath = Annotated[str, AfterValidator(_inside_repository)]
Paths = Annotated[list[RepoPath], BeforeValidator(_as_list)]
Names = Annotated[list[str], BeforeValidator(_as_list)]
Ids = Annotated[list[str], BeforeValidator(_as_ids)]
Variables = Annotated[list[str], BeforeValidator(_as_variables)]
Command = Annotated[str | list[str], BeforeValidator(_as_command)]


class Shorthand(Section):
    """A section that may be written as just the value of its main key."""

    main_key: ClassVar[str]

    @model_validator(mode="before")
    @classmethod
    def _expand(cls, value: object) -> object:
        return {cls.main_key: value} if isinstance(value, str | list) else value
