"""Running two harnesses side by side on the same tasks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from git_evolve.config.policy import Policy
from git_evolve.records import Measurement, Task, Trial
from git_evolve.rules.acceptance.limits import check_must_pass
from git_evolve.rules.acceptance.rulings import Ruling
from git_evolve.rules.stats.paired import Pair
from git_evolve.trials.evaluator import Evaluator, MeasuredHarness, blame, outage

_ALWAYS_TOLERATED = 2
"""So many missing trials are no outage, however small the batch."""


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

    def run(self, tasks: Sequence[Task], number: int) -> list[Pair]:
        return self.pair(self.run_base(tasks, number), self.run_candidate(tasks, number))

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
