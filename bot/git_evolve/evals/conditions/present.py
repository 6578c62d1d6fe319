"""The conditions that a trial would run under now."""

from collections.abc import Collection
from functools import cached_property
from urllib.parse import unquote

from git_evolve.config.programs import Runner
from git_evolve.errors import ConfigError
from git_evolve.evals.backends.choice import image_versions
from git_evolve.evals.conditions.files import RepositoryFiles
from git_evolve.evals.conditions.settings import Settings, slow_hash
from git_evolve.progress import Progress
from git_evolve.project.base import Project
from git_evolve.project.setup_key import setup_key
from git_evolve.records import digest
from git_evolve.store.journal.results import Fact

VARIABLES, COPIES, IMAGE = "variables", "copies", "image"
ALL_FILES, SHOWN_FILES = "all files", "shown files"
"""For a program whose loading cannot be seen. A sandbox's runner is shown only some files."""
UNTIL_WATCHED = "unwatched files"
"""The same, but it lapses once the runner has been `WATCHED`."""
WATCHED = "watched"


class Present:
    """Checks recorded facts against the project's commit and this machine's settings."""

    def __init__(self, project: Project, runner: Runner, progress: Progress) -> None:
        self.project, self.runner, self.progress = project, runner, progress
        self.files = RepositoryFiles(project, runner)
        self._settings = Settings(project, runner)
        self._hashes = {WATCHED: ""}

    @cached_property
    def config_key(self) -> str:
        return setup_key(self.project, self.runner)

    @property
    def given(self) -> list[Fact]:
        """The facts that are known before anything runs."""
        return [self.fact(name) for name in (VARIABLES, COPIES, IMAGE)]

    def fact(self, name: str) -> Fact:
        if name not in self._hashes:
            self._hashes[name] = self._look_at(name)
        return name, self._hashes[name]

    def changed(self, recorded: Collection[Fact]) -> list[str]:
        """The names of the facts that no longer hold. Trials are still true if there is none."""
        lapsed = UNTIL_WATCHED if self.fact(WATCHED) in recorded else None
        return sorted({f[0] for f in recorded if f[0] != lapsed and self.fact(f[0]) != f})

    def require_same_copies(self) -> None:
        """Each new checkout gets the copied files as they are at that moment."""
        for name in (VARIABLES, COPIES):
            if self.fact(name) != (name, self._look_at(name)):
                raise ConfigError(
                    "A file under `copy` has changed while this command ran, so further trials "
                    "would not compare with the earlier ones. Change it back to go on with those, "
                    "or repeat the command to measure anew."
                )

    def describe(self, name: str) -> str:
        """What a changed fact is about, for the user."""
        kind, _, path = unquote(name).partition(" ")
        names = ", ".join(sorted({name for _, name, _ in self._settings.variables()}))
        return {
            VARIABLES: f"a variable (now set: {names or 'none'})",
            COPIES: "a file under `copy`",
            IMAGE: "the sandbox's image",
            "file": path,
            "named": f"a file that {path} names",
            "listed": f"the list of {path}",
        }.get(kind, "a file that the runner may load")

    def _look_at(self, name: str) -> str:
        if name == IMAGE:
            return digest(image_versions(self.project, self.progress))
        if name in (VARIABLES, COPIES):
            found = self._settings.variables() if name == VARIABLES else self._settings.copies()
            return slow_hash(digest(found), self.config_key) if found else ""
        return self.files.hash_of(name)
