"""The model proposer's tools. They edit the draft's harness files, and read the evidence."""

import posixpath
import re
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Annotated

from pydantic import Field

from git_evolve.diffs.edit_rules import check_declared, check_size
from git_evolve.llm.tool_loop import Tool, ToolError, tool
from git_evolve.proposers.brief import Assignment, EvidenceFiles, Example
from git_evolve.proposers.declaration import DeclaredEdit, arguments_of
from git_evolve.records import COMPONENTS, Edit, as_text, shorten

_EDITING = ("read_file", "edit_file", "write_file", "delete_file", "restore_file", "submit")
_READING = ("read_trace", "list_evidence", "read_evidence", "search_evidence")
_PAGE = 30_000
_MATCHES, _EXCERPT = 30, 150
_TRIED_TRACE = 8_000

FilePath = Annotated[str, Field(description="From the repository's root.")]
EvidencePath = Annotated[str, Field(description="From the evidence folder.")]
Listed = Annotated[
    str, Field(description="From the evidence folder; empty for that folder itself.")
]
Searched = Annotated[str, Field(description="The folder or file to search.")]
Sought = Annotated[str, Field(min_length=1, description="Plain text, not a pattern.")]
Offset = Annotated[int, Field(ge=0, description="The character to start at, for a long text.")]
Tried = Annotated[
    list[str], Field(min_length=1, description="Tasks that you have been shown or have read.")
]


class Toolbox:
    """Carries out the model proposer's tool calls, and keeps them inside the harness.

    A tool's docstring is also what the model is told about it.
    """

    def __init__(self, assignment: Assignment) -> None:
        self._assignment = assignment
        self._brief, self._folder = assignment.brief, assignment.folder
        self._listed = [*self._brief.evidence.failures, *self._brief.evidence.successes]
        self.seen = {example.id for example in self._listed}
        """The tasks that the model was shown, or has read through its tools."""
        self.submitted: list[Edit] | None = None
        names = [*_EDITING, *_READING, *(["try_draft"] if assignment.most_rollouts else [])]
        self.tools = {name: self._tool(name) for name in names}

    def _tool(self, name: str) -> Tool:
        method = getattr(self, f"_{name}")
        shape = arguments_of(method.__func__)
        return tool(shape, lambda call: method(**dict(call)), concludes=name == "submit")

    def _read_file(self, path: FilePath, offset: Offset = 0) -> str:
        """Read a harness file as it is now, with your changes."""
        return _page(self._locate(path).read_bytes().decode(), offset)

    def _edit_file(self, path: FilePath, old: Annotated[str, Field(min_length=1)], new: str) -> str:
        """Replace text in a harness file. `old` must occur exactly once, white space included."""
        file = self._locate(path)
        text = file.read_bytes().decode()
        if "\r\n" in text and "\r" not in old + new:
            old, new = old.replace("\n", "\r\n"), new.replace("\n", "\r\n")
        if old not in text:
            raise ToolError("`old` matches nowhere, so nothing changed. Read the file and copy it.")
        if text.find(old) != text.rfind(old):
            raise ToolError("`old` matches more than once, so nothing changed. Include more lines.")
        file.write_bytes(text.replace(old, new).encode())
        return self._checked("Edited.")

    def _write_file(self, path: FilePath, content: str) -> str:
        """Create a harness file, or replace all of one."""
        file, encoded = self._locate(path), content.encode()
        if self._folder.is_ignored(posixpath.normpath(path)):
            raise ToolError(f"Git ignores {path}, so it would not be kept. Use another name.")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(encoded)
        return self._checked("Written.")

    def _delete_file(self, path: FilePath) -> str:
        """Delete a harness file."""
        self._locate(path).unlink()
        return self._checked("Deleted.")

    def _restore_file(self, path: FilePath) -> str:
        """Undo all of this candidate's changes to one file."""
        self._locate(path)
        self._folder.restore(posixpath.normpath(path))
        return "Restored."

    def _submit(self, edits: list[DeclaredEdit]) -> str:
        """Finish, declaring every edit that the files now hold. An empty list proposes nothing."""
        declared = [edit.as_edit() for edit in edits]
        changes = self._folder.changes()
        changed = {change.path for change in changes}
        brief = self._brief
        findings = check_declared(declared, changes, brief.max_edits)
        problems = [str(f) for f in findings + check_size(changes, brief.max_changed_lines)]
        for edit in declared:
            problems += [f"{path} is declared but unchanged" for path in set(edit.files) - changed]
            if edit.component not in COMPONENTS:
                problems.append(f"'{edit.component}' is none of {', '.join(COMPONENTS)}")
        if edits and problems:
            raise ToolError("Not submitted:\n" + "\n".join(sorted(problems)))
        self.submitted = declared
        return "Submitted."

    def _checked(self, done: str) -> str:
        """Adds what is now broken to an answer. It is no error, as a later call may mend it."""
        faults = [f"{fault.path} {fault.message}" for fault in self._assignment.faults()]
        return "\n".join([f"{done} Mend this before you submit:", *faults]) if faults else done

    def _locate(self, path: str) -> Path:
        relative = posixpath.normpath(path)
        parts = relative.lower().split("/")
        inside = "\0" not in path and parts[0] not in ("", "..") and ".git" not in parts
        if not inside or relative not in self._folder.harness:
            raise ToolError(f"{path} is outside the harness.")
        file = self._folder.root / relative
        if file.resolve() != file:
            raise ToolError(f"{path} is a link, which may lead outside the harness.")
        return file

    @cached_property
    def _archive(self) -> EvidenceFiles:
        return self._assignment.evidence()

    def _read_trace(self, id: str, offset: Offset = 0) -> str:
        """Read the full task and trace of one of the listed failures or successes."""
        if not (runs := [_describe(each) for each in self._listed if each.id == id]):
            raise ToolError(
                f"'{id}' is not among the listed failures and successes. "
                "The evidence folder has other traces."
            )
        return _page("\n\n".join(dict.fromkeys(runs)), offset)

    def _list_evidence(self, path: Listed = "", offset: Offset = 0) -> str:
        """List a folder of the evidence."""
        folder = _folder(path)
        below = (each.removeprefix(folder).partition("/") for each in self._under(path))
        return _page("\n".join(dict.fromkeys(name + slash for name, slash, _ in below)), offset)

    def _read_evidence(self, path: EvidencePath, offset: Offset = 0) -> str:
        """Read a file of the evidence."""
        if (file := posixpath.normpath(path)) not in self._archive.files:
            raise ToolError(f"The evidence has no file {path}. `list_evidence` names them.")
        self._note(file)
        return _page(self._text(file), offset)

    def _search_evidence(self, text: Sought, path: Searched = "traces") -> str:
        """Find evidence files that hold a text, in any case. Counts them and quotes the first."""
        paths = self._under(path)
        matches, lines = self._matches(text, paths), []
        for file, excerpt in islice(matches, _MATCHES):
            self._note(file)
            lines.append(f"{file}: {excerpt}")
        count = len(lines) + sum(1 for _ in matches)
        return "\n".join([f"{count:,} of {len(paths):,} files hold it.", *lines])

    def _matches(self, sought: str, paths: list[str]) -> Iterator[tuple[str, str]]:
        """Traces are JSON, in which a quotation mark or a line break is escaped."""
        spellings = {sought, as_text([sought])[2:-2]}
        wanted = re.compile("|".join(map(re.escape, sorted(spellings))), re.IGNORECASE)
        for path in paths:
            if found := wanted.search(text := self._text(path)):
                around = text[max(found.start() - _EXCERPT, 0) : found.end() + _EXCERPT]
                yield path, " ".join(around.split())

    async def _try_draft(self, ids: Tried) -> str:
        """Run the harness as it is now, once on each of these tasks, and read what it did."""
        if unseen := [name for name in ids if name not in self.seen]:
            raise ToolError(f"You have not seen '{unseen[0]}', so you cannot try it.")
        runs, problem = await self._assignment.try_on(list(dict.fromkeys(ids)))
        said = [
            f"# {run.id}\n{firing}{shorten(_describe(run), _TRIED_TRACE)}" for run, firing in runs
        ]
        return "\n\n".join([*said, *([f"No result for {problem}"] if problem else [])])

    def _under(self, given: str) -> list[str]:
        folder = _folder(given)
        if not (found := [path for path in self._archive.files if f"{path}/".startswith(folder)]):
            raise ToolError(
                f"The evidence has nothing at {given}. `list_evidence` shows what it has."
            )
        return sorted(found)

    def _text(self, path: str) -> str:
        return (self._archive.root / path).read_text("utf-8")

    def _note(self, path: str) -> None:
        self.seen.update(filter(None, [self._archive.files[path]]))


def _page(text: str, offset: int) -> str:
    end = offset + _PAGE
    more = f"\n[{len(text) - end:,} characters follow; read on with offset {end}]"
    return (text[offset:end] or "(empty)") + (more if end < len(text) else "")


def _folder(given: str) -> str:
    return f"{posixpath.normpath(given)}/".removeprefix("./")


def _describe(run: Example) -> str:
    return (
        f"Score: {run.score}\nTask: {as_text(run.task)}\nFeedback: {run.feedback}\n"
        f"Trace: {as_text(run.trace) or '(none was kept)'}"
    )
