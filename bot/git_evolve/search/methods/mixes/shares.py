"""How a budget is shared out between the survey, the mixes and the proof, and over the tasks."""

from dataclasses import dataclass
from functools import cached_property

from git_evolve.config.policy import Policy
from git_evolve.patterns.pool import in_random_order
from git_evolve.project.base import Project
from git_evolve.project.suite import Suite
from git_evolve.records import Task
from git_evolve.stats.sequential import REPEATS_TO_TELL, smallest_gain
from git_evolve.stats.statistics import COIN_VARIANCE

SMALLEST_PROOF = 16
_SMALLEST_SURVEY = 24
_LAST_DRAFT = 0.8
"""However slow the proposer, this share of the search is the most that runs before it is done."""


@dataclass(frozen=True)
class Shares:
    """All counts are of rollouts, unless they say otherwise."""

    suite: Suite
    policy: Policy
    total: float
    slots: int
    most_proposals: int | None
    is_steady: bool = False

    @classmethod
    def planned(cls, project: Project, policy: Policy) -> "Shares":
        """From the config alone, before any price has been seen."""
        budget, runner, suite = project.budget(policy), project.config.runner, project.suite
        total = budget.rollouts or 20 * len(suite.judged)
        if budget.usd is not None and runner.usd_per_rollout:
            total = min(total, int(budget.usd / runner.usd_per_rollout))
        return cls(suite, policy, total, runner.jobs, budget.proposals)

    @cached_property
    def survey(self) -> list[Task]:
        size = max(int(self.total * self.policy.mixes.survey_share), _SMALLEST_SURVEY)
        return in_random_order(self.suite.evolve, "survey")[:size]

    @property
    def repeats(self) -> int:
        """The most that are spent to learn whether a task's score ever varies."""
        return min(REPEATS_TO_TELL, 2 * len(self.survey), max(int(self.total) // 8, 2))

    @property
    def proof(self) -> float:
        """Without noise, a second pass over the suite would tell nothing."""
        share = max(self.total * self.policy.mixes.proof_share, 2 * SMALLEST_PROOF)
        return min(share, self.one_pass) if self.is_steady else share

    @property
    def one_pass(self) -> int:
        return 2 * len(self.suite.judged) + len(self.suite.must_pass) * self.policy.gate.trials + 1

    @property
    def smallest_gain(self) -> float:
        """What the proof finds four times in five, if the agent is as unsteady as a coin."""
        return smallest_gain(2 * COIN_VARIANCE, int(self.proof), self.policy.gate.error_rate)

    @property
    def search(self) -> float:
        return max(self.total - self.proof - len(self.survey), 1)

    @property
    def wave(self) -> int:
        """What may run beside one proposal, so that the slots do not wait for it."""
        return min(self.slots, self.policy.mixes.undecided)

    @property
    def proposals(self) -> int:
        """Half as many where the user has not said how many they would pay for."""
        each = self.policy.mixes.rollouts_per_candidate * (1 if self.most_proposals else 2)
        each = max(each, round(self.wave / _LAST_DRAFT))
        rounds = self.policy.rounds and self.policy.rounds * self.policy.candidates
        return min([max(int(self.search / each), 1), *filter(None, (self.most_proposals, rounds))])

    @cached_property
    def panel(self) -> list[Task]:
        """The tasks that mixes run: few enough that each is met several times."""
        surveyed = set(self.survey)
        others = (t for t in in_random_order(self.suite.judged, "panel") if t not in surveyed)
        size = max(int(self.search / self.policy.mixes.rollouts_per_task), len(self.survey))
        return [task for task in (*self.survey, *others) if task not in self.kept_out][:size]

    @cached_property
    def kept_out(self) -> set[Task]:
        """A repeat would repeat the luck that chose the leaders, so their proof needs new tasks."""
        if not self.is_steady:
            return set()
        suite = self.suite
        size = max(int(len(suite.judged) * self.policy.mixes.kept_out_share), len(suite.dev))
        order = [
            *in_random_order(suite.dev, "panel"),
            *in_random_order(suite.evolve, "survey")[::-1],
        ]
        return set(order[: min(size, int(self.proof) // 2)])
