"""The sequential gate: after each batch of pairs, accept, reject, give up or go on.

A group sequential test (Lan and DeMets, 1983) with Kim and DeMets's spending function,
alpha * t^rho, and Jennison and Turnbull's repeated confidence intervals.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist

from git_evolve.config.policy import Policy
from git_evolve.config.schema import Guard
from git_evolve.records import Comparison, Verdict, counted
from git_evolve.rules.acceptance.limits import check_growth, check_guard, check_must_pass
from git_evolve.rules.acceptance.rulings import (
    Ruling,
    describe_cost,
    describe_points,
    exceeds,
    judge_gain,
)
from git_evolve.rules.stats import paired
from git_evolve.rules.stats.boundaries import critical_value
from git_evolve.rules.stats.paired import Pair, Widths, task_changes
from git_evolve.rules.stats.statistics import Z_90


@dataclass(frozen=True)
class _Test:
    share: float
    """Of the error rate."""
    rho: float
    """A low one settles clear cases early; a high one keeps its power for the last look."""


# A false accept takes a false gain or a false saving. The rest of the rate covers the normal
# approximation.
_CHANGE = _Test(0.6, 0.5)
_SAVING = _Test(0.1, 2)
_MARGIN = _Test(1, 6)
_PROMOTION = _Test(0.85, 3)
"""In place of the test of a change. Few early looks count, so the approximation needs less."""
_LAST_PROMOTION = _Test(0.9, 10)
"""It ends early only for harm or a broken limit, so nearly all of its rate is for the last look."""

_FIRST_LOOK = 8
_BROAD_SAMPLE = 100
REPEATS_TO_TELL = 40
"""This many repeats without variance show that repeating is no use."""
_HOPELESS = -1.9
"""A test with less than a 3% chance of ever passing is given up."""
_POWER = NormalDist().inv_cdf(0.8)


@dataclass(frozen=True)
class Plan:
    """The terms of a comparison that is run in batches: when to look, and what error to allow.

    All that a verdict depends on besides the trials.
    """

    policy: Policy
    guards: Mapping[str, Guard]
    tasks: int
    looks: tuple[int, ...]
    """How many pairs there are at each look."""
    error_rate: float
    growth: float = 0
    """How far the base's cost is above the run's start."""
    is_promotion: bool = False
    """A run's proof gives up as soon as an accept is out of reach. A whole search rides on it, so
    it keeps more of its power for the last look."""
    is_final: bool = False
    """The budget has no other use, so even a clear gain is measured to the end."""
    is_steady: bool = False
    """Repeats are known to give the same result."""


def plan_looks(rollouts: int) -> tuple[int, ...]:
    """Batches grow, since starting the runner takes time and late looks save little."""
    looks, pairs = [0], rollouts // 2
    while looks[-1] < pairs:
        step = max(_FIRST_LOOK, looks[-1] // 8)
        looks.append(min(looks[-1] + step, pairs))
    return tuple(looks[1:])


def smallest_gain(variance: float, rollouts: int, error_rate: float) -> float:
    """What a run promotes four times in five. `variance` is that of a pair's difference."""
    looks, test = plan_looks(max(rollouts, 2)), _LAST_PROMOTION
    spent = tuple(error_rate * test.share * (n / looks[-1]) ** test.rho for n in looks)
    return min((critical_value(looks, spent) + _POWER) * math.sqrt(variance / looks[-1]), 1)


class Look:
    """Decides, from the trials so far, whether to accept, reject or measure more.

    The pairs so far, at one of the plan's looks.
    """

    def __init__(self, plan: Plan, index: int, pairs: Sequence[Pair]) -> None:
        self._plan = plan
        self._gate = plan.policy.gate
        self._looks = plan.looks[: index + 1]
        self.pairs = pairs
        promotion = _LAST_PROMOTION if plan.is_final else _PROMOTION
        self._test = promotion if plan.is_promotion else _CHANGE
        self._scores = paired.scores(pairs)
        self._cost = paired.cost(pairs, self._gate.cost)
        self._is_last = self._looks == plan.looks or self._repeats_are_useless

    def verdict(self) -> Verdict | None:
        """None asks for the next batch."""
        comparison, ruling = self._comparison, self._refusal() or self._gain()
        if ruling is None and self._is_saving():
            comparison = self._as_saving
            reason = (
                f"{describe_cost(comparison)} is beyond noise, and the score is at worst "
                f"{max(-comparison.low, 0) * 100:.1f} points lower, within the margin of "
                f"{self._gate.margin * 100:g}"
            )
            ruling = Ruling(True, "saving", reason)
        if ruling and ruling.admissible:
            if self._plan.is_final and not self._is_last:
                return None
            # A guard may fail on a few tasks only, and a limit that is in doubt needs more pairs.
            if not self._has_seen_enough and (self._plan.guards or self._check_limits(-Z_90)):
                return None
            ruling = self._check_limits(0) or ruling
        if ruling := ruling or self._harm():
            return ruling.verdict(comparison)
        return self.inconclusive() if self._is_last or self._is_hopeless() else None

    def inconclusive(self) -> Verdict:
        comparison = self._comparison
        opening = (
            f"{describe_points(comparison)} is within noise ({comparison.low * 100:+.1f} to "
            f"{comparison.high * 100:+.1f}), with {describe_cost(comparison)}"
        )
        if self._repeats_are_useless:
            changed = counted(sum(map(bool, task_changes(self.pairs))), "task")
            reason = (
                f"{opening}; repeats show no variance, so the evidence is the {changed} that "
                "changed, and more rollouts cannot settle it, but more tasks could"
            )
            return Verdict("inconclusive", reason, "no_variance", comparison)
        more = self._more_rollouts()
        reason = f"{opening}; about {more:,} more rollouts could settle it"
        return Verdict("inconclusive", reason, "within_noise", comparison, more)

    def widths(self, comparison: Comparison | None) -> Widths:
        """Those behind the comparison of one of this look's verdicts."""
        return self._widths(self._test if comparison == self._comparison else _MARGIN)

    def _refusal(self) -> Ruling | None:
        trials = ((pair.task, pair.candidate) for pair in self.pairs)
        if refusal := check_must_pass(trials, self._plan.policy.curriculum.pass_score):
            return refusal
        return self._check_limits(self._z(self._test))

    def _harm(self) -> Ruling | None:
        """A loss that may still prove to be within a saving's margin has to wait."""
        saves = self._cost and self._cost.bounds(self._z(self._test))[1] < 0
        waits = saves and not self._is_last and self._scores.change > -self._gate.margin
        if waits or not exceeds(0, self._comparison.high):
            return None
        return Ruling(False, "harm", f"{describe_points(self._comparison)} is beyond noise")

    def _gain(self) -> Ruling | None:
        if not exceeds(self._comparison.low, 0):
            return None
        ruling = judge_gain(self._comparison, self._gate)
        return ruling if ruling.admissible or self._has_seen_enough else None

    def _is_saving(self) -> bool:
        if self._cost is None or not exceeds(0, self._cost.bounds(self._z(_SAVING))[1]):
            return False
        return self._has_seen_enough and not exceeds(-self._gate.margin, self._as_saving.low)

    def _check_limits(self, z: float) -> Ruling | None:
        """A guard, or the cap on cost, that is passed by more than z standard errors."""
        for name, guard in self._plan.guards.items():
            found = paired.metric(self.pairs, name)
            if found is None and z > 0 and not self._has_seen_enough:
                continue  # perhaps only some tasks report it
            change, doubt = (found.change, z * found.error) if found else (None, 0)
            if refusal := check_guard(name, guard, change, doubt):
                return refusal
        if self._cost is None:
            return None
        return check_growth(self._plan.growth, self._cost.change, self._gate, z * self._cost.error)

    def _is_hopeless(self) -> bool:
        """By the predictive probability of each test. Giving up adds no error."""
        done = self._looks[-1] / self._plan.looks[-1]
        if done < (0.25 if self._plan.is_promotion else 0.5):
            return False

        def may_pass(effect: float, error: float, test: _Test) -> bool:
            needed = NormalDist().inv_cdf(1 - self._plan.error_rate * test.share) * math.sqrt(done)
            return effect > error * (needed + _HOPELESS * math.sqrt(1 - done))

        change, error = self._scores.change, self._scores.error
        return not (
            may_pass(change if self._plan.is_promotion else abs(change), error, self._test)
            or (
                self._cost
                and may_pass(-self._cost.change, self._cost.error, _SAVING)
                and may_pass(change + self._gate.margin, error, _MARGIN)
            )
        )

    def _more_rollouts(self) -> int:
        """For four chances in five, if the change is as estimated, or one standard error."""
        change, error = self._scores.change, self._scores.error
        effect = max(abs(change), error)
        if self._cost and self._cost.bounds(Z_90)[1] < 0:
            effect = max(effect, change + self._gate.margin)
        z = NormalDist().inv_cdf(1 - self._plan.error_rate * self._test.share) + 0.45 + _POWER
        needed = len(self.pairs) * ((z * error / effect) ** 2 - 1)
        return 10 * math.ceil(max(needed, _FIRST_LOOK) / 5)

    @cached_property
    def _comparison(self) -> Comparison:
        return self._widths(self._test).compare(self.pairs, self._gate.cost)

    @cached_property
    def _as_saving(self) -> Comparison:
        return self._widths(_MARGIN).compare(self.pairs, self._gate.cost)

    def _widths(self, below: _Test) -> Widths:
        return Widths(self._z(below), self._z(self._test), self._repeats_are_useless)

    def _z(self, test: _Test) -> float:
        rate = self._plan.error_rate * test.share
        spent = [rate * (pairs / self._plan.looks[-1]) ** test.rho for pairs in self._looks]
        return critical_value(self._looks, (*spent[:-1], rate if self._is_last else spent[-1]))

    @property
    def _has_seen_enough(self) -> bool:
        """Pairs that all agree may hide a loss on the few tasks that they have not met."""
        return self._is_last or self._looks[-1] >= min(self._plan.tasks, _BROAD_SAMPLE)

    @cached_property
    def _repeats_are_useless(self) -> bool:
        if self._plan.is_steady:
            return True
        repeats = self._scores.repeats
        tokens = self._cost if self._gate.cost == "tokens" else paired.cost(self.pairs, "tokens")
        if tokens and tokens.is_steady:
            enough = repeats >= min(self._plan.tasks, REPEATS_TO_TELL)
        else:  # a steady score is weaker evidence, as of a harness that seldom fails
            enough = repeats >= REPEATS_TO_TELL and len(self.pairs) >= 60
        return self._scores.is_steady and enough
