"""The one loop: choose tasks, brief, propose, screen, measure, judge, record, promote."""

import itertools
import shutil
from contextlib import AbstractContextManager

from git_evolve import events
from git_evolve.errors import BudgetSpentError, ConfigError
from git_evolve.records import Verdict, counted, digest
from git_evolve.roles.brief import Evidence
from git_evolve.roles.critic import Critic
from git_evolve.roles.rule_review import RuleReview
from git_evolve.rules.edit_budget import max_edits
from git_evolve.search.batches import BatchChooser
from git_evolve.search.briefing import Briefing
from git_evolve.search.context import RunContext, make_proposer
from git_evolve.search.curricula import Curriculum, InBatches, WholeSuite
from git_evolve.search.drafting import Drafter, summarise
from git_evolve.search.gates import Case, Focus, RoundGate
from git_evolve.search.lineage import Lineage
from git_evolve.search.merge_queue import MergeQueue
from git_evolve.search.promotion import Promotion, RoundWinner, announce
from git_evolve.search.survey import Survey
from git_evolve.search.tryout_gate import make_gate
from git_evolve.store import derived
from git_evolve.store.candidate import Candidate
from git_evolve.store.run_log import read_logs
from git_evolve.trials.evaluator import Subject
from git_evolve.trials.ledger import period_start
from git_evolve.trials.rollouts import Billing

_AWAITS_MEASUREMENT = Verdict("pending", "passed the critic, and is not measured yet")


class Loop:
    def __init__(self, context: RunContext) -> None:
        project, ledger = context.project, context.ledger
        config = project.config
        proposer = make_proposer(
            project, context.workspace, ledger, context.progress, context.replies
        )
        model = context.model(config.model)
        others = read_logs(project.repo, "runs", but=context.log.name)
        rules = RuleReview(project, context.log.state, others)
        critic = Critic(project, context.policy, context.workspace, ledger, model, rules)
        self._context = context
        self._log = context.log
        self._state = context.log.state
        self._briefing = Briefing(context, model if proposer.reads_analysis else None, others)
        self._drafter = Drafter(context, proposer, critic)
        self._gate = gate = make_gate(project, context.policy, aims=proposer.aims)
        self._lineage = Lineage(context, model)
        self._evaluator = evaluator = context.evaluator(
            config.runner, Billing(ledger, config.runner.usd_per_rollout)
        )
        _ = evaluator.place  # a missing sandbox stops the run before it pays for a proposal
        self._suite = digest(
            evaluator.setup_key,
            sorted({task.key for task in (*project.suite.evolve, *gate.all_tasks)}),
            len(gate.trials),
        )
        self._curriculum: Curriculum = WholeSuite(Focus(gate.tasks, gate.trials))
        self._promotion: Promotion
        chooser = BatchChooser(context, evaluator, model, self._suite)
        if isinstance(gate, RoundGate):
            self._promotion = RoundWinner(context, gate, self._lineage)
            if context.policy.curriculum.kind != "whole_suite":
                self._curriculum = InBatches(chooser, self._briefing)
        else:
            self._promotion = MergeQueue(context, evaluator, self._suite)
            self._curriculum = Survey(chooser, self._briefing, aims=proposer.aims)

    def run(self, rounds: int | None) -> None:
        """Play `rounds` more rounds or, without it, what is left of the policy's."""
        reason, is_final = f"played the {counted(rounds or 0, 'round')} asked for", rounds is None
        if rounds is None and (planned := self._context.policy.rounds):
            since = period_start(self._context.ledger.budget)
            rounds = planned - sum(at >= since for at in self._state.closed_at)
            reason = f"played the policy's {counted(planned, 'round')}; `--rounds N` plays more"
        try:
            for _ in itertools.count() if rounds is None else range(rounds):
                if not self._play_round():
                    reason, is_final = "the proposer has nothing left to try", True
                    break
        except BudgetSpentError as spent:
            reason, is_final = _explain(spent), not spent.is_pause
            self._salvage_round(spent)
        try:
            self._promotion.finish(is_final=is_final)
        except BudgetSpentError as spent:
            reason = _explain(spent)
        if reason != self._state.stopped:
            self._log.record(events.Stopped(reason))

    def _play_round(self) -> bool:
        """False if the proposer has run out of ideas."""
        self._promotion.prepare()
        with self._subject(self._state.parent) as parent:
            opened, focus, evidence = self._open_round(parent)
            for slot in range(self._context.policy.candidates * self._curriculum.needs_patch()):
                candidate = self._propose_and_screen(opened, slot, evidence)
                self._measure_and_judge(opened, focus, parent, candidate)
            self._curriculum.learn(parent, focus, self._state.in_round(opened.round))
        moved = self._promotion.close(opened, self._next_parent(opened, focus))
        shutil.rmtree(self._context.replies, ignore_errors=True)
        return moved or not self._curriculum.is_spent(self._drafter.exhausted)

    def _open_round(self, parent: Subject) -> tuple[events.RoundOpened, Focus, Evidence]:
        state, policy, gate = self._state, self._context.policy, self._gate
        if (opened := state.open_round) and opened.suite == self._suite:
            return opened, *self._choose(parent)
        with self._subject(state.incumbent) as incumbent:
            self._require_budget_for_round(incumbent)
            calibrated = next((r.noise_sd for r in state.rounds if r.suite == self._suite), None)
            if calibrated is None or policy.gate.noise_band is not None:
                calibrated = gate.noise_sd(incumbent)
            score, tokens = gate.baseline(incumbent, state, self._suite)
        self._context.progress.show_best(score)
        focus, evidence = self._choose(parent)
        opened = events.RoundOpened(
            round=state.round,
            parent=state.parent,
            suite=self._suite,
            score=score,
            tokens=tokens,
            noise_sd=calibrated,
            noise_band=policy.gate.z * calibrated,
            max_edits=max_edits(state.round, gate.expected_rounds, policy.edits),
            analysis=self._briefing.analyse(state.parent, self._suite, evidence),
        )
        self._log.record(opened)
        self._context.progress.say(
            f"Round {opened.round + 1}: {self._curriculum.describe(opened)}."
        )
        return opened, focus, evidence

    def _choose(self, parent: Subject) -> tuple[Focus, Evidence]:
        focus = self._curriculum.choose(parent)
        return focus, self._briefing.gather(parent, self._curriculum.seen(parent, focus))

    def _subject(self, commit: str) -> AbstractContextManager[Subject]:
        name = "the incumbent" if commit == self._state.incumbent else "the parent"
        return self._evaluator.subject(commit, name)

    def _require_budget_for_round(self, incumbent: Subject) -> None:
        """A baseline is worth paying for only if a candidate can be compared with it."""
        is_new = all(opened.suite != self._suite for opened in self._state.rounds)
        gate, ledger = self._gate, self._context.ledger

        def require() -> None:
            missing = gate.missing_baseline(incumbent) if is_new else 0
            purpose = "the baseline with one candidate" if missing else "the next candidate"
            needed = missing + gate.rollouts_per_round + gate.rollouts_per_candidate
            ledger.require_rollouts(needed + gate.rollouts_for_proof, purpose)

        self._drafter.reserve(len(self._state.slots) + 1)
        try:
            require()
            if is_new and ledger.budget.usd is not None:
                incumbent.measure(gate.tasks[:1], range(1))  # to learn the price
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
            needed = self._gate.rollouts_per_candidate
            self._context.ledger.require_rollouts(needed, "the next candidate")
        number = begun.number if begun else len(self._state.slots) + 1
        stalled = self._gate.is_stalled(self._state, opened)
        brief = self._curriculum.aim(self._briefing.brief(opened, slot, number, evidence, stalled))
        candidate = self._drafter.draft(opened, slot, brief)
        if candidate.draft:
            self._record(candidate, _screening_verdict(candidate))
        return candidate

    def _measure_and_judge(
        self, opened: events.RoundOpened, focus: Focus, parent: Subject, candidate: Candidate
    ) -> None:
        if candidate.verdict != _AWAITS_MEASUREMENT:
            return
        with self._evaluator.subject(
            str(candidate.commit),
            f"candidate {candidate.number}",
            candidate=candidate.number,
            branch=derived.branch_of(self._log.name, candidate),
        ) as subject:
            verdict = self._gate.judge(Case(self._state, opened, focus, candidate, parent, subject))
        self._record(candidate, verdict)

    def _next_parent(self, opened: events.RoundOpened, focus: Focus) -> str | None:
        """A cherry-pick or a revert is screened and measured like any other candidate."""
        made = self._lineage.evolve(opened)
        if not isinstance(made, Candidate):
            return made
        if made.draft and not made.verdict:
            self._drafter.screen(made, made.draft)
            self._record(made, _screening_verdict(made))
        with self._subject(made.parent) as parent:
            self._measure_and_judge(opened, focus, parent, made)
        return made.commit if made.is_kept else None

    def _record(self, candidate: Candidate, verdict: Verdict) -> None:
        self._log.record(events.Judged(candidate.number, verdict))
        derived.publish(self._log, [candidate])
        if not candidate.is_pending:
            announce(self._context.progress, candidate)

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
        derived.publish(self._log, candidates)
        half_measured = any(c.verdict == _AWAITS_MEASUREMENT for c in candidates)
        if opened.suite == self._suite and not (half_measured and spent.is_pause):
            self._promotion.salvage(opened)


def _explain(spent: BudgetSpentError) -> str:
    return f"{spent}; {'the next run goes on' if spent.is_pause else 'raise it to go on'}"


def _screening_verdict(candidate: Candidate) -> Verdict:
    if candidate.findings:
        return Verdict("screened", summarise(candidate.findings), "critic")
    return _AWAITS_MEASUREMENT
