"""Running two harnesses side by side on the same tasks."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from git_evolve.config.policy import Policy
from git_evolve.errors import OutageError
from git_evolve.evals.backends.environment import SetupError
from git_evolve.evals.harness import MeasuredHarness
from git_evolve.evals.missing import UnmeasurableError, outage
from git_evolve.evals.pool.jobs import Job
from git_evolve.evals.rollouts import TrialId
from git_evolve.events import PairsSplit
from git_evolve.records import Measurement, Slice, Task, Trial, Verdict, derive_seed
from git_evolve.stats import paired
from git_evolve.stats.basis import Basis, sides_of
from git_evolve.stats.limits import check_must_pass
from git_evolve.stats.paired import Pair, Widths
from git_evolve.stats.rulings import Ruling
from git_evolve.stats.shifts import Sides, with_shifts

_ALWAYS_TOLERATED = 2
"""So many missing trials are no outage, however small the batch."""
_LONGEST_TURN = 4
"""With one slot the sides take turns, and a provider's bad spell could fill a longer one."""


@dataclass
class Pairing:
    """Runs two harnesses on the same tasks, and pairs up their trials.

    A trial that the candidate lacks counts as 0. One that the base lacks makes no pair. So missing
    trials never work in a candidate's favour.
    """

    base: MeasuredHarness
    candidate: MeasuredHarness
    pairs: list[Pair] = field(default_factory=list)
    missing: dict[str, int] = field(default_factory=lambda: {"base": 0, "candidate": 0})
    _asked: dict[str, int] = field(default_factory=lambda: {"base": 0, "candidate": 0})
    _together: dict[TrialId, tuple[Job, Job]] = field(default_factory=dict)

    async def queue(self, trials: Iterable[TrialId]) -> None:
        """The two trials of each pair start one right after the other, in random order."""
        evaluator, wanted = self.base.evaluator, [s for s in trials if not self._is_split(s)]
        sides = [self.base, self.candidate][: 1 if self.base.key == self.candidate.key else 2]
        try:
            lacking = [await side.lacking(wanted) for side in sides]
            evaluator.ledger.require_rollouts(sum(map(len, lacking)), "the rest of this evaluation")
            for side, own in zip(sides, lacking, strict=True):
                if own:
                    await side.prepare()
        except SetupError:
            return  # measuring the side by itself will tell whose fault that is
        planned = [side.plan(own) for side, own in zip(sides, lacking, strict=True)]
        evaluator.progress.doing(f"comparing {self.candidate.name} with {self.base.name}")
        runner = evaluator.runner
        for each in wanted:
            jobs = [own[each] for own in planned if each in own]
            if len(jobs) == 2:
                if derive_seed(evaluator.seed, "first", each[0].key, each[1]) % 2:
                    jobs.reverse()
                jobs[1].after = jobs[0]
                if runner.jobs == 1 and not (runner.holds_tasks or runner.batch_size):
                    jobs[0].largest_batch = jobs[1].largest_batch = _LONGEST_TURN
                self._together[each] = jobs[0], jobs[1]
            for job in jobs:
                evaluator.runners.submit(job)

    async def run(self, tasks: Sequence[Task], number: int) -> list[Pair]:
        """The pairs come in the order of `tasks`, whichever of them finished first."""
        await self.queue((task, number) for task in tasks)
        tasks = [task for task in tasks if not self._is_split((task, number))]
        try:
            before, after = (
                await self._run_base(tasks, number),
                await self._run_candidate(tasks, number),
            )
        except OutageError:
            self.base.evaluator.abort()
            self._note_splits(list(self._together), is_cut_off=True)
            raise
        self._note_splits([(task, number) for task in tasks], is_cut_off=False)
        return self._pair(
            {t: x for t, x in before.items() if not self._is_split((t, number))}, after
        )

    def arrived(self, trials: Iterable[TrialId]) -> list[Pair]:
        """Those that are complete so far. They are no fair sample, since fast trials come first."""
        sides = (
            (task, self.base.trial(task, n), self.candidate.trial(task, n)) for task, n in trials
        )
        return [Pair(task, before, after) for task, before, after in sides if before and after]

    async def check_safety(self, policy: Policy, first_trial: int) -> Ruling | None:
        """Run the candidate's k trials of each must-pass task, until one of them fails."""
        apart, tasks = (
            Pairing(self.base, self.candidate),
            self.base.evaluator.project.suite.must_pass,
        )
        for number in range(first_trial, first_trial + policy.gate.trials):
            trials = await apart._run_candidate(tasks, number)
            if refusal := check_must_pass(trials.items(), policy.curriculum.pass_score):
                return refusal
        return None

    async def blame(self, what: str, measurement: Measurement) -> Exception:
        """The error for missing trials. They are the candidate's fault if its base still runs."""
        if not await self.base.is_working():
            return outage("the candidate or its parent", measurement)
        cause = measurement.problem or next((t.feedback for t in measurement.all_trials), "")
        return UnmeasurableError(f"{what}: {cause}", measurement.tasks)

    def cite(self, verdict: Verdict, basis: Basis, **limits: float) -> Verdict:
        """The verdict, with a pointer to its trials, and their other costs, metrics and slices."""
        if verdict.comparison is None:
            return verdict
        results, keys = self.base.evaluator.results, (self.base.key, self.candidate.key)
        name = results.cite(replace(basis, keys=keys, limits=limits))
        sides = sides_of(basis, *map(results.trials, keys))
        slices = self._slices(basis, sides)
        comparison = with_shifts(verdict.comparison, sides)
        return replace(verdict, comparison=replace(comparison, basis=name, slices=slices))

    def _slices(self, basis: Basis, sides: Sides) -> tuple[Slice, ...]:
        evaluator = self.base.evaluator
        if (field := evaluator.project.config.tasks.slice_by) is None:
            return ()
        by_key = {t.key: t for t in (*evaluator.project.suite.all, *evaluator.other_tasks)}
        pairs = paired.from_sides((by_key[row.task] for row in basis.rows), sides)
        widths = Widths(for_new_tasks=True) if basis.method == "tasks" else basis.widths
        return paired.slices(pairs, field, widths)

    def _is_split(self, trial: TrialId) -> bool:
        return self.base.evaluator.is_split((self.base.key, self.candidate.key), trial)

    def _note_splits(self, trials: Sequence[TrialId], *, is_cut_off: bool) -> None:
        """A provider is seldom as well just before an outage as after it."""
        split = []
        for task, number in trials:
            if jobs := self._together.pop((task, number), None):
                scored = sum(bool(side.trial(task, number)) for side in (self.base, self.candidate))
                if jobs[0].outages != jobs[1].outages if scored == 2 else scored and is_cut_off:
                    split.append((task.key, number))
        if split:
            keys = (self.base.key, self.candidate.key)
            self.base.evaluator.log.record(PairsSplit(keys, tuple(split)))

    async def _run_base(self, tasks: Sequence[Task], number: int) -> dict[Task, Trial]:
        seen = await self.base.measure(tasks, range(number, number + 1))
        if await self._is_too_patchy("base", seen) or (tasks and not self.base.history()):
            raise outage(self.base.name, seen)
        return {task: trial for task in tasks for trial in seen.trials[task.key]}

    async def _run_candidate(self, tasks: Sequence[Task], number: int) -> dict[Task, Trial]:
        seen = await self.candidate.measure(tasks, range(number, number + 1))
        if await self._is_too_patchy("candidate", seen) or (tasks and not self.candidate.history()):
            counts = f"{self.missing['candidate']} of {self._asked['candidate']}"
            raise await self.blame(f"has no result in {counts} trials", seen)
        return {t: next(iter(seen.trials[t.key]), Trial(t.key, number, 0, 0)) for t in tasks}

    def _pair(self, before: dict[Task, Trial], after: dict[Task, Trial]) -> list[Pair]:
        pairs = [Pair(task, before[task], trial) for task, trial in after.items() if task in before]
        self.pairs += pairs
        return pairs

    @property
    def caveat(self) -> str:
        base, here = self.missing.values()
        said = f"missing trials count as 0 here ({here}), and are left out for the base ({base})"
        return said if base or here else ""

    async def _is_too_patchy(self, side: str, seen: Measurement) -> bool:
        if seen.missing and not seen.all_trials and not await self.base.is_working():
            raise outage("the candidate or its parent", seen)
        self.missing[side] += seen.missing
        self._asked[side] += seen.expected
        tolerated = self.base.evaluator.max_missing * self._asked[side]
        return self.missing[side] > max(tolerated, _ALWAYS_TOLERATED)
