"""Getting an answer to each request: retries with backoff, and finding which task crashed."""

from collections import Counter
from collections.abc import Callable, Sequence

from git_evolve.trials.batches import Take, Workers
from git_evolve.trials.ledger import Ledger
from git_evolve.trials.protocol import Answer, Failure, Request

_HOPELESS = 6
"""After this many crashed or garbled tasks and no answer at all, stop paying for more."""
_SCOUTS = 3
"""While nothing has been answered, only this many requests are retried."""


class Attempts:
    """Retries requests that failed, and works out which task made a batch crash."""

    def __init__(
        self,
        pool: Workers,
        ledger: Ledger,
        take: Take,
        admit: Callable[[int], int] = int,
        after_wave: Callable[[], None] = lambda: None,
    ) -> None:
        """`admit` says how many of the requests that remain may be sent now."""
        self._pool = pool
        self._ledger = ledger
        self._pass_on = take
        self._admit = admit
        self._after_wave = after_wave
        self._alone: set[Request] = set()
        self._malformed: Counter[Request] = Counter()
        self._duds: set[str] = set()
        self._again: list[Request] = []
        self._errored: list[Request] = []
        self.answered = False
        self.failures: dict[Request, Failure] = {}
        """The last word on each request that has no answer."""

    @property
    def is_hopeless(self) -> bool:
        return not self.answered and len(self._duds) >= _HOPELESS

    def run(self, requests: Sequence[Request]) -> None:
        settings = self._pool.settings
        errored = self._send(requests)
        for retry in range(settings.retries):
            if not errored or self.is_hopeless:
                return
            self._ledger.wait(min(settings.backoff_seconds * 2**retry, 300))
            if self.answered:
                errored = self._send(errored)
            else:
                scouts, rest = self._send(errored[:_SCOUTS]), errored[_SCOUTS:]
                errored = scouts + (self._send(rest) if self.answered else rest)

    def _send(self, requests: Sequence[Request]) -> list[Request]:
        """Try each request once. Returns those that are worth a retry."""
        todo, self._errored = list(requests), []
        while todo and not self.is_hopeless:
            count = self._admit(len(todo))
            wave, self._again = todo[:count], []
            batches = [[request] for request in wave if request in self._alone]
            batches += self._pool.split([request for request in wave if request not in self._alone])
            self._pool.run(batches, self._take, lambda: self.is_hopeless or self._ledger.is_late)
            self._ledger.check_clock()
            self._after_wave()
            todo = self._again + todo[count:]
            if not self.answered and self._alone:
                # Either nothing works, or results are printed only at the end and a crash takes
                # them all. One at a time, in hash order, settles which at the least cost.
                self._alone.update(todo)
                todo.sort(key=lambda request: (request.trial, request.task.key))
        return self._errored

    def _take(self, request: Request, outcome: Answer | Failure) -> None:
        self._pass_on(request, outcome)
        if isinstance(outcome, Answer):
            self.answered = True
            self.failures.pop(request, None)
            return
        self.failures[request] = outcome
        match outcome.kind:
            case "error":
                self._errored.append(request)
            case "malformed":
                self._pool.warn(f"No usable result for {request}: {outcome.message}")
                self._duds.add(request.task.key)
                self._malformed[request] += 1
                # It was paid for, and will most likely come out the same: one more try is enough.
                if self._malformed[request] == 1:
                    self._errored.append(request)
            case "crash":
                self._duds.add(request.task.key)
            case "suspect":
                self._alone.add(request)
                self._again.append(request)
            case "skipped":
                self._again.append(request)
