"""The edits that a command or a model declares, validated on arrival."""

import json
import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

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


def objects_in(text: str) -> Iterator[dict[str, Any]]:
    """The JSON objects that start a line, even if they are spread over several."""
    for match in re.finditer(r"^\{", text, re.MULTILINE):
        with suppress(ValueError, RecursionError):
            yield json.JSONDecoder().raw_decode(text, match.start())[0]


def amount(value: object) -> float | None:
    return float(value) if isinstance(value, int | float) and 0 <= value < 1e300 else None
