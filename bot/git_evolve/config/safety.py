"""The keys of `evolve.yaml` that confine the bot: sandbox, sensitive changes and redaction."""

import re
from typing import Annotated, Literal, Self, get_args

from pydantic import AfterValidator, Field, model_validator

from git_evolve.config.fields import Names, Paths, RepoPath, Shorthand
from git_evolve.config.parsing import Section

SensitiveRule = Literal["tools", "permissions", "dependencies", "shell", "network"]
Personal = Literal["email", "phone", "card"]
_OF_DOCKER = {"network", "memory_mb", "processes", "cpus"}


def _patterns(texts: list[str]) -> list[str]:
    for text in texts:
        try:
            matches_nothing = re.compile(text).match("")
        except re.error as error:
            raise ValueError(
                f"'{text}' is not a regular expression ({error}). Correct it."
            ) from None
        if matches_nothing:
            raise ValueError(f"'{text}' matches empty text. Use + in place of *.")
    return texts


class Sandbox(Shorthand):
    """Where edited code runs: in the built-in sandbox, in Docker, or unconfined with `none`."""

    main_key = "image"

    image: str | None = Field(None, min_length=1, examples=["image: python:3.12-slim"])
    dockerfile: RepoPath | None = Field(None, examples=["dockerfile: evals/Dockerfile"])
    network: bool = Field(False, examples=["network: true"])
    memory_mb: int = Field(2048, ge=16, examples=["memory_mb: 4096"])
    processes: int = Field(256, ge=4, examples=["processes: 512"])
    cpus: float | None = Field(None, ge=0.01, examples=["cpus: 2"])
    hide: Paths = Field([], examples=["hide: [evals/expected/]"])
    read: Names = Field([], examples=["read: [~/models]"])
    write: Names = Field([], examples=["write: [~/.cache/my-agent]"])

    @property
    def is_off(self) -> bool:
        return self.image == "none"

    @property
    def is_docker(self) -> bool:
        return bool(self.image or self.dockerfile) and not self.is_off

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        given = self.model_fields_set
        if self.image and self.dockerfile:
            raise ValueError("give exactly one of `image` and `dockerfile`.")
        if not self.is_docker and (limits := sorted(given & _OF_DOCKER)):
            raise ValueError(
                f"`{limits[0]}` is for Docker. Remove it, or give one of `image` and `dockerfile`."
            )
        if self.is_docker and (self.read or self.write):
            raise ValueError(
                "`read` and `write` are for the built-in sandbox. Put those files in the image."
            )
        return self


class Sensitive(Shorthand):
    """Which changes must wait for a person's approval, however well they score."""

    main_key = "paths"

    paths: Paths = Field([], examples=["paths: [agent/billing/]"])
    components: Names = Field([], examples=["components: [memory]"])
    rules: list[SensitiveRule] = Field(
        list(get_args(SensitiveRule)), examples=["rules: [dependencies, shell, network]"]
    )


class Redact(Shorthand):
    """Which secrets and personal data to remove from text before it is stored or sent."""

    main_key = "patterns"

    patterns: Annotated[Names, AfterValidator(_patterns)] = Field(
        [], examples=["patterns: ['ACME-[0-9]{6}']"]
    )
    variables: Names = Field([], examples=["variables: [DATABASE_URL]"])
    personal: list[Personal] = Field(list(get_args(Personal)), examples=["personal: [card]"])


class Retention(Section):
    """How long `git evolve gc` keeps traces and the branches of finished candidates."""

    days: float = Field(30, ge=0, examples=["days: 14"])
