"""How often each candidate fires on each task, from its replays of stored rollouts."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from git_evolve.stats.regression import Floats, Integers

_LOYALTY, _ITS_WEIGHT = 0.6, 10
"""A first guess at how far the task, and not chance, decides whether an edit fires; in repeats."""


@dataclass(frozen=True)
class Forks:
    """For each replayed rollout, the indices of its task and candidate, and what came of it."""

    task: Integers
    candidate: Integers
    has_fired: NDArray[np.bool_]
    change: Floats
    """In score, against the stored rollout. NaN unless it fired, ended, and is a fair sample."""


def firing_rates(forks: Forks, shape: tuple[int, int]) -> Floats:
    """By task and candidate. 1 for a candidate that is not known ever to leave a rollout alone.

    Each task's own replays are drawn towards the candidate's mean, as far as repeats disagree.
    """
    counts, fired = np.zeros((2, *shape))
    np.add.at(counts, (forks.task, forks.candidate), 1)
    np.add.at(fired, (forks.task, forks.candidate), forks.has_fired)
    is_partial = (fired < counts).any(axis=0)
    mean = ((fired / np.maximum(counts, 1)).sum(axis=0) + 0.5) / ((counts > 0).sum(axis=0) + 1)
    repeats, again = ((each - 1) * (fired > 0) * is_partial for each in (counts, fired))
    beyond_chance, most = (again - repeats * mean).sum(), (repeats * (1 - mean)).sum()
    loyalty = np.clip((beyond_chance + _ITS_WEIGHT * _LOYALTY) / (most + _ITS_WEIGHT), 0.05, 0.95)
    strength = 1 / loyalty - 1
    return np.where(is_partial, (fired + strength * mean) / (counts + strength), 1.0)
