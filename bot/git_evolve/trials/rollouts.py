"""One go at some missing trials of one harness: run, grade, pay and store."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from git_evolve.errors import ConfigError
from git_evolve.events import Spent
from git_evolve.progress import Progress
from git_evolve.records import Account, Spend, Step, Task, Trial, derive_seed, shorten
from git_evolve.redaction import redact_json
from git_evolve.store.journal.results import Result
from git_evolve.trials.attempts import Attempts
from git_evolve.trials.batches import Workers
from git_evolve.trials.ledger import Ledger
from git_evolve.trials.protocol import Answer, Failure, Request

Slot = tuple[Task, int]
"""A task and a trial number."""

_FEEDBACK_CHARACTERS = 1000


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

    def refuse_unpriced(self) -> None:
        if self.ledger.caps_dollars and self.usd_per_rollout is None:
            raise ConfigError(
                "evolve.yaml: budget.usd: cannot be enforced, because the runner reports no cost. "
                "Add `usd` to its results, or set runner.usd_per_rollout."
            )


@dataclass
class Rollouts:
    """Runs, grades, pays for and stores some missing trials of one harness."""

    key: str
    runner: Workers
    grader: Workers | None
    billing: Billing
    progress: Progress
    seed: int
    end_batch: Callable[[], None]
    price_seen: bool = False

    def __post_init__(self) -> None:
        self._ungraded: dict[Request, Result] = {}
        self._to_grade: list[Request] = []
        self._ungradable: dict[Request, Failure] = {}
        self.attempts = Attempts(
            self.runner, self.billing.ledger, self._take, self._admit, self._finish_wave
        )

    def run(self, slots: Sequence[Slot], ungraded: Mapping[Slot, Result] | None = None) -> None:
        """`ungraded` holds outputs that were paid for earlier and only need their score."""
        for slot, result in (ungraded or {}).items():
            self._queue(*slot, result, result.details["output"])
        self._finish_wave()
        self.attempts.run([self._request(*slot) for slot in slots])

    @property
    def failures(self) -> dict[Request, Failure]:
        return self.attempts.failures | self._ungradable

    @property
    def crashes(self) -> dict[Request, Failure]:
        return {r: f for r, f in self.attempts.failures.items() if f.kind == "crash"}

    def score_crashes(self) -> None:
        """A harness that crashes has failed the task. Call only if the runner is known to work."""
        for request, crash in self.crashes.items():
            trial = self._trial(request, Answer(score=0, feedback=crash.message))
            self.billing.book("agent", Spend(), Result(self.key, replace(trial, crashed=True), {}))
            del self.attempts.failures[request]
            self.progress.warn(f"Scored 0 on {request}: {shorten(crash.message, 300)}")

    def _request(self, task: Task, trial: int, **extra: Any) -> Request:
        # The seed ignores the harness, so that two harnesses meet the same luck where they can.
        seed = derive_seed(self.seed, task.key, trial)
        record = task.public if self.grader and not extra else task.record
        if "id" not in record and "id" in map(str.lower, record):
            record = {**record, "id": task.id}
        return Request(task, trial, {"seed": seed, "task": record, **extra})

    def _admit(self, wanted: int) -> int:
        return self.billing.ledger.admit_rollouts(wanted, price_seen=self.price_seen)

    def _take(self, request: Request, outcome: Answer | Failure) -> None:
        usd = self.billing.usd_per_rollout if outcome.usd is None else outcome.usd
        spend = Spend.of(usd, rollouts=1, tokens=outcome.tokens)
        if isinstance(outcome, Failure):
            if outcome.was_run:
                self.billing.book("agent", spend)
            return
        details = {} if outcome.trace is None else {"trace": outcome.trace}
        # A redacted output would be graded wrongly, so one that needs redacting is not saved.
        if self.grader and redact_json(outcome.output) == outcome.output:
            details["output"] = outcome.output
        result = Result(self.key, self._trial(request, outcome), details)
        self.billing.book("agent", spend, result)
        self.price_seen |= usd is not None
        if self.grader:
            self._queue(request.task, request.trial, result, outcome.output)
        self.progress.advance()
        self.progress.show_spend(self.billing.ledger.spent)

    def _queue(self, task: Task, trial: int, result: Result, output: Any) -> None:
        request = self._request(task, trial, output=output)
        self._ungraded[request] = result
        self._to_grade.append(request)

    def _finish_wave(self) -> None:
        if self.grader and self._to_grade:
            grading = Attempts(self.grader, self.billing.ledger, self._take_grade)
            requests, self._to_grade = self._to_grade, []
            grading.run(requests)
            self._ungradable |= grading.failures
        if self.attempts.answered:
            self.score_crashes()
        self.end_batch()
        if self.attempts.answered and not self.price_seen:
            self.billing.refuse_unpriced()

    def _take_grade(self, request: Request, outcome: Answer | Failure) -> None:
        spend = Spend.of(outcome.usd or 0, tokens=outcome.tokens)
        if isinstance(outcome, Failure):
            if outcome.usd:
                self.billing.book("grader", spend)
            return
        ungraded = self._ungraded.pop(request).trial
        feedback = "\n".join(filter(None, (outcome.feedback, ungraded.feedback)))
        trial = replace(
            ungraded,
            score=outcome.score,
            feedback=shorten(feedback, _FEEDBACK_CHARACTERS),
            metrics={**ungraded.metrics, **outcome.metrics},
        )
        self.billing.book("grader", spend, Result(self.key, trial, {}))

    def _trial(self, request: Request, answer: Answer) -> Trial:
        return Trial(
            request.task.key,
            request.trial,
            answer.score,
            int(time.time()),
            answer.tokens,
            answer.usd,
            shorten(answer.feedback, _FEEDBACK_CHARACTERS),
            answer.metrics,
        )
