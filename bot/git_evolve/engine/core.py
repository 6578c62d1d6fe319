"""The engine, and what it asks of a method.

A method decides what is worth doing, from the journal and the run's whole budget. It does not know
where one command ends and the next begins: a command's own limits only make the engine pause.
"""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass

from git_evolve import events
from git_evolve.budget.ledger import period_start
from git_evolve.concurrency import Tasks
from git_evolve.config.policy import Policy
from git_evolve.engine.drafting import Drafter
from git_evolve.engine.judging import Comparer, Judge
from git_evolve.errors import BudgetSpentError, ConfigError
from git_evolve.evals.evaluator import Evaluator
from git_evolve.evals.harness import MeasuredHarness, open_harness
from git_evolve.project.base import Project
from git_evolve.records import COST_NOUNS, Step, Task, counted, digest
from git_evolve.store.state import publishing
from git_evolve.store.state.candidate import Candidate
from git_evolve.store.state.run_log import RunLog
from git_evolve.store.state.run_state import RunState

_NO_CAPS: dict[str, events.StopCause | None] = {
    "round limit": None,
    "planned rounds": None,
    "no ideas": "no_ideas",
    "no drafts": "no_drafts",
}
"""The reasons to stop that are no cap of the budget, and so need no advice about it."""
_MOVE_REFS = events.Judged | events.Reapplied | events.RoundClosed | events.ProofClosed


class NothingFailsError(Exception):
    """Every task passes before any edit is made, so there is nothing to search for."""


@dataclass(frozen=True)
class Forecast:
    """What `check` tells of a run before it starts. The first three are in rollouts."""

    baseline: int
    per_candidate: int
    proof: int
    smallest_gain: float
    """At most; it is less if the agent varies less than a coin."""


@dataclass
class Method(ABC):
    """A way to search for a better harness. `methods.method_for` builds the one of a policy."""

    project: Project
    policy: Policy

    @abstractmethod
    async def search(self, engine: "Engine", drafter: Drafter) -> str:
        """Go on from wherever the journal ends. It returns only when the proposer has no ideas."""

    @property
    @abstractmethod
    def comparer(self) -> Comparer:
        """How it compares two harnesses outside its search, as for `review`."""

    @property
    @abstractmethod
    def scored(self) -> tuple[Sequence[Task], int]:
        """The tasks that its scores are of, and how many trials each of them gets."""

    @abstractmethod
    def forecast(self, price: float | None) -> Forecast:
        """`price` is that of a rollout in dollars, if it is known."""

    def tasks_to_search(self, state: RunState) -> Sequence[Task]:
        """The tasks that may shape the edits: proposers may see those that are evolve tasks."""
        return self.project.suite.evolve

    def unseen(self, state: RunState) -> Sequence[Task] | None:
        """The only tasks whose trials may move the branch, or None if any may."""
        return None

    def suite_name(self, evaluator: Evaluator) -> str:
        """Names the tasks, runner and grader. Scores compare only within one suite."""
        tasks, trials = self.scored
        keys = sorted({task.key for task in (*self.project.suite.evolve, *tasks)})
        return digest(evaluator.setup_key, keys, trials, *evaluator.corrections(keys))

    @property
    def judge(self) -> Judge:
        return Judge(self.policy, self.project, self.comparer)


@dataclass
class Engine:
    """Measures, journals and publishes for a method. Its `Drafter` gets the drafts."""

    log: RunLog
    evaluator: Evaluator
    policy: Policy
    suite: str = ""
    """As `Method.suite_name` gives it."""
    rounds: int | None = None
    """After how many more rounds this command pauses, if it was given `--rounds`."""

    def __post_init__(self) -> None:
        self.state, self.project = self.log.state, self.evaluator.project
        self.ledger, self.progress = self.evaluator.ledger, self.evaluator.progress
        self._first_round = self.state.round

    async def run(self, method: Method, drafter: Drafter) -> None:
        cause: events.StopCause | None = None
        try:
            if self.rounds == 0 and (end := self.end_of_rounds()):
                raise end
            reason, cause = await method.search(self, drafter), "no_ideas"
        except NothingFailsError:
            saving = f"to save {COST_NOUNS[self.policy.gate.cost]}"
            reason = f"{events.Stopped.ALL_PASS}; add harder ones, or pass `--rounds N` {saving}"
            cause = "all_pass"
        except BudgetSpentError as spent:
            if spent.cap in _NO_CAPS:
                reason, cause = str(spent), _NO_CAPS[spent.cap]
            elif spent.is_pause:
                reason = f"{spent}; the next run goes on"
            else:
                reason, cause = f"{spent}; raise it to go on", "budget"
        if (reason, cause) != (self.state.stopped, self.state.stop_cause):
            self.record(events.Stopped(reason, cause))

    def record(self, *new: events.Event) -> None:
        """Journal these events together. The branches and notes then follow from the journal."""
        if any(isinstance(event, _MOVE_REFS) for event in new):
            is_offered = any(isinstance(e, events.Reapplied | events.ProofClosed) for e in new)
            publishing.record(self.log, new, is_new=is_offered)
        elif new:
            self.log.record(*new)

    def open(
        self, commit: str, name: str, step: Step | None = None, payer: int | None = None
    ) -> AbstractAsyncContextManager[MeasuredHarness]:
        """A harness to measure. Its rollouts are booked under `step` and the candidate `payer`."""
        return open_harness(self.evaluator, commit, name, candidate=payer, step=step)

    def open_candidate(
        self, candidate: Candidate, step: Step | None = None
    ) -> AbstractAsyncContextManager[MeasuredHarness]:
        """A candidate's own harness, whose worktree has its branch checked out."""
        number, branch = candidate.number, publishing.branch_of(self.state.name, candidate)
        commit, name = str(candidate.commit), f"candidate {number}"
        return open_harness(
            self.evaluator, commit, name, candidate=number, step=step, branch=branch
        )

    async def wait(self, tasks: Tasks) -> None:
        """Wait until one of these tasks has ended, or a slot may have come free."""
        change = self.evaluator.next_change()
        await asyncio.wait([change, *tasks.running], return_when=asyncio.FIRST_COMPLETED)
        tasks.collect()

    def end_of_rounds(self, opening: int = 0) -> BudgetSpentError | None:
        """Why no further round may open, if none may. `opening` rounds are not yet journalled."""
        since, planned = period_start(self.ledger.budget), self.policy.rounds
        played = opening + sum(at >= since for at in self.state.closed_at)
        is_over = planned is not None and played >= planned
        if self.rounds is None and planned and is_over:
            reason = f"played the policy's {counted(planned, 'round')}; `--rounds N` plays more"
            return BudgetSpentError("planned rounds", reason)
        if self.rounds is None or self.state.round + opening - self._first_round < self.rounds:
            return None
        reason = f"played the {counted(self.rounds, 'round')} asked for"
        return BudgetSpentError("planned rounds" if is_over else "round limit", reason)

    async def require_start(
        self, incumbent: MeasuredHarness, tasks: Sequence[Task], trials: range, beyond: int
    ) -> None:
        """A baseline is worth paying for only if the `beyond` rollouts of a candidate can follow.

        The baseline is these `trials` of these `tasks`, and is due once for each suite.
        """
        is_new = all(opened.suite != self.suite for opened in self.state.rounds)

        def require() -> None:
            missing = incumbent.stored(tasks, trials).missing if is_new else 0
            purpose = "the baseline with one candidate" if missing else "the next candidate"
            self.ledger.require_rollouts(missing + beyond, purpose)

        try:
            require()
            if is_new and self.ledger.budget.usd is not None:
                await incumbent.measure(tasks[:1], range(1))  # to learn the price
                require()
        except BudgetSpentError as spent:
            if self.state.rounds or spent.is_pause:
                raise
            raise ConfigError(
                f"evolve.yaml: budget: too small to start: {spent}. Raise it."
            ) from None

    async def is_perfect(self, start: MeasuredHarness, tasks: Sequence[Task]) -> bool:
        """Whether a run whose first trials have all passed has nothing to look for in `tasks`.

        A user who asks for rounds all the same may be after a saving, or other tasks' failures.
        So is one who measures a coding agent, which often passes every task.
        """
        if self.state.candidates:
            return False
        measured = await start.measure(tasks, range(1))
        has_cost = measured.cost(self.policy.gate.cost) is not None
        wants_a_saving = self.rounds is not None or self.project.config.runner.agent
        if measured.score == 1 and wants_a_saving and (has_cost or tasks[0].split == "dev"):
            self.progress.warn(f"As {events.Stopped.ALL_PASS}, no edit can raise the score.")
            return False
        return measured.score == 1
