"""Drafting in one structured reply, for a model that is poor at tool calls or has little room."""

import re
from contextlib import suppress
from difflib import get_close_matches
from functools import cached_property
from typing import Any, Literal, cast

from pydantic import BaseModel, Field, create_model

from git_evolve.config.paths import is_prose
from git_evolve.llm.client import Model, Purpose, prompt, tagged
from git_evolve.llm.messages import Unusable
from git_evolve.llm.tool_loop import ToolError
from git_evolve.proposers.brief import Assignment, Example, Proposal
from git_evolve.proposers.declaration import DeclaredEdit, OneLine
from git_evolve.records import COMPONENTS, as_text, clipped, shorten
from git_evolve.redaction import redact_secrets

_FILE_CHARACTERS, _FAILURES, _EARLIER_EDITS = 16_000, 3, 10
_TRIES, _MOST_CHOICES = 3, 250
_DATA = (".jsonl", ".ndjson", ".csv", ".tsv", ".lock")
_LIKENESS = 0.8


class _Change(BaseModel, extra="forbid"):
    """In the order in which a model should think of them."""

    cause: str
    path: str
    old_line: str
    new_text: str
    component: str
    hypothesis: OneLine


class OneReplyDrafter:
    """Shows a model the harness and a few failures, and applies the one change that it names."""

    def __init__(self, model: Model, assignment: Assignment) -> None:
        self.model, self.assignment = model, assignment
        self.brief, self.folder = assignment.brief, assignment.folder

    async def draft(self, purpose: Purpose) -> Proposal:
        """A repair starts afresh, since one reply could not both undo and mend."""
        self._restore()
        if not (files := self._files()):
            return Proposal("no_edits", detail="the harness has no text file to show the model")
        shape, mistakes = _shape(files), [str(each) for each in self.brief.objections]
        for _ in range(_TRIES):
            question = self._question(files, mistakes)
            change = await self.model.ask_for(
                shape, purpose, prompt("one_reply"), question, clean=redact_secrets
            )
            if isinstance(change, Unusable):
                return Proposal(change.outcome, detail=change.detail)
            homes = [path for path in files if change.old_line.strip() in _lines(files[path])]
            change.path = homes[0] if homes and change.path not in homes else change.path
            try:
                await self._apply(change, files[change.path])
            except ToolError as error:
                self._restore()
                mistakes.append(f"{change.path}: {error}")
                continue
            declared = change.model_dump(include={"component", "hypothesis"})
            return Proposal("drafted", [DeclaredEdit(files=[change.path], **declared).as_edit()])
        return Proposal(
            "no_edits", detail=f"{_TRIES} changes did not fit; the last: {mistakes[-1]}"
        )

    @cached_property
    def _tried(self) -> list[str]:
        """Their changed lines, since a small model would copy their hypotheses as its own."""
        earlier = (p for p in self.brief.history[-_EARLIER_EDITS:] if p.outcome != "screened")
        return [_changed_lines(self.brief.diff_of(past.edit)) for past in earlier]

    def _restore(self) -> None:
        for change in self.folder.changes():
            self.folder.restore(change.path)

    def _files(self) -> dict[str, str]:
        """As many as there is room for, prompts first and then the smallest."""
        texts = {p: text for p, text in self.folder.texts().items() if not p.endswith(_DATA)}
        shown, room = dict[str, str](), _FILE_CHARACTERS
        for path in sorted(texts, key=lambda path: (not is_prose(path), len(texts[path]))):
            if len(texts[path]) <= room or not shown:
                shown[path], room = texts[path], room - len(texts[path])
        return shown

    def _question(self, files: dict[str, str], mistakes: list[str]) -> str:
        """What changes least comes first, for a server that caches the start of a prompt."""
        brief = self.brief
        parts = {
            "target": brief.pattern and brief.pattern["label"],
            "already_tried": "\n".join(clipped(lines, 200) for lines in self._tried),
            "change_one_of_these_components": ", ".join(brief.explore),
            "why_your_last_change_was_refused": "\n".join(mistakes),
            "instructions": brief.instructions,
        }
        return "\n\n".join(
            [
                *([tagged("about_the_agent", brief.about)] if brief.about else []),
                *(tagged("file", shorten(t, _FILE_CHARACTERS), path=p) for p, t in files.items()),
                *map(_failure, brief.evidence.failures[:_FAILURES]),
                *(tagged(tag, part) for tag, part in parts.items() if part),
                "Make one change.",
            ]
        )

    async def _apply(self, change: _Change, text: str) -> None:
        changed = _replaced(text.replace("\r\n", "\n"), change.old_line, change.new_text)
        changed = changed.replace("\n", "\r\n") if "\r\n" in text else changed
        if changed.split() == text.split():
            raise ToolError("your change left the file as it was")
        (self.folder.root / change.path).write_bytes(changed.encode(errors="replace"))
        if faults := self.assignment.faults():
            raise ToolError(faults[0].message)
        if _changed_lines("".join(each.patch for each in self.folder.changes())) in self._tried:
            raise ToolError("that very change has been tried")
        if not is_prose(change.path) and (crash := await self._crash()):
            raise ToolError(f"the agent then crashed: {clipped(crash[-200:], 200)}")

    async def _crash(self) -> str:
        """One rollout here saves several later, and leaves time for another idea."""
        with suppress(ToolError):  # no rollout is left, or the critic is yet to object
            first = [each.id for each in self.brief.evidence.failures[:1]]
            return (await self.assignment.try_on(first))[1]
        return ""


def _shape(files: dict[str, str]) -> type[_Change]:
    """Where a server enforces the schema, the model can name only what is there.

    A line is not checked on arrival, since a rough copy of one will do.
    """
    one_of = cast(Any, Literal)
    lines: list[Any] = list(dict.fromkeys(["", *(ln for t in files.values() for ln in _lines(t))]))
    choice = Field(json_schema_extra={"enum": lines} if len(lines) <= _MOST_CHOICES else None)
    return create_model(
        "Change",
        __base__=_Change,
        path=one_of[tuple(files)],
        old_line=(str, choice),
        component=one_of[COMPONENTS],
    )


def _changed_lines(patch: str) -> str:
    return " ".join(" ".join(re.findall(r"(?m)^[-+](?![-+]{2} ).*", patch)).split())


def _lines(text: str) -> list[str]:
    return list(filter(None, map(str.strip, text.splitlines())))


def _failure(example: Example) -> str:
    parts = {"task": example.task, "feedback": example.feedback, "trace": example.trace}
    lines = (f"{name}: {shorten(as_text(part), 600)}" for name, part in parts.items() if part)
    return tagged("failed_task", "\n".join(lines))


def _replaced(text: str, old: str, new: str) -> str:
    """A small model copies a line roughly, and forgets its indentation."""
    old, new, lines = old.strip(), new.strip("\n"), text.split("\n")
    if not old:
        return f"{text.rstrip()}\n{new}\n"
    stripped = [line.strip() for line in lines]
    if old not in stripped and text.count(old) == 1:
        return text.replace(old, new.strip())
    if not (near := get_close_matches(old, stripped, 1, _LIKENESS)):
        raise ToolError(f"it has no line `{clipped(old, 100)}`")
    at = stripped.index(near[0])
    margin = lines[at][: len(lines[at]) - len(lines[at].lstrip())]
    lines[at : at + 1] = [margin + new.lstrip()] if new.strip() else []
    return "\n".join(lines)
