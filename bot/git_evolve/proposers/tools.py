"""The model proposer's tools for editing. They reach the draft's harness files only."""

import posixpath
from pathlib import Path

from pydantic import BaseModel, Field

from git_evolve.diffs.edit_budget import check_declared, check_size
from git_evolve.llm.tool_loop import ToolError, tool
from git_evolve.project.drafts import DraftFolder
from git_evolve.proposers.brief import Aids, Brief
from git_evolve.proposers.declaration import DeclaredEdit
from git_evolve.proposers.evidence_tools import Paged, page
from git_evolve.records import COMPONENTS, Edit


class _File(BaseModel):
    path: str = Field(description="From the repository's root.")


class ReadFile(Paged, _File):
    """Read a harness file as it is now, with your changes."""


class EditFile(_File):
    """Replace text in a harness file. `old` must occur exactly once, white space included."""

    old: str = Field(min_length=1)
    new: str


class WriteFile(_File):
    """Create a harness file, or replace all of one."""

    content: str


class DeleteFile(_File):
    """Delete a harness file."""


class RestoreFile(_File):
    """Undo all of this candidate's changes to one file."""


class Submit(BaseModel):
    """Finish, declaring every edit that the files now hold. An empty list proposes nothing."""

    edits: list[DeclaredEdit]


class Toolbox:
    """Carries out the model proposer's tool calls, and keeps them inside the harness."""

    def __init__(self, brief: Brief, folder: DraftFolder, aids: Aids) -> None:
        self._brief, self._folder, self._aids = brief, folder, aids
        self.submitted: list[Edit] | None = None
        self.tools = {
            "read_file": tool(ReadFile, self._read_file),
            "edit_file": tool(EditFile, self._edit_file),
            "write_file": tool(WriteFile, self._write_file),
            "delete_file": tool(DeleteFile, self._delete_file),
            "restore_file": tool(RestoreFile, self._restore_file),
            "submit": tool(Submit, self._submit, concludes=True),
        }

    def _read_file(self, call: ReadFile) -> str:
        return page(self._locate(call.path).read_bytes().decode(), call.offset)

    def _edit_file(self, call: EditFile) -> str:
        file = self._locate(call.path)
        text, old, new = file.read_bytes().decode(), call.old, call.new
        if "\r\n" in text and "\r" not in old + new:
            old, new = old.replace("\n", "\r\n"), new.replace("\n", "\r\n")
        if old not in text:
            raise ToolError("`old` matches nowhere, so nothing changed. Read the file and copy it.")
        if text.find(old) != text.rfind(old):
            raise ToolError("`old` matches more than once, so nothing changed. Include more lines.")
        file.write_bytes(text.replace(old, new).encode())
        return self._checked("Edited.")

    def _write_file(self, call: WriteFile) -> str:
        file, content = self._locate(call.path), call.content.encode()
        if self._folder.is_ignored(posixpath.normpath(call.path)):
            raise ToolError(f"Git ignores {call.path}, so it would not be kept. Use another name.")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
        return self._checked("Written.")

    def _delete_file(self, call: DeleteFile) -> str:
        self._locate(call.path).unlink()
        return self._checked("Deleted.")

    def _restore_file(self, call: RestoreFile) -> str:
        self._locate(call.path)
        self._folder.restore(posixpath.normpath(call.path))
        return "Restored."

    def _submit(self, call: Submit) -> str:
        edits = [edit.as_edit() for edit in call.edits]
        changes = self._folder.changes()
        changed = {change.path for change in changes}
        brief = self._brief
        findings = check_declared(edits, changes, brief.max_edits)
        problems = [str(f) for f in findings + check_size(changes, brief.max_changed_lines)]
        for edit in edits:
            problems += [f"{path} is declared but unchanged" for path in set(edit.files) - changed]
            if edit.component not in COMPONENTS:
                problems.append(f"'{edit.component}' is none of {', '.join(COMPONENTS)}")
        if edits and problems:
            raise ToolError("Not submitted:\n" + "\n".join(sorted(problems)))
        self.submitted = edits
        return "Submitted."

    def _checked(self, done: str) -> str:
        """A later call may mend a fault, so it fails none."""
        faults = [f"{fault.path} {fault.message}" for fault in self._aids.faults()]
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
