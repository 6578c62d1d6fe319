"""How a budget is shared out between the survey, the drafts with their mixes, and the proof."""

import math
from dataclasses import dataclass, replace

from git_evolve.budget.ledger import period_start
from git_evolve.config.policy import Policy
from git_evolve.engine.core import Engine
from git_evolve.errors import BudgetSpentError
from git_evolve.project.base import Project
from git_evolve.records import digest
from git_evolve.stats.allowance import next_error_rate
from git_evolve.stats.power import smallest_gain_on_new_tasks

SMALLEST_PROOF = 16
SMALLEST_SURVEY = 24
_NEAR_ENOUGH = 0.8
"""The user's own split stands if its dev tasks are this share of those that the proof wants."""
_PASSES = 8
"""After so many trials of each of the proof's tasks, more tasks would help and more trials not."""
_LAST_DRAFT = 0.8
"""However slow the proposer, this share of the search is the most that runs before it is done."""
_MIXES_PER_CANDIDATE = 3
"""Effects can be told apart only with several times as many mixes as there are candidates."""
_FEWEST_DRAFTS = 16
"""Keeping many slots busy never leaves the budget too small for this many drafts."""
_WAVES = 3
"""The most rollouts for each slot that may run beside one draft, only to keep the slots busy."""


@dataclass(frozen=True)
class BudgetPlan:
    """The shares of one search. All counts are of rollouts, unless they say otherwise."""

    policy: Policy
    total: float
    tasks: int
    """How many evolve and dev tasks there are."""
    dev_tasks: int
    slots: int
    most_proposals: int | None

    @classmethod
    def of(cls, project: Project, policy: Policy, price: float | None = None) -> "BudgetPlan":
        """From the config, and from the `price` of a rollout if that has been seen."""
        budget, runner = project.budget(policy), project.config.runner
        tasks = len(project.suite.judged)
        total = budget.rollouts or 20 * tasks
        if budget.usd is not None and (price := price or runner.usd_per_rollout):
            total = min(total, int(budget.usd / price))
        return cls(policy, total, tasks, len(project.suite.dev), runner.jobs, budget.proposals)

    @property
    def searched_tasks(self) -> int:
        """Few enough that the mixes meet each several times, and that the proof has its own."""
        mixes = self.policy.mixes
        kept_back = min(math.ceil(self.tasks * mixes.kept_out_share), self._proof_share // 2)
        if _NEAR_ENOUGH * kept_back <= self.dev_tasks < kept_back:
            kept_back = self.dev_tasks
        usable = (self.total - self._proof_share) / mixes.rollouts_per_task
        return int(max(min(self.tasks - kept_back, max(usable, SMALLEST_SURVEY)), 1))

    @property
    def _proof_share(self) -> float:
        return max(self.total * self.policy.mixes.proof_share, 2 * SMALLEST_PROOF)

    @property
    def proof(self) -> float:
        enough = 2 * _PASSES * (self.tasks - self.searched_tasks)
        return min(self._proof_share, max(enough, 2 * SMALLEST_PROOF))

    @property
    def survey(self) -> int:
        share = int(self.total * self.policy.mixes.survey_share)
        return min(max(share, SMALLEST_SURVEY, self.slots), self.searched_tasks)

    @property
    def search(self) -> float:
        return max(self.total - self.proof - self.survey, 1)

    @property
    def proposals(self) -> int:
        """Half as many where the user has not said how many they would pay for."""
        each = self.policy.mixes.rollouts_per_candidate * (1 if self.most_proposals else 2)
        rounds = self.policy.rounds and self.policy.rounds * self.policy.candidates
        return min([max(int(self.search / each), 1), *filter(None, (self.most_proposals, rounds))])

    @property
    def tasks_per_mix(self) -> int:
        """Starting a mix takes time, so each is as large as still leaves enough of them."""
        affordable = self.search / self.proposals / _MIXES_PER_CANDIDATE
        return int(min(max(affordable, 2), self.policy.mixes.tasks_per_mix))

    @property
    def is_short_of_mixes(self) -> bool:
        return self.tasks_per_mix < self.policy.mixes.tasks_per_mix

    @property
    def smallest_gain(self) -> float:
        unseen, rate = (
            self.tasks - self.searched_tasks,
            next_error_rate(self.policy.gate, (), is_final=True),
        )
        return smallest_gain_on_new_tasks(unseen, self.proof / 2, rate)


@dataclass
class Funds:
    """Where the search stands in its plan, at the prices that it has seen.

    It counts from the end of the run's last search, and not from the start of this command or of
    this month. So a search that short jobs carry on reaches its proof as a long one does.
    """

    engine: Engine
    unqueued: int = 0
    """Rollouts that have been decided on, and that the ledger does not know of yet."""

    def __post_init__(self) -> None:
        self._state, self._ledger = self.engine.state, self.engine.ledger
        self._configured = BudgetPlan.of(self.engine.project, self.engine.policy)

    @property
    def name(self) -> str:
        """Changes when the user gives the run more to spend, or a new month does."""
        budget = self._ledger.budget
        return digest(budget.rollouts, budget.usd, period_start(budget))

    @property
    def _booked(self) -> int:
        return self._state.spent.rollouts - self._state.conclusion.spent.rollouts

    @property
    def is_carried_over(self) -> bool:
        """Whether an earlier month paid for part of this search."""
        return self._booked > self._ledger.spent.rollouts

    @property
    def whole(self) -> BudgetPlan:
        """The plan for a search that has the whole budget to itself, at the prices seen so far."""
        total = self._ledger.spent.rollouts + self._ledger.rollouts_left
        return self._configured if math.isinf(total) else replace(self._configured, total=total)

    @property
    def plan(self) -> BudgetPlan:
        whole = self.whole
        return replace(whole, total=min(whole.total, self._booked + self._ledger.rollouts_left))

    @property
    def used(self) -> int:
        """With the rollouts that are under way."""
        return self._booked + self._ledger.planned + self.unqueued

    @property
    def left(self) -> float:
        return self.plan.total - self.used

    @property
    def spare(self) -> float:
        """What is left beyond the proof's share."""
        return self.left - self.whole.proof

    def drafts(self, opening: int = 0) -> int:
        """How many this search has begun, counting `opening` rounds that are not yet journalled."""
        rounds = self._state.round + opening - self._state.conclusion.rounds
        return rounds * self.engine.policy.candidates

    def end_of_drafts(self, opening: int, unbooked: int) -> BudgetSpentError | None:
        """Why the budget is to pay for no further draft, if it is not.

        `unbooked` drafts have been decided on, and the ledger does not know of them yet.
        """
        ledger, budget, plan = self._ledger, self._ledger.budget, self.plan
        spent, measuring = ledger.spent, ledger.account("agent") + ledger.account("grader")
        proposals = spent.proposals + unbooked
        if budget.proposals is not None and proposals >= budget.proposals:
            return BudgetSpentError(
                "proposals", f"budget.proposals ({budget.proposals}) is used up"
            )
        if not proposals and not self.drafts(opening):
            return None
        drafting = (spent.usd - measuring.usd) * (1 + proposals) / max(spent.proposals, 1)
        # A draft is worth only as much as is then spent to measure it.
        if budget.usd is not None and measuring.usd and drafting > budget.usd / 2:
            return _used_up("usd", f"budget.usd ({budget.usd:g})")
        if math.isinf(ledger.rollouts_left):
            return None
        any_rounds = replace(self.whole, policy=plan.policy.model_copy(update={"rounds": None}))
        needed = max(plan.tasks_per_mix, (1 - _LAST_DRAFT) * plan.search)
        if proposals < any_rounds.proposals and self.spare >= needed:
            return None
        if budget.rollouts is not None and self.whole.total >= budget.rollouts:
            return _used_up("rollouts", f"budget.rollouts ({budget.rollouts})")
        return _used_up("usd", f"budget.usd ({budget.usd:g})")

    def due_before_draft(self, opening: int) -> float:
        """The rollouts that mixes should have first. Drafts come early, so all get evidence."""
        plan = self.plan
        step = plan.policy.mixes.drafting_share * plan.search / plan.proposals
        return self._room(plan.survey + self.drafts(opening) * step)

    def allowed_beside_drafts(self, opening: int, at_once: int) -> float:
        """The rollouts that mixes may start while drafts are made, so that the slots do not wait.

        With many slots this leaves room for fewer drafts.
        """
        plan = self.plan
        wave = plan.slots * min(at_once, _WAVES) if at_once > 1 else min(plan.slots, _FEWEST_DRAFTS)
        fewest, most = (_LAST_DRAFT * plan.search / n for n in (plan.proposals, _FEWEST_DRAFTS))
        return self._room(plan.survey + self.drafts(opening) * max(fewest, min(wave, most)))

    def _room(self, position: float) -> float:
        return min(position - self.used, self.spare)


def with_replay(rollouts: float, firing: float) -> float:
    """How many rollouts of a proof these pay for, where the edits fire in this share of them."""
    return 2 * rollouts / (1 + firing)


def _used_up(cap: str, what: str) -> BudgetSpentError:
    return BudgetSpentError(cap, f"the search has used its share of {what}")
