"""The command proposer: any program that reads a brief, edits files and declares its edits."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from git_evolve.budget.ledger import Ledger
from git_evolve.config import schema
from git_evolve.config.fields import Command
from git_evolve.config.location import rooted
from git_evolve.evals.backends.children import Finished, run_to_end
from git_evolve.evals.backends.choice import ProposerBackend
from git_evolve.events import Spent
from git_evolve.llm.tool_loop import first_problem
from git_evolve.progress import Progress
from git_evolve.project.drafts import DraftFolder
from git_evolve.proposers.brief import Assignment, Proposal, Proposer
from git_evolve.proposers.declaration import Declaration
from git_evolve.records import Spend, shorten
from git_evolve.records.values import amount, objects_in


@dataclass
class CommandProposer(Proposer):
    """Drafts edits by running the user's own program on the harness files."""

    settings: schema.Proposer
    backend: ProposerBackend
    ledger: Ledger
    progress: Progress

    @property
    def price(self) -> float | None:
        paid = self.ledger.account("proposer")
        if self.settings.usd_per_call is None and not (paid.usd or paid.unpriced):
            return None
        return max(paid.dearest, self.settings.usd_per_call or 0)

    async def propose(self, assignment: Assignment) -> Proposal:
        brief, folder = assignment.brief, assignment.folder
        assert self.settings.command is not None
        evidence = assignment.evidence().root
        facts = brief.as_json() | {"evidence": self.backend.evidence_mount or str(evidence)}
        stdin = f"{json.dumps(facts)}\n"
        finished = await self._run(
            self.settings.command, self.settings.env, folder, evidence, stdin
        )
        *_, reply = None, *objects_in(finished.output)
        self._book(brief.candidate, amount(reply.get("usd")) if reply else None)
        if finished.status != 0 or reply is None:
            cause = 'did not end its output with a JSON object such as {"edits": []}'
            return self._failed(finished.ending if finished.status != 0 else cause, finished)
        return self._declared(reply, folder)

    async def _run(
        self, command: Command, env: Sequence[str], folder: DraftFolder, evidence: Path, stdin: str
    ) -> Finished:
        with self.backend.proposer(command, env, folder.root, evidence) as launch:
            async with (
                self.ledger.holding(self.price or 0, "the next proposal"),
                self.ledger.deadline(),
            ):
                return await run_to_end(launch, stdin.encode(), self.settings.timeout_seconds)

    def _book(self, candidate: int, reported: float | None, tokens: float | None = None) -> None:
        usd = self.settings.usd_per_call if reported is None else reported
        if usd is None and self.ledger.caps_dollars:
            self.progress.warn(
                "The proposer reported no `usd`, so budget.usd does not cover it. "
                "Report it, or set proposer.usd_per_call."
            )
        self.ledger.book(Spent("proposer", Spend.of(usd, tokens=tokens), candidate))

    def _declared(self, reply: dict[str, Any], folder: DraftFolder) -> Proposal:
        try:
            edits = [edit.as_edit() for edit in Declaration.model_validate(reply).edits]
        except ValidationError as invalid:
            return Proposal("unreadable", detail=f"in its reply, {first_problem(invalid)}")
        edits = [replace(e, files=tuple(_from_root(p, folder) for p in e.files)) for e in edits]
        return Proposal("drafted" if edits else "no_edits", edits)

    def _failed(self, cause: str, finished: Finished) -> Proposal:
        log = f": {shorten(finished.log, 1000)}" if finished.log else ""
        return Proposal("failed", detail=f"it {cause}{log}")


def _from_root(path: str, folder: DraftFolder) -> str:
    """A program may name a file from where it was started, or by its path in the repository."""
    from_start = rooted(folder.start, path)
    is_known = path in folder.harness and not (folder.root / from_start).exists()
    return path if is_known else from_start
