"""Proving the leaders where a repeat gives the same result, as at temperature 0."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from git_evolve.evals.missing import UnmeasurableError
from git_evolve.events import ProofOpened
from git_evolve.patterns.pool import in_random_order
from git_evolve.records import Task, Verdict, counted
from git_evolve.search.judging.pairing import Pairing
from git_evolve.search.judging.proof import SequentialTest
from git_evolve.stats.paired import Pair
from git_evolve.stats.sequential import Look, Plan


@dataclass
class KeptOutTest(SequentialTest):
    """One pass over the suite. The gain must show on tasks that chose nothing, or be so large
    on all tasks that choosing the luckiest set of candidates cannot explain it."""

    searched: Collection[str]
    """Ids of the tasks that a mix has run, or that a proposer has seen."""
    chosen: int
    tried: int
    """The leaders are `chosen` of `tried` candidates."""

    def _run(self, plan: Plan, terms: ProofOpened, pairing: Pairing) -> Verdict:
        order = in_random_order(self.suite.judged, pairing.base.evaluator.seed, terms.first_trial)
        pairing.base.spend_on("proof")
        pairs = pairing.run(
            sorted(order, key=self._is_searched)[: plan.looks[-1]], terms.first_trial
        )
        if not pairs:
            raise UnmeasurableError("the base has no result to compare with")

        def test(sample: Sequence[Pair], share: float) -> Verdict:
            rate, size = plan.error_rate * share, len(sample)
            once = replace(plan, looks=(size,), error_rate=rate, is_steady=True)
            look = Look(once, 0, sample)
            return self._cite(look, look.verdict() or look.inconclusive(), pairing)

        whole = test(pairs, 1)
        if whole.outcome != "accepted" or self.tried == 1:
            return whole
        # The whole suite gets 1 in `tried` of the rate, split between the sizes that the leaders
        # could have had, and then between the sets of that size.
        sets = self.tried * math.comb(self.tried, self.chosen)
        strict = test(pairs, max(1 / self.tried / sets, 1e-9))
        if not (fresh := [pair for pair in pairs if not self._is_searched(pair.task)]):
            return strict
        kept_out = test(fresh, 1 - 1 / self.tried)
        if kept_out.outcome != "accepted" and strict.outcome == "accepted":
            return strict
        where = f"on the {counted(len(fresh), 'task')} kept out of the search"
        return replace(kept_out, reason=f"{where}, {kept_out.reason}")

    def _is_searched(self, task: Task) -> bool:
        return task.id in self.searched
