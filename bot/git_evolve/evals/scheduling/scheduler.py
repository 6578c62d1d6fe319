"""The one place where rollouts are waited for. Every command and every backend goes through it.

It has no thread: processes run by themselves, and it looks after them whenever its caller waits.
"""

import math
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress

from git_evolve import interrupts
from git_evolve.budget.ledger import Ledger
from git_evolve.config.programs import Grader, Runner
from git_evolve.errors import BudgetSpentError
from git_evolve.evals.backends.children import POLL_SECONDS, wait_for_output
from git_evolve.evals.scheduling.jobs import Client
from git_evolve.evals.scheduling.slots import Slots
from git_evolve.evals.scheduling.worker import Worker
from git_evolve.progress import Progress


class Scheduler:
    """Runs the queued trials of all open harnesses, and their grading, side by side."""

    def __init__(
        self,
        runner: Runner,
        grader: Grader | None,
        ledger: Ledger,
        progress: Progress,
        checkpoint: Callable[[], None],
    ) -> None:
        """`checkpoint` is called when it is safe to commit, or push, what has been booked."""
        self.runner = Slots(runner, progress.warn)
        self.grader = Slots(grader or runner, progress.warn)
        self._ledger, self._progress, self._checkpoint = ledger, progress, checkpoint
        self._feed: Callable[[int], bool] | None = None
        self._booked = ledger.spent
        ledger.meanwhile = self.tend

    def wait(self, is_done: Callable[[], bool]) -> None:
        while True:
            self.tend(is_done)
            if is_done():
                return
            self._ledger.check_clock()
            wait_for_output((worker.child for worker in self._workers), self._patience())

    def tend(self, is_done: Callable[[], bool] = lambda: False) -> None:
        """Take in what has arrived, and fill the free slots. Never waits."""
        with interrupts.deferred():
            for slots in (self.runner, self.grader):
                slots.collect()
                if not interrupts.requested() and not self._ledger.is_late:
                    slots.fill()
            # A decision that is due comes before any work that it could make needless.
            while self._feed and not is_done() and (n := self.runner.hunger) and self._feed(n):
                self.runner.fill()
        self._report()

    @contextmanager
    def feeding(self, feed: Callable[[int], bool]) -> Iterator[None]:
        """Whenever slots stand free, `feed` may queue so many jobs. It says whether it did."""
        outer, self._feed = self._feed, feed
        try:
            yield
        finally:
            self._feed = outer

    def is_serving(self, clients: Collection[Client]) -> bool:
        """Whether a process of theirs is still there, which closing would have to wait for."""
        return any(worker.client in clients for worker in self._workers)

    @contextmanager
    def serving(self, clients: Collection[Client]) -> Iterator[None]:
        """Leaves no process of theirs behind. Unless there is a hurry, each gets to finish."""
        is_orderly = False
        try:
            yield
            is_orderly = True
        except BudgetSpentError:
            is_orderly = True
            raise
        finally:
            try:
                with suppress(BudgetSpentError):  # the minutes may end first
                    if is_orderly:
                        self._drain(clients)
            finally:
                self.abort(clients if is_orderly else None)

    def _drain(self, clients: Collection[Client]) -> None:
        """Start no more of their rollouts, and wait for those that are being paid for."""

        def is_quiet() -> bool:
            self.runner.queue.drop(lambda job: job.order.client in clients)
            own = [worker for worker in self._workers if worker.client in clients]
            for worker in own:
                if worker.is_idle and not self.grader.queue.by_client[worker.client]:
                    worker.retire()
            return not own and not any(self.grader.queue.by_client[each] for each in clients)

        if not is_quiet():
            self.wait(is_quiet)

    def abort(self, clients: Collection[Client] | None = None) -> None:
        """Kill their processes, or everyone's. What those had answered is still booked."""
        with interrupts.deferred():
            for slots in (self.runner, self.grader):
                slots.end(w for w in slots.workers if clients is None or w.client in clients)
                slots.queue.drop(lambda job: clients is None or job.order.client in clients)

    @property
    def _workers(self) -> list[Worker]:
        return self.runner.workers + self.grader.workers

    def _patience(self) -> float:
        """Short while a retry is due, which no process would wake us for."""
        is_retrying = any(s.queue and len(s.workers) < s.size for s in (self.runner, self.grader))
        return POLL_SECONDS / 10 if is_retrying else POLL_SECONDS

    def _report(self) -> None:
        ledger, runner = self._ledger, self.runner
        if (spent := ledger.spent) != self._booked:
            self._booked = spent
            self._progress.show_spend(spent)
            self._checkpoint()
        left = ledger.planned if math.isinf(ledger.rollouts_left) else ledger.rollouts_left
        timing, seconds = runner.timing, ledger.seconds_left
        if timing.answers:
            seconds = min(seconds, left * timing.seconds / timing.answers / runner.size)
        self._progress.show_slots(runner.busy, runner.size, seconds)
