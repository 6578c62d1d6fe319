"""One process of a runner or a grader, and the jobs that it has been given."""

import math
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from git_evolve.config.programs import Program
from git_evolve.evals.backends.children import FLOOD_BYTES, LOG_BYTES, describe_ending
from git_evolve.evals.outages import signs
from git_evolve.evals.pool.jobs import Job, Service
from git_evolve.evals.pool.pacing import Timing
from git_evolve.evals.protocol import Answer, Failure, as_outage, read_result
from git_evolve.evals.runners.exchange import Reply
from git_evolve.records import shorten
from git_evolve.redaction import redact

_EXIT_GRACE_SECONDS = 5
"""How long a process that has answered everything may take to tidy up."""

Outcome = tuple[Job, Answer | Failure]


class Worker:
    """It gets one batch and ends or, if its runner is persistent, one job after another."""

    def __init__(
        self,
        service: Service,
        jobs: Sequence[Job],
        settings: Program,
        timing: Timing,
        warn: Callable[[str], None],
        wake: Callable[[], None],
    ) -> None:
        self.service = service
        self._timeout, self._timing, self._tell = settings.timeout_seconds, timing, warn
        self.open: dict[tuple[str, str], Job] = {}
        self._asked: set[tuple[str, str]] = set()
        self._garbled = ""
        self._printed: deque[str] = deque(maxlen=10)
        self._has_answered = False
        self._written_by_then = 0
        self.takes_more = self.service.tool.is_persistent
        self._exchange = self.service.tool.begin([job.request for job in jobs])
        self.tap = service.metering.tap(wake, is_tied=service.is_tied) if service.metering else None
        self._expect(jobs)
        env = self.tap.variables if self.tap else None
        self.child = service.launch.start(self._exchange.stdin, keep_open=self.takes_more, env=env)

    @property
    def is_idle(self) -> bool:
        return self.takes_more and not self.open

    def give(self, job: Job) -> None:
        self._expect([job])
        self.child.send(self._exchange.further(job.request))

    def retire(self) -> None:
        """The end of its input tells it to exit."""
        self.takes_more, self.heard_at = False, time.monotonic()
        self.child.send(None)

    def _expect(self, jobs: Sequence[Job]) -> None:
        self.open |= {(job.request.task.id, str(job.request.trial)): job for job in jobs}
        self._asked |= self.open.keys()
        self._garbled = ""
        self.given_at = self.heard_at = time.monotonic()
        if self.tap:
            self.tap.begin(jobs[0].request)

    def check_meter(self) -> bool:
        """Books its model calls. True if one gets no answer, and so the process is to be ended."""
        if not self.tap:
            return False
        self.tap.book()
        if self.tap.meter.fault:
            raise self.tap.meter.fault
        return self.tap.meter.must_restart or self.tap.meter.stopped_at is not None

    def measured(self, reported: Answer | Failure) -> Answer | Failure:
        """The outcome as the gateway has seen it or, without one, as its errors read."""
        return self.tap.measured(reported) if self.tap else as_outage(reported, reported.sign)

    def read(self, lines: Sequence[str]) -> Iterator[Outcome]:
        for line in lines:
            try:
                if (replies := self._exchange.read(line)) is None:
                    self._printed.append(line)
                else:
                    yield from self._match(replies)
            except ValueError as error:
                self._garble(str(error))
        if self._garbled and self.takes_more:
            self.retire()  # or we would wait until the timeout for an answer that it has given

    def _match(self, replies: Iterable[Reply]) -> Iterator[Outcome]:
        for reply in replies:
            name, result = (reply.id, reply.trial), reply.result
            if job := self.open.pop(name, None):
                wanted = self.service.wanted
                outcome = (
                    result
                    if isinstance(result, Failure)
                    else read_result(result, wanted, self._warn)
                )
                outcome = self._as_denied(outcome) or outcome
                now = time.monotonic()
                if isinstance(outcome, Answer):
                    self._timing.add(now - self.heard_at, is_first=not self._has_answered)
                    if self.service.is_timed and outcome.seconds is None:
                        outcome = replace(outcome, seconds=round(now - self.heard_at, 3))
                self._has_answered, self.heard_at = True, now
                self._written_by_then = self.child.written
                yield job, outcome
            elif name in self._asked:
                self._warn(f"answered {_name(*name)} twice; the first answer stands")
            else:
                self._garble(f"answered {_name(*name)}, which it was not asked; echo both fields")

    def _as_denied(self, outcome: Answer | Failure) -> Failure | None:
        """A task that failed for want of a file says nothing of the harness, so it gets no zero."""
        if isinstance(outcome, Failure):
            said = outcome.message
        elif outcome.score:
            return None
        else:  # a trace or an output may quote any error if a model wrote it, as tokens would show
            has_called = outcome.tokens or (self.tap and self.tap.meter.calls)
            texts = () if has_called else (outcome.trace, outcome.output)
            said = "\n".join([*(text for text in texts if isinstance(text, str)), outcome.feedback])
        if not (denials := self.child.denials(said)):
            return None
        sign = outcome.sign and f"{outcome.sign} ({denials[0]})"
        return Failure("denied", denials[0], outcome.tokens, outcome.usd, sign=sign)

    def is_over(self) -> bool:
        status, patience = self.child.status, self._timeout + self.service.tool.grace_seconds
        if self.child.is_waiting:
            self.heard_at = time.monotonic()
        is_done = not self.open or self._exchange.is_complete
        if not self.open:
            patience = math.inf if self.takes_more else min(patience, _EXIT_GRACE_SECONDS)
        # After a clean exit, workers that the process started may still be writing results.
        ended = status is not None and bool(status or self.child.output_closed or is_done)
        return ended or self._has_flooded or time.monotonic() - self.heard_at > patience

    @property
    def _has_flooded(self) -> bool:
        return self.child.written - self._written_by_then > FLOOD_BYTES

    def end(self) -> Iterator[Outcome]:
        """Kill it now. Reading the result gives all that it had answered by then."""
        return self._salvage(self.child.end())

    def _salvage(self, lines: Sequence[str]) -> Iterator[Outcome]:
        self.takes_more = False
        yield from self.read(lines)
        try:
            yield from self._match(self._exchange.conclude(self.child.long_log))
        except ValueError as error:
            self._garble(str(error))

    def finish(self) -> Iterator[Outcome]:
        """For one that is over: its last answers, and then what became of each other job."""
        status, role = self.child.status, self.service.launch.role
        cause = describe_ending(status, self._has_flooded, self._timeout)
        has_left = self.takes_more and self._has_answered and status == 0
        yield from self.end()
        if not self.open:
            for each in self.child.denials(self.child.log):
                self._tell(f"The {role} went on without a file. {each}")
            return
        self.child.require_intact()
        if lost := self.child.lost:
            self._tell("A worker was lost; its rollouts will run again.")
            yield from self._fail(
                lambda position: Failure("error", f"its worker was lost ({lost})")
            )
            return
        if not self._has_answered:
            self.child.require_started()
        log = self.child.log or shorten(redact("\n".join(self._printed)[-LOG_BYTES:]), 2000)
        message = f"the {role} {cause}{' without a result' if status == 0 else ''}"
        message += f":\n{log}" if log else ""
        if has_left:  # it had chosen to exit before it read this line
            yield from self._fail(lambda position: Failure("unstarted", message))
        denial = next(iter(self.child.denials(signs.last_error(log))), None)
        said = signs.in_log(self.child.long_log or log) if status else ""
        sign = said and f"the {role} {cause}: {said}" + (f" ({denial})" if denial else "")
        count = len(self.open)

        def failure(position: int) -> Failure:
            if denial:
                found = Failure("unstarted", message) if position else Failure("denied", denial)
            else:
                found = self._blame(position, count, status, message)
            return replace(found, sign=sign, has_ended_process=bool(status))

        yield from self._fail(failure)

    def _fail(self, failure: Callable[[int], Failure]) -> Iterator[Outcome]:
        for position, name in enumerate(list(self.open)):
            yield self.open.pop(name), failure(position)

    def _blame(self, position: int, count: int, status: int | None, message: str) -> Failure:
        if status == 0 or (self._garbled and count == 1):
            return Failure("malformed", self._garbled or message)
        if count == 1:
            return Failure("crash", message)
        if not position:
            return Failure("suspect", message)
        return Failure("unstarted" if self.service.tool.is_serial else "bystander", message)

    def _garble(self, problem: str) -> None:
        self._garbled = f"the {self.service.launch.role} {problem}"
        self._warn(problem)

    def _warn(self, problem: str) -> None:
        self._tell(f"The {self.service.launch.role} {problem}.")


def _name(task: str, trial: str) -> str:
    return f"id '{shorten(redact(task), 80)}', trial {shorten(redact(trial), 20) or '(none)'}"
