"""The default policy's promoter: mix between drafts, draft on the leaders, and prove them."""

import math
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace

from git_evolve import events
from git_evolve.records import counted
from git_evolve.search.announcing import announce, announce_together
from git_evolve.search.judging.holds import sensitive
from git_evolve.search.methods.mixes.proving import Prover
from git_evolve.search.methods.mixes.repairs import repairs
from git_evolve.search.methods.mixes.shares import SMALLEST_PROOF, Shares
from git_evolve.search.methods.mixes.statements import Statements
from git_evolve.search.methods.mixes.study import Study
from git_evolve.search.methods.mixes.vetting import Vetting
from git_evolve.search.mixing.estimates import Estimates
from git_evolve.search.mixing.sets import Mix
from git_evolve.search.parts import Measure, Promoter
from git_evolve.stats.allowance import margin_for
from git_evolve.stats.statistics import Z_90
from git_evolve.store.state import publishing


@dataclass
class Leaders(Promoter):
    """The leaders are the set of candidates that now looks best, and that can be merged."""

    study: Study
    drafts_on_leaders: bool

    def __post_init__(self) -> None:
        self._given, self._state = self.study.given, self.study.state
        self._experiment, self._log = self.study.experiment, self._given.log
        self._prover, self._vetting = Prover(self.study), Vetting(self.study)
        self._first_round, self._used_before = self._state.round, self._given.ledger.spent.rollouts
        self._told = {c: c.verdict for c in self._state.candidates}

    def searching(self) -> AbstractContextManager[None]:
        return self._experiment.open()

    def prepare(self) -> None:
        if not self._state.rounds:
            shares = Shares.planned(self._given.project, self._given.policy)
            self._given.progress.say(
                f"With {counted(len(shares.suite.judged), 'task')} and this budget, the run can "
                f"show a gain of {shares.smallest_gain * 100:.0f} points in all. If results "
                "never vary between repeats, the gain must instead fix about six tasks."
            )
        if self._state.open_round or not self._is_surveyed:
            return
        self._resume()
        funds = self.study.funds
        if stop := funds.end or funds.pause:
            raise stop
        self._experiment.advance(lambda: funds.room(funds.due_before_draft()))
        self._elect(self._experiment.latest())
        self._experiment.allow(lambda: funds.room(funds.allowed_beside_draft()))

    def close(self, opened: events.RoundOpened, measure: Measure) -> bool:
        """A proposer that varies settings has new moves once the leaders have changed."""
        self.salvage(opened)
        drafts, funds = self._state.in_round(opened.round), self.study.funds
        for candidate in (c for c in drafts if c.is_pending):
            announce(self._given.progress, candidate)
        if self._given.proposer_aims or any(candidate.draft for candidate in drafts):
            return False
        before = self._state.stack
        self._mix(funds.spare / 3)
        self._elect(self._experiment.fit())
        return self._state.stack != before

    def salvage(self, opened: events.RoundOpened) -> None:
        state = self._state
        self._log.record(
            events.RoundClosed(opened.round, state.incumbent, opened.score, state.next_parent)
        )

    def finish(self, *, is_final: bool) -> None:
        if self._state.open_round or not self._is_surveyed:
            return
        self._resume()
        is_final = (is_final or self.study.funds.end is not None) and not self.study.funds.pause
        self._search(is_final=is_final)
        proofs = len(self._state.proofs)
        while self._prove_leaders(is_final=is_final):
            pass
        estimates = self._experiment.fit()
        leaders = self._experiment.leaders(estimates)[0]
        if is_final and any(proof.has_succeeded for proof in self._state.proofs[proofs:][-1:]):
            # The others were passed over, and only just lead now.
            leaders = self._untried_best_of(estimates, self._idle_removals(estimates, leaders))
        self._prover.line_up(leaders)
        self._state_effects(leaders, is_final=is_final)
        for candidate in self._state.candidates:
            if candidate.effect and candidate.verdict != self._told.get(candidate):
                announce(self._given.progress, candidate)

    @property
    def _is_surveyed(self) -> bool:
        """A new suite, or a person's change, needs a survey, which opening a round pays for."""
        state = self._state
        return (
            state.score is not None
            and bool(state.rounds)
            and state.rounds[-1].suite == self._given.suite
        )

    def _search(self, *, is_final: bool) -> None:
        """With one candidate there is nothing to choose, so its share goes to the proof."""
        funds, entrants = self.study.funds, len(self._experiment.entrants)
        spare, mixes = funds.spare, self._given.policy.mixes
        if not is_final:
            # Each candidate gets as much evidence as it would in a run that was never stopped.
            shares, rounds = funds.shares, self._state.round - self._first_round
            due = shares.search * (rounds and max(rounds, mixes.undecided)) / shares.proposals
            spare = min(spare / 2, due - (funds.used - self._used_before))
        if not entrants:
            return
        spare = min(spare, funds.shares.search)
        if entrants > 1 and spare >= 1:
            self._given.progress.say(f"Running mixes of {counted(entrants, 'candidate')}.")
        end = funds.used + (funds.shares.proof if is_final else 0) + spare
        first_mixes = self._experiment.untried * mixes.tasks_per_mix
        self._mix(max(spare * (1 - 1 / entrants), min(first_mixes, funds.left - SMALLEST_PROOF)))
        # Without leaders there is nothing to prove, and the evidence may yet turn.
        while not self._experiment.leaders(self._experiment.fit())[0]:
            used = funds.used
            self._mix((end - used - SMALLEST_PROOF) // 4)
            if funds.used == used:
                return

    def _mix(self, rollouts: float) -> None:
        funds = self.study.funds
        until = funds.used + min(rollouts, funds.shares.search)
        self._experiment.advance(lambda: funds.room(until), to_the_end=True)
        self._experiment.allow(lambda: 0)

    def _elect(self, estimates: Estimates) -> None:
        """Make the leaders the next parent."""
        state, (leaders, tree) = self._state, self._experiment.leaders(estimates)
        changes: list[events.Event] = [
            *Statements(self.study, estimates, leaders).changes(exactly=False)
        ]
        parent = leaders if self.drafts_on_leaders else Mix()
        is_same = {c.number for c in state.waiting_in(state.parent)} == parent
        if not (is_same and self._given.project.repo.is_ancestor(state.incumbent, state.parent)):
            commit = self._experiment.merger.commit(parent, tree)
            changes.append(events.Restacked(commit, leaders=tuple(sorted(parent))))
        if changes:
            publishing.record(self._log, changes, is_new=False)

    def _prove_leaders(self, *, is_final: bool) -> bool:
        """True if the leaders may have changed, so that another proof is to be considered.

        What needs no approval is proved first, so that it does not wait with what does.
        """
        experiment, funds = self._experiment, self.study.funds
        estimates = experiment.fit()
        leaders, tree = experiment.leaders(estimates)
        if not leaders:
            return False
        commit = experiment.merger.commit(leaders, tree)
        if self._vetting.finds_leak(leaders, commit):
            return True
        if self._prover.was_tried(commit) or funds.left < min(SMALLEST_PROOF, funds.shares.proof):
            return False
        is_due = is_final and not self._prover.has_had_last_proof
        if not (is_due or self._may_succeed(estimates, leaders)):
            return False
        if not experiment.answers(leaders) or self._vetting.finds_unsafe(leaders, commit):
            return True
        self._readmit(estimates, leaders)
        members = [self._state.slots[number] for number in leaders]
        project, removals = self._given.project, self._idle_removals(estimates, leaders)
        risky = {c.number for c in members if sensitive(project, c.parent, str(c.commit), c.edits)}
        part = self._untried_best_of(estimates, leaders - risky - removals) or leaders
        # A removal is only ever offered, so no budget is kept back to prove it afterwards.
        is_last = is_final and risky <= part
        self._settle(self._prover.set_terms(part, self._prover.line_up(part), is_final=is_last))
        is_proved = self._state.proofs[-1].has_succeeded
        if is_last and not is_proved:
            self._mix(funds.left / 2)
        return not is_proved if is_last else part != leaders

    def _may_succeed(self, estimates: Estimates, leaders: Mix) -> bool:
        """A proof that fails uses up part of the run's allowance, so a hopeless one is put off."""
        effect, pairs = estimates.effect(leaders), self._prover.size(is_final=False) / 2
        slack = margin_for(effect.cost, self._given.policy.gate) if effect.saves else 0
        return effect.high + slack > Z_90 * math.sqrt(2 * estimates.noise / pairs)

    def _readmit(self, estimates: Estimates, leaders: Mix) -> None:
        """A proof judges the pending candidates, and a leader may once have been written off."""
        gone = {number for number in leaders if not self._state.slots[number].is_pending}
        stated = Statements(self.study, estimates, leaders).changes(exactly=False) if gone else []
        if changes := [each for each in stated if each.candidate in gone]:
            publishing.record(self._log, changes, is_new=False)

    def _idle_removals(self, estimates: Estimates, mix: Mix) -> Mix:
        return Mix(n for n in mix if self.study.idle_removals(self._state.slots[n], estimates))

    def _untried_best_of(self, estimates: Estimates, allowed: Mix) -> Mix:
        """Chosen anew, since those that are left out may have kept the rest within the cap."""
        merger, standings = self._experiment.merger, estimates.standings
        values = {number: value for number, value in standings.values.items() if number in allowed}
        part, tree = merger.settle(replace(standings, values=values).leaders)
        return Mix() if self._prover.was_tried(merger.commit(part, tree)) else part

    def _resume(self) -> None:
        """Trials that a candidate had by itself, under an earlier policy, count as a mix's."""
        state = self._state
        self._experiment.note(Mix(), state.incumbent)
        for candidate in state.stack:
            if candidate.trial_verdict and not candidate.effect:
                held = Mix(each.number for each in state.waiting_in(str(candidate.commit)))
                self._experiment.note(held, str(candidate.commit))
        if terms := self._prover.interrupted():
            self._settle(terms)

    def _settle(self, terms: events.ProofOpened) -> None:
        proved = self._prover.proved_by(terms)
        verdict, leaders = self._prover.prove(terms), Mix(c.number for c in proved)
        self._experiment.note(leaders, terms.commit)
        estimates = self._on_all_trials()
        stated = Statements(self.study, estimates, leaders).changes(exactly=True)
        due = leaders | {c.number for c in self.study.candidates() if not c.effect}
        changes: list[events.Event] = [each for each in stated if each.candidate in due]
        changes += self._prover.outcome(terms, verdict)
        if verdict.outcome == "accepted":
            settings = self._given.policy.curriculum
            changes += repairs(self._state, proved, estimates.expected(leaders), settings)
        publishing.record(self._log, changes)
        announce_together(self._given.progress, proved, verdict)
        self._told |= {candidate: candidate.verdict for candidate in proved}

    def _on_all_trials(self) -> Estimates:
        """With the proofs' trials of tasks outside the search. So it must choose nothing."""
        judged = self._given.project.suite.judged
        mixed = {seen.task for seen in self._experiment.observations(judged)}
        return self._experiment.fit([task for task in judged if task in mixed])

    def _state_effects(self, leaders: Mix, *, is_final: bool) -> None:
        if not self.study.candidates():
            return
        statements = Statements(self.study, self._on_all_trials(), leaders, is_final)
        if changes := statements.changes(exactly=True):
            publishing.record(self._log, changes, is_new=False)
