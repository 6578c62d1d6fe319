"""Sending a runner's model calls through the gateway, and what they say of each rollout."""

import asyncio
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from git_evolve.budget.ledger import Ledger
from git_evolve.config.programs import Runner
from git_evolve.evals.backends.environment import child_environment, dotenv_variables, find_copies
from git_evolve.evals.gateway import routes
from git_evolve.evals.gateway.meter import Call, Meter, Till, outage_in, seconds_saved
from git_evolve.evals.gateway.replies import Replies
from git_evolve.evals.gateway.transcripts import transcript
from git_evolve.evals.outages import signs
from git_evolve.evals.protocol import (
    Answer,
    Failure,
    Metered,
    Request,
    Served,
    as_outage,
    clean_trace,
)
from git_evolve.records import Spend, Task, clipped
from git_evolve.redaction import redact_keys
from git_evolve.store.git.repository import Repository

if TYPE_CHECKING:
    from git_evolve.evals.gateway.server import Server

_SIDE_BY_SIDE = ("harbor", "inspect", "promptfoo", "pydantic_evals")
_NAME_LENGTH, _MODEL_LENGTH = 6, 100
_SENT_ELSEWHERE = (
    "a key was refused outside the gateway. The agent has only a stand-in for its key, so if it "
    "also uses that at an address in its own code, set `runner.gateway: false`"
)
_LOGS = {"stdout", "stderr", "output", "failure"}
"""What the bot itself keeps as the trace of a command or a test."""


@dataclass
class Gateway:
    """The providers that a runner is given, for one command."""

    runner: Runner
    given: Mapping[str, str]
    """The runner's variables, with those of a copied `.env`."""
    routes: Sequence[routes.Route]
    replies: Replies
    till: Till
    has_own_usage: bool | None = None
    """Whether a runner that may run tasks side by side reports their tokens. Until that is known,
    and if it does not, each of its processes gets one task."""
    seen: dict[tuple[Task, int], tuple[Sequence[Call], float | None]] | None = None
    """If given, it gets each trial's calls, and the tokens that the runner reported for it."""

    @classmethod
    def of(cls, repo: Repository, runner: Runner, ledger: Ledger) -> "Gateway | None":
        """None if it is switched off, or the runner gets no known key or address."""
        given: dict[str, str] = {}
        for path in find_copies(repo.root, runner.copied if runner.gateway else ()):
            if ".env" in path.name and (repo.root / path).is_file():
                given |= dotenv_variables(repo.root / path)
        given |= child_environment(runner.env)
        if not (runner.gateway and (found := routes.routes_in(given))):
            return None
        return cls(runner, given, found, Replies.of(repo), Till(ledger))

    @property
    def is_tied(self) -> bool:
        """Each process runs one rollout at a time, so that its calls are that rollout's."""
        size = self.runner.batch_size
        is_side_by_side = size > 1 if size else self.runner.kind in _SIDE_BY_SIDE
        return not is_side_by_side or self.has_own_usage is False

    @property
    def has_other_keys(self) -> bool:
        return routes.has_other_keys(self.routes, self.given)

    @property
    def withheld(self) -> dict[str, str]:
        """By real key, what stands for it in a copied file."""
        stand_ins = routes.stand_ins(self.routes, routes.WITHHELD)
        return {
            self.given[name]: stand_in
            for name, stand_in in stand_ins.items()
            if routes.is_real(self.given[name])
        }


@dataclass
class Metering:
    """How the processes of one harness use the gateway."""

    gateway: Gateway
    scopes: Callable[[Request, bool], Sequence[str]]
    """Names the replies that a request shares, with its task's rollouts or with all tasks'."""
    book: Callable[[Spend], None]
    is_dry: bool = False
    _outwaited: set[str] = field(default_factory=set)

    @property
    def port(self) -> int:
        return _server().port

    @property
    def withheld(self) -> Mapping[str, str]:
        return self.gateway.withheld

    def tap(self, wake: Callable[[], None], *, is_tied: bool) -> "Tap":
        gateway, loop = self.gateway, asyncio.get_running_loop()
        by_name = {route.name: route for route in gateway.routes}
        meter = Meter(
            by_name,
            gateway.replies,
            gateway.till,
            lambda: loop.call_soon_threadsafe(wake),
            self.is_dry,
            self._outwaited,
        )
        _server().meters[meter.token] = meter
        address = _server().address
        variables = routes.gateway_variables(gateway.routes, gateway.given, address, meter.token)
        return Tap(self, meter, variables, is_tied)

    @contextmanager
    def setting_up(self) -> Iterator[Runner]:
        """The runner's settings without its keys. Until the block ends, `setup` can make calls."""
        tap, runner = (
            replace(self, is_dry=False).tap(lambda: None, is_tied=False),
            self.gateway.runner,
        )
        tap.meter.begin(())
        try:
            given = [f"{name}={value}" for name, value in tap.variables.items()]
            yield runner.model_copy(update={"env": [*runner.env, *given]})
        finally:
            tap.close()


@dataclass
class Tap:
    """One process's way to its providers."""

    metering: Metering
    meter: Meter
    variables: Mapping[str, str]
    is_tied: bool
    _request: Request | None = None
    _advanced: float = 0
    _read: set[Call] = field(default_factory=set)

    def begin(self, request: Request) -> None:
        # Such a runner's first process does not know yet that it is tied, and must share alike.
        is_by_task = self.is_tied and self.metering.gateway.has_own_usage is not False
        self.meter.begin(self.metering.scopes(request, is_by_task))
        self._request = request

    def book(self) -> None:
        """Pay for the calls that have ended, so that a kill loses none of them."""
        while self.meter.unbooked:
            spend = self.meter.unbooked.popleft()
            self.metering.book(Spend(usd=spend.usd, tokens=spend.tokens))
            self.meter.till.advance(spend.usd)
            self._advanced += spend.usd

    def close(self) -> None:
        self._settle(lingers=False)
        self._conclude()
        _server().meters.pop(self.meter.token, None)

    def _settle(self, *, lingers: bool) -> None:
        self.meter.scopes = None
        _server().settle(self.meter, lingers=lingers)

    def _conclude(self) -> None:
        self.book()
        self.meter.till.conclude(self._advanced)
        self._advanced = 0

    def measured(self, outcome: Answer | Failure) -> Answer | Failure:
        """The outcome as the calls show it, whatever the runner has reported."""
        gateway = self.metering.gateway
        if not self.is_tied and isinstance(outcome, Answer):
            self._learn_usage(outcome)
        if self.is_tied:
            self._settle(lingers=isinstance(outcome, Answer))
        self._conclude()
        calls = [call for call in list(self.meter.calls) if call.response.seconds is not None]
        if self.meter.stopped_at:
            return Failure("stopped", self.meter.stopped_at.name, metered=Metered(_names(calls)))
        if gateway.seen is not None and self._request:
            gateway.seen[self._request.task, self._request.trial] = calls, outcome.tokens
        outcome = self._tied(outcome, calls) if self.is_tied else self._shared(outcome, calls)
        has_passed = isinstance(outcome, Answer) and outcome.score == 1
        is_cut_short = isinstance(outcome, Failure) and outcome.kind == "unstarted"
        said = "" if has_passed or is_cut_short else outage_in(calls)
        outcome = as_outage(outcome, said or self._unseen_outage(outcome.sign, calls))
        if self.is_tied and isinstance(outcome, Answer):
            self.meter.keep_abandoned()
        return outcome

    def _learn_usage(self, answer: Answer) -> None:
        gateway = self.metering.gateway
        if gateway.has_own_usage is None and (answer.tokens or self.meter.calls):
            gateway.has_own_usage = bool(answer.tokens)
        self.is_tied = gateway.has_own_usage is False

    def _unseen_outage(self, sign: str, calls: Sequence[Call]) -> str:
        """An error's words count only if they may be of a call whose status is not known."""
        if signs.is_wrong_key(sign):
            return f"{_SENT_ELSEWHERE}: {sign}"
        has_seen_all = calls and not (
            any(call.response.is_abandoned for call in calls)
            or self.meter.has_other_requests
            or self.metering.gateway.has_other_keys
        )
        return "" if has_seen_all else sign

    def _tied(self, outcome: Answer | Failure, calls: Sequence[Call]) -> Answer | Failure:
        """An agent with other keys may have paid for more than the gateway has seen."""
        gateway, seen = self.metering.gateway, _total(calls)
        reports_more = (outcome.tokens or 0) > seen.tokens or (outcome.usd and not calls)
        is_partial = reports_more and (gateway.has_other_keys or not calls)
        usd = outcome.usd if seen.unpriced else seen.usd
        if is_partial:
            usd = outcome.usd and max(outcome.usd, seen.usd)
        paid_share = 1 if is_partial else 0 if self.meter.is_dry else _paid_share(calls)
        saved = _total(calls, is_paid=False).usd
        metered = Metered(_names(calls), seen.usd, saved, paid_share, served=_served(calls))
        tokens = outcome.tokens if is_partial else seen.tokens
        outcome = replace(outcome, tokens=tokens, usd=usd, metered=metered)
        if isinstance(outcome, Failure):
            return outcome
        seconds = outcome.seconds and round(outcome.seconds + seconds_saved(calls), 3)
        return replace(outcome, trace=_with_messages(outcome, calls), seconds=seconds)

    def _shared(self, outcome: Answer | Failure, calls: Sequence[Call]) -> Answer | Failure:
        """The tool's own usage stands."""
        new = [call for call in calls if call not in self._read]
        self._read.update(new)
        booked = None if _total(calls).unpriced else _total(new).usd
        saved, share = _total(new, is_paid=False).usd, _paid_share(calls)
        metered = Metered(None, booked or 0, saved, share, booked is not None, _served(new))
        return replace(outcome, metered=metered)


def _server() -> "Server":
    """Its library takes a while to load, and many runners call no model."""
    from git_evolve.evals.gateway.server import server

    return server()


def _total(calls: Sequence[Call], *, is_paid: bool | None = None) -> Spend:
    return sum((call.spend for call in calls if is_paid in (None, call.is_paid)), Spend())


def _paid_share(calls: Sequence[Call]) -> float:
    whole = _total(calls).tokens
    return _total(calls, is_paid=True).tokens / whole if whole else 1


def _names(calls: Sequence[Call]) -> tuple[str, ...]:
    answered = (call for call in calls if not call.response.outage)
    return tuple(call.question.name[:_NAME_LENGTH] for call in answered)


def _served(calls: Sequence[Call]) -> tuple[Served, ...]:
    def storable(name: object) -> str:
        return clipped(redact_keys(str(name)), _MODEL_LENGTH)

    answered = ((c.question.body.get("model", ""), c.response) for c in calls)
    return tuple(
        Served(storable(asked), storable(response.model), response.started)
        for asked, response in answered
        if response.is_success
    )


def _with_messages(answer: Answer, calls: Sequence[Call]) -> object:
    """A trace that the runner has written stands. A copy of its output, or its log, is none."""
    own = answer.trace
    is_log = isinstance(own, dict) and bool(own) and own.keys() <= _LOGS
    if not calls or not (is_log or own is None or own == clean_trace(answer.output)):
        return own
    messages = transcript((c.question, c.response) for c in calls if not c.response.outage)
    return {"messages": clean_trace(messages), **own} if is_log else clean_trace(messages)
