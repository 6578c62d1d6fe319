"""What commands tell a person: the tasks that changed, a small suite's reach, and the next step."""

import json
import re
import shlex

import pytest

from support.project import behave, fixing, json_lines, make_tasks


def next_command(done):
    """The first that the last line names."""
    last = done.stdout.strip().splitlines()[-1]
    assert last.startswith("Next: ")
    return shlex.split(re.search(r"`(git [^`]*)`", last)[1])


def test_review_and_show_name_the_changed_tasks_and_print_both_sides(project):
    project.use_default_policy(tasks=12, solves=3, also={"output": "an old reply"})
    change = {"solves": 3, "fixes": [3, 7], "breaks": [1], "also": {"output": "a new reply"}}
    project.branch(
        "mine", {"agent/behaviour.json": json.dumps(change | {"trace": [{"said": "one\ntwo"}]})}
    )

    done = project.evolve("review", "mine", "--base", "main")

    for said in (done.stdout, project.evolve("show", "mine").stdout):
        assert set(re.search("fixed: (.*)", said)[1].split(", ")) == {
            "task-3",
            "task-7",
            "dev-3 (dev)",
        }
        assert "broken: task-1, dev-1 (dev)" in said
    sides = project.evolve(*next_command(done)[2:]).stdout
    before, after = sides.split("With the change")
    assert "Task task-1" in before and "an old reply" in before and "worked on task-1" in before
    assert (
        "a new reply" in after and "      one\n" in after and "expected task-answer-7014" in after
    )
    assert (
        "Did you mean 'task-7'"
        in project.evolve("show", "mine", "--task", "tsk-7", status=2).stderr
    )
    project.evolve("gc", "--days", "0")
    assert "it has expired" in project.evolve("show", "mine", "--task", "dev-3").stdout


@pytest.mark.slow
def test_show_names_the_tasks_of_an_edit_that_ran_only_in_mixes(project):
    project.use_default_policy(tasks=24, solves=12)
    project.configure(budget={"rollouts": 300, "proposals": 2})
    harmful = fixing("b", [])
    harmful["write"]["agent/b.json"] = '{"breaks": [4, 5, 6, 7, 8, 9, 10, 11]}'
    _, dropped = project.run(fixing("a", range(12, 24)), harmful)

    changed = project.json("show", "2")["changed_tasks"]

    broken = {task["id"] for task in changed if task["candidate"] < task["base"]}
    assert dropped["verdict"] != "accepted" and broken & {f"task-{n}" for n in range(4, 12)}
    assert "in mixes, broken: " in project.evolve("show", "2").stdout
    assert project.json("show", "2", "--task", min(broken))["candidate"]["score"] == 0


@pytest.mark.parametrize(("noise", "trials"), [(0.4, 16), (0, None)])
def test_check_says_what_twenty_tasks_can_show_and_what_would_do(project, noise, trials):
    project.write({"evals/evolve.jsonl": json_lines(make_tasks("task", 16))})
    project.world(noise=noise, usd=2)
    project.configure(policy="default")

    reach, said = project.json("check")["reach"], project.evolve("check").stdout

    # (1.645 + 0.842)^2 * 0.5 / 0.1^2 pairs, for a one-sided 5% and a power of 80%
    assert reach["gains"][1] == {
        "gain": 0.1,
        "tasks": 310,
        "trials": trials,
        "rollouts": 620,
        "usd": 1240,
    }
    assert reach["review"]["smallest_gain"] == pytest.approx(0.1135 if noise else 0.393, abs=1e-3)
    assert "310 tasks run once (620 rollouts, $1,240.00)" in said
    assert ("16 trials of each task" in said) == bool(noise)
    assert re.search(
        r"The config works. Spent now: \d+ rollouts, \$\d+.00.\nNext: `git evolve run`", said
    )


@pytest.mark.slow
@pytest.mark.parametrize("provider", ["anthropic", "openai"])
def test_check_pays_nothing_if_the_proposer_has_no_credentials(project, monkeypatch, provider):
    project.configure(
        proposer={"command": None, "env": None, "model": {"name": "big", "provider": provider}}
    )
    for name in ("API_KEY", "BASE_URL"):
        monkeypatch.delenv(f"{provider.upper()}_{name}")
    monkeypatch.setenv("https_proxy", "http://127.0.0.1:9")  # so that no mistake could reach out

    said = project.evolve("check", status=2).stderr

    assert "No credentials for big" in said and f"{provider.upper()}_API_KEY" in said
    assert project.calls == []


def test_check_names_a_coding_agent_or_a_variable_that_is_missing(project):
    project.configure(proposer={"command": None, "env": None, "agent": "mini-swe-agent"})
    assert "`mini` is not on PATH" in project.evolve("check", status=2).stderr

    project.configure(proposer={"agent": None, "command": "true", "env": ["MY_KEY"]})
    assert "proposer.env needs MY_KEY" in project.evolve("check").stdout


def test_the_next_commands_lead_from_a_run_to_a_merge(project):
    project.will_propose(behave(solves=12, usd=0.5))
    project.world(usd=0.5)

    run = project.evolve("run")
    test = project.evolve(*next_command(run)[2:])
    project.git(*next_command(test)[1:])

    assert (
        "evolve/main gained 1 candidate. Spent now: 40 rollouts, 1 proposal, $20.00" in run.stdout
    )
    assert "The gain holds on unseen tasks. Spent now: 48 rollouts, $24.00." in test.stdout
    assert project.git("rev-parse", "main") == project.incumbent()
    again = project.evolve("run")
    assert "Nothing new was accepted. It cost nothing." in again.stdout
    assert next_command(again) == ["git", "evolve", "log"]
