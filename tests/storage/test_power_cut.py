"""What is forced to disk, and in which order, as the system calls of a real run show it."""

import re
import shutil
import subprocess

import pytest

from support.needs import need
from support.project import PROGRAM, behave, wait_until

pytestmark = pytest.mark.slow

WRITE_AHEAD = ".git/evolve/runs/main/write-ahead.jsonl"


def traced_run(project):
    """The calls on files of the repository that succeeded, each as its name and its paths."""
    need(shutil.which("strace"), "needs strace")
    log, calls = project.outside / "strace.log", "/^(fsync|(rename|link|unlink)(at2?)?)$"
    command = [
        "strace",
        "-fyz",
        "--seccomp-bpf",
        "-e",
        f"trace={calls}",
        "-o",
        log,
        *PROGRAM,
        "run",
    ]
    subprocess.run(command, cwd=project.root, check=True, capture_output=True)
    named = re.findall(r"(?m)^\d+ +(fsync|rename|link|unlink)\w*\((.*)", log.read_text())
    return [(name, *re.findall(r'(\.git/[^">]*)', rest)) for name, rest in named if ".git/" in rest]


def test_objects_reach_the_disk_before_refs_and_refs_before_results_are_deleted(project):
    project.world(seconds=0.01)
    project.will_propose(behave(solves=7))

    calls = traced_run(project)

    forced, unsaved_folders, seen = set(), set(), set()
    for name, path, *target in calls:
        if name == "fsync":
            forced.add(path)
            unsaved_folders.discard(path)
        elif name == "unlink" and path == WRITE_AHEAD:
            assert not unsaved_folders
        elif target and re.match(r"\.git/(objects/\w\w|refs/evolve[\w-]*|refs/notes)/", target[0]):
            assert path in forced, f"{target[0]} got its name before its content was on disk"
            forced.discard(path)
            seen.add(kind := target[0].split("/")[1])
            assert kind == "objects" or not unsaved_folders
            if "/tmp_obj_" not in path:  # git itself forces no folder
                unsaved_folders.add(target[0].rpartition("/")[0])
    assert seen == {"objects", "refs"}
    assert {WRITE_AHEAD, ".git/evolve/runs/main"} <= forced


def test_a_run_resumes_from_a_file_whose_end_did_not_reach_the_disk(project):
    project.evolve("run", "--rounds", "0")  # so that the file holds nothing but payments
    project.will_propose(behave(solves=7))
    running = project.stalled_run(8)
    file = project.root / WRITE_AHEAD
    wait_until(lambda: file.exists() and file.read_bytes().count(b"\n") == 7)
    running.kill()
    running.communicate()
    (project.outside / "released").touch()
    *saved, torn, last = file.read_bytes().splitlines(keepends=True)
    file.write_bytes(b"".join([*saved, bytes(40) + torn[40:], last]))

    assert project.json("status")["spent"]["rollouts"] == len(saved)
    assert project.run()[0]["verdict"] == "accepted"
