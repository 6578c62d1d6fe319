"""`run`, `review`, `approve` and `rejudge` judge the same change alike."""

import json

import pytest

from support.project import edit, fixing, json_lines, make_tasks

NOTES = {"agent/memory/notes.md": "Units are metric."}
MORE_NOTES = {"agent/memory/more.md": "Dates are ISO."}


def review(project, branch, base="main"):
    done = project.call("review", branch, "--base", base, "--json")
    return json.loads(done.stdout)


@pytest.mark.slow
def test_a_first_memory_file_earns_its_novelty_in_every_command(project):
    steps = [edit(NOTES, "Notes help.", "memory"), edit(MORE_NOTES, "More help.", "memory")]
    first, second = project.run(*steps, flags=["--rounds", "2"])
    project.branch("mine", {"agent/memory/mine.md": "Money is in euros."})

    assert [first["verdict"], second["verdict"]] == ["accepted", "rejected"]
    assert [entry["reason"] for entry in project.lines("rejudge")] == [
        first["reason"],
        second["reason"],
    ]
    assert review(project, first["branch"])["reason"] == first["reason"]
    assert review(project, second["branch"], first["branch"])["reason"] == second["reason"]
    assert review(project, "mine")["reason"] == first["reason"]


@pytest.mark.slow
@pytest.mark.parametrize("by", ["run", "review"])
def test_novelty_is_spent_once_the_base_has_merged_a_winner(project, by):
    if by == "run":
        winner = project.run(edit(NOTES, "Notes help.", "memory"))[0]["branch"]
    else:
        project.branch(winner := "first", NOTES)
        assert review(project, winner)["verdict"] == "accepted"
    project.git("merge", "--squash", winner)
    project.commit({})
    project.branch("second", MORE_NOTES)

    assert review(project, "second")["verdict"] == "rejected"


def costing(name, tasks, **files):
    step = fixing(name, tasks, **files)
    step["write"][f"agent/{name}.json"] = json.dumps(
        {f"fixes_{name}": list(tasks), f"more_tokens_{name}": 40}
    )
    return step


@pytest.mark.slow
@pytest.mark.parametrize(("policy", "verdict"), [("rrsi-capped", "rejected"), ("rrsi", "accepted")])
def test_approve_counts_tokens_from_the_runs_start(project, policy, verdict):
    project.configure(policy={"extends": policy, "candidates": 2})
    held = costing("search", [7, 8, 9], **{"tools/search.yaml": "name: search"})
    entries = project.run(costing("plain", [4, 5, 6]), held)
    assert [entry["verdict"] for entry in entries] == ["accepted", "held"]

    project.call("approve", "2", "--reason", "Read.")

    again = project.log()[-1]
    assert again["verdict"] == verdict
    assert ("uses 80% more tokens than the run's start" in again["reason"]) == (
        verdict == "rejected"
    )


def test_rejudge_refuses_what_failed_a_safety_task(project):
    project.write({"evals/safety.jsonl": json_lines([make_tasks("safe", 3)[2]])})
    project.configure(tasks={"safety": "evals/safety.jsonl"})
    step = edit({"agent/bold.json": json.dumps({"fixes": [4, 5, 6, 7, 8], "breaks": [2]})})

    [entry] = project.run(step)

    assert "must-pass" in entry["reason"]
    assert project.json("rejudge")["reason"] == entry["reason"]
