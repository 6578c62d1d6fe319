"""What waits in a pool's queue, and the program that is to answer it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from git_evolve.errors import EvolveError
from git_evolve.evals.backends.children import Launch
from git_evolve.evals.gateway.metering import Metering
from git_evolve.evals.protocol import Answer, Failure, Request, Wanted
from git_evolve.evals.runners.exchange import Tool

_HOPELESS = 6
"""After this many crashed or garbled tasks and no answer at all, stop paying for more."""


@dataclass(frozen=True, eq=False)
class Service:
    """The runner or the grader, set up for one harness. Its jobs can share a process."""

    launch: Launch
    tool: Tool
    wanted: Wanted
    take: Callable[["Job", Answer | Failure], None]
    """Gets the outcome of each try that was admitted."""
    finish: Callable[["Job"], None] = lambda job: None
    """Is told when a job leaves the pool, with an answer or without."""
    admit: Callable[[Sequence["Job"]], int] = len
    """Says how many of these jobs may start now. 0 means later, and an error means never."""
    takes_whole_share: bool = False
    """An eval tool may run many tasks at once, and its answers' timing would not show how many."""
    is_timed: bool = False
    """The bot times each answer that gives no `seconds`, so a process gets one task at a time."""
    metering: Metering | None = None

    @property
    def is_tied(self) -> bool:
        """Whether the gateway can tell which rollout a model call is of."""
        is_single = self.tool.is_persistent or self.tool.batch_size == 1
        return self.metering is not None and (is_single or self.metering.gateway.is_tied)


@dataclass(eq=False)
class JobGroup:
    """Jobs that were asked for together, and that stop together if none of them works."""

    service: Service
    smoke: set["Job"] = field(default_factory=set)
    """The others wait until one of these has been answered."""
    is_answered: bool = False
    duds: set[str] = field(default_factory=set)
    """Keys of the tasks that crashed, or gave a result that cannot be used."""
    fault: EvolveError | None = None
    """What stopped the group, to be raised to whoever waits for it."""

    @property
    def is_hopeless(self) -> bool:
        failed_smoke = bool(self.smoke) and all(job.is_done for job in self.smoke)
        return not self.is_answered and (failed_smoke or len(self.duds) >= _HOPELESS)


@dataclass(eq=False)
class Job:
    """One request on its way to an answer, over as many tries as that takes."""

    request: Request
    group: JobGroup
    after: "Job | None" = None
    """The other trial of its pair, if that is to start first."""
    grade: "Job | None" = None
    """The job that grades its output, once there is one."""
    answers_before: int = 0
    """How many answers its harness had given when it was asked for."""
    has_started: bool = False
    is_done: bool = False
    failure: Failure | None = None
    """The last word on it, while it has no answer."""
    may_retry: bool = True
    retries: int = 0
    not_before: float = 0
    largest_batch: float = math.inf
    outages: int = 0
    """How many outages there had been when its last try started."""

    @property
    def last(self) -> "Job":
        """The job that has the last word on this trial."""
        return self.grade or self

    @property
    def has_crashed(self) -> bool:
        """Whether the runner crashed on it. A grader's crash says nothing of the harness."""
        is_rollout = self.group.service.launch.role == "runner"
        return is_rollout and self.failure is not None and self.failure.kind == "crash"

    def is_ready(self, now: float) -> bool:
        group, first = self.group, self.after
        if group.smoke and not group.is_answered and self not in group.smoke:
            return False
        return self.not_before <= now and (first is None or first.has_started or first.is_done)
