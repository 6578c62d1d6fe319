"""`init`, `check`, `test`, `status`, `log` and the help."""

import re
import subprocess
import sys
from itertools import groupby

import pytest

from git_evolve.cli.main import main
from support.project import behave, json_lines, make_tasks


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "git_evolve", "-h"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)

    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "click" in imported
    assert not imported & {"anthropic", "pydantic", "pygit2", "git", "rich", "yaml"}


def test_help_lists_every_command_once_under_what_it_is_for(project):
    groups = dict(re.findall(r"(?m)^(\w.*):\n((?:  .*\n)+)", project.evolve("-h").stdout))

    del groups["Options"]
    listed = {heading: re.findall(r"(?m)^  (\w+)", rows) for heading, rows in groups.items()}
    offered = [name for name, command in main.commands.items() if not command.hidden]
    assert sorted(name for names in listed.values() for name in names) == sorted(offered)
    assert "init" in listed["Set up"] and "test" in listed["Decide what to merge"]


def test_init_writes_a_config_that_check_accepts_before_the_first_commit(project):
    project.git("checkout", "--quiet", "--orphan", "new")
    project.write({"evolve.yaml": None})
    runner = f"OUTSIDE='{project.outside}' '{sys.executable}' evals/run.py"

    project.evolve("init", "--tasks", "evals/evolve.jsonl", "--runner", runner)
    written = (project.root / "evolve.yaml").read_text()

    assert sum(project.json("check")["tasks"].values()) == 10
    assert "left as it is" in project.evolve("init").stdout
    assert (project.root / "evolve.yaml").read_text() == written
    assert project.git("config", "--get-all", "notes.displayRef") == "refs/notes/evolve"


def test_check_tries_the_working_copy_and_stores_nothing(project):
    project.configure(budget={"usd": 35}, policy={"rounds": 20})
    project.write({"agent/new.json": '{"solves": 0, "usd": 0.5}'})
    before = project.git("status", "--short"), project.git("for-each-ref")

    result = project.json("check")

    assert result["trial"] == {"id": "task-0", "score": 0, "tokens": 100, "usd": 0.5}
    assert (result["expected"]["rollouts"], result["expected"]["usd"]) == (60, 30)
    assert result["smallest_gain"] == pytest.approx(2 * (2 * 0.25 / 20) ** 0.5)
    assert len(project.calls) == 10  # repeats never differ here, so five tasks run twice
    assert (project.git("status", "--short"), project.git("for-each-ref")) == before
    assert "can detect a gain of 31.6 points" in project.evolve("check").stdout


def test_check_reports_a_broken_runner_and_a_budget_that_is_too_small(project):
    project.configure(budget={"rollouts": 30})
    assert "take 40 rollouts" in project.evolve("check").stdout

    project.world(crashes="all")
    assert "the agent fell over" in project.evolve("check", status=3).stderr


def test_only_test_touches_the_heldout_tasks_and_the_sides_take_turns(project):
    project.configure(budget={"rollouts": 40})
    project.run(behave(solves=10))
    assert all(call["id"].startswith("task-") for call in project.calls)

    result = project.json("test")

    score = result["score"]
    assert (score["base"], score["candidate"]) == (4 / 12, 10 / 12)
    assert 0 < score["low"] < 0.5 < score["high"]
    turns = [side for side, _ in groupby(call["agent"]["solves"] for call in project.calls[40:])]
    assert len(turns) >= 3
    assert [call["agent"]["solves"] for call in project.calls[40:64]].count(10) >= 8
    status = project.json("status")
    assert (status["spent"]["rollouts"], status["spent_on_tests"]["rollouts"]) == (40, 48)


@pytest.mark.slow
def test_a_test_is_paid_for_once_and_a_new_one_measures_both_sides_afresh(project):
    project.run(behave(solves=10))
    project.branch("mine", {"agent/behaviour.json": '{"solves": 5}'})
    first = project.json("test")

    assert project.json("test") == first
    assert len(project.calls) == 40 + 48
    assert "the interval includes zero" in project.evolve("test", "mine").stdout
    assert {call["trial"] for call in project.calls[88:]} == {2, 3}
    project.evolve("test", "--fresh")
    assert len(project.calls) == 40 + 3 * 48


@pytest.mark.slow
def test_a_test_compares_with_the_base_run_twice_and_counts_its_looks(project):
    project.commit({"agent/behaviour.json": '{"solves": 4, "noise": 0.4}'})
    project.configure(policy={"gate": {"trials": 1}})
    project.run(behave(solves=12))

    result = project.json("test")

    runs = [call for call in project.calls if call["id"].startswith("held")]
    assert (len(runs), result["looks"]) == (3 * 12, 1)
    twice = result["base_twice"]
    assert result["score"]["base"] < twice["score"] < result["score"]["candidate"] == 1
    assert twice["low"] < 1 - twice["score"] < twice["high"]
    assert twice["tokens"] == 200
    assert project.json("test")["looks"] == 1
    project.evolve("run", "--name", "other", "--rounds", "0")
    assert "looked at 2 times" in project.evolve("test", "main", "--name", "other").stdout


@pytest.mark.slow
def test_transfer_to_another_suite_and_another_model(project, tmp_path):
    script = (project.root / "evals/run.py").read_text()
    stronger = '< agent["solves"] + int(os.environ["SKILL"])'
    project.commit({"evals/other.py": script.replace('< agent["solves"]', stronger)})
    project.run(behave(solves=6))
    (tmp_path / "other.jsonl").write_text(json_lines(make_tasks("other", 20)))

    suite = project.json("test", "--tasks", str(tmp_path / "other.jsonl"))["score"]
    runner = f"'{sys.executable}' evals/other.py"
    model = project.json("test", "--runner", runner, "--env", "SKILL=3")["score"]

    assert (suite["base"], suite["candidate"]) == (0.2, 0.3)
    assert (model["base"], model["candidate"]) == (7 / 12, 9 / 12)
    assert "overlap" in project.evolve("test", "--tasks", "evals/evolve.jsonl", status=2).stderr


def test_an_outage_gives_no_test_result(project):
    project.run(behave(solves=6))
    project.world(errors="all")

    assert project.evolve("test", status=3).stdout == ""


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["status"], "There is no run named 'main'"),
        (["test"], "There is no run named 'main'"),
        (["run", "--name", "../x"], "cannot name a run"),
        (["run", "--policy", "rsi"], "--policy: 'rsi' is neither"),
        (["screen", "nowhere", "--base", "main"], "'nowhere' is not a commit"),
        (["demo", "."], "is not empty"),
    ],
)
def test_bad_usage(project, arguments, message):
    assert message in project.evolve(*arguments, status=2).stderr


def test_outside_a_repository(project):
    project.root = project.outside

    assert "inside a git checkout" in project.evolve("run", status=2).stderr


def test_it_works_from_a_subfolder_and_without_a_git_identity(project, tmp_path):
    (tmp_path / "home/.gitconfig").write_text("[user]\nuseConfigOnly = true\n")
    project.root /= "agent"

    assert project.run(behave(solves=6))[0]["verdict"] == "accepted"
    assert "main/1 accepted  0.400 -> 0.600" in project.evolve("log", "-n", "1").stdout
