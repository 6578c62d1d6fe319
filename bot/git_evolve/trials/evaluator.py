"""Measuring a harness: stored trials first, rollouts only for what is missing."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from git_evolve.config.programs import Runner
from git_evolve.errors import OutageError
from git_evolve.progress import Progress
from git_evolve.project.base import Project
from git_evolve.records import Harness, Measurement, Step, Task, Trial, Verdict, shorten
from git_evolve.rules.acceptance.limits import too_many_missing
from git_evolve.rules.stats.basis import Basis
from git_evolve.store.git.workspace import Workspace
from git_evolve.store.journal.results import Result, Results, measurement_key
from git_evolve.trials.backends.backend import RunnerBackend
from git_evolve.trials.backends.choice import runner_backend
from git_evolve.trials.backends.provisions import SetupError
from git_evolve.trials.batches import Pool, Workers
from git_evolve.trials.grading import open_grader
from git_evolve.trials.protocol import Wanted
from git_evolve.trials.rollouts import Billing, Rollouts, Slot
from git_evolve.trials.runners import tool_for


@dataclass(frozen=True)
class Evaluator:
    """Opens harnesses for measuring, with the runner, budget and stored trials that they share."""

    project: Project
    workspace: Workspace
    runner: Runner
    setup_key: str
    results: Results
    end_batch: Callable[[], None]
    billing: Billing
    progress: Progress
    seed: int
    max_missing: float

    @cached_property
    def backend(self) -> RunnerBackend:
        return runner_backend(self.project, self.workspace, self.progress)

    @contextmanager
    def open(
        self,
        commit: str,
        name: str,
        *,
        candidate: int | None = None,
        branch: str | None = None,
        step: Step | None = None,
    ) -> Iterator["MeasuredHarness"]:
        with ExitStack() as stack:
            billing = replace(self.billing, candidate=candidate, step=step)
            yield MeasuredHarness(
                self, self.project.harness_at(commit), name, billing, branch, stack
            )

    def history(self, commit: str) -> dict[str, list[Trial]]:
        return self.results.history(
            measurement_key(self.project.harness_at(commit), self.setup_key)
        )


@dataclass
class MeasuredHarness:
    """Gives one harness's trials, and runs only those that are not stored yet.

    A harness under measurement. Its worktree is made when the first rollout needs it.
    """

    evaluator: Evaluator
    harness: Harness
    name: str
    billing: Billing
    branch: str | None
    stack: ExitStack
    has_crashed: bool = False

    @cached_property
    def key(self) -> str:
        return measurement_key(self.harness, self.evaluator.setup_key)

    @property
    def _trials(self) -> dict[tuple[str, int], Trial]:
        return self.evaluator.results.trials(self.key)

    @property
    def _answers(self) -> list[Trial]:
        return [trial for trial in self._trials.values() if not trial.crashed]

    def stored(self, tasks: Sequence[Task], numbers: range) -> Measurement:
        trials = self._trials
        found = {
            task.key: [
                t for n in numbers if (t := trials.get((task.key, n))) and t.score is not None
            ]
            for task in tasks
        }
        return Measurement(tasks, len(numbers), found)

    def history(self, below: float = math.inf) -> dict[str, list[Trial]]:
        return self.evaluator.results.history(self.key, below)

    def spend_on(self, step: Step) -> Self:
        self.billing = replace(self.billing, step=step)
        return self

    def details(self, trial: Trial) -> dict[str, Any]:
        return self.evaluator.results.details(self.key, trial)

    def next_trial(self, tasks: Sequence[Task]) -> int:
        """The lowest trial number above all that these tasks have used."""
        keys = {task.key for task in tasks}
        return max((number + 1 for task, number in self._trials if task in keys), default=0)

    def measure(self, tasks: Sequence[Task], numbers: range) -> Measurement:
        """If too many trials are still missing after the retries, tries once more."""
        problem = ""
        for second_try in (False, True):
            measurement = self.stored(tasks, numbers)
            if not measurement.missing or (second_try and self.is_enough(measurement)):
                break
            try:
                rollouts = self._fill([(task, number) for number in numbers for task in tasks])
            except SetupError as error:
                problem = f"lacking, since {error}"
                continue
            self.has_crashed = bool(rollouts.crashes)
            if rollouts.crashes and self.is_working():
                rollouts.score_crashes()
            problem = next((f"{r}: {f.message}" for r, f in rollouts.failures.items()), "")
            if not any(failure.kind == "error" for failure in rollouts.failures.values()):
                break
        return replace(self.stored(tasks, numbers), problem=problem)

    def is_enough(self, measurement: Measurement) -> bool:
        return not too_many_missing(measurement, self.evaluator.max_missing)

    def require(self, tasks: Sequence[Task], numbers: range) -> Measurement:
        """Measure a harness that is trusted to work, so that a failure is an outage."""
        measurement = self.measure(tasks, numbers)
        if not self.is_enough(measurement):
            raise outage(self.name, measurement)
        return measurement

    def is_working(self) -> bool:
        """Whether a task that was answered before is answered again. Costs one rollout.

        This tells a broken harness from a broken provider, key or machine.
        """
        answered = {trial.task for trial in self._answers if trial.score is not None}
        task = next((t for t in self.evaluator.project.suite.judged if t.key in answered), None)
        if task is None:
            return False
        number = self.next_trial([task])
        self._fill([(task, number)])
        trial = self._trials.get((task.key, number))
        return trial is not None and trial.score is not None

    def _fill(self, wanted: Sequence[Slot]) -> Rollouts:
        slots: list[Slot] = []
        ungraded: dict[Slot, Result] = {}
        for task, number in wanted:
            trial = self._trials.get((task.key, number))
            if trial and trial.score is not None:
                continue
            if trial and "output" in (details := self.details(trial)):
                ungraded[task, number] = Result(self.key, trial, details)
            else:
                slots.append((task, number))
        price_seen = any(trial.usd is not None for trial in self._answers)
        if self._answers and not price_seen:
            self.billing.refuse_unpriced()
        evaluator = self.evaluator
        evaluator.progress.doing(f"measuring {self.name}", len(slots))
        rollouts = Rollouts(
            self.key,
            self.pool,
            self._grader,
            self.billing,
            evaluator.progress,
            evaluator.seed,
            evaluator.end_batch,
            price_seen,
        )
        rollouts.run(slots, ungraded)
        return rollouts

    @cached_property
    def pool(self) -> Pool:
        evaluator, runner = self.evaluator, self.evaluator.runner
        is_graded = evaluator.project.config.grader is not None
        tool = tool_for(runner, is_graded=is_graded)
        overlay = evaluator.project.overlay(self.harness.commit)
        opened = evaluator.backend.open("runner", runner, tool.command, overlay, self.branch)
        wanted: Wanted = "output" if is_graded else "score"
        return Pool(self.stack.enter_context(opened), tool, runner, wanted, evaluator.progress.warn)

    @cached_property
    def _grader(self) -> Workers | None:
        project, workspace = self.evaluator.project, self.evaluator.workspace
        return self.stack.enter_context(
            open_grader(project, workspace, self.evaluator.progress.warn)
        )


def cite(
    verdict: Verdict,
    basis: Basis,
    base: MeasuredHarness,
    candidate: MeasuredHarness,
    **limits: float,
) -> Verdict:
    """The verdict, with a pointer to the trials that its figures came from."""
    if verdict.comparison is None:
        return verdict
    name = base.evaluator.results.cite(
        replace(basis, keys=(base.key, candidate.key), limits=limits)
    )
    return replace(verdict, comparison=replace(verdict.comparison, basis=name))


class UnmeasurableError(Exception):
    """The candidate cannot be measured, although its parent can."""

    @property
    def verdict(self) -> Verdict:
        return Verdict("invalid", shorten(" ".join(str(self).split()), 400), "unmeasured")


def blame(parent: MeasuredHarness, what: str, measurement: Measurement) -> Exception:
    """The fault is the candidate's only if its parent still runs."""
    if not parent.is_working():
        return outage("the candidate or its parent", measurement)
    cause = measurement.problem or next((t.feedback for t in measurement.all_trials), "")
    return UnmeasurableError(f"{what}: {cause}")


def outage(name: str, measurement: Measurement) -> OutageError:
    return OutageError(
        f"Could not measure {name}: {measurement.missing} of {measurement.expected} trials have "
        f"no result. The first is {measurement.problem}\n"
        "Nothing was scored 0 for this. Fix the cause, then run the same command to resume. "
        "The runner sees only the variables listed under `runner.env`."
    )
