"""Putting each candidate's effect into its verdict, and so into its note."""

from dataclasses import dataclass

from git_evolve import events
from git_evolve.records import COST_NOUNS, FROM_MIXES, Comparison, Outcome, Verdict
from git_evolve.search.methods.mixes.study import Study
from git_evolve.search.mixing.estimates import Estimates
from git_evolve.search.mixing.sets import Mix
from git_evolve.stats.rulings import describe_effect
from git_evolve.stats.statistics import Z_90
from git_evolve.store.state.candidate import Candidate


@dataclass
class Statements:
    """Gives the verdicts that follow from one fit."""

    study: Study
    estimates: Estimates
    leaders: Mix
    is_final: bool = False
    """Then nothing but the leaders stays pending."""

    def changes(self, *, exactly: bool) -> list[events.Judged]:
        """Unless `exactly`, an estimate that has hardly moved is left as it was last stated."""
        found = []
        for candidate in sorted(self.study.candidates(), key=lambda c: c.number):
            verdict = self._verdict(candidate, in_full=exactly)
            if verdict and _is_news(candidate, verdict, exactly=exactly):
                found.append(events.Judged(candidate.number, verdict))
        return found

    def _verdict(self, candidate: Candidate, *, in_full: bool) -> Verdict | None:
        number, estimates = candidate.number, self.estimates
        if number not in estimates.entrants:
            return self._left_out(candidate) if candidate.is_pending else None
        if not estimates.trials_with[number]:
            never = Verdict("inconclusive", "the budget ended before it was measured", FROM_MIXES)
            return never if self.is_final and number not in self.leaders else None
        effect = estimates.effect([number], in_full=in_full)
        outcome, standing = self._standing(number, effect)
        flags = self.study.idle_removals(candidate, estimates) if number in self.leaders else ()
        reason = f"{standing}: {describe_effect(effect)}"
        return Verdict(outcome, reason, FROM_MIXES, effect, flags=flags)

    def _standing(self, number: int, effect: Comparison) -> tuple[Outcome, str]:
        estimates, links = self.estimates, self.study.experiment.merger.links
        if number in self.leaders:
            return "pending", "in the lead"
        if effect.high < 0:
            return "rejected", "does harm"
        if refusal := estimates.refusal([number], Z_90):
            return "rejected", refusal.reason
        if not self.is_final:
            return "pending", "not in the lead"
        if estimates.standings.values[number].mean <= 0:
            costs = effect.low > 0 and (effect.cost or 0) > 0
            worth = f"be worth its {COST_NOUNS[effect.measure]}"
            return "inconclusive", f"not shown to {worth if costs else 'help'}"
        together = self.leaders | links.closed([number])
        rivals = {n for clash in links.clashes if clash <= together for n in clash} - {number}
        if rivals:
            return "lost", f"does not go together with {_named(rivals)}"
        if refusal := estimates.refusal(together):
            return "lost", f"with the leaders, {refusal.reason}"
        if needed := together - self.leaders - {number}:
            return "lost", f"needs {_named(needed)}"
        return "inconclusive", "not shown to help"

    def _left_out(self, candidate: Candidate) -> Verdict:
        merger, effect = self.study.experiment.merger, candidate.effect
        if not merger.admits(candidate):
            return Verdict("lost", "no longer applies to the evolution branch", FROM_MIXES, effect)
        whole = merger.links.closed([candidate.number])
        if not merger.links.allow(whole):
            return Verdict("lost", "does not go together with an accepted edit", FROM_MIXES, effect)
        if needed := whole.difference([candidate.number], self.estimates.entrants):
            return Verdict("lost", f"needs {_named(needed)}", FROM_MIXES, effect)
        return Verdict("inconclusive", "gave way to more promising candidates", FROM_MIXES, effect)


def _is_news(candidate: Candidate, verdict: Verdict, *, exactly: bool) -> bool:
    before, old, new = candidate.trial_verdict, candidate.effect, verdict.comparison
    if before is None or old is None or new is None:
        return verdict != candidate.verdict
    if before.reason.partition(":")[0] != verdict.reason.partition(":")[0]:
        return True
    moved = max(abs(new.low - old.low), abs(new.high - old.high))
    is_fuller = len(new.costs + new.metrics) > len(old.costs + old.metrics)
    return (
        is_fuller or verdict.reason != before.reason
        if exactly
        else moved > (old.high - old.low) / 4
    )


def _named(numbers: set[int] | Mix) -> str:
    return f"candidate{'s' * (len(numbers) > 1)} {', '.join(map(str, sorted(numbers)))}"
