"""Running batches of requests in parallel, one process for each."""

import time
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from git_evolve import interrupts
from git_evolve.config.programs import Program
from git_evolve.records import shorten
from git_evolve.redaction import redact
from git_evolve.trials.backends.children import (
    FLOOD_BYTES,
    LOG_BYTES,
    Launch,
    describe_ending,
    wait_for_output,
)
from git_evolve.trials.protocol import Answer, Failure, Request, Wanted, read_result
from git_evolve.trials.runners.exchange import Reply, Tool

_EXIT_GRACE_SECONDS = 5
"""How long a process that has answered everything may take to tidy up."""

Outcome = tuple[Request, Answer | Failure]
Take = Callable[[Request, Answer | Failure], None]


class Workers(Protocol):
    """Anything that answers batches of requests, as a runner or a grader does."""

    @property
    def settings(self) -> Program: ...

    @property
    def warn(self) -> Callable[[str], None]: ...

    def split(self, requests: Sequence[Request]) -> list[list[Request]]: ...

    def run(
        self, batches: Sequence[Sequence[Request]], take: Take, stop: Callable[[], bool]
    ) -> None: ...


@dataclass(frozen=True)
class Pool:
    """Runs batches of requests in parallel, one process for each."""

    launch: Launch
    tool: Tool
    settings: Program
    wanted: Wanted
    warn: Callable[[str], None]

    def split(self, requests: Sequence[Request]) -> list[list[Request]]:
        """Deal requests evenly over the jobs. Namesakes lie together, and so are dealt apart."""
        namesakes: dict[Hashable, list[Request]] = {}
        for request in requests:
            namesakes.setdefault(self.tool.name_of(request), []).append(request)
        deck = [request for group in namesakes.values() for request in group]
        size = self.tool.batch_size or self.settings.batch_size or len(deck) or 1
        count = max(self.settings.jobs, -(-len(deck) // size), *map(len, namesakes.values()))
        return [deck[start::count] for start in range(min(count, len(deck)))]

    def run(
        self,
        batches: Sequence[Sequence[Request]],
        take: Take,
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
                for batch in running:  # first, or each that ends would let another start
                    batch.child.withdraw()
                for batch, rest in [(batch, batch.child.end()) for batch in running]:
                    for outcome in batch.salvage(rest):
                        take(*outcome)


class _Batch:
    def __init__(self, pool: Pool, requests: Sequence[Request]) -> None:
        self._pool = pool
        self._open = {(request.task.id, str(request.trial)): request for request in requests}
        self._asked = set(self._open)
        self._garbled = ""
        self._printed: deque[str] = deque(maxlen=10)
        self._last_answer = time.monotonic()
        self._written_by_then = 0
        self._exchange = pool.tool.begin(requests)
        self.child = pool.launch.start(self._exchange.stdin)

    def read(self, lines: Sequence[str]) -> Iterator[Outcome]:
        for line in lines:
            try:
                if (replies := self._exchange.read(line)) is None:
                    self._printed.append(line)
                else:
                    yield from self._match(replies)
            except ValueError as error:
                self._garble(str(error))

    def _match(self, replies: Iterable[Reply]) -> Iterator[Outcome]:
        for reply in replies:
            name, result = (reply.id, reply.trial), reply.result
            if request := self._open.pop(name, None):
                self._last_answer, self._written_by_then = time.monotonic(), self.child.written
                if isinstance(result, Failure):
                    yield request, result
                else:
                    yield request, read_result(result, self._pool.wanted, self._warn)
            elif name in self._asked:
                self._warn(f"answered {_name(*name)} twice; the first answer stands")
            else:
                self._garble(f"answered {_name(*name)}, which it was not asked; echo both fields")

    def is_over(self) -> bool:
        status, patience = self.child.status, self._pool.settings.timeout_seconds
        if self.child.is_waiting:
            self._last_answer = time.monotonic()
        is_done = not self._open or self._exchange.is_complete
        if not self._open:
            patience = min(patience, _EXIT_GRACE_SECONDS)
        # After a clean exit, workers that the process started may still be writing results.
        ended = status is not None and bool(status or self.child.output_closed or is_done)
        return ended or self._has_flooded or time.monotonic() - self._last_answer > patience

    @property
    def _has_flooded(self) -> bool:
        return self.child.written - self._written_by_then > FLOOD_BYTES

    def salvage(self, lines: Sequence[str]) -> Iterator[Outcome]:
        """All that it had answered when it was ended."""
        yield from self.read(lines)
        try:
            yield from self._match(self._exchange.conclude(self.child.log))
        except ValueError as error:
            self._garble(str(error))

    def finish(self) -> Iterator[Outcome]:
        status = self.child.status
        cause = describe_ending(status, self._has_flooded, self._pool.settings.timeout_seconds)
        yield from self.salvage(self.child.end())
        self.child.require_intact()
        if lost := self.child.lost:
            self._pool.warn("A worker was lost; its rollouts will run again.")
            error = Failure("error", f"its worker was lost ({lost})")
            yield from ((request, error) for request in self._open.values())
            return
        if len(self._open) == len(self._asked):
            self.child.require_started()
        log = self.child.log or shorten(redact("\n".join(self._printed)[-LOG_BYTES:]), 2000)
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
