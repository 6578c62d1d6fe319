"""Each RRSI rule at its boundary."""

import random
from dataclasses import replace

import pytest

from git_evolve.config.parsing import Document
from git_evolve.config.policy import load_policy, shipped_policies
from git_evolve.config.schema import Guard
from git_evolve.diffs import edit_rules
from git_evolve.methods.rrsi import judge_rrsi
from git_evolve.proposers import evidence, exploration
from git_evolve.records import Comparison, Edit, FileChange, Measurement, PastEdit, Task, Trial
from git_evolve.stats import statistics
from git_evolve.stats.limits import check_guards, too_many_missing
from git_evolve.stats.rulings import exceeds, judge_greedy


def policy(name="rrsi"):
    return load_policy(Document("test", name, None), lambda path: None)


RRSI = policy()


def measured(scores, repeats=None, **fields):
    tasks = [Task(f"t{n}", "evolve", {}) for n in range(len(scores))]
    trials = {
        task.key: [Trial(task.key, n, score, 0, **fields) for n, score in enumerate(row)]
        for task, row in zip(tasks, scores, strict=True)
    }
    return Measurement(tasks, repeats or len(scores[0]), trials)


def judge(gain, tokens=0.0, *, best=0.5, band=0.02, new=0, gate=RRSI.gate):
    comparison = Comparison(0.5, 0.5 + gain, 0, 0, tokens)
    ruling = judge_rrsi(comparison, gate, best=best, noise_band=band, novelty=new)
    return ruling.rule, ruling.admissible


def past(component, round, gain, won=False, **fields):
    comparison = None if gain is None else Comparison(0.5, 0.5 + gain, 0, 0, 0)
    edit = Edit(component, "h", ("f",), commit=f"c{round}", **fields)
    return PastEdit(round, round, "p", edit, "accepted" if won else "rejected", "", comparison)


def change(path, *lines, removed=0):
    return FileChange(path, "text", tuple(enumerate(lines, 1)), removed, "")


@pytest.mark.parametrize(
    ("rounds", "settings", "expected"),
    [
        (8, {}, [4, 4, 4, 4, 3, 2, 2, 2]),
        (8, {"reach_min": True}, [4, 4, 4, 3, 3, 2, 2, 1]),
        (8, {"anneal": False}, [4] * 8),
        (20, {}, [4] * 8 + [3] * 5 + [2] * 7),
        (3, {"max": 5}, [5, 4, 2]),  # t = 2 is 2.0000000000000004 before rounding
        (1, {"reach_min": True}, [4]),
    ],
)
def test_the_schedule_of_the_edit_budget(rounds, settings, expected):
    budget = RRSI.edits.model_copy(update=settings)

    assert [edit_rules.max_edits(t, rounds, budget) for t in range(rounds)] == expected


def test_past_the_last_round_the_budget_stays_at_its_minimum():
    assert [edit_rules.max_edits(t, 8, RRSI.edits) for t in (8, 12, 16)] == [1, 1, 1]


def test_the_caps_on_edits_and_lines():
    edits = [Edit("prompt", str(n), ("a",)) for n in range(3)]
    changes = [change("a", "x", "y", removed=1)]

    assert edit_rules.check_declared(edits, changes, 3) == []
    assert [f.kind for f in edit_rules.check_declared(edits, changes, 2)] == ["size"]
    assert edit_rules.check_size(changes, 3) == []
    assert [f.kind for f in edit_rules.check_size(changes, 2)] == ["size"]


def test_edits_linked_through_a_third_share_a_commit():
    edits = [Edit("prompt", "", tuple(files)) for files in ("a", "b", "c", "ab")]

    assert [len(group) for group in edit_rules.group_by_file(edits)] == [1, 3]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"gain": -0.02, "tokens": -0.5}, ("within_noise", True)),
        ({"gain": -0.0201, "tokens": -0.5}, ("floor", False)),
        ({"gain": 0.1, "best": 0.62}, ("gain", True)),
        ({"gain": 0.1, "best": 0.6201}, ("floor", False)),
        ({"gain": 0.02, "tokens": 0.5}, ("within_noise", False)),
        ({"gain": 0.0201, "tokens": 0.5}, ("gain", True)),
        ({"gain": 0.03, "tokens": 1.3}, ("gain", True)),
        ({"gain": 0.03, "tokens": 1.3001}, ("cost", False)),
        ({"gain": 0.03, "tokens": None}, ("gain", True)),
        ({"gain": 0.015, "tokens": 0.1}, ("within_noise", False)),
        ({"gain": 0.015, "tokens": 0.0999}, ("within_noise", True)),
        ({"gain": 0}, ("within_noise", False)),
        ({"gain": -0.005, "new": 1}, ("within_noise", False)),
        ({"gain": -0.0049, "new": 1}, ("within_noise", True)),
        ({"gain": 0.015, "gate": policy("rrsi-coding").gate}, ("within_noise", False)),
    ],
)
def test_the_floor_and_both_cost_rules(arguments, expected):
    assert judge(**arguments) == expected


@pytest.mark.parametrize(("gain", "kept"), [(0, False), (0.001, True)])
def test_greedy_keeps_any_rise(gain, kept):
    assert judge_greedy(Comparison(0.5, 0.5 + gain, 0, 0, 9)).admissible == kept


@pytest.mark.parametrize(
    ("after", "holds"), [(0.8, True), (0.799, False), (1.1, True), (1.101, False)]
)
def test_guards(after, holds):
    guards = {"m": Guard(max_drop=0.1, max_rise=0.2)}
    sides = (measured([[1]], metrics={"m": value}) for value in (0.9, after))

    assert (check_guards(guards, *sides) is None) == holds


@pytest.mark.parametrize(("missing", "too_many"), [(3, False), (4, True)])
def test_missing_trials_count_as_zero_up_to_fifteen_percent(missing, too_many):
    measurement = measured([[1]] * (20 - missing) + [[]] * missing, repeats=1)

    assert measurement.score == (20 - missing) / 20
    assert too_many_missing(measurement, RRSI.gate.max_missing) == too_many


@pytest.mark.parametrize(
    ("scores", "stalled"),
    [
        ([0.5, 0.5, 0.5], False),
        ([0.5, 0.5, 0.5, 0.52], True),
        ([0.5, 0.5, 0.5, 0.521], False),
        ([0.1, 0.5, 0.5, 0.5, 0.5], True),
    ],
)
def test_stall(scores, stalled):
    assert exploration.is_stalled(scores, 3, 0.02) == stalled


def test_an_unmeasured_edit_leaves_its_component_untried_and_unpruned():
    history = [past("prompt", 0, 0.1), past("skill", 0, None)]

    assert "skill" in exploration.untried_components(history)
    assert "prompt" not in exploration.untried_components(history)
    assert exploration.prune_targets(history, 1, 4, 0) == []


@pytest.mark.parametrize(
    ("gain", "now", "pruned"), [(0.001, 4, False), (0, 4, True), (0.2, 4, False), (0.2, 5, True)]
)
def test_pruning(gain, now, pruned):
    history = [past("prompt", 0, gain, won=True), past("prompt", 3, -0.1)]

    targets = exploration.prune_targets(history, now, 4, noise_band=0.2)

    assert [target.kept for target in targets] == [(history[0],)] * pruned


def test_an_edit_that_gained_beyond_the_noise_is_not_pruned_for_a_later_failure():
    history = [past("prompt", 0, 0.2, won=True), past("prompt", 3, -0.1)]

    assert exploration.prune_targets(history, 5, 4, noise_band=0.1) == []


def test_a_reverted_edit_is_no_longer_kept():
    history = [past("prompt", 0, 0, won=True), past("prompt", 1, 0, won=True, move="revert c0")]

    assert exploration.kept_edits(history) == history[1:]


@pytest.mark.parametrize(
    ("component", "diff", "homes", "expected"),
    [
        ("client_tool", change("agent/tools/grep.py", "x = 1"), {}, True),
        ("client_tool", change("agent/main.py", "@beta_tool", "def grep():"), {}, True),
        ("subagent", change("agent/main.ts", "export class SubAgentPool {"), {}, True),
        ("memory", change("agent/notes.py", "x = 1"), {"memory": ["agent/notes.py"]}, True),
        ("memory", change("agent/system.md", "def memory is good"), {}, False),
        ("memory", change("agent/main.py", "# def memory():", "say('memory')"), {}, False),
        ("memory", change("agent/memory.py", "# a comment", removed=3), {}, False),
        ("client_tool", change("agent/toolbar.py", "import itertools"), {}, False),
        ("prompt", change("agent/tools/grep.py", "x = 1"), {}, False),
    ],
)
def test_a_structural_tag_needs_the_diff(component, diff, homes, expected):
    assert edit_rules.shows_component(Edit(component, "", (diff.path,)), [diff], homes) == expected


def test_novelty_counts_components_that_no_winner_touched():
    edits = [Edit(name, "", (), structural=True) for name in ("skill", "skill", "memory")]
    won = Edit("memory", "", (), structural=True)

    assert edit_rules.novelty(edits, [replace(won, structural=False)]) == 2
    assert edit_rules.novelty(edits, [won]) == 1


def test_analysis_takes_the_worst_trial_of_the_lowest_and_the_best_of_the_highest():
    measurement = measured([[n / 100, n / 100 + 0.5] for n in range(40)])

    worst, best = evidence.pick_trials(
        measurement, RRSI.curriculum.failures, RRSI.curriculum.successes
    )

    assert [(task.id, trial.number) for task, trial in worst] == [(f"t{n}", 0) for n in range(22)]
    assert [(task.id, trial.number) for task, trial in best] == [
        (f"t{39 - n}", 1) for n in range(6)
    ]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("rrsi-capped", (20, 2, 4, None, 0.10, 40, 100, 15, 4)),
        ("rrsi-coding", (20, 2, 4, 0.017, 0.10, 44.5, 0, 15, 4)),
        ("rrsi-engineering", (40, 4, 4, 0.020, 0.15, 24.4, 244, 2, 5)),
        ("rrsi-workspace", (20, 2, 3, 0.004, 0.10, 35.4, 1414, 15, 4)),
    ],
)
def test_the_papers_instances(name, expected):
    chosen = policy(name)
    gate = chosen.gate

    assert expected == (
        *(chosen.rounds, gate.trials, chosen.edits.max, gate.noise_band),
        *(gate.free_token_growth, gate.token_growth_per_gain, gate.score_weight, gate.cost_weight),
        chosen.steering.prune_window,
    )


def test_the_ablations_switch_off_one_side_or_both():
    sides = {
        name: (policy(name).steering.history, policy(name).gate.kind)
        for name in shipped_policies()
        if "-no-" in name or "unregularized" in name
    }

    assert sides == {
        "rrsi-no-proposal-rules": (False, "rrsi"),
        "rrsi-no-acceptance-rules": (True, "greedy"),
        "rrsi-unregularized": (False, "greedy"),
    }


def simulate(chance, rates):
    return measured([[float(chance.random() < rate) for _ in range(2)] for rate in rates])


@pytest.mark.slow
def test_in_simulation_an_unchanged_harness_rarely_clears_the_band_and_intervals_cover():
    chance = random.Random(1)
    rates = [chance.betavariate(0.5, 0.5) for _ in range(60)]
    cleared = covered = 0
    for _ in range(600):
        first, second = simulate(chance, rates), simulate(chance, rates)
        sd = statistics.noise_sd(statistics.trial_variance(first), first.expected)
        comparison = statistics.compare(first, second, sd)
        cleared += exceeds(comparison.gain, 2 * sd)
        covered += comparison.low <= 0 <= comparison.high

    assert 0.01 < cleared / 600 < 0.045  # z = 2 promises 2.3%; a bootstrap's band gives 8%
    assert 0.86 < covered / 600 < 0.94


@pytest.mark.parametrize("size", [8, 40])
def test_in_simulation_the_interval_for_unseen_tasks_covers(size):
    chance = random.Random(2)
    covered = 0
    for _ in range(600):
        rates = [chance.choice([0, 0.5, 1]) for _ in range(size)]
        repaired = [1 if chance.random() < 0.3 else rate for rate in rates]
        sides = simulate(chance, rates), simulate(chance, repaired)
        low, high = statistics.unseen_gain_interval(*sides)
        covered += low <= 0.15 <= high

    assert covered / 600 > 0.88
