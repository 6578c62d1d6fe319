"""`forget`, and what else keeps a bad stored trial from being used again."""

import json
import os
import time

import pytest

from git_evolve.evals import grading
from support.patches import PAGES, TIMEOUTS, patch, play, with_three_weaknesses
from support.project import a_month_ago, behave, json_lines, make_tasks

BETTER = {"agent/fix.json": '{"fixes": [7, 8, 9]}'}
REVIEW = ("review", "better", "--base", "main")


def rollouts_of(project, *arguments):
    """What the command prints, and the requests that it sends."""
    before = len(project.calls)
    return project.json(*arguments), project.calls[before:]


def test_only_the_chosen_trials_run_again_and_within_the_same_budget(project):
    project.configure(budget={"rollouts": 40})
    project.branch("better", BETTER)
    project.world(fixes_by_mistake=[5])
    first = project.json(*REVIEW)
    project.world()
    tip = project.git("rev-parse", "refs/evolve/journal")

    assert project.json("forget", "--task", "task-5", "--dry-run")["trials"] == 4
    assert project.git("rev-parse", "refs/evolve/journal") == tip
    voided = project.json("forget", "--task", "task-5", "--reason", "A stale cache.")

    assert (voided["trials"], voided["by"]) == (4, "Test <test@example.invalid>")
    [resting] = voided["verdicts"]
    assert (resting["commit"], resting["voided"], resting["trials"]) == (first["commit"], 4, 40)
    changes = project.git("diff", "--name-status", tip, "refs/evolve/journal")
    assert changes.startswith("A\tvoids/") and "\n" not in changes
    second, calls = rollouts_of(project, *REVIEW)
    assert (first["score"]["base"], second["score"]["base"]) == (0.5, 0.4)
    assert [call["id"] for call in calls] == ["task-5"] * 4
    assert rollouts_of(project, *REVIEW)[1] == []

    assert project.json("forget", "--commit", "better", "--task", "task-5")["trials"] == 2
    assert project.json("forget", "--commit", "better")["trials"] == 18
    calls = rollouts_of(project, *REVIEW)[1]
    assert len(calls) == 20 and all("fixes" in call["agent"] for call in calls)
    listed = project.evolve("forget").stdout
    assert "4 trials voided by Test <test@example.invalid> (--task task-5): A stale" in listed


@pytest.mark.slow
def test_reuse_is_told_with_its_age_and_time_chooses_trials(project, monkeypatch, tmp_path):
    project.write({".gitignore": ".env\n", ".env": "MODEL=large\n"})
    os.utime(project.root / ".env", (0, time.time() - 40 * 86400))
    project.configure(runner={"copy": [".env"]})
    project.branch("better", BETTER)
    with a_month_ago(monkeypatch, tmp_path):
        assert "Reused" not in project.evolve(*REVIEW).stderr
    said = project.evolve(*REVIEW).stderr
    assert "Reused 20 stored trials of the base, 32 days old." in said
    assert ".env" not in said

    project.write({".env": "MODEL=small\n"})
    assert "The stored trials do not apply" in project.evolve(*REVIEW).stderr

    assert "Reused" not in project.evolve(*REVIEW, "--seed", "1").stderr
    assert not project.json("forget", "--since", "30d", "--before", "2 hours ago")["recorded"]
    assert project.json("forget", "--before", "1w")["trials"] == 40
    assert rollouts_of(project, *REVIEW, "--seed", "1")[1] == []
    assert project.json("forget", "--since", "2020-01-01")["trials"] == 80


def test_a_run_measures_again_and_no_longer_holds_edits_to_a_void_score(project):
    project.world(fixes_by_another_model=[5, 6, 7, 8])
    [accepted] = project.run(behave(solves=4, fixes=[9]))
    project.world()

    [resting] = project.json("forget", "--before", "now")["verdicts"]
    project.will_propose({}, behave(solves=5, fixes=[9]))
    project.evolve("run", "--rounds", "1")

    assert (resting["run"], resting["candidate"], resting["verdict"]) == ("main", 1, "accepted")
    old, new = project.log()
    assert old == accepted
    assert (new["verdict"], new["score"]["base"]) == ("accepted", 0.5)


@pytest.mark.slow
def test_a_run_that_is_voided_in_the_middle_of_a_round_goes_on(project):
    outage = f"echo '{json.dumps({'errors': 'all'})}' > '{project.outside}/world.json'"
    project.will_propose(behave(solves=7) | {"shell": outage})
    project.evolve("run", status=3)
    project.world()

    project.evolve("forget", "--commit", "main")

    [entry] = project.run()
    assert (entry["verdict"], entry["score"]["base"]) == ("accepted", 0.4)


@pytest.mark.slow
@pytest.mark.parametrize("policy", ["default", "activesaddler"])
def test_other_policies_go_on_when_all_their_trials_are_void(project, policy):
    project.use_default_policy()
    project.configure(policy=policy)
    project.will_propose(*(behave(solves=n) for n in (10, 16, 22, 28)))
    project.evolve("run", "--rounds", "2")

    assert project.json("forget", "--before", "now")["trials"] > 0

    assert rollouts_of(project, "run", "--rounds", "2")[1]
    for command in (["show", "1"], ["status"], ["rejudge"], ["report"]):
        project.evolve(*command)


@pytest.mark.slow
def test_void_trials_of_mixes_are_traced_to_the_verdicts_that_rested_on_them(project):
    project = with_three_weaknesses(project)
    play(project, patch("a", TIMEOUTS), patch("bad", breaks=range(20)), patch("b", PAGES))

    voided = project.json("forget", "--before", "now")

    assert voided["trials"] == len(project.calls)
    resting = {each["candidate"]: each for each in voided["verdicts"]}
    assert resting[2]["verdict"] == "rejected" and resting[2]["voided"] > 0


def test_the_trials_of_a_test_with_another_model_are_found_by_commit(project):
    project.run()
    project.json("test", "--env", "MODEL=other")

    assert project.json("forget", "--commit", "main")["trials"] == len(project.calls)


@pytest.mark.slow
def test_it_syncs_and_covers_what_another_clone_had_not_yet_pushed(project):
    project.branch("better", BETTER)
    project.git("init", "--quiet", "--bare", "-b", "main", str(project.outside / "remote.git"))
    project.git("remote", "add", "origin", str(project.outside / "remote.git"))
    project.git("push", "--quiet", "origin", "main", "better")
    twin = project.clone("twin", source=str(project.outside / "remote.git"))
    theirs = ("review", "origin/better", "--base", "main", "--seed", "1")
    twin.evolve(*theirs)
    project.evolve(*REVIEW)

    project.evolve("forget", "--task", "task-0")
    project.evolve("sync")
    twin.evolve("sync")

    [void] = twin.lines("forget")
    assert len(void["verdicts"]) == 2
    assert [call["id"] for call in rollouts_of(twin, *theirs)[1]] == ["task-0"] * 4
    twin.evolve("sync")
    project.evolve("sync")
    assert rollouts_of(project, *REVIEW)[1] == []


def test_bad_conditions_are_named_and_record_nothing(project):
    for flags, said in [
        (["--since", "yesterweek"], "is not a time"),
        (["--before", ""], "is not a time"),
        (["--since", "1h", "--before", "2h"], "Check their order"),
        (["--task", "task-55"], "no task has the id 'task-55'"),
        (["--commit", "nowhere"], "is not a commit"),
        (["--reason", "Bad."], "Say which trials"),
    ]:
        assert said in project.evolve("forget", *flags, status=2).stderr

    assert "nothing was recorded" in project.evolve("forget", "--before", "now").stdout
    assert project.lines("forget") == []


@pytest.mark.slow
@pytest.mark.parametrize("rule", ["exact", "numeric"])
@pytest.mark.parametrize("has_outputs", [True, False])
def test_a_corrected_grader_scores_again_for_free_or_voids(project, monkeypatch, rule, has_outputs):
    tasks = [task | {"answer": "7" if task["n"] < 4 else "8"} for task in make_tasks("task", 10)]
    project.write({"evals/evolve.jsonl": json_lines(tasks)})
    project.configure(grader={rule: "answer"}, tasks={"dev": None, "heldout": None})
    project.configure(budget={"rollouts": 40})
    project.world(ungraded=True, solves=0, output="7")
    project.branch("better", {"agent/brief.json": '{"tokens": 50}'})
    with monkeypatch.context() as released:
        released.setattr(grading, "_REVISION", 0)
        released.setattr(grading, "grade", lambda grader, task, output: (0, "wrong answer"))
        assert json.loads(project.call(*REVIEW, "--json").stdout)["score"]["base"] == 0
    if not has_outputs:
        project.evolve("gc", "--days", "0")

    entry, calls = rollouts_of(project, *REVIEW)

    assert (entry["score"]["base"], len(calls)) == (0.4, 0 if has_outputs else 40)
    voids = project.lines("forget")
    assert [(v["cause"], v["trials"]) for v in voids] == [("grader", 8 if has_outputs else 20)] * 2
    project.evolve("gc", "--days", "0")
    assert rollouts_of(project, *REVIEW) == (entry, [])
