"""The default policy's cheap checks. A candidate that survives them is stacked, not promoted."""

import random
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count

from git_evolve.config.policy import Policy
from git_evolve.events import RoundOpened
from git_evolve.project.base import Project
from git_evolve.records import Task, Trial, Verdict, counted, derive_seed
from git_evolve.rules.acceptance import sequential
from git_evolve.rules.acceptance.limits import check_guard
from git_evolve.rules.acceptance.rulings import Ruling, describe_tokens, exceeds
from git_evolve.rules.stats import basis, paired, statistics
from git_evolve.rules.stats.paired import Pair
from git_evolve.rules.steering.pool import in_random_order
from git_evolve.search.judging.evidence import cite
from git_evolve.search.judging.pairing import Pairing
from git_evolve.search.judging.proof import SequentialTest
from git_evolve.search.methods.stacking import estimates, tryouts
from git_evolve.search.methods.stacking.expected_scores import ExpectedScores
from git_evolve.search.parts import Assessment, Background, Case, Comparer, Forecast, Gate, GatePlan
from git_evolve.store.state.run_state import RunState
from git_evolve.trials.evaluator import MeasuredHarness

_SURVEY_SHARE = 1 / 8
_REPEATED_TASKS = 12
"""So many of the survey's tasks run twice, to learn the noise."""
_WIDEST_CLAIM = 6
_RACE_STEP = 6
_FEW_IDEAS = 20
_PLENTY = 34
"""With so many rollouts for each, every candidate can be raced beside its parent."""
_BEYOND_DOUBT = 3
_LEAST_FOR_CANDIDATE, _LEAST_FOR_PROOF = 12, 32


class TryoutGate(Gate):
    """Tries a candidate on the tasks that it aimed at, or else races it against its parent."""

    def __init__(self, project: Project, policy: Policy, *, aims: bool) -> None:
        self._guards, self._policy = project.config.guards, policy
        self._suite = project.suite
        self._step = max(_RACE_STEP, project.config.runner.jobs)
        budget = project.budget(policy)
        self.rollouts = budget.rollouts or 20 * len(self._suite.judged)
        if budget.usd is not None and (price := project.config.runner.usd_per_rollout):
            self.rollouts = min(self.rollouts, int(budget.usd / price))
        size = max(int(self.rollouts * _SURVEY_SHARE), 2 * _REPEATED_TASKS)
        self.tasks = in_random_order(self._suite.evolve, "survey")[:size]
        self.trials = range(1)
        searching = self.rollouts * (1 - policy.stack.proof_share) - self.baseline_rollouts
        searching = max(searching, tryouts.USUAL_ROLLOUTS)
        limits = [budget.proposals, policy.rounds and policy.rounds * policy.candidates]
        limits += [] if aims else [_FEW_IDEAS]
        ideas = min([searching / tryouts.USUAL_ROLLOUTS, *filter(None, limits)])
        self.expected_rounds = policy.rounds or max(round(ideas / policy.candidates), 1)
        self._effort = searching / ideas
        self._race_rule = tryouts.Race.affordable(self._effort, len(self._suite.evolve))

    @property
    def plan(self) -> GatePlan:
        return GatePlan(
            self.tasks,
            self.trials,
            _LEAST_FOR_CANDIDATE,
            self.expected_rounds,
            rollouts_for_proof=_LEAST_FOR_PROOF,
            other_tasks=self._suite.judged,
        )

    @property
    def comparer(self) -> Comparer:
        return SequentialTest(self._policy, self._guards, self._suite)

    @property
    def baseline_rollouts(self) -> int:
        return len(self.tasks) + len(self.tasks[:_REPEATED_TASKS])

    def missing_baseline(self, incumbent: MeasuredHarness) -> int:
        repeats = incumbent.stored(self.tasks[:_REPEATED_TASKS], range(1, 2))
        return incumbent.stored(self.tasks, self.trials).missing + repeats.missing

    def baseline(
        self, incumbent: MeasuredHarness, state: RunState, suite: str
    ) -> tuple[float, float | None]:
        if state.rounds and state.rounds[-1].suite == suite and state.score is not None:
            return state.score, None
        return super().baseline(incumbent.spend_on("aim"), state, suite)

    def noise_sd(self, unchanged: MeasuredHarness) -> float:
        unchanged.spend_on("aim").require(self.tasks, self.trials)
        repeated = unchanged.measure(self.tasks[:_REPEATED_TASKS], range(2))
        return statistics.noise_sd(
            statistics.trial_variance(repeated) or 0, len(self._suite.judged)
        )

    def is_stalled(self, state: RunState, opened: RoundOpened) -> bool:
        survived = (c.round for c in state.line(opened.parent))
        return opened.round - max(survived, default=-1) > self._policy.steering.stall_window

    def forecast(self, *, steady: bool) -> Forecast:
        proof = estimates.proof_size(self.rollouts, self._policy)
        useful = min(proof, 2 * len(self._suite.judged)) if steady else proof
        rate = self._policy.gate.error_rate
        gain = sequential.smallest_gain(2 * statistics.COIN_VARIANCE, useful, rate)
        per_candidate = round(min(self._effort, tryouts.DEAREST_RACE))
        return Forecast(self.baseline_rollouts, per_candidate, proof, gain)

    def try_in_round(self, case: Case, background: Background) -> Assessment:
        verdict = self._judge(case)
        if verdict.outcome == "accepted" and (refusal := self._check_growth(case)):
            verdict = refusal.verdict(verdict.comparison)
        return Assessment(verdict, is_rough=True)

    def _judge(self, case: Case) -> Verdict:
        claims = estimates.claims_of(case.state)
        if tasks := self._claimed(case):
            pairs, fixed = self._try_claim(case, tasks)
            aim = f"of the {counted(len(tasks), 'task')} that it aimed at"
            if fixed:
                ruling = Ruling(True, "claim_held", f"fixed {len(fixed)} {aim}")
                return self._verdict(case, ruling, pairs, [task.id for task in fixed])
            if not self._deserves_a_race(case, claims, pairs):
                return self._verdict(case, Ruling(False, "claim", f"fixed none {aim}"), pairs)
        return self._race(case, pooled=claims.have_dried_up and self._effort < _PLENTY)

    def _deserves_a_race(self, case: Case, claims: tryouts.Claims, pairs: Sequence[Pair]) -> bool:
        """Having missed its aim, it may still save tokens, or help elsewhere."""
        if self._effort >= _PLENTY or claims.have_dried_up:
            return True
        first = case.focus.trials.start
        expected = estimates.expected_scores_of(case.state, case.parent, first)
        if tryouts.looks_cheaper(pairs, expected.token_noise):
            return True
        if claims.held:
            return False
        # Nothing shows yet that this proposer hits what it aims at, so other failures get a try.
        others = in_random_order(self._suite.evolve, case.candidate.number)
        tried = {pair.task for pair in pairs}
        failing = [t for t in others if t not in tried and expected.chance(t) < 0.5][:_RACE_STEP]
        seen = Pairing(case.parent, case.child).run_candidate(failing, first)
        better = sum((trial.score or 0) > expected.chance(task) for task, trial in seen.items())
        return better >= (1 if expected.is_steady else 2)

    def _check_growth(self, case: Case) -> Ruling | None:
        cap = self._policy.gate.max_token_growth
        return estimates.check_growth(case.state, case.child, cap, _BEYOND_DOUBT)

    def _claimed(self, case: Case) -> Sequence[Task]:
        """The tasks that its edits name or, failing that, the failures that it was shown."""
        named = {task for edit in case.candidate.edits for task in edit.predicts}
        predicted = [task for task in self._suite.evolve if task.id in named]
        shown = case.focus.tasks if case.state.batches[case.opened.round].is_claim else ()
        return predicted[:_WIDEST_CLAIM] or shown

    def _try_claim(self, case: Case, tasks: Sequence[Task]) -> tuple[list[Pair], list[Task]]:
        """The parent runs again only where the candidate beats its last trial."""
        first = case.focus.trials.start
        pairing = Pairing(case.parent.spend_on("claim"), case.child.spend_on("claim"))
        after, history = pairing.run_candidate(tasks, first), case.parent.history(first)
        last = {task: history[task.key][-1] for task in tasks if task.key in history}
        no_better = [
            Pair(task, before, after[task])
            for task, before in last.items()
            if not exceeds(after[task].score or 0, before.score or 0)
        ]
        hopeful = [task for task in tasks if all(pair.task != task for pair in no_better)]
        fixed = _confirm_gains(pairing, hopeful, first)
        return no_better + pairing.pairs, fixed

    def _race(self, case: Case, *, pooled: bool) -> Verdict:
        ledger, first = case.parent.billing.ledger, case.focus.trials.start
        expected = estimates.expected_scores_of(case.state, case.parent, first, offspring=pooled)
        pairing = Pairing(case.parent.spend_on("race"), case.child.spend_on("race"))
        steps = self._beside_parent(case, pairing, once=expected.is_steady)
        if pooled and not expected.is_steady:
            steps = self._against_expected(case, pairing, expected)
        race, reserve = self._race_rule, estimates.proof_reserve(ledger, self._policy)
        keep = None
        while keep is None:
            is_last = next(steps) or ledger.rollouts_left < reserve + self._step
            if refusal := pairing.pairs and self._check_growth(case):
                return self._verdict(case, refusal, pairing.pairs)
            if pairing.pairs:
                keep = race.decide(pairing.pairs, is_last=is_last)
            elif is_last:
                return Verdict("invalid", "its parent has no result to compare with", "unmeasured")
        found = paired.compare(pairing.pairs, statistics.Z_90)
        reason = (
            f"scored {found.candidate:.2f} against {found.base:.2f} in a race of "
            f"{counted(len(pairing.pairs), 'trial')}, with {describe_tokens(found)}"
        )
        return self._verdict(case, Ruling(keep, "race", reason), pairing.pairs)

    def _beside_parent(self, case: Case, pairing: Pairing, *, once: bool) -> Iterator[bool]:
        """Runs a step, and yields whether it was the last. Siblings share the parent's trials."""
        state, seed = case.state, case.parent.evaluator.seed
        rounds = (r.round for r in state.rounds if r.parent == case.opened.parent)
        first = min(state.batches[index].first_trial for index in rounds if index in state.batches)
        for number in count(first):
            order = in_random_order(self._suite.evolve, seed, case.parent.harness.key, number)
            while order:
                size = max(self._step, len(pairing.pairs) // 2)
                affordable = min(size, case.parent.billing.ledger.rollouts_left // 4)
                size = max(int(affordable), 1)
                pairing.run(order[:size], number)
                order = order[size:]
                yield once and not order

    def _against_expected(
        self, case: Case, pairing: Pairing, expected: ExpectedScores
    ) -> Iterator[bool]:
        """Only the candidate runs, on the tasks whose outcome is most open to a nudge."""
        chance = random.Random(derive_seed(case.parent.evaluator.seed, case.candidate.number))
        pooled = {task: expected.pooled(task) for task in self._suite.evolve}
        used = Counter[Task]()

        def worth(task: Task) -> float:
            score, weight = pooled[task]
            return score * (1 - score) * weight / (weight + 1 + used[task]) + chance.random() / 50

        for number in count(case.focus.trials.start + tryouts.LONGEST_CLAIM):
            tasks = sorted(pooled, key=worth, reverse=True)[: self._step]
            used.update(tasks)
            before = {t: Trial(t.key, number, pooled[t][0], 0, expected.tokens(t)) for t in tasks}
            pairing.pair(before, pairing.run_candidate(tasks, number))
            yield False

    def _verdict(
        self, case: Case, ruling: Ruling, pairs: Sequence[Pair], fixed: Sequence[str] = ()
    ) -> Verdict:
        if not pairs:
            return ruling.verdict(None)
        comparison = paired.compare(pairs, statistics.Z_90)
        for name, guard in self._guards.items() if ruling.admissible else ():
            if found := paired.metric(pairs, name):
                doubt = _BEYOND_DOUBT * found.error
                ruling = check_guard(name, guard, found.change, doubt) or ruling
        comparison = replace(comparison, fixed=tuple(fixed or comparison.fixed))
        verdict = ruling.verdict(comparison)
        return cite(verdict, basis.of_pairs(pairs), case.parent, case.child)


def _confirm_gains(pairing: Pairing, tasks: Sequence[Task], first: int) -> list[Task]:
    """Those of these tasks that the candidate is ahead on, once it has won; or none."""
    changes: dict[Task, list[float]] = {task: [] for task in tasks}
    in_play = list(tasks)
    for number in range(first, first + tryouts.LONGEST_CLAIM):
        for pair in pairing.run(in_play, number):
            changes[pair.task].append(pair.change)
        in_play = [task for task in in_play if tryouts.is_in_play(changes[task])]
        if tryouts.has_won([change for task in tasks for change in changes[task]]):
            return [task for task in tasks if tryouts.is_fixed(changes[task])]
    return []
