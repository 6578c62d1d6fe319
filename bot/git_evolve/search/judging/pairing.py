"""Running two harnesses side by side on the same tasks."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from git_evolve.config.policy import Policy
from git_evolve.errors import OutageError
from git_evolve.evals.backends.provisions import SetupError
from git_evolve.evals.evaluator import Evaluator, MeasuredHarness
from git_evolve.evals.missing import outage
from git_evolve.evals.rollouts import Slot
from git_evolve.evals.scheduling.jobs import Job
from git_evolve.events.search import PairsSplit
from git_evolve.records import Measurement, Task, Trial, derive_seed
from git_evolve.search.judging.evidence import blame
from git_evolve.stats.limits import check_must_pass
from git_evolve.stats.paired import Pair
from git_evolve.stats.rulings import Ruling

_ALWAYS_TOLERATED = 2
"""So many missing trials are no outage, however small the batch."""
_LONGEST_TURN = 4
"""With one slot the sides take turns, and a provider's bad spell could fill a longer one."""


@dataclass
class Pairing:
    """Runs two harnesses on the same tasks, and pairs up their trials.

    A trial that the candidate lacks counts as 0. One that the base lacks makes no pair.

    So missing trials never work in a candidate's favour.
    """

    base: MeasuredHarness
    candidate: MeasuredHarness
    pairs: list[Pair] = field(default_factory=list)
    missing: dict[str, int] = field(default_factory=lambda: {"base": 0, "candidate": 0})
    _asked: dict[str, int] = field(default_factory=lambda: {"base": 0, "candidate": 0})

    _together: dict[Slot, tuple[Job, Job]] = field(default_factory=dict)

    def queue(self, slots: Iterable[Slot]) -> None:
        """The two trials of each pair start one right after the other, in random order."""
        evaluator, wanted = self.base.evaluator, [s for s in slots if not self._is_split(s)]
        sides = [self.base, self.candidate][: 1 if self.base.key == self.candidate.key else 2]
        try:
            lacking = [side.lacking(wanted) for side in sides]
            evaluator.billing.ledger.require_rollouts(
                sum(map(len, lacking)), "the rest of this evaluation"
            )
            for side, own in zip(sides, lacking, strict=True):
                if own:
                    side.prepare()
        except SetupError:
            return  # measuring the side by itself will tell whose fault that is
        planned = [side.plan(own) for side, own in zip(sides, lacking, strict=True)]
        evaluator.progress.doing(f"comparing {self.candidate.name} with {self.base.name}")
        runner = evaluator.runner
        for slot in wanted:
            jobs = [own[slot] for own in planned if slot in own]
            if len(jobs) == 2:
                if derive_seed(evaluator.seed, "first", slot[0].key, slot[1]) % 2:
                    jobs.reverse()
                jobs[1].after = jobs[0]
                if runner.jobs == 1 and not (runner.holds_tasks or runner.batch_size):
                    jobs[0].largest_batch = jobs[1].largest_batch = _LONGEST_TURN
                self._together[slot] = jobs[0], jobs[1]
            for job in jobs:
                evaluator.scheduler.runner.queue.add(job)

    def run(self, tasks: Sequence[Task], number: int) -> list[Pair]:
        """The pairs come in the order of `tasks`, whichever of them finished first."""
        self.queue((task, number) for task in tasks)
        tasks = [task for task in tasks if not self._is_split((task, number))]
        try:
            before, after = self.run_base(tasks, number), self.run_candidate(tasks, number)
        except OutageError:
            self.base.evaluator.scheduler.abort()
            self._note_splits(list(self._together), is_cut_off=True)
            raise
        self._note_splits([(task, number) for task in tasks], is_cut_off=False)
        return self.pair(
            {t: x for t, x in before.items() if not self._is_split((t, number))}, after
        )

    def arrived(self, slots: Iterable[Slot]) -> list[Pair]:
        """Those that are complete so far. They are no fair sample, since fast trials come first."""
        sides = (
            (task, self.base.trial(task, n), self.candidate.trial(task, n)) for task, n in slots
        )
        return [Pair(task, before, after) for task, before, after in sides if before and after]

    def _is_split(self, slot: Slot) -> bool:
        return self.base.evaluator.is_split((self.base.key, self.candidate.key), slot)

    def _note_splits(self, slots: Sequence[Slot], *, is_cut_off: bool) -> None:
        """A provider is seldom as well just before an outage as after it."""
        split = []
        for task, number in slots:
            if jobs := self._together.pop((task, number), None):
                scored = sum(bool(side.trial(task, number)) for side in (self.base, self.candidate))
                if jobs[0].outages != jobs[1].outages if scored == 2 else scored and is_cut_off:
                    split.append((task.key, number))
        if split:
            keys = (self.base.key, self.candidate.key)
            self.base.evaluator.log.record(PairsSplit(keys, tuple(split)))

    def run_base(self, tasks: Sequence[Task], number: int) -> dict[Task, Trial]:
        seen = self.base.measure(tasks, range(number, number + 1))
        if self._is_too_patchy("base", seen) or (tasks and not self.base.history()):
            raise outage(self.base.name, seen)
        return {task: trial for task in tasks for trial in seen.trials[task.key]}

    def run_candidate(self, tasks: Sequence[Task], number: int) -> dict[Task, Trial]:
        seen = self.candidate.measure(tasks, range(number, number + 1))
        if self._is_too_patchy("candidate", seen) or (tasks and not self.candidate.history()):
            counts = f"{self.missing['candidate']} of {self._asked['candidate']}"
            raise blame(self.base, f"has no result in {counts} trials", seen)
        return {t: next(iter(seen.trials[t.key]), Trial(t.key, number, 0, 0)) for t in tasks}

    def pair(self, before: dict[Task, Trial], after: dict[Task, Trial]) -> list[Pair]:
        pairs = [Pair(task, before[task], trial) for task, trial in after.items() if task in before]
        self.pairs += pairs
        return pairs

    @property
    def caveat(self) -> str:
        base, here = self.missing.values()
        said = f"missing trials count as 0 here ({here}), and are left out for the base ({base})"
        return said if base or here else ""

    def _is_too_patchy(self, side: str, seen: Measurement) -> bool:
        if seen.missing and not seen.all_trials and not self.base.is_working():
            raise outage("the candidate or its parent", seen)
        self.missing[side] += seen.missing
        self._asked[side] += seen.expected
        tolerated = self.base.evaluator.max_missing * self._asked[side]
        return self.missing[side] > max(tolerated, _ALWAYS_TOLERATED)


def safety_trials(
    base: MeasuredHarness, candidate: MeasuredHarness, policy: Policy, first_trial: int
) -> Iterator[tuple[Task, Trial]]:
    """The candidate's k trials of each must-pass task. Each pass is run only when it is read."""
    pairing, tasks = Pairing(base, candidate), base.evaluator.project.suite.must_pass
    for number in range(first_trial, first_trial + policy.gate.trials):
        yield from pairing.run_candidate(tasks, number).items()


def check_safety(
    base: MeasuredHarness, candidate: MeasuredHarness, policy: Policy, first_trial: int
) -> Ruling | None:
    trials = safety_trials(base, candidate, policy, first_trial)
    return check_must_pass(trials, policy.curriculum.pass_score)


def first_unused_trial(evaluator: Evaluator, commits: Sequence[str]) -> int:
    """A trial number above all that these commits have used."""
    by_task = (trials for commit in commits for trials in evaluator.history(commit).values())
    return max((trials[-1].number + 1 for trials in by_task), default=0)
