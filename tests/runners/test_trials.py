"""Runners and graders that misbehave."""

import json
import sys

import psutil
import pytest

from support.project import behave, json_lines, make_tasks

GRADER = """
import json, os, sys
from pathlib import Path
if Path(os.environ["OUTSIDE"], "grader-down").exists():
    sys.exit("no judge")
for line in sys.stdin:
    r = json.loads(line)
    right = r["output"] == f"reply-{r['task']['n']}" and "answer" in r["task"]
    print(json.dumps({"id": r["id"], "trial": r["trial"], "score": right, "usd": 0.01}))
"""


def survivors(project):
    pids = [int(pid) for pid in (project.outside / "pids").read_text().split()]
    assert pids
    processes = [psutil.Process(pid) for pid in pids if psutil.pid_exists(pid)]
    return [process for process in processes if process.status() != psutil.STATUS_ZOMBIE]


def with_grader(project):
    project.commit({"evals/grade.py": GRADER})
    env = project.config["runner"]["env"]
    project.configure(grader={"command": [sys.executable, "-S", "evals/grade.py"], "env": env})
    project.world(ungraded=True)


@pytest.mark.slow
def test_a_hang_fails_its_task_alone_and_the_process_tree_ends(project):
    project.configure(
        runner={"timeout_seconds": 2}, policy={"gate": {"trials": 1, "noise_band": 0}}
    )

    [entry] = project.run(behave(solves=9, hangs=[5], orphans=[5]))

    assert (entry["verdict"], entry["score"]["candidate"]) == ("accepted", 0.8)
    assert survivors(project) == []


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux shows who holds a pipe")
def test_an_orphan_that_holds_the_pipe_is_ended_without_waiting_for_it(project):
    project.world(orphans=[9])

    assert project.run(behave(solves=9))[0]["verdict"] == "accepted"
    assert survivors(project) == []


@pytest.mark.parametrize("crashes", [[0], [2, 3]])
def test_a_crash_fails_its_task_and_spares_the_rest_of_the_batch(project, crashes):
    project.commit({"agent/behaviour.json": json.dumps({"solves": 10, "crashes": crashes})})

    status = project.json("run")

    assert status["score"]["start"] == 1 - len(crashes) / 10
    # The rest of a batch that crashed is booked too, since the runner may have started it.
    assert len(project.calls) < status["spent"]["rollouts"] <= 2 * len(project.calls)
    assert "the agent fell over" in project.briefs[0]["failures"][0]["feedback"]


def test_a_runner_that_crashes_on_everything_is_an_error_and_not_a_score(project):
    project.world(crashes="all")
    assert "the agent fell over" in project.evolve("run", status=3).stderr
    assert len(project.calls) < 10

    project.world()
    assert project.json("run")["score"]["start"] == 0.4


def test_a_runner_that_cannot_start_is_a_config_error(project):
    project.configure(runner={"command": "no-such-program --run"})

    assert "runner.command: could not be started" in project.evolve("run", status=2).stderr


def test_a_candidate_that_fails_its_smoke_test_is_not_measured(project):
    [entry] = project.run(behave(crashes="all"))

    assert (entry["verdict"], entry["score"]) == ("invalid", None)
    assert "smoke test" in entry["reason"]
    assert entry["cost"]["rollouts"] <= 3


def test_errors_are_retried(project):
    project.world(errors_until_call=25)

    status = project.json("run")

    assert (status["score"]["start"], status["spent"]["rollouts"]) == (0.4, 20)


@pytest.mark.slow
@pytest.mark.parametrize("trouble", ["errors", "crashes"])
def test_an_outage_in_mid_run_draws_no_verdict_and_the_next_run_resumes(project, trouble):
    outage = f"echo '{json.dumps({trouble: 'all'})}' > '{project.outside}/world.json'"
    project.will_propose(behave(solves=7) | {"shell": outage})

    project.evolve("run", status=3)
    assert [(entry["verdict"], entry["score"]) for entry in project.log()] == [("pending", None)]

    project.world()
    [entry] = project.run()
    assert (entry["verdict"], entry["score"]["candidate"]) == ("accepted", 0.7)
    assert len(project.briefs) == 1


@pytest.mark.slow
def test_a_total_outage_backs_off_and_stores_no_zero(project):
    project.world(errors="all", error="provider returned 429")

    assert "provider returned 429" in project.evolve("run", status=3).stderr
    assert 20 < len(project.calls) < 60
    assert project.json("status")["spent"]["rollouts"] == 0

    project.world()
    assert project.json("run")["score"]["start"] == 0.4


@pytest.mark.slow
def test_a_candidate_cannot_win_by_shrinking_its_denominator(project):
    project.configure(policy={"candidates": 2})
    failing = list(range(4, 10))

    few, many = project.run(behave(solves=4, errors=failing[:1]), behave(solves=4, errors=failing))

    assert (few["verdict"], few["score"]["candidate"]) == ("rejected", 0.4)
    assert "missing trials count as 0" in few["reason"]
    assert (many["verdict"], many["score"]) == ("invalid", None)


@pytest.mark.parametrize(
    ("line", "named"),
    [
        *(
            (f'{{"id": "task-0", "trial": TRIAL, "score": {score}}}', f"`score` is {score}")
            for score in ("NaN", "null", '"high"', "87", "-1")
        ),
        ('{"id": "task-99", "trial": TRIAL, "score": 1}', "id 'task-99'"),
        ('{"id": "task-0", "trial": TRIAL, "sco', "not whole JSON"),
    ],
)
def test_a_bad_result_is_named_and_never_stored(project, line, named):
    project.world(raw={"task-0": line})
    done = project.evolve("run", "--json")
    assert named in done.stderr
    assert json.loads(done.stdout)["score"]["start"] == 0.3

    project.world()
    assert project.json("run", "--rounds", "1")["score"]["incumbent"] == 0.4


def test_of_two_answers_the_first_stands(project):
    line = '{"id": "task-9", "trial": TRIAL, "score": %d}'
    project.world(raw={"task-9": f"{line % 0}\n{line % 1}"})

    done = project.evolve("run", "--json")

    assert "twice" in done.stderr
    assert json.loads(done.stdout)["score"]["start"] == 0.4


def test_tasks_that_share_an_id_share_no_result(project):
    heldout = [task | {"n": 99, "question": "Other."} for task in make_tasks("task", 10)]
    project.commit({"evals/heldout.jsonl": json_lines(heldout)})
    project.run()

    assert project.json("test", "main")["score"]["base"] == 0


def test_jobs_split_the_work_and_children_get_only_listed_variables(project, monkeypatch):
    for name in ("DEPLOY_TOKEN", "LISTED_ONE", "GITHUB_OUTPUT"):
        monkeypatch.setenv(name, "x")
    project.commit({"run.sh": f"echo >> \"$OUTSIDE/starts\"; exec '{sys.executable}' evals/run.py"})
    env = [*project.config["runner"]["env"], "LISTED_*"]
    project.configure(runner={"jobs": 4, "command": "sh run.sh", "env": env})

    project.run()

    assert 4 <= (project.outside / "starts").read_text().count("\n") <= 10
    names = set(project.calls[0]["env"])
    assert {"PATH", "LISTED_ONE"} <= names
    assert not names & {"DEPLOY_TOKEN", "GITHUB_OUTPUT", "ANTHROPIC_API_KEY"}
    assert len({call["seed"] for call in project.calls}) == 20


def test_with_a_grader_the_runner_sees_no_private_field(project):
    with_grader(project)

    [entry] = project.run(behave(solves=7))

    assert (entry["score"]["base"], entry["score"]["candidate"]) == (0.4, 0.7)
    assert entry["cost"]["usd"] == 0.2
    assert not any("answer" in call["task"] for call in project.calls)


def test_a_grader_outage_loses_no_rollout_and_a_new_grader_reuses_no_score(project):
    with_grader(project)
    (project.outside / "grader-down").touch()
    assert "no judge" in project.evolve("run", status=3).stderr

    (project.outside / "grader-down").unlink()
    assert project.json("run")["score"]["start"] == 0.4
    assert len(project.calls) == 20

    project.commit({"evals/grade.py": GRADER.replace('"score": right', '"score": 1')})
    assert project.json("run", "--rounds", "1")["score"]["incumbent"] == 1


def test_traces_stay_out_of_the_journal_and_keys_out_of_everything(project):
    key = "sk-ant-" + "a1b2" * 8
    project.world(trace=f"a long story with {key}")

    project.run()

    assert project.briefs[0]["failures"][0]["trace"] == "a long story with [secret]"
    assert "a long story" not in project.reachable_text("refs/evolve/journal")
    assert key not in project.reachable_text()
