"""The default policy's way to the branch: stack survivors, check them, prove the stack."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from git_evolve import events
from git_evolve.errors import BudgetSpentError
from git_evolve.records import Verdict, counted, digest
from git_evolve.rules import allowance
from git_evolve.rules.pool import in_random_order
from git_evolve.search import knowledge
from git_evolve.search.context import RunContext
from git_evolve.search.harm import HarmCheck
from git_evolve.search.promotion import UNMEASURED, announce
from git_evolve.search.proof import Prover, first_unused_trial
from git_evolve.search.reapplying import reapply
from git_evolve.store import derived
from git_evolve.store.state import Candidate
from git_evolve.trials.evaluator import Evaluator, UnmeasurableError
from git_evolve.trials.ledger import period_start

_SMALLEST_PROOF = 16
_ROLLOUTS_PER_CHECKED_TASK = 1.6
_TASKS_FOR_TOKENS = 16


@dataclass
class MergeQueue:
    context: RunContext
    evaluator: Evaluator
    suite: str

    def __post_init__(self) -> None:
        self._log, self._state = self.context.log, self.context.log.state
        self._policy, self._ledger = self.context.policy, self.context.ledger
        self._is_stacking = self._policy.parent == "stack"

    def prepare(self) -> None:
        if self._state.open_round or not self._state.rounds:
            return
        if not self.context.project.repo.is_ancestor(self._state.incumbent, self._state.parent):
            self._log.record(events.Restacked(self._state.incumbent))  # left by another policy
        height, full = (
            len(self._state.stack),
            self._policy.stack.max_size if self._is_stacking else 1,
        )
        if self._open_proof() or (height and height % full == 0):
            self.finish(is_final=False)
        elif len(self._unchecked()) >= self._policy.stack.check_every:
            self._check_for_harm()
        self._keep_reserve()

    def close(self, opened: events.RoundOpened, next_parent: str | None) -> bool:
        pending = [c for c in self._state.in_round(opened.round) if c.is_pending]
        survivors = [c for c in pending if c.is_kept]
        best = max(survivors, key=lambda c: c.comparison.gain if c.comparison else 0, default=None)
        verdicts = [
            events.Judged(
                c.number,
                _lost(c, f"candidate {best.number} did better")
                if best and c.is_kept
                else UNMEASURED,
            )
            for c in pending
            if c is not best
        ]
        tip = best.commit if best else opened.parent
        self._log.record(
            *verdicts, events.RoundClosed(opened.round, self._state.incumbent, opened.score, tip)
        )
        derived.publish(self._log, [c for c in pending if c is not best])
        for candidate in pending:
            announce(self.context.progress, candidate)
        return best is not None

    def salvage(self, opened: events.RoundOpened) -> None:
        if self._state.stack or any(c.is_kept for c in self._state.in_round(opened.round)):
            self.close(opened, None)

    def finish(self, *, is_final: bool) -> None:
        """A stack that is refused loses its upper half, and the rest gets a proof of its own."""
        while self._state.stack and not self._state.open_round:
            if (terms := self._open_proof()) is None:
                if self._was_tried() or self._ledger.rollouts_left < _SMALLEST_PROOF:
                    return
                self._check_for_harm()
                self._trim_to_token_cap()
                if not self._state.stack or self._was_tried():
                    return
                terms = self._set_terms(is_final=is_final)
            self._settle(terms, self._prove(terms))

    def _keep_reserve(self) -> None:
        ledger, budget = self._ledger, self._ledger.budget
        ledger.require_proposal()
        ledger.check_clock()
        reserve = knowledge.proof_reserve(ledger, self._policy)
        if self._state.candidates and ledger.rollouts_left <= reserve + _SMALLEST_PROOF // 2:
            by_count = (
                budget.rollouts is not None
                and ledger.spent.rollouts + ledger.rollouts_left >= budget.rollouts
            )
            cap, limit = ("rollouts", budget.rollouts) if by_count else ("usd", budget.usd)
            raise BudgetSpentError(
                cap, f"the search has used its share of budget.{cap} ({limit:g})"
            )
        minutes = budget.minutes or 0
        if (
            self._state.stack
            and ledger.seconds_left < 60 * minutes * self._policy.stack.proof_share
        ):
            raise BudgetSpentError(
                "minutes", f"the search has used its share of budget.minutes ({minutes:g})"
            )

    def _unchecked(self) -> list[Candidate]:
        """The top of the stack, if a candidate there has met only the tasks of its claim."""
        stack = self._state.stack
        checked = [at for at, c in enumerate(stack, 1) if c.commit in self._state.checked]
        top = stack[max(checked, default=0) :]
        return (
            top
            if any(c.trial_verdict and c.trial_verdict.rule == "claim_held" for c in top)
            else []
        )

    def _check_for_harm(self) -> None:
        while unchecked := self._unchecked():
            # A check may borrow from the reserve: a stack that is rid of harm is easier to prove.
            spare = (
                self._ledger.rollouts_left
                - knowledge.proof_reserve(self._ledger, self._policy) * 2 / 3
            )
            most = int(
                min(max(spare, 0), self._policy.gate.max_rollouts) / _ROLLOUTS_PER_CHECKED_TASK
            )
            first = self._reserve_trials("harm", unchecked)
            self.context.progress.say(f"Checking {counted(len(unchecked), 'candidate')} for harm.")
            try:
                dropped, is_whole = HarmCheck(
                    self.context, self.evaluator, unchecked, first, most
                ).run()
            except UnmeasurableError as error:
                dropped, is_whole = {unchecked[-1]: error.verdict}, False
            self._restack(dropped, checked=is_whole)

    def _trim_to_token_cap(self) -> None:
        """A proof would refuse the whole stack for it."""
        cap, known = (
            self._policy.gate.max_token_growth,
            self.evaluator.history(self._state.incumbent),
        )
        tasks = [task for task in self.context.project.suite.judged if task.key in known]
        sample = in_random_order(tasks, self.context.seed, "tokens")[:_TASKS_FOR_TOKENS]
        while stack := self._state.stack:
            with self.evaluator.subject(str(stack[-1].commit), "the stack", step="harm") as tip:
                if knowledge.check_growth(self._state, tip, cap, -1) or not tip.history():
                    first = self._reserve_trials("tokens", stack[-1:])
                    tip.measure(sample, range(first, first + 1))
                refusal = knowledge.check_growth(self._state, tip, cap, -0.5)
            if refusal is None:
                return
            checked = stack[-1].commit in self._state.checked
            self._restack({stack[-1]: refusal.verdict(stack[-1].comparison)}, checked=checked)

    def _reserve_trials(self, purpose: str, candidates: Sequence[Candidate]) -> int:
        name = f"{purpose} of {candidates[-1].commit}"
        if name not in self._state.reserved:
            commits = [candidates[0].parent, *(str(c.commit) for c in candidates)]
            self._log.record(events.Reserved(name, first_unused_trial(self.evaluator, commits)))
        return self._state.reserved[name]

    def _restack(self, dropped: Mapping[Candidate, Verdict], *, checked: bool) -> None:
        """Those above a dropped candidate are applied again without it, as new candidates."""
        state, tip = self._state, self._state.incumbent
        changes: list[events.Event] = []
        stack, number = state.stack, len(state.slots)
        for candidate in stack:
            if candidate in dropped:
                changes.append(events.Judged(candidate.number, dropped[candidate]))
            elif candidate.parent == tip or (candidate is stack[0]):
                tip = str(candidate.commit)
            else:
                slot = events.Proposed(state.round - 1, -1, number + 1, 0, "drafted")
                again = reapply(self.context, slot, candidate, tip)[0]
                fate = "it conflicts with the stack once an earlier candidate is dropped"
                if again.commit and candidate.trial_verdict:
                    number, tip = again.candidate, again.commit
                    changes += [again, events.Judged(number, candidate.trial_verdict)]
                    fate = f"an earlier candidate was dropped, and it goes on as candidate {number}"
                changes.append(events.Judged(candidate.number, _lost(candidate, fate)))
        self._log.record(*changes, events.Restacked(tip, checked))
        judged = [state.slots[e.candidate] for e in changes if isinstance(e, events.Judged)]
        derived.publish(self._log, judged, new=True)
        for candidate in dropped:
            announce(self.context.progress, candidate)

    @property
    def _funds(self) -> str:
        budget = self._ledger.budget
        return digest(budget.rollouts, budget.usd, period_start(budget))

    def _was_tried(self) -> bool:
        same = (self._state.parent, self.suite, self._funds)
        return any(
            (p.terms.commit, p.terms.suite, p.terms.funds) == same for p in self._state.proofs
        )

    def _open_proof(self) -> events.ProofOpened | None:
        unsettled = (p.terms for p in self._state.proofs if p.terms.stake and not p.verdict)
        return next(
            (t for t in unsettled if (t.commit, t.suite) == (self._state.parent, self.suite)), None
        )

    def _peaks(self) -> list[str]:
        promotions = [p for p in self._state.proofs if p.is_promotion]
        return allowance.peaks([(p.terms.base, p.verdict) for p in promotions if p.verdict])

    def _set_terms(self, *, is_final: bool) -> events.ProofOpened:
        state, gate = self._state, self._policy.gate
        since = period_start(self._ledger.budget)
        forfeited = (p.terms.stake for p in state.proofs if p.at >= since and not p.is_promotion)
        stake = rate = allowance.stake(gate, forfeited, is_final=is_final)
        with self.evaluator.subject(state.parent, "the stack") as tip:
            if knowledge.outlook_of(state, tip).is_steady:
                # A new trial repeats the very luck that chose the stack from all that were tried.
                begun = max((c.number for c in state.line(state.incumbent)), default=0)
                rate /= max(
                    sum(
                        c.number > begun and bool(c.trial_verdict) and not c.origin
                        for c in state.candidates
                    ),
                    1,
                )
        most = max(gate.max_rollouts, knowledge.proof_reserve(self._ledger, self._policy))
        first = first_unused_trial(self.evaluator, [state.incumbent, state.parent, *self._peaks()])
        rollouts = int(min(self._ledger.rollouts_left, most))
        terms = events.ProofOpened(
            state.incumbent, state.parent, self.suite, first, rollouts, rate, stake, self._funds
        )
        self._log.record(terms)
        return terms

    def _prove(self, terms: events.ProofOpened) -> Verdict:
        stack = self._state.stack
        self.context.progress.say(
            f"Proving a stack of {counted(len(stack), 'candidate')}, "
            f"in at most {counted(terms.rollouts, 'rollout')}."
        )
        with (
            self.evaluator.subject(terms.base, "the incumbent", candidate=stack[-1].number) as base,
            self.evaluator.subject(terms.commit, "the stack", candidate=stack[-1].number) as tip,
        ):
            prover = Prover(self.context, terms, self._state.growth(terms.base))
            return prover.judge(base, tip, self._peaks())

    def _settle(self, terms: events.ProofOpened, verdict: Verdict) -> None:
        stack, tip = self._state.stack, None
        own = verdict
        if verdict.outcome == "inconclusive" and self._is_stacking:
            own = replace(verdict, outcome="pending")
        elif verdict.outcome != "accepted":
            kept = len(stack) // 2
            tip = stack[kept].parent
        if len(stack) > 1:
            own = replace(own, reason=f"as one of a stack of {len(stack)}: {own.reason}")
        judged = stack[len(stack) // 2 :] if tip else stack
        self._log.record(
            *(events.Judged(candidate.number, own) for candidate in judged),
            events.ProofClosed(terms.commit, verdict),
            *([events.Restacked(tip, checked=True)] if tip else []),
        )
        derived.publish(self._log, judged)
        announce(self.context.progress, stack[-1])


def _lost(candidate: Candidate, why: str) -> Verdict:
    verdict = candidate.trial_verdict
    assert verdict is not None
    return replace(verdict, outcome="lost", reason=f"{verdict.reason}; but {why}")
