"""The model proposer's tools for editing. They reach the draft's harness files only."""

import posixpath
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

from pydantic import Field

from git_evolve.diffs.edit_rules import check_declared, check_size
from git_evolve.llm.tool_loop import Tool, ToolError, tool
from git_evolve.project.drafts import DraftFolder
from git_evolve.proposers.brief import Brief, ProposerTools
from git_evolve.proposers.declaration import DeclaredEdit, arguments_of
from git_evolve.proposers.evidence_tools import Paged, page
from git_evolve.records import COMPONENTS, Edit

FilePath = Annotated[str, Field(description="From the repository's root.")]
Offset = Annotated[int, Paged.model_fields["offset"]]


class Toolbox:
    """Carries out the model proposer's tool calls, and keeps them inside the harness.

    A tool's docstring is also what the model is told about it.
    """

    def __init__(self, brief: Brief, folder: DraftFolder, run_tools: ProposerTools) -> None:
        self._brief, self._folder, self._run_tools = brief, folder, run_tools
        self.submitted: list[Edit] | None = None
        self.tools = {
            "read_file": _tool(self._read_file),
            "edit_file": _tool(self._edit_file),
            "write_file": _tool(self._write_file),
            "delete_file": _tool(self._delete_file),
            "restore_file": _tool(self._restore_file),
            "submit": _tool(self._submit, concludes=True),
        }

    def _read_file(self, path: FilePath, offset: Offset = 0) -> str:
        """Read a harness file as it is now, with your changes."""
        return page(self._locate(path).read_bytes().decode(), offset)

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
        faults = [f"{fault.path} {fault.message}" for fault in self._run_tools.faults()]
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


def _tool(method: Callable[..., str], *, concludes: bool = False) -> Tool:
    return tool(arguments_of(method), lambda call: method(**dict(call)), concludes=concludes)
