"""Proving the leaders against the incumbent, on tasks that played no part in choosing them."""

import math
import time
from dataclasses import replace
from statistics import NormalDist

from git_evolve import events
from git_evolve.budget.ledger import period_start
from git_evolve.critic.screening import Critic
from git_evolve.engine.announcing import announce_together
from git_evolve.engine.background import background_in_run
from git_evolve.engine.core import Method
from git_evolve.engine.holds import hold, sensitive
from git_evolve.methods.mixes.aiming import repairs
from git_evolve.methods.mixes.budget_plan import SMALLEST_PROOF, with_replay
from git_evolve.methods.mixes.estimates import Estimates
from git_evolve.methods.mixes.experiment import Experiment
from git_evolve.methods.mixes.sets import Mix
from git_evolve.methods.mixes.statements import Statements, idle_removals
from git_evolve.project.drafts import commit_edits
from git_evolve.records import Verdict, counted
from git_evolve.stats import allowance
from git_evolve.stats.power import FEWEST_TASKS, critical_gain, describe_smallest_gain
from git_evolve.stats.statistics import Z_90
from git_evolve.store.state.candidate import Candidate
from git_evolve.store.state.run_state import Proof

_PATIENCE_SECONDS = 7 * 86_400
"""A clear gain is proved after a week at most, where short jobs take months over one budget."""
_SURE = 0.95
_ON_A_LIMIT = ("total_cost", "guard", "must_pass", "unmeasured")
"""A proof that ends on one of these has not tested the gain, so it uses up no error rate."""


class Prover:
    """Only its proofs move the branch."""

    def __init__(self, method: Method, experiment: Experiment, critic: Critic) -> None:
        self._method, self._experiment, self._critic = method, experiment, critic
        self._engine, self._funds = experiment.engine, experiment.funds
        self._state, self._gate = self._engine.state, self._engine.policy.gate
        self._unseen = method.unseen(self._state) or []
        self.told: dict[Candidate, Verdict | None] = {}
        """The verdicts that it has announced."""

    @property
    def introduction(self) -> str:
        tasks = counted(len(self._unseen), "task")
        if len(self._unseen) < FEWEST_TASKS:
            return (
                f"Only {tasks} can be kept from the proposer, and testing an edit takes at least "
                f"{FEWEST_TASKS}. Add tasks, or this run can rank its edits but accept none."
            )
        assert self._state.settings and self._state.settings.smallest_gain is not None
        power = describe_smallest_gain(self._state.settings.smallest_gain)
        return f"The final test of the edits uses {tasks} that no proposer sees. {power}"

    def update_reach(self) -> None:
        """What a budget in dollars can detect is known only once the rollouts have a price."""
        settings, gain = self._state.settings, self._funds.whole.smallest_gain
        if settings and self._engine.ledger.budget.usd and gain != settings.smallest_gain:
            self._engine.record(replace(settings, smallest_gain=gain))

    @property
    def _proofs(self) -> list[Proof]:
        """Those of this search."""
        return [p for p in self._state.proofs[self._state.conclusion.proofs :] if p.terms.stake]

    @property
    def _last_proofs(self) -> list[Proof]:
        now = (self._engine.suite, self._funds.name)
        return [
            p for p in self._proofs if p.terms.is_final and (p.terms.suite, p.terms.funds) == now
        ]

    @property
    def has_begun_last_proofs(self) -> bool:
        return bool(self._last_proofs)

    @property
    def unfinished(self) -> events.ProofOpened | None:
        return next((proof.terms for proof in self._proofs[-1:] if not proof.verdict), None)

    async def finish_interrupted(self) -> None:
        """One that a person's change has overtaken is dropped, and counts as never begun."""
        state, tips = self._state, {candidate.commit for candidate in self._state.stack}
        if (terms := self.unfinished) is None or not terms.tasks or terms.commit not in tips:
            return
        if (terms.base, terms.suite) == (state.incumbent, self._engine.suite):
            await self._settle(terms)

    async def prove_if_overdue(self) -> None:
        """It takes little of the budget and of the error rate, so the gain must look clear.

        Leaders that are still in doubt wait for more mixes, if the others gain enough without them.
        """
        state, experiment = self._state, self._experiment
        begun = state.closed_at[state.conclusion.rounds :][:1]
        last = max([*begun, *(proof.at for proof in self._proofs)], default=math.inf)
        if time.time() - last < _PATIENCE_SECONDS or any(map(self._is_forfeited, self._proofs)):
            return
        rollouts = min(self._funds.plan.proof / 2, self._funds.spare)
        estimates = experiment.fit()
        leaders, values = experiment.leaders(estimates)[0], estimates.standings.values
        sure = Mix(number for number in leaders if values[number].chance > _SURE)
        for mix in filter(None, (self._untried_best_of(estimates, sure), leaders)):
            effect = estimates.effect(mix)
            needed = 1.5 * self._critical_gain(estimates, mix, rollouts, is_final=False)
            if effect.low > 0 and effect.gain > needed:
                if await self._passes_checks(mix):
                    await self._prove(estimates, mix, rollouts, is_final=False)
                return

    async def prove_leaders(self) -> None:
        """After a proof that fails, try again with a smaller set while that has a chance."""
        experiment, funds = self._experiment, self._funds
        while not self._is_done:
            estimates = experiment.fit()
            if not (chosen := self._next_set(estimates)):
                break
            chosen = self._most_promising(estimates, chosen)
            if await self._passes_checks(chosen):
                await self._prove(estimates, chosen, funds.left, is_final=True)
        self.state_effects(self._left_to_offer(), is_final=True)

    def _left_to_offer(self) -> Mix:
        """The candidates that stay pending, for a person to take or a larger budget to prove."""
        experiment, state = self._experiment, self._state
        estimates = experiment.fit(with_proofs=not self._is_done)
        leaders = experiment.leaders(estimates)[0]
        if self._is_done:  # the others were passed over, and only just lead now
            return self._untried_best_of(estimates, self._idle_removals(estimates, leaders))
        for proof in self._last_proofs[-1:]:
            verdict, tested = (
                proof.verdict,
                Mix(c.number for c in state.waiting_in(proof.terms.commit)),
            )
            found = verdict.comparison if verdict and verdict.outcome == "inconclusive" else None
            if found and self._is_forfeited(proof) and tested <= set(estimates.entrants):
                if found.gain > 0 or found.saves:
                    return tested
                return Mix() if leaders == tested else leaders
        return leaders

    def state_effects(self, leaders: Mix, *, is_final: bool) -> None:
        """Line the leaders up on one branch, and give each waiting candidate its latest figures."""
        self._line_up(leaders)
        if self._experiment.candidates():
            estimates = self._experiment.fit(with_proofs=True)
            stated = Statements(self._experiment, estimates, leaders, is_final)
            self._engine.record(*stated.changes(exactly=True))

    @property
    def _is_done(self) -> bool:
        return any(proof.has_succeeded for proof in self._last_proofs)

    def _next_set(self, estimates: Estimates) -> Mix:
        """The leaders or, if they have had their proof, the surest of them. Empty if in vain.

        It reads only the scores of the search, so that the proof's own tasks choose nothing.
        """
        leaders, values = self._experiment.leaders(estimates)[0], estimates.standings.values
        chosen = self._untried_best_of(estimates, leaders)
        if not chosen and self._last_proofs:
            surest = sorted(leaders, key=lambda number: -values[number].chance)
            chosen = self._untried_best_of(estimates, Mix(surest[: (len(surest) + 1) // 2]))
        if not chosen or self._funds.left < min(SMALLEST_PROOF, self._funds.plan.proof):
            return Mix()
        effect = estimates.effect(chosen)
        slack = allowance.margin_for(effect.cost, estimates.gate) if effect.saves else 0
        needed = self._critical_gain(estimates, chosen, self._funds.left, is_final=True)
        if any(self._is_forfeited(proof) for proof in self._last_proofs):
            return chosen if effect.gain > needed else Mix()
        may_save = slack and len(self._unseen) >= FEWEST_TASKS
        return chosen if may_save or effect.high > needed else Mix()

    def _most_promising(self, estimates: Estimates, mix: Mix) -> Mix:
        """The whole set, or only its edits that leave some rollouts alone.

        Those share most of each pair with the base, so a smaller gain of theirs can be proved.
        """

        def expected_gain(own: Mix) -> float:
            effect = estimates.effect(own)
            needed = self._critical_gain(estimates, own, self._funds.left, is_final=True)
            noise = needed / NormalDist().inv_cdf(1 - self._error_rate(is_final=True))
            doubt = math.hypot(noise, (effect.high - effect.low) / 2 / Z_90)
            return effect.gain * NormalDist(needed, doubt).cdf(effect.gain) if needed < 1 else 0

        late = Mix(number for number in mix if estimates.firing([number]) < 1)
        if late and late != mix and (part := self._untried_best_of(estimates, late)):
            return max(mix, part, key=expected_gain)
        return mix

    def _critical_gain(
        self, estimates: Estimates, mix: Mix, rollouts: float, *, is_final: bool
    ) -> float:
        """The gain that a proof of this size would have to find. One that failed tells it best."""
        rate, tasks = self._error_rate(is_final=is_final), len(self._unseen)
        firing = estimates.firing(mix)
        rollouts = with_replay(rollouts, firing)
        needed = critical_gain(tasks, rollouts / 2, rate, estimates.noise * firing)
        for proof in filter(self._is_forfeited, self._last_proofs):
            if proof.verdict and (found := proof.verdict.comparison):
                had = min(
                    proof.terms.rollouts, 2 * tasks if estimates.is_deterministic else math.inf
                )
                widening = math.sqrt(max(had / max(rollouts, 1), 1))
                error = (found.high - found.low) / 2 / Z_90
                needed = max(needed, NormalDist().inv_cdf(1 - rate) * error * widening)
        return needed

    def _error_rate(self, *, is_final: bool) -> float:
        since = period_start(self._engine.ledger.budget)
        used = (
            p.terms.stake for p in self._state.proofs if p.at >= since and self._is_forfeited(p)
        )
        return allowance.next_error_rate(self._gate, used, is_final=is_final)

    def _is_forfeited(self, proof: Proof) -> bool:
        verdict = proof.verdict
        return verdict is not None and not proof.has_succeeded and verdict.rule not in _ON_A_LIMIT

    async def _passes_checks(self, mix: Mix) -> bool:
        """False if they have shown a fault, which has been traced so that the rest can go on."""
        experiment = self._experiment
        commit, tracer = self._commit_of(mix), experiment.tracer
        return (
            not await tracer.finds_leak(self._critic, mix, commit)
            and await experiment.answers(mix)
            and not await tracer.finds_unsafe(mix, commit, experiment.next_trial)
        )

    async def _prove(
        self, estimates: Estimates, mix: Mix, rollouts: float, *, is_final: bool
    ) -> None:
        """What needs no approval is proved first, so that it does not wait with what does."""
        engine, state, experiment = self._engine, self._state, self._experiment
        members = [state.slots[number] for number in mix]
        if gone := {c.number for c in members if not c.is_pending}:  # once written off
            stated = Statements(experiment, estimates, mix).changes(exactly=False)
            engine.record(*(each for each in stated if each.candidate in gone))
        risky = {
            c.number for c in members if sensitive(engine.project, c.parent, str(c.commit), c.edits)
        }
        part = (
            self._untried_best_of(estimates, mix - risky - self._idle_removals(estimates, mix))
            or mix
        )
        # A removal is only ever offered, so no budget is kept back to prove it afterwards.
        if is_final and not risky <= part:
            is_final, rollouts = False, rollouts / 2
        commit, rate = self._line_up(part), self._error_rate(is_final=is_final)
        experiment.note(part, commit)
        unused = engine.evaluator.first_unused_trial([commit, *self._peaks()])
        terms = events.ProofOpened(
            base=state.incumbent,
            commit=commit,
            suite=engine.suite,
            first_trial=max(unused, experiment.next_trial),
            rollouts=int(with_replay(min(rollouts, self._funds.left), estimates.firing(part))),
            error_rate=rate,
            stake=rate,
            funds=self._funds.name,
            is_final=is_final,
            tasks=tuple(task.id for task in self._unseen),
        )
        engine.record(terms)
        await self._settle(terms)

    async def _settle(self, terms: events.ProofOpened) -> None:
        """A set that is refused may still hold good edits, so its members stay in the search."""
        engine, experiment = self._engine, self._experiment
        proved = [candidate for candidate in self._state.line(terms.commit) if candidate.is_pending]
        mix = Mix(candidate.number for candidate in proved)
        own = verdict = await self._test(terms, proved)
        is_refused = verdict.outcome not in ("accepted", "held")
        if verdict.outcome == "inconclusive" or (is_refused and len(proved) > 1):
            own = replace(verdict, outcome="pending")
        if len(proved) > 1:
            own = replace(own, reason=f"as one of {len(proved)} tested together, {own.reason}")
        estimates = experiment.fit(with_proofs=True)
        due = mix | {c.number for c in experiment.candidates() if not c.effect}
        stated = Statements(experiment, estimates, mix).changes(exactly=True)
        changes: list[events.Event] = [each for each in stated if each.candidate in due]
        changes.append(events.ProofClosed(terms.commit, verdict))
        changes += [events.Judged(candidate.number, own) for candidate in proved]
        if own.outcome not in ("accepted", "pending"):
            changes.append(events.Restacked(self._state.incumbent))
        if verdict.outcome == "accepted":
            changes += repairs(
                self._state, proved, estimates.expected(mix), engine.policy.curriculum
            )
        engine.record(*changes)
        announce_together(engine.progress, proved, verdict)
        self.told |= {candidate: candidate.verdict for candidate in proved}

    async def _test(self, terms: events.ProofOpened, leaders: list[Candidate]) -> Verdict:
        engine, state = self._engine, self._state
        engine.progress.say(
            f"Testing the {counted(len(leaders), 'leading candidate')} against the evolution "
            f"branch, in at most {counted(terms.rollouts, 'new rollout')}."
        )
        background = replace(
            background_in_run(state, terms.base, leaders), peaks=self._peaks(), shown=()
        )
        verdict = await self._method.judge.on_new_trials(
            engine.evaluator, terms, background, "the leaders", leaders[-1].number
        )
        removals: list[str] = []
        if verdict.rule != "gain" or len(leaders) > 1:
            estimates = self._experiment.fit(with_proofs=True)
            removals = [
                said for c in leaders for said in idle_removals(engine.project, c, estimates)
            ]
        if verdict.outcome != "accepted":
            return replace(verdict, flags=(*verdict.flags, *removals))
        return hold(engine.project, state, terms.commit, verdict, removals) or verdict

    def _line_up(self, mix: Mix) -> str:
        """Each candidate's branch moves onto the one before it. Returns the tip."""
        project, state, tip = self._engine.project, self._state, self._state.incumbent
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
            self._engine.record(*moves, events.Restacked(tip))
        return tip

    def _idle_removals(self, estimates: Estimates, mix: Mix) -> Mix:
        project, slots = self._engine.project, self._state.slots
        return Mix(number for number in mix if idle_removals(project, slots[number], estimates))

    def _untried_best_of(self, estimates: Estimates, allowed: Mix) -> Mix:
        """Chosen anew, since those that are left out may have kept the rest within the cap.

        It is empty if that set has had its proof: one set gets one proof from one budget.
        """
        standings, project = estimates.standings, self._engine.project
        values = {number: value for number, value in standings.values.items() if number in allowed}
        part, _ = self._experiment.merger.settle(replace(standings, values=values).leaders)
        commit, now = self._commit_of(part), (self._engine.suite, self._funds.name)
        settled = (proof.terms for proof in self._state.proofs if proof.verdict)
        tried = (terms for terms in settled if (terms.suite, terms.funds) == now)
        was_tried = any(project.same_harness(terms.commit, commit) for terms in tried)
        return Mix() if was_tried else part

    def _commit_of(self, mix: Mix) -> str:
        merger = self._experiment.merger
        return merger.commit(mix, str(merger.tree(mix)))

    def _peaks(self) -> list[str]:
        promotions = self._state.promotions
        return allowance.peaks([(p.terms.base, p.verdict) for p in promotions if p.verdict])
