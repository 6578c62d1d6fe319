"""The experiment and the funds that the default policy's curriculum and promoter share."""

from dataclasses import replace
from functools import cached_property

from git_evolve.events import AUDIT_ROUND
from git_evolve.records import FROM_MIXES, Task
from git_evolve.search.judging.holds import removed_text
from git_evolve.search.methods.mixes.funds import Funds
from git_evolve.search.methods.mixes.shares import Shares
from git_evolve.search.mixing.estimates import Estimates
from git_evolve.search.mixing.experiment import Experiment
from git_evolve.search.mixing.observations import is_steady
from git_evolve.search.offers import Supplies
from git_evolve.store.state.candidate import Candidate


class Study:
    """Which candidates and tasks are in the experiment. Use it only after the survey has run."""

    def __init__(self, given: Supplies) -> None:
        self.given, self.state = given, given.log.state
        self.experiment = Experiment(
            given.log, given.evaluator, given.policy, lambda: self.panel, self.candidates
        )

    @cached_property
    def funds(self) -> Funds:
        planned = Shares.planned(self.given.project, self.given.policy)
        steady = is_steady(self.state, self.given.evaluator)
        return Funds(self.given.ledger, replace(planned, is_steady=steady))

    @cached_property
    def panel(self) -> list[Task]:
        return self.funds.shares.panel

    def idle_removals(self, candidate: Candidate, estimates: Estimates) -> tuple[str, ...]:
        """What it takes out of the user's text, unless it is shown to gain score."""
        found, number = removed_text(self.given.project, self.state, candidate), candidate.number
        is_gain = found and number in estimates.entrants and estimates.effect([number]).low > 0
        return () if is_gain else found

    def candidates(self) -> list[Candidate]:
        """One that the mixes have passed over stays in, since more evidence may favour it."""
        leading = set(self.state.stack)
        live = [
            c
            for c in self.state.slots.values()
            if c.verdict and (c.is_pending or c.verdict.rule == FROM_MIXES)
            if c.round != AUDIT_ROUND and c.commit
        ]
        return sorted(
            live, key=lambda c: (c not in leading, -c.effect.high if c.effect else -1, -c.number)
        )
