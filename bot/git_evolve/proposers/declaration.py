"""What a command or a model sends, validated on arrival: its edits, and its tools' arguments."""

import inspect
import posixpath
from collections.abc import Callable
from functools import cache
from typing import Annotated, Any, Unpack

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, create_model
from pydantic.alias_generators import to_pascal

from git_evolve.records import Edit, plain_text, shorten
from git_evolve.redaction import redact, redact_secrets


def _one_line(text: str) -> str:
    if not (line := plain_text(" ".join(redact(text).replace("\0", " ").split())).strip()):
        raise ValueError("must not be empty")
    return shorten(line, 1000)


OneLine = Annotated[str, AfterValidator(_one_line)]


class DeclaredEdit(BaseModel):
    """One edit that you made: its component, why it should help, and the files it changed."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    component: OneLine
    hypothesis: OneLine
    files: list[str]
    predicts: list[str] = []

    def as_edit(self) -> Edit:
        files = dict.fromkeys(posixpath.normpath(redact_secrets(path)) for path in self.files)
        predicts = tuple(map(redact_secrets, self.predicts))
        return Edit(self.component, self.hypothesis, tuple(files), predicts)


class Declaration(BaseModel):
    """The reply in which a proposer's program lists its edits and what it spent."""

    edits: list[DeclaredEdit]
    usd: float | None = Field(None, ge=0, allow_inf_nan=False)


@cache
def arguments_of(method: Callable[..., Any], **config: Unpack[ConfigDict]) -> type[BaseModel]:
    """A schema of an unbound method's parameters, which its docstring describes to a model."""
    fields: dict[str, Any] = {
        name: (each.annotation, ... if each.default is each.empty else each.default)
        for name, each in list(inspect.signature(method).parameters.items())[1:]
    }
    title = to_pascal(method.__name__.strip("_"))
    return create_model(title, __doc__=method.__doc__, __config__=config, **fields)
