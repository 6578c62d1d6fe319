"""What the gateway knows of one process: its token, and the calls of the rollout that it runs."""

import asyncio
import secrets
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count

from git_evolve.budget.ledger import Ledger
from git_evolve.budget.pricing import list_price
from git_evolve.errors import BudgetSpentError, EvolveError
from git_evolve.evals.gateway.protocols import Question, Response
from git_evolve.evals.gateway.replies import Replies
from git_evolve.evals.gateway.routes import Route
from git_evolve.records import Spend

_WAIT_SECONDS = 0.05
_SILENCE_SECONDS = 30


@dataclass(eq=False)
class Call:
    """One model call of a rollout."""

    route: Route
    question: Question
    response: Response
    is_paid: bool
    """If not, the reply was stored, or another rollout was already waiting for it."""
    name: str = ""
    """Its reply's among the stored ones. Empty if it is not to be stored."""
    arrived: float = field(default_factory=time.time)

    @cached_property
    def spend(self) -> Spend:
        """As it was recorded. Read it only once the response has ended."""
        usage, usd = self.response.usage(self.question), self.response.stated_usd
        if self.response.hides_price:
            return Spend.of(None, tokens=usage.total)
        terms = self.response.terms
        # Azure is asked for a deployment by its own name, and a proxy may serve others' models.
        for model in (self.response.model, str(self.question.body.get("model"))):
            for provider in dict.fromkeys((self.route.provider, "openai", "anthropic")):
                usd = list_price(provider, model, usage, terms=terms) if usd is None else usd
        return Spend.of(usd if usage.total else 0, tokens=usage.total)


class Till:
    """Holds a cap on dollars call by call, counting those of the rollouts under way."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._paid = self._counted = 0.0
        """For all calls, and for those of rollouts that have ended. Each has one writing thread."""
        self._dearest, self._its_size = 0.0, 1
        self._under_way: list[float] = []

    async def hold(self, size: int) -> float:
        """Sets aside the likely price of a request of so many bytes. Raises if there is no room."""
        usd = self._dearest * max(size / self._its_size, 1)
        while self._ledger.caps_dollars:
            try:
                owed = self._paid - self._counted + sum(self._under_way)
                self._ledger.require_usd(owed + usd, "the next model call")
                break
            except BudgetSpentError:
                if not self._under_way:
                    raise
                await asyncio.sleep(_WAIT_SECONDS)
        self._under_way.append(usd)
        return usd

    def settle(self, held: float, usd: float, size: int) -> None:
        self._under_way.remove(held)
        self._paid += usd
        self._dearest, self._its_size = max((self._dearest, self._its_size), (usd, size))

    def advance(self, usd: float) -> None:
        """These dollars have been booked for a rollout that is still under way."""
        self._ledger.usd_advanced += usd

    def conclude(self, usd: float) -> None:
        """That rollout has ended."""
        self._ledger.usd_advanced = round(self._ledger.usd_advanced - usd, 12)
        self._counted += usd


@dataclass(eq=False)
class Meter:
    """The gateway's thread adds calls to it, and the pool reads them."""

    routes: Mapping[str, Route]
    replies: Replies
    till: Till
    wake: Callable[[], object]
    """Tells the pool, from the gateway's thread, that the process is to be ended."""
    is_dry: bool = False
    """Nothing is paid for: the rollout stops at its first request that has no stored reply."""
    outwaited: set[str] = field(default_factory=set)
    """The replies that another harness has given up on, and this one has not."""
    token: str = field(default_factory=lambda: secrets.token_hex(16))
    scopes: Sequence[str] | None = None
    """Replies are stored under the first, and looked for under each. None between rollouts."""
    calls: list[Call] = field(default_factory=list)
    has_other_requests: bool = False
    """Some were no model calls that the gateway can read, and were only passed on."""
    unbooked: deque[Spend] = field(default_factory=deque)
    stopped_at: Route | None = None
    """Where the request went at which a dry rollout has stopped."""
    must_restart: bool = False
    """It wants the rest of a reply of which only the start is stored."""
    fault: EvolveError | None = None
    """Why a call could not be made or stored, such as the cap on dollars."""
    _turns: set[tuple[str, int]] = field(default_factory=set)

    def begin(self, scopes: Sequence[str]) -> None:
        self.scopes, self.calls, self._turns = scopes, [], set()
        self.has_other_requests = False

    def take_turn(self, question: Question) -> tuple[int, list[str]]:
        """How often this request has come before, and the names that its reply may have."""
        turn = next(n for n in count() if (question.name, n) not in self._turns)
        self._turns.add((question.name, turn))
        scopes = self.scopes if question.is_replayable else ()
        return turn, [f"{scope}/{question.name}-{turn}" for scope in scopes or ()]

    def give_back(self, question: Question, turn: int) -> None:
        """The retry of a failed request takes its place, so both sides still get one reply."""
        self._turns.discard((question.name, turn))

    def keep_abandoned(self) -> None:
        """For a rollout that is scored. Or the next side would get a second chance at each."""
        for call in self.calls:
            response = call.response
            if call.name and response.is_abandoned and not (response.is_success or response.outage):
                self.replies.save(f"{call.name}-abandoned", response)

    def abandoned(self, names: Sequence[str]) -> Response | None:
        """As much of this reply as had arrived when an agent gave up on it."""
        found = (self.replies.find(f"{name}-abandoned") for name in names)
        return next(filter(None, found), None) if self.outwaited.isdisjoint(names) else None

    def outwait(self, names: Sequence[str]) -> None:
        self.outwaited.update(names)
        self.must_restart = True
        self.wake()

    def fail(self, fault: EvolveError) -> None:
        self.fault = self.fault or fault
        self.wake()


def outage_in(calls: Sequence[Call]) -> str:
    """What the provider said to a request that it has failed, and has not answered since."""
    slowest = max((c.response.seconds or 0 for c in calls if c.response.is_success), default=0)
    for at, call in enumerate(calls):
        said, seconds = call.response.outage, call.response.seconds or 0
        # A rollout that ends for a reason of its own also leaves a call unanswered.
        if call.response.is_abandoned and seconds > max(_SILENCE_SECONDS, 3 * slowest):
            said = f"gave no answer in {seconds:.0f} seconds"
        if said:
            answered = (later.question.gist for later in calls[at:] if later.response.is_success)
            if call.question.gist not in answered:
                return f"the model's provider {said}"
    return ""


def seconds_saved(calls: Iterable[Call]) -> float:
    """How much longer the rollout would have taken. Calls that overlapped then count once."""
    saved, reached = 0.0, 0.0
    for call in sorted((c for c in calls if not c.is_paid), key=lambda c: c.response.started):
        start = call.response.started
        end = min(start + (call.response.seconds or 0), call.arrived)
        saved += max(end - max(start, reached), 0)
        reached = max(reached, end)
    return saved
