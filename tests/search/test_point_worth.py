"""The search, the gate and `audit` trade score against cost at the one rate that the user sets."""

import json

import pytest

from support.patches import patch, patches, play


@pytest.fixture
def project(project):
    project.use_default_policy(tasks=40, solves=10)
    project.configure(tasks={"dev": None}, budget={"rollouts": 160}, runner={"batch_size": 99})
    return project


@pytest.mark.parametrize(
    ("policy", "worth", "status"), [("default", "0.5%", 1), ("default", 1, 0), ("rrsi", 0.5, 1)]
)
def test_a_gain_must_pay_for_its_cost(project, policy, worth, status):
    """Fifty points, for 40 tokens on top of 100."""
    project.configure(point_worth=worth)
    project.branch("dear", {"agent/dear.json": json.dumps({"solves": 30, "tokens": 140})})

    entry = project.json("review", "dear", "--base", "main", "--policy", policy, status=status)

    assert "pays for" in entry["reason"] and entry["verdict"] == ["accepted", "rejected"][status]


def test_the_search_leaves_an_edit_that_is_not_worth_its_cost(project):
    project.configure(point_worth=0.5, budget={"rollouts": 240})

    dear, _ = play(project, patch("dear", range(10, 25), tokens=140), patch("free", range(25, 40)))

    assert patches(project) == ["free"] and "not shown to be worth its tokens" in dear["reason"]


def test_audit_keeps_what_was_worth_accepting_until_a_point_is_worth_less(project):
    """The edit gains 2.1 points for 40% more tokens."""
    project.commit({"agent/a.json": json.dumps({"also": {"score": 0.5}})})
    policy = {"extends": "rrsi", "candidates": 1, "rounds": 1}
    project.configure(policy=policy, point_worth="20%", budget={"rollouts": 240})
    [entry] = project.run(patch("small", also={"score": 0.521}, tokens=140))

    kept = project.evolve("audit").stdout
    project.configure(point_worth="5%")
    offered = project.evolve("audit").stdout

    assert entry["verdict"] == "accepted"
    assert "still worth keeping" in kept and "git merge" not in kept and "better off" not in kept
    assert "29% fewer tokens is beyond noise" in offered and "git merge" in offered
    assert "better off" not in offered


@pytest.mark.parametrize("worth", ["0%", "$2"])
def test_a_worth_that_is_no_amount_is_refused(project, worth):
    project.configure(point_worth=worth)

    assert "point_worth: should be above 0" in project.evolve("run", status=2).stderr
