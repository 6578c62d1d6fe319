"""Where one agent's `evolve.yaml` lies, and the names that keep its runs apart from another's."""

import posixpath
import re
import shlex
from collections.abc import Iterable
from dataclasses import dataclass

from git_evolve.records import digest

FILE_NAME = "evolve.yaml"
SEPARATOR = "--"
"""Between a config's label and a run's own name. Neither of the two may hold it."""
WORD = r"[A-Za-z0-9]+(?:[._-][A-Za-z0-9]+)*"


@dataclass(frozen=True)
class ConfigFile:
    """One config of the repository. Its paths start at its folder, and its commands run there."""

    path: str = FILE_NAME
    """From the repository's root."""

    @property
    def folder(self) -> str:
        return posixpath.dirname(self.path)

    @property
    def is_root(self) -> bool:
        return self.path == FILE_NAME

    @property
    def label(self) -> str:
        """`services.alpha` for `services/alpha/evolve.yaml`, and empty for the root's config.

        Where that spelling could be another path's too, it ends in a hash.
        """
        if self.is_root:
            return ""
        place = self.path.removesuffix(f"/{FILE_NAME}")
        label = ".".join(re.findall(r"[A-Za-z0-9]+(?:[_-][A-Za-z0-9]+)*", place))
        is_exact = label.replace(".", "/") == place == self.folder
        return label if is_exact else f"{label}-{digest(self.path)[:6]}".lstrip("-")

    @property
    def flag(self) -> str:
        """The `--config` flag that picks this config from any folder, with a space before it."""

        return "" if self.is_root else f" --config {shlex.quote(self.path)}"

    def flags_for(self, run: str) -> str:
        """Returns the flags that pick this config and one of its runs."""
        return self.flag + ("" if (name := own_name(run)) == "main" else f" --name {name}")

    def qualified(self, name: str) -> str:
        """Returns the name that one of its runs or reviews has in the journal and in branches."""
        return name if self.is_root or self.owns(name) else f"{self.label}{SEPARATOR}{name}"

    def owns(self, name: str) -> bool:
        return name.rpartition(SEPARATOR)[0] == self.label

    def rooted(self, path: str) -> str:
        return rooted(self.folder, path)

    def local(self, path: str) -> str:
        """A path from the repository's root, as the config's commands would spell it."""
        return posixpath.relpath(f"/{path}", f"/{self.folder}")


def rooted(folder: str, path: str) -> str:
    return posixpath.normpath(posixpath.join(folder, path))


def own_name(name: str) -> str:
    """A run's name without its config's label."""
    return name.rpartition(SEPARATOR)[2]


def configs_among(paths: Iterable[str]) -> list[ConfigFile]:
    """Returns the configs among these paths, with the root's first."""
    found = (ConfigFile(path) for path in paths if posixpath.basename(path) == FILE_NAME)
    return sorted(found, key=lambda config: (not config.is_root, config.path))
