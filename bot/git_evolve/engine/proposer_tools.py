"""What a proposer may ask of the run while it drafts: the evidence, a check, and a few rollouts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from git_evolve.critic.screening import Critic
from git_evolve.engine.evidence_folder import EvidenceFolder
from git_evolve.errors import BudgetSpentError
from git_evolve.evals.harness import open_harness
from git_evolve.llm.client import Purpose
from git_evolve.llm.tool_loop import ToolError
from git_evolve.project.drafts import DraftFolder
from git_evolve.proposers.brief import Brief, EvidenceFiles, Example
from git_evolve.records import Finding, Task, Trial, counted, digest
from git_evolve.store.journal.results import measurement_key

_TRIAL = 1_000_000
"""Seeds follow from a trial's number, and no gate counts this far. So no verdict shares a try's
luck, although the try itself replays a stored trial."""


@dataclass
class DraftTools:
    """The `Assignment` for one call of the proposer."""

    archive: EvidenceFolder
    critic: Critic
    kept_back: int
    """The rollouts without which the draft could not be measured."""
    brief: Brief
    folder: DraftFolder
    _spent: int = 0

    def __post_init__(self) -> None:
        self._evaluator, self._project = self.archive.evaluator, self.critic.project
        proposer = self._project.config.proposer
        self.most_rollouts = proposer.max_rollouts if proposer else 0

    def evidence(self) -> EvidenceFiles:
        return self.archive.prepare(self.brief)

    def faults(self) -> list[Finding]:
        return self.critic.rules.check_intact(self.brief.parent, self._commit())

    async def try_on(self, ids: Sequence[str]) -> tuple[list[tuple[Example, str]], str]:
        """Each run, with where the draft has fired in it; and why any run is missing.

        The draft is screened first, as it is before any rollout.
        """
        brief, briefing, commit = self.brief, self.archive.briefing, self._commit()
        tasks = [task for task in self._project.suite.evolve if task.id in ids]
        self._require_room(len(tasks))
        purpose = Purpose("critic", brief.candidate, brief.attempt)
        if findings := (await self.critic.screen(brief.parent, commit, purpose, seen=ids)).findings:
            said = "\n".join(str(finding.for_proposer()) for finding in findings)
            raise ToolError(f"Not run, because the critic objects:\n{said}")
        self._spent += len(tasks)
        stored = self._worst_stored(tasks)
        name = f"the draft of candidate {brief.candidate}"
        evaluator, own = self._evaluator, self._project.harness_at(commit)
        # Under a key of their own, no verdict can rest on these trials.
        key = measurement_key(replace(own, key=digest(own.key, "apart")), evaluator.setup_key)
        async with open_harness(
            evaluator, commit, name, candidate=brief.candidate, step="try", key=key
        ) as draft:
            draft.also_replays = {task: [trial.number] for task, trial in stored.items()}
            found = await draft.measure(tasks, range(_TRIAL, _TRIAL + 1))
        runs = [
            (briefing.example(key, task, trial), _firing(stored.get(task), trial))
            for task in tasks
            for trial in found.trials[task.key]
        ]
        return runs, briefing.without_private(found.problem, tasks)

    def _worst_stored(self, tasks: Sequence[Task]) -> dict[Task, Trial]:
        """For a try to replay. They are the parent's or, where it has none, the incumbent's."""
        commits = (self.archive.briefing.state.incumbent, self.brief.parent)
        history = {key: own for c in commits for key, own in self._evaluator.history(c).items()}
        metered = ((t, [each for each in history.get(t.key, ()) if each.calls]) for t in tasks)
        return {task: min(own, key=lambda trial: trial.score or 0) for task, own in metered if own}

    def _require_room(self, count: int) -> None:
        if count > (left := self.most_rollouts - self._spent):
            raise ToolError(f"Not run: you have {counted(left, 'run')} left for this draft.")
        try:
            self._evaluator.ledger.require_rollouts(count + self.kept_back, "a try")
        except BudgetSpentError:
            raise ToolError("Not run: the rest of the budget is needed for measuring.") from None

    def _commit(self) -> str:
        objects = self._project.repo.objects
        return objects.add_commit(self.folder.tree(), [self.brief.parent], "A draft\n")


def _firing(stored: Trial | None, tried: Trial) -> str:
    if stored is None or tried.calls is None:
        return ""
    parting = tried.parting_from(stored)
    found = f"first differs at model call {parting}" if parting else "makes the very same calls"
    return f"Beside a stored run that scored {stored.score:g}, this one {found}.\n"
