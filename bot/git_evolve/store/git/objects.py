"""Reading and writing git's blobs, trees, commits and refs, through pygit2."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import pygit2
from pygit2.enums import FileMode, ObjectType

from git_evolve.errors import GitError

BOT_NAME = "git-evolve"
BOT_EMAIL = "bot@git-evolve.invalid"
_WIDE_FOLDER = 2000
_REMEMBERED_TREES = 256


class Entry(NamedTuple):
    """The object id and mode of one file in a git tree."""

    id: str
    mode: int = FileMode.BLOB


class Objects:
    """Reads and writes git's blobs, trees and commits without touching a checkout.

    Wherever a `tree` is asked for, a commit will do.
    """

    def __init__(
        self, repository: pygit2.Repository, fetch: Callable[[Collection[str]], None] | None = None
    ) -> None:
        """`fetch` gets the objects that a partial clone lacks, which pygit2 does not do."""
        self._repository = repository
        self._fetch = fetch
        self._tree = lru_cache(_REMEMBERED_TREES)(self._read_tree)

    @property
    def head(self) -> str | None:
        return None if self._repository.head_is_unborn else str(self._repository.head.target)

    def exists(self, object_id: str) -> bool:
        return object_id in self._repository

    def require(self, object_ids: Iterable[str]) -> None:
        """Fetches, in one request, those of these objects that a partial clone lacks."""
        if self._fetch and (missing := {each for each in object_ids if not self.exists(each)}):
            self._fetch(missing)

    def ref(self, name: str) -> str | None:
        reference = self._repository.references.get(name)
        return None if reference is None else str(reference.resolve().target)

    def refs_under(self, prefix: str) -> list[str]:
        return [name for name in self._repository.references if name.startswith(f"{prefix}/")]

    def try_swap(self, name: str, new: str, old: str | None) -> bool:
        """Moves a ref by compare-and-swap, under git's lock file. False on any failure."""
        try:
            with self._repository.transaction() as transaction:
                transaction.lock_ref(name)
                if self.ref(name) != old:
                    return False
                transaction.set_target(name, pygit2.Oid(hex=new), message="git-evolve")
        except (pygit2.GitError, OSError):
            return False
        return True

    def is_ignored(self, path: str) -> bool:
        return self._repository.path_is_ignored(path)

    def tree_of(self, commit: str) -> str:
        return str(self._tree(commit).id)

    def parents_of(self, commit: str) -> list[str]:
        return list(map(str, self._get(commit).peel(pygit2.Commit).parent_ids))

    def message_of(self, commit: str) -> str:
        return self._get(commit).peel(pygit2.Commit).message

    def time_of(self, commit: str) -> int:
        return self._get(commit).peel(pygit2.Commit).commit_time

    def entry(self, tree: str | None, path: str) -> Entry | None:
        if tree is None or path not in (root := self._tree(tree)):
            return None
        return Entry(str(root[path].id), root[path].filemode or 0)

    def names(self, tree: str | None, folder: str = "") -> list[str]:
        if folder:
            tree = found.id if (found := self.entry(tree, folder)) else None
        return [str(child.name) for child in self._tree(tree)] if tree else []

    def files(self, tree: str | None, folder: str = "") -> dict[str, Entry]:
        """Every file under `folder`, by its path from the root."""
        if folder:
            found = self.entry(tree, folder)
            return dict(self._walk(self._tree(found.id), f"{folder}/")) if found else {}
        return dict(self._walk(self._tree(tree), "")) if tree else {}

    def read(self, tree: str | None, path: str) -> bytes | None:
        found = self.entry(tree, path)
        if found is None or found.mode in (FileMode.TREE, FileMode.COMMIT):
            return None
        return self.blob(found.id)

    def blob(self, blob_id: str) -> bytes:
        return self._get(blob_id).peel(pygit2.Blob).data

    def add_blob(self, content: bytes) -> Entry:
        return Entry(str(self._repository.create_blob(content)))

    def edit_tree(self, tree: str | None, changes: Mapping[str, Entry | None]) -> str:
        """A tree like `tree`, with each path set to its entry or, for None, removed."""
        self.require(e.id for e in changes.values() if e and e.mode != FileMode.COMMIT)
        return str(self._edit(self._tree(tree) if tree else None, changes).write())

    def add_commit(self, tree: str, parents: Sequence[str], message: str, time: int = -1) -> str:
        """Writes an unsigned commit by the bot. `time` is in Unix seconds, and defaults to now."""
        bot = pygit2.Signature(BOT_NAME, BOT_EMAIL, time)
        # On a full disk, `create_commit` returns the id of a commit that it has not written.
        text = self._repository.create_commit_string(bot, bot, message, tree, list(parents))
        return str(self._repository.write(ObjectType.COMMIT, str(text).encode()))

    def differences(
        self, old: str | None, new: str | None, prefix: str = ""
    ) -> dict[str, Entry | None]:
        """The changes that turn `old` into `new`. Folders that both share are not read."""
        if old and new and len(self._tree(old)) > _WIDE_FOLDER:
            # libgit2 reads shared folders too, but lists a wide one far faster than Python does.
            files = (
                delta.new_file for delta in self._tree(old).diff_to_tree(self._tree(new)).deltas
            )
            return {prefix + file.path: self._file(new, file.path) for file in files}
        before, after = self._children(old), self._children(new)
        found: dict[str, Entry | None] = {}
        for name in before | after:
            sides = before.get(name), after.get(name)
            if sides[0] == sides[1]:
                continue
            folders = [side.id if side and side.mode == FileMode.TREE else None for side in sides]
            if any(folders):
                found |= self.differences(folders[0], folders[1], f"{prefix}{name}/")
            if sides[1] and not folders[1]:
                found[prefix + name] = sides[1]
            elif sides[0] and not folders[0]:
                found[prefix + name] = None
        return found

    def added(self, old: str | None, new: str | None) -> dict[str, Entry]:
        """The files that were added or modified between `old` and `new`."""
        return {path: entry for path, entry in self.differences(old, new).items() if entry}

    def _file(self, tree: str, path: str) -> Entry | None:
        found = self.entry(tree, path)
        return found if found and found.mode != FileMode.TREE else None

    def _children(self, tree: str | None) -> dict[str, Entry]:
        children = self._tree(tree) if tree else ()
        return {str(child.name): Entry(str(child.id), child.filemode or 0) for child in children}

    def _edit(
        self, tree: pygit2.Tree | None, changes: Mapping[str, Entry | None]
    ) -> pygit2.TreeBuilder:
        builder = self._repository.TreeBuilder(*([] if tree is None else [tree]))
        nested: dict[str, dict[str, Entry | None]] = defaultdict(dict)
        for path, entry in changes.items():
            name, _, rest = path.partition("/")
            if rest:
                nested[name][rest] = entry
            elif entry:
                builder.insert(name, entry.id, entry.mode)
            elif builder.get(name) is not None:
                builder.remove(name)
        for name, inner in nested.items():
            old = builder.get(name)
            folder = old.peel(pygit2.Tree) if isinstance(old, pygit2.Tree) else None
            if len(child := self._edit(folder, inner)):
                builder.insert(name, child.write(), FileMode.TREE)
            elif folder is not None:
                builder.remove(name)
        return builder

    def _walk(self, tree: pygit2.Tree, prefix: str) -> Iterator[tuple[str, Entry]]:
        for child in tree:
            if isinstance(child, pygit2.Tree):
                yield from self._walk(child, f"{prefix}{child.name}/")
            else:
                yield f"{prefix}{child.name}", Entry(str(child.id), child.filemode or 0)

    def _read_tree(self, object_id: str) -> pygit2.Tree:
        found = self._get(object_id)
        if self._fetch and isinstance(found, pygit2.Commit):
            self.require([str(found.tree_id)])  # its subfolders come with it
        return found.peel(pygit2.Tree)

    def _get(self, object_id: str) -> pygit2.Object:
        self.require([object_id])
        found = self._repository.get(object_id)
        if found is None:
            raise GitError(
                f"The object {object_id} is missing. Fetch it from a clone that has it; "
                "`git fsck` lists what is lost."
            )
        return found
