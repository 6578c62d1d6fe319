"""Reading and building blobs, trees and the bot's own bookkeeping commits."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import PurePosixPath
from typing import Literal, NamedTuple

import pygit2
from pygit2.enums import DiffFind, DiffOption, FileMode, ObjectType

from git_evolve.config.prompt_blocks import prompt_lines
from git_evolve.diffs.merging import merge_file, restores_a_line
from git_evolve.diffs.syntax import headings_over
from git_evolve.errors import GitError
from git_evolve.records import FileChange, Versions

BOT_NAME = "git-evolve"
BOT_EMAIL = "bot@git-evolve.invalid"
LFS_POINTER = b"version https://git-lfs.github.com/spec/"
_WIDE_FOLDER = 2000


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
        self._last_diff: tuple[tuple[str, str], list[FileChange]] | None = None
        """Several steps read one candidate's diff in turn, and a long one takes seconds."""

    @property
    def head(self) -> str | None:
        return None if self._repository.head_is_unborn else str(self._repository.head.target)

    def exists(self, object_id: str) -> bool:
        return object_id in self._repository

    def require(self, object_ids: Iterable[str]) -> None:
        """In a partial clone, fetch in one go those that it lacks."""
        if self._fetch and (missing := {each for each in object_ids if not self.exists(each)}):
            self._fetch(missing)

    def ref(self, name: str) -> str | None:
        reference = self._repository.references.get(name)
        return None if reference is None else str(reference.resolve().target)

    def refs_under(self, prefix: str) -> list[str]:
        return [name for name in self._repository.references if name.startswith(f"{prefix}/")]

    def try_swap(self, name: str, new: str, old: str | None) -> bool:
        """Move a ref under the lock file that git uses. False if that failed, for any reason."""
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
        """Everything under `folder`, by its path from the root."""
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

    def carry(self, old: str, new: str, onto: str) -> str | None:
        """The tree of `onto` with the change from `old` to `new`, or None on a conflict.

        This is the three-way merge behind `git cherry-pick` and, reversed, `git revert`. Unlike
        there, changes to neighbouring lines do not conflict, and a result that `file_merge`
        refuses does. It reads only the folders that the change touches.
        """
        if (trees := self._with_renames(old, new, onto)) is None:
            return None
        old, new, onto = trees
        changes = self.differences(old, new)
        for path, theirs in changes.items():
            base, ours = self._file(old, path), self._file(onto, path)
            if ours not in (base, theirs):
                if not (base and ours and theirs):
                    return None
                if (merged := self._merge(path, base, ours, theirs)) is None:
                    return None
                changes[path] = merged
        if any(self._is_blocked(onto, path, changes) for path in changes if changes[path]):
            return None
        tree = self.edit_tree(onto, changes)
        if any(self._file(old, path) != self._file(onto, path) for path in changes):
            # All files together, since a line can move from one to another.
            texts = (
                b"\n".join(self.read(t, p) or b"" for p in changes) for t in (old, onto, new, tree)
            )
            return None if restores_a_line(*texts) else tree
        return tree

    def add_commit(self, tree: str, parents: Sequence[str], message: str, time: int = -1) -> str:
        """Writes an unsigned commit by the bot. `time` is in Unix seconds, and defaults to now."""
        bot = pygit2.Signature(BOT_NAME, BOT_EMAIL, time)
        # On a full disk, `create_commit` returns the id of a commit that it has not written.
        text = self._repository.create_commit_string(bot, bot, message, tree, list(parents))
        return str(self._repository.write(ObjectType.COMMIT, str(text).encode()))

    def changes(self, old: str, new: str) -> list[FileChange]:
        """Returns the diff. A rename is a deletion and an addition, so both ends are screened."""
        trees, last = (self.tree_of(old), self.tree_of(new)), self._last_diff
        if last is None or last[0] != trees:
            diff = self._diff(old, new)
            last = self._last_diff = trees, [self._change(p) for p in diff if p is not None]
        return list(last[1])

    def versions(self, old: str, new: str, changes: Iterable[FileChange]) -> Versions:
        def text(tree: str, path: str) -> str:
            return (self.read(tree, path) or b"").decode("utf-8-sig", "replace")

        return {c.path: (text(old, c.path), text(new, c.path)) for c in changes}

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
        """The files of `new` that `old` lacks, or has otherwise."""
        return {path: entry for path, entry in self.differences(old, new).items() if entry}

    def growth(self, old: str, new: str) -> dict[str, int]:
        """By how many bytes each changed file is larger. Far quicker than `changes`."""
        paths = self.differences(old, new)
        return {p: len(self.read(new, p) or b"") - len(self.read(old, p) or b"") for p in paths}

    def as_new(self, files: Mapping[str, Entry]) -> list[FileChange]:
        """These files, as a change that adds them all."""
        return self.changes(self.edit_tree(None, {}), self.edit_tree(None, files))

    def _change(self, patch: pygit2.Patch) -> FileChange:
        old, new = patch.delta.old_file, patch.delta.new_file
        kind, is_new = self._kind(new), not old.mode
        if kind == "binary":
            said = f"Binary file {new.path} changed to {new.id}\n"
            return FileChange(new.path, kind, (), 0, said, is_new, self.blob(str(new.id)))
        lines = [line for hunk in patch.hunks for line in hunk.lines]
        added = tuple(
            (line.new_lineno, line.raw_content.decode(errors="replace").rstrip("\r\n"))
            for line in lines
            if line.origin == "+"
        )
        removed = {line.old_lineno for line in lines if line.origin == "-"}
        headings = frozenset(
            heading
            for file, numbers in ((old, removed), (new, {number for number, _ in added}))
            if numbers and not is_new and file.mode != FileMode.COMMIT
            for heading in headings_over(self.blob(str(file.id)).decode(errors="replace"), numbers)
        )
        text = patch.data.decode(errors="replace")
        in_prompts = frozenset[int]()
        if kind == "text" and new.path.endswith((".yaml", ".yml")):
            content = self.blob(str(new.id)).decode(errors="replace")
            in_prompts = frozenset(prompt_lines(new.path, content) & dict(added).keys())
        return FileChange(
            new.path, kind, added, len(removed), text, is_new, b"", headings, in_prompts
        )

    def _kind(
        self, file: pygit2.DiffFile
    ) -> Literal["text", "binary", "symlink", "submodule", "deleted"]:
        if not file.mode:
            return "deleted"
        if file.mode == FileMode.LINK:
            return "symlink"
        if file.mode == FileMode.COMMIT:
            return "submodule"
        content = self.blob(str(file.id))
        return "binary" if b"\0" in content or content.startswith(LFS_POINTER) else "text"

    def _file(self, tree: str, path: str) -> Entry | None:
        found = self.entry(tree, path)
        return found if found and found.mode != FileMode.TREE else None

    def _diff(self, old: str, new: str) -> pygit2.Diff:
        if self._fetch:
            both = (*self.added(old, new).values(), *self.added(new, old).values())
            self.require(entry.id for entry in both if entry.mode != FileMode.COMMIT)
        # Without FORCE_TEXT, `* -diff` in .gitattributes would hide every line.
        return self._tree(old).diff_to_tree(self._tree(new), flags=DiffOption.FORCE_TEXT)

    def _with_renames(self, old: str, new: str, onto: str) -> list[str] | None:
        """The three trees, with each file that the change touches under its newest name.

        None if one side renamed such a file, and the other deleted it or named it otherwise.
        """
        trees, touched = [old, new, onto], self.added(new, old)
        contested = [path for path in touched if self._file(onto, path) != touched[path]]
        renames: dict[str, str] = {}
        for side in (new, onto):
            if not all(self._file(side, path) for path in contested):
                (diff := self._diff(old, side)).find_similar(DiffFind.FIND_RENAMES)
                moves = ((delta.old_file.path, delta.new_file.path) for delta in diff.deltas)
                renames |= {was: now for was, now in moves if was != now and was in contested}
        for was, now in renames.items():
            for at, tree in enumerate(trees):
                found = [entry for path in (was, now) if (entry := self._file(tree, path))]
                if len(found) != 1:
                    return None
                trees[at] = self.edit_tree(tree, {was: None, now: found[0]})
        return trees

    def _merge(self, path: str, *versions: Entry) -> Entry | None:
        """Merges a file's base, our and their versions. Returns None on a conflict."""
        kinds = {FileMode.BLOB, FileMode.BLOB_EXECUTABLE}
        if any(version.mode not in kinds for version in versions):
            return None
        trees = [self._tree(self.edit_tree(None, {"file": version})) for version in versions]
        index = self._repository.merge_trees(trees[0], trees[1], trees[2])
        by_git = None if index.conflicts else self.blob(str(index["file"].id))
        base, ours, theirs = versions
        content = merge_file(
            path, self.blob(base.id), self.blob(ours.id), self.blob(theirs.id), by_git
        )
        mode = theirs.mode if ours.mode == base.mode else ours.mode
        return None if content is None else Entry(self.add_blob(content).id, mode)

    def _is_blocked(self, tree: str, path: str, changed: Collection[str]) -> bool:
        """Whether a file of `tree` is where `path` needs a folder, or the other way round."""
        in_the_way = [
            str(up) for up in PurePosixPath(path).parents[:-1] if self._file(tree, str(up))
        ]
        if (found := self.entry(tree, path)) and found.mode == FileMode.TREE:
            in_the_way += self.files(tree, path)
        return any(other not in changed for other in in_the_way)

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

    def _tree(self, object_id: str) -> pygit2.Tree:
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
