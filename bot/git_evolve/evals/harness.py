"""Measuring one harness: stored trials first, and rollouts only for what is missing."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from typing import Any

from git_evolve.errors import BudgetSpentError, EvolveError
from git_evolve.evals.backends.environment import Deployment, SetupError
from git_evolve.evals.conditions.current import LoadRecorder
from git_evolve.evals.evaluator import Evaluator
from git_evolve.evals.gateway.metering import Metering
from git_evolve.evals.gateway_probe import gateway_in_use
from git_evolve.evals.grading import open_grader
from git_evolve.evals.missing import outage
from git_evolve.evals.pool.jobs import Job, JobGroup, Service
from git_evolve.evals.protocol import Failure, Request
from git_evolve.evals.rollouts import Rollouts, TrialId
from git_evolve.evals.runners import tool_at
from git_evolve.evals.shared import share_trials
from git_evolve.events import Spent
from git_evolve.records import Measurement, Spend, Step, Task, Trial, counted
from git_evolve.stats.limits import too_many_missing

_UNITS = (("day", 86_400), ("hour", 3600), ("minute", 60))


@asynccontextmanager
async def open_harness(
    evaluator: Evaluator,
    commit: str,
    name: str,
    *,
    candidate: int | None = None,
    step: Step | None = None,
    branch: str | None = None,
    is_shared: bool = False,
    key: str | None = None,
) -> AsyncIterator["MeasuredHarness"]:
    """The harness of `commit`, ready to be measured. No process of its own outlives the block.

    Its rollouts are booked under `candidate` and `step`. With `is_shared`, a trial that another
    command is running is waited for, not repeated. `key` stores its trials apart from the others.
    """
    charge = Spent("agent", Spend(), candidate, evaluator.is_aside, step)
    key = evaluator.regraded(key) if key else evaluator.key_of(commit)
    harness = MeasuredHarness(evaluator, commit, key, name, charge, branch, is_shared)
    evaluator.zero_check.watch(harness)
    ending: BaseException | None = None
    try:
        yield harness
    except BaseException as error:
        ending = error
        raise
    finally:
        await harness.close(ending)


@dataclass(eq=False)
class MeasuredHarness:
    """Gives one harness's trials. Its checkout is made when the first rollout needs it."""

    evaluator: Evaluator
    commit: str
    key: str
    """The measurement key."""
    name: str
    charge: Spent
    branch: str | None
    is_shared: bool
    has_crashed: bool = False
    is_dry: bool = False
    """Set before the first rollout, it stops each at its first model call that is not stored."""
    also_replays: dict[Task, Sequence[int]] = field(default_factory=dict)
    """By task, other trials whose replies it may have. Its own are kept from them."""
    services: list[Service] = field(default_factory=list)
    """The runner and then any grader, once they have been set up."""

    def __post_init__(self) -> None:
        self._resources = AsyncExitStack()
        self._preparing = asyncio.Lock()
        self._rollouts: Rollouts | None = None
        self._queued: dict[TrialId, Job] = {}
        """Those that have not yet been waited for."""
        self._read: dict[tuple[str, int], Trial] = {}

    @property
    def _trials(self) -> dict[tuple[str, int], Trial]:
        return self.evaluator.results.trials(self.key)

    @property
    def _answers(self) -> list[Trial]:
        return [trial for trial in self._trials.values() if not trial.crashed]

    def trial(self, task: Task, number: int) -> Trial | None:
        """The stored trial, if it has its score."""
        trial = self._trials.get((task.key, number))
        if trial is None or trial.score is None:
            return None
        self._read[task.key, number] = trial
        return trial

    def stored(self, tasks: Sequence[Task], numbers: range) -> Measurement:
        found = {task.key: [t for n in numbers if (t := self.trial(task, n))] for task in tasks}
        return Measurement(tasks, len(numbers), found)

    def history(self) -> dict[str, list[Trial]]:
        return self.evaluator.results.history(self.key)

    def details(self, trial: Trial) -> dict[str, Any]:
        return self.evaluator.results.details(self.key, trial)

    def stopped_at(self, task: Task, number: int) -> int:
        """The number of the model call at which a dry rollout was stopped, or else 0."""
        return self._rollouts.stops.get((task, number), 0) if self._rollouts else 0

    def next_trial(self, tasks: Sequence[Task]) -> int:
        """The lowest trial number above all that these tasks have used."""
        keys = {task.key for task in tasks}
        return max((number + 1 for task, number in self._trials if task in keys), default=0)

    async def measure(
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
                await self.queue(tasks, numbers, smoke)
                failed = await self._wait_for([(task, n) for n in numbers for task in tasks])
            except SetupError as error:
                problem = f"lacking, since {error}"
                continue
            problem = next((f"{request}: {each.message}" for request, each in failed.items()), "")
            # A rate limit has been waited out for long enough already.
            if not any(each.kind == "error" and not each.is_rate_limit for each in failed.values()):
                break
        return replace(self.stored(tasks, numbers), problem=problem)

    def is_enough(self, measurement: Measurement) -> bool:
        return not too_many_missing(measurement, self.evaluator.max_missing)

    async def require(self, tasks: Sequence[Task], numbers: range) -> Measurement:
        """Measure a harness that is trusted to work, so that a failure is an outage."""
        measurement = await self.measure(tasks, numbers)
        if not self.is_enough(measurement):
            raise outage(self.name, measurement)
        return measurement

    async def is_working(self) -> bool:
        """Whether a task that was answered before is answered again. Costs one rollout.

        This tells a broken harness from a broken provider, key or machine.
        """
        answered = {trial.task for trial in self._answers if trial.score is not None}
        task = next((t for t in self.evaluator.project.suite.judged if t.key in answered), None)
        return task is not None and await self.probe(task) is not None

    async def probe(self, task: Task) -> Trial | None:
        """Run one more trial of this task, and return it if it gets a score."""
        queued = (number + 1 for each, number in self._queued if each == task)
        number = max([self.next_trial([task]), *queued])
        await self.queue([task], range(number, number + 1))
        job = self._queued.pop((task, number))
        await self.evaluator.until(lambda: job.last.is_done)
        if job.last.group.fault:
            raise job.last.group.fault
        return self.trial(task, number)

    async def queue(
        self, tasks: Sequence[Task], numbers: range, smoke: Sequence[Task] = ()
    ) -> None:
        """Have these trials start as slots come free. `measure` then waits for them."""
        ledger, first = self.evaluator.ledger, [(task, numbers.start) for task in smoke]
        wanted = [(task, number) for number in numbers for task in tasks]
        if ledger.caps_dollars:
            # Then the first prices are a fair sample, even if the cheap tasks are listed first.
            wanted.sort(key=lambda trial: (trial[1], trial[0].key))
        if not (lacking := await self.lacking([*first, *wanted])):
            return
        ledger.require_rollouts(len(lacking), "the rest of this evaluation")
        await self.prepare()
        jobs = self.plan(lacking)
        self.evaluator.progress.doing(f"measuring {self.name}")
        is_untried = not self._answers
        for trial, job in jobs.items():
            if is_untried and trial in first:
                job.group.smoke.add(job)
            self.evaluator.runners.submit(job)

    async def lacking(self, wanted: Iterable[TrialId]) -> list[TrialId]:
        """Those that need a rollout. One that only needs its grade is sent to the grader."""
        lacking = []
        for task, number in dict.fromkeys(wanted):
            trial = self._trials.get((task.key, number))
            if (task, number) in self._queued or (trial and trial.score is not None):
                continue
            if not (trial and "output" in (details := self.details(trial))):
                lacking.append((task, number))
            elif job := (await self.prepare()).regrade(task, trial, details["output"]):
                self._queued[task, number] = job
        return lacking

    def plan(self, lacking: Sequence[TrialId]) -> dict[TrialId, Job]:
        """Make the jobs for these trials, for the caller to submit. Call `prepare` first."""
        if not (rollouts := self._rollouts):
            return {}
        group = JobGroup(self.services[0])
        jobs = {each: rollouts.plan(group, each) for each in lacking if each not in self._queued}
        self._queued |= jobs
        return jobs

    async def prepare(self) -> Rollouts:
        """Make the checkout and run its `setup`, unless that has been done."""
        async with self._preparing, self.evaluator.ledger.deadline():
            self._rollouts = self._rollouts or await self._set_up()
        return self._rollouts

    async def close(self, ending: BaseException | None) -> None:
        """Unless an error has ended the work, the rollouts that have started get to finish."""
        evaluator, zeros = self.evaluator, self.evaluator.zero_check
        is_orderly = ending is None or isinstance(ending, BudgetSpentError)
        if ending:
            zeros.cut_short(self)
        async with self._resources:
            try:
                if is_orderly:
                    await zeros.settled()
                    zeros.open.remove(self)
                if is_orderly and self.services:
                    with suppress(BudgetSpentError):  # the minutes may end first
                        await evaluator.drain(self.services)
            finally:
                zeros.open[:] = [each for each in zeros.open if each is not self]
                if isinstance(ending, EvolveError) and not is_orderly:
                    evaluator.abort(fault=ending)
                elif self.services:
                    evaluator.abort(self.services)
            self._keep_unawaited()
        self._report_reuse()

    async def _set_up(self) -> Rollouts:
        evaluator, enter = self.evaluator, self._resources.enter_async_context
        project, runner, ledger = evaluator.project, evaluator.runner, evaluator.ledger
        prices = [ledger.usd_per_rollout if t.usd is None else t.usd for t in self._answers]
        grader, overlay = project.config.grader, project.overlay(self.commit)
        rollouts = Rollouts(
            self.key,
            self.charge,
            grader,
            evaluator.runners,
            evaluator.graders,
            ledger,
            evaluator.progress,
            evaluator.seed,
            prices,
            evaluator.results,
            evaluator.zero_check.see,
            evaluator.file_check,
            evaluator.counted_calls,
            self.is_dry,
        )
        tool = tool_at(project, runner, overlay)
        gateway = await gateway_in_use(evaluator, self._book)
        metering = Metering(gateway, self._scopes, self._book, self.is_dry) if gateway else None
        with metering.setting_up() if metering else nullcontext(runner) as program:
            deployment = Deployment(program, tool.command, overlay, self.branch, metering)
            launch = await enter(evaluator.backend.open(deployment))
        running = Service(
            launch,
            tool,
            "output" if grader else "score",
            rollouts.take,
            rollouts.finish,
            rollouts.admit,
            takes_whole_share=runner.holds_tasks,
            is_timed=project.config.needs_seconds and runner.kind in ("jsonl", "per_task"),
            metering=metering,
        )
        if running.is_tied:  # known before a rollout is paid for
            evaluator.observed.see_counting(is_by_gateway=True)
        if evaluator.observed.change:
            raise evaluator.observed.change
        ledger.require_price(prices)
        rollouts.grading = await enter(
            open_grader(project, evaluator.workspace, rollouts.take_grade, rollouts.finish_grade)
        )
        evaluator.present.require_same_copies()
        self.services = [running, *filter(None, [rollouts.grading])]
        own = self.services if grader and grader.command else [running]
        launches = [service.launch for service in own]
        rollouts.loads = LoadRecorder(
            evaluator.present, evaluator.setup_key, evaluator.results, launches, evaluator.observed
        )
        self._resources.callback(rollouts.loads.finish)
        if self.is_shared:
            rollouts.shared = self._resources.enter_context(share_trials(project.repo, self.key))
        return rollouts

    def _book(self, spend: Spend) -> None:
        self.evaluator.ledger.book(replace(self.charge, spend=spend))

    def _scopes(self, request: Request, is_tied: bool) -> list[str]:
        numbers = [request.trial, *self.also_replays.get(request.task, ())]
        return [self.evaluator.replay_scope(request.task if is_tied else None, n) for n in numbers]

    async def _wait_for(self, trials: Sequence[TrialId]) -> dict[Request, Failure]:
        """Returns why each that has no score has none."""
        if not (jobs := [self._queued[trial] for trial in trials if trial in self._queued]):
            return {}
        evaluator, rollouts, unfinished = self.evaluator, await self.prepare(), deque(jobs)
        zeros, files = evaluator.zero_check, evaluator.file_check

        def is_done() -> bool:
            while unfinished and unfinished[0].last.is_done:
                unfinished.popleft()
            return not unfinished

        await evaluator.until(lambda: is_done() or zeros.has_collapse or files.has_failed)
        for trial in trials:
            self._queued.pop(trial, None)
        if zeros.has_collapse or zeros.has_voided:
            await self._check_zeros()
        if files.has_failed:
            evaluator.abort()
            zeros.has_voided = True
            files.refuse(evaluator.results)
        await evaluator.until(is_done)
        crashed = [job for job in jobs if job.has_crashed]
        self.has_crashed = bool(crashed)
        fault = next(filter(None, (job.last.group.fault for job in jobs)), None)
        if crashed and (
            len(rollouts.prices) > max(job.answers_before for job in crashed)
            or (not fault and await self.is_working())
        ):
            for job in crashed:
                rollouts.score_crash(job)
        await self._check_zeros()
        if fault:
            raise fault
        evaluator.ledger.require_price(rollouts.prices)
        self._require_cost()
        failed = {job.request: job.last.failure for job in jobs if job.last.failure}
        return dict(
            sorted(failed.items(), key=lambda item: item[1].kind in ("suspect", "bystander"))
        )

    async def _check_zeros(self) -> None:
        """The user's own harness tells an edit that never reaches its model from an outage."""
        evaluator, zeros = self.evaluator, self.evaluator.zero_check
        own = open_harness(evaluator, evaluator.project.commit, "your agent", step=self.charge.step)
        async with own if zeros.lacks_control(self) else nullcontext():
            await zeros.check(self)

    def _require_cost(self) -> None:
        """Raises if the runner does not report the chosen cost, since edits would then look free.

        It need not report tokens, the default.
        """
        project = self.evaluator.project
        if (cost := project.config.cost) == "tokens" or not (answers := self._answers):
            return
        project.checks.check_seconds(answers)
        if all(trial.cost(cost) is None for trial in answers):
            problem = f"the runner reports no `{cost}`. Add it to its results, or remove this key."
            raise project.document.error(("cost",), problem)

    def _keep_unawaited(self) -> None:
        """Trials that ran past a decision are stored, and so is a crash among them."""
        if (rollouts := self._rollouts) and not self.evaluator.zero_check.has_voided:
            for job in self._queued.values():
                if job.has_crashed and len(rollouts.prices) > job.answers_before:
                    rollouts.score_crash(job)

    def _report_reuse(self) -> None:
        """Tell the user how many of the trials that were read come from an earlier command."""
        earlier = self.evaluator.unreported[self.key]
        if times := [trial.at for name, trial in self._read.items() if name in earlier]:
            earlier.difference_update(self._read)
            ages = " to ".join(dict.fromkeys((_age(max(times)), _age(min(times)))))
            reused = counted(len(times), "stored trial")
            self.evaluator.progress.say(f"Reused {reused} of {self.name}, {ages} old.")


def _age(at: int) -> str:
    seconds = time.time() - at
    ages = (counted(int(seconds // size), unit) for unit, size in _UNITS if seconds >= size)
    return next(ages, "under a minute")
