"""Lining the leaders up as one commit for each edit, and proving them against the incumbent."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from git_evolve import events
from git_evolve.budget.ledger import period_start
from git_evolve.project.drafts import commit_edits
from git_evolve.records import Verdict, counted
from git_evolve.search.judging.background import background_in_run
from git_evolve.search.judging.holds import hold
from git_evolve.search.judging.judge import Judge
from git_evolve.search.judging.pairing import first_unused_trial
from git_evolve.search.judging.proof import SequentialTest
from git_evolve.search.methods.mixes.kept_out import KeptOutTest
from git_evolve.search.methods.mixes.study import Study
from git_evolve.search.mixing.sets import Mix
from git_evolve.search.parts import Match
from git_evolve.stats import allowance
from git_evolve.store.state import publishing
from git_evolve.store.state.candidate import Candidate


@dataclass
class Prover:
    """Only its proof, on trials that chose nothing, moves the branch."""

    study: Study

    def __post_init__(self) -> None:
        self._given, self._state = self.study.given, self.study.state

    def line_up(self, mix: Mix) -> str:
        """Each candidate's branch moves onto the one before it. Returns the tip."""
        project, state, tip = self._given.project, self._state, self._state.incumbent
        moves: list[events.Event] = []
        for candidate in (state.slots[number] for number in sorted(mix)):
            if candidate.parent == tip:
                tip = str(candidate.commit)
                continue
            tree = project.repo.objects.carry(candidate.parent, str(candidate.commit), tip)
            name = f"{state.name}/{candidate.number}"
            commit, edits = commit_edits(project, tip, str(tree), candidate.edits, name)
            moves.append(events.Reapplied(candidate.number, tip, commit, edits))
            tip = commit
        if moves or tip != state.parent:
            publishing.record(self._given.log, [*moves, events.Restacked(tip)])
        return tip

    def was_tried(self, commit: str) -> bool:
        """One set of edits gets one proof from one budget."""
        project, now = self._given.project, (self._given.suite, self.study.funds.name)
        terms = (proof.terms for proof in self._state.proofs)
        return any(
            (t.suite, t.funds) == now and project.same_harness(t.commit, commit) for t in terms
        )

    @property
    def has_had_last_proof(self) -> bool:
        """Whether a proof has already been offered all that was left of this budget."""
        now, proofs = (self._given.suite, self.study.funds.name), self._state.proofs
        return any(p.terms.is_final and (p.terms.suite, p.terms.funds) == now for p in proofs)

    def interrupted(self) -> events.ProofOpened | None:
        state = self._state
        unsettled = (p.terms for p in state.proofs if p.terms.stake and not p.verdict)
        tips, now = {c.commit for c in state.stack}, (state.incumbent, self._given.suite)
        return next((t for t in unsettled if t.commit in tips and (t.base, t.suite) == now), None)

    def size(self, *, is_final: bool) -> int:
        """The last proof has all that is left, since nothing else could use it."""
        funds, gate = self.study.funds, self._given.policy.gate
        shares, most = funds.shares, funds.left
        if not is_final:
            most = min(most, max(shares.proof, min(most / 2, gate.max_rollouts)))
        most = gate.max_rollouts if math.isinf(most) else most
        return int(
            min(most, shares.one_pass * (1 + len(self._peaks()))) if shares.is_steady else most
        )

    def set_terms(self, mix: Mix, commit: str, *, is_final: bool) -> events.ProofOpened:
        given, state, experiment = self._given, self._state, self.study.experiment
        since = period_start(given.ledger.budget)
        forfeited = (p.terms.stake for p in state.proofs if p.at >= since and not p.has_succeeded)
        stake = allowance.stake(given.policy.gate, forfeited, is_final=is_final)
        experiment.note(mix, commit)
        unused = first_unused_trial(given.evaluator, [commit, *self._peaks()])
        terms = events.ProofOpened(
            base=state.incumbent,
            commit=commit,
            suite=given.suite,
            first_trial=max(unused, experiment.next_trial),
            rollouts=self.size(is_final=is_final),
            error_rate=stake,
            stake=stake,
            funds=self.study.funds.name,
            is_final=is_final,
        )
        given.log.record(terms)
        return terms

    def proved_by(self, terms: events.ProofOpened) -> list[Candidate]:
        return [candidate for candidate in self._state.line(terms.commit) if candidate.is_pending]

    def prove(self, terms: events.ProofOpened) -> Verdict:
        given, leaders = self._given, self.proved_by(terms)
        project, last = given.project, leaders[-1].number
        given.progress.say(
            f"Testing the {counted(len(leaders), 'leading candidate')} against the evolution "
            f"branch, in at most {counted(terms.rollouts, 'new rollout')}."
        )
        with (
            given.evaluator.open(terms.base, "the current harness", candidate=last) as base,
            given.evaluator.open(terms.commit, "the leaders", candidate=last) as tip,
        ):
            verdict = Judge(given.policy, project.config.guards, project.suite).on_new_trials(
                self._test(leaders),
                Match(terms, base, tip, self._peaks()),
                background_in_run(self._state, terms.base, leaders),
            )
        removals: list[str] = []
        if verdict.rule != "gain" or len(leaders) > 1:
            estimates = self.study.experiment.fit()
            removals = [said for c in leaders for said in self.study.idle_removals(c, estimates)]
        if verdict.outcome != "accepted":
            return replace(verdict, flags=(*verdict.flags, *removals))
        return hold(project, self._state, terms.commit, verdict, removals) or verdict

    def outcome(self, terms: events.ProofOpened, verdict: Verdict) -> list[events.Event]:
        """A set that is refused may still hold good edits, so its members stay in the search."""
        leaders, own = self.proved_by(terms), verdict
        is_refused = verdict.outcome not in ("accepted", "held")
        if verdict.outcome == "inconclusive" or (is_refused and len(leaders) > 1):
            own = replace(verdict, outcome="pending")
        if len(leaders) > 1:
            own = replace(own, reason=f"as one of {len(leaders)} tested together, {own.reason}")
        changes: list[events.Event] = [events.ProofClosed(terms.commit, verdict)]
        changes += [events.Judged(candidate.number, own) for candidate in leaders]
        if own.outcome not in ("accepted", "pending"):
            changes.append(events.Restacked(self._state.incumbent))
        return changes

    def _test(self, leaders: Sequence[Candidate]) -> SequentialTest:
        given, state = self._given, self._state
        rules = (given.policy, given.project.config.guards, given.project.suite)
        if not self.study.funds.shares.is_steady:
            return SequentialTest(*rules)
        tried = self.study.candidates()
        searched = {task for m in state.mixes if not m.is_audit for task in m.tasks}
        searched |= state.shown(tried)
        return KeptOutTest(*rules, searched, len(leaders), len(tried))

    def _peaks(self) -> list[str]:
        promotions = self._state.promotions
        return allowance.peaks([(p.terms.base, p.verdict) for p in promotions if p.verdict])
