"""Kills, a full disk, and what people do to a repository while the bot works in it."""

import os
import random
import shutil
import subprocess
from pathlib import Path

import pytest

from support.kills import play_with_kills, small_run
from support.needs import need
from support.project import PROGRAM, behave, edit, wait_until


def release(project, process, status):
    project.world()
    (project.outside / "released").touch()
    _, said = process.communicate(timeout=60)
    assert process.returncode == status, said
    assert "Traceback" not in said
    return said


@pytest.mark.slow
@pytest.mark.parametrize("policy", ["default", "rrsi", "activesaddler"])
def test_a_run_survives_kills_at_random_moments(tmp_path, policy):
    project = small_run(tmp_path, policy)

    assert play_with_kills(project, random.Random(policy), most=5) > 0
    assert project.git("rev-list", "main..evolve/main")


@pytest.fixture
def small_disk(tmp_path):
    disk, as_root = tmp_path / "disk", [] if os.geteuid() == 0 else ["sudo", "-n"]
    disk.mkdir()
    command = [*as_root, "mount", "-t", "tmpfs", "-o", "size=8m,mode=777", "tmpfs", disk]
    can_try = not as_root or shutil.which("sudo")
    need(can_try and subprocess.run(command).returncode == 0, "needs to mount a small tmpfs")
    yield disk
    subprocess.run([*as_root, "umount", disk], check=True)


@pytest.mark.slow
def test_a_full_disk_at_any_step_is_named_and_the_run_resumes(project, small_disk):
    project.configure(runner={"batch_size": 1})
    project.will_propose(*[behave(solves=7)] * 20)
    project.root = Path(shutil.move(project.root, small_disk))
    ballast, failures = small_disk / "ballast", 0
    for pages in (0, 1, 2, 4, 6, 8, 10, 12, 16, 24, 32, 48, 64, 96, 128, 256, 1024):
        ballast.unlink(missing_ok=True)
        ballast.write_bytes(bytes(shutil.disk_usage(small_disk).free - 4096 * pages))
        done = subprocess.run([*PROGRAM, "run"], cwd=project.root, capture_output=True, text=True)
        if done.returncode == 0:
            break
        assert (done.returncode, "Traceback" in done.stderr) == (3, False), done.stderr
        assert "No space left" in done.stderr and "to resume" in done.stderr
        failures += 1
    ballast.unlink()

    [entry] = project.run()

    assert (entry["verdict"], project.incumbent()) == ("accepted", entry["commit"])
    assert project.repeats <= failures and failures > 5
    project.git("fsck", "--strict")


@pytest.mark.slow
def test_gc_and_deleted_branches_in_the_middle_of_a_measurement_lose_nothing(project):
    project.will_propose(behave(solves=7))
    process = project.stalled_run(31)
    [branch] = project.git("for-each-ref", "--format=%(refname)", "refs/heads/candidate").split()
    project.git("update-ref", "-d", branch)
    project.git("reflog", "expire", "--expire=now", "--all")
    project.git("gc", "--quiet", "--prune=now")

    release(project, process, 0)

    assert [entry["verdict"] for entry in project.log()] == ["accepted"]
    assert len(project.calls) == 40
    project.git("fsck", "--strict")


@pytest.mark.slow
def test_nothing_is_committed_while_a_gc_prunes_at_once(project):
    project.will_propose(behave(solves=7))
    process = project.stalled_run(31)
    # Git starts its steps through this folder, so the real gc pauses before it prunes.
    gate = project.outside / "gate"
    (project.outside / "git").write_text(
        f"#!/bin/sh\n[ $1 = prune ] && touch '{gate}'\n"
        f"while [ -e '{gate}' ]; do sleep 0.05; done\n"
        f"exec '{shutil.which('git')}' \"$@\"\n"
    )
    (project.outside / "git").chmod(0o755)
    command = ["git", f"--exec-path={project.outside}", "gc", "--quiet", "--prune=now"]
    with subprocess.Popen(command, cwd=project.root) as gc:
        try:
            wait_until(gate.exists)
            tip = project.git("rev-parse", "refs/evolve/journal")
            project.world()
            (project.outside / "released").touch()
            wait_until(lambda: len(project.calls) == 40)
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(1.5)
            assert project.git("rev-parse", "refs/evolve/journal") == tip
        finally:
            gate.unlink(missing_ok=True)

    release(project, process, 0)

    assert ([entry["verdict"] for entry in project.log()], gc.returncode) == (["accepted"], 0)
    project.git("fsck", "--strict")


@pytest.mark.slow
def test_a_deleted_worktree_scores_nothing_and_the_run_resumes(project):
    project.will_propose(behave(solves=7))
    process = project.stalled_run(31)
    wait_until(lambda: project.json("status")["spent"]["rollouts"] == 30)
    shutil.rmtree(Path(project.calls[-1]["cwd"]).parent)

    assert "was deleted while it was in use" in release(project, process, 3)

    [entry] = project.run()
    assert (entry["verdict"], entry["score"]["candidate"]) == ("accepted", 0.7)
    assert len(project.git("worktree", "list").splitlines()) == 1
    assert project.git("status", "--porcelain") == ""


def test_a_rewound_evolution_branch_is_put_back_without_a_rollout(project):
    [entry] = project.run(behave(solves=7))
    project.git("branch", "--force", "evolve/main", "main")

    project.evolve("run")

    assert (project.incumbent(), len(project.calls)) == (entry["commit"], 40)


def test_a_candidate_never_meets_what_another_left_in_a_worktree(project):
    script = (project.root / "evals/run.py").read_text()
    litter = 'from pathlib import Path\nPath("agent/zz.json").write_text(\'{"solves": 10}\')\n'
    litter += 'Path("evals/run.py").write_text("raise SystemExit(1)")\n'
    project.write({"evals/run.py": script + litter, ".gitignore": "zz.json\n"})
    project.configure(policy={"candidates": 3, "gate": {"trials": 1}}, runner={"batch_size": 10})
    project.configure(policy={"critic": {"smoke_tasks": 0}, "gate": {"trials": 1, "noise_band": 0}})
    steps = (behave(solves=5), edit({"agent/new.json": '{"solves": 6}'}), behave(solves=2))

    entries = project.run(*steps)

    assert [entry["score"]["candidate"] for entry in entries] == [0.5, 0.6, 0.2]
    assert len({call["cwd"] for call in project.calls}) == 4


def test_the_cached_state_follows_the_journal_forwards_and_backwards(finished):
    journal, snapshot = "refs/evolve/journal", finished.root / ".git/evolve/runs/main/snapshot"
    whole, tip = finished.json("status"), finished.git("rev-parse", journal)
    assert snapshot.exists()
    assert finished.json("status") == whole
    second = finished.git("rev-list", "--grep=^main: round_closed", journal).split()[-2]

    finished.git("update-ref", journal, second)
    assert finished.json("status")["rounds"] == 2
    finished.git("update-ref", journal, tip)
    assert finished.json("status") == whole
    snapshot.write_bytes(snapshot.read_bytes()[:200])
    assert finished.json("status") == whole
