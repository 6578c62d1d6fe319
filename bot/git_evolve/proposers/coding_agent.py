"""A coding agent as the command proposer. It finds its brief, and declares its edits, in files."""

import json
import math
import posixpath
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from string import Template
from typing import Any

from git_evolve.llm.client import tagged
from git_evolve.llm.prompting import prompt
from git_evolve.project.drafts import DraftFolder
from git_evolve.proposers.agents import PRESETS, TRAJECTORY, AgentCall
from git_evolve.proposers.brief import Aids, Brief, Proposal
from git_evolve.proposers.command import CommandProposer
from git_evolve.proposers.declaration import objects_in
from git_evolve.records import shorten
from git_evolve.redaction import redact

_BRIEF_FOLDER = "_evolve"
_UNDECLARED = {"edits": None}
"""An agent may have a tool to edit a file, and none to create one."""


@dataclass
class CodingAgentProposer(CommandProposer):
    """Drafts edits by running a coding agent, such as Codex, on the harness files."""

    about: str = ""
    editable: tuple[str, ...] = ()

    async def propose(self, brief: Brief, folder: DraftFolder, aids: Aids) -> Proposal:
        preset, brief_folder = (
            PRESETS[str(self.settings.agent)],
            folder.root / folder.start / _BRIEF_FOLDER,
        )
        evidence = aids.evidence().root
        seen_at = self.backend.evidence_path(evidence)
        tools = Template(prompt("coding_agent")).substitute(desk=_BRIEF_FOLDER)
        parts = [prompt("proposer"), tools, prompt("evidence")]
        parts += [tagged("instructions", brief.instructions)] if brief.instructions else []
        call = AgentCall(self.settings, "\n".join(parts), _BRIEF_FOLDER, seen_at, self._cap())
        files = [posixpath.relpath(f"/{path}", f"/{folder.start}") for path in folder.files()]
        self._lay_out(brief, brief_folder, {"harness_files": files, "evidence": seen_at})
        env = [*preset.env, *self.settings.env]
        finished = await self._run(preset.command(call), env, folder, evidence, call.prompt)
        declaration, trajectory = (_read(brief_folder, name) for name in ("edits.json", TRAJECTORY))
        shutil.rmtree(brief_folder, ignore_errors=True)
        bill = preset.bill(call, finished.output, trajectory)
        self._book(brief.candidate, bill.usd, bill.tokens)
        problem = shorten(redact(bill.problem), 500)
        # It declares last, so what it has declared is whole even if it then met a limit.
        reply = next(objects_in(declaration.lstrip()), None)
        if reply and reply != _UNDECLARED:
            return self._declared(reply, folder)
        if bill.is_cut_short:
            return Proposal("unfinished", detail=f"it met its limit ({problem})")
        if finished.status != 0 or problem:
            return self._failed(f"{finished.ending} ({problem})", finished)
        return Proposal("unreadable", detail=f"it declared nothing in {_BRIEF_FOLDER}/edits.json")

    def _cap(self) -> float | None:
        usd = min(self.settings.usd_per_call or math.inf, self.ledger.usd_available)
        return None if usd == math.inf else max(round(usd, 4), 0.0001)

    def _lay_out(self, brief: Brief, brief_folder: Path, places: Mapping[str, object]) -> None:
        facts: dict[str, Any] = {
            "about_the_agent": self.about,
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


def _read(brief_folder: Path, name: str) -> str:
    """Not through a link, which could lead out of the sandbox."""
    path = brief_folder / name
    is_plain = path.is_file() and not path.is_symlink() and not brief_folder.is_symlink()
    return path.read_text("utf-8-sig", "replace") if is_plain else ""
