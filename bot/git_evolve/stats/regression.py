"""One Bayesian linear regression over all the trials of all mixes.

    value = task + sum over the mix of (the candidate's terms + its luck on this task) + noise

Tasks are independent blocks. Each task's level and luck are integrated out within its block, so the
one system that is solved grows with the candidates, and not with the tasks.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.intp]

_PRIOR_WEIGHT = 4
"""A first guess at a variance counts as so many observations. For the effects of one term, that is
Student's t with these degrees of freedom, so one large effect is believed without widening all."""
_PASSES = 6
_LEAST_NOISE = 0.02


@dataclass(frozen=True)
class Design:
    """For each trial, the index of its task and which candidates were on."""

    task: Integers
    on: NDArray[np.bool_]

    def where(self, rows: NDArray[np.bool_]) -> "Design":
        return Design(self.task[rows], self.on[rows])


@dataclass(frozen=True)
class Term:
    """One way in which each candidate may move the value, and a first guess at how far."""

    weights: Floats
    """By task and candidate, how much of the effect shows there."""
    mean: float
    sd: float
    learns_mean: bool = False


@dataclass(frozen=True)
class Variances:
    """What moves the value besides the terms. `luck` and `noise` are by task."""

    between_tasks: float
    luck: Floats
    noise: Floats


@dataclass(frozen=True)
class Posterior:
    """What the trials say of each term's size, by term and candidate."""

    mean: Floats
    covariance: Floats
    """By term, candidate, term and candidate."""
    prior_mean: Floats
    prior_variance: Floats
    noise_scale: float
    """The luck and noise that were found, as a multiple of those that were given."""

    def total(self, weights: Floats) -> tuple[Floats, Floats]:
        """Each candidate's terms, summed with these weights; and the covariance of the sums."""
        covariance = np.einsum("ga,gahb,hb->ab", weights, self.covariance, weights)
        return (weights * self.mean).sum(axis=0), covariance

    def prior_total(self, weights: Floats) -> tuple[Floats, Floats]:
        """The mean and the variance of those sums before any trial."""
        return (weights * self.prior_mean).sum(axis=0), (weights**2 * self.prior_variance).sum(
            axis=0
        )


def regress(
    design: Design,
    values: Floats,
    terms: Sequence[Term],
    variances: Variances,
    direct: Floats | None = None,
) -> Posterior:
    """The priors' sizes, and that of the noise, are set by marginal likelihood (MacKay, 1992).

    Each row of `direct` is a further observation, scaled to a variance of 1: the weight of each
    term of each candidate, then a 0 for the intercept, and then the value.
    """
    shape, size = (len(terms), design.on.shape[1]), len(terms) * design.on.shape[1]
    between, within, contrasts = _moments(design, values, terms, variances)
    between += 0 if direct is None else direct.T @ direct
    guess = np.array([[term.mean] for term in terms])
    spread = np.array([[term.sd**2] for term in terms])
    learns = np.array([[term.learns_mean] for term in terms])
    centre, variance, scale = guess, np.broadcast_to(spread, shape), 1.0
    for _ in range(_PASSES):
        used = centre, variance
        # The last two columns are the intercept, whose prior is flat, and the values.
        moments, precision = between + within / scale, np.append(1 / variance, 1e-6)
        covariance = np.linalg.inv(moments[:-1, :-1] + np.diag(precision))
        prior = np.append(np.broadcast_to(centre, shape), 0)
        solution = covariance @ (moments[:-1, -1] + precision * prior)
        mean, doubt = solution[:size].reshape(shape), covariance.diagonal()[:size].reshape(shape)
        known = _PRIOR_WEIGHT + (1 - doubt / variance).sum(axis=1, keepdims=True)
        residual = np.append(solution, -1)
        unexplained = _PRIOR_WEIGHT + max(residual @ within @ residual, 0)
        fitted = float((covariance * within[:-1, :-1]).sum()) / scale
        scale = max(unexplained / (_PRIOR_WEIGHT + contrasts - fitted), _LEAST_NOISE)
        off = mean - centre
        step = (off.sum(axis=1, keepdims=True) + _PRIOR_WEIGHT * (guess - centre)) / known
        centre = centre + learns * step
        common = (_PRIOR_WEIGHT * spread + (off**2).sum(axis=1, keepdims=True)) / known
        variance = (_PRIOR_WEIGHT * common + off**2 + doubt) / (_PRIOR_WEIGHT + 1)
    return Posterior(
        mean, np.reshape(covariance[:size, :size], shape * 2).astype(float), *used, scale
    )


def _moments(
    design: Design, values: Floats, terms: Sequence[Term], variances: Variances
) -> tuple[Floats, Floats, int]:
    """Products of the whitened columns: between tasks, within them, and the count of the latter.

    A block's mean compares its task with the others, and what is left compares its own trials.
    """
    width = len(terms) * design.on.shape[1] + 2
    between, within = np.zeros((width, width)), np.zeros((width, width))
    for tasks, rows, is_real in _blocks(design.task):
        on, ones = design.on[rows] * is_real[..., None], is_real[..., None]
        covariance = (
            variances.between_tasks * ones * ones.mT
            + variances.luck[tasks, None, None] * (on @ on.mT)
            + variances.noise[tasks, None, None] * np.eye(rows.shape[1])
        )
        columns = np.concatenate([on, ones, values[rows][..., None] * ones], axis=2)
        white = np.linalg.solve(np.linalg.cholesky(covariance), columns)
        parts = [white[..., :-2] * term.weights[tasks, None, :] for term in terms]
        white = np.concatenate([*parts, white[..., -2:]], axis=2)
        level = white[..., -2] / np.linalg.norm(white[..., -2], axis=1, keepdims=True)
        means = np.einsum("tr,trc->tc", level, white)
        rest = (white - level[..., None] * means[:, None])[is_real > 0]
        between += means.T @ means
        within += rest.T @ rest
    return between, within, len(design.task) - len(np.unique(design.task))


def _blocks(task: Integers) -> Iterator[tuple[Integers, Integers, Floats]]:
    """Tasks with about equally many trials, their rows padded to one length, and which are real."""
    order = np.argsort(task, kind="stable")
    tasks, starts, counts = np.unique(task[order], return_index=True, return_counts=True)
    groups = np.ceil(np.log2(counts))
    for group in np.unique(groups):
        own = groups == group
        steps = np.arange(counts[own].max())
        is_real = steps < counts[own, None]
        yield tasks[own], order[starts[own, None] + steps * is_real], is_real.astype(float)
