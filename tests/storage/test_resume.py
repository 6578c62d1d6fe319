"""Git is the only store, and a run carries on from wherever it stopped."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.project import allow_writing, behave, json_lines, make_tasks, wait_until


def test_running_again_pays_for_nothing(project):
    project.run(behave(solves=7))
    before = (project.calls, project.briefs, project.git("for-each-ref"))

    project.evolve("run")

    assert (project.calls, project.briefs, project.git("for-each-ref")) == before


@pytest.mark.slow
@pytest.mark.parametrize("at_call", [7, 31], ids=["baseline", "candidate"])
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_run_resumes_at_the_single_rollout(project, at_call, ending):
    project.will_propose(behave(solves=7))
    process = project.stalled_run(at_call)
    if ending == signal.SIGKILL:
        wait_until(lambda: project.json("status")["spent"]["rollouts"] == at_call - 1)
    process.send_signal(ending)
    _, errors = process.communicate(timeout=30)
    if ending == signal.SIGKILL:
        os.kill(int((project.outside / "stalled").read_text()), signal.SIGKILL)
    else:
        assert process.returncode == 130
        assert "`git evolve run` resumes" in errors
        assert len(project.git("worktree", "list").splitlines()) == 1
    project.world()

    [entry] = project.run()

    assert entry["verdict"] == "accepted"
    assert (len(project.calls), project.repeats) == (41, 1)  # the one that was cut off
    assert len(project.briefs) == 1
    assert project.json("status")["spent"]["rollouts"] == 40
    assert len(project.git("worktree", "list").splitlines()) == 1


@pytest.mark.slow
def test_a_write_ahead_file_that_was_already_committed_or_is_torn_adds_nothing(project):
    process = project.stalled_run(7)
    wait_until(lambda: project.json("status")["spent"]["rollouts"] == 6)
    file = project.root / ".git/evolve/runs/main/write-ahead.jsonl"
    saved = file.read_bytes()
    process.terminate()
    process.communicate()
    file.write_bytes(saved + b'{"at": 17')
    project.world()

    assert project.json("run")["spent"]["rollouts"] == 20


def test_a_fresh_clone_resumes_and_explains_rejected_commits(project):
    project.configure(policy={"candidates": 2})
    rejected, accepted = project.run(behave(solves=1), behave(solves=6), behave(solves=9))
    clone = project.clone("clone", "--single-branch")
    clone.git("fetch", "--quiet", "origin", "refs/evolve/*:refs/evolve/*")

    entries = clone.run(flags=["--rounds", "1"])

    assert [entry["verdict"] for entry in entries] == ["rejected", "accepted", "accepted"]
    assert project.repeats == 0
    assert clone.git("rev-parse", "evolve/main^") == accepted["commit"]
    assert clone.note(rejected["commit"])["verdict"] == "rejected"
    assert project.briefs[2]["failures"][0]["feedback"] == "expected [private]"


def test_a_clone_without_the_journal_is_told_to_fetch_it(project, tmp_path):
    project.run(behave(solves=6))
    project.git("clone", "--quiet", ".", str(tmp_path / "clone"))
    project.root = tmp_path / "clone"

    assert "git evolve sync" in project.evolve("run", status=2).stderr


@pytest.mark.slow
def test_the_branch_and_notes_are_derived_again_after_loss(project):
    project.configure(policy={"candidates": 2})
    rejected, accepted = project.run(behave(solves=1), behave(solves=6))
    project.git("branch", "-D", rejected["branch"], accepted["branch"], "evolve/main")
    project.git("notes", "--ref=evolve", "add", "-f", "-m", "scribble", accepted["commit"])
    project.git("notes", "--ref=evolve", "add", "-m", "mine", "main")
    project.git("reflog", "expire", "--expire=now", "--all")
    project.git("gc", "--quiet", "--prune=now")
    (project.root / ".git/refs/notes").mkdir(exist_ok=True)
    (project.root / ".git/refs/notes/evolve.lock").touch()

    project.evolve("run")

    assert project.incumbent() == accepted["commit"]
    assert project.note(accepted["commit"])["verdict"] == "accepted"
    assert project.note("main") == "mine"
    assert project.git("show", f"{rejected['commit']}:agent/behaviour.json") == '{"solves": 1}'
    project.git("fsck", "--strict")


@pytest.mark.slow
def test_an_evolution_branch_that_someone_moved_is_never_overwritten(project):
    project.run(behave(solves=6))
    project.git("switch", "--quiet", "evolve/main")
    assert "is checked out in" in project.evolve("run", status=2).stderr
    theirs = project.commit({"agent/system.md": "Mine.\n"})
    project.git("switch", "--quiet", "main")

    assert "git branch -m" in project.evolve("run", "--rounds", "1", status=2).stderr
    assert project.incumbent() == theirs


def test_a_branch_moved_during_the_round_loses_neither_side(project):
    project.branch("theirs", {"notes.txt": "x"})
    moves = f"git -C '{project.root}' branch -f evolve/main theirs"
    allow_writing(project.root)
    project.will_propose(behave(solves=6) | {"shell": moves})

    project.evolve("run", status=2)
    assert project.incumbent() == project.git("rev-parse", "theirs")
    project.git("branch", "-m", "evolve/main", "saved")

    [entry] = project.run()
    assert project.incumbent() == entry["commit"]
    assert project.repeats == 0


def test_one_run_has_one_writer(project):
    process = project.stalled_run(1)
    try:
        assert "in use by another git-evolve" in project.evolve("run", status=2).stderr
    finally:
        process.terminate()
        process.communicate()


@pytest.mark.slow
@pytest.mark.usefixtures("own_process")
def test_runs_side_by_side_keep_every_record_and_note(project):
    project.will_propose(*[behave(solves=6)] * 4)
    names = ["a", "b", "c", "d"]

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda name: project.evolve("run", "--name", name), names))

    assert sorted(entry["run"] for entry in project.log()) == names
    assert [project.note(f"evolve/{name}")["verdict"] for name in names] == ["accepted"] * 4


@pytest.mark.parametrize(
    ("change", "rerun"),
    [
        ({"README.md": "unrelated"}, 0),
        ({"evals/evolve.jsonl": json_lines([*make_tasks("task", 9), {"id": "task-9", "n": 0}])}, 2),
        ({"evals/shared/helper.py": "changed"}, 20),
        ("script", 20),
        ("jobs", 0),
        ("env", 20),
    ],
)
def test_stored_trials_stop_applying_when_what_they_measured_changes(project, change, rerun):
    project.commit({"evals/shared/helper.py": ""})
    project.configure(runner={"depends": ["evals/shared/"]})
    project.run()
    if change == "script":
        project.commit({"evals/run.py": (project.root / "evals/run.py").read_text() + "# v2\n"})
    elif change == "jobs":
        project.configure(runner={"jobs": 3})
    elif change == "env":
        project.configure(runner={"env": [*project.config["runner"]["env"], "MODEL=large"]})
    else:
        project.commit(change)

    project.evolve("run", "--rounds", "1")

    assert len(project.calls) == 20 + rerun


def test_a_resumed_run_measures_with_the_new_base_and_its_own_harness(project):
    project.run(behave(solves=6), behave(solves=8))
    script = (project.root / "evals/run.py").read_text()
    project.commit({"evals/run.py": script.replace('< agent["solves"]', '< agent["solves"] - 5')})

    entries = project.run(flags=["--rounds", "1"])

    assert entries[1]["verdict"] == "accepted"  # the floor of the old suite no longer applies
    assert (entries[1]["score"]["base"], entries[1]["score"]["candidate"]) == (0.1, 0.3)


def test_a_journal_of_another_format_is_refused_by_name(project):
    project.run()
    project.git("switch", "--quiet", "--detach", "refs/evolve/journal")
    project.git("update-ref", "refs/evolve/journal", project.commit({"version": "2\n"}))
    project.git("switch", "--quiet", "main")

    assert "has format 2" in project.evolve("status", status=2).stderr
