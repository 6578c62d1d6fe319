"""One harness's rollouts on their way through the scheduler: run, grade, pay and store."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any

from git_evolve.budget.ledger import Ledger
from git_evolve.config.programs import Grader
from git_evolve.errors import ConfigError
from git_evolve.evals.conditions.watching import Loads
from git_evolve.evals.grading import (
    FEEDBACK_CHARACTERS,
    Grading,
    graded,
    graded_by_rule,
    revision_of,
)
from git_evolve.evals.outages.collapse import Watch
from git_evolve.evals.own_files import OwnFiles
from git_evolve.evals.protocol import Answer, Failure, Request
from git_evolve.evals.scheduling.jobs import Client, Job, Order, Recipe
from git_evolve.evals.scheduling.scheduler import Scheduler
from git_evolve.evals.shared import SharedTrials
from git_evolve.events import Spent
from git_evolve.progress import Progress
from git_evolve.records import Account, Spend, Step, Task, Trial, derive_seed, shorten
from git_evolve.redaction import redact_json
from git_evolve.store.journal.results import Result, Results

Slot = tuple[Task, int]
"""A task and a trial number."""

_ASK_AGAIN_SECONDS = 0.5


@dataclass(frozen=True)
class Billing:
    """Charges rollouts to the budget, under the candidate and the step that asked for them."""

    ledger: Ledger
    usd_per_rollout: float | None
    candidate: int | None = None
    test: bool = False
    step: Step | None = None

    def book(self, account: Account, spend: Spend, result: Result | None = None) -> None:
        self.ledger.book(Spent(account, spend, self.candidate, self.test, self.step), result)

    def require_price(self, prices: Sequence[float | None]) -> None:
        """A cap on dollars cannot hold if a harness has answered, and never with a price."""
        needs_price = self.ledger.caps_dollars and self.usd_per_rollout is None
        if needs_price and prices and all(price is None for price in prices):
            raise ConfigError(
                "evolve.yaml: budget.usd: cannot be enforced, because the runner reports no cost. "
                "Add `usd` to its results, or set runner.usd_per_rollout."
            )


@dataclass(eq=False)
class Planned:
    """A trial that has been asked for, until it has its score or has been given up."""

    billing: Billing
    answers_before: int = 0
    """How many answers its harness had given when this was asked for."""
    run: Job | None = None
    grade: Job | None = None
    ungraded: Result | None = None

    @property
    def job(self) -> Job:
        """The one that has the last word."""
        job = self.grade or self.run
        assert job is not None
        return job

    @property
    def has_crashed(self) -> bool:
        failure = self.run.failure if self.run else None
        return failure is not None and failure.kind == "crash"


@dataclass(eq=False)
class Rollouts:
    """The scheduler's client for one harness. It books each result the moment that it arrives."""

    key: str
    recipe: Recipe
    grader: Grader | None
    grader_recipe: Recipe | None
    scheduler: Scheduler
    ledger: Ledger
    progress: Progress
    seed: int
    prices: list[float | None]
    """What each answered rollout of this harness has cost."""
    results: Results
    watch: Watch
    own_files: OwnFiles
    shared: SharedTrials | None = None
    loads: Loads | None = None

    def __post_init__(self) -> None:
        self._planned: dict[Job, Planned] = {}
        self._unfinished = self._reserved = 0
        self._grading = self.grader_recipe and Grading(
            self.grader_recipe, self._take_grade, self._finish_grade
        )
        self._grades = Order(self._grading) if self._grading else None

    @property
    def clients(self) -> list[Client]:
        return [self, self._grading] if self._grading else [self]

    def plan(self, order: Order, slot: Slot, billing: Billing) -> Planned:
        """The caller queues the job, since it decides the order."""
        job = order.add(self._request(*slot))
        self._planned[job] = planned = Planned(billing, len(self.prices), job)
        self._unfinished += 1
        self.ledger.planned += 1
        self.progress.expect(1)
        return planned

    def regrade(self, slot: Slot, result: Result, billing: Billing) -> Planned | None:
        """For an output that was paid for earlier. None if it has its score at once."""
        output, planned = result.details["output"], Planned(billing)
        if self._grades:
            self._queue_grade(planned, slot, result, output)
            return planned
        assert self.grader is not None
        trial = graded_by_rule(result.trial, self.grader, slot[0], output)
        billing.book("grader", Spend(), Result(self.key, trial, {}))
        return None

    def admit(self, jobs: Sequence[Job]) -> int:
        self._planned[jobs[0]].billing.require_price(self.prices)
        if self.shared and not (jobs := self._unshared(jobs, self.shared)):
            return 0
        admitted = self.ledger.reserve(
            len(jobs),
            to_finish=self._unfinished,
            priced=len(self.prices),
            own=self._reserved,
            slots=self.scheduler.runner.size,
        )
        self._reserved += admitted
        return admitted

    def take(self, job: Job, outcome: Answer | Failure) -> None:
        planned, request = self._planned[job], job.request
        usd = planned.billing.usd_per_rollout if outcome.usd is None else outcome.usd
        spend = Spend.of(usd, rollouts=1, tokens=outcome.tokens)
        if isinstance(outcome, Failure):
            if outcome.was_run:
                planned.billing.book("agent", spend)
            self._release()
            return
        trial = self._trial(request, outcome)
        details = {} if outcome.trace is None else {"trace": outcome.trace}
        # A redacted output would be graded wrongly, so it is saved only for people to read.
        shown = redact_json(outcome.output)
        if self.grader and shown == outcome.output:
            details["output"] = outcome.output
        elif shown is not None:
            details["redacted_output"] = shown
        if self.grader and self.grader.rule:
            trial = graded_by_rule(trial, self.grader, request.task, outcome.output)
        result = Result(self.key, trial, details)
        self._book(planned, "agent", spend, result)
        self.prices.append(usd)
        self.own_files.see(self.recipe.launch.reads, self.key, trial)
        if self._grades:
            self._queue_grade(planned, (request.task, request.trial), result, outcome.output)
        else:
            self._release()

    def finish(self, job: Job) -> None:
        if self._planned.pop(job).grade is None and self.shared:
            self.shared.give_up(job.request)
        self._unfinished -= 1
        self.ledger.planned -= 1
        self.progress.advance()

    def score_crash(self, planned: Planned) -> None:
        """A harness that crashes has failed the task. Call only if the runner is known to work."""
        job, message = planned.job, planned.job.failure.message if planned.job.failure else ""
        trial = replace(self._trial(job.request, Answer(score=0, feedback=message)), crashed=True)
        self._book(planned, "agent", Spend(), Result(self.key, trial, {}))
        job.failure = None
        self.progress.warn(f"Scored 0 on {job.request}: {shorten(message, 300)}")

    def _unshared(self, jobs: Sequence[Job], shared: SharedTrials) -> Sequence[Job]:
        """The first of these that no other process has claimed. What one has done is booked."""
        mine = list(takewhile(lambda job: shared.claim(job.request), jobs))
        for job in jobs[len(mine) :][:1]:
            job.has_started, job.not_before = True, time.monotonic() + _ASK_AGAIN_SECONDS
        finished, queue = shared.finished(), self.scheduler.runner.queue
        done = {
            job: trial
            for job in self._planned
            if job in queue and (trial := finished.get((job.request.task.key, job.request.trial)))
            if not self.results.is_void(self.key, trial)
        }
        for job, trial in done.items():
            self._planned[job].billing.book("agent", Spend(), Result(self.key, trial, {}))
        if done:
            queue.drop(done.__contains__)
        return [] if any(job.is_done for job in mine) else mine

    def _book(self, planned: Planned, account: Account, spend: Spend, result: Result) -> None:
        conditions = self.loads.news() if self.loads else None
        planned.billing.book(account, spend, replace(result, conditions=conditions))
        if result.trial.score is not None:
            self.watch.see(self.key, result.trial)
            if self.shared:
                self.shared.publish(result.trial)

    def _release(self) -> None:
        self._reserved -= 1
        self.ledger.release()

    def _request(self, task: Task, trial: int, **extra: Any) -> Request:
        # The seed ignores the harness, so that two harnesses meet the same luck where they can.
        seed = derive_seed(self.seed, task.key, trial)
        record = task.public if self.grader and not extra else task.record
        if "id" not in record and "id" in map(str.lower, record):
            record = {**record, "id": task.id}
        return Request(task, trial, {"seed": seed, "task": record, **extra})

    def _trial(self, request: Request, answer: Answer) -> Trial:
        trial = Trial(
            request.task.key,
            request.trial,
            answer.score,
            int(time.time()),
            answer.tokens,
            answer.usd,
            shorten(answer.feedback, FEEDBACK_CHARACTERS),
            answer.metrics,
            revision=revision_of(self.grader),
            seconds=answer.seconds,
        )
        return self.results.dated_after_voids(self.key, trial)

    def _queue_grade(self, planned: Planned, slot: Slot, result: Result, output: Any) -> None:
        assert self._grades is not None
        if self._grades.fault or self._grades.is_hopeless:
            self._grades = Order(self._grades.client)
        planned.ungraded, planned.grade = (
            result,
            self._grades.add(self._request(*slot, output=output)),
        )
        self._planned[planned.grade] = planned
        self.scheduler.grader.queue.add(planned.grade)

    def _take_grade(self, job: Job, outcome: Answer | Failure) -> None:
        planned, spend = self._planned[job], Spend.of(outcome.usd or 0, tokens=outcome.tokens)
        if isinstance(outcome, Answer) and planned.ungraded:
            trial = graded(planned.ungraded.trial, outcome)
            self._book(planned, "grader", spend, Result(self.key, trial, {}))
        elif outcome.usd:
            planned.billing.book("grader", spend)

    def _finish_grade(self, job: Job) -> None:
        if self.shared:
            self.shared.give_up(job.request)
        if self._planned.pop(job).run:
            self._release()
