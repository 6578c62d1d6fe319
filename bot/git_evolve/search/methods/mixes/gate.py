"""The default policy's gate. It surveys the suite, and lets into the mixes whatever parses."""

from dataclasses import replace
from itertools import count

from git_evolve.config.policy import Policy
from git_evolve.evals.evaluator import MeasuredHarness
from git_evolve.events import RoundOpened
from git_evolve.project.base import Project
from git_evolve.records import Verdict
from git_evolve.search.judging.proof import SequentialTest
from git_evolve.search.methods.mixes.shares import SMALLEST_PROOF, Shares
from git_evolve.search.mixing.merging import broken_file
from git_evolve.search.parts import Assessment, Background, Case, Comparer, Forecast, Gate, GatePlan
from git_evolve.stats import statistics
from git_evolve.stats.readings import scatter
from git_evolve.store.state.run_state import RunState

_WAITS = Verdict("pending", "passed the critic, and waits for its first mix")


class MixGate(Gate):
    """It measures no candidate by itself. The promoter runs the mixes, and the proof."""

    def __init__(self, project: Project, policy: Policy) -> None:
        self._project, self._policy, self._suite = project, policy, project.suite
        self._shares = Shares.planned(project, policy)

    @property
    def plan(self) -> GatePlan:
        policy = self._policy
        return GatePlan(
            self._shares.survey,
            range(1),
            policy.mixes.tasks_per_mix,
            policy.rounds or max(self._shares.proposals // policy.candidates, 1),
            rollouts_for_proof=2 * SMALLEST_PROOF,
            other_tasks=self._suite.judged,
        )

    @property
    def comparer(self) -> Comparer:
        return SequentialTest(self._policy, self._project.config.guards, self._suite)

    def missing_baseline(self, incumbent: MeasuredHarness) -> int:
        missing = incumbent.stored(self._shares.survey, range(1)).missing
        return missing + (self._shares.repeats if missing else 0)

    def baseline(
        self, incumbent: MeasuredHarness, state: RunState, suite: str
    ) -> tuple[float, float | None]:
        if state.rounds and state.rounds[-1].suite == suite and state.score is not None:
            return state.score, None
        return super().baseline(incumbent.spend_on("aim"), state, suite)

    def noise_sd(self, unchanged: MeasuredHarness) -> float:
        """Repeats tasks until one of them scores differently. A failure is the likeliest to."""
        first = unchanged.spend_on("aim").require(self._shares.survey, range(1))
        order, left = sorted(first.tasks, key=first.task_score), self._shares.repeats
        size = max(self._policy.mixes.tasks_per_mix, self._shares.slots)
        batches = (
            (order[at : at + size], n) for n in count(1) for at in range(0, len(order), size)
        )
        variance = 0.0
        while left > 0 and not variance:
            tasks, number = next(batches)
            unchanged.measure(tasks[:left], range(number, number + 1))
            left -= len(tasks)
            seen = unchanged.stored(order, range(number + 1))
            scores = [own for task in order if (own := seen.scores(task))]
            variance = round(scatter(scores), 12) / max(sum(len(own) - 1 for own in scores), 1)
        return statistics.noise_sd(variance, len(self._suite.judged))

    def is_stalled(self, state: RunState, opened: RoundOpened) -> bool:
        kept = (c.round for c in (*state.line(opened.parent), *state.stack))
        return opened.round - max(kept, default=-1) > self._policy.steering.stall_window

    def forecast(self, *, steady: bool) -> Forecast:
        shares = replace(self._shares, is_steady=steady)
        baseline, each = len(shares.survey) + shares.repeats, shares.search / shares.proposals
        return Forecast(baseline, round(each), int(shares.proof), shares.smallest_gain)

    def try_in_round(self, case: Case, background: Background) -> Assessment:
        candidate = case.candidate
        if problem := broken_file(self._project, candidate.parent, str(candidate.commit)):
            return Assessment(Verdict("invalid", problem, "unmeasured"))
        return Assessment(_WAITS)
