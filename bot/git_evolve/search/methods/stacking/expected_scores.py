"""What to expect of a harness on each task, from its own trials and its ancestors'.

These guesses aim the search and screen candidates. No proof rests on them.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean, pvariance

from git_evolve.records import Task, Trial
from git_evolve.rules.stats.paired import scatter

History = Mapping[str, Sequence[Trial]]
"""Trials by task key."""

_STALE = 0.3
"""An edit may have fixed or broken a task, so its newer trials far outweigh the older."""
_DRIFT = 0.6
"""Where edits move every task a little, each step back along the line costs this much weight."""
_STEADY_NOISE = 0.005


@dataclass(frozen=True)
class Generation:
    """The trials of one ancestor of a harness, and of the candidates built on that ancestor."""

    own: History
    offspring: Sequence[History] = field(default_factory=list)
    """Candidates that were built on it and dropped. Most of those change next to nothing."""


class ExpectedScores:
    """Predicts a harness's score on each task, from its own trials and its ancestors'."""

    def __init__(self, generations: Sequence[Generation]) -> None:
        """The harness itself comes last."""
        self._generations = generations[::-1]

    def scores(self, task: Task) -> list[float]:
        return [trial.score or 0 for found in self._own(task) for trial in found]

    def chance(self, task: Task) -> float:
        """The expected score. A task that never ran gets one half."""
        weights = [(_STALE**age, trials) for age, trials in enumerate(self._own(task))]
        return _weighted_mean(weights, 0.5, 0.7)[0]

    def pooled(self, task: Task) -> tuple[float, float]:
        """The expected score with the offspring's help, and how many trials that is worth."""
        weights = [
            (_DRIFT**age, history.get(task.key, ()))
            for age, generation in enumerate(self._generations)
            for history in (generation.own, *generation.offspring)
        ]
        return _weighted_mean(weights, *self._prior)

    def tokens(self, task: Task) -> float | None:
        """Of the harness's own trials only: one edit can change them on every task."""
        trials = self._generations[0].own.get(task.key, ())
        counts = [trial.tokens for trial in trials if trial.tokens is not None]
        return fmean(counts) if counts else None

    @cached_property
    def noise(self) -> float:
        """The variance between one harness's trials of one task."""
        return _within(self._cells)

    @property
    def token_noise(self) -> float:
        """The same for the log of its tokens."""
        cells = (trials for g in self._generations for trials in g.own.values())
        logs = ([math.log(trial.tokens) for trial in trials if trial.tokens] for trials in cells)
        return _within(logs)

    @property
    def is_steady(self) -> bool:
        return self.noise <= _STEADY_NOISE * self._spread

    @cached_property
    def _prior(self) -> tuple[float, float]:
        """Empirical Bayes: the noisier a task, the more it is taken to be like the others."""
        weight = self.noise / max(self._spread - self.noise, 1e-9)
        return fmean(map(fmean, self._cells)), min(max(weight, 0.05), 0.7)

    @cached_property
    def _spread(self) -> float:
        return pvariance([scores[0] for scores in self._cells] or [0])

    @cached_property
    def _cells(self) -> list[list[float]]:
        histories = (generation.own.values() for generation in self._generations)
        return [[t.score or 0 for t in trials] for found in histories for trials in found]

    def _own(self, task: Task) -> list[Sequence[Trial]]:
        return [trials for g in self._generations if (trials := g.own.get(task.key))]


def _within(groups: Iterable[Sequence[float]]) -> float:
    repeated = [group for group in groups if len(group) > 1]
    return scatter(repeated) / (sum(len(group) - 1 for group in repeated) or 1)


def _weighted_mean(
    groups: Sequence[tuple[float, Sequence[Trial]]], prior: float, prior_weight: float
) -> tuple[float, float]:
    total = sum(weight * (trial.score or 0) for weight, trials in groups for trial in trials)
    weight = prior_weight + sum(weight * len(trials) for weight, trials in groups)
    return (prior * prior_weight + total) / weight, weight
