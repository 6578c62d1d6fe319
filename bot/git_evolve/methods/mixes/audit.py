"""Measuring all kept edits at once, by mixing their removals; then testing those that may pay."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from git_evolve import events
from git_evolve.config.policy import Gate, Policy
from git_evolve.engine.announcing import announce
from git_evolve.engine.core import Engine
from git_evolve.engine.judging import Background, Judge
from git_evolve.engine.sequential_test import SequentialTest
from git_evolve.errors import ConfigError
from git_evolve.evals.evaluator import Evaluator
from git_evolve.methods.mixes.budget_plan import Funds
from git_evolve.methods.mixes.experiment import Experiment
from git_evolve.methods.mixes.sets import Mix
from git_evolve.patterns.curriculum import in_random_order
from git_evolve.records import FROM_MIXES, Comparison, Task, Verdict, counted
from git_evolve.stats.allowance import margin_for
from git_evolve.stats.rulings import describe_effect
from git_evolve.store.state.candidate import Candidate

_SMALLEST_TEST = 16


def require_budget(evaluator: Evaluator, policy: Policy, removals: int) -> None:
    needed = min(_SMALLEST_TEST, policy.gate.max_rollouts) // 2 * (removals + 1)
    if evaluator.ledger.rollouts_left < needed:
        raise ConfigError(
            f"evolve.yaml: budget: too small to audit {counted(removals, 'edit')}, which takes at "
            f"least {needed} rollouts. Raise it."
        )


@dataclass
class Auditor:
    """Gives each removal a verdict. Only a test on new trials makes an offer of one."""

    engine: Engine
    removals: Sequence[Candidate]

    def __post_init__(self) -> None:
        self.evaluator, self.policy = self.engine.evaluator, self.engine.policy
        self._state, self._ledger = self.engine.state, self.engine.ledger

    async def run(self) -> None:
        if len(self._open) > 1 and not any(map(self._terms, self._open)):
            await self._mix()
        self._set_terms([removal for removal in self._open if not self._terms(removal)])
        for removal in self._open:
            await self._test(removal)

    @property
    def _open(self) -> list[Candidate]:
        return [removal for removal in self.removals if removal.verdict is None]

    @cached_property
    def _experiment(self) -> Experiment:
        """The model may have changed under the same settings, so no stored trial is trusted."""
        if (name := f"audit {self.removals[0].slot}") not in self._state.reserved:
            self.engine.record(events.Reserved(name, self._first_unused(self._open)))
        first, funds = self._state.reserved[name], Funds(self.engine)
        return Experiment(self.engine, funds, self._tasks, lambda: self._open, first, is_audit=True)

    @cached_property
    def _allowance(self) -> int:
        """For the mixes. The other half is left for tests."""
        return int(min(self._ledger.rollouts_left / 2, self.policy.gate.max_rollouts))

    @property
    def _tasks(self) -> list[Task]:
        size = max(self._allowance // self.policy.mixes.rollouts_per_task, _SMALLEST_TEST)
        return in_random_order(self.evaluator.project.suite.judged, "audit")[:size]

    async def _mix(self) -> None:
        experiment, ledger = self._experiment, self._ledger
        self.evaluator.progress.say(
            f"Switching {counted(len(self._open), 'edit')} off at random, in at most "
            f"{counted(self._allowance, 'rollout')}."
        )
        experiment.note(Mix(), self._state.incumbent)
        until, funds = self._allowance - len(experiment.observations()), experiment.funds
        await experiment.run(
            lambda: until - ledger.spent.rollouts - ledger.planned - funds.unqueued
        )
        estimates = experiment.fit()
        for removal in self._open:
            if not estimates.trials_with[removal.number]:
                continue
            effect = estimates.effect([removal.number], in_full=True)
            if not _may_pay(effect, estimates.gate):
                self._conclude(removal, [events.Judged(removal.number, _stated(effect))])

    def _set_terms(self, removals: Sequence[Candidate]) -> None:
        """The incumbent's new trials serve every test."""
        if not removals:
            return
        gate, base = self.policy.gate, self._state.incumbent
        size = int(min(2 * self._ledger.rollouts_left / (len(removals) + 1), gate.max_rollouts))
        first = self._first_unused(removals)
        self.engine.record(
            *(
                events.ProofOpened(base, str(c.commit), "", first, size, gate.error_rate)
                for c in removals
            )
        )
        self.evaluator.progress.say(
            f"Testing the harness without {counted(len(removals), 'edit')}, one at a time, in at "
            f"most {counted(size // 2 * (len(removals) + 1), 'rollout')}."
        )

    async def _test(self, removal: Candidate) -> None:
        terms, number, evaluator = self._terms(removal), removal.number, self.evaluator
        assert terms is not None
        judge = Judge(
            self.policy, evaluator.project, SequentialTest(self.policy, evaluator.project)
        )
        verdict = await judge.on_new_trials(
            evaluator, terms, Background(), f"removal {number}", number
        )
        offer = replace(verdict, outcome="pending") if verdict.outcome == "accepted" else verdict
        self._conclude(
            removal, [events.Judged(number, offer), events.ProofClosed(terms.commit, verdict)]
        )

    def _conclude(self, removal: Candidate, changes: Sequence[events.Event]) -> None:
        self.engine.record(*changes)
        announce(self.evaluator.progress, removal)

    def _terms(self, removal: Candidate) -> events.ProofOpened | None:
        unsettled = (proof.terms for proof in reversed(self._state.proofs) if not proof.verdict)
        return next((terms for terms in unsettled if terms.commit == removal.commit), None)

    def _first_unused(self, removals: Sequence[Candidate]) -> int:
        commits = [self._state.incumbent, *(str(removal.commit) for removal in removals)]
        mixed = (mixed.trial + 1 for mixed in self._state.mixes[-1:])
        return max([self.evaluator.first_unused_trial(commits), *mixed])


def _may_pay(effect: Comparison, gate: Gate) -> bool:
    return effect.gain > 0 or (effect.saves and effect.high > -margin_for(effect.cost, gate))


def _stated(effect: Comparison) -> Verdict:
    if effect.high < 0:
        return Verdict(
            "rejected",
            f"removing the edit does harm: {describe_effect(effect)}",
            FROM_MIXES,
            effect,
        )
    reason = f"removing the edit is not shown to help: {describe_effect(effect)}"
    return Verdict("inconclusive", reason, FROM_MIXES, effect)
