"""Keeping a stack fit for its proof: dropping what does harm or does not pay."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile

from git_evolve import events
from git_evolve.records import Step, Verdict, counted
from git_evolve.rules.acceptance.rulings import exceeds
from git_evolve.rules.steering.pool import in_random_order
from git_evolve.search.announcing import announce
from git_evolve.search.judging.holds import sensitive
from git_evolve.search.judging.pairing import first_unused_trial
from git_evolve.search.methods.stacking import estimates
from git_evolve.search.methods.stacking.stack_check import StackCheck
from git_evolve.search.offers import Supplies
from git_evolve.search.reapplying import DROPPED, restack
from git_evolve.store.state import publishing
from git_evolve.store.state.candidate import Candidate
from git_evolve.trials.evaluator import Evaluator, MeasuredHarness
from git_evolve.trials.missing import UnmeasurableError

_ROLLOUTS_PER_CHECKED_TASK = {"harm": 1.6, "prune": 2}
_DEV_TASKS_TO_PRUNE = 20
_TASKS_FOR_TOKENS = 16


@dataclass
class StackMaintenance:
    """Drops edits that do harm or waste tokens from those waiting to be tested together."""

    context: Supplies
    evaluator: Evaluator

    def __post_init__(self) -> None:
        self._log, self._state = self.context.log, self.context.log.state
        self._policy, self._ledger = self.context.policy, self.context.ledger

    def between_rounds(self) -> None:
        if len(self._unchecked()) >= self._policy.stack.check_every:
            self._check_for_harm()

    def before_proof(self) -> None:
        self._check_for_harm()
        self._prune()
        self._trim_to_token_cap()
        self._put_sensitive_on_top()

    def _unchecked(self) -> list[Candidate]:
        """The top of the stack, if a candidate there has met only the tasks of its claim."""
        stack = self._state.stack
        checked = [at for at, c in enumerate(stack, 1) if c.commit in self._state.checked]
        top = stack[max(checked, default=0) :]
        return top if any(estimates.held_claim(candidate) for candidate in top) else []

    def _check_for_harm(self) -> None:
        while unchecked := self._unchecked():
            self.context.progress.say(f"Checking {counted(len(unchecked), 'candidate')} for harm.")
            try:
                dropped, is_whole = self._check("harm", unchecked).find_harm()
            except UnmeasurableError as error:
                dropped, is_whole = {unchecked[-1]: error.verdict}, False
            self._restack(dropped, checked=is_whole)

    def _prune(self) -> None:
        """Only if the stack costs tokens, and dev tasks can show what else an edit fixes."""
        state = self._state
        if not state.stack or len(self.context.project.suite.dev) < _DEV_TASKS_TO_PRUNE:
            return
        with self.evaluator.open(state.parent, "the stack", step="prune") as tip:
            if len(tip.history()) < _TASKS_FOR_TOKENS:
                self._sample_tokens(tip)
            tokens = estimates.tokens_since_promotion(state, tip)
        if tokens and exceeds(tokens.bounds(1)[0], 0):
            with suppress(UnmeasurableError):  # the proof will say so
                self._restack(self._check("prune", state.stack).find_narrow(), checked=True)

    def _check(self, purpose: Step, stack: Sequence[Candidate]) -> StackCheck:
        """It may borrow from the reserve, since a stack that is rid of harm is easier to prove."""
        reserve = estimates.proof_reserve(self._ledger, self._policy)
        spare = min(self._ledger.rollouts_left - reserve * 2 / 3, self._policy.gate.max_rollouts)
        tasks = int(max(spare, 0) / _ROLLOUTS_PER_CHECKED_TASK[purpose])
        first = self._reserve_trials(purpose, stack)
        return StackCheck(self.context, self.evaluator, stack, purpose, first, tasks)

    def _trim_to_token_cap(self) -> None:
        """A proof would refuse the whole stack for it."""
        cap = self._policy.gate.max_token_growth
        while stack := self._state.stack:
            with self.evaluator.open(str(stack[-1].commit), "the stack", step="prune") as tip:
                if estimates.check_growth(self._state, tip, cap, -1) or not tip.history():
                    self._sample_tokens(tip)
                refusal = estimates.check_growth(self._state, tip, cap, -0.5)
            if refusal is None:
                return
            checked = stack[-1].commit in self._state.checked
            self._restack({stack[-1]: refusal.verdict(stack[-1].comparison)}, checked=checked)

    def _sample_tokens(self, tip: MeasuredHarness) -> None:
        known = self.evaluator.history(self._state.incumbent)
        tasks = [task for task in self.context.project.suite.judged if task.key in known]
        sample = in_random_order(tasks, self.context.seed, "tokens")[:_TASKS_FOR_TOKENS]
        first = self._reserve_trials("tokens", self._state.stack[-1:])
        tip.measure(sample, range(first, first + 1))

    def _reserve_trials(self, purpose: str, candidates: Sequence[Candidate]) -> int:
        name = f"{purpose} of {candidates[-1].commit}"
        if name not in self._state.reserved:
            commits = [candidates[0].parent, *(str(c.commit) for c in candidates)]
            self._log.record(events.Reserved(name, first_unused_trial(self.evaluator, commits)))
        return self._state.reserved[name]

    def _restack(self, dropped: Mapping[Candidate, Verdict], *, checked: bool) -> None:
        """Those above a dropped candidate are applied again without it, as new candidates."""
        if stack := self._state.stack:
            changes = restack(
                self.context.project,
                self._state,
                stack,
                stack[0].parent,
                dropped,
                DROPPED,
                checked=checked,
            )
            publishing.record(self._log, changes)
        for candidate in dropped:
            announce(self.context.progress, candidate)

    def harmless_part(self) -> list[Candidate]:
        """The stack, up to the first candidate that would wait for a person."""
        return list(takewhile(lambda c: not self._is_sensitive(c), self._state.stack))

    def _is_sensitive(self, candidate: Candidate) -> bool:
        project = self.context.project
        return bool(sensitive(project, candidate.parent, str(candidate.commit), candidate.edits))

    def _put_sensitive_on_top(self) -> None:
        """So that the rest need not wait. Only if the top's tree stays the one that was checked."""
        stack, objects = self._state.stack, self.context.project.repo.objects
        if len(self.harmless_part()) >= len(stack) - 1:
            return
        lower, upper = list[Candidate](), list[Candidate]()
        tree: str | None = stack[0].parent
        for candidate in stack:
            below = objects.carry(candidate.parent, str(candidate.commit), str(tree))
            fits = below is not None and not self._is_sensitive(candidate)
            (lower if fits else upper).append(candidate)
            tree = below if fits else tree
        for candidate in upper:
            tree = tree and objects.carry(candidate.parent, str(candidate.commit), tree)
        if lower + upper != stack and tree == objects.tree_of(self._state.parent):
            why = "the stack's sensitive edits were moved to its top"
            changes = restack(
                self.context.project,
                self._state,
                lower + upper,
                stack[0].parent,
                {},
                why,
                checked=True,
            )
            publishing.record(self._log, changes)
