"""AutoSaddler's gate, which ActiveSaddler uses too."""

from dataclasses import dataclass, replace
from functools import cached_property

from git_evolve.config.parsing import Document
from git_evolve.evals.evaluator import MeasuredHarness
from git_evolve.records import Measurement, Verdict, counted
from git_evolve.search.judging.evidence import cite
from git_evolve.search.judging.fixed_trials import FixedTrialsGate, assessment
from git_evolve.search.parts import Assessment, Background, Case, GatePlan
from git_evolve.stats import basis, statistics
from git_evolve.stats.rulings import exceeds


@dataclass
class BatchGate(FixedTrialsGate):
    """Keeps what beats its parent on the round's batch, and then scores it on the dev tasks."""

    config: Document

    @cached_property
    def plan(self) -> GatePlan:
        if not (dev := self.suite.dev):
            problem = "has no dev tasks, by which this policy ranks harnesses. Add `dev: FILE`."
            raise self.config.error(("tasks",), problem)
        batch = min(self.policy.curriculum.batch, len(self.suite.evolve))
        trials = self.policy.gate.trials
        per_candidate, per_round = (batch + len(dev)) * trials, batch * trials
        return GatePlan(dev, range(trials), per_candidate, self.policy.rounds, per_round)

    def noise_sd(self, unchanged: MeasuredHarness) -> float:
        """The paper never measures noise, so this is its upper bound. It decides nothing."""
        trials = len(self.plan.tasks) * len(self.plan.trials)
        return statistics.noise_sd(statistics.COIN_VARIANCE, trials)

    def try_in_round(self, case: Case, background: Background) -> Assessment:
        story, batch = "was made from earlier candidates", None
        if not case.candidate.origin:
            before = case.parent.stored(case.focus.tasks, case.focus.trials)
            after = self.measure(case, case.focus.tasks, case.focus.trials)
            batch = statistics.compare_as_sample(before, after, self.policy.gate.cost)
            size = counted(len(before.tasks), "task")
            story = f"went from {batch.base:.2f} to {batch.candidate:.2f} on its batch of {size}"
            if not exceeds(batch.gain, 0):
                return _cited(case, Verdict("rejected", story, "batch", batch), before, after)
        before = case.parent.require(self.plan.tasks, self.plan.trials)
        after = self.measure(case, self.plan.tasks, self.plan.trials)
        # Proposers read which tasks were fixed and broken, so those are never dev's.
        dev = replace(
            statistics.compare_as_sample(before, after, self.policy.gate.cost),
            fixed=batch.fixed if batch else (),
            broken=batch.broken if batch else (),
        )
        reason = (
            f"{story}, and scored {after.score:.3f} on dev, whose best was {case.opened.score:.3f}"
        )
        return _cited(case, Verdict("accepted", reason, "dev", dev), before, after)


def _cited(case: Case, verdict: Verdict, before: Measurement, after: Measurement) -> Assessment:
    trials = basis.of_measurements(before, after, None)
    return assessment(cite(verdict, trials, case.parent, case.child), before, after)
