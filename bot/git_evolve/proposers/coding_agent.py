"""Coding agents as proposers: how they are briefed, and how their edits are taken."""

import json
import math
import os
import posixpath
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from string import Template
from typing import Any

from git_evolve.evals.runners.coding_agents import PRESETS, AgentCall
from git_evolve.llm.client import prompt, tagged
from git_evolve.proposers.brief import Assignment, Brief, Proposal
from git_evolve.proposers.command import CommandProposer
from git_evolve.records import shorten
from git_evolve.records.values import objects_in
from git_evolve.redaction import redact

_BRIEF_FOLDER = "_evolve"
_UNDECLARED = {"edits": None}
"""What `edits.json` starts as, since an agent may be able to edit files but not create them."""
_TRAJECTORY = "trajectory.json"


@dataclass
class CodingAgentProposer(CommandProposer):
    """Drafts edits by running a coding agent, such as Codex, on the harness files."""

    editable: tuple[str, ...]

    async def propose(self, assignment: Assignment) -> Proposal:
        brief, folder = assignment.brief, assignment.folder
        preset = PRESETS[str(self.settings.agent)]
        brief_folder = folder.root / folder.start / _BRIEF_FOLDER
        evidence = assignment.evidence().root
        seen_at = self.backend.evidence_mount or str(evidence)
        aliases = {name: f"dot-{name[1:]}" for name in preset.read_only}
        tools = Template(prompt("coding_agent")).substitute(desk=_BRIEF_FOLDER)
        parts = [prompt("proposer"), tools, prompt("evidence")]
        parts += [f"Any folder `{name}` is called `{aliases[name]}` here." for name in aliases]
        parts += [tagged("instructions", brief.instructions)] if brief.instructions else []
        call = AgentCall(
            self.settings,
            "\n".join(parts),
            f"{_BRIEF_FOLDER}/{_TRAJECTORY}",
            self.backend.is_confining,
            seen_at,
            self._cap(),
        )
        _rename_folders(folder.root, aliases)
        files = [posixpath.relpath(f"/{path}", f"/{folder.start}") for path in folder.files()]
        self._write_brief(brief, brief_folder, {"harness_files": files, "evidence": seen_at})
        env = [*preset.env, *self.settings.env]
        finished = await self._run(preset.command(call), env, folder, evidence, call.prompt)
        declaration, trajectory = (_read(brief_folder, n) for n in ("edits.json", _TRAJECTORY))
        _rename_folders(folder.root, {alias: name for name, alias in aliases.items()})
        for name, alias in aliases.items():
            declaration = declaration.replace(f"{alias}/", f"{name}/")
        shutil.rmtree(brief_folder, ignore_errors=True)
        report = preset.report(call, finished.output, trajectory)
        self._book(brief.candidate, report.usd, report.tokens)
        problem = shorten(redact(report.problem), 500)
        # It declares last, so what it has declared is whole even if it then met a limit.
        reply = next(objects_in(declaration.lstrip()), None)
        if reply and reply != _UNDECLARED:
            return self._declared(reply, folder)
        if report.is_cut_short:
            return Proposal("unfinished", detail=f"it met its limit ({problem})")
        if finished.status != 0 or problem:
            return self._failed(f"{finished.ending} ({problem})", finished)
        return Proposal("unreadable", detail=f"it declared nothing in {_BRIEF_FOLDER}/edits.json")

    def _cap(self) -> float | None:
        usd = min(self.settings.usd_per_call or math.inf, self.ledger.usd_available)
        return None if usd == math.inf else max(round(usd, 4), 0.0001)

    def _write_brief(self, brief: Brief, brief_folder: Path, places: Mapping[str, object]) -> None:
        facts: dict[str, Any] = {
            "about_the_agent": brief.about,
            "editable_paths": self.editable,
            **places,
        }
        facts |= brief.as_json()
        (brief_folder / "traces").mkdir(parents=True)
        files = {"brief.json": facts, "edits.json": _UNDECLARED}
        for kind in ("failures", "successes"):
            for number, example in enumerate(facts[kind], 1):
                files[name := f"traces/{kind}-{number}.json"] = example["trace"]
                example["trace"] = f"{_BRIEF_FOLDER}/{name}"
        for name, content in files.items():
            (brief_folder / name).write_text(
                json.dumps(content, indent=1, ensure_ascii=False), "utf-8"
            )


def _rename_folders(root: Path, names: Mapping[str, str]) -> None:
    """Renames folders at any depth, without following links or replacing anything."""
    for above, folders, _ in os.walk(root, topdown=False):
        for name in names.keys() & folders:
            if not os.path.lexists(target := Path(above, names[name])):
                Path(above, name).rename(target)


def _read(brief_folder: Path, name: str) -> str:
    """Reads a file that the agent wrote, but not through a link, which could leave the sandbox."""
    path = brief_folder / name
    is_plain = path.is_file() and not path.is_symlink() and not brief_folder.is_symlink()
    return path.read_text("utf-8-sig", "replace") if is_plain else ""
