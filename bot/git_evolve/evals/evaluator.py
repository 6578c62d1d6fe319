"""Measuring a harness: stored trials first, rollouts only for what is missing."""

import math
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol, Self

from git_evolve.config.programs import Runner
from git_evolve.evals.backends.backend import RunnerBackend
from git_evolve.evals.backends.choice import runner_backend
from git_evolve.evals.backends.provisions import SetupError
from git_evolve.evals.conditions.present import Present
from git_evolve.evals.conditions.watching import Loads
from git_evolve.evals.grading import open_grader, revision_of
from git_evolve.evals.missing import outage
from git_evolve.evals.outages.checking import ZeroCheck
from git_evolve.evals.outages.split_pairs import SplitPair, begun_anew
from git_evolve.evals.own_files import OwnFiles
from git_evolve.evals.protocol import Failure, Request, Wanted
from git_evolve.evals.regrading import regrade
from git_evolve.evals.reuse import report_reuse
from git_evolve.evals.rollouts import Billing, Planned, Rollouts, Slot
from git_evolve.evals.runners import tool_for
from git_evolve.evals.scheduling.jobs import Job, Order, Recipe
from git_evolve.evals.scheduling.scheduler import Scheduler
from git_evolve.evals.shared import share_trials
from git_evolve.events.search import PairsSplit
from git_evolve.progress import Progress
from git_evolve.project.base import Project
from git_evolve.records import Harness, Measurement, Step, Task, Trial, digest
from git_evolve.stats.limits import too_many_missing
from git_evolve.store.git.workspace import Workspace
from git_evolve.store.journal.results import Result, Results, key_suffix, measurement_key


class TrialLog(Protocol):
    """What the evaluator needs of a run's journal."""

    @property
    def results(self) -> Results: ...

    @property
    def split_pairs(self) -> Collection[tuple[str, str, str, int]]:
        """The measurement keys of the two sides, the task's key and the trial's number."""

    def record(self, *new: PairsSplit) -> None: ...

    def checkpoint(self) -> None: ...


@dataclass(frozen=True)
class Evaluator:
    """Opens harnesses for measuring, with the runner, budget and stored trials that they share."""

    project: Project
    workspace: Workspace
    runner: Runner
    setup_key: str
    log: TrialLog
    billing: Billing
    progress: Progress
    seed: int
    max_missing: float
    other_tasks: Sequence[Task] = ()
    """Those that it is to run, if they are not the project's own."""
    logs_denials: bool = False
    """Also tell of the files that the sandbox refuses to a runner which goes on without them."""
    _unreported: dict[str, set[tuple[str, int]]] = field(default_factory=dict)
    """By measurement key, the trials of earlier commands whose reuse has not been told."""

    @cached_property
    def backend(self) -> RunnerBackend:
        tick, logs = self.billing.ledger.tick, self.logs_denials
        return runner_backend(self.project, self.workspace, self.progress, tick, logs_denials=logs)

    @cached_property
    def present(self) -> Present:
        return Present(self.project, self.runner, self.progress)

    @cached_property
    def scheduler(self) -> Scheduler:
        grader, ledger = self.project.config.grader, self.billing.ledger
        return Scheduler(self.runner, grader, ledger, self.progress, self.log.checkpoint)

    @cached_property
    def zero_check(self) -> ZeroCheck:
        return ZeroCheck(
            self.results,
            self._tasks,
            len(self.project.suite.evolve),
            lambda: self.scheduler.abort(),
        )

    @cached_property
    def own_files(self) -> OwnFiles:
        return OwnFiles(self.project, self.runner, self.progress.warn)

    @property
    def results(self) -> Results:
        return self.log.results

    @cached_property
    def _tasks(self) -> list[Task]:
        return [*self.project.suite.all, *self.other_tasks]

    def key_of(self, harness: Harness) -> str:
        return self.regraded(measurement_key(harness, self.setup_key))

    def regraded(self, key: str) -> str:
        """From here on, the trials under this measurement key have today's grader's scores."""
        if key not in self._unreported:
            regrade(self.results, key, self.project.config.grader, self._tasks, self.progress.warn)
            self._unreported[key] = set(self.results.trials(key))
        return key

    def is_split(self, keys: tuple[str, str], slot: Slot) -> bool:
        """Whether an outage fell between the two trials of this pair, and they still stand."""
        pair = (*keys, slot[0].key, slot[1])
        return pair in self.log.split_pairs and pair not in self._begun_anew

    @cached_property
    def _begun_anew(self) -> set[SplitPair]:
        return begun_anew(self.log.split_pairs, self.results)

    def corrections(self, tasks: Collection[str]) -> list[int]:
        """Names what has made earlier scores on the tasks with these keys unfit to compare with."""
        own = key_suffix(self.project.repo.config_file)
        voids = (v for v in self.results.voids if v.cause == "person" and v.suffix == own)
        found = [void.at for void in voids if not void.tasks or set(void.tasks) & set(tasks)]
        return list(filter(None, [revision_of(self.project.config.grader), *found]))

    @contextmanager
    def open(
        self,
        commit: str,
        name: str,
        *,
        candidate: int | None = None,
        branch: str | None = None,
        step: Step | None = None,
        is_shared: bool = False,
    ) -> Iterator["MeasuredHarness"]:
        """With `is_shared`, a trial that another command is running is waited for, not repeated."""
        with ExitStack() as stack:
            billing = replace(self.billing, candidate=candidate, step=step)
            measured = MeasuredHarness(
                self, self.project.harness_at(commit), name, billing, branch, stack, is_shared
            )
            self.zero_check.open.append(measured)
            stack.callback(self._close, measured)
            try:
                yield measured
            except BaseException:
                self.zero_check.cut_short(measured)
                raise

    def _close(self, measured: "MeasuredHarness") -> None:
        self.zero_check.open.remove(measured)
        earlier = self._unreported.get(measured.key, set())
        if reused := [trial for slot, trial in measured.read.items() if slot in earlier]:
            earlier.difference_update(measured.read)
            report_reuse(measured.name, reused, self.progress)

    def history(self, commit: str) -> dict[str, list[Trial]]:
        return self.results.history(self.key_of(self.project.harness_at(commit)))


@dataclass(eq=False)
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
    is_shared: bool
    has_crashed: bool = False
    read: dict[tuple[str, int], Trial] = field(default_factory=dict)
    """The scored trials that have been asked of it, by task key and number."""
    _ahead: dict[Slot, Planned] = field(default_factory=dict)
    """Queued, and not yet waited for."""

    @cached_property
    def key(self) -> str:
        return self.evaluator.key_of(self.harness)

    @property
    def _trials(self) -> dict[tuple[str, int], Trial]:
        return self.evaluator.results.trials(self.key)

    @property
    def _answers(self) -> list[Trial]:
        return [trial for trial in self._trials.values() if not trial.crashed]

    def trial(self, task: Task, number: int) -> Trial | None:
        """If it has its score."""
        trial = self._trials.get((task.key, number))
        if trial is None or trial.score is None:
            return None
        self.read[task.key, number] = trial
        return trial

    def stored(self, tasks: Sequence[Task], numbers: range) -> Measurement:
        found = {task.key: [t for n in numbers if (t := self.trial(task, n))] for task in tasks}
        return Measurement(tasks, len(numbers), found)

    def history(self, below: float = math.inf) -> dict[str, list[Trial]]:
        return self.evaluator.results.history(self.key, below)

    def spend_on(self, step: Step) -> Self:
        self.billing = replace(self.billing, step=step)
        return self

    def apart(self) -> Self:
        """Its trials get a key of their own, where no gate looks. Call it before any is read."""
        self.harness = replace(self.harness, key=digest(self.harness.key, "apart"))
        return self

    def details(self, trial: Trial) -> dict[str, Any]:
        return self.evaluator.results.details(self.key, trial)

    def next_trial(self, tasks: Sequence[Task]) -> int:
        """The lowest trial number above all that these tasks have used."""
        keys = {task.key for task in tasks}
        return max((number + 1 for task, number in self._trials if task in keys), default=0)

    def measure(
        self, tasks: Sequence[Task], numbers: range, smoke: Sequence[Task] = ()
    ) -> Measurement:
        """Wait for these trials. If too many are still missing after the retries, try once more.

        The first trials of the `smoke` tasks go first, and the rest only if one of them works.
        """
        problem = ""
        for second_try in (False, True):
            if second_try and self.is_enough(self.stored(tasks, numbers)):
                break
            try:
                self.queue(tasks, numbers, smoke)
                failed = self._await([(task, number) for number in numbers for task in tasks])
            except SetupError as error:
                problem = f"lacking, since {error}"
                continue
            problem = next((f"{request}: {each.message}" for request, each in failed.items()), "")
            # A rate limit has been waited out for long enough already.
            if not any(each.kind == "error" and not each.is_rate_limit for each in failed.values()):
                break
        return replace(self.stored(tasks, numbers), problem=problem)

    def queue(self, tasks: Sequence[Task], numbers: range, smoke: Sequence[Task] = ()) -> None:
        """Have these trials start as slots come free. `measure` then waits for them."""
        first = [(task, numbers.start) for task in smoke]
        slots = [(task, number) for number in numbers for task in tasks]
        if self.billing.ledger.caps_dollars:
            # Then the first prices are a fair sample, even if the cheap tasks are listed first.
            slots.sort(key=lambda slot: (slot[1], slot[0].key))
        if not (lacking := self.lacking([*first, *slots])):
            return
        self.billing.ledger.require_rollouts(len(lacking), "the rest of this evaluation")
        jobs = self.plan(lacking)
        if not self._answers:
            next(iter(jobs.values())).order.smoke = {jobs[slot] for slot in first if slot in jobs}
        self.evaluator.progress.doing(f"measuring {self.name}")
        for job in jobs.values():
            self.evaluator.scheduler.runner.queue.add(job)

    def lacking(self, slots: Iterable[Slot]) -> list[Slot]:
        """Those that need a rollout. One that only needs its grade is sent to the grader."""
        lacking = []
        for slot in dict.fromkeys(slots):
            trial = self._trials.get((slot[0].key, slot[1]))
            if slot in self._ahead or (trial and trial.score is not None):
                continue
            if not (trial and "output" in (details := self.details(trial))):
                lacking.append(slot)
            elif planned := self._rollouts.regrade(
                slot, Result(self.key, trial, details), self.billing
            ):
                self._ahead[slot] = planned
        return lacking

    def prepare(self) -> None:
        """Make the checkout and set it up, which `plan` would otherwise do."""
        _ = self._rollouts

    def plan(self, slots: Sequence[Slot]) -> dict[Slot, Job]:
        """Jobs for trials that are `lacking`, which the caller puts into the scheduler's queue."""
        if not slots:
            return {}
        order = Order(self._rollouts)
        self._ahead |= {slot: self._rollouts.plan(order, slot, self.billing) for slot in slots}
        return dict(zip(slots, order.jobs, strict=True))

    @property
    def is_waiting(self) -> bool:
        """Whether any trial that has been queued is still to finish."""
        return not all(planned.job.is_done for planned in self._ahead.values())

    @property
    def has_processes(self) -> bool:
        return bool(self._ahead) and self.evaluator.scheduler.is_serving(self._rollouts.clients)

    def _await(self, slots: Sequence[Slot]) -> dict[Request, Failure]:
        """Returns why each that has no score has none."""
        if not (awaited := [self._ahead.pop(slot) for slot in slots if slot in self._ahead]):
            return {}
        unfinished = deque(awaited)

        def is_done() -> bool:
            while unfinished and unfinished[0].job.is_done:
                unfinished.popleft()
            return not unfinished

        zeros, files = self.evaluator.zero_check, self.evaluator.own_files
        self.evaluator.scheduler.wait(lambda: is_done() or zeros.has_collapse or files.is_refuted)
        if zeros.has_collapse:
            zeros.check(self)
        if files.is_refuted:
            self.evaluator.scheduler.abort()
            zeros.has_voided = True
            files.refuse(self.evaluator.results)
        crashed = [planned for planned in awaited if planned.has_crashed]
        self.has_crashed = bool(crashed)
        fault = next((p.job.order.fault for p in awaited if p.job.order.fault), None)
        if crashed and (
            len(self._rollouts.prices) > max(p.answers_before for p in crashed)
            or (not fault and self.is_working())
        ):
            for planned in crashed:
                self._rollouts.score_crash(planned)
        zeros.check(self)
        if fault:
            raise fault
        self.billing.require_price(self._rollouts.prices)
        self._require_cost()
        failed = {p.job.request: p.job.failure for p in awaited if p.job.failure}
        return dict(
            sorted(failed.items(), key=lambda item: item[1].kind in ("suspect", "bystander"))
        )

    def _require_cost(self) -> None:
        """Or an edit would pay for nothing. A runner need not report tokens, the default."""
        project = self.evaluator.project
        cost = project.config.cost
        project.checks.check_seconds(self._answers)
        if (
            cost != "tokens"
            and (answers := self._answers)
            and all(trial.cost(cost) is None for trial in answers)
        ):
            problem = f"the runner reports no `{cost}`. Add it to its results, or remove this key."
            raise project.document.error(("cost",), problem)

    def _keep_unawaited(self) -> None:
        """Trials that ran past a decision are stored, and so is a crash among them."""
        for planned in () if self.evaluator.zero_check.has_voided else self._ahead.values():
            if planned.has_crashed and len(self._rollouts.prices) > planned.answers_before:
                self._rollouts.score_crash(planned)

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
        return task is not None and self.probe(task) is not None

    def probe(self, task: Task) -> Trial | None:
        """One more trial of this task, if it gets a score."""
        number = self.next_trial([task])
        number = max([number, *(ahead + 1 for each, ahead in self._ahead if each == task)])
        self.queue([task], range(number, number + 1))
        probe = self._ahead.pop((task, number))
        self.evaluator.scheduler.wait(lambda: probe.job.is_done)
        if probe.job.order.fault:
            raise probe.job.order.fault
        return self.trial(task, number)

    @cached_property
    def recipe(self) -> Recipe:
        """Makes the harness's checkout, and sets it up."""
        evaluator, runner = self.evaluator, self.evaluator.runner
        is_graded = evaluator.project.config.grader is not None
        tool = tool_for(runner, is_graded=is_graded)
        overlay = evaluator.project.overlay(self.harness.commit)
        opened = evaluator.backend.open("runner", runner, tool.command, overlay, self.branch)
        wanted: Wanted = "output" if is_graded else "score"
        launch, warn = self.stack.enter_context(opened), evaluator.progress.warn
        is_timed = evaluator.project.config.cost == "seconds" and runner.kind in (
            "jsonl",
            "per_task",
        )
        return Recipe(launch, tool, wanted, warn, runner.holds_tasks, is_timed)

    @cached_property
    def _rollouts(self) -> Rollouts:
        evaluator, ledger, enter = self.evaluator, self.billing.ledger, self.stack.enter_context
        project, progress = evaluator.project, evaluator.progress
        prices = [self.billing.usd_per_rollout if t.usd is None else t.usd for t in self._answers]
        self.billing.require_price(prices)
        evaluator.zero_check.watch.recall(self.key, self._trials.values())
        grader, launches = project.config.grader, [self.recipe.launch]
        grading = enter(open_grader(project, evaluator.workspace, progress.warn, ledger.tick))
        if grading and grader and grader.command:
            launches.append(grading.launch)
        evaluator.present.require_same_copies()
        loads = Loads(evaluator.present, evaluator.setup_key, evaluator.results, launches)
        self.stack.callback(loads.finish)
        rollouts = Rollouts(
            self.key,
            self.recipe,
            grader,
            grading,
            evaluator.scheduler,
            ledger,
            progress,
            evaluator.seed,
            prices,
            evaluator.results,
            evaluator.zero_check.watch,
            evaluator.own_files,
            enter(share_trials(project.repo, self.key)) if self.is_shared else None,
            loads,
        )
        self.stack.callback(self._keep_unawaited)
        enter(evaluator.scheduler.serving(rollouts.clients))
        return rollouts
