"""Keeping slots at work while a sequential test waits for the slowest pair of its next look."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass

from git_evolve.errors import BudgetSpentError
from git_evolve.evals.rollouts import Slot
from git_evolve.search.judging.pairing import Pairing
from git_evolve.stats.sequential import Look, Plan


@dataclass
class LookingAhead:
    """Queues pairs past a look, unless those that have arrived would end the test there.

    This only guesses at what will be needed. The verdict reads the pairs in their planned order.
    """

    plan: Plan
    slots: Sequence[Slot]
    pairing: Pairing
    look: int = 0
    """The one that is being waited for."""
    queued: int = 0

    def require(self, look: int) -> None:
        """Queue all that this look needs."""
        self.look = look
        self._queue(self.plan.looks[look])

    def feed(self, jobs: int) -> bool:
        ledger, looks = self.pairing.base.billing.ledger, self.plan.looks
        if (upcoming := bisect_right(looks, self.queued)) == len(looks):
            return False
        affordable = int(min(ledger.rollouts_left - ledger.planned, jobs + 1)) // 2
        if affordable < 1 or any(map(self._may_end, range(self.look, upcoming))):
            return False
        try:
            self._queue(min(self.queued + affordable, looks[upcoming]))
        except BudgetSpentError:
            return False
        return True

    def _may_end(self, look: int) -> bool:
        arrived = self.pairing.arrived(self.slots[: self.plan.looks[look]])
        return bool(arrived) and Look(self.plan, look, arrived).verdict() is not None

    def _queue(self, end: int) -> None:
        if end > self.queued:
            self.pairing.queue(self.slots[self.queued : end])
            self.queued = end
