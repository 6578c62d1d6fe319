"""By what factor each candidate multiplies the mean cost of a task, from the trials of mixes.

    expected cost = the task's level * the product of the factors of the candidates that are on

It is fitted as a Poisson regression, which matches sums of costs and not sums of their logarithms
(Santos Silva and Tenreyro, 2006). So a factor is a ratio of plain means, as in the proof and on the
bill, also where a few trials cost far more than the rest, or nothing.
"""

import math

import numpy as np

from git_evolve.stats.effects import Change
from git_evolve.stats.regression import Design, Floats, Integers

_STEPS, _CONVERGED = 12, 1e-3
_USUAL_CHANGE = 0.3
"""A first guess at how far the logarithms of the candidates' factors lie from their centre."""
_FEW_CANDIDATES = 10
"""With no more than these, there is too little to learn the prior from."""
_SMALL_CHANGE = 0.05
_DEGREES = 4
"""Of the Student's t distribution that is learnt. The first guess is Cauchy's."""
_ANCHOR_WEIGHT = 0.05
_DEAR = math.log(1.5)
_LEAST_VARIANCE = 1e-8


def log_factors(design: Design, costs: Floats) -> Change | None:
    """The logarithm of each candidate's factor. NaN in `costs` stands for `not reported`.

    A dear candidate often owes that to a few huge trials, which would blur the factor of each one
    that happened to be on in them. So its trials count for less once its own factor is known.
    """
    is_reported = ~np.isnan(costs)
    if not costs[is_reported].any():
        return None
    design, costs = design.where(is_reported), costs[is_reported]
    weights, is_open = np.ones(len(costs)), np.ones(design.on.shape[1], dtype=bool)
    logs, covariance = np.zeros(len(is_open)), np.zeros((len(is_open), len(is_open)))
    while is_open.any():
        found = _fit(design, costs / costs.mean(), weights)
        logs[is_open] = found.mean[is_open]
        covariance[np.ix_(is_open, is_open)] = found.covariance[np.ix_(is_open, is_open)]
        dearest = int(np.where(is_open, logs - found.sd, -np.inf).argmax())
        if logs[dearest] < _DEAR:
            break
        is_open[dearest] = False
        covariance[dearest, is_open] = covariance[is_open, dearest] = 0
        weights[design.on[:, dearest]] /= math.exp(2 * logs[dearest])
    return Change(logs, covariance)


def _fit(design: Design, costs: Floats, weights: Floats) -> Change:
    """By Newton's method, with the sandwich estimate of the covariance."""
    _, task = np.unique(design.task, return_inverse=True)
    trials, tasks = len(task), task.max() + 1
    # Each task is anchored by a slight, made-up trial of average cost, which has a column of its
    # own. So a task that is free, or that has run only once, still has a level.
    task, costs = np.append(task, np.arange(tasks)), np.append(costs, np.ones(tasks))
    on = np.zeros((trials + tasks, design.on.shape[1] + 1))
    on[:trials, :-1], on[trials:, -1] = design.on, 1
    weights = np.append(weights, np.full(tasks, _ANCHOR_WEIGHT * weights.mean()))
    weights /= np.bincount(task, weights)[task]  # a task that ran more often counts no more

    logs, doubt, precision = np.zeros((3, on.shape[1]))
    for _ in range(_STEPS):
        factors = np.exp(on @ logs)
        levels = np.bincount(task, weights * costs) / np.bincount(task, weights * factors)
        expected = levels[task] * factors
        shares = weights * factors / np.bincount(task, weights * factors)[task]
        centred = on - _sums_by_task(task, shares[:, None] * on)[task]
        residuals, sizes = weights * (costs - expected), weights * expected
        curvature = centred.T @ (sizes[:, None] * centred)
        # A trial's share in its task's level hides that much of its noise from the residual.
        # So does each factor that has been fitted.
        unfitted = max(1 - (1 - doubt * precision).sum() * doubt.any() / len(task), 0.5)
        usual = (residuals**2).sum() / ((1 - shares) * sizes**2).sum() / unfitted + _LEAST_VARIANCE
        pooled = usual * centred.T @ (sizes[:, None] ** 2 * centred)
        scale = curvature.trace() / pooled.trace()
        centre, precision = _prior(logs, doubt, precision)
        prior = np.diag(precision)
        inverse = np.linalg.inv(scale * curvature + prior)
        step = inverse @ (scale * centred.T @ residuals - prior @ (logs - centre))
        doubt = inverse.diagonal()
        logs += step / max(np.abs(step).max(), 1)
        if np.abs(step).max() < _CONVERGED:
            break
    # The mean of two estimates: one assumes that all trials vary alike, and one needs many tasks.
    by_task = _sums_by_task(task, residuals[:, None] * centred)
    noise = (pooled + by_task.T @ by_task) / 2
    return Change(logs[:-1], (inverse @ (scale**2 * noise + prior) @ inverse)[:-1, :-1])


def _prior(logs: Floats, doubt: Floats, precision: Floats) -> tuple[Floats, Floats]:
    """The centre and precision of a long-tailed prior, a step nearer to what the candidates show.

    A search picks those that look cheap, so their luck must be taken out first. The long tails
    still let a clear jump be believed. The last column, the anchor, keeps the first guess.
    """
    centre, found = np.zeros(len(logs)), 2 / (_USUAL_CHANGE**2 + logs**2)
    if len(logs) > _FEW_CANDIDATES and doubt.any():
        centre[:-1] = np.median(logs[:-1])
        squares = (logs - centre)[:-1] ** 2
        weights = np.minimum(precision[:-1] / np.median(precision), 1)
        known = (1 - doubt * precision)[:-1].sum()  # as in MacKay (1992)
        variance = (_SMALL_CHANGE**2 + weights @ squares) / (1 + known)
        found[:-1] = (_DEGREES + 1) / (_DEGREES * variance + squares + doubt[:-1])
    return centre, found


def _sums_by_task(task: Integers, rows: Floats) -> Floats:
    return np.array([np.bincount(task, column) for column in rows.T], dtype=float).T
