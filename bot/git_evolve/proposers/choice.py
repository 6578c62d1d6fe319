"""The proposer that the config asks for."""

from git_evolve.budget.ledger import Ledger
from git_evolve.config import schema
from git_evolve.config.policy import Policy
from git_evolve.evals.backends.choice import proposer_backend
from git_evolve.llm.client import Model
from git_evolve.llm.saved_replies import SavedReplies
from git_evolve.progress import Progress
from git_evolve.project.base import Project
from git_evolve.proposers.brief import Assignment, Proposal, Proposer
from git_evolve.proposers.coding_agent import CodingAgentProposer
from git_evolve.proposers.command import CommandProposer
from git_evolve.proposers.model import ModelProposer
from git_evolve.proposers.search import SearchProposer
from git_evolve.store.git.workspace import Workspace


class ExternalProposer(Proposer):
    """Has no idea of its own: a person or their coding agent drafts, with `brief` and `submit`."""

    async def propose(self, assignment: Assignment) -> Proposal:
        return Proposal("no_edits", detail="drafts come from `submit`", exhausted=True)


def require_mixes(project: Project, policy: Policy) -> None:
    """A paper's round drafts and judges its candidates in one go, so it cannot wait for any."""
    if policy.gate.kind != "sequential":
        problem = "cannot take submitted drafts. Use `default`, or a policy that extends it."
        raise project.document.error(("policy",), problem)


def make_proposer(
    project: Project,
    workspace: Workspace,
    ledger: Ledger,
    progress: Progress,
    replies: SavedReplies | None = None,
) -> Proposer:
    settings = project.config.proposer
    if settings is None:
        raise project.document.error(
            ("proposer",),
            "is missing, and `run` needs one. Add `proposer: {model: claude-sonnet-5-5}`, "
            "`proposer: {command: ./propose.sh}` or, with no key, `proposer: {search: {}}`. "
            "With `proposer: external`, you or your coding agent draft the edits.",
        )
    if settings.external:
        return ExternalProposer()
    if settings.command or settings.agent:
        parts = (settings, proposer_backend(project, workspace, progress), ledger, progress)
        if settings.agent:
            editable = tuple(map(project.repo.config_file.local, project.config.harness))
            return CodingAgentProposer(*parts, editable)
        return CommandProposer(*parts)
    if settings.model:
        model = Model(settings.model, ledger, progress, replies)
        return ModelProposer(model, project.config.harness, settings.max_turns)
    return SearchProposer(settings.search or schema.Search(), project)
