"""The spend ledger. Every payment asks here first, so that no cap is passed."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from datetime import UTC, datetime

from git_evolve.config.schema import Budget
from git_evolve.errors import BudgetSpentError, ConfigError
from git_evolve.events import Spent
from git_evolve.records import Account, Spend, counted, dollars
from git_evolve.stats.rulings import exceeds
from git_evolve.store.journal.results import Result

_SURPRISE = 20
"""Until a harness has run, assume that it costs this many times the dearest so far."""
_WAIT_SECONDS = 0.1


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
        self.usd_per_rollout = usd_per_rollout
        self._deadline = time.monotonic() + (budget.minutes or math.inf) * 60
        self.job_usd = job_usd
        self.spent = sum(self._accounts.values(), Spend())
        self.usd_advanced = 0.0
        """Booked for the calls of rollouts that are under way, which their reservations cover."""
        self._used_before = self._usd_used()
        self.planned = 0
        """Rollouts that are queued or under way, and not yet booked."""
        self.reserved = 0
        """Rollouts that have started, and whose whole price is not yet booked."""
        self._usd_held = 0.0
        """For the model calls and proposals that are under way."""

    @property
    def caps_dollars(self) -> bool:
        return self.budget.usd is not None or self.job_usd is not None

    @property
    def dollar_cap(self) -> str:
        """Names the limit on dollars that is in force, for an error."""
        return "This job's `usd`" if self.budget.usd is None else "evolve.yaml: budget.usd"

    @property
    def job_usd_left(self) -> float:
        if self.job_usd is None:
            return math.inf
        return round(self.job_usd - self._usd_used() + self._used_before, 9)

    @property
    def usd_available(self) -> float:
        """Under both the budget and this invocation's cap."""
        return min(self._usd_left(), self.job_usd_left) - self._usd_held

    def account(self, name: Account) -> Spend:
        return self._accounts.get(name, Spend())

    def book(self, spent: Spent, result: Result | None = None) -> None:
        if self._save:
            self._save(spent, result)
        self._accounts[spent.account] = self.account(spent.account) + spent.spend
        self.spent += spent.spend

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

    @asynccontextmanager
    async def deadline(self) -> AsyncIterator[None]:
        """Cancel the block when the budget's minutes are over, and raise BudgetSpentError."""
        try:
            async with asyncio.timeout(self.seconds_left if self.budget.minutes else None) as limit:
                yield
        except TimeoutError:
            if not limit.expired():
                raise
            self._deadline = -math.inf
            self.check_clock()

    @asynccontextmanager
    async def holding(self, usd: float, purpose: str) -> AsyncIterator[None]:
        """Set dollars aside for a payment. If work under way leaves no room, wait for it to end."""
        while (self.reserved or self._usd_held) and self._is_short_of(usd):
            self.check_clock()
            await asyncio.sleep(_WAIT_SECONDS)
        self.require_usd(usd, purpose)
        self._usd_held = round(self._usd_held + usd, 9)
        try:
            yield
        finally:
            self._usd_held = round(self._usd_held - usd, 9)

    def _is_short_of(self, usd: float) -> bool:
        return exceeds(usd + self.reserved * self._dearest_price(), self.usd_available)

    def require_price(self, prices: Sequence[float | None]) -> None:
        """Raises if dollars are capped, and a harness has answered but never with a price."""
        needs_price = self.caps_dollars and self.usd_per_rollout is None
        if needs_price and None in prices and not any(prices):
            raise ConfigError(
                f"{self.dollar_cap}: cannot be enforced, because the runner reports no cost. "
                "Add `usd` to its results, or set runner.usd_per_rollout."
            )

    def require_proposal(self) -> None:
        cap = self.budget.proposals
        if cap is not None and self.spent.proposals >= cap:
            raise BudgetSpentError("proposals", f"budget.proposals ({cap}) is used up")

    def require_usd(self, usd: float, purpose: str) -> None:
        """Raises unless both caps on dollars have room for this payment."""
        self._require_in_budget(usd, purpose)
        if exceeds(usd, self.job_usd_left) or (self.job_usd_left <= 0 and self.spent.usd):
            raise BudgetSpentError("job_usd", f"this job's ${self.job_usd:g} are used up")

    def _require_in_budget(self, usd: float, purpose: str) -> None:
        self.check_clock()
        left = self._usd_left()
        if exceeds(usd, left) or (left <= 0 and self.spent.usd):
            raise BudgetSpentError(
                "usd",
                f"{purpose} needs about {dollars(usd)}, and budget.usd "
                f"({self.budget.usd:g}) has {dollars(max(left, 0))} left",
            )

    def require_rollouts(self, count: int, purpose: str) -> None:
        """Do not plan what, at the usual price and after what is planned, cannot be finished."""
        self._require_room(count, self.planned, purpose)

    def _require_room(self, count: int, before: int, purpose: str) -> None:
        cap = self.budget.rollouts
        if cap is not None and count > (left := max(cap - self.spent.rollouts - before, 0)):
            raise BudgetSpentError(
                "rollouts",
                f"{purpose} needs {counted(count, 'rollout')}, and budget.rollouts ({cap}) "
                f"has {left} left",
            )
        self._require_in_budget((before + count) * (self.usual_price or 0), purpose)

    @property
    def rollouts_left(self) -> float:
        """Under both caps, at the usual price. Infinite if neither says."""
        cap, price = self.budget.rollouts, self.usual_price
        left = math.inf if cap is None else cap - self.spent.rollouts
        if price and self.budget.usd is not None:
            # The last rollout is admitted only if the dearest so far would fit.
            left = min(left, (self._usd_left() - self._dearest_price() + price + 1e-9) // price)
        return max(left, 0)

    def reserve(self, wanted: int, *, to_finish: int, priced: int, own: int, slots: int) -> int:
        """Admit as many of `wanted` rollouts of one harness as may start now.

        It needs `to_finish` more in all, has shown the price of `priced`, and has `own` under way.
        The answer is 0 while those under way leave no room. With none under way, that is an error.
        """
        try:
            self._require_room(max(to_finish, 1), 0, "the rest of this evaluation")
            if self.caps_dollars:
                self.require_usd(self._dearest_price(), "the next rollout")
                if self._is_short_of(self._dearest_price()):
                    return 0
        except BudgetSpentError:
            if self.reserved:
                return 0
            raise
        room = float(wanted)
        if (cap := self.budget.rollouts) is not None:
            room = min(room, cap - self.spent.rollouts - self.reserved)
        if self.caps_dollars:
            room = min(room, self._room_in_dollars(priced, own, slots))
        self.reserved += (admitted := max(int(room), 0))
        return admitted

    def release(self) -> None:
        """One admitted rollout has been booked in full, or has turned out to cost nothing."""
        self.reserved -= 1

    def _room_in_dollars(self, priced: int, own: int, slots: int) -> float:
        """A price is known only afterwards, so each rollout reserves the dearest so far.

        Together they take at most half of what is left. A harness gets no more at once than it
        has shown prices for, unless a far higher price would still fit.
        """
        if not (dearest := self._dearest_price()):
            return max(priced, 1) - own
        fitting = self.usd_available / dearest
        trusted = max(priced, 1, min(slots, fitting // _SURPRISE))
        return min(max(fitting // 2, 1) - self.reserved, trusted - own)

    def _usd_left(self) -> float:
        if self.budget.usd is None:
            return math.inf
        return round(self.budget.usd - self._usd_used(), 9)

    def _usd_used(self) -> float:
        """A rollout that crashed before it could report its price counts as the dearest."""
        unpriced = self.account("agent").unpriced * self._dearest_price()
        return self.spent.usd - self.usd_advanced + unpriced

    def _dearest_price(self) -> float:
        agent = max(self.account("agent").dearest, self.usd_per_rollout or 0)
        return agent + self.account("grader").dearest

    @property
    def usual_price(self) -> float | None:
        """Of a rollout that replays nothing."""
        agent = self.account("agent")
        if (priced := agent.rollouts - agent.unpriced) or agent.saved:
            whole = agent.usd - self.usd_advanced + agent.saved + self.account("grader").usd
            return round(whole, 12) / max(priced + agent.replayed, 1)
        return self.usd_per_rollout
