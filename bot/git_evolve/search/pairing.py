"""Running two harnesses side by side on the same tasks."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from git_evolve.config.policy import Policy
from git_evolve.records import Measurement, Task, Trial
from git_evolve.rules import acceptance, tryouts
from git_evolve.rules.acceptance import Ruling
from git_evolve.rules.paired import Pair
from git_evolve.trials.evaluator import Subject, blame, outage

_ALWAYS_TOLERATED = 2
"""So many missing trials are no outage, however small the batch."""


@dataclass
class Pairing:
    """A trial that the candidate lacks counts as 0. One that the base lacks makes no pair.

    So missing trials never work in a candidate's favour.
    """

    base: Subject
    candidate: Subject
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

    def confirm_gains(self, tasks: Sequence[Task], first: int) -> list[Task]:
        """Those of these tasks that the candidate is ahead on, once it has won; or none."""
        changes: dict[Task, list[float]] = {task: [] for task in tasks}
        in_play = list(tasks)
        for number in range(first, first + tryouts.LONGEST_CLAIM):
            for pair in self.run(in_play, number):
                changes[pair.task].append(pair.change)
            in_play = [task for task in in_play if tryouts.is_in_play(changes[task])]
            if tryouts.has_won([change for task in tasks for change in changes[task]]):
                return [task for task in tasks if tryouts.is_fixed(changes[task])]
        return []

    def _is_too_patchy(self, side: str, seen: Measurement) -> bool:
        if seen.missing and not seen.all_trials and not self.base.is_working():
            raise outage("the candidate or its parent", seen)
        self.missing[side] += seen.missing
        self._asked[side] += seen.expected
        tolerated = self.base.evaluator.max_missing * self._asked[side]
        return self.missing[side] > max(tolerated, _ALWAYS_TOLERATED)


def check_must_pass(
    base: Subject, candidate: Subject, policy: Policy, first_trial: int
) -> Ruling | None:
    """Refuses a candidate that fails a must-pass task in any of k trials."""
    pairing, tasks = Pairing(base, candidate), base.evaluator.project.suite.must_pass
    for number in range(first_trial, first_trial + policy.gate.trials):
        trials = pairing.run_candidate(tasks, number)
        if refusal := acceptance.check_must_pass(trials.items(), policy.curriculum.pass_score):
            return refusal
    return None
