"""The model proposer's tools. They reach the draft's harness files and the shown traces only."""

import posixpath
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from git_evolve.llm.tool_loop import Tool, ToolError
from git_evolve.project.drafts import DraftFolder
from git_evolve.records import COMPONENTS, Edit, as_text
from git_evolve.roles.brief import Brief
from git_evolve.roles.proposers.declaration import DeclaredEdit, first_problem
from git_evolve.rules.steering.edit_budget import check_declared, check_size

_PAGE = 30_000


class _File(BaseModel):
    path: str = Field(description="From the repository's root.")


class _Paged(BaseModel):
    offset: int = Field(0, ge=0, description="The character to start at, for a long text.")


class ReadFile(_Paged, _File):
    """Read a harness file as it is now, with your changes."""


class ReadTrace(_Paged):
    """Read the full task and trace of one of the listed failures or successes."""

    id: str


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

    def __init__(self, brief: Brief, folder: DraftFolder) -> None:
        self._brief = brief
        self._folder = folder
        self.submitted: list[Edit] | None = None
        actions: dict[str, tuple[type[BaseModel], Callable[[Any], str]]] = {
            "read_file": (ReadFile, self._read_file),
            "read_trace": (ReadTrace, self._read_trace),
            "edit_file": (EditFile, self._edit_file),
            "write_file": (WriteFile, self._write_file),
            "delete_file": (DeleteFile, self._delete_file),
            "restore_file": (RestoreFile, self._restore_file),
            "submit": (Submit, self._submit),
        }
        self.tools = {
            name: Tool(shape, partial(self._call, shape, action), concludes=shape is Submit)
            for name, (shape, action) in actions.items()
        }

    def _call(
        self, shape: type[BaseModel], action: Callable[[Any], str], arguments: Mapping[str, Any]
    ) -> str:
        try:
            return action(shape.model_validate(arguments))
        except ValidationError as invalid:
            raise ToolError(first_problem(invalid)) from None
        except UnicodeError:
            raise ToolError("That is not UTF-8 text.") from None
        except OSError as error:
            raise ToolError(f"{arguments.get('path')}: {error.strerror}.") from None

    def _read_file(self, call: ReadFile) -> str:
        return _page(self._locate(call.path).read_bytes().decode(), call.offset)

    def _read_trace(self, call: ReadTrace) -> str:
        evidence = self._brief.evidence
        runs = [
            f"Score: {e.score}\nTask: {as_text(e.task)}\nFeedback: {e.feedback}\n"
            f"Trace: {as_text(e.trace) or '(none was kept)'}"
            for e in (*evidence.failures, *evidence.successes)
            if e.id == call.id
        ]
        if not runs:
            raise ToolError(f"'{call.id}' is not among the listed failures and successes.")
        return _page("\n\n".join(dict.fromkeys(runs)), call.offset)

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
        return "Edited."

    def _write_file(self, call: WriteFile) -> str:
        file, content = self._locate(call.path), call.content.encode()
        if self._folder.is_ignored(posixpath.normpath(call.path)):
            raise ToolError(f"Git ignores {call.path}, so it would not be kept. Use another name.")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
        return "Written."

    def _delete_file(self, call: DeleteFile) -> str:
        self._locate(call.path).unlink()
        return "Deleted."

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


def _page(text: str, offset: int) -> str:
    end = offset + _PAGE
    more = f"\n[{len(text) - end:,} characters follow; read on with offset {end}]"
    return (text[offset:end] or "(empty)") + (more if end < len(text) else "")
