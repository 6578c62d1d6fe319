"""The mixes that are under way, each in its own worktree."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field

from git_evolve.evals.backends.provisions import SetupError
from git_evolve.evals.evaluator import Evaluator, MeasuredHarness
from git_evolve.records import Measurement, Task
from git_evolve.search.mixing.sets import Mix
from git_evolve.store.state import publishing
from git_evolve.store.state.candidate import Candidate
from git_evolve.store.state.run_log import RunLog


@dataclass(eq=False)
class MixRun:
    """One mix on a few tasks."""

    mix: Mix
    tasks: Sequence[Task]
    trial: int
    harness: MeasuredHarness
    closing: ExitStack

    @property
    def numbers(self) -> range:
        return range(self.trial, self.trial + 1)

    @property
    def is_over(self) -> bool:
        return not self.harness.is_waiting

    @property
    def stored(self) -> Measurement:
        return self.harness.stored(self.tasks, self.numbers)


@dataclass
class Running:
    """Starts mixes without waiting for them, and clears away those that are done."""

    log: RunLog
    evaluator: Evaluator
    runs: list[MixRun] = field(default_factory=list)
    tried: set[int] = field(default_factory=set)
    """The candidates that have been in a mix which answered, or which has been looked into."""

    def start(
        self, mix: Mix, commit: str, tasks: Sequence[Task], trial: int, own: Candidate | None = None
    ) -> None:
        """`own` is the candidate whose commit it is. Others take turns to be charged for a mix."""
        spend, closing = self.log.state.candidate_spend, ExitStack()
        payer = (
            own.number if own else min(sorted(mix), key=lambda n: spend[n].rollouts, default=None)
        )
        opened = self.evaluator.open(
            commit,
            f"candidate {own.number}" if own else "a mix of candidates",
            candidate=payer,
            branch=publishing.branch_of(self.log.name, own) if own else None,
            step="mix",
        )
        run = MixRun(mix, tasks, trial, closing.enter_context(opened), closing)
        self.runs.append(run)
        with suppress(SetupError):  # `finish` will meet it again, and say why
            run.harness.queue(tasks, run.numbers)

    def clear(self) -> None:
        """Close those that have all their trials. It never waits."""
        for run in list(self.runs):
            self.tried.update(run.mix if run.stored.all_trials else ())
            if run.is_over and not run.stored.missing and not run.harness.has_processes:
                self.runs.remove(run)
                run.closing.close()

    def finish(self, run: MixRun) -> Measurement:
        """Has the trials that are missing tried again, or scored if they crashed."""
        self.runs.remove(run)
        self.tried.update(run.mix)
        with run.closing:
            return run.harness.measure(run.tasks, run.numbers)

    @contextmanager
    def closing(self) -> Iterator[None]:
        with ExitStack() as stack:
            try:
                yield
            finally:
                for run in self.runs:
                    stack.push(run.closing)
                self.runs.clear()
