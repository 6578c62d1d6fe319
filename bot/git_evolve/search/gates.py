"""Measure and judge. A gate calls a candidate that it would keep `pending`."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace

from git_evolve.config.policy import Policy
from git_evolve.events import RoundOpened
from git_evolve.records import Comparison, Measurement, Task, Verdict, counted
from git_evolve.rules import acceptance, basis, statistics, steering
from git_evolve.rules.acceptance import Ruling
from git_evolve.rules.novelty import novelty
from git_evolve.search.oversight import flagged
from git_evolve.search.pairing import check_must_pass
from git_evolve.store.candidate import Candidate
from git_evolve.store.history import history
from git_evolve.store.project import Project
from git_evolve.store.state import RunState
from git_evolve.trials.evaluator import Subject, UnmeasurableError, blame, cite, outage


@dataclass(frozen=True)
class Focus:
    """The tasks that a round learns from, and the parent's trials of them."""

    tasks: Sequence[Task]
    trials: range


@dataclass(frozen=True)
class Case:
    state: RunState
    opened: RoundOpened
    focus: Focus
    candidate: Candidate
    parent: Subject
    subject: Subject


class Gate(ABC):
    tasks: Sequence[Task]
    """Those that harnesses are ranked by."""
    rollouts_per_candidate: int
    rollouts_per_round = 0
    """What a round spends on the parent."""
    rollouts_for_proof = 0
    """The least that must be left to prove a stack."""

    def __init__(self, project: Project, policy: Policy) -> None:
        self._guards = project.config.guards
        self._policy = policy
        self.trials = self.calibration_trials = range(policy.gate.trials)
        self.expected_rounds = policy.rounds

    @property
    def all_tasks(self) -> Sequence[Task]:
        """Those whose change voids the run's scores."""
        return self.tasks

    @property
    def baseline_rollouts(self) -> int:
        return len(self.tasks) * len(self.calibration_trials)

    def judge(self, case: Case) -> Verdict:
        try:
            verdict = self._judge(case)
            if verdict.outcome != "pending":
                return verdict
            first = case.focus.trials.start
            refusal = self._check_growth(case, verdict.comparison) or check_must_pass(
                case.parent, case.subject, self._policy, first
            )
        except UnmeasurableError as error:
            return error.verdict
        return refusal.verdict(verdict.comparison) if refusal else verdict

    def baseline(
        self, incumbent: Subject, state: RunState, suite: str
    ) -> tuple[float, float | None]:
        """The incumbent's score and tokens."""
        measured = incumbent.require(self.tasks, self.trials)
        return measured.score, measured.tokens

    def missing_baseline(self, incumbent: Subject) -> int:
        return incumbent.stored(self.tasks, self.calibration_trials).missing

    def is_stalled(self, state: RunState, opened: RoundOpened) -> bool:
        window = self._policy.steering.stall_window
        return steering.is_stalled(state.scores(opened.suite), window, opened.noise_band)

    def expected_rollouts(self) -> tuple[int, int]:
        """For each candidate, and for a proof."""
        return self.rollouts_per_candidate + self.rollouts_per_round, 0

    def smallest_gain(self, *, steady: bool) -> float:
        """At most; it is less if the agent is steadier than a coin."""
        settings = self._policy.gate
        noise = statistics.noise_sd(statistics.COIN_VARIANCE, len(self.tasks) * len(self.trials))
        return min(settings.z * noise, 1) if settings.noise_band is None else settings.noise_band

    @abstractmethod
    def noise_sd(self, unchanged: Subject) -> float:
        """sd(S1 - S2) for two evaluations of one harness. The noise band is z of these."""

    @abstractmethod
    def _judge(self, case: Case) -> Verdict: ...

    def _check_growth(self, case: Case, comparison: Comparison | None) -> Ruling | None:
        earlier, cap = case.state.growth(case.candidate.parent), self._policy.gate.max_token_growth
        return acceptance.check_growth(earlier, comparison.tokens if comparison else None, cap)


class RoundGate(Gate):
    """One whose best candidate of each round may move the evolution branch."""

    def judge(self, case: Case) -> Verdict:
        seen = case.state.shown([case.candidate])
        return flagged(super().judge(case), case.parent, case.subject, seen)

    @abstractmethod
    def wins(self, comparison: Comparison, opened: RoundOpened) -> bool:
        """Whether a kept candidate may move the evolution branch."""

    @abstractmethod
    def passed_over(self, verdict: Verdict, winner: Candidate | None) -> Verdict:
        """What becomes of a kept candidate that did not win its round."""

    def _smoke_test(self, case: Case) -> None:
        """On tasks that the parent gets through. These trials count towards the evaluation."""
        before = case.parent.stored(case.focus.tasks, case.focus.trials)
        sound = [
            task
            for task in before.tasks
            if before.trials[task.key] and not any(t.crashed for t in before.trials[task.key])
        ]
        sound.sort(key=before.task_score, reverse=True)
        if tasks := sound[: self._policy.critic.smoke_tasks]:
            smoke = case.subject.measure(tasks, case.focus.trials[:1])
            if all(trial.crashed for trial in smoke.all_trials):
                raise blame(case.parent, "failed its smoke test", smoke)

    def _measure(self, case: Case, tasks: Sequence[Task], trials: range) -> Measurement:
        after = case.subject.measure(tasks, trials)
        if not case.subject.is_enough(after):
            raise blame(
                case.parent, f"has no result in {after.missing} of {after.expected} trials", after
            )
        return after

    def _verdict(
        self, ruling: Ruling, comparison: Comparison, before: Measurement, after: Measurement
    ) -> Verdict:
        if ruling.admissible:
            ruling = acceptance.check_guards(self._guards, before, after) or ruling
        reason = ruling.reason
        if before.missing or after.missing:
            reason += f"; missing trials count as 0 ({before.missing} base, {after.missing} here)"
        return replace(ruling, reason=reason).verdict(comparison, "pending")


class WholeSuiteGate(RoundGate):
    """Every candidate on every evolve task, as RRSI does."""

    def __init__(self, project: Project, policy: Policy) -> None:
        super().__init__(project, policy)
        self.tasks = project.suite.evolve
        self.rollouts_per_candidate = len(self.tasks) * len(self.trials)
        if policy.gate.noise_band is None:
            # Noise shows only between repeats, so calibration needs two trials even when k is 1.
            self.calibration_trials = range(max(len(self.trials), 2))

    def noise_sd(self, unchanged: Subject) -> float:
        settings = self._policy.gate
        if settings.noise_band is not None:
            return settings.noise_band / settings.z
        repeated = unchanged.require(self.tasks, self.calibration_trials)
        variance = statistics.trial_variance(repeated)
        if variance is None:
            raise outage(unchanged.name, repeated)
        return statistics.noise_sd(variance, self.rollouts_per_candidate)

    def wins(self, comparison: Comparison, opened: RoundOpened) -> bool:
        return True

    def passed_over(self, verdict: Verdict, winner: Candidate | None) -> Verdict:
        assert winner is not None
        reason = f"{verdict.reason}; but candidate {winner.number} won the round"
        return replace(verdict, outcome="lost", reason=reason)

    def _judge(self, case: Case) -> Verdict:
        self._smoke_test(case)
        before = case.parent.stored(self.tasks, self.trials)
        after = self._measure(case, self.tasks, self.trials)
        comparison = statistics.compare(before, after, case.opened.noise_sd)
        ruling, limits = acceptance.judge_greedy(comparison), {}
        if self._policy.gate.kind == "rrsi":
            best = max(*case.state.scores(case.opened.suite), before.score)
            limits = {"best": best, "noise_band": case.opened.noise_band}
            limits |= acceptance.token_terms(self._policy.gate)
            ruling = acceptance.judge_rrsi(
                comparison,
                self._policy.gate,
                best=best,
                noise_band=case.opened.noise_band,
                novelty=novelty(case.candidate.edits, history(case.state)),
            )
        verdict = self._verdict(ruling, comparison, before, after)
        trials = basis.of_measurements(before, after, case.opened.noise_sd)
        return cite(verdict, trials, case.parent, case.subject, **limits)


class BatchGate(RoundGate):
    """AutoSaddler: keep what beats its parent on the round's batch; promote the best on dev."""

    def __init__(self, project: Project, policy: Policy) -> None:
        super().__init__(project, policy)
        self.tasks = project.suite.dev
        if not self.tasks:
            problem = "has no dev tasks, by which this policy ranks harnesses. Add `dev: FILE`."
            raise project.document.error(("tasks",), problem)
        batch = min(policy.curriculum.batch, len(project.suite.evolve))
        self.rollouts_per_round = batch * len(self.trials)
        self.rollouts_per_candidate = (batch + len(self.tasks)) * len(self.trials)

    def noise_sd(self, unchanged: Subject) -> float:
        """The paper never measures noise, so this is its upper bound. It decides nothing."""
        return statistics.noise_sd(statistics.COIN_VARIANCE, len(self.tasks) * len(self.trials))

    def wins(self, comparison: Comparison, opened: RoundOpened) -> bool:
        return acceptance.exceeds(comparison.candidate, opened.score)

    def passed_over(self, verdict: Verdict, winner: Candidate | None) -> Verdict:
        return verdict

    def _judge(self, case: Case) -> Verdict:
        story, batch = "was made from earlier candidates", None
        if not case.candidate.origin:
            self._smoke_test(case)
            before = case.parent.stored(case.focus.tasks, case.focus.trials)
            after = self._measure(case, case.focus.tasks, case.focus.trials)
            batch = statistics.compare_as_sample(before, after)
            size = counted(len(before.tasks), "task")
            story = f"went from {batch.base:.2f} to {batch.candidate:.2f} on its batch of {size}"
            if not acceptance.exceeds(batch.gain, 0):
                verdict = self._verdict(Ruling(False, "batch", story), batch, before, after)
                trials = basis.of_measurements(before, after, None)
                return cite(verdict, trials, case.parent, case.subject)
        before = case.parent.require(self.tasks, self.trials)
        after = self._measure(case, self.tasks, self.trials)
        # Proposers read which tasks were fixed and broken, so those are never dev's.
        dev = replace(
            statistics.compare_as_sample(before, after),
            fixed=batch.fixed if batch else (),
            broken=batch.broken if batch else (),
        )
        reason = (
            f"{story}, and scored {after.score:.3f} on dev, whose best was {case.opened.score:.3f}"
        )
        verdict = self._verdict(Ruling(True, "dev", reason), dev, before, after)
        return cite(verdict, basis.of_measurements(before, after, None), case.parent, case.subject)
