"""What happens to each of one harness's rollouts: it is admitted, graded, paid for and stored."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any

from git_evolve.budget.ledger import Ledger
from git_evolve.config.programs import Grader
from git_evolve.evals.conditions.current import LoadRecorder
from git_evolve.evals.file_check import HarnessFileCheck
from git_evolve.evals.grading import FEEDBACK_CHARACTERS, graded, graded_by_rule, revision_of
from git_evolve.evals.pool.jobs import Job, JobGroup, Service
from git_evolve.evals.pool.pool import Pool
from git_evolve.evals.protocol import Answer, Failure, Metered, Request
from git_evolve.evals.shared import SharedTrials
from git_evolve.events import Spent
from git_evolve.progress import Progress
from git_evolve.records import Account, Spend, Task, Trial, derive_seed, shorten
from git_evolve.redaction import redact_json
from git_evolve.store.journal.results import Result, Results

TrialId = tuple[Task, int]
"""A task and a trial number."""

_ASK_AGAIN_SECONDS = 0.5


def request_for(
    task: Task, trial: int, seed: int, *, is_graded: bool = False, **extra: Any
) -> Request:
    """The runner of a graded task does not get its private fields."""
    record = task.public if is_graded else task.record
    if "id" not in record and "id" in map(str.lower, record):
        record = {**record, "id": task.id}
    # The seed ignores the harness, so that two harnesses meet the same luck where they can.
    return Request(
        task, trial, {"seed": derive_seed(seed, task.key, trial), "task": record, **extra}
    )


@dataclass(eq=False)
class Rollouts:
    """Makes one harness's jobs, and books each result the moment that a pool delivers it."""

    key: str
    charge: Spent
    """Says which candidate and step the payments are booked under."""
    grader: Grader | None
    runners: Pool
    graders: Pool
    ledger: Ledger
    progress: Progress
    seed: int
    prices: list[float | None]
    """What each answered rollout of this harness has cost."""
    results: Results
    on_score: Callable[[str, Trial], None]
    file_check: HarnessFileCheck
    counted_calls: dict[TrialId, set[str]]
    is_dry: bool
    shared: SharedTrials | None = None
    loads: LoadRecorder | None = None
    grading: Service | None = None
    """The grader's program, if grading takes one."""

    def __post_init__(self) -> None:
        self._unfinished: dict[Job, None] = {}
        self.stops: dict[TrialId, int] = {}
        """The number of the model call at which each dry rollout was stopped."""
        self._reserved = 0
        self._grades: JobGroup | None = None
        self._ungraded: dict[Job, tuple[Trial, bool]] = {}
        """By grading job: the trial, and whether its rollout still holds a reservation."""

    def plan(self, group: JobGroup, trial: TrialId) -> Job:
        """The caller submits the job, since it decides the order."""
        request = request_for(*trial, self.seed, is_graded=self.grader is not None)
        job = Job(request, group, answers_before=len(self.prices))
        self._unfinished[job] = None
        self.ledger.planned += 1
        self.progress.expect(1)
        return job

    def regrade(self, task: Task, trial: Trial, output: Any) -> Job | None:
        """Grade an output that was paid for earlier. None if it has its score at once."""
        if self.grading:
            return self._submit_grade(task, trial, output, is_reserved=False)
        assert self.grader is not None
        trial = graded_by_rule(trial, self.grader, task, output)
        self._pay("grader", Spend(), Result(self.key, trial, {}))
        return None

    def admit(self, jobs: Sequence[Job]) -> int:
        self.ledger.require_price(self.prices)
        if self.shared and not (jobs := self._unshared(jobs, self.shared)):
            return 0
        admitted = self.ledger.reserve(
            len(jobs),
            to_finish=len(self._unfinished),
            priced=len(self.prices),
            own=self._reserved,
            slots=self.runners.size,
        )
        self._reserved += admitted
        return admitted

    def take(self, job: Job, outcome: Answer | Failure) -> None:
        task = job.request.task
        usd = self.ledger.usd_per_rollout if outcome.usd is None else outcome.usd
        spend, metered = Spend.of(usd, rollouts=1, tokens=outcome.tokens), outcome.metered
        if metered:
            spend = self._metered_spend((task, job.request.trial), outcome, metered, usd)
            usd = metered.usd if usd is None and metered.is_whole_price else usd
        if isinstance(outcome, Failure):
            if outcome.was_run:
                self._pay("agent", spend)
            self._release()
            return
        if self.loads and not self.loads.observed.admits(outcome):
            self._pay("agent", spend)
            self._release()
            return
        trial = self._trial(job.request, outcome)
        details = {} if outcome.trace is None else {"trace": outcome.trace}
        # A redacted output would be graded wrongly, so it is saved only for people to read.
        shown = redact_json(outcome.output)
        if self.grader and shown == outcome.output:
            details["output"] = outcome.output
        elif shown is not None:
            details["redacted_output"] = shown
        if self.grader and self.grader.rule:
            trial = graded_by_rule(trial, self.grader, task, outcome.output)
        self._store("agent", spend, Result(self.key, trial, details))
        self.prices.append(usd)
        self.file_check.see(job.group.service.launch.reads, self.key, trial)
        if self.grading:
            job.grade = self._submit_grade(task, trial, outcome.output, is_reserved=True)
        else:
            self._release()

    def _metered_spend(
        self, trial: TrialId, outcome: Answer | Failure, metered: Metered, usd: float | None
    ) -> Spend:
        """A dry rollout saves nothing, since it would not have been run at a price.

        Two sides that run at once pay for their common calls by turns. That is one rollout.
        """
        calls, spend = set(metered.calls or ()), metered.spend(usd)
        if isinstance(outcome, Failure) and outcome.kind == "stopped":
            self.stops[trial] = len(metered.calls or ()) + 1
        if self.is_dry and not spend.rollouts:
            return Spend()
        if spend.rollouts and isinstance(outcome, Answer):
            if metered.paid_share < 1 and calls and calls <= self.counted_calls[trial]:
                return replace(spend, rollouts=0, unpriced=0, replayed=1)
            self.counted_calls[trial] |= calls
        return spend

    def finish(self, job: Job) -> None:
        if job.grade is None and self.shared:
            self.shared.give_up(job.request)
        del self._unfinished[job]
        self.ledger.planned -= 1
        self.progress.advance()

    def take_grade(self, job: Job, outcome: Answer | Failure) -> None:
        spend = Spend.of(outcome.usd or 0, tokens=outcome.tokens)
        if isinstance(outcome, Answer):
            trial = graded(self._ungraded[job][0], outcome)
            self._store("grader", spend, Result(self.key, trial, {}))
        elif outcome.usd:
            self._pay("grader", spend)

    def finish_grade(self, job: Job) -> None:
        if self.shared:
            self.shared.give_up(job.request)
        _, is_reserved = self._ungraded.pop(job)
        if is_reserved:
            self._release()

    def score_crash(self, job: Job) -> None:
        """A harness that crashes has failed the task. Call only if the runner is known to work."""
        message = job.failure.message if job.failure else ""
        trial = replace(self._trial(job.request, Answer(score=0, feedback=message)), crashed=True)
        self._store("agent", Spend(), Result(self.key, trial, {}))
        job.failure = None
        self.progress.warn(f"Scored 0 on {job.request}: {shorten(message, 300)}")

    def _unshared(self, jobs: Sequence[Job], shared: SharedTrials) -> Sequence[Job]:
        """The first of these that no other process has claimed. What one has done is booked."""
        mine = list(takewhile(lambda job: shared.claim(job.request), jobs))
        for job in jobs[len(mine) :][:1]:
            job.has_started, job.not_before = True, time.monotonic() + _ASK_AGAIN_SECONDS
        finished, queue = shared.finished(), self.runners.queue
        done = {
            job: trial
            for job in self._unfinished
            if job in queue and (trial := finished.get((job.request.task.key, job.request.trial)))
            if not self.results.is_void(self.key, trial)
        }
        for trial in done.values():
            self._pay("agent", Spend(), Result(self.key, trial, {}))
        if done:
            queue.drop(done.__contains__)
        return [] if any(job.is_done for job in mine) else mine

    def _pay(self, account: Account, spend: Spend, result: Result | None = None) -> None:
        self.ledger.book(replace(self.charge, account=account, spend=spend), result)

    def _store(self, account: Account, spend: Spend, result: Result) -> None:
        conditions = self.loads.new_facts() if self.loads else None
        self._pay(account, spend, replace(result, conditions=conditions))
        if result.trial.score is not None:
            self.on_score(self.key, result.trial)
            if self.shared:
                self.shared.publish(result.trial)

    def _release(self) -> None:
        self._reserved -= 1
        self.ledger.release()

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
            calls=answer.metered.calls if answer.metered else None,
            models=answer.metered.models if answer.metered else (),
        )
        return self.results.dated_after_voids(self.key, trial)

    def _submit_grade(self, task: Task, trial: Trial, output: Any, *, is_reserved: bool) -> Job:
        assert self.grading is not None
        if self._grades is None or self._grades.fault or self._grades.is_hopeless:
            self._grades = JobGroup(self.grading)
        job = Job(request_for(task, trial.number, self.seed, output=output), self._grades)
        self._ungraded[job] = trial, is_reserved
        self.graders.submit(job)
        return job
