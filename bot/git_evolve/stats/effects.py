"""What each candidate does to the score and to other measures, from the trials of mixes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from git_evolve.config.policy import Mixes
from git_evolve.stats.firing import Forks, firing_rates
from git_evolve.stats.regression import Design, Floats, Integers, Term, Variances, regress

_TINY = 1e-6
_CAUCHY_SCALE = 0.6745
"""In standard deviations, so that the two distributions have the same quartiles."""


@dataclass(frozen=True)
class Aims:
    """What the candidates were drafted for. The two tables are by task and candidate."""

    aimed: Floats
    """1 where the task has shown the failure that the candidate was drafted for."""
    shown: Floats
    """1 where the proposer was shown the task."""
    is_sorted: Floats
    """By task, 1 if its failures have been sorted into patterns. Those of a dev task never are."""


@dataclass(frozen=True)
class Change:
    """By candidate, what it adds to one measure."""

    mean: Floats
    covariance: Floats

    @cached_property
    def sd(self) -> Floats:
        return np.sqrt(self.covariance.diagonal())

    def part(self, candidates: slice) -> "Change":
        return Change(self.mean[candidates], self.covariance[candidates, candidates])


class ScoreModel:
    """Each candidate moves the tasks that it was aimed at, the unsteady tasks, and all alike.

    It moves a task only as often as it fires there. One that fires seldom is expected to do less
    in all, but more where it does fire.
    """

    def __init__(
        self, design: Design, scores: Floats, aims: Aims, settings: Mixes, forks: Forks
    ) -> None:
        self._design, self._scores, self._aims = design, scores, aims
        tasks = len(aims.is_sorted)
        self._counts = np.bincount(design.task, minlength=tasks)
        self._level, unsteady, between, dispersion = _levels(design.task, scores, tasks)
        unsteady = unsteady + settings.noise_floor * unsteady.mean()
        self._noise = dispersion * unsteady
        self._luck = settings.luck * self._noise
        self.firing = firing_rates(forks, (tasks, design.on.shape[1]))
        aimed, everywhere = self._chance_of_aim(), self.firing / np.sqrt(self.firing.mean(axis=0))
        terms = [
            Term(aimed, settings.aimed_effect, settings.aimed_spread, learns_mean=True),
            Term(everywhere * (unsteady / unsteady.mean())[:, None], 0, settings.broad_spread),
            Term(everywhere, 0, settings.broad_spread / 2),
        ]
        self._weights = np.array([term.weights for term in terms])
        variances = Variances(between, self._luck, self._noise)
        self._fit = regress(design, scores, terms, variances, self._differences(forks))

    def _differences(self, forks: Forks) -> Floats:
        """A rollout that has forked from a stored one shows a candidate's effect where it fires."""
        is_known = ~np.isnan(forks.change)
        task, candidate = forks.task[is_known], forks.candidate[is_known]
        terms, _, candidates = self._weights.shape
        rows = np.zeros((len(task), terms * candidates + 2))
        for term, weights in enumerate(self._weights / self.firing):
            rows[np.arange(len(task)), term * candidates + candidate] = weights[task, candidate]
        rows[:, -1] = forks.change[is_known]
        rows /= np.sqrt(2 * self._noise + self._luck)[task, None]
        return rows

    def _chance_of_aim(self) -> Floats:
        """An unsorted task shows a pattern as often as the sorted ones that fail as much do."""
        aims, failing = self._aims, 1 - self._level
        share = aims.is_sorted @ aims.aimed / max(float(aims.is_sorted @ failing), _TINY)
        guessed = np.minimum(np.outer(failing, share) / self.firing.mean(axis=0), 1)
        return self.firing * np.where(aims.is_sorted[:, None] + aims.aimed > 0, aims.aimed, guessed)

    @cached_property
    def _worth_weights(self) -> Floats:
        weights: Floats = self._weights.mean(axis=1)
        weights[0] -= (self._weights[0] * self._aims.shown).mean(axis=0) / 2
        return weights

    @cached_property
    def worth(self) -> Change:
        """A task that the proposer was shown counts half, since it may have been memorised."""
        return Change(*self._fit.total(self._worth_weights))

    @cached_property
    def on_new_tasks(self) -> Change:
        """The worths, with the doubt that comes from the suite being only a sample."""
        tasks, centred = len(self._luck), self._by_task - self._by_task.mean(axis=0)
        luck = self._luck.mean() * self._fit.noise_scale * np.eye(centred.shape[1])
        sampling = (centred.T @ centred / tasks + luck) / tasks
        return Change(self.worth.mean, self.worth.covariance + sampling)

    @cached_property
    def correlation(self) -> Floats:
        """Between the errors of the candidates' effects."""
        effects = Change(*self._fit.total(self._weights.mean(axis=1)))
        return effects.covariance / np.outer(effects.sd, effects.sd)

    def effect(self, on: Floats) -> tuple[float, float, float]:
        """Of these candidates together, with its 90% interval.

        It is for tasks like these, of which the suite is only a sample.
        """
        weights = self._weights.mean(axis=1)
        mean, covariance = self._fit.total(weights)
        centre, spread = self._fit.prior_total(weights)
        by_task = (self._by_task @ on).var() + self._luck.mean() * self._fit.noise_scale * on.sum()
        found = (float(on @ mean), float(on @ covariance @ on))
        prior = (float(on @ centre), float(on @ spread))
        return _with_long_tails(found, prior, by_task / len(self._luck))

    @cached_property
    def _by_task(self) -> Floats:
        by_task: Floats = np.einsum("gte,ge->te", self._weights, self._fit.mean)
        return by_task

    @property
    def noise(self) -> float:
        """The variance between repeats of a task, on average."""
        return float(self._noise.mean() * self._fit.noise_scale)

    def expected(self, on: Floats) -> Floats:
        """By task, the score to expect with these candidates on."""
        task = self._design.task
        moved = ((on - self._design.on) * self._by_task[task]).sum(axis=1)
        shift = np.bincount(task, moved, len(self._level)) / np.maximum(self._counts, 1)
        return np.clip(self._level + shift, 0, 1)

    @cached_property
    def information(self) -> Floats:
        """By task and candidate, how much one more trial takes from the variance of its worth."""
        own = np.einsum("gehe->ghe", self._fit.covariance)
        shared = np.einsum("gte,ghe,he->te", self._weights, own, self._worth_weights, optimize=True)
        # A candidate is on in about half of the trials. Its luck on a task never averages out.
        worn = 1 + self._counts * self._luck / self._noise / 4
        information: Floats = shared**2 / (self._noise * worn**2)[:, None]
        return information


def change_in(design: Design, values: Floats) -> Change | None:
    """In a measure that a candidate moves alike on all tasks. NaN stands for `not reported`."""
    is_reported = ~np.isnan(values)
    if not is_reported.any():
        return None
    design, values = design.where(is_reported), values[is_reported]
    counts = np.bincount(design.task)
    means = np.bincount(design.task, values) / np.maximum(counts, 1)
    scatter = ((values - means[design.task]) ** 2).sum() + values.var() + _TINY
    noise = np.full(len(counts), scatter / (len(values) - np.count_nonzero(counts) + 1))
    everywhere = np.ones((len(counts), design.on.shape[1]))
    term = Term(everywhere, 0, np.sqrt(noise[0]) / 4, learns_mean=True)
    variances = Variances(values.var() + _TINY, np.zeros_like(noise), noise)
    fit = regress(design, values - values.mean(), [term], variances)
    return Change(*fit.total(everywhere[:1]))


def _with_long_tails(
    found: tuple[float, float], prior: tuple[float, float], added_variance: float
) -> tuple[float, float, float]:
    """The median and the 90% interval if the prior is Cauchy's, in place of the normal one.

    A normal prior pulls a truly large effect in so far that its interval misses the truth. Both
    pairs are a mean and a variance.
    """
    (mean, variance), (centre, spread) = found, prior
    told = max(1 / variance - 1 / spread, _TINY)
    seen = centre + (mean - centre) / variance / told
    grid = np.linspace(-1, 1, 4001)
    density = np.exp(-((grid - seen) ** 2) / (1 / told + added_variance) / 2) + _TINY**8
    density /= 1 + (grid - centre) ** 2 / (_CAUCHY_SCALE**2 * (spread + added_variance))
    low, median, high = np.interp([0.05, 0.5, 0.95], density.cumsum() / density.sum(), grid)
    return float(median), float(low), float(high)


def _levels(task: Integers, scores: Floats, tasks: int) -> tuple[Floats, Floats, float, float]:
    """By task, its mean score p and the mean of p(1 - p), under a beta prior fitted to all tasks.

    Then the variance between tasks, and the noise as a share of p(1 - p), which is 1 for a coin.
    """
    counts, sums = np.bincount(task, minlength=tasks), np.bincount(task, scores, tasks)
    means, seen = sums / np.maximum(counts, 1), counts > 0
    scatter = ((scores - means[task]) ** 2).sum()
    as_coins = (counts * means * (1 - means))[counts > 1].sum()
    dispersion = (scatter + 1) / (as_coins + 1)
    mean = (means[seen].sum() + 1) / (seen.sum() + 2)
    within = scatter / max(len(scores) - seen.sum(), 1)
    most = mean * (1 - mean)
    found = means[seen].var() - within * (1 / counts[seen]).mean() if seen.any() else most
    between = float(np.clip(found, most / 10, most * 0.8))
    strength = most / between - 1
    wins, total = mean * strength + sums / dispersion, strength + counts / dispersion
    level = wins / total
    return level, level * (1 - level) * total / (total + 1), between, dispersion
