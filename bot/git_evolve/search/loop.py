"""The one loop: choose tasks, brief, propose, screen, measure, judge, record, promote."""

import itertools
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, replace
from functools import partial

from git_evolve import events
from git_evolve.budget.ledger import period_start
from git_evolve.config.policy import Policy
from git_evolve.diffs.edit_budget import max_edits
from git_evolve.errors import BudgetSpentError, ConfigError, EvolveError
from git_evolve.evals.evaluator import Evaluator, MeasuredHarness
from git_evolve.llm.saved_replies import SavedReplies
from git_evolve.progress import Progress
from git_evolve.proposers.brief import Evidence
from git_evolve.records import COST_NOUNS, Verdict, counted, summarise
from git_evolve.search.announcing import announce
from git_evolve.search.judging.background import background_in_run
from git_evolve.search.judging.judge import Judge
from git_evolve.search.parts import Case, Curriculum, Focus, Gate, Promoter
from git_evolve.search.proposing.briefing import Briefing
from git_evolve.search.proposing.drafting import Drafter
from git_evolve.store.state import publishing
from git_evolve.store.state.candidate import Candidate, Stage
from git_evolve.store.state.run_log import RunLog

_AWAITS_MEASUREMENT = Verdict("pending", "passed the critic, and is not measured yet")


class _NothingFailsError(Exception):
    pass


@dataclass
class Loop:
    """Plays a run's rounds. It never asks which method its three parts come from."""

    curriculum: Curriculum
    gate: Gate
    promoter: Promoter
    briefing: Briefing
    drafter: Drafter
    judge: Judge
    evaluator: Evaluator
    policy: Policy
    suite: str
    log: RunLog
    progress: Progress
    replies: SavedReplies
    keep_to_harness: Callable[[], None]
    """Takes out of the run all changes to files that have left the harness."""

    def __post_init__(self) -> None:
        self._state, self._ledger = self.log.state, self.evaluator.billing.ledger

    def run(self, rounds: int | None) -> None:
        """Play `rounds` more rounds or, without it, what is left of the policy's."""
        self.keep_to_harness()
        with self.promoter.searching():
            reason = self._search(rounds)
        if reason != self._state.stopped:
            self.log.record(events.Stopped(reason))

    def _search(self, rounds: int | None) -> str:
        """Returns why it stopped."""
        reason, is_final = f"played the {counted(rounds or 0, 'round')} asked for", rounds is None
        self._is_insistent = rounds is not None
        if rounds is None and (planned := self.policy.rounds):
            since = period_start(self._ledger.budget)
            rounds = planned - sum(at >= since for at in self._state.closed_at)
            reason = f"played the policy's {counted(planned, 'round')}; `--rounds N` plays more"
        try:
            for _ in itertools.count() if rounds is None else range(rounds):
                if not self._play_round():
                    reason, is_final = events.Stopped.NO_IDEAS, True
                    break
        except _NothingFailsError:
            saving = f"to save {COST_NOUNS[self.policy.gate.cost]}"
            reason = f"{events.Stopped.ALL_PASS}; add harder ones, or pass `--rounds N` {saving}"
        except BudgetSpentError as spent:
            reason, is_final = _explain(spent), not spent.is_pause
            self._salvage_round(spent)
        try:
            self.promoter.finish(is_final=is_final)
        except BudgetSpentError as spent:
            reason = _explain(spent)
        return reason

    def _play_round(self) -> bool:
        """False if the proposer has run out of ideas."""
        self.promoter.prepare()
        with self._open(self._state.parent) as parent:
            opened, focus, evidence = self._open_round(parent)
            if focus.needs_edit:
                self._try_candidates(opened, focus, parent, evidence)
            self.curriculum.learn(parent, focus, self._state.in_round(opened.round))
        moved = self.promoter.close(opened, partial(self._measure_made, opened, focus))
        self.replies.end_round()
        return moved or not self.curriculum.is_spent(self.drafter.exhausted)

    def _open_round(self, parent: MeasuredHarness) -> tuple[events.RoundOpened, Focus, Evidence]:
        state, policy, gate = self._state, self.policy, self.gate
        if (opened := state.open_round) and opened.suite == self.suite:
            if opened.score == 1 and self._is_perfect(parent):
                raise _NothingFailsError
            return opened, *self._choose(parent)
        with self._open(state.incumbent) as incumbent:
            self._require_budget_for_round(incumbent)
            calibrated = self._noise_sd(incumbent)
            score, tokens = gate.baseline(incumbent, state, self.suite)
            is_perfect = score == 1 and self._is_perfect(incumbent)
        self.progress.show_best(score)
        opened = events.RoundOpened(
            round=state.round,
            parent=state.parent,
            suite=self.suite,
            score=score,
            tokens=tokens,
            noise_sd=calibrated,
            noise_band=policy.gate.z * calibrated,
            max_edits=max_edits(state.round, gate.plan.expected_rounds, policy.edits),
            setup=self.evaluator.setup_key,
        )
        if is_perfect:
            self.log.record(opened)
            raise _NothingFailsError
        focus, evidence = self._choose(parent)
        by_model = focus.wants_analysis
        analysis = self.briefing.analyse(state.parent, self.suite, evidence, by_model=by_model)
        self.log.record(opened := replace(opened, analysis=analysis))
        self.progress.say(f"Round {opened.round + 1}: {self.curriculum.describe(opened)}.")
        return opened, focus, evidence

    def _noise_sd(self, incumbent: MeasuredHarness) -> float:
        """It is measured once for each suite."""
        if (given := self.gate.plan.given_noise_sd) is not None:
            return given
        earlier = [opened.noise_sd for opened in self._state.rounds if opened.suite == self.suite]
        return earlier[0] if earlier else self.gate.noise_sd(incumbent)

    def _is_perfect(self, start: MeasuredHarness) -> bool:
        """Whether a run whose first trials have all passed has nothing to look for."""
        if self._state.candidates:
            return False
        suite, ranked = self.evaluator.project.suite, self.gate.plan.tasks
        is_on_dev = ranked[0].split == "dev"
        measured = start.measure(ranked if is_on_dev else suite.evolve, range(1))
        if (
            measured.score == 1
            and self._is_insistent
            and (is_on_dev or measured.cost(self.policy.gate.cost) is not None)
        ):
            self.progress.warn(f"As {events.Stopped.ALL_PASS}, no edit can raise the score.")
            return False
        return measured.score == 1

    def _choose(self, parent: MeasuredHarness) -> tuple[Focus, Evidence]:
        focus = self.curriculum.choose(parent)
        return focus, focus.evidence or self.briefing.gather(parent, focus.seen)

    def _open(self, commit: str) -> AbstractContextManager[MeasuredHarness]:
        name = "the current harness" if commit == self._state.incumbent else "the parent"
        return self.evaluator.open(commit, name)

    def _require_budget_for_round(self, incumbent: MeasuredHarness) -> None:
        """A baseline is worth paying for only if a candidate can be compared with it."""
        is_new = all(opened.suite != self.suite for opened in self._state.rounds)
        gate, ledger = self.gate, self._ledger

        def require() -> None:
            missing = gate.missing_baseline(incumbent) if is_new else 0
            purpose = "the baseline with one candidate" if missing else "the next candidate"
            needed = missing + gate.plan.rollouts_per_round + gate.plan.rollouts_per_candidate
            ledger.require_rollouts(needed + gate.plan.rollouts_for_proof, purpose)

        self.drafter.reserve(len(self._state.slots) + 1)
        try:
            require()
            if is_new and ledger.budget.usd is not None:
                incumbent.measure(gate.plan.tasks[:1], range(1))  # to learn the price
                require()
        except BudgetSpentError as spent:
            if self._state.rounds or spent.is_pause:
                raise
            raise ConfigError(
                f"evolve.yaml: budget: too small to start: {spent}. Raise it."
            ) from None

    def _propose_and_screen(
        self, opened: events.RoundOpened, slot: int, evidence: Evidence
    ) -> Candidate:
        begun = next((c for c in self._state.in_round(opened.round) if c.slot == slot), None)
        if begun and begun.verdict:
            return begun
        if not begun:
            # A draft that could not be measured would be paid for in vain.
            needed = self.gate.plan.rollouts_per_candidate
            self._ledger.require_rollouts(needed, "the next candidate")
        number = begun.number if begun else len(self._state.slots) + 1
        stalled = self.gate.is_stalled(self._state, opened)
        brief = self.curriculum.aim(self.briefing.brief(opened, slot, number, evidence, stalled))
        candidate = self.drafter.draft(opened, slot, brief)
        if candidate.draft:
            self._record(candidate, _screening_verdict(candidate))
        return candidate

    def _try_candidates(
        self, opened: events.RoundOpened, focus: Focus, parent: MeasuredHarness, evidence: Evidence
    ) -> None:
        """With several slots, each candidate's trials run while the next is drafted."""
        waiting: list[tuple[Case, ExitStack]] = []

        def judge_waiting() -> None:
            while waiting:
                self._judge(*waiting.pop(0))

        with ExitStack() as harnesses:
            for slot in range(self.policy.candidates):
                try:
                    candidate = self._propose_and_screen(opened, slot, evidence)
                    own = harnesses.enter_context(ExitStack())
                    if case := self._case(opened, focus, parent, candidate, own):
                        self.gate.queue_ahead(case)
                        waiting.append((case, own))
                except EvolveError:
                    judge_waiting()  # their trials are under way, and the money for them is kept
                    raise
                if self.evaluator.runner.jobs == 1:
                    judge_waiting()
            judge_waiting()

    def _case(
        self,
        opened: events.RoundOpened,
        focus: Focus,
        parent: MeasuredHarness,
        candidate: Candidate,
        harness: ExitStack,
    ) -> Case | None:
        if candidate.stage is not Stage.AWAITS_MEASUREMENT:
            return None
        number, branch = candidate.number, publishing.branch_of(self.log.name, candidate)
        child = self.evaluator.open(
            str(candidate.commit), f"candidate {number}", candidate=number, branch=branch
        )
        return Case(self._state, opened, focus, candidate, parent, harness.enter_context(child))

    def _judge(self, case: Case, harness: ExitStack) -> None:
        with harness:
            background = background_in_run(self._state, case.candidate.parent, [case.candidate])
            verdict = self.judge.in_round(self.gate, case, background)
        self._record(case.candidate, verdict)

    def _measure_made(self, opened: events.RoundOpened, focus: Focus, made: Candidate) -> None:
        """A promoter's cherry-pick or revert is screened and measured like any other candidate."""
        if made.draft and not made.verdict:
            self.drafter.screen(made, made.draft)
            self._record(made, _screening_verdict(made))
        with self._open(made.parent) as parent, ExitStack() as harnesses:
            if case := self._case(opened, focus, parent, made, harnesses):
                self._judge(case, harnesses)

    def _record(self, candidate: Candidate, verdict: Verdict) -> None:
        self.log.record(events.Judged(candidate.number, verdict))
        publishing.publish(self.log, [candidate])
        if not candidate.is_pending:
            announce(self.progress, candidate)

    def _salvage_round(self, spent: BudgetSpentError) -> None:
        """Leave no screened draft without its note, and no paid-for winner unpromoted.

        A round without a winner stays open, as does one that only ran out of this invocation's
        minutes in the middle of a measurement: the next `run` finishes it.
        """
        if (opened := self._state.open_round) is None:
            return
        candidates = self._state.in_round(opened.round)
        for candidate in candidates:
            if candidate.findings and not candidate.verdict:
                self._record(candidate, _screening_verdict(candidate))
        publishing.publish(self.log, candidates)
        half_measured = any(c.stage is Stage.AWAITS_MEASUREMENT for c in candidates)
        if opened.suite == self.suite and not (half_measured and spent.is_pause):
            self.promoter.salvage(opened)


def _explain(spent: BudgetSpentError) -> str:
    return f"{spent}; {'the next run goes on' if spent.is_pause else events.Stopped.RAISE_IT}"


def _screening_verdict(candidate: Candidate) -> Verdict:
    if candidate.findings:
        return Verdict("screened", summarise(candidate.findings), "critic")
    return _AWAITS_MEASUREMENT
