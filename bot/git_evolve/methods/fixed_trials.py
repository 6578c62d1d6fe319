"""Comparing harnesses on a fixed number of trials of each task, as both papers do."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace

from git_evolve.engine.core import Forecast, Method
from git_evolve.engine.judging import Assessment, Background, Comparer
from git_evolve.engine.pairing import Pairing
from git_evolve.evals.missing import UnmeasurableError
from git_evolve.events import ProofOpened
from git_evolve.records import Comparison, Measurement, Task, Trial
from git_evolve.stats import paired, statistics
from git_evolve.stats.basis import of_pairs
from git_evolve.stats.paired import Pair
from git_evolve.stats.rulings import Ruling, judge_greedy


class FixedTrialsMethod(Method):
    """A method that ranks harnesses by a fixed number of trials, and is its own comparer."""

    most_rollouts = None

    @property
    @abstractmethod
    def tasks(self) -> Sequence[Task]:
        """Those that harnesses are ranked by."""

    @property
    def trials(self) -> range:
        return range(self.policy.gate.trials)

    @property
    def calibration_trials(self) -> range:
        """Those of the baseline, which may also serve to measure the noise."""
        return self.trials

    @property
    def given_noise_sd(self) -> float | None:
        """If the policy sets it, so that nothing is paid to measure it."""
        return None

    @property
    def batch_rollouts(self) -> int:
        """What a round spends on the parent, and on each candidate before it is ranked."""
        return 0

    @property
    def candidate_rollouts(self) -> int:
        return self.batch_rollouts + len(self.tasks) * len(self.trials)

    @property
    def scored(self) -> tuple[Sequence[Task], int]:
        return self.tasks, len(self.trials)

    @property
    def comparer(self) -> Comparer:
        return self

    @property
    def least_rollouts(self) -> int:
        return 2 * len(self._compared_tasks) * len(self.trials)

    @property
    def _compared_tasks(self) -> list[Task]:
        scored = (task for task in self.project.suite.judged if task.must_pass)
        return list(dict.fromkeys([*self.tasks, *scored]))

    def rule(self, comparison: Comparison, background: Background) -> Ruling:
        return judge_greedy(comparison)

    def forecast(self, price: float | None) -> Forecast:
        z, given = self.policy.gate.z, self.given_noise_sd
        noise = statistics.noise_sd(statistics.COIN_VARIANCE, len(self.tasks) * len(self.trials))
        return Forecast(
            len(self.tasks) * len(self.calibration_trials),
            self.candidate_rollouts + self.batch_rollouts,
            0,
            min(z * noise, 1) if given is None else round(z * given, 9),
        )

    async def compare(
        self, sides: Pairing, terms: ProofOpened, background: Background
    ) -> Assessment:
        tasks, first = self._compared_tasks, terms.first_trial
        numbers = range(first, first + len(self.trials))
        needed = sum(side.stored(tasks, numbers).missing for side in (sides.base, sides.candidate))
        sides.base.evaluator.ledger.require_rollouts(needed, "this policy's comparison")
        await sides.queue((task, number) for number in numbers for task in tasks)
        for number in numbers:
            await sides.run(tasks, number)
        if not sides.pairs:
            raise UnmeasurableError("the base has no result to compare with")
        found = self.reread(sides.pairs, background)
        verdict = sides.cite(found.verdict, of_pairs(sides.pairs))
        return replace(found, verdict=verdict, caveat=sides.caveat)

    def reread(
        self, pairs: Sequence[Pair], background: Background, proof: ProofOpened | None = None
    ) -> Assessment:
        before = _measurement(pairs, [pair.base for pair in pairs])
        after = _measurement(pairs, [pair.candidate for pair in pairs])
        if background.noise_sd is None:
            variance = statistics.trial_variance(before)
            variance = statistics.COIN_VARIANCE if variance is None else variance
            background = replace(background, noise_sd=statistics.noise_sd(variance, len(pairs)))
        comparison = paired.compare(pairs, statistics.Z_90, self.policy.gate.cost)
        background = replace(background, cost=before.cost(comparison.measure))
        return Assessment(self.rule(comparison, background).verdict(comparison), (before, after))


def _measurement(pairs: Sequence[Pair], trials: Sequence[Trial]) -> Measurement:
    by_task: dict[str, list[Trial]] = {}
    for trial in trials:
        by_task.setdefault(trial.task, []).append(trial)
    tasks = list(dict.fromkeys(pair.task for pair in pairs))
    return Measurement(tasks, max(map(len, by_task.values())), by_task)
