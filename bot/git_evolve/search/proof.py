"""One comparison by the sequential gate, on trials that nothing has seen before."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count, groupby, islice

from git_evolve.errors import BudgetSpentError
from git_evolve.events import ProofOpened
from git_evolve.records import Task, Verdict
from git_evolve.rules.acceptance import token_terms
from git_evolve.rules.basis import of_pairs
from git_evolve.rules.pool import in_random_order
from git_evolve.rules.sequential import Look, Plan, plan_looks
from git_evolve.rules.stored import judge_pairs
from git_evolve.search.context import RunContext
from git_evolve.search.pairing import Pairing, check_must_pass
from git_evolve.search.tryout_gate import make_gate
from git_evolve.trials.evaluator import Evaluator, Subject, UnmeasurableError, cite


@dataclass
class Prover:
    """All its choices follow from the terms, so a second go reads the same trials for free."""

    context: RunContext
    terms: ProofOpened
    growth: float = 0
    """How far the base's tokens are above the run's start."""

    def judge(self, base: Subject, candidate: Subject, peaks: Sequence[str] = ()) -> Verdict:
        """A saving must also hold against each of the `peaks`, so that margins do not add up."""
        project = self.context.project
        reserved = len(project.suite.must_pass) * self.context.policy.gate.trials
        reserved += self.context.ledger.budget.usd is not None  # the rollout that found the price
        rollouts = max((self.terms.rollouts - reserved) * 2 // (2 + len(peaks)), 2)
        plan = Plan(
            self.context.policy,
            project.config.guards,
            len(project.suite.judged),
            plan_looks(rollouts, project.config.runner.jobs),
            self.terms.error_rate,
            self.growth,
            is_promotion=bool(self.terms.stake),
        )
        try:
            pairing = Pairing(base, candidate.spend_on("proof"))
            if refusal := check_must_pass(base, candidate, plan.policy, self.terms.first_trial):
                glance = self._compare(replace(plan, looks=plan.looks[:1]), pairing)
                return refusal.verdict(glance.comparison)
            verdict = self._compare(plan, pairing)
            for peak in peaks if verdict.outcome == "accepted" and verdict.rule == "saving" else ():
                with base.evaluator.subject(peak, peak[:7]) as earlier:
                    bare = replace(plan, guards={}, growth=0)
                    if self._compare(bare, Pairing(earlier, candidate)).outcome != "accepted":
                        return _past_the_margin(verdict, peak)
        except UnmeasurableError as error:
            return error.verdict
        return verdict

    def judge_by_policy(
        self, base: Subject, candidate: Subject, peaks: Sequence[str] = ()
    ) -> Verdict:
        if self.context.policy.gate.kind == "sequential":
            return self.judge(base, candidate, peaks)
        return self._judge_at_once(base, candidate)

    def _judge_at_once(self, base: Subject, candidate: Subject) -> Verdict:
        """By one of the papers' gates, which take k trials of each of their tasks and look once."""
        project, policy, first = self.context.project, self.context.policy, self.terms.first_trial
        scored = (task for task in project.suite.judged if task.must_pass)
        tasks = list(dict.fromkeys([*make_gate(project, policy).tasks, *scored]))
        pairing = Pairing(base, candidate)
        numbers = range(first, first + policy.gate.trials)
        needed = sum(side.stored(tasks, numbers).missing for side in (base, candidate))
        base.billing.ledger.require_rollouts(needed, "this policy's comparison")
        try:
            for number in numbers:
                pairing.run(tasks, number)
            verdict = judge_pairs(policy, project.config.guards, pairing.pairs)
            verdict = cite(verdict, of_pairs(pairing.pairs), base, candidate)
            if verdict.outcome == "accepted" and (
                refusal := check_must_pass(base, candidate, policy, first)
            ):
                verdict = refusal.verdict(verdict.comparison)
        except UnmeasurableError as error:
            return error.verdict
        return _with_missing(verdict, pairing)

    def _compare(self, plan: Plan, pairing: Pairing) -> Verdict:
        pairing.base.spend_on("proof")
        schedule, done, look = self._schedule(), 0, None
        for index, size in enumerate(plan.looks):
            try:
                for number, slots in groupby(islice(schedule, size - done), lambda slot: slot[0]):
                    pairing.run([task for _, task in slots], number)
            except BudgetSpentError as spent:
                if look is None or (spent.is_pause and self.terms.stake):
                    raise
                verdict = self._cite(look, look.inconclusive(), pairing)
                return replace(verdict, reason=f"{verdict.reason}; {spent}")
            done = size
            look = Look(plan, index, list(pairing.pairs)) if pairing.pairs else None
            if look and (found := look.verdict()):
                return _with_missing(self._cite(look, found, pairing), pairing)
        raise UnmeasurableError("the base has no result to compare with")

    def _cite(self, look: Look, verdict: Verdict, pairing: Pairing) -> Verdict:
        gate, trials = (
            self.context.policy.gate,
            of_pairs(look.pairs, look.widths(verdict.comparison)),
        )
        limits = {"margin": gate.margin, **token_terms(gate)}
        return cite(verdict, trials, pairing.base, pairing.candidate, **limits)

    def _schedule(self) -> Iterator[tuple[int, Task]]:
        """Pass after pass over the suite, each with its own trial number and order."""
        tasks = self.context.project.suite.judged
        for number in count(self.terms.first_trial):
            for task in in_random_order(tasks, self.context.seed, number):
                yield number, task


def first_unused_trial(evaluator: Evaluator, commits: Sequence[str]) -> int:
    """A trial number above all that these commits have used."""
    by_task = (trials for commit in commits for trials in evaluator.history(commit).values())
    return max((trials[-1].number + 1 for trials in by_task), default=0)


def _past_the_margin(verdict: Verdict, peak: str) -> Verdict:
    reason = (
        f"{verdict.reason}; but earlier savings have drawn on that margin, and against "
        f"{peak[:7]}, from before them, the score is not shown to be within it"
    )
    return replace(verdict, outcome="inconclusive", reason=reason, rule="margin")


def _with_missing(verdict: Verdict, pairing: Pairing) -> Verdict:
    base, here = pairing.missing.values()
    if not base and not here:
        return verdict
    note = f"missing trials count as 0 here ({here}), and are left out for the base ({base})"
    return replace(verdict, reason=f"{verdict.reason}; {note}")
