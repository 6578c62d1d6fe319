"""Keeping a program's `jobs` processes at work, whichever harnesses the work is for."""

import math
import time
from collections.abc import Callable, Iterable

from git_evolve.config.programs import Program
from git_evolve.errors import EvolveError
from git_evolve.evals.protocol import Answer, Failure
from git_evolve.evals.scheduling.jobs import Client, Job
from git_evolve.evals.scheduling.pacing import Throttle, Timing
from git_evolve.evals.scheduling.queue import Queue
from git_evolve.evals.scheduling.worker import Outcome, Worker

_AHEAD = 8
"""The most jobs that are asked for ahead of need to fill one process."""
_CUT_SHORT = Failure("unstarted", "it was cut short")


class Slots:
    """The processes of the runner, or of the grader. Nothing here ever waits."""

    def __init__(self, settings: Program, warn: Callable[[str], None]) -> None:
        self.size = settings.jobs
        self.workers: list[Worker] = []
        self.throttle = Throttle(settings)
        self.queue = Queue(self.throttle)
        self.timing = Timing()
        self._settings, self._warn = settings, warn
        self._last_error: Failure | None = None

    @property
    def busy(self) -> int:
        return sum(bool(worker.open) for worker in self.workers)

    @property
    def under_way(self) -> int:
        return sum(len(worker.open) for worker in self.workers)

    @property
    def hunger(self) -> int:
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

    def collect(self) -> None:
        """Hand on what the processes have answered, and clear away those that are over."""
        for worker in list(self.workers):
            try:
                self._take(worker, worker.read(worker.child.read_lines()))
                if worker.is_over():
                    self.workers.remove(worker)
                    self._take(worker, worker.finish())
            except EvolveError as fault:
                for job in list(worker.open.values()):
                    self.queue.stop(job.order, fault)
                if worker in self.workers:
                    self.end([worker])
                self._abandon(worker)
        now, error = time.monotonic(), self._last_error
        if error and self.throttle.is_down and not self.under_way:
            is_last = self.queue.first_ready(now, ()) is None
            if self.throttle.has_given_up(error, now, is_last=is_last):
                self.queue.drop(lambda job: True, error)

    def fill(self) -> None:
        """Start what the slots, the provider and the budget have room for."""
        now, passed_over = time.monotonic(), set[Client]()
        while len(self.workers) < self.size or any(worker.is_idle for worker in self.workers):
            room = self.throttle.room(self.under_way, now)
            if room < 1 or (first := self.queue.first_ready(now, passed_over)) is None:
                return
            try:
                if not self._start(first, room, now):
                    passed_over.add(first.order.client)
            except EvolveError as fault:
                self.queue.stop(first.order, fault)

    def end(self, workers: Iterable[Worker]) -> None:
        """Kill these. What they had answered is still taken, and their other jobs wait again."""
        ending = list(workers)
        for worker in ending:  # first, or on a cluster each that ends would let another start
            worker.child.withdraw()
            self.workers.remove(worker)
        for worker, outcomes in [(worker, worker.end()) for worker in ending]:
            self._take(worker, outcomes)
            self._abandon(worker)

    def _start(self, first: Job, room: float, now: float) -> bool:
        client = first.order.client
        idle = next((w for w in self.workers if w.is_idle and w.client is client), None)
        if idle is None and len(self.workers) >= self.size:
            self._make_room(client, now)
            return False
        batch = self.queue.batch(first, min(self._batch_size(client), room), now)
        if not (batch := batch[: client.admit(batch)]):
            return False
        for job in batch:
            self.queue.remove(job)
            job.has_started, job.outages = True, self.throttle.outages
        self.throttle.started(len(batch))
        try:
            if idle:
                idle.give(*batch)
            else:
                self.workers.append(Worker(client, batch, self._settings, self.timing))
        except EvolveError:
            for job in batch:
                client.take(job, _CUT_SHORT)
                self.queue.add(job)
            raise
        return True

    def _batch_size(self, client: Client) -> int:
        tool = client.recipe.tool
        if tool.is_persistent or tool.batch_size:
            return tool.batch_size or 1
        share = math.ceil((len(self.queue) + self.under_way) / self.size)
        if self._settings.batch_size or client.recipe.takes_whole_share:
            return min(share, self._settings.batch_size or share)
        return 1 if client.recipe.is_timed else self.timing.batch_size(share, self.size)

    def _make_room(self, client: Client, now: float) -> None:
        """Retire an idle process of another harness, unless waiting for it is the cheaper."""
        leaving = sum(not (worker.open or worker.takes_more) for worker in self.workers)
        waiting = self.queue.by_client[client]
        is_starved = not leaving and all(worker.client is not client for worker in self.workers)
        for worker in [worker for worker in self.workers if worker.is_idle][
            : waiting - leaving if waiting > leaving else 0
        ]:
            is_spare = waiting > self.size and not self.queue.by_client[worker.client]
            if is_starved or is_spare or now - worker.heard_at > self.timing.start_up:
                worker.retire()
                is_starved = False

    def _take(self, worker: Worker, outcomes: Iterable[Outcome]) -> None:
        unanswered = len(worker.open)
        for job, outcome in outcomes:
            now = time.monotonic()
            worker.client.take(job, outcome)
            if isinstance(outcome, Answer):
                self.throttle.answered()
            elif outcome.kind == "error":
                self._last_error = outcome
                self.throttle.failed(outcome, worker.given_at, self.under_way + 1, now)
                if outcome.is_rate_limit and self._settings.retries:
                    self._warn("The provider is limiting the rate, so fewer rollouts run at once.")
            self.queue.settle(job, outcome, unanswered, now)

    def _abandon(self, worker: Worker) -> None:
        left, worker.open = list(worker.open.values()), {}
        self._take(worker, ((job, _CUT_SHORT) for job in left))
