"""The sequential gate: after each batch of pairs, accept, reject, give up or go on.

A group sequential test (Lan and DeMets, 1983) with Kim and DeMets's spending function,
alpha * t^rho, and Jennison and Turnbull's repeated confidence intervals.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import NormalDist

from git_evolve.config.policy import Policy
from git_evolve.config.schema import Guard
from git_evolve.records import Comparison, Verdict, counted
from git_evolve.stats import paired
from git_evolve.stats.allowance import margin_for
from git_evolve.stats.boundaries import critical_value
from git_evolve.stats.limits import (
    Limit,
    check_growth,
    check_must_pass,
    check_reported,
    describe_guards,
    guard_limits,
)
from git_evolve.stats.paired import Pair, Widths, task_changes
from git_evolve.stats.readings import REPEATS_TO_TELL, scatter
from git_evolve.stats.rulings import (
    Ruling,
    describe_cost,
    describe_points,
    exceeds,
    judge_gain,
    tokens_paid_for,
)
from git_evolve.stats.statistics import Z_90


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
_PROMOTION = _Test(0.9, math.inf)
"""In place of the test of a change. It accepts only at its last look, with all of its share."""

_FIRST_LOOK = 8
_BROAD_SAMPLE = 100
"""So many pairs meet a fault that shows on 3% of the tasks, 19 times in 20."""
_PAIRS_FOR_A_GUARD = 30
"""A guard whose metric few tasks report holds up an accept until so many pairs have reported it."""
_LITTLE_NOISE = 0.25
"""Once noise is this share of a test's variance, the rest is the tasks', and repeats can stop."""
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
    for_new_tasks: bool = False
    """The tasks are a sample, and the question is whether the gain holds on others like them. A
    whole search rides on such a test, and it gives up as soon as an accept is out of reach."""


def plan_looks(rollouts: int) -> tuple[int, ...]:
    """Batches grow, since starting the runner takes time and late looks save little."""
    looks, pairs = [0], rollouts // 2
    while looks[-1] < pairs:
        step = max(_FIRST_LOOK, looks[-1] // 8)
        looks.append(min(looks[-1] + step, pairs))
    return tuple(looks[1:])


class Look:
    """Decides, from the pairs so far, whether to accept, reject or measure more."""

    def __init__(self, plan: Plan, index: int, pairs: Sequence[Pair]) -> None:
        self.plan = plan
        self._looks = plan.looks[: index + 1]
        self.pairs = pairs
        self._test = _PROMOTION if plan.for_new_tasks else _CHANGE
        self._readings = paired.scores(pairs)
        self._scores = Widths(for_new_tasks=plan.for_new_tasks).estimate(self._readings)
        self._cost = cost = paired.cost(pairs, plan.policy.gate.cost)
        self.gate = plan.policy.gate.at_cost(min(cost.base, cost.candidate) if cost else None)
        self._is_last = self._looks == plan.looks or self._is_deterministic or self._lacks_tasks

    def verdict(self) -> Verdict | None:
        """None asks for the next batch."""
        if refusal := self._refusal():
            return refusal.verdict(self._comparison)
        if self._is_too_dear:
            return self.inconclusive()
        if (success := self._gain() or self._saving()) is None:
            if harm := self._harm():
                return harm.verdict(self._comparison)
            return self.inconclusive() if self._is_last or self._is_hopeless() else None
        if not self._is_last and (self.plan.for_new_tasks or self._are_limits_in_doubt()):
            return None
        if self._suspicion:
            refusal = self._final_refusal()
            return refusal.verdict(self._comparison) if refusal else self.inconclusive()
        guards = describe_guards(self.plan.guards, self.pairs)
        return replace(success, reason="; ".join([success.reason, *guards]))

    @property
    def margin(self) -> float:
        """The score that this candidate's saving may risk."""
        return margin_for(self._comparison.cost, self.gate)

    def inconclusive(self) -> Verdict:
        comparison = self._comparison
        if suspicion := self._suspicion:
            reason = (
                f"{suspicion.reason}; that may be noise, which more rollouts could show; the score "
                f"changed by {comparison.low * 100:+.1f} to {comparison.high * 100:+.1f} points"
            )
            return Verdict("inconclusive", reason, suspicion.rule, comparison)
        opening = (
            f"{describe_points(comparison)} is within noise ({comparison.low * 100:+.1f} to "
            f"{comparison.high * 100:+.1f}), with {describe_cost(comparison)}"
        )
        if self._lacks_tasks and not self._is_deterministic:
            reason = f"{opening}; the tasks differ so much that only more of them could settle it"
            return Verdict("inconclusive", reason, "no_variance", comparison)
        if self._is_deterministic:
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
        if refusal := check_must_pass(trials, self.plan.policy.curriculum.pass_score):
            return refusal
        has_met_every_task = self._is_last or self._looks[-1] >= self.plan.tasks
        if has_met_every_task and (refusal := check_reported(self.plan.guards, self.pairs)):
            return refusal
        return next((limit.refusal for limit in self._limits if self._is_broken(limit)), None)

    def _harm(self) -> Ruling | None:
        """A loss that may still prove to be within a saving's margin has to wait."""
        waits = self._comparison.saves and not self._is_last and self._scores.change > -self.margin
        if waits or not exceeds(0, self._comparison.high):
            return None
        return Ruling(False, "harm", f"{describe_points(self._comparison)} is beyond noise")

    def _gain(self) -> Verdict | None:
        """Whether the gain pays for its cost is one of the limits."""
        if not self._has_gained:
            return None
        return judge_gain(self._comparison, self.gate).verdict(self._comparison)

    @property
    def _has_gained(self) -> bool:
        """A proof's error rate may be above 5%, so its 90% interval need not be above zero."""
        return exceeds(self._scores.change, self.least_gain)

    @property
    def least_gain(self) -> float:
        """The most that chance would explain at this look."""
        return self._z(self._test) * self._scores.error

    def _saving(self) -> Verdict | None:
        if self._cost is None or self._cost.rise > -self._z(_SAVING):
            return None
        comparison = self._widths(_MARGIN).compare(self.pairs, self.gate.cost, self._scores)
        if not self._has_seen_enough or exceeds(-self.margin, comparison.low):
            return None
        reason = (
            f"{describe_cost(comparison)} is beyond noise, and the score is at worst "
            f"{max(-comparison.low, 0) * 100:.1f} points lower, within the margin of "
            f"{self.margin * 100:.2g}"
        )
        return Verdict("accepted", reason, "saving", comparison)

    @cached_property
    def _guard_limits(self) -> list[Limit]:
        return list(guard_limits(self.plan.guards, self.pairs))

    @property
    def _limits(self) -> list[Limit]:
        return self._guard_limits + self._cost_limits

    @cached_property
    def _cost_limits(self) -> list[Limit]:
        """The cap on cost, and the cost that a gain pays for."""
        limits = []
        cost, gate, comparison = self._cost, self.gate, self._comparison
        if cost and gate.max_token_growth is not None:
            room = (1 + gate.max_token_growth) / max(1 + self.plan.growth, 1e-9)
            refusal = check_growth(self.plan.growth, comparison.cost, gate)
            limits.append(Limit(cost, cost.excess(room), refusal))
        if cost and self._has_gained:
            terms = comparison.gain, gate.free_token_growth, gate.token_growth_per_gain
            ruling = judge_gain(comparison, gate)
            refusal = None if ruling.admissible else ruling
            limits.append(Limit(cost, cost.excess(1 + tokens_paid_for(*terms)), refusal))
        return limits

    @property
    def _suspicion(self) -> Ruling | None:
        """A limit that the estimate passes. That forbids an accept, even where it may be noise."""
        return next((limit.refusal for limit in self._limits if limit.refusal), None)

    def _is_broken(self, limit: Limit) -> bool:
        """Whether the candidate is past the limit by more than noise."""
        if limit.refusal is None:
            return False
        needed = min(len(limit.readings.by_task), REPEATS_TO_TELL)
        if self._is_last and limit.readings.is_deterministic(
            0 if self._is_deterministic else needed
        ):
            return True
        return limit.excess > self._z(self._test if self._is_last else _CHANGE)

    def _final_refusal(self) -> Ruling | None:
        """When no more can be measured, an estimate decides, unless it rests on a few trials."""
        judged = [each for each in self._guard_limits if each.readings.pairs >= _PAIRS_FOR_A_GUARD]
        if self._cost and self._cost.rise > self._z(self._test):
            judged += self._cost_limits
        return next((limit.refusal for limit in judged if limit.refusal), None)

    def _are_limits_in_doubt(self) -> bool:
        """A few tasks can break a guard, or multiply the bill, and they may not have run yet.

        Only a review of a change that seems to leave the cost alone is spared the broad sample.
        """
        guards = self.plan.guards
        if self._suspicion or check_reported(guards, self.pairs):
            return True
        if any(limit.readings.pairs < _PAIRS_FOR_A_GUARD for limit in self._guard_limits):
            return True
        if self._has_seen_enough:
            return False
        if guards or any(limit.excess > -Z_90 for limit in self._limits):
            return True
        return self._cost is not None and abs(self._cost.rise) > Z_90

    def _is_hopeless(self) -> bool:
        """By the predictive probability of each test. Giving up adds no error."""
        done = self._looks[-1] / self.plan.looks[-1]
        if done < 0.5:
            return False

        def may_pass(effect: float, error: float, test: _Test) -> bool:
            needed = NormalDist().inv_cdf(1 - self.plan.error_rate * test.share) * math.sqrt(done)
            return effect > error * (needed + _HOPELESS * math.sqrt(1 - done))

        change, error = self._scores.change, self._scores.error
        if self.plan.for_new_tasks:
            may_change = may_pass(change, error, self._test)
        else:  # a review also wants to know of harm, and of a broken limit
            excesses = (limit.excess for limit in self._limits if limit.refusal)
            may_change = may_pass(abs(change), error, self._test) or any(
                may_pass(excess, 1, self._test) for excess in excesses
            )
        may_save = self._cost and may_pass(-self._cost.rise, 1, _SAVING)
        return not (may_change or (may_save and may_pass(change + self.margin, error, _MARGIN)))

    def _more_rollouts(self) -> int:
        """For four chances in five, if the change is as estimated, or one standard error."""
        change, error = self._scores.change, self._scores.error
        effect = max(abs(change), error)
        if self._cost and self._cost.rise < -Z_90:
            effect = max(effect, change + self.margin)
        z = NormalDist().inv_cdf(1 - self.plan.error_rate * self._test.share) + 0.45 + _POWER
        needed = len(self.pairs) * ((z * error / effect) ** 2 - 1)
        return 10 * math.ceil(max(needed, _FIRST_LOOK) / 5)

    @cached_property
    def _comparison(self) -> Comparison:
        return self._widths(self._test).compare(self.pairs, self.gate.cost, self._scores)

    def _widths(self, below: _Test) -> Widths:
        is_new = self.plan.for_new_tasks
        is_exact = self._is_deterministic and (below is _MARGIN or not is_new)
        return Widths(max(self._z(below), Z_90), max(self._z(self._test), Z_90), is_exact, is_new)

    def _z(self, test: _Test) -> float:
        rate = self.plan.error_rate * test.share
        if test is _PROMOTION:
            return NormalDist().inv_cdf(1 - rate) if self._is_last else self._z(_CHANGE)
        spent = [rate * (pairs / self.plan.looks[-1]) ** test.rho for pairs in self._looks]
        return critical_value(self._looks, (*spent[:-1], rate if self._is_last else spent[-1]))

    @property
    def _has_seen_enough(self) -> bool:
        """Pairs that all agree may hide a loss on the few tasks that they have not met."""
        return self._is_last or self._looks[-1] >= min(self.plan.tasks, _BROAD_SAMPLE)

    @property
    def _is_too_dear(self) -> bool:
        """A proof ends early on leaders that look past the cap, so fewer can be tried."""
        enough = min(self.plan.tasks, self.plan.looks[-1] // 3)
        is_due = self.plan.for_new_tasks and not self._is_last and self._looks[-1] >= enough
        return is_due and any(
            limit.refusal and limit.refusal.rule == "total_cost" for limit in self._cost_limits
        )

    @cached_property
    def _is_deterministic(self) -> bool:
        tokens = self._cost if self.gate.cost == "tokens" else paired.cost(self.pairs, "tokens")
        if tokens and not any(tokens.varies):
            return self._readings.is_deterministic(min(2 * self.plan.tasks, REPEATS_TO_TELL))
        # A constant score alone is weaker evidence, as of a harness that seldom fails.
        return self._readings.is_deterministic(REPEATS_TO_TELL) and len(self.pairs) >= 60

    @cached_property
    def _lacks_tasks(self) -> bool:
        """Whether more repeats could hardly narrow the interval for new tasks."""
        found, changes = self._readings, self._readings.differences()
        if not self.plan.for_new_tasks or found.repeats < max(self.plan.tasks, REPEATS_TO_TELL):
            return False
        noise = scatter(changes) / found.repeats / found.pairs
        return noise < _LITTLE_NOISE * self._scores.error**2
