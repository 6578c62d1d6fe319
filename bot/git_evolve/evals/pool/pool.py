"""Keeping a program's `jobs` processes at work, whichever harnesses the work is for."""

import asyncio
import math
import time
from collections.abc import Callable, Collection, Iterable
from functools import partial

from git_evolve.budget.ledger import Ledger
from git_evolve.config.programs import Program
from git_evolve.errors import EvolveError
from git_evolve.evals.backends.children import POLL_SECONDS
from git_evolve.evals.pool.jobs import Job, Service
from git_evolve.evals.pool.pacing import Throttle, Timing
from git_evolve.evals.pool.queue import Queue
from git_evolve.evals.pool.worker import Outcome, Worker
from git_evolve.evals.protocol import Answer, Failure

_AHEAD = 8
"""The most jobs that are asked for ahead of need to fill one process."""
_CUT_SHORT = Failure("unstarted", "it was cut short")


class Pool:
    """The processes of the runner, or of the grader. Each of them fills one slot.

    The event loop calls it when a process has written, and often enough for timeouts and retries.
    """

    def __init__(
        self,
        settings: Program,
        ledger: Ledger,
        warn: Callable[[str], None],
        on_change: Callable[[], None],
    ) -> None:
        self.size = settings.jobs
        self.workers: list[Worker] = []
        self.throttle = Throttle(settings)
        self.queue = Queue(self.throttle, warn)
        self.timing = Timing()
        self.crash: Exception | None = None
        """An error that is no job's own, such as a full disk, for whoever waits to raise."""
        self._settings, self._ledger = settings, ledger
        self._warn, self._on_change = warn, on_change
        self._last_error: Failure | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._watched: dict[Worker, int] = {}
        """The file descriptors that the event loop is watching."""

    def submit(self, job: Job) -> None:
        self.queue.add(job)
        self._schedule(0)

    def wind_down(self, services: Collection[Service]) -> bool:
        """Retire their processes once those have nothing more to do. True if all are gone."""
        own = [worker for worker in self.workers if worker.service in services]
        for worker in own:
            if worker.is_idle and not self.queue.by_service[worker.service]:
                worker.retire()
        return not own and not any(self.queue.by_service[service] for service in services)

    def abort(self, services: Collection[Service] | None, fault: EvolveError | None) -> None:
        """Kill their processes, or all, and drop their jobs. What they had answered is taken."""

        def is_meant(job: Job) -> bool:
            return services is None or job.group.service in services

        self._end(w for w in self.workers if services is None or w.service in services)
        for job in filter(is_meant, self.queue):
            job.group.fault = job.group.fault or fault
        self.queue.drop(is_meant)

    @property
    def busy(self) -> int:
        return sum(bool(worker.open) for worker in self.workers)

    @property
    def under_way(self) -> int:
        return sum(len(worker.open) for worker in self.workers)

    @property
    def free_capacity(self) -> int:
        """How many more jobs the free slots would take at once."""
        free = self.size - sum(not worker.is_idle for worker in self.workers)
        if len(self.queue) >= self.size or self.throttle.room(self.under_way, time.monotonic()) < 1:
            return 0
        return (
            free * self.timing.batch_size(_AHEAD, self.size)
            if self.timing.answers and not self._is_persistent
            else free
        )

    @property
    def _is_persistent(self) -> bool:
        return any(worker.takes_more for worker in self.workers)

    def _schedule(self, seconds: float) -> None:
        loop = asyncio.get_running_loop()
        if self._timer is None or self._timer.when() > loop.time() + seconds:
            if self._timer:
                self._timer.cancel()
            self._timer = loop.call_later(seconds, self._tend)

    def _tend(self, heard: Worker | None = None) -> None:
        """Take in what one process or all have answered, and fill the free slots."""
        self._timer = self._timer if heard else None
        if self.crash is None:
            try:
                self._collect([heard] if heard else list(self.workers))
                if not self._ledger.is_late:
                    self._fill()
            except Exception as crash:
                self.crash = crash
        if self.workers or self.queue:
            # No process would wake us for a retry that is due, or for room in the budget.
            is_held_up = self.queue and len(self.workers) < self.size
            self._schedule(POLL_SECONDS / 10 if is_held_up else POLL_SECONDS)
        self._on_change()

    def _watch(self, worker: Worker) -> None:
        self.workers.append(worker)
        self._watched[worker] = worker.child.fileno()
        asyncio.get_running_loop().add_reader(self._watched[worker], self._tend, worker)

    def _unwatch(self, worker: Worker) -> None:
        """Call before its output is closed, since the next process may get the same descriptor."""
        if worker in self._watched:
            asyncio.get_running_loop().remove_reader(self._watched.pop(worker))

    def _collect(self, workers: Iterable[Worker]) -> None:
        """Hand on what these have answered, and clear away those that are over."""
        for worker in workers:
            try:
                if worker.check_meter():
                    self._end([worker])
                    continue
                self._take(worker, worker.read(worker.child.read_lines()))
                is_over = worker.is_over()
                if is_over or worker.child.output_closed:
                    self._unwatch(worker)
                if is_over:
                    self.workers.remove(worker)
                    self._take(worker, worker.finish())
                    self._abandon(worker)
            except EvolveError as fault:
                for job in list(worker.open.values()):
                    self.queue.stop(job.group, fault)
                if worker in self.workers:
                    self._end([worker])
                self._abandon(worker)
        now, error = time.monotonic(), self._last_error
        if error and self.throttle.is_down and not self.under_way:
            is_last = self.queue.first_ready(now, ()) is None
            if self.throttle.has_given_up(error, now, is_last=is_last):
                self.queue.drop(lambda job: True, error)

    def _fill(self) -> None:
        """Start what the slots, the provider and the budget have room for."""
        now, passed_over = time.monotonic(), set[Service]()
        while len(self.workers) < self.size or any(worker.is_idle for worker in self.workers):
            room = self.throttle.room(self.under_way, now)
            if room < 1 or (first := self.queue.first_ready(now, passed_over)) is None:
                return
            try:
                if not self._start(first, room, now):
                    passed_over.add(first.group.service)
            except EvolveError as fault:
                self.queue.stop(first.group, fault)

    def _end(self, workers: Iterable[Worker]) -> None:
        """Kill these. What they had answered is still taken, and their other jobs wait again."""
        ending = list(workers)
        for worker in ending:  # first, or on a cluster each that ends would let another start
            self._unwatch(worker)
            worker.child.withdraw()
            self.workers.remove(worker)
        for worker, outcomes in [(worker, worker.end()) for worker in ending]:
            self._take(worker, outcomes)
            self._abandon(worker)

    def _start(self, first: Job, room: float, now: float) -> bool:
        service = first.group.service
        idle = next((w for w in self.workers if w.is_idle and w.service is service), None)
        if idle is None and len(self.workers) >= self.size:
            self._make_room(service, now)
            return False
        batch = self.queue.batch(first, min(self._batch_size(service), room), now)
        if not (batch := batch[: service.admit(batch)]):
            return False
        for job in batch:
            self.queue.remove(job)
            job.has_started, job.outages = True, self.throttle.outages
        self.throttle.started(len(batch))
        try:
            if idle:
                idle.give(*batch)
            else:
                wake = partial(self._schedule, 0)
                self._watch(Worker(service, batch, self._settings, self.timing, self._warn, wake))
        except EvolveError:
            for job in batch:
                service.take(job, _CUT_SHORT)
                self.queue.add(job)
            raise
        return True

    def _batch_size(self, service: Service) -> int:
        tool = service.tool
        if tool.is_persistent or tool.batch_size or service.is_tied:
            return tool.batch_size or 1
        if service.metering and not service.metering.gateway.has_own_usage:
            return 1
        share = math.ceil((len(self.queue) + self.under_way) / self.size)
        if self._settings.batch_size or service.takes_whole_share:
            return min(share, self._settings.batch_size or share)
        return 1 if service.is_timed else self.timing.batch_size(share, self.size)

    def _make_room(self, service: Service, now: float) -> None:
        """Retire an idle process of another harness, unless waiting for it is the cheaper."""
        leaving = sum(not (worker.open or worker.takes_more) for worker in self.workers)
        waiting = self.queue.by_service[service]
        is_starved = not leaving and all(worker.service is not service for worker in self.workers)
        for worker in [worker for worker in self.workers if worker.is_idle][
            : waiting - leaving if waiting > leaving else 0
        ]:
            is_spare = waiting > self.size and not self.queue.by_service[worker.service]
            if is_starved or is_spare or now - worker.heard_at > self.timing.start_up:
                worker.retire()
                is_starved = False

    def _take(self, worker: Worker, outcomes: Iterable[Outcome]) -> None:
        unanswered = len(worker.open)
        for job, reported in outcomes:
            now, outcome = time.monotonic(), worker.measured(reported)
            worker.service.take(job, outcome)
            if isinstance(outcome, Answer):
                self.throttle.answered()
            elif outcome.kind == "error":
                self._last_error = outcome
                self.throttle.failed(outcome, worker.given_at, self.under_way + 1, now)
                if outcome.is_rate_limit and self._settings.retries:
                    self._warn("The provider is limiting the rate, so fewer rollouts run at once.")
            self.queue.settle(job, outcome, unanswered, now)

    def _abandon(self, worker: Worker) -> None:
        """Call when its process has ended."""
        left, worker.open = list(worker.open.values()), {}
        self._take(worker, ((job, _CUT_SHORT) for job in left))
        if worker.tap:
            worker.tap.close()
