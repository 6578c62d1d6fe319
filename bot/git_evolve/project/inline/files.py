"""The protected files whose prompts are part of the harness.

What is measured is always the base's file with other prompts grafted in, and a proposer is shown
only an excerpt.
"""

import codecs
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache

from git_evolve.project.inline import promptfoo, python
from git_evolve.project.inline.parts import Dialect, spliced
from git_evolve.records import digest
from git_evolve.store.git.objects import Entry, Objects

_UNUSABLE = b")git-evolve could not take the prompts from this file(\n"
"""Replaces a file whose prompts cannot be extracted. It does not parse, so no test of it runs."""
_VERSIONS_CACHED = 256


def has_prompts(path: str, content: bytes) -> bool:
    try:
        return bool(_dialect(path).parts(_text(content)))
    except ValueError:
        return False


class InlinePrompts:
    """Takes the prompts out of the files that also hold tests, and puts other prompts in."""

    def __init__(self, objects: Objects, base: str, paths: Iterable[str]) -> None:
        """Keeps those of `paths` that have prompts in `base`."""
        self._objects = objects
        contents = {path: objects.read(base, path) or b"" for path in paths}
        self._own = {path: own for path, own in contents.items() if has_prompts(path, own)}
        self.paths: Collection[str] = self._own.keys()

    @property
    def protected_hashes(self) -> dict[str, str]:
        """For each file, a hash of everything but its prompts."""
        return {path: digest(_protected_text(path, own)) for path, own in self._own.items()}

    def excerpts(self, files: Mapping[str, Entry]) -> dict[str, Entry]:
        """Returns, for each of its paths in `files`, the prompts that would be measured."""
        return {
            path: self._stored(_excerpt(path, self._grafted(path, own, files[path])), files[path])
            for path, own in self._own.items()
            if path in files
        }

    def grafts(self, onto: str, other: str) -> dict[str, Entry]:
        """Each file as the commit `onto` has it, with the prompts that it has in `other`."""
        grafts = {}
        for path, own in self._own.items():
            if entry := self._objects.entry(other, path):
                target = self._objects.read(onto, path) or b""
                content = self._grafted(path, target if has_prompts(path, target) else own, entry)
                grafts[path] = self._stored(content, self._objects.entry(onto, path) or entry)
        return grafts

    def from_excerpt(self, path: str, parent: str, excerpt: bytes) -> bytes:
        """The parent's file with an edited excerpt in it. One that does not fit stays as it is."""
        try:
            whole = _graft(path, self._objects.read(parent, path) or b"", excerpt)
            fits = _outline(path, excerpt) == _outline(path, _excerpt(path, whole))
            return whole if fits else excerpt
        except ValueError:
            return excerpt

    def to_excerpt(self, path: str, parent: str, draft: str) -> bytes:
        """The reverse of `from_excerpt`."""
        old, new = (self._objects.read(each, path) or b"" for each in (parent, draft))
        with suppress(ValueError):
            if _protected_text(path, new) == _protected_text(path, old):
                return _excerpt(path, new)
        return new

    def problems(self, parent: str, commit: str) -> Iterator[tuple[str, str]]:
        """Each file in which more than the prompts has changed, and how."""
        return ((p, problem) for p in self.paths if (problem := self._problem(p, parent, commit)))

    def _problem(self, path: str, parent: str, commit: str) -> str:
        old, new = (self._objects.read(each, path) or b"" for each in (parent, commit))
        if old == new or not has_prompts(path, old):
            return ""
        try:
            if new == _UNUSABLE:
                raise ValueError("it does not parse, or they reach into the rest of the file")
            if _graft(path, old, new) == new:
                return ""
        except ValueError as error:
            return f"has prompts that cannot be used: {error}"
        return "holds tests too, so only the prompts that it already has may be edited"

    def _grafted(self, path: str, onto: bytes, entry: Entry) -> bytes:
        try:
            other = self._objects.blob(entry.id) if _is_file(entry) else _UNUSABLE
            return _graft(path, onto, other)
        except ValueError:
            return _UNUSABLE

    def _stored(self, content: bytes, like: Entry) -> Entry:
        added = self._objects.add_blob(content)
        return added._replace(mode=like.mode) if _is_file(like) else added


def _is_file(entry: Entry) -> bool:
    return entry.mode & 0o170000 == 0o100000


def _dialect(path: str) -> Dialect:
    return python if path.endswith(".py") else promptfoo


def _text(content: bytes) -> str:
    return content.decode("utf-8-sig")


def _protected_text(path: str, content: bytes) -> str:
    """Returns all that may not be edited, less the brackets that a long text brings with it."""
    parts = _dialect(path).parts(text := _text(content))
    pieces = spliced(text, parts, {part.name: f"\0{part.name}\0" for part in parts}).split("\0")
    return "\0".join(piece.lstrip(") \r\n").rstrip("( \r\n") for piece in pieces)


def _outline(path: str, excerpt: bytes) -> list[str]:
    """The words around its parts, which show whether any was added or removed."""
    return sorted(re.findall(r"\w+", re.sub(r"#[^\0\n]*", "", _protected_text(path, excerpt))))


@lru_cache(_VERSIONS_CACHED)
def _excerpt(path: str, content: bytes) -> bytes:
    return content if content == _UNUSABLE else _dialect(path).excerpt(_text(content)).encode()


@lru_cache(_VERSIONS_CACHED)
def _graft(path: str, onto: bytes, other: bytes) -> bytes:
    """Puts the prompts of `other` into `onto`. Raises ValueError if anything else would change."""
    if onto == other:
        return onto
    mark = codecs.BOM_UTF8 * onto.startswith(codecs.BOM_UTF8)
    grafted = mark + _dialect(path).graft(_text(onto), _text(other)).encode()
    if _protected_text(path, grafted) != _protected_text(path, onto):
        raise ValueError("a prompt must stay plain text, and a solver may call only Inspect's own")
    return grafted
