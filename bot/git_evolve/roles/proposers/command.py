"""The command proposer: any program that reads a brief, edits files and declares its edits."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from git_evolve.config import schema
from git_evolve.events import Spent
from git_evolve.progress import Progress
from git_evolve.records import Spend, shorten
from git_evolve.roles.brief import Brief, Proposal
from git_evolve.roles.proposers.declaration import Declaration, first_problem
from git_evolve.store.drafts import DraftFolder
from git_evolve.trials.children import Finished, run_to_end
from git_evolve.trials.ledger import Ledger
from git_evolve.trials.placement import Place


@dataclass
class CommandProposer:
    settings: schema.Proposer
    place: Place
    ledger: Ledger
    progress: Progress
    reads_analysis: bool = True
    aims: bool = True
    must_explore: bool = False
    replays: bool = False

    def reserve(self) -> None:
        price = max(self.ledger.account("proposer").dearest, self.settings.usd_per_call or 0)
        self.ledger.require_usd(price, "the next proposal")

    def propose(self, brief: Brief, folder: DraftFolder) -> Proposal:
        with self.place.proposer(self.settings, folder.root) as launch:
            finished = run_to_end(
                launch,
                f"{json.dumps(brief.as_json())}\n".encode(),
                self.settings.timeout_seconds,
                self.ledger.check_clock,
            )
        reply = _last_object(finished.output)
        self._book(brief.candidate, reply.get("usd") if reply else None)
        if finished.status != 0 or reply is None:
            return Proposal("failed", detail=self._explain(finished))
        try:
            edits = [edit.as_edit() for edit in Declaration.model_validate(reply).edits]
        except ValidationError as invalid:
            return Proposal("unreadable", detail=f"in its reply, {first_problem(invalid)}")
        return Proposal("drafted" if edits else "no_edits", edits)

    def _book(self, candidate: int, reported: object) -> None:
        usd = self.settings.usd_per_call
        if isinstance(reported, int | float) and 0 <= reported < 1e300:
            usd = float(reported)
        if usd is None and self.ledger.caps_dollars:
            self.progress.warn(
                "The proposer reported no `usd`, so budget.usd does not cover it. "
                "Report it, or set proposer.usd_per_call."
            )
        self.ledger.book(Spent("proposer", Spend.of(usd), candidate))

    def _explain(self, finished: Finished) -> str:
        cause = f"it exited with status {finished.status}"
        if finished.status is None:
            cause = f"it timed out after {self.settings.timeout_seconds:g} seconds"
        elif finished.status == 0:
            cause = 'it did not end its output with a JSON object such as {"edits": []}'
        return f"{cause}: {shorten(finished.log, 1000)}" if finished.log else cause


def _last_object(output: str) -> dict[str, Any] | None:
    """The last JSON object that starts a line, even if it is spread over several."""
    for match in reversed(list(re.finditer(r"^\{", output, re.MULTILINE))):
        with suppress(ValueError):
            reply: dict[str, Any] = json.JSONDecoder().raw_decode(output, match.start())[0]
            return reply
    return None
