"""The spend ledger. Every payment asks here first, so that no cap is passed."""

import math
import time
from collections.abc import Callable, Mapping
from datetime import UTC, datetime

from git_evolve.config.schema import Budget
from git_evolve.errors import BudgetSpentError
from git_evolve.events import Spent
from git_evolve.records import Account, Spend, counted
from git_evolve.rules.acceptance.rulings import exceeds
from git_evolve.store.journal.results import Result


def period_start(budget: Budget) -> float:
    """The Unix time from which spending counts against the budget."""
    if budget.period == "run":
        return 0
    now = datetime.now(UTC)
    return datetime(now.year, now.month, 1, tzinfo=UTC).timestamp()


class Ledger:
    """Counts what has been spent, and refuses any step that would pass the budget."""

    def __init__(
        self,
        budget: Budget,
        accounts: Mapping[Account, Spend] | None = None,
        save: Callable[[Spent, Result | None], None] | None = None,
        usd_per_rollout: float | None = None,
        job_usd: float | None = None,
    ) -> None:
        """`job_usd` caps this invocation. Like its minutes, it stops work that the next resumes."""
        self.budget = budget
        self._accounts = dict(accounts or {})
        self._save = save
        self._usd_per_rollout = usd_per_rollout
        self._deadline = time.monotonic() + (budget.minutes or math.inf) * 60
        self.job_usd = job_usd
        self._used_before = self._usd_used()

    @property
    def caps_dollars(self) -> bool:
        return self.budget.usd is not None or self.job_usd is not None

    @property
    def job_usd_left(self) -> float:
        if self.job_usd is None:
            return math.inf
        return round(self.job_usd - self._usd_used() + self._used_before, 9)

    @property
    def usd_available(self) -> float:
        """Under both the budget and this invocation's cap."""
        return min(self._usd_left(), self.job_usd_left)

    @property
    def spent(self) -> Spend:
        return sum(self._accounts.values(), Spend())

    def account(self, name: Account) -> Spend:
        return self._accounts.get(name, Spend())

    def book(self, spent: Spent, result: Result | None = None) -> None:
        if self._save:
            self._save(spent, result)
        self._accounts[spent.account] = self.account(spent.account) + spent.spend

    @property
    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    @property
    def is_late(self) -> bool:
        return self.seconds_left <= 0

    def check_clock(self) -> None:
        if self.is_late:
            raise BudgetSpentError(
                "minutes", f"budget.minutes ({self.budget.minutes:g}) is used up"
            )

    def wait(self, seconds: float) -> None:
        time.sleep(max(min(seconds, self.seconds_left), 0))
        self.check_clock()

    def require_proposal(self) -> None:
        cap = self.budget.proposals
        if cap is not None and self.spent.proposals >= cap:
            raise BudgetSpentError("proposals", f"budget.proposals ({cap}) is used up")

    def require_usd(self, usd: float, purpose: str) -> None:
        """For a payment that is about to be made."""
        self._require_in_budget(usd, purpose)
        if exceeds(usd, self.job_usd_left) or (self.job_usd_left <= 0 and self.spent.usd):
            raise BudgetSpentError("job_usd", f"this job's ${self.job_usd:g} are used up")

    def _require_in_budget(self, usd: float, purpose: str) -> None:
        self.check_clock()
        left = self._usd_left()
        if exceeds(usd, left) or (left <= 0 and self.spent.usd):
            raise BudgetSpentError(
                "usd",
                f"{purpose} needs about {_dollars(usd)}, and budget.usd "
                f"({self.budget.usd:g}) has {_dollars(max(left, 0))} left",
            )

    def require_rollouts(self, count: int, purpose: str) -> None:
        """Do not start what, at the usual price, cannot be finished."""
        cap = self.budget.rollouts
        if cap is not None and count > (left := max(cap - self.spent.rollouts, 0)):
            raise BudgetSpentError(
                "rollouts",
                f"{purpose} needs {counted(count, 'rollout')}, and budget.rollouts ({cap}) "
                f"has {left} left",
            )
        self._require_in_budget(count * (self._usual_price() or 0), purpose)

    @property
    def rollouts_left(self) -> float:
        """Under both caps, at the usual price. Infinite if neither says."""
        cap, price = self.budget.rollouts, self._usual_price()
        left = math.inf if cap is None else cap - self.spent.rollouts
        if price and self.budget.usd is not None:
            # The last rollout is admitted only if the dearest so far would fit.
            left = min(left, (self._usd_left() - self._dearest_price() + price + 1e-9) // price)
        return max(left, 0)

    def admit_rollouts(self, wanted: int, *, price_seen: bool) -> int:
        """Reserve for as many of `wanted` rollouts as may be under way at once.

        A rollout's price is known only afterwards. So under a dollar cap, a harness's first
        rollout goes alone, and a wave takes at most half of what is left at the dearest price
        so far. Only a rollout dearer than all before it can pass the cap.
        """
        self.require_rollouts(wanted, "the rest of this evaluation")
        if not self.caps_dollars:
            return wanted
        dearest = self._dearest_price()
        self.require_usd(dearest, "the next rollout")
        if not price_seen:
            return 1
        return min(max(int(self.usd_available / 2 / dearest), 1), wanted) if dearest else wanted

    def _usd_left(self) -> float:
        if self.budget.usd is None:
            return math.inf
        return round(self.budget.usd - self._usd_used(), 9)

    def _usd_used(self) -> float:
        """A rollout that crashed before it could report its price counts as the dearest."""
        return self.spent.usd + self.account("agent").unpriced * self._dearest_price()

    def _dearest_price(self) -> float:
        agent = max(self.account("agent").dearest, self._usd_per_rollout or 0)
        return agent + self.account("grader").dearest

    def _usual_price(self) -> float | None:
        agent = self.account("agent")
        if priced := agent.rollouts - agent.unpriced:
            return (agent.usd + self.account("grader").usd) / priced
        return self._usd_per_rollout


def _dollars(usd: float) -> str:
    return f"${usd:,.2f}" if usd >= 0.1 or not usd else f"${usd:.2g}"
