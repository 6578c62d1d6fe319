"""The regression over mixes, on simulated trials whose true effects are known."""

import math
from statistics import fmean

import numpy as np
import pytest

from git_evolve.config.policy import Mixes
from git_evolve.stats.costs import log_factors
from git_evolve.stats.effects import Aims, ScoreModel, change_in
from git_evolve.stats.firing import Forks
from git_evolve.stats.readings import is_deterministic
from git_evolve.stats.regression import Design, Term, Variances, regress
from git_evolve.stats.statistics import Z_90

TASKS = 40


def design(chance, trials, edits):
    return Design(chance.integers(TASKS, size=trials), chance.random((trials, edits)) < 0.5)


def score_model(chance, mixes, effects, forks=None):
    levels = chance.uniform(0.3, 0.7, TASKS)
    scores = chance.random(len(mixes.task)) < levels[mixes.task] + (mixes.on - 0.5) @ effects
    nothing = np.zeros((TASKS, len(effects)))
    aims, none = Aims(nothing, nothing, np.ones(TASKS)), np.zeros(0, dtype=int)
    forks = forks or Forks(none, none, none > 0, none * 1.0)
    return ScoreModel(mixes, scores.astype(float), aims, Mixes(), forks)


def test_forks_give_an_effect_of_its_firing_rate_times_its_difference_where_it_fires():
    chance, task = np.random.default_rng(0), np.arange(2000) % TASKS
    fired = chance.random(2000) < 0.2
    change = np.where(
        fired, (chance.random(2000) < 0.8) * 1.0 - (chance.random(2000) < 0.5), np.nan
    )
    never_on = Design(task[:400], np.zeros((400, 1), dtype=bool))

    model = score_model(chance, never_on, np.zeros(1), Forks(task, 0 * task, fired, change))

    effect, low, high = model.effect(np.ones(1))
    assert effect == pytest.approx(0.2 * 0.3, abs=0.015) and 0.03 < low < 0.2 * 0.3 < high


def test_with_a_flat_prior_and_no_luck_it_is_least_squares_within_tasks():
    chance = np.random.default_rng(0)
    mixes = design(chance, 600, 3)
    values = chance.normal(size=TASKS)[mixes.task] + mixes.on @ [1, -2, 0] + chance.normal(size=600)
    everywhere, noise = np.ones((TASKS, 3)), np.ones(TASKS)

    found = regress(mixes, values, [Term(everywhere, 0, 100)], Variances(1e4, 0 * noise, noise))

    columns = np.column_stack([mixes.on, np.eye(TASKS)[mixes.task]])
    assert found.mean[0] == pytest.approx(np.linalg.lstsq(columns, values)[0][:3], abs=0.005)
    assert found.noise_scale == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("spread", [0, 0.03, 0.08])
def test_an_edits_interval_holds_its_true_effect_nine_times_in_ten(spread):
    chance, held = np.random.default_rng(1), []
    for _ in range(75):
        effects = chance.normal(0, spread, 8)
        model = score_model(chance, design(chance, 400, 8), effects)
        stated = (model.effect(np.eye(8)[edit]) for edit in range(8))
        held += [low <= true <= high for (_, low, high), true in zip(stated, effects, strict=True)]

    assert fmean(held) >= 0.85


def test_one_large_effect_is_believed_and_its_interval_narrows_with_trials():
    chance, effects = np.random.default_rng(2), np.array([0.4, 0, 0, 0])

    few, many = (
        score_model(chance, design(chance, trials, 4), effects).effect(np.eye(4)[0])
        for trials in (100, 1600)
    )

    assert many[1] < 0.4 < many[2] and many[2] - many[1] < (few[2] - few[1]) / 2


def test_edits_that_always_ran_together_are_known_only_as_a_sum():
    chance = np.random.default_rng(3)
    mixes = design(chance, 800, 3)
    mixes.on[:, 1] = mixes.on[:, 0]

    correlation = score_model(chance, mixes, np.array([-0.15, 0.5, 0])).correlation

    assert correlation[0, 1] < -0.7 and abs(correlation[0, 2]) < 0.2


def test_the_cost_of_the_edits_that_look_cheapest_is_hardly_understated():
    """A search picks those, so the luck in their estimates must be taken out."""
    chance, misses, errors = np.random.default_rng(4), 0, []
    for _ in range(20):
        mixes = Design(chance.integers(TASKS, size=500), chance.random((500, 70)) < 0.12)
        true = chance.uniform(0, 0.08, 70)
        costs = chance.lognormal(9, 0.6, TASKS)[mixes.task] * np.exp(mixes.on @ true)
        found = log_factors(mixes, costs * chance.lognormal(0, 0.25, 500))
        chosen = np.argsort(found.mean)[:12]
        errors.append(true[chosen].sum() - found.mean[chosen].sum())
        misses += errors[-1] > Z_90 * math.sqrt(found.covariance[np.ix_(chosen, chosen)].sum())

    assert misses <= 7 and abs(fmean(errors)) < 0.1  # with a fixed prior, 19 and 0.3


def test_a_cost_factor_is_a_ratio_of_plain_means_even_if_one_task_bears_it():
    chance = np.random.default_rng(5)
    mixes = design(chance, 2000, 2)
    costs = np.where(mixes.on[:, 0] & (mixes.task == 0), 4100.0, 100.0)

    factors = np.exp(log_factors(mixes, costs).mean)

    assert factors == pytest.approx([2, 1], rel=0.2)


def test_a_metric_that_no_trial_reports_has_no_estimate():
    mixes = design(np.random.default_rng(6), 50, 2)

    assert change_in(mixes, np.full(50, np.nan)) is None
    assert change_in(mixes, mixes.on @ [0.2, 0]).mean == pytest.approx([0.2, 0], abs=0.02)


@pytest.mark.parametrize(
    ("repeats", "expected"),
    [([[1, 1]] * 8, False), ([[1, 1]] * 40, True), ([[1, 1]] * 200 + [[0, 1]], False), ([], False)],
)
def test_an_agent_is_deterministic_only_on_the_evidence_of_many_repeats(repeats, expected):
    assert is_deterministic(repeats) == expected
