"""What gates share that run a fixed number of trials of each task, and then look once."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from git_evolve.config.policy import Policy
from git_evolve.evals.backends.provisions import SetupError
from git_evolve.evals.evaluator import MeasuredHarness
from git_evolve.evals.missing import UnmeasurableError
from git_evolve.events import RoundOpened
from git_evolve.project.suite import Suite
from git_evolve.proposers import exploration
from git_evolve.records import Comparison, Measurement, Task, Trial, Verdict
from git_evolve.search.judging.evidence import blame, cite
from git_evolve.search.judging.pairing import Pairing
from git_evolve.search.parts import Assessment, Background, Case, Comparer, Forecast, Gate, Match
from git_evolve.stats import paired, statistics
from git_evolve.stats.basis import of_pairs
from git_evolve.stats.paired import Pair
from git_evolve.stats.rulings import Ruling, judge_greedy
from git_evolve.store.state.run_state import RunState


@dataclass
class FixedTrialsGate(Gate, Comparer):
    """The base of gates that run each task a fixed number of times, and then decide.

    A subclass gives `plan`, `noise_sd` and `try_in_round`, and may have a stricter `rule`.
    """

    policy: Policy
    suite: Suite

    def __post_init__(self) -> None:
        self.most_rollouts = None

    @property
    def comparer(self) -> Comparer:
        return self

    @property
    def calibration_trials(self) -> range:
        return self.plan.trials

    @property
    def least_rollouts(self) -> int:
        return 2 * len(self._compared_tasks) * self.policy.gate.trials

    @property
    def _compared_tasks(self) -> list[Task]:
        scored = (task for task in self.suite.judged if task.must_pass)
        return list(dict.fromkeys([*self.plan.tasks, *scored]))

    def rule(self, comparison: Comparison, background: Background) -> Ruling:
        return judge_greedy(comparison)

    def compare(self, match: Match, background: Background) -> Assessment:
        base, candidate, first = match.base, match.candidate, match.terms.first_trial
        tasks = self._compared_tasks
        pairing, numbers = Pairing(base, candidate), range(first, first + self.policy.gate.trials)
        needed = sum(side.stored(tasks, numbers).missing for side in (base, candidate))
        base.billing.ledger.require_rollouts(needed, "this policy's comparison")
        pairing.queue((task, number) for number in numbers for task in tasks)
        for number in numbers:
            pairing.run(tasks, number)
        if not pairing.pairs:
            raise UnmeasurableError("the base has no result to compare with")
        found = self.reread(pairing.pairs, background)
        verdict = cite(found.verdict, of_pairs(pairing.pairs), base, candidate)
        return replace(found, verdict=verdict, caveat=pairing.caveat)

    def reread(self, pairs: Sequence[Pair], background: Background) -> Assessment:
        before = _measurement(pairs, [pair.base for pair in pairs])
        after = _measurement(pairs, [pair.candidate for pair in pairs])
        if background.noise_sd is None:
            variance = statistics.trial_variance(before)
            variance = statistics.COIN_VARIANCE if variance is None else variance
            background = replace(background, noise_sd=statistics.noise_sd(variance, len(pairs)))
        comparison = paired.compare(pairs, statistics.Z_90, self.policy.gate.cost)
        return Assessment(self.rule(comparison, background).verdict(comparison), (before, after))

    def missing_baseline(self, incumbent: MeasuredHarness) -> int:
        return incumbent.stored(self.plan.tasks, self.calibration_trials).missing

    def is_stalled(self, state: RunState, opened: RoundOpened) -> bool:
        window = self.policy.steering.stall_window
        return exploration.is_stalled(state.scores(opened), window, opened.noise_band)

    def forecast(self, *, steady: bool) -> Forecast:
        plan, z = self.plan, self.policy.gate.z
        noise = statistics.noise_sd(statistics.COIN_VARIANCE, len(plan.tasks) * len(plan.trials))
        return Forecast(
            len(plan.tasks) * len(self.calibration_trials),
            plan.rollouts_per_candidate + plan.rollouts_per_round,
            0,
            min(z * noise, 1) if plan.given_noise_sd is None else round(z * plan.given_noise_sd, 9),
        )

    def queue_ahead(self, case: Case) -> None:
        with suppress(SetupError):  # measuring it will tell whose fault that is
            case.child.queue(case.focus.tasks, case.focus.trials, self._smoke_tasks(case))

    def measure(self, case: Case, tasks: Sequence[Task], trials: range) -> Measurement:
        """A candidate that has never run gets a smoke test, whose trials count towards this."""
        smoke = [task for task in self._smoke_tasks(case) if task in tasks]
        after = case.child.measure(tasks, trials, smoke)
        if smoke and all(trial.crashed for trial in after.all_trials):
            raise blame(case.parent, "failed its smoke test", after)
        if not case.child.is_enough(after):
            missing = f"has no result in {after.missing} of {after.expected} trials"
            raise blame(case.parent, missing, after)
        return after

    def _smoke_tasks(self, case: Case) -> list[Task]:
        """Those that the parent does best on, without a crash."""
        before = case.parent.stored(case.focus.tasks, case.focus.trials)
        sound = [
            task
            for task in before.tasks
            if before.trials[task.key] and not any(t.crashed for t in before.trials[task.key])
        ]
        return sorted(sound, key=before.task_score, reverse=True)[: self.policy.critic.smoke_tasks]


def assessment(verdict: Verdict, before: Measurement, after: Measurement) -> Assessment:
    caveat = f"missing trials count as 0 ({before.missing} base, {after.missing} here)"
    return Assessment(verdict, (before, after), caveat if before.missing or after.missing else "")


def _measurement(pairs: Sequence[Pair], trials: Sequence[Trial]) -> Measurement:
    by_task: dict[str, list[Trial]] = {}
    for trial in trials:
        by_task.setdefault(trial.task, []).append(trial)
    tasks = list(dict.fromkeys(pair.task for pair in pairs))
    return Measurement(tasks, max(map(len, by_task.values())), by_task)
