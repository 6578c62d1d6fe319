"""Line diffs and three-way merges of git trees."""

from collections.abc import Collection, Iterable, Mapping
from pathlib import PurePosixPath
from typing import Literal

import pygit2
from pygit2.enums import DiffFind, DiffOption, FileMode

from git_evolve.config.prompt_blocks import prompt_lines
from git_evolve.diffs.merging import merge_file, restores_a_line
from git_evolve.diffs.syntax import headings_over
from git_evolve.records import FileChange, Versions
from git_evolve.store.git.objects import Entry, Objects

LFS_POINTER = b"version https://git-lfs.github.com/spec/"


class DiffingObjects(Objects):
    """Adds diffs and merges to the object access of `Objects`."""

    _last_diff: tuple[tuple[str, str], list[FileChange]] | None = None
    """Several steps read one candidate's diff in turn, and a long one takes seconds."""

    def changes(self, old: str, new: str) -> list[FileChange]:
        """Returns the diff. A rename is a deletion and an addition, so both ends are screened."""
        trees, last = (self.tree_of(old), self.tree_of(new)), self._last_diff
        if last is None or last[0] != trees:
            diff = self._diff(old, new)
            last = self._last_diff = trees, [self._change(p) for p in diff if p is not None]
        return list(last[1])

    def versions(self, old: str, new: str, changes: Iterable[FileChange]) -> Versions:
        """The old and the new text of each changed file."""

        def text(tree: str, path: str) -> str:
            return (self.read(tree, path) or b"").decode("utf-8-sig", "replace")

        return {c.path: (text(old, c.path), text(new, c.path)) for c in changes}

    def growth(self, old: str, new: str) -> dict[str, int]:
        """By how many bytes each changed file is larger. Far quicker than `changes`."""
        paths = self.differences(old, new)
        return {p: len(self.read(new, p) or b"") - len(self.read(old, p) or b"") for p in paths}

    def as_new(self, files: Mapping[str, Entry]) -> list[FileChange]:
        """Returns a diff that adds all of these files."""
        return self.changes(self.edit_tree(None, {}), self.edit_tree(None, files))

    def carry(self, old: str, new: str, onto: str) -> str | None:
        """The tree of `onto` with the change from `old` to `new`, or None on a conflict.

        This is the three-way merge behind `git cherry-pick` and, reversed, `git revert`. Unlike
        there, changes to neighbouring lines do not conflict, and a result that `merge_file`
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

    def _change(self, patch: pygit2.Patch) -> FileChange:
        old, new = patch.delta.old_file, patch.delta.new_file
        kind, is_new = self._kind(new), not old.mode
        if kind == "binary":
            summary = f"Binary file {new.path} changed to {new.id}\n"
            return FileChange(new.path, kind, (), 0, summary, is_new, self.blob(str(new.id)))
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
        before, own, other = (self.blob(version.id) for version in versions)
        if b"\0" in before + own + other:
            return None
        content = merge_file(path, before, own, other, self._merged_by_git(versions))
        base, ours, theirs = versions
        mode = theirs.mode if ours.mode == base.mode else ours.mode
        return None if content is None else Entry(self.add_blob(content).id, mode)

    def _merged_by_git(self, versions: Iterable[Entry]) -> bytes | None:
        """None on a conflict, and for text that is not UTF-8, which pygit2 cannot return."""
        base, ours, theirs = (
            pygit2.IndexEntry("file", pygit2.Oid(hex=each.id), FileMode.BLOB) for each in versions
        )
        try:
            result = self._repository.merge_file_from_index(base, ours, theirs, False)
        except UnicodeDecodeError:
            return None
        assert not isinstance(result, str)
        return result.contents.encode() if result.automergeable else None

    def _is_blocked(self, tree: str, path: str, changed: Collection[str]) -> bool:
        """Whether `tree` has a file where `path` needs a folder, or the other way round."""
        in_the_way = [
            str(up) for up in PurePosixPath(path).parents[:-1] if self._file(tree, str(up))
        ]
        if (found := self.entry(tree, path)) and found.mode == FileMode.TREE:
            in_the_way += self.files(tree, path)
        return any(other not in changed for other in in_the_way)
