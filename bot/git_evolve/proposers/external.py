"""`proposer: external`: a person or their coding agent drafts, between `brief` and `submit`."""

from dataclasses import dataclass

from git_evolve.project.drafts import DraftFolder
from git_evolve.proposers.brief import Brief, Proposal, ProposerTools


@dataclass
class ExternalProposer:
    """Has no idea of its own, and costs the bot nothing."""

    reads_analysis: bool = True
    aims: bool = True
    must_explore: bool = False
    replays: bool = False
    price: float | None = 0

    async def propose(
        self, brief: Brief, folder: DraftFolder, run_tools: ProposerTools
    ) -> Proposal:
        return Proposal("no_edits", detail="drafts come from `submit`", exhausted=True)
