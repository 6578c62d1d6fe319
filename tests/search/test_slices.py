"""The change in each slice of the tasks, and guards on a slice or on a percentile."""

import json
from itertools import cycle, islice
from random import Random
from statistics import fmean

import pytest

from git_evolve.config.schema import Guard
from git_evolve.records import Task, Trial
from git_evolve.stats.limits import first_refusal, is_slice_in_doubt, slice_looks
from git_evolve.stats.paired import Pair
from support.patches import patch, patches, verdicts
from support.project import json_lines, make_tasks

REFUNDS = {"refunds": {"metric": "score", "slice": {"category": "refund"}, "max_drop": 0.05}}
NAMED = "score where category is refund fell by"


def categorised(prefix, count):
    """Every tenth task is a refund."""
    return json_lines(
        task | {"category": "other" if task["n"] % 10 else "refund"}
        for task in make_tasks(prefix, count)
    )


@pytest.fixture
def project(project):
    """A hundred tasks, of which the first 70 pass."""
    project.use_default_policy(solves=70)
    project.write({"evals/evolve.jsonl": categorised("task", 100)})
    project.write({"evals/heldout.jsonl": categorised("held", 100)})
    project.configure(tasks={"dev": None, "slice_by": "category"}, runner={"batch_size": 500})
    return project


def review(project, status, *flags, **agent):
    name = f"change-{len(project.git('branch').splitlines())}"
    project.branch(name, {"agent/change.json": json.dumps(agent)})
    return project.json("review", name, "--base", "main", *flags, status=status)


@pytest.mark.parametrize("policy", ["default", "rrsi"])
def test_a_gain_that_hides_a_loss_on_a_guarded_tenth_is_refused(project, policy):
    project.configure(guards=REFUNDS)

    entry = review(project, 1, "--policy", policy, solves=82, breaks=[0, 10, 20, 70, 80])

    assert entry["verdict"] == "rejected" and entry["reason"].startswith(f"{NAMED} 0.3,")
    assert entry["score"]["candidate"] - entry["score"]["base"] == pytest.approx(0.08, abs=0.02)
    refund, other = entry["slices"].values()
    assert (refund["tasks"], refund["change"], other["tasks"]) == (10, -0.3, 90)
    assert refund["low"] < -0.3 < refund["high"] < other["low"]
    assert project.note(entry["commit"])["slices"] == entry["slices"]
    shown = project.evolve("show", entry["commit"]).stdout
    assert "score on refund (10 tasks): 0.700 -> 0.400, -30.0 (" in shown


def test_noise_on_a_guarded_slice_does_not_stop_a_gain(project):
    project.commit({"agent/flaky.json": json.dumps({"flaky": list(range(0, 100, 10))})})
    project.configure(guards=REFUNDS)

    entry = review(project, 0, solves=100)

    assert entry["verdict"] == "accepted" and "score where category is refund" in entry["reason"]
    assert len(project.calls) <= 480 and project.repeats == 0


@pytest.mark.parametrize(("loss", "least", "most"), [(0, 0, 0.05), (0.3, 0.95, 1)])
def test_how_often_a_guard_on_ten_noisy_tasks_refuses(loss, least, most):
    """With the rollouts that a review has for it by default."""
    chance, guard = Random(7), Guard(max_drop=0.05, slice={"category": "refund"})
    tasks = [Task(str(n), "evolve", {"category": "refund"}) for n in range(10)]

    def is_refused():
        def trial(rate):
            return Trial("", 0, float(chance.random() < rate), 0)

        pairs, order = [], cycle(tasks)
        for size in slice_looks(160):
            pairs += [
                Pair(t, trial(0.8), trial(0.8 - loss)) for t in islice(order, size - len(pairs))
            ]
            if not is_slice_in_doubt("score", guard, pairs):
                break
        return first_refusal({"score": guard}, pairs) is not None

    assert least <= fmean(is_refused() for _ in range(400)) <= most


def test_a_run_promotes_around_a_guarded_slice_and_its_proof_and_test_show_the_slices(project):
    project.configure(guards=REFUNDS, budget={"rollouts": 400})
    unfair = patch("unfair", range(85, 100), breaks=range(0, 70, 10))
    project.will_propose(unfair, patch("fair", range(70, 85)))
    project.configure(budget={"proposals": 2})

    said = project.evolve("run").stderr

    refused, accepted = project.log()
    assert patches(project) == ["fair"] and NAMED in refused["reason"]
    tasks = sum(part["tasks"] for part in accepted["slices"].values())
    assert f"on {tasks} tasks that no proposer saw" in accepted["reason"]
    assert "score on other (" in said
    tested = project.json("test", "--trials", "1")["slices"]
    assert (tested["refund"]["tasks"], tested["refund"]["change"]) == (10, 0.2)


def test_a_guard_on_a_percentile_sees_a_tail_that_the_mean_hides(project):
    project.commit({"agent/a.json": json.dumps({"waits": {"other": 4}})})
    guards = {"seconds": {"percentile": 95, "max_rise": 2}}
    project.configure(guards=guards, budget={"rollouts": 200})

    def slow_on(count):
        return {"solves": 100, "waits": dict.fromkeys(map(str, range(count)), 20) | {"other": 1}}

    tail, rare = review(project, 1, **slow_on(10)), review(project, 0, **slow_on(1))

    assert tail["per_rollout"]["seconds"]["change"] < 0
    assert tail["reason"].startswith("seconds at percentile 95 rose by 16, and its guard allows 2")
    assert "seconds at percentile 95 is within its guard (from 4 to 1," in rare["reason"]


def test_an_edit_that_a_guard_keeps_out_of_the_lead_is_said_to_be(project):
    project.commit({"agent/a.json": json.dumps({"waits": {"other": 4}, "metrics": {"valid": 1}})})
    guards = {"seconds": {"percentile": 95, "max_rise": 2}, "valid": {"max_drop": 0.02}}
    project.configure(guards=guards, budget={"rollouts": 400, "proposals": 5})
    sloppy = patch("sloppy", range(70, 100), metrics={"valid": 0.9})
    slow = patch("slow", range(70, 85), waits=dict.fromkeys(map(str, range(40)), 9) | {"other": 4})
    project.will_propose(sloppy, slow, patch("good", range(85, 100)), patch("x"), patch("y"))

    project.evolve("run", "--rounds", "4")

    entry, cause = project.log()[0], "not in the lead for now (valid fell by 0."
    assert entry["verdict"] == "pending" and "and its guard allows 0.02" in entry["reason"]
    assert all(cause in project.evolve(*words).stdout for words in (["log"], ["show", "1"]))
    entries = project.run()
    assert cause in json.dumps(project.briefs[-1]["history"])
    assert verdicts(entries)[0] == "rejected" and patches(project) == ["good"]
    assert "seconds at percentile 95 passes its guard" in entries[1]["reason"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"tasks": {"slice_by": "categry"}}, "tasks.slice_by: no task has the field 'categry'"),
        (
            {"guards": {"score": {"slice": {"category": "refunds"}, "max_drop": 0}}},
            "guards.score.slice: no evolve or dev task is in this slice. Did you mean 'refund'?",
        ),
        ({"guards": {"score": {"slice": "refund", "max_drop": 0}}}, "slice: {category: refund}"),
    ],
)
def test_a_slice_that_does_not_exist_is_refused(project, changes, message):
    project.configure(**changes)

    assert message in project.evolve("run", status=2).stderr and not project.calls
