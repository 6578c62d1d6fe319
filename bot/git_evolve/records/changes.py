"""Edits, their diffs, and what the critic finds in them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

from git_evolve.records.trials import Split
from git_evolve.records.values import shorten

FindingKind = Literal["leak", "gaming", "inert", "scope", "size", "secret", "review"]
Phase = Literal["capability", "steering"]
Versions = Mapping[str, tuple[str, str]]
"""By path, the text of each changed file before and after. One that is absent is empty."""

STRUCTURAL_COMPONENTS = ("client_tool", "skill", "memory", "subagent")
STEERING_COMPONENTS = ("prompt", "skill", "memory")
"""Text that guides the model. The other components are code, and give it capabilities."""
COMPONENTS = (
    "prompt",
    "control_flow",
    "config",
    "output_plumbing",
    "context_mgmt",
    *STRUCTURAL_COMPONENTS,
)


@dataclass(frozen=True)
class Edit:
    """One idea within a candidate: the files that it changes, and why that should help."""

    component: str
    hypothesis: str
    files: tuple[str, ...]
    predicts: tuple[str, ...] = ()
    """Ids of the tasks that the edit should improve."""
    move: str = ""
    """How the search proposer recognises this edit in history."""
    commit: str = ""
    structural: bool = False
    """The component is structural, and the diff bears that out."""

    @property
    def revert_move(self) -> str:
        """The `move` of an edit that undoes this one."""
        return f"revert {self.commit}"


@dataclass(frozen=True)
class FileChange:
    """What a diff does to one file, in the form that the critic's rules read."""

    path: str
    kind: Literal["text", "binary", "symlink", "submodule", "deleted"]
    added: tuple[tuple[int, str], ...]
    """(line number, text) of each added line."""
    removed: int
    patch: str
    is_new: bool = False
    data: bytes = b""
    """A binary file's content."""
    headings: frozenset[str] = frozenset()
    """The lines that the changed ones are nested in, before or after the change."""
    in_prompts: frozenset[int] = frozenset()
    """The numbers of the added lines that belong to a prompt inside a YAML file."""

    @cached_property
    def removed_lines(self) -> list[str]:
        hunks = self.patch.partition("\n@@")[2]
        return [line[1:] for line in hunks.split("\n") if line.startswith("-")]

    def removed_matches(self, pattern: re.Pattern[str]) -> int:
        return sum(pattern.search(line) is not None for line in self.removed_lines)


@dataclass(frozen=True)
class Finding:
    """One objection of the critic to a change, such as a leaked answer, and where it is."""

    kind: FindingKind
    path: str | None
    line: int | None
    message: str
    task: str | None = None
    split: Split | None = None
    repairable: bool = True
    id: str = ""
    """What a waiver names. It follows from the flagged text. Without one, none can be given."""

    def named(self, name: str) -> "Finding":
        return replace(self, id=name[:10])

    def for_proposer(self) -> "Finding":
        """The same finding without a word about a dev or held-out task."""
        if self.split in (None, "evolve"):
            return replace(self, id="")
        return Finding(self.kind, self.path, self.line, "is specific to one task of the suite")

    def as_json(self) -> dict[str, Any]:
        shown = {"kind": self.kind, "path": self.path, "line": self.line, "message": self.message}
        return shown | {key: value for key in ("task", "id") if (value := getattr(self, key))}

    def __str__(self) -> str:
        place = ":".join(str(part) for part in (self.path, self.line) if part)
        return ": ".join(part for part in (self.kind, place, self.message) if part)


def summarise(findings: Sequence[Finding]) -> str:
    """One line for a note."""
    more = f" (and {len(findings) - 1} more)" if len(findings) > 1 else ""
    return shorten(" ".join(str(findings[0]).split()), 400) + more
