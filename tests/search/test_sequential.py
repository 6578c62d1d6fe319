"""The sequential gate's rules. Error rates are checked by seeded simulation."""

import math
from random import Random
from statistics import NormalDist, fmean

import pytest

from git_evolve.config.parsing import Document
from git_evolve.config.policy import load_policy
from git_evolve.config.schema import Guard
from git_evolve.diffs.merging import merge_lines
from git_evolve.records import Comparison, Task, Trial, Verdict
from git_evolve.stats import allowance, paired
from git_evolve.stats.boundaries import critical_value
from git_evolve.stats.power import smallest_gain_on_new_tasks
from git_evolve.stats.sequential import Look, Plan, plan_looks

POLICY = load_policy(Document("policy", "default", None), lambda path: None)
TASKS = [Task(str(n), "evolve", {"n": n}) for n in range(30)]
ROLLOUTS = 180


def judge(base, candidate, chance, guards=None, **terms):
    """Each side maps a task's number to (score, tokens, metrics). Returns the rollouts too."""
    plan = Plan(POLICY, guards or {}, len(TASKS), plan_looks(ROLLOUTS), 0.05, **terms)

    def trial(side, task):
        score, tokens, *metrics = side(task.record["n"])
        return Trial(task.key, 0, score, 0, tokens, metrics=dict(*metrics))

    order = [task for _ in range(3) for task in chance.sample(TASKS, len(TASKS))]
    pairs = [paired.Pair(task, trial(base, task), trial(candidate, task)) for task in order]
    for index, size in enumerate(plan.looks):
        if verdict := Look(plan, index, pairs[:size]).verdict():
            return verdict, 2 * size
    raise AssertionError("the last look gave no verdict")


def share(verdicts, outcome):
    return fmean(verdict.outcome == outcome for verdict in verdicts)


@pytest.mark.parametrize(
    ("spend", "published"),
    [
        (
            lambda t: 2 - 2 * NormalDist().cdf(NormalDist().inv_cdf(0.9875) / math.sqrt(t)),
            [4.877, 3.357, 2.680, 2.290, 2.031],
        ),
        (lambda t: 0.025 * math.log(1 + (math.e - 1) * t), [2.438, 2.427, 2.410, 2.397, 2.386]),
    ],
    ids=["like O'Brien and Fleming", "like Pocock"],
)
def test_critical_values_match_the_published_ones(spend, published):
    sizes = (1, 2, 3, 4, 5)
    spent = tuple(spend(size / 5) for size in sizes)

    values = [critical_value(sizes[:k], spent[:k]) for k in sizes]

    assert values == pytest.approx(published, abs=0.003)


@pytest.mark.slow
@pytest.mark.parametrize("graded", [False, True])
def test_an_unchanged_harness_with_wild_tokens_keeps_the_error_rates(graded):
    chance = Random(1)

    def agent(n):
        ease = (n + 0.5) / len(TASKS)
        score = chance.betavariate(4 * ease, 4 - 4 * ease) if graded else chance.random() < ease
        return float(score), 100 * chance.paretovariate(1.1)

    verdicts = [judge(agent, agent, chance)[0] for _ in range(400)]

    assert share(verdicts, "accepted") <= 0.05
    assert share(verdicts, "rejected") <= 0.05
    assert fmean(v.comparison.low <= 0 <= v.comparison.high for v in verdicts) >= 0.88


@pytest.mark.slow
@pytest.mark.parametrize("base_caches", [True, False])
def test_frozen_luck_is_counted_once(base_caches):
    chance = Random(2)

    def frozen():
        answers = [float(chance.random() < 0.5) for _ in TASKS]
        return lambda n: (answers[n], 100)

    def fresh(n):
        return float(chance.random() < 0.5), 100

    verdicts = [judge(frozen() if base_caches else fresh, frozen(), chance)[0] for _ in range(200)]

    assert share(verdicts, "accepted") <= 0.05


def test_the_smallest_detectable_gain_is_detected():
    chance, gain = Random(3), smallest_gain_on_new_tasks(len(TASKS), ROLLOUTS / 2, 0.05)

    def verdict():
        """The gain comes from tasks that go from always failing to always passing."""
        fixed = {n for n in range(len(TASKS)) if chance.random() < gain}

        def agent(on_fixed):
            return lambda n: (on_fixed if n in fixed else float(chance.random() < 0.5), None)

        return judge(agent(0.0), agent(1.0), chance, for_new_tasks=True)[0]

    assert 0.75 <= share([verdict() for _ in range(100)], "accepted") <= 0.97


@pytest.mark.parametrize("noise", [0, 0.1])
def test_luck_that_an_edit_has_on_each_task_for_ever_is_no_gain_on_new_tasks(noise):
    """Each edit flips a fifth of the tasks, either way. More trials would only confirm that."""
    chance = Random(5)

    def verdict():
        passes = [chance.random() < 0.5 for _ in TASKS]
        edited = [each != (chance.random() < 0.2) for each in passes]

        def agent(own):
            return lambda n: (float(own[n] != (chance.random() < noise)), 100)

        return judge(agent(passes), agent(edited), chance, for_new_tasks=True)[0]

    verdicts = [verdict() for _ in range(100)]

    assert share(verdicts, "accepted") <= 0.06
    assert fmean(v.comparison.low <= 0 <= v.comparison.high for v in verdicts) >= 0.88


def test_a_small_steady_gain_in_a_graded_score_is_settled_early():
    chance = Random(4)

    def agent(level):
        return lambda n: (level + n / 100 + chance.gauss(0, 0.01), None)

    verdict, rollouts = judge(agent(0.3), agent(0.33), chance)

    assert (verdict.outcome, verdict.rule) == ("accepted", "gain")
    assert rollouts <= 32


def test_one_runaway_trial_counts_in_full_and_proves_nothing():
    def compared(before, after):
        trials = ([Trial("", 0, 1, 0, count) for count in side] for side in (before, after))
        return paired.compare(list(map(paired.Pair, TASKS, *trials)), 1.645)

    usual, wild = [100] * 30, [297_100] + [100] * 29
    dearer, cheaper = compared(usual, wild), compared(wild, usual)

    assert (dearer.tokens, cheaper.tokens) == pytest.approx((99, -0.99))
    assert all(c.token_interval[0] < 0 < c.token_interval[1] for c in (dearer, cheaper))


@pytest.mark.parametrize(("drop", "outcome"), [(0.05, "accepted"), (0.15, "rejected")])
def test_a_guard_on_a_few_tasks_is_not_outrun_by_an_early_stop(drop, outcome):
    guards = {"valid": Guard(max_drop=0.1)}

    def candidate(n):
        return 1.0, None, {"valid": 1 - 6 * drop * (n < 5)}

    verdicts = [
        judge(lambda n: (0.0, None, {"valid": 1}), candidate, Random(seed), guards)[0]
        for seed in range(10)
    ]

    assert {verdict.outcome for verdict in verdicts} == {outcome}


def test_error_rates_never_add_up_to_more_than_the_allowance():
    forfeited = []
    for attempt in range(20):
        forfeited.append(
            allowance.next_error_rate(POLICY.gate, forfeited, is_final=attempt % 2 == 0)
        )

    assert forfeited[0] == pytest.approx(0.08)
    assert min(forfeited) > 0
    assert sum(forfeited) < 0.1 + 1e-6


@pytest.mark.parametrize(
    ("steps", "peaks"),
    [
        ([("gain", 0.02)], []),
        ([("saving", 0.0)], []),
        ([("saving", -0.04), ("saving", -0.01)], ["0"]),
        ([("saving", -0.04), ("gain", 0.05)], []),
        ([("saving", -0.04), ("gain", 0.01), ("saving", -0.02)], ["0", "2"]),
    ],
)
def test_a_peak_stands_until_gains_make_up_for_the_savings(steps, peaks):
    verdicts = [Verdict("accepted", "", rule, Comparison(0, 0, low, 1, 0)) for rule, low in steps]

    assert allowance.peaks([(str(n), verdict) for n, verdict in enumerate(verdicts)]) == peaks


@pytest.mark.parametrize(
    ("base", "ours", "theirs", "merged"),
    [
        ("a\nb\n", "a\n", "a\nb\nc\n", "a\nc\n"),
        ("a\nb\n", "a\nb\nc\n", "a\n", "a\nc\n"),
        ("", "a\n", "b\n", "a\nb\n"),
        ("p\n", "p\nA\nH\n", "p\nA\n", "p\nA\nH\n"),
        ("p\n", "p\nA\n", "p\nH\nA\n", "p\nH\nA\n"),
        ("p\n", "p\nnot A\n", "p\nA\n", "p\nnot A\nA\n"),
        ("a\nb\nc\n", "a\nx\nc\nd\n", "a\nx\nc\ne\n", "a\nx\nc\nd\ne\n"),
        ("a\nb\n", "a\n", "a\nx\n", None),
        ("a\r\nb", "A\r\nb", "a\r\nB", "A\r\nB"),
        ("a\nb\n", "a\nx\n", "a\ny\n", None),
        ("a\nb\nc\n", "c\n", "a\nx\nb\nc\n", None),
    ],
)
def test_only_changes_to_the_same_lines_conflict(base, ours, theirs, merged):
    assert merge_lines(base.encode(), ours.encode(), theirs.encode()) == (
        merged and merged.encode()
    )
