"""Runs that are killed at random moments until they end, and what must hold afterwards."""

import os
import re
import signal
import subprocess
import time
from collections import Counter

import psutil

from support.project import PROGRAM, Project, fixing, json_lines, make_tasks, request_of, wait_until


def small_run(folder, policy):
    """Few rollouts for each decision, so that kills often fall while git is being written."""
    project = Project(folder)
    project.program = PROGRAM
    project.write({"evals/evolve.jsonl": json_lines(make_tasks("task", 16))})
    project.write({"evals/dev.jsonl": json_lines(make_tasks("dev", 16)[2::3])})
    project.config["policy"] = {"extends": policy}
    if policy != "default":
        project.config["policy"] |= {"rounds": 4, "gate": {"trials": 1}}
    project.configure(runner={"batch_size": 1}, budget={"rollouts": 400, "proposals": 8})
    # A kill may take any of the proposer's steps with it, so each of the later ones fixes all.
    fixes = [range(4, 8), (), range(8, 12), *[range(4, 16)] * 40]
    project.will_propose(*(fixing(f"e{n}", tasks) for n, tasks in enumerate(fixes)))
    return project


def play_with_kills(project, random, most):
    """Returns how many kills fell. Raises if a promise is broken."""
    start = time.monotonic()
    project.evolve("log")
    starting, kills, cut_off = time.monotonic() - start, 0, Counter()
    while kills < most:
        process = psutil.Popen(
            [*PROGRAM, "run"],
            cwd=project.root,
            start_new_session=True,
            stderr=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
        )
        before = len(project.calls)
        try:
            # Nothing is written while Python starts, so few kills are spent on that.
            _, said = process.communicate(timeout=starting * random.uniform(0.9, 3))
            assert process.returncode == 0, said
            break
        except subprocess.TimeoutExpired:
            _kill(process, with_git=random.random() < 0.5)
        kills += 1
        cut_off.update(map(request_of, project.calls[before:][-1:]))
    project.evolve("run")
    _check(project, cut_off)
    return kills


def _kill(process, with_git):
    """The bot alone, or with the git that it is running; then waits for its orphans."""
    process.suspend()
    # Until it has stopped, it may start a runner that the list below would lack.
    wait_until(lambda: process.status() in (psutil.STATUS_STOPPED, psutil.STATUS_ZOMBIE))
    children = process.children(recursive=True)
    (os.killpg if with_git else os.kill)(process.pid, signal.SIGKILL)
    process.communicate()
    deadline = time.monotonic() + 10
    while any(map(_is_alive, children)) and time.monotonic() < deadline:
        time.sleep(0.01)


def _is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def _check(project, cut_off):
    requests = Counter(map(request_of, project.calls))
    again = requests - Counter(set(requests)) - cut_off
    assert not again, f"a finished rollout was run again: {again}"
    spent = project.json("status")["spent"]["rollouts"]
    assert len(set(requests) - set(cut_off)) <= spent <= len(requests)
    entries = project.log()
    on_branch = re.findall(r"Evolve-Candidate: main/(\d+)", project.git("log", "evolve/main"))
    accepted = [str(entry["candidate"]) for entry in entries if entry["verdict"] == "accepted"]
    assert sorted(on_branch) == sorted(accepted)
    moves = project.git("reflog", "--format=%H", "evolve/main").split()
    history = project.git("rev-list", "evolve/main").split()
    assert moves == sorted(moves, key=history.index), "the branch moved other than forward"
    for entry in entries:
        assert project.note(entry["commit"])["verdict"] == entry["verdict"]
    project.git("fsck", "--strict", "--full")
    assert len(project.git("worktree", "list").splitlines()) == 1
    assert project.git("status", "--porcelain") == ""
