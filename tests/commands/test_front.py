"""`front`: the few harnesses that no other beats on both score and cost."""

import json

import pytest

from support.patches import patch, patches, play, verdicts
from support.project import json_lines, make_tasks


@pytest.fixture
def project(project):
    """Each task's number is there three times, so that every part of the suite is alike."""
    project.use_default_policy(solves=5)
    for split, count in (("evolve", 40), ("dev", 40), ("heldout", 40)):
        tasks = (task | {"n": task["n"] % 20} for task in make_tasks(split, count))
        project.write({f"evals/{split}.jsonl": json_lines(tasks)})
    project.configure(budget={"rollouts": 400}, runner={"batch_size": 500})
    return project


GOOD = patch("good", range(5, 12), more_tokens_good=10)
DEAR = patch("dear", range(12, 20), times_dear={"other": 3})


def holds(figure, truth):
    return figure["low"] - 1e-4 <= truth <= figure["high"] + 1e-4


def test_a_harness_past_the_cap_is_offered_and_can_be_taken_and_proved(project):
    assert verdicts(play(project, GOOD, DEAR)) == ["accepted", "rejected"]
    before = len(project.calls), project.git("for-each-ref")

    strong, *_, cheap = project.lines("front")

    assert (len(project.calls), project.git("for-each-ref")) == before
    assert list(strong) == ["id", "commit", "candidates", "is_proved", "score", "cost"]
    assert (strong["candidates"], strong["is_proved"]) == ([1, 2], False)
    assert holds(strong["score"], 0.75) and holds(strong["cost"], 2.3)
    assert (cheap["commit"], cheap["is_proved"]) == (project.incumbent(), True)
    assert holds(cheap["score"], 0.35) and holds(cheap["cost"], 0.1)
    assert patches(project, strong["id"]) == ["dear", "good"]
    first, *_, last = project.evolve("front").stdout.partition("\n\n")[0].splitlines()[1:]
    assert "estimated" in first and "proved" in last and "(accepted)" in last

    branch = project.evolve("front", "--branch", strong["id"]).stdout.strip()
    project.evolve("test", strong["id"], "--trials", "1")

    proved = project.lines("front")[0]
    assert project.git("rev-parse", branch) == proved["commit"] == strong["commit"]
    assert proved["is_proved"] and proved["score"]["change"] == 0.75
    assert "not on the front" in project.evolve("front", "--branch", "f00", status=2).stderr

    project.git("merge", "--squash", "evolve/main")
    project.commit({})

    [rest] = project.lines("front")
    assert (rest["candidates"], rest["is_proved"]) == ([2], False)
    assert holds(rest["cost"], 2) and patches(project, rest["commit"]) == ["dear", "good"]


def shortening(project):
    """An edit that takes out two thirds of the prompt, and changes no score."""
    prompt = "".join(f"Rule {n} is about matters of kind {n} and no others.\n" for n in range(9))
    project.commit({"agent/system.md": prompt, "agent/a.json": json.dumps({"sections": {}})})
    short = patch("short") | {"write": {"agent/system.md": prompt[: len(prompt) // 3]}}
    short["edits"][0]["files"] = ["agent/system.md"]
    return short


def test_a_removal_that_is_left_pending_is_not_blamed_on_the_budget(project):
    play(project, shortening(project), patch("good", range(5, 12)))

    status = project.evolve("status").stdout

    assert "take out some of your text" in status and "too few rollouts" not in status


def test_a_removal_that_only_saves_cost_is_offered_and_a_broken_guard_is_not(project):
    short = shortening(project)
    project.configure(guards={"score": {"slice": {"n": 0}, "max_drop": 0.1}})
    good, unfair = patch("good", range(5, 12)), patch("unfair", range(12, 20), breaks=[0])

    play(project, good, short, unfair)

    assert project.git("diff", "--name-only", "main", "evolve/main") == "agent/patch-good.json"
    members = {tuple(member["candidates"]): member for member in project.lines("front")}
    assert members.keys() == {(1,), (1, 2)} and holds(members[1, 2]["cost"], -2 / 3)
    said = project.evolve("front", "--branch", members[1, 2]["id"]).stderr
    assert "Candidate 2: takes out your text" in said


def test_under_rrsi_it_reads_whole_harnesses_and_calls_nothing_proved(project):
    project.config["policy"] = {"extends": "rrsi-capped", "candidates": 2, "rounds": 1}
    project.configure()
    assert verdicts(project.run(GOOD, DEAR)) == ["accepted", "rejected"]

    strong, *_, cheap = members = project.lines("front")

    assert (strong["candidates"], cheap["candidates"]) == ([1, 2], [1])
    assert holds(strong["score"], 0.75) and holds(cheap["score"], 0.35)
    assert not any(member["is_proved"] for member in members)


def test_edits_that_never_ran_together_may_add_their_costs_and_cannot_pass_a_full_score(project):
    project.config["policy"] = {"extends": "rrsi-capped", "candidates": 2, "rounds": 1}
    project.configure()
    first = patch("first", range(5, 17), more_tokens_first=100)
    project.run(first, patch("second", range(8, 20), more_tokens_second=200))

    both = project.lines("front")[0]

    assert both["candidates"] == [1, 2] and holds(both["cost"], 3)
    assert 0.6 < both["score"]["change"] < 0.75 <= both["score"]["high"] < 0.9


def test_a_proved_harness_does_not_give_way_to_an_estimate(project):
    dear = patch("dear", range(12, 20), times_dear={"other": 2.5})
    play(project, GOOD, shortening(project), dear)

    strong, *rest = project.lines("front")

    [proved] = (member for member in rest if member["is_proved"])
    assert strong["candidates"] == [1, 2, 3] and proved["commit"] == project.incumbent()
    assert strong["cost"]["change"] < proved["cost"]["change"]


def test_it_is_empty_before_a_run_and_after_one_that_found_nothing(project):
    before = project.evolve("front", "--json")
    project.configure(budget={"rollouts": 150})
    play(project, patch("bad", breaks=range(5), more_tokens=30))
    after = project.evolve("front")

    assert before.stdout == after.stdout == ""
    assert "has not started" in before.stderr and "No measured edit looks better" in after.stderr


@pytest.mark.parametrize("run", ["main", "paper", "patterns"])
def test_it_reads_the_runs_of_an_earlier_release(finished, run):
    members = finished.lines("front", "--name", run)

    assert members[0]["score"]["change"] > 0
    assert all(finished.git("diff", "main", member["commit"], "agent/") for member in members)
