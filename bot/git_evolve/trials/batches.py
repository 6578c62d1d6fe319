"""Running batches of requests in parallel, one process for each."""

import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from git_evolve import interrupts
from git_evolve.config.schema import Program
from git_evolve.records import as_text, shorten
from git_evolve.redaction import redact
from git_evolve.trials.children import Launch, wait_for_output
from git_evolve.trials.protocol import Answer, Failure, Request, Wanted, parse_line, read_result

_EXIT_GRACE_SECONDS = 5
"""How long a process that has answered everything may take to tidy up."""

Outcome = tuple[Request, Answer | Failure]


@dataclass(frozen=True)
class Pool:
    launch: Launch
    settings: Program
    wanted: Wanted
    warn: Callable[[str], None]

    def split(self, requests: Sequence[Request]) -> list[list[Request]]:
        """Deal requests evenly over the jobs."""
        size = self.settings.batch_size or len(requests) or 1
        count = min(max(self.settings.jobs, -(-len(requests) // size)), len(requests))
        return [list(requests[start::count]) for start in range(count)]

    def run(
        self,
        batches: Sequence[Sequence[Request]],
        take: Callable[[Request, Answer | Failure], None],
        stop: Callable[[], bool],
    ) -> None:
        """Hand each outcome to `take` as it arrives. On a stop, what was written is still taken."""
        waiting, running = deque(batches), list[_Batch]()
        with interrupts.deferred():
            try:
                while (waiting or running) and not (stop() or interrupts.requested()):
                    while waiting and len(running) < self.settings.jobs:
                        running.append(_Batch(self, waiting.popleft()))
                    wait_for_output(batch.child for batch in running)
                    for batch in list(running):
                        for outcome in batch.read(batch.child.read_lines()):
                            take(*outcome)
                        if batch.is_over():
                            running.remove(batch)
                            for outcome in batch.finish():
                                take(*outcome)
            finally:
                for batch, rest in [(batch, batch.child.end()) for batch in running]:
                    for outcome in batch.read(rest):
                        take(*outcome)


class _Batch:
    def __init__(self, pool: Pool, requests: Sequence[Request]) -> None:
        self._pool = pool
        self._open = {(request.task.id, str(request.trial)): request for request in requests}
        self._asked = set(self._open)
        self._garbled = ""
        self._printed: deque[str] = deque(maxlen=10)
        self._last_answer = time.monotonic()
        self.child = pool.launch.start(b"".join(request.line() for request in requests))

    def read(self, lines: Sequence[str]) -> Iterator[Outcome]:
        for line in lines:
            try:
                message = parse_line(line)
            except ValueError as error:
                self._garble(str(error))
                continue
            if message is None:
                self._printed.append(line)
                continue
            name = (as_text(message["id"]), as_text(message.get("trial")))
            if request := self._open.pop(name, None):
                self._last_answer = time.monotonic()
                yield request, read_result(message, self._pool.wanted, self._warn)
            elif name in self._asked:
                self._warn(f"answered {_name(*name)} twice; the first answer stands")
            else:
                self._garble(f"answered {_name(*name)}, which it was not asked; echo both fields")

    def is_over(self) -> bool:
        status, patience = self.child.status, self._pool.settings.timeout_seconds
        if not self._open:
            patience = min(patience, _EXIT_GRACE_SECONDS)
        # After a clean exit, workers that the process started may still be writing results.
        ended = status is not None and bool(status or self.child.output_closed or not self._open)
        return ended or time.monotonic() - self._last_answer > patience

    def finish(self) -> Iterator[Outcome]:
        status = self.child.status
        yield from self.read(self.child.end())
        self.child.require_intact()
        if len(self._open) == len(self._asked):
            self.child.require_started()
        cause = f"exited with status {status}"
        if status is None:
            cause = f"timed out after {self._pool.settings.timeout_seconds:g} seconds"
        log = self.child.log or shorten(redact("\n".join(self._printed)), 2000)
        message = (
            f"the {self._pool.launch.role} {cause}{' without a result' if status == 0 else ''}"
        )
        message += f":\n{log}" if log else ""
        for position, request in enumerate(self._open.values()):
            yield request, self._blame(position, status, message)

    def _blame(self, position: int, status: int | None, message: str) -> Failure:
        if status == 0 or (self._garbled and len(self._open) == 1):
            return Failure("malformed", self._garbled or message)
        if len(self._open) == 1:
            return Failure("crash", message)
        return Failure("skipped" if position else "suspect", message)

    def _garble(self, problem: str) -> None:
        self._garbled = f"the {self._pool.launch.role} {problem}"
        self._warn(problem)

    def _warn(self, problem: str) -> None:
        self._pool.warn(f"The {self._pool.launch.role} {problem}.")


def _name(task: str, trial: str) -> str:
    return f"id '{shorten(redact(task), 80)}', trial {shorten(redact(trial), 20) or '(none)'}"
