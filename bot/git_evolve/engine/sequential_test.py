"""Comparing two harnesses batch by batch, until the sequential test has an answer."""

import asyncio
from bisect import bisect_right
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count, groupby, islice

from git_evolve.config.policy import Policy
from git_evolve.engine.guarded_slices import check_slices
from git_evolve.engine.judging import Assessment, Background
from git_evolve.engine.pairing import Pairing
from git_evolve.errors import BudgetSpentError, EvolveError
from git_evolve.evals.harness import open_harness
from git_evolve.evals.missing import UnmeasurableError
from git_evolve.evals.rollouts import TrialId
from git_evolve.events import ProofOpened
from git_evolve.patterns.curriculum import in_random_order
from git_evolve.project.base import Project
from git_evolve.records import Task, Verdict, counted
from git_evolve.stats.basis import of_pairs
from git_evolve.stats.paired import Pair
from git_evolve.stats.rulings import token_terms
from git_evolve.stats.sequential import Look, Plan, plan_looks


@dataclass
class SequentialTest:
    """The default policy's comparer, which `audit` uses under every policy.

    Terms that name tasks make it a test of the gain on new tasks, of which those are a sample.
    """

    policy: Policy
    project: Project

    @property
    def most_rollouts(self) -> int:
        return self.policy.gate.max_rollouts

    @property
    def least_rollouts(self) -> int:
        return 2 * plan_looks(self.most_rollouts)[0] + self._safety_rollouts

    @property
    def _safety_rollouts(self) -> int:
        return len(self.project.suite.must_pass) * self.policy.gate.trials

    async def compare(
        self, sides: Pairing, terms: ProofOpened, background: Background
    ) -> Assessment:
        evaluator, plan = sides.base.evaluator, self._plan(sides, terms, background)
        # A candidate that fails a safety task is not worth a whole comparison.
        if refusal := await sides.check_safety(self.policy, terms.first_trial):
            glance = await self._run(replace(plan, looks=plan.looks[:1]), terms, sides)
            return Assessment(refusal.verdict(glance.comparison))
        slices = await check_slices(self.project.config.guards, sides, terms)
        plan = self._plan(sides, terms, background, slices.rollouts)
        if slices.refusal:  # a proof keeps most of its rollouts, to try other leaders with
            looks = plan.looks[: (len(plan.looks) + 2) // 3] if terms.stake else plan.looks
            found = await self._run(replace(plan, looks=looks), terms, sides)
            return Assessment(slices.refusal.verdict(found.comparison))
        verdict = await self._run(plan, terms, sides)
        verdict = replace(verdict, reason="; ".join([verdict.reason, *slices.findings]))
        is_saving = verdict.outcome == "accepted" and verdict.rule == "saving"
        for peak in background.peaks if is_saving else ():
            async with open_harness(evaluator, peak, peak[:7], step="proof") as earlier:
                bare, against = (
                    replace(plan, guards={}, growth=0),
                    Pairing(earlier, sides.candidate),
                )
                if (await self._run(bare, terms, against)).outcome != "accepted":
                    return Assessment(_past_the_margin(verdict, peak), caveat=sides.caveat)
        if terms.tasks and verdict.comparison:
            met = counted(len({pair.task for pair in sides.pairs}), "task")
            verdict = replace(verdict, reason=f"on {met} that no proposer saw, {verdict.reason}")
        return Assessment(verdict, caveat=sides.caveat)

    def reread(
        self, pairs: Sequence[Pair], background: Background, proof: ProofOpened | None = None
    ) -> Assessment:
        tasks, rate = len({pair.task for pair in pairs}), self.policy.gate.error_rate
        if proof and proof.tasks:
            rate = min(proof.error_rate, 2 * rate)
        guards, growth = self.project.config.guards, background.growth
        plan = Plan(
            self.policy, guards, tasks, (len(pairs),), rate, growth, bool(proof and proof.tasks)
        )
        verdict = Look(plan, 0, pairs).verdict()
        assert verdict is not None
        return Assessment(verdict)

    def _tasks(self, terms: ProofOpened) -> list[Task]:
        named = set(terms.tasks)
        return [task for task in self.project.suite.judged if task.id in named or not named]

    def _plan(
        self, sides: Pairing, terms: ProofOpened, background: Background, spent: int = 0
    ) -> Plan:
        found_the_price = sides.base.evaluator.ledger.budget.usd is not None
        available = terms.rollouts - self._safety_rollouts - found_the_price - spent
        return Plan(
            self.policy,
            {name: guard for name, guard in self.project.config.guards.items() if not guard.slice},
            len(self._tasks(terms)),
            plan_looks(max(available * 2 // (2 + len(background.peaks)), 2)),
            terms.error_rate,
            background.growth,
            for_new_tasks=bool(terms.tasks),
        )

    async def _run(self, plan: Plan, terms: ProofOpened, sides: Pairing) -> Verdict:
        """Go over the tasks pass after pass, each with its own trial number and order."""
        tasks, seed = self._tasks(terms), sides.base.evaluator.seed
        passes = ((t, n) for n in count(terms.first_trial) for t in in_random_order(tasks, seed, n))
        schedule = _Schedule(plan, list(islice(passes, plan.looks[-1])), sides)
        ahead, look = asyncio.create_task(schedule.fill_free_slots()), None
        try:
            for index in range(len(plan.looks)):
                try:
                    await schedule.run_look(index)
                except BudgetSpentError as spent:
                    if look is None or (spent.is_pause and terms.stake):
                        raise
                    verdict = look.inconclusive()
                    if plan.for_new_tasks:  # its last look comes early, where rollouts were dearer
                        looks = (*(n for n in plan.looks if n < schedule.done), schedule.done)
                        look = Look(replace(plan, looks=looks), len(looks) - 1, list(sides.pairs))
                        verdict = look.verdict() or verdict
                    verdict = self._cite(look, verdict, sides)
                    if verdict.outcome != "inconclusive":
                        return verdict
                    return replace(verdict, reason=f"{verdict.reason}; {spent}")
                look = Look(plan, index, list(sides.pairs)) if sides.pairs else None
                if look and (found := look.verdict()):
                    return self._cite(look, found, sides)
        finally:
            ahead.cancel()
        raise UnmeasurableError("the base has no result to compare with")

    def _cite(self, look: Look, verdict: Verdict, sides: Pairing) -> Verdict:
        trials = of_pairs(look.pairs, look.widths(verdict.comparison))
        limits = {"margin": look.margin, **token_terms(look.gate)}
        if look.plan.for_new_tasks:
            limits["least_gain"] = look.least_gain
        return sides.cite(verdict, trials, **limits)


@dataclass
class _Schedule:
    """Queues a test's pairs. The verdict reads them in their planned order, whichever ran first."""

    plan: Plan
    trials: Sequence[TrialId]
    sides: Pairing
    _look: int = 0
    _queued: int = 0
    done: int = 0
    """How many of the trials have been waited for."""

    async def run_look(self, index: int) -> None:
        """A proof goes on in smaller steps near the end of its budget, since some may be free."""
        self._look, ledger = index, self.sides.base.evaluator.ledger
        while self.done < (end := self.plan.looks[index]):
            if self.plan.for_new_tasks:
                affordable = min(ledger.rollouts_left - ledger.planned, 2 * end) // 2
                end = min(end, max(self._queued + int(affordable), self.done + 1))
            await self._queue(end)
            for number, own in groupby(self.trials[self.done : end], lambda trial: trial[1]):
                await self.sides.run([task for task, _ in own], number)
            self.done = end

    async def fill_free_slots(self) -> None:
        """While a look waits for its slowest pair, queue later ones unless it may end the test."""
        evaluator, looks = self.sides.base.evaluator, self.plan.looks
        ledger, pool = evaluator.ledger, evaluator.runners
        while pool.size > 1 and (upcoming := bisect_right(looks, self._queued)) < len(looks):
            room = min(ledger.rollouts_left - ledger.planned, pool.free_capacity + 1)
            is_waiting = pool.busy and not pool.queue
            if (
                is_waiting
                and room >= 2
                and not any(map(self._may_end, range(self._look, upcoming)))
            ):
                with suppress(EvolveError):  # the look that needs these pairs will meet it too
                    await self._queue(min(self._queued + int(room) // 2, looks[upcoming]))
            await evaluator.next_change()

    def _may_end(self, look: int) -> bool:
        arrived = self.sides.arrived(self.trials[: self.plan.looks[look]])
        return bool(arrived) and Look(self.plan, look, arrived).verdict() is not None

    async def _queue(self, end: int) -> None:
        if end > self._queued:
            await self.sides.queue(self.trials[self._queued : end])
            self._queued = max(self._queued, end)


def _past_the_margin(verdict: Verdict, peak: str) -> Verdict:
    reason = (
        f"{verdict.reason}; but earlier savings have drawn on that margin, and against "
        f"{peak[:7]}, from before them, the score is not shown to be within it"
    )
    return replace(verdict, outcome="inconclusive", reason=reason, rule="margin")
