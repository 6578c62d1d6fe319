"""RRSI's gate, and the ablation of it that keeps whatever scores higher."""

from functools import cached_property

from git_evolve.evals.evaluator import MeasuredHarness
from git_evolve.evals.missing import outage
from git_evolve.records import Comparison
from git_evolve.search.judging.evidence import cite
from git_evolve.search.judging.fixed_trials import FixedTrialsGate, assessment
from git_evolve.search.methods.rrsi.rule import judge_rrsi
from git_evolve.search.parts import Assessment, Background, Case, GatePlan
from git_evolve.stats import basis, statistics
from git_evolve.stats.rulings import Ruling, token_terms


class GreedyGate(FixedTrialsGate):
    """Runs every candidate on every evolve task, and keeps it if the score goes up."""

    @cached_property
    def plan(self) -> GatePlan:
        tasks, settings = self.suite.evolve, self.policy.gate
        given = None if settings.noise_band is None else settings.noise_band / settings.z
        trials, rounds = range(settings.trials), self.policy.rounds
        return GatePlan(tasks, trials, len(tasks) * len(trials), rounds, given_noise_sd=given)

    @property
    def calibration_trials(self) -> range:
        """Noise shows only between repeats, so calibration needs two trials even when k is 1."""
        settings = self.policy.gate
        return range(max(settings.trials, 2 if settings.noise_band is None else 1))

    def noise_sd(self, unchanged: MeasuredHarness) -> float:
        repeated = unchanged.require(self.plan.tasks, self.calibration_trials)
        variance = statistics.trial_variance(repeated)
        if variance is None:
            raise outage(unchanged.name, repeated)
        return statistics.noise_sd(variance, self.plan.rollouts_per_candidate)

    def try_in_round(self, case: Case, background: Background) -> Assessment:
        before = case.parent.stored(self.plan.tasks, self.plan.trials)
        after = self.measure(case, self.plan.tasks, self.plan.trials)
        comparison = statistics.compare(before, after, case.opened.noise_sd, self.policy.gate.cost)
        verdict = self.rule(comparison, background).verdict(comparison)
        trials = basis.of_measurements(before, after, case.opened.noise_sd)
        limits = self._limits(comparison, background)
        return assessment(cite(verdict, trials, case.parent, case.child, **limits), before, after)

    def _limits(self, comparison: Comparison, background: Background) -> dict[str, float]:
        """What the rule holds the figures against, for `show` to work it out again."""
        return {}


class NoiseBandGate(GreedyGate):
    """Keeps a gain beyond noise if it pays for its tokens, and weighs anything smaller."""

    def rule(self, comparison: Comparison, background: Background) -> Ruling:
        limits = self._limits(comparison, background)
        return judge_rrsi(
            comparison,
            self.policy.gate,
            best=limits["best"],
            noise_band=limits["noise_band"],
            novelty=background.novelty,
        )

    def _limits(self, comparison: Comparison, background: Background) -> dict[str, float]:
        settings = self.policy.gate
        if (band := settings.noise_band) is None:
            band = settings.z * (background.noise_sd or 0)
        best = max(background.best, comparison.base)
        return {"best": best, "noise_band": band} | token_terms(settings)
