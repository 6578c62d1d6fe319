"""Under the default policy, only tasks that played no part in the search can move the branch."""

import json

import pytest

from support.patches import PAGES, TIMEOUTS, patch, patches, play, verdicts, with_three_weaknesses
from support.project import PROMPT, behave, json_lines, make_tasks


def without_dev_tasks(project, tasks, **agent):
    project.use_default_policy(tasks, **agent)
    project.configure(tasks={"dev": None})


def proof_calls(project):
    return project.calls[-project.json("status")["rollouts_by_step"]["proof"] :]


@pytest.mark.parametrize("noise", [0, pytest.param(0.05, marks=pytest.mark.slow)])
def test_edits_that_only_memorise_their_tasks_are_not_promoted(project, noise):
    without_dev_tasks(project, 60, solves=20, noise=noise)
    project.configure(budget={"rollouts": 300})

    entries = play(project, *[{"memorises": True}] * 4)

    assert project.json("status")["stack"]["candidates"], "the search should fall for them"
    assert "accepted" not in verdicts(entries)
    assert project.incumbent() == project.git("rev-parse", "HEAD")


def test_the_proofs_tasks_reach_no_proposer_and_no_mix_even_in_a_later_search(project):
    without_dev_tasks(project, 40, solves=10)
    (project.outside / "read_evidence").touch()
    project.configure(budget={"proposals": 1})
    [first] = project.run(patch("a", range(10, 30), breaks=[0, 1]), patch("b", range(30, 40)))
    kept_back = {call["id"] for call in proof_calls(project)}
    searched = project.calls[: -len(proof_calls(project))]

    project.configure(budget={"proposals": 2})
    project.run()

    assert first["verdict"] == "accepted" and len(kept_back) == 20
    assert first["reason"].startswith("on 20 tasks that no proposer saw")
    assert not kept_back & {call["id"] for call in searched}
    shown = json.dumps(project.briefs)
    assert len(project.briefs) == 2 and '"task-' in shown
    assert [name for name in kept_back if f'{name}"' in shown or f'{name}\\"' in shown] == []


def test_a_task_that_was_searched_proves_nothing_after_it_is_moved_to_dev(project):
    without_dev_tasks(project, 30, solves=5)
    project.configure(budget={"proposals": 2})
    project.run({"edits": []}, patch("a", range(5, 30)), flags=["--rounds", "1"])
    searched, tasks = {call["id"] for call in project.calls}, make_tasks("task", 30)
    moved = [task for task in tasks if task["id"] in searched][:10]
    rest = [task for task in tasks if task not in moved]
    project.write({"evals/evolve.jsonl": json_lines(rest), "evals/dev.jsonl": json_lines(moved)})
    project.configure(tasks={"dev": "evals/dev.jsonl"})

    assert verdicts(project.run()) == ["accepted"]
    assert len(searched) == 15 and not searched & {call["id"] for call in proof_calls(project)}


def test_a_group_of_tasks_is_kept_back_whole(project):
    without_dev_tasks(project, 40, solves=0)
    tasks = [task | {"customer": task["n"] // 4} for task in make_tasks("task", 40)]
    project.write({"evals/evolve.jsonl": json_lines(tasks), "evals/heldout.jsonl": None})
    project.configure(tasks={"group_by": "customer", "heldout": None})

    play(project, behave(solves=40))

    proof = proof_calls(project)
    searched = project.calls[: -len(proof)]
    groups = [{call["task"]["customer"] for call in calls} for calls in (proof, searched)]
    assert [len(each) for each in groups] == [5, 5] and not groups[0] & groups[1]


def test_nothing_is_spent_on_a_proof_that_has_too_few_tasks(project):
    without_dev_tasks(project, 6, solves=1)
    project.configure(budget={"proposals": 1, "rollouts": 200})
    project.will_propose(behave(solves=6))

    done = project.evolve("run")

    assert "Only 3 tasks can be kept from the proposer" in done.stderr
    assert "proof" not in project.json("status")["rollouts_by_step"]
    assert "too few rollouts or tasks left to test them" in done.stdout


def test_a_failed_proof_is_not_followed_by_one_that_is_too_small_to_succeed(project):
    """The edits fix evolve tasks, and none of the dev tasks."""
    with_three_weaknesses(project)
    project.commit({"agent/noise.json": '{"noise": 0.1}'})

    project.commit({"evals/dev.jsonl": json_lines(t | {"n": 100} for t in make_tasks("dev", 30))})
    project.configure(budget={"proposals": 4, "rollouts": 360})
    project.will_propose(*(patch(name, range(n, 44, 4)) for n, name in enumerate("abcd", 20)))

    done = project.evolve("run")

    assert done.stderr.count("Testing the") == 1 and "Nothing was accepted" in done.stdout
    spent = project.json("status")["spent"]
    assert project.json("run")["spent"] == spent


@pytest.mark.slow
def test_leaders_that_are_dearer_on_the_proofs_tasks_are_trimmed_and_proved(project):
    """Tasks 100 and up are all dev tasks, and only there does `dear` cost more."""
    with_three_weaknesses(project)
    dev = [task | {"n": 100 + task["n"]} for task in make_tasks("dev", 30)]
    project.commit({"evals/dev.jsonl": json_lines(dev)})
    costs = {"times": {str(n): 3 for n in range(100, 130)}}
    steps = patch("a", [*TIMEOUTS, *range(100, 112)]), patch("dear", [*PAGES, 120, 121], **costs)

    play(project, *steps)

    assert patches(project) == ["a"]


def test_an_effect_that_is_known_only_together_with_another_is_not_stated_as_its_own(project):
    """The harmful edit happens to fix the few tasks of its first mix; the next rewrites it."""
    with_three_weaknesses(project)
    project.configure(budget={"rollouts": 400}, policy={"mixes": {"drafting_share": 0.01}})
    lucky = patch("lucky", range(20, 32), breaks=range(20))
    lucky["write"]["agent/system.md"] = f"{PROMPT}Retry.\n"
    lucky["edits"][0]["files"].append("agent/system.md")
    strong = patch("strong", range(44))
    strong["edits"][0]["files"].append("agent/system.md")
    strong["shell"] = "sed -i s/Retry/Page/ agent/system.md"

    first, second = play(project, lucky, strong)

    assert second["verdict"] == "accepted"
    truth = (20 - 34) / 74
    assert "effect" not in first or first["effect"]["low"] < truth < first["effect"]["high"]


def test_a_branch_that_makes_flaky_tasks_always_pass_is_accepted(project):
    project.use_default_policy(20, solves=20, flaky=[2, 5, 8])
    project.configure(tasks={"dev": None}, budget={"rollouts": 2000})
    project.branch("reliable", {"agent/behaviour.json": '{"solves": 20}'})

    review = project.json("review", "reliable", "--base", "main")

    assert review["verdict"] == "accepted" and review["cost"]["rollouts"] < 600
