"""A stated cost follows the bill, and a saving risks only as much score as it is worth."""

import json
import re
from random import Random
from statistics import fmean

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from git_evolve.config.parsing import Document
from git_evolve.config.policy import load_policy
from git_evolve.critic.sensitivity import removed_passages
from git_evolve.records import Task, Trial
from git_evolve.stats import paired
from git_evolve.stats.sequential import Look, Plan, plan_looks
from support.patches import patch, patches, play, verdicts

POLICY = load_policy(Document("policy", "default", None), lambda path: None)
SECTIONS = {
    name: f"# {name}\nSend what is about {name} to the team that handles {name} matters.\n\n"
    for name in ("billing", "shipping", "returns", "fraud")
}


def with_tasks(project, tasks, **agent):
    project.use_default_policy(tasks=tasks, **agent)
    project.configure(tasks={"dev": None})


def review(project, status=0, **agent):
    project.branch("change", {"agent/change.json": json.dumps(agent)})
    return project.json("review", "change", "--base", "main", status=status)


def times(factor, tasks, other=1):
    return dict.fromkeys(map(str, tasks), factor) | {"other": other}


@pytest.mark.slow
@pytest.mark.parametrize(("noise", "solves"), [(0, 60), (0.1, 60), (0, 100)])
def test_a_few_runaway_tasks_outweigh_a_saving_on_the_rest(project, noise, solves):
    with_tasks(project, 120, solves=60, noise=noise)

    entry = review(project, 1, solves=solves, times=times(200, (7, 50, 111), other=0.8))

    assert entry["verdict"] == "rejected" and "478% more tokens" in entry["reason"]
    assert entry["cost"]["tokens"] == pytest.approx(4.78)
    assert entry["token_interval"]["high"] - entry["token_interval"]["low"] > 4


@pytest.mark.slow
@pytest.mark.parametrize(("factor", "dear"), [(10, range(3, 60, 9)), (200, (5, 25, 45))])
def test_the_search_sees_a_blow_up_on_few_tasks_and_promotes_the_good_edit(project, factor, dear):
    with_tasks(project, 60, solves=20, noise=0.05)
    project.configure(budget={"rollouts": 1000, "proposals": 2})
    wasteful = patch("wasteful", fixes=range(50, 60), times=times(factor, dear))

    entries = project.run(wasteful, patch("good", fixes=range(20, 35)))

    assert (
        entries[0]["verdict"] in ("rejected", "lost") and "the cap is 50%" in entries[0]["reason"]
    )
    assert patches(project) == ["good"]
    stated, truth = entries[0]["token_interval"], (factor - 1) * len(dear) / 60
    assert stated["low"] < truth < stated["high"]


@pytest.mark.parametrize("factor", [0, 0.01])
def test_tasks_that_become_free_count_as_they_do_on_the_bill(project, factor):
    with_tasks(project, 40, solves=20)
    project.configure(budget={"rollouts": 300})

    [entry] = play(project, patch("cache", times=times(factor, range(0, 40, 2))))

    assert entry["verdict"] == "accepted"
    shown = project.json("show", "1")["evidence"]
    assert entry["cost"]["tokens"] == pytest.approx(-0.5, abs=0.08)
    assert [each["recomputed"]["tokens"] for each in shown if each["recomputed"]] == [
        pytest.approx(-0.5, abs=0.08)
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("tokens", "broken", "is_accepted"),
    [(99.1, 7, False), (75, 3, False), (50, 3, True)],
)
def test_a_saving_may_risk_score_in_proportion_to_its_size(project, tokens, broken, is_accepted):
    with_tasks(project, 240, solves=200)
    project.branch(
        "change", {"agent/z.json": json.dumps({"tokens": tokens, "solves": 200 - broken})}
    )

    entry = json.loads(project.call("review", "change", "--base", "main", "--json").stdout)

    assert (entry["verdict"] == "accepted") == is_accepted


def with_a_section_for_each_class(project):
    """No task needs the last one."""
    needs = {name: list(range(at, 60, 3)) for at, name in enumerate(list(SECTIONS)[:3])}
    project.write({"agent/system.md": "".join(SECTIONS.values())})
    with_tasks(project, 60, solves=40, sections=needs)
    project.configure(budget={"rollouts": 900})


@pytest.mark.slow
def test_dropping_text_that_no_task_needs_is_offered_and_not_promoted(project):
    with_a_section_for_each_class(project)
    project.config["proposer"] = {}
    project.configure(proposer={"search": {}}, point_worth="5%", runner={"batch_size": 500})

    [offer] = [entry for entry in project.run() if entry["verdict"] in ("held", "accepted")]

    assert offer["verdict"] == "held" and "fraud" in offer["hypothesis"]
    assert project.incumbent() == project.git("rev-parse", "main")
    assert "no task depends on those lines" in project.evolve("status").stdout
    project.evolve("approve", str(offer["candidate"]))
    assert "fraud" not in project.git("show", "evolve/main:agent/system.md")


@pytest.mark.slow
def test_a_removal_does_not_ride_along_with_a_gain(project):
    with_a_section_for_each_class(project)
    removal = patch("short") | {"write": {"agent/system.md": "".join(list(SECTIONS.values())[:3])}}
    removal["edits"][0]["files"] = ["agent/system.md"]

    project.configure(budget={"proposals": 2})

    entries = project.run(patch("good", fixes=range(40, 60)), removal)

    assert verdicts(entries) == ["accepted", "pending"]
    assert "no task depends on those lines" in entries[1]["flags"][0]
    assert "fraud" in project.git("show", "evolve/main:agent/system.md")


def test_a_removal_that_gains_score_is_promoted(project):
    with_a_section_for_each_class(project)
    removal = patch("short", fixes=range(40, 60))
    removal["write"]["agent/system.md"] = "".join(list(SECTIONS.values())[:3])
    removal["edits"][0]["files"].append("agent/system.md")

    assert verdicts(play(project, removal)) == ["accepted"]


@pytest.mark.parametrize(
    ("after", "passages"),
    [
        ("Be brief.\nlimit: 5\nCheck the card. Then refund it.\n", []),
        ("Check the card. Then refund it.\nBe brief.\nlimit: 10\n", []),
        ("Be very brief.\nlimit: 10\nCheck the card. Then refund it.\n", []),
        ("limit: 10\nCheck the card. Then refund it.\n", []),
        ("Be brief.\nlimit: 10\nCheck the card.\n", ["line 3 of p"]),
        ("A new opening that is longer than all the rest was.\nBe brief.\n", ["lines 2-3 of p"]),
    ],
    ids=["setting", "moved", "reworded", "the bot's own", "half a line", "with an addition"],
)
def test_what_counts_as_a_removal(after, passages):
    before = "Be brief.\nlimit: 10\nCheck the card. Then refund it.\n"

    assert removed_passages({"p": (before, after)}, exempt={"Be brief."}) == passages


@pytest.mark.slow
@pytest.mark.parametrize(("recall", "verdict"), [(0.95, "accepted"), (0.1, "rejected")])
def test_a_guard_that_few_tasks_report_is_judged_on_many_trials(project, recall, verdict):
    with_tasks(project, 40, solves=10, noise=0.1, reports_recall=[35, 36, 37, 38, 39], recall=0.8)
    project.configure(guards={"fraud_recall": {"max_drop": 0.05}})

    entry = review(project, int(verdict == "rejected"), solves=30, recall=recall)

    low, high, pairs = re.search(r"of (\S+) to (\S+), in (\d+) pairs", entry["reason"]).groups()
    assert entry["verdict"] == verdict
    assert int(pairs) >= 10 and float(low) < recall - 0.8 < float(high)


factors = st.sampled_from([0, 0.01, 0.5, 0.8, 1, 1.2, 3, 10, 200])


@settings(max_examples=150, deadline=None)
@given(
    tasks=st.integers(10, 100),
    spread=st.sampled_from([0, 1, 2]),
    free=st.sampled_from([0, 0.5]),
    usual=factors,
    rare=factors,
    count=st.integers(1, 10),
    gain=st.sampled_from([0, 0.5]),
    seed=st.integers(0, 10**6),
)
def test_over_skewed_costs_a_proof_has_the_sign_of_the_bill_and_keeps_the_cap(
    tasks, spread, free, usual, rare, count, gain, seed
):
    chance = Random(seed)
    before = [chance.lognormvariate(5, spread) * (chance.random() >= free) for _ in range(tasks)]
    after = [cost * (rare if n < count else usual) for n, cost in enumerate(before)]
    plan = Plan(POLICY, {}, tasks, plan_looks(480), 0.05, for_new_tasks=True)

    def pair(n):
        base = Trial("", 0, float(chance.random() < 0.3), 0, before[n])
        candidate = Trial("", 0, float(chance.random() < 0.3 + gain), 0, after[n])
        return paired.Pair(Task(str(n), "evolve", {"n": n}), base, candidate)

    order = [n for _ in range(240 // tasks + 1) for n in chance.sample(range(tasks), tasks)]
    pairs = list(map(pair, order))
    found = (Look(plan, at, pairs[:size]).verdict() for at, size in enumerate(plan.looks))
    verdict = next(filter(None, found))

    rise, (low, high) = fmean(after) - fmean(before), verdict.comparison.token_interval
    assert verdict.comparison.tokens * rise > 0 or low <= 0 <= high
    assert verdict.outcome != "accepted" or fmean(after) <= 1.5 * fmean(before) + 1e-9
