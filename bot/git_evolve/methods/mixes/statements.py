"""Putting each candidate's effect into its verdict, and so into its note."""

import re
from dataclasses import dataclass

from git_evolve import events
from git_evolve.engine.holds import removed_text
from git_evolve.methods.mixes.estimates import Estimates
from git_evolve.methods.mixes.experiment import Experiment
from git_evolve.methods.mixes.sets import Mix
from git_evolve.project.base import Project
from git_evolve.records import COST_NOUNS, FROM_MIXES, Comparison, Outcome, Verdict
from git_evolve.stats.rulings import describe_effect
from git_evolve.stats.statistics import Z_90
from git_evolve.store.state.candidate import Candidate
from git_evolve.store.state.run_state import RunState


@dataclass
class Statements:
    """Gives the verdicts that follow from one fit."""

    experiment: Experiment
    estimates: Estimates
    leaders: Mix
    is_final: bool = False
    """Then nothing but the leaders stays pending."""

    def changes(self, *, exactly: bool) -> list[events.Judged]:
        """Unless `exactly`, an estimate that has hardly moved is left as it was last stated."""
        found = []
        for candidate in sorted(self.experiment.candidates(), key=lambda c: c.number):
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
        project = self.experiment.engine.project
        flags = idle_removals(project, candidate, estimates) if number in self.leaders else ()
        if others := estimates.confounded_with(number):
            joint = estimates.effect([number, *others])
            reason = (
                f"{standing}: the trials cannot tell its effect from that of {_named(others)}; "
                f"together they add {joint.gain * 100:+.1f} points ({joint.low * 100:+.1f} to "
                f"{joint.high * 100:+.1f})"
            )
            return Verdict(outcome, reason, FROM_MIXES, flags=flags)
        reason = f"{standing}: {describe_effect(effect)}"
        return Verdict(outcome, reason, FROM_MIXES, effect, flags=flags)

    def _standing(self, number: int, effect: Comparison) -> tuple[Outcome, str]:
        """While the search goes on, any edit may come back, so none is turned down."""
        if number in self.leaders:
            return "pending", "in the lead"
        outcome, why = self._obstacle(number, effect)
        return (outcome, why) if self.is_final else ("pending", f"not in the lead for now ({why})")

    def _obstacle(self, number: int, effect: Comparison) -> tuple[Outcome, str]:
        estimates, links = self.estimates, self.experiment.merger.links
        if estimates.is_inert(number):
            return "rejected", "is inert, and changed no model call or score when it was replayed"
        if effect.high < 0:
            return "rejected", "does harm"
        if refusal := estimates.refusal([number], Z_90):
            return "rejected", refusal.reason
        if estimates.standings.values[number].mean <= 0:
            costs = effect.low > 0 and (effect.cost or 0) > 0
            worth = f"be worth its {COST_NOUNS[effect.measure]}"
            return "inconclusive", f"not shown to {worth if costs else 'help'}"
        together = self.leaders | links.closed([number])
        rivals = {n for clash in links.clashes if clash <= together for n in clash} - {number}
        if rivals:
            return "lost", f"does not go together with {_named(rivals)}"
        if refusal := estimates.refusal([number]):
            return "lost", refusal.reason
        if refusal := estimates.refusal(together):
            return "lost", f"with the leaders, {refusal.reason}"
        if not estimates.standings.fits(together):
            return "lost", "with the leaders, it comes too near the cap on cost"
        if needed := together - self.leaders - {number}:
            return "lost", f"needs {_named(needed)}"
        if effect.low > 0:
            return "inconclusive", "it helps, but was not among the edits chosen for the test"
        return "inconclusive", "not shown to help"

    def _left_out(self, candidate: Candidate) -> Verdict:
        merger, effect = self.experiment.merger, candidate.effect
        if not merger.admits(candidate):
            return Verdict("lost", "no longer applies to the evolution branch", FROM_MIXES, effect)
        whole = merger.links.closed([candidate.number])
        if not merger.links.allow(whole):
            return Verdict("lost", "does not go together with an accepted edit", FROM_MIXES, effect)
        if needed := whole.difference([candidate.number], self.estimates.entrants):
            return Verdict("lost", f"needs {_named(needed)}", FROM_MIXES, effect)
        return Verdict("inconclusive", "gave way to more promising candidates", FROM_MIXES, effect)


def waiting_candidates(state: RunState) -> list[Candidate]:
    """The most promising first. One that was passed over stays in, as it may yet come to lead."""
    leading = set(state.stack)
    live = [
        c
        for c in state.slots.values()
        if c.verdict and (c.is_pending or c.verdict.rule == FROM_MIXES)
        if c.round != events.AUDIT_ROUND and c.commit
    ]
    return sorted(
        live, key=lambda c: (c not in leading, -c.effect.high if c.effect else -1, -c.number)
    )


def idle_removals(project: Project, candidate: Candidate, estimates: Estimates) -> tuple[str, ...]:
    """What it takes out of the user's text, unless it is shown to gain score."""
    found, number = removed_text(project, estimates.state, candidate), candidate.number
    if not found or number not in estimates.entrants:
        return found
    # The prior, which is learnt from the other edits, can lift an interval just above zero.
    effect = estimates.effect([number])
    return () if effect.low > (effect.gain - effect.low) / 2 else found


def _is_news(candidate: Candidate, verdict: Verdict, *, exactly: bool) -> bool:
    before, old, new = candidate.trial_verdict, candidate.effect, verdict.comparison
    if before is None or old is None or new is None:
        return verdict not in (candidate.verdict, before if candidate.is_pending else None)
    if _gist(before) != _gist(verdict):
        return True
    moved = max(abs(new.low - old.low), abs(new.high - old.high))
    is_fuller = len(new.costs + new.metrics) > len(old.costs + old.metrics)
    return (
        is_fuller or verdict.reason != before.reason
        if exactly
        else moved > (old.high - old.low) / 4
    )


def _gist(verdict: Verdict) -> str:
    """Its standing and the cause of that, without their figures."""
    return re.sub(r"[\d.]+", "", verdict.reason.rpartition(":")[0])


def _named(numbers: set[int] | Mix) -> str:
    return f"candidate{'s' * (len(numbers) > 1)} {', '.join(map(str, sorted(numbers)))}"
