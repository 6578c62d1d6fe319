"""RRSI (Xia et al., arXiv 2609.24972): each candidate runs the whole suite; the best one wins."""

from collections.abc import Sequence
from dataclasses import replace

from git_evolve import events
from git_evolve.config.policy import Gate
from git_evolve.engine.core import Engine
from git_evolve.engine.drafting import Drafter
from git_evolve.engine.judging import Assessment, Background
from git_evolve.engine.pairing import Pairing
from git_evolve.evals.harness import MeasuredHarness
from git_evolve.evals.missing import outage
from git_evolve.methods.fixed_trials import FixedTrialsMethod
from git_evolve.methods.rounds import Focus, Round, Rounds, assessment
from git_evolve.records import Comparison, Task
from git_evolve.stats import basis, statistics
from git_evolve.stats.rulings import (
    Ruling,
    describe_cost,
    describe_points,
    exceeds,
    judge_gain,
    token_terms,
)
from git_evolve.store.state.candidate import Candidate


class Greedy(FixedTrialsMethod):
    """The paper's ablation: it keeps a candidate if the score on the evolve tasks goes up."""

    async def search(self, engine: Engine, drafter: Drafter) -> str:
        return await _WholeSuiteRounds(self, engine, drafter).play()

    @property
    def tasks(self) -> Sequence[Task]:
        return self.project.suite.evolve

    @property
    def given_noise_sd(self) -> float | None:
        gate = self.policy.gate
        return None if gate.noise_band is None else gate.noise_band / gate.z

    @property
    def calibration_trials(self) -> range:
        """Noise shows only between repeats, so calibration needs two trials even when k is 1."""
        return range(max(len(self.trials), 2 if self.given_noise_sd is None else 1))

    def limits(self, comparison: Comparison, background: Background) -> dict[str, float]:
        """What the rule holds the figures against, for `show` to work it out again."""
        return {}


class Rrsi(Greedy):
    """Keeps a gain beyond noise if it pays for its tokens, and weighs anything smaller."""

    def rule(self, comparison: Comparison, background: Background) -> Ruling:
        limits = self.limits(comparison, background)
        return judge_rrsi(
            comparison,
            self.policy.gate.at_cost(background.cost),
            best=limits["best"],
            noise_band=limits["noise_band"],
            novelty=background.novelty,
        )

    def limits(self, comparison: Comparison, background: Background) -> dict[str, float]:
        gate = self.policy.gate.at_cost(background.cost)
        if (band := gate.noise_band) is None:
            band = gate.z * (background.noise_sd or 0)
        best = max(background.best, comparison.base)
        return {"best": best, "noise_band": band} | token_terms(gate)


class _WholeSuiteRounds(Rounds):
    """Every round shows the proposer the parent's best and worst trials of the whole suite."""

    method: Greedy
    analyses_by_model = True

    async def choose(self, parent: MeasuredHarness) -> Focus:
        return Focus(self.method.tasks, self.method.trials)

    def describe(self, opened: events.RoundOpened) -> str:
        return (
            f"the current harness scores {opened.score:.3f}, a change of up to "
            f"{opened.noise_band:.3f} may be chance, and the limit on edits is {opened.max_edits}"
        )

    async def noise_sd(self, unchanged: MeasuredHarness) -> float:
        repeated = await unchanged.require(self.method.tasks, self.method.calibration_trials)
        if (variance := statistics.trial_variance(repeated)) is None:
            raise outage(unchanged.name, repeated)
        return statistics.noise_sd(variance, self.method.candidate_rollouts)

    async def assess(
        self, current: Round, candidate: Candidate, sides: Pairing, background: Background
    ) -> Assessment:
        method, noise_sd = self.method, current.opened.noise_sd
        before = sides.base.stored(method.tasks, method.trials)
        after = await self.measure(sides, current.focus, method.tasks, method.trials)
        comparison = statistics.compare(before, after, noise_sd, self.policy.gate.cost)
        background = replace(background, cost=before.cost(comparison.measure))
        verdict = method.rule(comparison, background).verdict(comparison)
        trials = basis.of_measurements(before, after, noise_sd)
        limits = method.limits(comparison, background)
        return assessment(sides.cite(verdict, trials, **limits), before, after)


def judge_rrsi(
    comparison: Comparison, gate: Gate, *, best: float, noise_band: float, novelty: int
) -> Ruling:
    """The floor, then one of the two cost rules. As in the paper, an unknown cost is none."""
    if exceeds(best - noise_band, comparison.candidate):
        return Ruling(
            False,
            "floor",
            f"scored {comparison.candidate:.3f}, below the floor of {best - noise_band:.3f} "
            "(the best so far, less the noise band)",
        )
    if exceeds(comparison.gain, noise_band):
        return judge_gain(comparison, gate)
    return _judge_within_noise(comparison, gate, novelty)


def _judge_within_noise(comparison: Comparison, gate: Gate, novelty: int) -> Ruling:
    """w_s dS - w_c dC + w_n nu > 0."""
    merit = (
        gate.score_weight * comparison.gain
        - gate.cost_weight * (comparison.cost or 0)
        + gate.novelty_weight * novelty
    )
    admissible = exceeds(merit, 0)
    new_part = " and a new structural component" if novelty else ""
    reason = (
        f"{describe_points(comparison)} is within noise; with {describe_cost(comparison)}"
        f"{new_part} it weighs {merit:+.2f}, {'above' if admissible else 'not above'} zero"
    )
    return Ruling(admissible, "within_noise", reason)
