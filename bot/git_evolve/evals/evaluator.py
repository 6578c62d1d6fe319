"""What all harnesses under measurement share: the backend, the pools, the budget and the store."""

import asyncio
import math
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol

from git_evolve import interrupts
from git_evolve.budget.ledger import Ledger
from git_evolve.config.programs import Runner
from git_evolve.errors import EvolveError
from git_evolve.evals.backends.choice import RunnerBackend, runner_backend
from git_evolve.evals.conditions.current import CurrentConditions
from git_evolve.evals.conditions.observed import ObservedConditions
from git_evolve.evals.file_check import HarnessFileCheck
from git_evolve.evals.gateway.metering import Gateway
from git_evolve.evals.gateway.replies import Replies
from git_evolve.evals.grading import regrade, revision_of
from git_evolve.evals.missing import SplitPair, restarted_pairs
from git_evolve.evals.outages.zeros import ZeroCheck
from git_evolve.evals.pool.jobs import Service
from git_evolve.evals.pool.pool import Pool
from git_evolve.evals.rollouts import TrialId
from git_evolve.events import PairsSplit
from git_evolve.progress import Progress
from git_evolve.project.base import Project
from git_evolve.records import Task, Trial, digest
from git_evolve.store.git.workspace import Workspace
from git_evolve.store.journal.results import Results, key_suffix, measurement_key


class TrialLog(Protocol):
    """What the evaluator needs of a run's journal."""

    @property
    def results(self) -> Results: ...

    @property
    def split_pairs(self) -> Collection[SplitPair]: ...

    def record(self, *new: PairsSplit) -> None: ...

    def checkpoint(self) -> None: ...


@dataclass
class Evaluator:
    """Holds what one command measures with. `harness.open_harness` measures a commit with it."""

    project: Project
    workspace: Workspace
    runner: Runner
    setup_key: str
    log: TrialLog
    ledger: Ledger
    progress: Progress
    seed: int
    max_missing: float
    other_tasks: Sequence[Task] = ()
    """Those that it is to run, if they are not the project's own."""
    is_aside: bool = False
    """Its rollouts are paid for outside the run's budget, as those of `test` and `audit` are."""
    is_review: bool = False
    logs_denials: bool = False
    """Also tell of the files that the sandbox refuses to a runner which goes on without them."""
    unreported: dict[str, set[tuple[str, int]]] = field(default_factory=dict)
    """By measurement key, the trials of earlier commands whose reuse has not been told."""
    replies: Replies | None = None
    """Where the gateway keeps them, if not with the repository's."""

    def __post_init__(self) -> None:
        grader, suite = self.project.config.grader or self.runner, self.project.suite
        self.runners = Pool(self.runner, self.ledger, self.progress.warn, self._wake)
        self.graders = Pool(grader, self.ledger, self.progress.warn, self._wake)
        self._tasks = [*suite.all, *self.other_tasks]
        self.zero_check = ZeroCheck(self.results, self._tasks, len(suite.evolve), self.abort)
        self._waiters: list[asyncio.Future[None]] = []
        self._reported = self.ledger.spent
        self.counted_calls: dict[TrialId, set[str]] = defaultdict(set)
        """The model calls of the rollouts that have counted against the budget."""
        self.gateway: Gateway | None = None
        self.has_probed, self.probing = False, asyncio.Lock()
        """Whether it is known yet if the agent calls the gateway."""

    @cached_property
    def backend(self) -> RunnerBackend:
        logs = self.logs_denials
        return runner_backend(self.project, self.workspace, self.progress, logs_denials=logs)

    @cached_property
    def present(self) -> CurrentConditions:
        return CurrentConditions(self.project, self.runner, self.progress)

    @cached_property
    def observed(self) -> ObservedConditions:
        return self.present.observed(self.setup_key, self.results, self.ledger)

    @cached_property
    def file_check(self) -> HarnessFileCheck:
        return HarnessFileCheck(self.project, self.runner, self.progress.warn)

    @property
    def results(self) -> Results:
        return self.log.results

    def key_of(self, commit: str) -> str:
        """The measurement key under which the trials of this commit's harness are stored."""
        return self.regraded(measurement_key(self.project.harness_at(commit), self.setup_key))

    def regraded(self, key: str) -> str:
        """From here on, the trials under this measurement key have today's grader's scores."""
        if key not in self.unreported:
            regrade(self.results, key, self.project.config.grader, self._tasks, self.progress.warn)
            self.unreported[key] = set(self.results.trials(key))
        return key

    def replay_scope(self, task: Task | None, trial: int) -> str:
        """Rollouts with the same scope get the same reply to the same request.

        What has voided a trial, such as a change of model, makes the stored replies unfit too.
        A review shares none with a search, whose edits were chosen for the luck in its replies.
        """
        voids = [void.at for void in self.results.voids]
        return digest(self.setup_key, voids, self.is_review, task and task.key, trial)

    def history(self, commit: str) -> dict[str, list[Trial]]:
        return self.results.history(self.key_of(commit))

    def first_unused_trial(self, commits: Sequence[str]) -> int:
        """A trial number above all that these commits have used."""
        stored = (self.results.trials(self.key_of(commit)).values() for commit in commits)
        return max((t.number + 1 for own in stored for t in own if t.score is not None), default=0)

    def is_split(self, keys: tuple[str, str], trial: TrialId) -> bool:
        """Whether an outage fell between the two trials of this pair, and they still stand."""
        pair = (*keys, trial[0].key, trial[1])
        return pair in self.log.split_pairs and pair not in self._restarted_pairs

    @cached_property
    def _restarted_pairs(self) -> set[SplitPair]:
        return restarted_pairs(self.log.split_pairs, self.results)

    def corrections(self, tasks: Collection[str]) -> list[int]:
        """Names what has made earlier scores on the tasks with these keys unfit to compare with."""
        own = key_suffix(self.project.repo.config_file)
        voids = (v for v in self.results.voids if v.cause == "person" and v.suffix == own)
        found = [void.at for void in voids if not void.tasks or set(void.tasks) & set(tasks)]
        return list(filter(None, [revision_of(self.project.config.grader), *found]))

    def next_change(self) -> asyncio.Future[None]:
        """A future that is done when a pool has next looked after its processes."""
        self._waiters.append(waiter := asyncio.get_running_loop().create_future())
        return waiter

    async def until(self, is_done: Callable[[], bool]) -> None:
        """Wait for something that the pools bring about, but not past the budget's minutes."""
        async with self.ledger.deadline():
            while not (self.observed.change or is_done()):
                await self.next_change()
                if crash := self.runners.crash or self.graders.crash:
                    raise crash
                self._report()
        if self.observed.change:
            raise self.observed.change

    async def drain(self, services: Collection[Service]) -> None:
        """Start no more of their rollouts, and wait for those that are being paid for."""

        def is_quiet() -> bool:
            self.runners.queue.drop(lambda job: job.group.service in services)
            return self.runners.wind_down(services) & self.graders.wind_down(services)

        await self.until(is_quiet)

    def abort(
        self, services: Collection[Service] | None = None, fault: EvolveError | None = None
    ) -> None:
        """Kill their processes, or everyone's. Whoever waits for their jobs gets the `fault`."""
        with interrupts.deferred():
            self.runners.abort(services, fault)
            self.graders.abort(services, fault)
        self._wake()

    def _wake(self) -> None:
        waiters, self._waiters = self._waiters, []
        for waiter in waiters:
            if not waiter.done():
                waiter.set_result(None)

    def _report(self) -> None:
        ledger, pool = self.ledger, self.runners
        if ledger.spent is not self._reported:
            self._reported = ledger.spent
            self.progress.show_spend(ledger.spent)
            self.log.checkpoint()
        left = ledger.planned if math.isinf(ledger.rollouts_left) else ledger.rollouts_left
        timing, seconds = pool.timing, ledger.seconds_left
        if timing.answers:
            seconds = min(seconds, left * timing.seconds / timing.answers / pool.size)
        self.progress.show_slots(pool.busy, pool.size, seconds)
