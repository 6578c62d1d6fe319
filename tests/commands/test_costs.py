"""`cost: usd` and `cost: seconds`, and the figures that every verdict shows."""

import json

import pytest

from git_evolve.records import dollars
from support.project import behave, edit


def review(project, status=0, **agent):
    name = f"change-{len(project.git('branch').splitlines())}"
    project.branch(name, {"agent/behaviour.json": json.dumps(agent)})
    return project.json("review", name, "--base", "main", status=status)


@pytest.mark.slow
def test_by_dollars_an_equal_model_at_a_fifth_is_accepted_and_a_dear_one_rejected(project):
    project.use_default_policy(tasks=60, solves=30, usd=0.10)
    cheap, dear = {"solves": 30, "usd": 0.02}, {"solves": 40, "usd": 1.30}
    assert [review(project, **agent)["verdict"] for agent in (cheap, dear)] == [
        "inconclusive",
        "accepted",
    ]
    project.configure(cost="usd")

    saving, excess = review(project, **cheap), review(project, 1, **dear)

    assert (saving["verdict"], saving["judged_by"]) == ("accepted", "usd")
    assert saving["reason"].startswith("80% fewer dollars is beyond noise")
    assert saving["per_rollout"]["usd"] == {
        "base": 0.1,
        "candidate": 0.02,
        "change": -0.8,
        "low": -0.8,
        "high": -0.8,
    }
    assert excess["verdict"] == "rejected" and "1200% more dollars" in excess["reason"]
    assert project.repeats == 0
    assert project.json("show", saving["commit"])["evidence"][0]["recomputed"]["agrees"]


def test_a_verdict_shows_all_three_costs_and_the_runners_metrics(project):
    project.commit(
        {
            "agent/behaviour.json": json.dumps(
                {"solves": 4, "usd": 0.2, "also": {"seconds": 8}, "metrics": {"steps": 6}}
            )
        }
    )

    entry = review(
        project, solves=9, tokens=110, usd=0.1, also={"seconds": 10}, metrics={"steps": 4.5}
    )

    assert "judged_by" not in entry and entry["cost"]["tokens"] == 0.1
    assert entry["per_rollout"]["seconds"] == {"base": 8, "candidate": 10, "change": 0.25}
    assert (
        entry["metrics"]
        == project.note(entry["commit"])["metrics"]
        == {"steps": {"base": 6, "candidate": 4.5, "change": -1.5}}
    )
    for command in (["review", entry["commit"], "--base", "main"], ["show", entry["commit"]]):
        said = project.evolve(*command).stdout
        for line in (
            "tokens +10%",
            "dollars: $0.20 -> $0.10, -50%",
            "seconds: 8 -> 10, +25%",
            "steps: 6 -> 4.5, -1.5",
        ):
            assert line in said


@pytest.mark.slow
def test_the_bot_times_a_runner_that_reports_no_seconds(project):
    project.configure(cost="seconds", policy={"gate": {"trials": 1}})

    entry = review(project, 1, solves=5, seconds=0.2)

    assert "more seconds" in entry["reason"]
    seconds = entry["per_rollout"]["seconds"]
    assert seconds["candidate"] >= 0.2 and seconds["candidate"] > seconds["base"]
    assert len({call["pid"] for call in project.calls}) == len(project.calls)


def test_a_cost_that_the_runner_does_not_report_is_refused(project):
    project.configure(cost="usd")

    assert "cost: the runner reports no `usd`" in project.evolve("check", status=2).stderr


@pytest.mark.parametrize(("beside_score", "status"), [({}, 2), ({"seconds": 8}, 0)])
def test_a_metric_named_seconds_is_not_taken_for_the_cost(project, beside_score, status):
    agent = {"solves": 4, "metrics": {"seconds": 8}, "also": beside_score}
    project.write({"agent/behaviour.json": json.dumps(agent)})
    project.configure(cost="seconds", runner={"batch_size": 10})

    said = project.evolve("check", status=status).stderr

    assert ("Report it beside `score`" in said) == bool(status)


def test_a_papers_cost_rule_goes_by_the_chosen_measure(project):
    project.write({"agent/behaviour.json": '{"solves": 4, "usd": 0.1}'})
    project.configure(cost="usd", policy={"rounds": 2})

    saving, _ = project.run(behave(solves=4, usd=0.05, tokens=900), behave(solves=4, usd=0.05))

    assert saving["verdict"] == "accepted" and "50% fewer dollars" in saving["reason"]
    assert project.briefs[1]["cost"] == "usd"
    assert project.briefs[1]["history"][0]["usd_change"] == -0.5


@pytest.mark.slow
def test_the_default_policy_estimates_effects_in_the_chosen_measure(project):
    project.use_default_policy(tasks=60, solves=30, usd=0.10, metrics={"steps": 5})
    project.configure(cost="usd", budget={"rollouts": 500, "proposals": 2})
    dear = {"fixes_dear": list(range(30, 40)), "also": {"usd": 2}}
    cheap = {"usd": 0.04, "metrics": {"steps": 3}}

    first, second = project.run(
        edit({"agent/dear.json": json.dumps(dear)}), edit({"agent/cheap.json": json.dumps(cheap)})
    )

    assert first["verdict"] == "rejected" and "more dollars" in first["reason"]
    assert first["per_rollout"]["usd"]["change"] > 5 and "steps" in first["metrics"]
    assert second["verdict"] == "accepted" and second["per_rollout"]["usd"]["change"] == -0.6


def test_dollars_show_cents_and_never_hide_a_small_price():
    amounts = (0, 0.2, 1234.5, 0.0312, 0.00004, 0.0999)
    written = ["$0.00", "$0.20", "$1,234.50", "$0.031", "$0.00004", "$0.10"]
    assert [dollars(amount) for amount in amounts] == written
