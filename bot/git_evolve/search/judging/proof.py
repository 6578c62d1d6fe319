"""Comparing two harnesses batch by batch, until the sequential test has an answer."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count, groupby, islice, pairwise

from git_evolve.config.policy import Policy
from git_evolve.config.schema import Guard
from git_evolve.errors import BudgetSpentError
from git_evolve.evals.missing import UnmeasurableError
from git_evolve.events import ProofOpened
from git_evolve.patterns.pool import in_random_order
from git_evolve.project.suite import Suite
from git_evolve.records import Task, Verdict
from git_evolve.search.judging.evidence import cite
from git_evolve.search.judging.looking_ahead import LookingAhead
from git_evolve.search.judging.pairing import Pairing, check_safety
from git_evolve.search.parts import Assessment, Background, Comparer, Match
from git_evolve.stats.basis import of_pairs
from git_evolve.stats.paired import Pair
from git_evolve.stats.rulings import token_terms
from git_evolve.stats.sequential import Look, Plan, plan_looks


@dataclass
class SequentialTest(Comparer):
    """Compares two harnesses batch by batch, and stops as soon as the answer is clear.

    The sequential gate's way to compare. `audit` uses it under every policy.
    """

    policy: Policy
    guards: Mapping[str, Guard]
    suite: Suite

    def __post_init__(self) -> None:
        self.most_rollouts = self.policy.gate.max_rollouts

    @property
    def least_rollouts(self) -> int:
        first_look = plan_looks(self.policy.gate.max_rollouts)[0]
        return 2 * first_look + len(self.suite.must_pass) * self.policy.gate.trials

    def compare(self, match: Match, background: Background) -> Assessment:
        base, candidate, terms = match.base, match.candidate, match.terms
        plan = self._plan(match, background.growth)
        pairing = Pairing(base, candidate.spend_on("proof"))
        # A candidate that fails a safety task is not worth a whole comparison.
        if refusal := check_safety(base, candidate, self.policy, terms.first_trial):
            glance = self._run(replace(plan, looks=plan.looks[:1]), terms, pairing)
            return Assessment(refusal.verdict(glance.comparison))
        verdict = self._run(plan, terms, pairing)
        is_saving = verdict.outcome == "accepted" and verdict.rule == "saving"
        for peak in match.peaks if is_saving else ():
            with base.evaluator.open(peak, peak[:7]) as earlier:
                bare = replace(plan, guards={}, growth=0)
                if self._run(bare, terms, Pairing(earlier, candidate)).outcome != "accepted":
                    return Assessment(_past_the_margin(verdict, peak), caveat=pairing.caveat)
        return Assessment(verdict, caveat=pairing.caveat)

    def reread(self, pairs: Sequence[Pair], background: Background) -> Assessment:
        tasks, rate = len({pair.task for pair in pairs}), self.policy.gate.error_rate
        plan = Plan(self.policy, self.guards, tasks, (len(pairs),), rate, background.growth)
        verdict = Look(plan, 0, pairs).verdict()
        assert verdict is not None
        return Assessment(verdict)

    def _plan(self, match: Match, growth: float) -> Plan:
        reserved = len(self.suite.must_pass) * self.policy.gate.trials
        reserved += match.base.billing.ledger.budget.usd is not None  # the one that found the price
        rollouts = max((match.terms.rollouts - reserved) * 2 // (2 + len(match.peaks)), 2)
        return Plan(
            self.policy,
            self.guards,
            len(self.suite.judged),
            plan_looks(rollouts),
            match.terms.error_rate,
            growth,
            is_promotion=bool(match.terms.stake),
            is_final=match.terms.is_final,
        )

    def _run(self, plan: Plan, terms: ProofOpened, pairing: Pairing) -> Verdict:
        pairing.base.spend_on("proof")
        evaluator = pairing.base.evaluator
        slots = list(islice(self._schedule(terms.first_trial, evaluator.seed), plan.looks[-1]))
        ahead, look = LookingAhead(plan, slots, pairing), None
        with evaluator.scheduler.feeding(ahead.feed):
            for index, (done, size) in enumerate(pairwise((0, *plan.looks))):
                try:
                    ahead.require(index)
                    for number, own in groupby(slots[done:size], lambda slot: slot[1]):
                        pairing.run([task for task, _ in own], number)
                except BudgetSpentError as spent:
                    if look is None or (spent.is_pause and terms.stake):
                        raise
                    verdict = self._cite(look, look.inconclusive(), pairing)
                    return replace(verdict, reason=f"{verdict.reason}; {spent}")
                look = Look(plan, index, list(pairing.pairs)) if pairing.pairs else None
                if look and (found := look.verdict()):
                    return self._cite(look, found, pairing)
        raise UnmeasurableError("the base has no result to compare with")

    def _cite(self, look: Look, verdict: Verdict, pairing: Pairing) -> Verdict:
        trials = of_pairs(look.pairs, look.widths(verdict.comparison))
        limits = {"margin": look.margin, **token_terms(self.policy.gate)}
        return cite(verdict, trials, pairing.base, pairing.candidate, **limits)

    def _schedule(self, first_trial: int, seed: int) -> Iterator[tuple[Task, int]]:
        """Pass after pass over the suite, each with its own trial number and order."""
        for number in count(first_trial):
            for task in in_random_order(self.suite.judged, seed, number):
                yield task, number


def _past_the_margin(verdict: Verdict, peak: str) -> Verdict:
    reason = (
        f"{verdict.reason}; but earlier savings have drawn on that margin, and against "
        f"{peak[:7]}, from before them, the score is not shown to be within it"
    )
    return replace(verdict, outcome="inconclusive", reason=reason, rule="margin")
