"""What waits in the scheduler's queue, and on whose behalf."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from git_evolve.errors import EvolveError
from git_evolve.evals.backends.children import Launch
from git_evolve.evals.protocol import Answer, Failure, Request, Wanted
from git_evolve.evals.runners.exchange import Tool

_HOPELESS = 6
"""After this many crashed or garbled tasks and no answer at all, stop paying for more."""


@dataclass(frozen=True)
class Recipe:
    """How to start a process for one harness, and read what it says."""

    launch: Launch
    tool: Tool
    wanted: Wanted
    warn: Callable[[str], None]
    takes_whole_share: bool = False
    """An eval tool may run many tasks at once, and its answers' timing would not show how many."""
    is_timed: bool = False
    """The bot times each answer that gives no `seconds`, so a process gets one task at a time."""


class Client(Protocol):
    """The runner's or the grader's side of one harness. Its jobs can share a process."""

    @property
    def recipe(self) -> Recipe: ...

    def admit(self, jobs: Sequence["Job"]) -> int:
        """How many of these, from the first, may start now. 0 means later; an error means never."""

    def take(self, job: "Job", outcome: Answer | Failure) -> None:
        """The end of one try. Each try that was admitted gets one."""

    def finish(self, job: "Job") -> None:
        """The job has left the scheduler, with an answer or without."""


@dataclass(eq=False)
class Order:
    """Jobs of one client that were asked for together, and that stop together if nothing works."""

    client: Client
    jobs: list["Job"] = field(default_factory=list)
    smoke: set["Job"] = field(default_factory=set)
    """The others wait until one of these has been answered."""
    unfinished: int = 0
    is_answered: bool = False
    duds: set[str] = field(default_factory=set)
    """Keys of the tasks that crashed, or gave a result that cannot be used."""
    fault: EvolveError | None = None
    """What stopped it, to be raised to whoever waits for it."""

    def add(self, request: Request) -> "Job":
        self.jobs.append(job := Job(request, self))
        self.unfinished += 1
        return job

    @property
    def is_hopeless(self) -> bool:
        failed_smoke = bool(self.smoke) and all(job.is_done for job in self.smoke)
        return not self.is_answered and (failed_smoke or len(self.duds) >= _HOPELESS)


@dataclass(eq=False)
class Job:
    """One request on its way to an answer, over as many tries as that takes."""

    request: Request
    order: Order
    after: "Job | None" = None
    """The other trial of its pair, if that is to start first."""
    has_started: bool = False
    is_done: bool = False
    failure: Failure | None = None
    """The last word on it, while it has no answer."""
    retries: int = 0
    not_before: float = 0
    largest_batch: float = math.inf
    outages: int = 0
    """How many outages there had been when its last try started."""

    def is_ready(self, now: float) -> bool:
        order, first = self.order, self.after
        if order.smoke and not order.is_answered and self not in order.smoke:
            return False
        return self.not_before <= now and (first is None or first.has_started or first.is_done)
