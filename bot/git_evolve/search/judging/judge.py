"""The one way to a verdict: the gate's rule, then the limits that hold under every gate."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from git_evolve.config.policy import Policy
from git_evolve.config.schema import Guard
from git_evolve.evals.evaluator import MeasuredHarness
from git_evolve.evals.missing import UnmeasurableError
from git_evolve.project.suite import Suite
from git_evolve.records import Task, Trial, Verdict
from git_evolve.search.judging.pairing import safety_trials
from git_evolve.search.parts import Assessment, Background, Case, Comparer, Gate, Match
from git_evolve.stats import paired
from git_evolve.stats.limits import check_growth, check_guards, check_must_pass
from git_evolve.stats.overfit import seen_only
from git_evolve.stats.paired import Pair
from git_evolve.stats.rulings import Ruling

Trials = Iterable[tuple[Task, Trial]]


@dataclass(frozen=True)
class Judge:
    """Gives the verdicts of `run`, `review`, `approve`, `audit` and `rejudge`."""

    policy: Policy
    guards: Mapping[str, Guard]
    suite: Suite

    def in_round(self, gate: Gate, case: Case, background: Background) -> Verdict:
        """A candidate that passes is `pending`, since only the promoter can accept it."""
        verdict = self._conclude(
            lambda: gate.try_in_round(case, background),
            background,
            safety_trials(case.parent, case.child, self.policy, case.focus.trials.start),
            lambda: self._pairs(case.parent, case.child, 0),
        )
        return replace(verdict, outcome="pending") if verdict.outcome == "accepted" else verdict

    def on_new_trials(self, comparer: Comparer, match: Match, background: Background) -> Verdict:
        first = match.terms.first_trial
        return self._conclude(
            lambda: comparer.compare(match, background),
            background,
            safety_trials(match.base, match.candidate, self.policy, first),
            lambda: self._pairs(match.base, match.candidate, first),
        )

    def on_stored_trials(
        self, comparer: Comparer, pairs: Sequence[Pair], safety: Trials, background: Background
    ) -> Verdict:
        return self._conclude(
            lambda: comparer.reread(pairs, background), background, safety, lambda: pairs
        )

    def _conclude(
        self,
        assess: Callable[[], Assessment],
        background: Background,
        safety: Trials,
        pairs: Callable[[], Sequence[Pair]],
    ) -> Verdict:
        """`safety` is read last, since reading it may pay for its trials."""
        try:
            found = assess()
            verdict = found.verdict
            if verdict.outcome == "accepted" and (
                refusal := self._check_limits(found, background.growth)
                or check_must_pass(safety, self.policy.curriculum.pass_score)
            ):
                verdict = refusal.verdict(verdict.comparison)
        except UnmeasurableError as error:
            return error.verdict
        is_gain = (
            verdict.outcome == "accepted" and verdict.comparison and verdict.comparison.gain > 0
        )
        if is_gain and not found.is_rough and (flag := seen_only(pairs(), background.shown)):
            verdict = replace(verdict, flags=(flag,))
        return replace(verdict, reason="; ".join(filter(None, (verdict.reason, found.caveat))))

    def _check_limits(self, found: Assessment, growth: float) -> Ruling | None:
        if found.sides is None or (comparison := found.verdict.comparison) is None:
            return None
        refusal = check_guards(self.guards, *found.sides)
        return refusal or check_growth(growth, comparison.cost, self.policy.gate)

    def _pairs(self, base: MeasuredHarness, other: MeasuredHarness, first: int) -> list[Pair]:
        pairs = paired.from_history(self.suite.judged, base.history(), other.history())
        return [pair for pair in pairs if pair.candidate.number >= first]
