"""The default policy's way to the branch: stack survivors, check them, prove the stack."""

from dataclasses import dataclass, replace

from git_evolve import events
from git_evolve.errors import BudgetSpentError
from git_evolve.records import Verdict, counted, digest
from git_evolve.rules.acceptance import allowance
from git_evolve.search.announcing import announce
from git_evolve.search.judging.background import background_in_run
from git_evolve.search.judging.holds import hold
from git_evolve.search.judging.judge import Judge
from git_evolve.search.judging.pairing import first_unused_trial
from git_evolve.search.judging.proof import SequentialTest
from git_evolve.search.methods.stacking import estimates
from git_evolve.search.methods.stacking.maintenance import StackMaintenance
from git_evolve.search.offers import Supplies
from git_evolve.search.parts import Match, Measure, Promoter
from git_evolve.search.reapplying import DROPPED, UNMEASURED, lost, restack
from git_evolve.store.state import publishing
from git_evolve.store.state.candidate import Candidate
from git_evolve.trials.ledger import period_start

_SMALLEST_PROOF = 16


@dataclass
class MergeQueue(Promoter):
    """Builds each candidate on the last survivor. Only a proof moves the branch."""

    context: Supplies
    is_stacking: bool
    """False proves each survivor by itself."""

    def __post_init__(self) -> None:
        self.evaluator, self.suite = self.context.evaluator, self.context.suite
        self._log, self._state = self.context.log, self.context.log.state
        self._policy, self._ledger = self.context.policy, self.context.ledger
        self._maintenance = StackMaintenance(self.context, self.evaluator)

    def prepare(self) -> None:
        if self._state.open_round or not self._state.rounds:
            return
        if not self.context.project.repo.is_ancestor(self._state.incumbent, self._state.parent):
            self._log.record(events.Restacked(self._state.incumbent))  # left by another policy
        height = len(self._state.stack)
        full = self._policy.stack.max_size if self.is_stacking else 1
        if self._open_proof() or (height and height % full == 0):
            self.finish(is_final=False)
        else:
            self._maintenance.between_rounds()
        self._keep_reserve()

    def close(self, opened: events.RoundOpened, measure: Measure) -> bool:
        return self._stack_best(opened)

    def _stack_best(self, opened: events.RoundOpened) -> bool:
        pending = [c for c in self._state.in_round(opened.round) if c.is_pending]
        survivors = [c for c in pending if c.is_kept]
        best = max(survivors, key=lambda c: c.comparison.gain if c.comparison else 0, default=None)
        others = [candidate for candidate in pending if candidate is not best]
        verdicts = {c: lost(c, "another survivor did better") for c in survivors}
        tip = best.commit if best else opened.parent
        self._log.record(
            *(events.Judged(c.number, verdicts.get(c, UNMEASURED)) for c in others),
            events.RoundClosed(opened.round, self._state.incumbent, opened.score, tip),
        )
        publishing.publish(self._log, others)
        for candidate in pending:
            announce(self.context.progress, candidate)
        return best is not None

    def salvage(self, opened: events.RoundOpened) -> None:
        if self._state.stack or any(c.is_kept for c in self._state.in_round(opened.round)):
            self._stack_best(opened)

    def finish(self, *, is_final: bool) -> None:
        """A stack that is refused loses its upper half, and the rest gets a proof of its own.

        What needs no approval is proved first, so that it does not wait with what does.
        """
        while self._state.stack and not self._state.open_round:
            if (terms := self._open_proof()) is None:
                if (
                    self._was_tried(self._state.parent)
                    or self._ledger.rollouts_left < _SMALLEST_PROOF
                ):
                    return
                self._maintenance.before_proof()
                if not self._state.stack or self._was_tried(self._state.parent):
                    return
                terms = self._set_terms(is_final=is_final)
            self._settle(terms, self._prove(terms))

    def _keep_reserve(self) -> None:
        ledger, budget = self._ledger, self._ledger.budget
        ledger.require_proposal()
        ledger.check_clock()
        used = "the search has used its share of"
        left, reserve = ledger.rollouts_left, estimates.proof_reserve(ledger, self._policy)
        if self._state.candidates and left <= reserve + _SMALLEST_PROOF // 2:
            if budget.rollouts is not None and ledger.spent.rollouts + left >= budget.rollouts:
                raise BudgetSpentError("rollouts", f"{used} budget.rollouts ({budget.rollouts})")
            raise BudgetSpentError("usd", f"{used} budget.usd ({budget.usd:g})")
        seconds = 60 * (budget.minutes or 0) * self._policy.stack.proof_share
        if self._state.stack and ledger.seconds_left < seconds:
            raise BudgetSpentError("minutes", f"{used} budget.minutes ({budget.minutes:g})")
        dollars = (ledger.job_usd or 0) * self._policy.stack.proof_share
        if self._state.stack and ledger.job_usd_left < dollars:
            raise BudgetSpentError("job_usd", f"{used} this job's ${ledger.job_usd:g}")

    @property
    def _funds(self) -> str:
        budget = self._ledger.budget
        return digest(budget.rollouts, budget.usd, period_start(budget))

    def _was_tried(self, commit: str | None) -> bool:
        same = (commit, self.suite, self._funds)
        return any(
            (p.terms.commit, p.terms.suite, p.terms.funds) == same for p in self._state.proofs
        )

    def _open_proof(self) -> events.ProofOpened | None:
        unsettled = (p.terms for p in self._state.proofs if p.terms.stake and not p.verdict)
        tips = {candidate.commit for candidate in self._state.stack}
        now = (self._state.incumbent, self.suite)
        return next((t for t in unsettled if t.commit in tips and (t.base, t.suite) == now), None)

    def _peaks(self) -> list[str]:
        promotions = self._state.promotions
        return allowance.peaks([(p.terms.base, p.verdict) for p in promotions if p.verdict])

    def _set_terms(self, *, is_final: bool) -> events.ProofOpened:
        state, gate = self._state, self._policy.gate
        since = period_start(self._ledger.budget)
        forfeited = (p.terms.stake for p in state.proofs if p.at >= since and not p.has_succeeded)
        harmless = self._maintenance.harmless_part()
        commit = state.parent
        if harmless and not self._was_tried(harmless[-1].commit):
            commit = str(harmless[-1].commit)
        is_whole = commit == state.parent
        stake = rate = allowance.stake(gate, forfeited, is_final=is_final and is_whole)
        with self.evaluator.open(commit, "the stack") as tip:
            if estimates.expected_scores_of(state, tip).is_steady:
                # A new trial repeats the very luck that chose the stack from all that were tried.
                begun = max((c.number for c in state.line(state.incumbent)), default=0)
                tried = [c for c in state.candidates if c.trial_verdict and not c.origin]
                rate /= sum(candidate.number > begun for candidate in tried) or 1
        most = max(gate.max_rollouts, estimates.proof_reserve(self._ledger, self._policy))
        first = first_unused_trial(self.evaluator, [state.incumbent, commit, *self._peaks()])
        rollouts = int(min(self._ledger.rollouts_left / (1 if is_whole else 2), most))
        terms = events.ProofOpened(
            state.incumbent, commit, self.suite, first, rollouts, rate, stake, self._funds
        )
        self._log.record(terms)
        return terms

    def _proved_by(self, terms: events.ProofOpened) -> list[Candidate]:
        return [c for c in self._state.line(terms.commit) if c.is_pending]

    def _prove(self, terms: events.ProofOpened) -> Verdict:
        stack = self._proved_by(terms)
        self.context.progress.say(
            f"Proving a stack of {counted(len(stack), 'candidate')}, "
            f"in at most {counted(terms.rollouts, 'rollout')}."
        )
        with (
            self.evaluator.open(
                terms.base, "the current harness", candidate=stack[-1].number
            ) as base,
            self.evaluator.open(terms.commit, "the stack", candidate=stack[-1].number) as tip,
        ):
            project = self.context.project
            rules = (self._policy, project.config.guards, project.suite)
            verdict = Judge(*rules).on_new_trials(
                SequentialTest(*rules),
                Match(terms, base, tip, self._peaks()),
                background_in_run(self._state, terms.base, stack),
            )
        if verdict.outcome != "accepted":
            return verdict
        return hold(self.context.project, self._state, terms.commit, verdict) or verdict

    def _settle(self, terms: events.ProofOpened, verdict: Verdict) -> None:
        stack, proved, own = self._state.stack, self._proved_by(terms), verdict
        if verdict.outcome == "inconclusive" and self.is_stacking:
            own = replace(verdict, outcome="pending")
        if len(proved) > 1:
            own = replace(own, reason=f"in a stack of {len(proved)}, {own.reason}")
        changes: list[events.Event] = [events.ProofClosed(terms.commit, verdict)]
        if own.outcome in ("accepted", "pending"):
            changes += [events.Judged(candidate.number, own) for candidate in proved]
            changes += [events.Restacked(self._state.parent)] if proved != stack else []
        else:
            leaving = proved if own.outcome == "held" else proved[len(proved) // 2 :]
            dropped = dict.fromkeys(leaving, own)
            changes += restack(
                self.context.project,
                self._state,
                stack,
                stack[0].parent,
                dropped,
                DROPPED,
                checked=True,
            )
        publishing.record(self._log, changes)
        announce(self.context.progress, proved[-1])
