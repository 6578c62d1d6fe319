"""What the search may still spend, at the prices that it has seen."""

import math
from dataclasses import dataclass, replace

from git_evolve.budget.ledger import Ledger, period_start
from git_evolve.errors import BudgetSpentError
from git_evolve.records import digest
from git_evolve.search.methods.mixes.shares import Shares


@dataclass
class Funds:
    """Keeps the proof's share back, of rollouts, of dollars and of this invocation's minutes."""

    ledger: Ledger
    planned: Shares

    @property
    def shares(self) -> Shares:
        total = self.ledger.spent.rollouts + self.ledger.rollouts_left
        return self.planned if math.isinf(total) else replace(self.planned, total=total)

    @property
    def name(self) -> str:
        budget = self.ledger.budget
        return digest(budget.rollouts, budget.usd, period_start(budget))

    @property
    def used(self) -> int:
        """With the rollouts that are under way."""
        return self.ledger.spent.rollouts + self.ledger.planned

    @property
    def left(self) -> float:
        return self.ledger.rollouts_left - self.ledger.planned

    @property
    def spare(self) -> float:
        """What is left beyond the proof's share."""
        return self.left - self.shares.proof

    def room(self, until: float) -> float:
        """How many rollouts mixes may start now, if the run is to have used `until` in all."""
        return 0 if self.pause else min(until - self.used, self.left)

    @property
    def pause(self) -> BudgetSpentError | None:
        """What this invocation has left only for a proof."""
        ledger, share = self.ledger, self.planned.policy.mixes.proof_share
        if (minutes := ledger.budget.minutes) and ledger.seconds_left < 60 * minutes * share:
            return _used_up("minutes", f"budget.minutes ({minutes:g})")
        if ledger.job_usd and ledger.job_usd_left < ledger.job_usd * share:
            return _used_up("job_usd", f"this job's ${ledger.job_usd:g}")
        return None

    @property
    def end(self) -> BudgetSpentError | None:
        """Why this budget is to pay for no further proposal, if it is not."""
        ledger, budget, shares = self.ledger, self.ledger.budget, self.shares
        spent, measuring = ledger.spent, ledger.account("agent") + ledger.account("grader")
        if budget.proposals is not None and spent.proposals >= budget.proposals:
            return BudgetSpentError(
                "proposals", f"budget.proposals ({budget.proposals}) is used up"
            )
        if not spent.proposals:
            return None
        drafting = (spent.usd - measuring.usd) * (1 + 1 / spent.proposals)
        # A draft is worth only as much as is then spent to measure it.
        if budget.usd is not None and measuring.usd and drafting > budget.usd / 2:
            return _used_up("usd", f"budget.usd ({budget.usd:g})")
        most = replace(shares, policy=shares.policy.model_copy(update={"rounds": None})).proposals
        is_counted = not math.isinf(ledger.rollouts_left) and spent.proposals >= most
        if not is_counted and self.spare >= shares.policy.mixes.tasks_per_mix:
            return None
        if budget.rollouts is not None and shares.total >= budget.rollouts:
            return _used_up("rollouts", f"budget.rollouts ({budget.rollouts})")
        return _used_up("usd", f"budget.usd ({budget.usd:g})")

    def due_before_draft(self) -> float:
        """Drafts come early, so that the last of them still gets evidence."""
        shares = self.shares
        step = shares.policy.mixes.drafting_share * shares.search / shares.proposals
        return self._position(step)

    def allowed_beside_draft(self) -> float:
        return max(self.due_before_draft(), self._position(self.shares.wave, ahead=1))

    def _position(self, step: float, ahead: int = 0) -> float:
        shares, drafts = self.shares, self.ledger.spent.proposals + ahead
        return min(len(shares.survey) + drafts * step, self.used + self.spare)


def _used_up(cap: str, what: str) -> BudgetSpentError:
    return BudgetSpentError(cap, f"the search has used its share of {what}")
