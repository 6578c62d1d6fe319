"""What a runner and a grader are given from outside the repository: variables, copies, an image."""

import hashlib
import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from git_evolve import redaction
from git_evolve.config.programs import Program, Runner
from git_evolve.evals.backends.environment import passed_on
from git_evolve.evals.backends.provisions import dotenv_variables, find_copies
from git_evolve.project.base import Project
from git_evolve.records import digest

_LARGEST_SETTINGS_FILE = 256 * 1024
"""A larger file is taken for data, and is not searched for secrets."""


class Settings:
    """The variables and copied files as they are now, without their secrets.

    A copied `.env` counts as the variables that it sets, since CI often has those in its place.
    """

    def __init__(self, project: Project, runner: Runner) -> None:
        self._project, self._root = project, project.repo.root
        grader = project.config.grader
        self._programs: dict[str, Program] = {"runner": runner}
        if grader and not grader.rule:
            self._programs["grader"] = grader

    def variables(self) -> list[tuple[str, str, str]]:
        """Each with the program that gets it, its name and its value."""
        given = [
            (role, name, value)
            for role, program in self._programs.items()
            for variables in self._sources(program)
            for name, value in variables.items()
        ]
        if judge := self._project.config.judge:
            name = f"{judge.provider.upper()}_BASE_URL"
            given.append(("grader", name, judge.base_url or os.environ.get(name, "")))
        found = {(role, name, self._setting(name, value)) for role, name, value in given}
        return sorted(variable for variable in found if variable[2])

    def copies(self) -> list[tuple[str, str]]:
        """Each copied file's path, and a hash of its content."""
        paths = {path for program in self._programs.values() for path in self._copied(program)}
        found = (
            (path.as_posix(), self._content(path)) for path in paths if not _is_variables(path)
        )
        return sorted(copy for copy in found if copy[1])

    def _sources(self, program: Program) -> Iterator[dict[str, str]]:
        # Of the variables that every child gets, the others only describe the machine.
        yield passed_on(["TZ", *program.env])
        for path in filter(_is_variables, self._copied(program)):
            yield dotenv_variables(self._root / path)

    def _setting(self, name: str, value: str) -> str:
        """Empty for a secret. A path into the checkout reads the same in every clone."""
        if redaction.is_secret_variable(name, value):
            return ""
        return redaction.redact_keys(value).replace(str(self._root), "<checkout>")

    def _copied(self, program: Program) -> Iterator[Path]:
        """The files that reach a checkout. Python remakes its caches from the others."""
        for named in find_copies(self._root, program.copied):
            top = self._root / named
            for file in top.rglob("*") if top.is_dir() else [top]:
                path = file.relative_to(self._root)
                is_left_out = not {".git", "__pycache__"}.isdisjoint(path.parts)
                if file.is_file() and not (is_left_out or path.as_posix() in self._project.files):
                    yield path

    def _content(self, path: Path) -> str:
        status = (self._root / path).stat()
        if status.st_size > _LARGEST_SETTINGS_FILE:
            return _hash_of_data(self._root / path, status.st_ctime_ns)
        text = (self._root / path).read_bytes().decode("latin-1")
        is_one_word = len(text.split()) == 1 and not text.startswith(("{", "["))
        if is_one_word and redaction.is_secret_variable(path.stem, text.strip()):
            return ""
        return digest(redaction.redact_keys(text))


def _is_variables(file: Path) -> bool:
    """As against `app.env.json`, or `.envrc`, which is a script."""
    is_named_so = file.suffix == ".env" or file.name.split(".")[:2] == ["", "env"]
    return is_named_so and file.suffix not in (".json", ".yaml", ".yml", ".toml")


@cache
def _hash_of_data(file: Path, changed_at: int) -> str:
    """`changed_at` makes the cache miss once the file has changed."""
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


@cache
def slow_hash(text: str, salt: str) -> str:
    """Salted, slow and short, in case `text` holds a secret that was not recognised as one."""
    return hashlib.scrypt(text.encode(), salt=salt.encode(), n=2**14, r=8, p=1, dklen=4).hex()
