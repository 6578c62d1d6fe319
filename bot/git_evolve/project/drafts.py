"""The folder in which a proposer works, and the commits made from it."""

import os
import re
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import chain, repeat
from pathlib import Path

from git_evolve.config.paths import is_prose
from git_evolve.diffs.edit_rules import group_by_file, shows_component, structural_component
from git_evolve.project.base import Project
from git_evolve.records import Edit, FileChange, plain_text, shorten
from git_evolve.redaction import redact
from git_evolve.store.git.objects import Entry
from git_evolve.store.git.refs import wait_for_pruning
from git_evolve.store.git.workspace import Workspace

_LITTER = ("__pycache__", ".git")
_CLOSING = re.compile(
    r"\b(?:clos(?:e[sd]?)|fix(?:e[sd])?|resolve[sd]?):?\s+(?=(?:[\w./-]*#|GH-)\d|https?://)", re.I
)
"""What makes a merged commit close an issue."""
_COMMITS_READ, _PATHS_READ = 10, 200


class DraftFolder:
    """The folder in which a proposer edits: the harness files at their paths, and nothing else."""

    def __init__(self, project: Project, workspace: Workspace, parent: str, root: Path) -> None:
        self.root = root
        self.start = project.folder
        """Where in it a proposer's program starts."""
        self.harness = project.harness
        self._project = project
        self._objects = project.repo.objects
        self._workspace = workspace
        self._parent = parent
        self._original = {
            path for path in project.harness_files(parent) if self._is_file(parent, path)
        }

    def fill(self, commit: str) -> None:
        """Write the parent's harness with the changes of the draft `commit`."""
        changed = set(self._objects.differences(self._parent, commit))
        paths = [path for path in self._original | changed if self._is_file(commit, path)]
        self._export(commit, paths)
        (self.root / self.start).mkdir(parents=True, exist_ok=True)

    def restore(self, path: str) -> None:
        (self.root / path).unlink(missing_ok=True)
        self._export(self._parent, [*self._original & {path}])

    def files(self) -> list[str]:
        found = []
        for folder, subfolders, names in os.walk(self.root):
            links = [name for name in subfolders if Path(folder, name).is_symlink()]
            subfolders[:] = [name for name in subfolders if name not in _LITTER]
            found += [Path(folder, name) for name in names + links if name not in _LITTER]
        # Git cannot store a pipe or a socket.
        stored = (path for path in found if path.is_symlink() or path.is_file())
        return sorted(path.relative_to(self.root).as_posix() for path in stored)

    def texts(self) -> dict[str, str]:
        """Returns the content of each file that is UTF-8 text."""
        texts = {}
        for path in (path for path in self.files() if not (self.root / path).is_symlink()):
            with suppress(UnicodeError):
                texts[path] = (self.root / path).read_bytes().decode()
        return texts

    def escaped(self) -> list[str]:
        """Lists what the proposer wrote outside the folder, through `..`."""
        return sorted(f"../{p.name}" for p in self.root.parent.iterdir() if p != self.root)

    def tree(self) -> str:
        """The parent's tree with this folder's changes. New files that git ignores are left out."""
        wait_for_pruning(self._project.repo)
        present = [p for p in self.files() if p in self._original or not self.is_ignored(p)]
        kept = self._objects.edit_tree(self._parent, dict.fromkeys(self._original - set(present)))
        tree = self._workspace.snapshot(kept, self.root, present)
        return self._objects.edit_tree(tree, dict(self._whole_files(tree)))

    def is_ignored(self, path: str) -> bool:
        return path not in self._original and self._objects.is_ignored(path)

    def changes(self) -> list[FileChange]:
        return self._project.shown_changes(self._parent, self.tree())

    def _export(self, commit: str, paths: Sequence[str]) -> None:
        self._workspace.export(commit, paths, self.root)
        inline = self._project.inline
        for path in (p for p in paths if p in inline.paths and not (self.root / p).is_symlink()):
            (self.root / path).write_bytes(inline.to_excerpt(path, self._parent, commit))

    def _whole_files(self, tree: str) -> Iterator[tuple[str, Entry]]:
        """Yields each file with inline prompts, with its edited excerpt put back in."""
        inline = self._project.inline
        for path in inline.paths:
            entry, file = self._objects.entry(tree, path), self.root / path
            if entry and file.is_file() and not file.is_symlink():
                whole = inline.from_excerpt(path, self._parent, file.read_bytes())
                yield path, entry._replace(id=self._objects.add_blob(whole).id)

    def _is_file(self, commit: str, path: str) -> bool:
        return self._objects.read(commit, path) is not None


@contextmanager
def draft_folder(
    project: Project, workspace: Workspace, parent: str, draft: str | None
) -> Iterator[DraftFolder]:
    with workspace.folder() as outer:
        folder = DraftFolder(project, workspace, parent, outer / "harness")
        folder.fill(draft or parent)
        yield folder


def commit_edits(
    project: Project, parent: str, tree: str, edits: Sequence[Edit], name: str
) -> tuple[str, tuple[Edit, ...]]:
    """Turn `tree` into a commit for each edit. Returns the tip, and the edits as committed."""
    objects = project.repo.objects
    changes = objects.changes(parent, tree)
    tip, committed = parent, []
    for group in group_by_file(edits):
        files = {path: objects.entry(tree, path) for edit in group for path in edit.files}
        tip = project.repo.commit(objects.edit_tree(tip, files), tip, _message(group, name))
        for edit in group:
            structural = shows_component(edit, changes, project.config.components)
            committed.append(replace(edit, commit=tip, structural=structural))
    if objects.tree_of(tip) != tree:
        message = f"Changes that no edit declared\n\nEvolve-Candidate: {name}\n"
        tip = project.repo.commit(tree, tip, message)
    return tip, tuple(committed)


def declared_edits(
    project: Project, base: str, commit: str, paths: Sequence[str]
) -> tuple[Edit, ...]:
    """A branch's edits, from the trailers of its commits or else their subjects."""
    fields = (
        "%s",
        *(f"%(trailers:key={key},valueonly,unfold)" for key in ("Hypothesis", "Component")),
    )
    span = (f"{base}..{commit}", "--", *(f":(literal){path}" for path in paths[:_PATHS_READ]))
    options = (
        "--no-merges",
        "--no-show-signature",
        "--no-notes",
        "--reverse",
        f"-n{_COMMITS_READ}",
    )
    log = project.repo.git("log", "-z", f"--format={'%x1f'.join(fields)}", *options, *span)
    changes = [c for c in project.repo.objects.changes(base, commit) if c.path in paths]
    unknown = (c for c in changes if c.path not in project.inline.paths)
    is_text = (is_prose(c.path) or 0 < len(c.in_prompts) == len(c.added) for c in unknown)
    homes = project.config.components
    guess = structural_component(changes, homes) or (
        "prompt" if paths and all(is_text) else "other"
    )
    edits = []
    for record in filter(None, redact(log).split("\0")):
        subject, hypotheses, components = record.rsplit("\x1f", 2)
        named = chain(components.splitlines(), repeat(guess))
        for hypothesis, component in zip(hypotheses.splitlines() or [subject], named, strict=False):
            edit = Edit(plain_text(component), shorten(plain_text(hypothesis), 1000), tuple(paths))
            edits.append(replace(edit, structural=shows_component(edit, changes, homes)))
    return tuple(edits)


def _message(edits: Sequence[Edit], name: str) -> str:
    """Writes a commit message. It repeats each hypothesis, since a squash merge loses notes."""
    components = ", ".join(dict.fromkeys(edit.component for edit in edits))
    subject = textwrap.shorten(f"{components}: {edits[0].hypothesis}", 72, placeholder="...")
    trailers = []
    for edit in edits:
        folded = textwrap.fill(
            f"Hypothesis: {edit.hypothesis}",
            72,
            subsequent_indent="  ",
            break_long_words=False,
            break_on_hyphens=False,
        )
        trailers += [folded, f"Component: {edit.component}"]
    message = "\n".join([subject, "", *trailers, f"Evolve-Candidate: {name}", ""])
    return _CLOSING.sub(r"\g<0>issue ", message)
