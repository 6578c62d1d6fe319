"""The journal: files of JSON Lines under one ref, added and never changed.

A file is named after its content, so writing it twice adds nothing, and two clones' journals
merge by union.
"""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from git_evolve.errors import GitError
from git_evolve.store.git import refs
from git_evolve.store.git.objects import Entry
from git_evolve.store.git.repository import Repository

REF = "refs/evolve/journal"
VERSION = 1


def segment(folder: str, records: Iterable[Mapping[str, Any]]) -> dict[str, bytes]:
    """Returns one journal file that holds `records`, as its path and its content."""
    lines = (json.dumps(record, separators=(",", ":"), allow_nan=False) for record in records)
    content = "".join(f"{line}\n" for line in lines).encode()
    name = hashlib.sha256(content).hexdigest()[:24]
    return {f"{folder}/{name[:2]}/{name[2:]}.jsonl": content}


def parse(path: str, content: bytes) -> list[Any]:
    try:
        return [json.loads(line) for line in content.splitlines()]
    except ValueError:
        raise GitError(f"{REF}:{path} is damaged. Restore {REF} from a clone.") from None


class Journal:
    """The append-only files, kept under one git ref, that record all that the bot has done."""

    def __init__(self, repo: Repository, tip: str | None = None) -> None:
        """With `tip`, it reads that commit, such as a remote's, in place of our own."""
        self._repo = repo
        self._objects = repo.objects
        self._given_tip = tip

    def require_readable(self) -> None:
        self._tip()

    def folders(self, parent: str) -> list[str]:
        return self._objects.names(self._tip(), parent)

    def read(self, folder: str) -> Iterator[Any]:
        files = self._objects.files(self._tip(), folder)
        return (record for records in self.parsed(files).values() for record in records)

    def file(self, path: str) -> list[Any]:
        return parse(path, self._objects.read(self._tip(), path) or b"")

    def tree_of(self, folder: str) -> str | None:
        """An id that changes whenever a file is added to `folder`."""
        found = self._objects.entry(self._tip(), folder)
        return found.id if found else None

    def parsed(self, files: Mapping[str, Entry]) -> dict[str, list[Any]]:
        self._objects.require(entry.id for entry in files.values())
        return {path: parse(path, self._objects.blob(entry.id)) for path, entry in files.items()}

    def append(self, files: Mapping[str, bytes], message: str, keep: Sequence[str] = ()) -> None:
        def changes(tip: str | None) -> dict[str, Entry]:
            added = files if tip else {**files, "version": f"{VERSION}\n".encode()}
            return {path: self._objects.add_blob(content) for path, content in added.items()}

        refs.commit_files(self._repo, REF, changes, message, keep)

    def _tip(self) -> str | None:
        tip = self._given_tip or self._objects.ref(REF)
        version = (self._objects.read(tip, "version") or b"unknown").decode().strip()
        if tip and version != str(VERSION):
            raise GitError(
                f"{REF} has format {version}, and this git-evolve reads format {VERSION}. "
                "Upgrade git-evolve."
            )
        return tip
