"""A run over weeks: following the user's branch, a second measurement, and starting afresh."""

import json

import pytest

from support.project import behave, fixing, json_lines, make_tasks


def behaviour(project, revision="evolve/main"):
    return json.loads(project.git("show", f"{revision}:agent/behaviour.json"))


def test_a_local_run_follows_its_branch_and_says_which_evidence_applies(project):
    project.run(fixing("a", [4, 5, 6]))
    project.git("merge", "--squash", "evolve/main")
    project.commit({"evals/evolve.jsonl": json_lines(make_tasks("task", 12))})
    paid = len(project.calls)

    said = project.evolve("run", "--rounds", "1").stderr

    assert "2 tasks added. Still in use: 20 stored trials of the current harness" in said
    assert {call["id"] for call in project.calls[paid:]} == {"task-10", "task-11"}
    project.commit({"agent/system.md": "You are a patient assistant.\n"})
    said = project.evolve("run", "--rounds", "0").stderr
    assert "your edits to the harness. Still in use: 0 stored trials" in said
    assert project.git("diff", "main", "evolve/main") == ""
    project.configure(runner={"env": [*project.config["runner"]["env"], "MODEL=newer"]})
    said = project.evolve("run", "--rounds", "0").stderr
    assert "the trials from before do not apply" in said and "git evolve audit" in said


def test_a_branch_that_is_being_tried_out_is_not_followed(project):
    project.run(behave(solves=7))
    tip = project.incumbent()
    project.git("switch", "--quiet", "--create", "idea")
    project.commit({"agent/system.md": "Guess.\n"})

    assert "The run follows main" in project.evolve("run", "--rounds", "0").stderr
    assert project.incumbent() == tip


def test_audit_measures_the_model_that_the_users_branch_names_now(project):
    project.run(fixing("a", [4, 5, 6, 7, 8, 9]))
    project.git("merge", "--quiet", "evolve/main")
    project.commit({"agent/behaviour.json": '{"solves": 10, "model": "newer"}'})
    project.configure(budget={"rollouts": 40})
    paid = len(project.calls)

    [removal] = project.lines("audit")

    assert {call["agent"].get("model") for call in project.calls[paid:]} == {"newer"}
    assert removal["score"]["base"] == removal["score"]["candidate"] == 1


def test_test_pays_nothing_before_anything_is_accepted(project):
    project.run(behave(solves=1))
    paid = len(project.calls)

    said = project.evolve("test").stdout

    assert "Nothing has been accepted" in said and "It cost nothing" in said
    assert project.json("test")["score"]["candidate"] is None and len(project.calls) == paid
    assert project.json("test", "evolve/main")["score"]["candidate"] == 4 / 12


def test_discard_frees_the_name_and_the_budget_and_loses_nothing(project):
    project.configure(budget={"proposals": 1})
    [old] = project.run(behave(solves=7), behave("Nine is better.", solves=9))

    assert "set aside as 'main@1'" in project.evolve("discard", "main", "--reason", "Stale.").stdout

    assert project.git("branch", "--format=%(refname:short)").split() == ["evolve/main@1", "main"]
    assert "no run named 'main'" in project.evolve("status", status=2).stderr
    assert "can only be read" in project.evolve("run", "--name", "main@1", status=2).stderr
    [new] = project.run()
    assert (new["candidate"], new["parent"], behaviour(project)) == (1, None, {"solves": 9})
    assert project.repeats == 0 and project.briefs[1]["history"] == []
    runs = {run["run"]: run for run in project.lines("runs")}
    assert runs["main@1"]["discarded"]["reason"] == "Stale." and not runs["main"]["discarded"]
    assert runs["main"]["spent"]["proposals"] == 1
    assert (
        project.json("show", "main@1/1")["commit"]
        == project.git("rev-parse", "evolve/main@1")
        == old["commit"]
    )
    assert (
        project.lines("blame", "evolve/main@1", "agent/behaviour.json")[0]["edit"]["run"]
        == "main@1"
    )
    assert project.json("discard", "main")["run"] == "main@2"


def test_discard_refuses_what_it_could_lose(project):
    project.run(behave(solves=7))
    assert "Pass --name with one of: main" in project.evolve("discard", "mian", status=2).stderr
    project.git("switch", "--quiet", "evolve/main")
    assert "checked out" in project.evolve("discard", "main", status=2).stderr
    project.commit({"notes.md": "Mine.\n"})
    project.git("switch", "--quiet", "main")

    assert "does not know" in project.evolve("discard", "main", status=2).stderr
    assert not project.lines("runs")[0]["discarded"]


def test_a_discard_reaches_the_remote_and_other_clones(project):
    remote = project.add_remote()
    project.run(behave(solves=7), behave(solves=9))
    project.evolve("sync")
    other = project.clone("other", source=remote)
    other.evolve("sync")

    project.evolve("discard", "main")
    project.evolve("run", "--remote", "origin")
    assert other.json("sync")["set_aside"] == []

    assert (
        other.incumbent()
        == project.incumbent()
        == project.git("ls-remote", "origin", "evolve/main")[:40]
    )
    assert behaviour(other) == {"solves": 9}
    assert not project.git("branch", "--contains", "evolve/main@1", "evolve/main")


def test_a_screened_candidate_is_measured_once_its_finding_is_waived(project):
    project.configure(policy={"critic": {"repairs": 0}})
    [screened] = project.run(fixing("a", [4, 5, 6], **{"system.md": "Mind task-3.\n"}))
    paid = len(project.calls)

    said = project.evolve("remeasure", "1", status=1).stdout
    assert (
        f"git evolve waive {screened['findings'][0]['id']}" in said and len(project.calls) == paid
    )
    for finding in screened["findings"]:
        project.evolve("waive", finding["id"], "--reason", "It is no answer.")
    again = project.json("remeasure", "1")

    assert (again["verdict"], again["origin"]) == ("accepted", "cherry-pick of candidate 1")
    assert project.incumbent() == again["commit"] and project.repeats == 0
    assert project.note(screened["commit"])["verdict"] == "lost"
    assert "on evolve/main already" in project.evolve("remeasure", "1", status=2).stderr


@pytest.mark.slow
def test_an_inconclusive_candidate_is_measured_again_on_more_tasks(project):
    project.use_default_policy(tasks=12)
    project.configure(budget={"rollouts": 200, "proposals": 1})
    [first] = project.run(fixing("a", [10, 11, *range(12, 30)]))
    assert first["verdict"] in ("inconclusive", "pending")
    assert project.json("remeasure", "1")["verdict"] == "inconclusive"
    project.commit({"evals/evolve.jsonl": json_lines(make_tasks("task", 30))})

    again = project.json("remeasure", "1")

    assert again["verdict"] == "accepted" and project.incumbent() == again["commit"]
    assert project.repeats == 0
    assert project.json("run")["incumbent"] == again["commit"]


def test_a_sensitive_candidate_that_is_measured_again_still_waits(project):
    project.world(**{"with": {"fixes_a": {"breaks": "all"}}})
    project.configure(sensitive=["agent/a.json"])
    project.run(fixing("a", [4, 5, 6]))
    project.world()
    start = project.incumbent()

    assert project.json("remeasure", "1")["verdict"] == "held"
    assert project.incumbent() == start
    assert project.json("approve", "2")["verdict"] == "accepted"
