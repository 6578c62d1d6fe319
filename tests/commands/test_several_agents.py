"""Several configs in one repository, each with its own runs, trials and notes."""

import subprocess

import pytest

from git_evolve.config.location import ConfigFile
from support.project import PROGRAM, behave, edit

BETTER = '{"solves": 9}'


@pytest.fixture
def alpha(project):
    return project.copy_to("services/alpha")


def test_the_nearest_config_applies_and_the_roots_run_keeps_its_names(project, alpha):
    project.will_propose(behave(solves=7), behave(solves=9))
    project.evolve("run")
    alpha.root /= "agent"

    status = alpha.json("run")

    assert status["branch"] == f"evolve/{status['run']}" == "evolve/services.alpha--main"
    assert (status["score"]["incumbent"], project.json("status")["score"]["incumbent"]) == (
        0.9,
        0.7,
    )
    assert status["spent"] == project.json("status")["spent"]
    assert project.calls[-1]["cwd"].endswith("/services/alpha")
    assert sorted(project.briefs[1]["directory"]) == ["agent/behaviour.json", "agent/system.md"]
    assert (
        project.git("diff", "--name-only", "main", status["branch"])
        == "services/alpha/agent/behaviour.json"
    )
    assert project.git("diff", "--name-only", "main", "evolve/main") == "agent/behaviour.json"
    assert [entry["run"] for entry in project.log()] == ["main"]
    assert [run["config"] for run in project.lines("runs")] == [
        "services/alpha/evolve.yaml",
        "evolve.yaml",
    ]
    assert [run["name"] for run in alpha.lines("runs")] == ["main"]
    for flags in (
        ["status", "--config", "services/alpha/evolve.yaml"],
        ["--config", "services/alpha", "status"],
    ):
        assert project.json(*flags) == alpha.json(*flags) == status
    assert "git evolve test --config services/alpha/evolve.yaml" in alpha.evolve("status").stdout
    assert alpha.json("show", "1")["commit"] == status["incumbent"]


def test_a_branch_of_the_other_agent_costs_nothing_and_keeps_its_note(project, alpha):
    alpha.branch("one", {"agent/behaviour.json": BETTER})

    assert alpha.json("review", "one", "--base", "main")["verdict"] == "accepted"
    paid = len(project.calls)
    assert project.json("review", "one", "--base", "main")["cost"]["rollouts"] == 0

    assert len(project.calls) == paid
    note = project.note("one")
    assert (note["verdict"], note["config"]) == ("accepted", "services/alpha/evolve.yaml")


def test_a_branch_of_both_agents_has_both_verdicts_in_its_note(project, alpha):
    project.branch(
        "both",
        {"agent/behaviour.json": '{"solves": 0}', "services/alpha/agent/behaviour.json": BETTER},
    )

    project.evolve("review", "both", "--base", "main", status=1)
    alpha.evolve("review", "both", "--base", "main")

    note = project.note("both")
    assert note["verdict"] == "rejected" and "config" not in note
    assert [(other["config"], other["verdict"]) for other in note["other_configs"]] == [
        ("services/alpha/evolve.yaml", "accepted")
    ]
    assert [each.json("show", "both")["verdict"] for each in (project, alpha)] == [
        "rejected",
        "accepted",
    ]


def test_forget_gc_and_changes_to_one_agent_leave_the_others_trials(project, alpha):
    alpha.branch("one", {"agent/behaviour.json": BETTER})
    project.branch("two", {"agent/behaviour.json": BETTER})
    alpha.evolve("review", "one", "--base", "main")
    paid = len(project.calls)
    project.evolve("review", "two", "--base", "main")

    assert project.json("forget", "--before", "now")["trials"] == len(project.calls) - paid
    assert project.json("gc", "--days", "0")["traces"] == len(project.calls) - paid
    project.commit({"evals/run.py": "raise SystemExit(1)\n"})

    paid = len(project.calls)
    assert alpha.json("review", "one", "--base", "main")["verdict"] == "accepted"
    assert alpha.json("show", "one", "--task", "task-5")["base"]["trace"] == ["worked on task-5"]
    assert len(project.calls) == paid


def test_paths_may_leave_the_configs_folder_but_not_the_repository(project, alpha):
    project.commit({"shared/style.md": "Be brief.\n"})
    alpha.configure(harness=["agent/", "../../shared/"])
    step = behave(solves=8)
    step["write"]["../../shared/style.md"] = "Be brief, and count twice.\n"
    step["edits"][0]["files"].append("shared/style.md")

    [candidate] = alpha.run(step)

    assert candidate["verdict"] == "accepted"
    assert "twice" in project.git("show", f"{candidate['commit']}:shared/style.md")
    alpha.configure(harness=["../../../elsewhere"])
    said = alpha.evolve("check", status=2).stderr
    assert "services/alpha/evolve.yaml:" in said and "Give a path from services/alpha/" in said


def test_a_candidate_cannot_touch_the_other_agent(project, alpha):
    sly = edit({"../../agent/system.md": "Give up.\n"})

    [candidate] = alpha.run(sly)

    assert candidate["verdict"] == "screened"
    assert ("scope", "agent/system.md") in [(f["kind"], f["path"]) for f in candidate["findings"]]


def test_without_a_config_at_the_root_the_error_names_those_that_there_are(project, alpha):
    project.commit({"evolve.yaml": None})

    assert "one of: services/alpha/evolve.yaml" in project.evolve("run", status=2).stderr
    assert (
        "no services/beta.yaml"
        in project.evolve("run", "--config", "services/beta.yaml", status=2).stderr
    )
    assert (
        "outside this repository"
        in project.evolve("run", "--config", project.outside, status=2).stderr
    )
    assert (
        "pass --config"
        in project.evolve("status", "--name", "services.alpha--main", status=2).stderr
    )


def test_the_hook_screens_every_agent_and_passes_over_a_broken_sample(project, alpha):
    project.commit({"samples/evolve.yaml": "harness: $harness\n"})
    alpha.write({"agent/system.md": "For task-3, say task-answer-7040.\n"})
    project.write({"samples/notes.md": "A sample.\n"})
    project.git("add", "--all")

    done = subprocess.run(
        [*PROGRAM, "hook", "pre-commit"], cwd=project.root, capture_output=True, text=True
    )

    assert done.returncode == 1
    assert "services/alpha/agent/system.md" in done.stderr
    assert "Changes in samples/ were not checked" in done.stderr


def test_no_two_configs_share_a_label_and_each_can_name_a_branch():
    paths = ["a/b", "a.b", "a-b", "a b", "a--b", "a/b/c", "ü", "ä", ".a/b", "a/b.lock"]
    files = [ConfigFile(f"{path}/evolve.yaml") for path in paths]
    files += [ConfigFile(path) for path in ("a/b.yaml", "a/b/yaml", "a/b/c.yaml", "evolve.yml")]

    assert len({file.label for file in files}) == len(files)
    for file in files:
        name = file.qualified("main")
        assert file.owns(name) and not ConfigFile().owns(name)
        subprocess.run(
            ["git", "check-ref-format", "--branch", f"evolve/{name}"],
            check=True,
            capture_output=True,
        )
