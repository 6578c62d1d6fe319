"""The leakage critic. It reads a diff before any rollout, and fails closed."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from git_evolve.budget.ledger import Ledger
from git_evolve.config.policy import Policy
from git_evolve.critic import hooks, model_review
from git_evolve.critic.diff_checks import name_finding
from git_evolve.critic.rule_review import RuleReview
from git_evolve.llm.client import Model, Purpose
from git_evolve.project.base import Project
from git_evolve.records import Edit, Finding
from git_evolve.store.git.workspace import Workspace
from git_evolve.store.journal.waivers import Screening, read_waivers


@dataclass
class Critic:
    """Checks a change for leaked answers and cheating before any rollout is spent on it."""

    project: Project
    policy: Policy
    workspace: Workspace
    ledger: Ledger
    model: Model | None
    rules: RuleReview

    async def screen(
        self,
        parent: str,
        commit: str,
        purpose: Purpose,
        edits: Sequence[Edit] = (),
        known: Sequence[Finding] = (),
        candidates: int = 1,
        seen: Collection[str] = (),
    ) -> Screening:
        """Rules, then hooks, then the model. What one refuses, the next is not paid to read.

        `known` holds what is already wrong with the candidate's declaration. A merge of several
        `candidates` may be as large as all of them. `seen` names the tasks that its author read.
        """
        project = self.project
        changes = project.repo.objects.changes(parent, commit)
        waivers, screening = read_waivers(project.repo), Screening()
        limit = self.policy.edits.max_changed_lines * candidates
        screening.add([*self.rules.check(parent, commit, changes, limit), *known], waivers)

        def add(found: Sequence[Finding]) -> None:
            screening.add([name_finding(finding, changes) for finding in found], waivers)

        if changes and not screening.findings:
            async with self.ledger.deadline():
                add(await hooks.run_hooks(project, self.workspace, parent, commit))
        if changes and not screening.findings and self.model and self.policy.critic.model_review:
            shown = project.shown_changes(parent, commit)
            add(await model_review.review(self.model, purpose, project, commit, shown, edits, seen))
        return screening
