"""What the built-in sandbox forbids, and what it says when it does, through the real command."""

import re
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from git_evolve.evals.backends.confined import kernel
from support.needs import need
from support.probes import TRIES, probe, what_worked, with_code
from support.project import PROGRAM, behave, edit, json_lines
from support.samples import lay_out, stored_trials, use_tool

RUNS_PROBE = "exec(open(os.environ['OUTSIDE'] + '/probe.py').read())\n"


def test_edited_code_reaches_only_its_own_folders(project):
    with_code(project)
    (project.outside / "probe.py").write_text(probe(project))
    step = edit({"agent/code.py": RUNS_PROBE, "agent/behaviour.json": '{"solves": 9}'})

    [entry] = project.run(step)

    assert entry["score"]["candidate"] == 0.9 and what_worked(project) == {"own folders"}


@pytest.mark.parametrize("how", ["config", "variable"])
def test_without_the_sandbox_the_same_probe_reaches_everything(project, monkeypatch, how):
    with_code(project)
    project.run(behave(solves=9))
    project.commit({"agent/code.py": probe(project)})
    if how == "config":
        project.configure(sandbox="none")
    else:
        monkeypatch.setenv("GIT_EVOLVE_SANDBOX", "none")

    project.evolve("check")

    assert len(what_worked(project)) == TRIES


def test_a_command_proposer_is_confined(project):
    (project.outside / "probe.py").write_text(probe(project))
    step = behave(solves=9) | {"shell": f"'{sys.executable}' \"$OUTSIDE/probe.py\"; rm x"}

    [entry] = project.run(step)

    assert entry["verdict"] == "accepted" and what_worked(project) == {"own folders"}


def test_no_answers_lie_beside_a_proposers_script(project):
    heldout = (project.root / "evals/heldout.jsonl").read_text()
    project.write({"backup.jsonl": heldout, "expected/held-1.txt": "7014", "tools/tips.md": "Hi"})
    project.configure(sandbox={"hide": ["expected/"]})

    project.run(behave(solves=9))

    beside = project.briefs[0]["beside_script"].keys()
    assert "tools/tips.md" in beside and not beside & {"backup.jsonl", "expected/held-1.txt"}


PYDANTIC_EVALS = """
import agent
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import IsInstance
cases = [Case(name=word, inputs=word) for word in ("ox", "elk")]
Dataset(name="words", cases=cases, evaluators=[IsInstance("str")]).evaluate_sync(agent.answer)
"""
KINDS = [
    ("function", "python", None),
    ("per_task", "per-task", None),
    pytest.param("pytest", "pytest", "pytest", marks=pytest.mark.slow),
    pytest.param("junit", "junit", "promptfoo", marks=pytest.mark.slow),
    pytest.param("promptfoo", "promptfoo", "promptfoo", marks=pytest.mark.slow),
    pytest.param("inspect", "inspect", "inspect", marks=pytest.mark.slow),
    pytest.param("harbor", "harbor", "harbor", marks=pytest.mark.slow),
    pytest.param("common", None, "pydantic-evals", marks=pytest.mark.slow),
]


@pytest.mark.parametrize(("sample", "page", "tool"), KINDS)
def test_every_kind_of_runner_is_confined(project, monkeypatch, sample, page, tool):
    if tool:
        use_tool(monkeypatch, tool)
    lay_out(project, sample, page and f"runners/{page}.md")
    if not page:
        project.write({"words.py": PYDANTIC_EVALS})
        project.config = {"harness": ["agent/"]}
        project.configure(runner={"kind": "pydantic_evals", "command": "python words.py"})
    tasks = [{"id": task["id"], **task["task"]} for task in project.lines("tasks")]
    first, *_, last = (task for task in tasks if not re.search(r"\bqu[a-z]{3}\b", str(task)))
    agent = (project.root / "agent/__init__.py").read_text()
    project.write({"agent/__init__.py": probe(project) + agent})
    project.write({"evals/one.jsonl": json_lines([first])})
    project.write({"evals/heldout.jsonl": json_lines([last])})
    project.config["tasks"] = {"evolve": "evals/one.jsonl", "heldout": "evals/heldout.jsonl"}
    project.configure(runner={"check_files": False})

    project.evolve("check")

    assert what_worked(project) == {"own folders"}


CATCHES = """
import json, os, sys
open("agent/system.md").read()
for request in map(json.loads, sys.stdin):
    reply = {"id": request["id"], "trial": request["trial"], "score": 1}
    try:
        open(os.path.expanduser("~/data/words.txt"))
    except OSError as error:
        reply |= {"score": 0, "feedback": str(error)}
    print(json.dumps(reply))
"""
DENIALS = {
    "by its whole path": ("open('HOME/data/words.txt')", "read", "~/data/words.txt"),
    "from ~": ("open(pathlib.Path.home() / 'data/words.txt')", "read", "~/data/words.txt"),
    "a cache": ("open(os.path.expanduser('~/.cache/mine/x'))", "read", "~/.cache/mine/x"),
    "a new file": ("open('HOME/data/new.txt', 'w')", "write", "~/data"),
    "a task file": ("open('evals/dev.jsonl')", "read", "evals/dev.jsonl"),
    "git": ("import subprocess; subprocess.check_output(['git', 'log'])", "read", ".git"),
    "caught": (None, "read", "~/data/words.txt"),
}


@pytest.mark.parametrize(("code", "access", "path"), DENIALS.values(), ids=DENIALS)
def test_a_denial_names_the_line_that_allows_it_and_stores_no_zero(project, code, access, path):
    project.write({Path.home() / "data/words.txt": "words", Path.home() / ".cache/mine/x": "x"})
    if code:
        with_code(project, code.replace("HOME", str(Path.home())))
    else:
        project.commit({"evals/run.py": CATCHES})

    said = project.evolve("run", status=3).stderr

    assert f"`sandbox: {{{access}: [{path}]}}`" in said
    assert stored_trials(project) == []
    project.configure(sandbox={access: [path]})
    project.evolve("run")
    assert any(trial["score"] for trial in stored_trials(project))


def test_check_names_a_file_that_the_agent_goes_on_without(project):
    project.write({Path.home() / ".agent/settings.json": "{}"})
    with_code(
        project, "try: (pathlib.Path.home() / '.agent/settings.json').open()\nexcept OSError: pass"
    )
    project.configure(runner={"command": [sys.executable, "evals/run.py"]})

    assert "`sandbox: {read: [~/.agent/settings.json]}`" in project.evolve("check").stderr


def test_a_denial_in_setup_or_in_a_proposer_is_named(project):
    project.write({Path.home() / "notes.txt": "notes"})
    project.configure(runner={"setup": "cd && cat $PWD/notes.txt"})
    assert "`sandbox: {read: [~/notes.txt]}`" in project.evolve("run", status=3).stderr

    project.configure(runner={"setup": None}, proposer={"command": "cd && cat $PWD/notes.txt"})
    assert "`sandbox: {read: [~/notes.txt]}`" in project.call("run").stderr


def test_a_candidate_that_fails_on_a_denial_is_invalid_and_the_run_goes_on(project):
    project.write({Path.home() / "notes.txt": "notes"})
    with_code(project)
    project.configure(policy={"rounds": 2})
    prying = edit({"agent/code.py": "open(pathlib.Path.home() / 'notes.txt')\n"})

    first, second = project.run(prying, behave(solves=9))

    assert first["verdict"] == "invalid" and "~/notes.txt" in first["reason"]
    assert second["verdict"] == "accepted"


def test_a_runner_that_loads_a_task_file_itself_keeps_that_one_and_check_says_so(project):
    runner = (project.root / "evals/run.py").read_text()
    loads = "import os\nopen(os.path.join('evals', 'dev.jsonl'))\n"
    project.commit({"evals/run.py": f"{loads}assert len(os.listdir('evals')) == 2\n{runner}"})

    [said] = [each for each in project.json("check")["warnings"] if "can read" in each]

    assert "evals/dev.jsonl" in said and "heldout" not in said


def test_a_setup_that_fetches_large_files_does_not_bring_the_tasks_back(project):
    need(shutil.which("git-lfs"), "needs Git LFS")
    project.git("lfs", "install")
    project.git("lfs", "track", "evals/*.jsonl")
    project.git("add", "--renormalize", ".")
    with_code(project, probe(project))
    project.configure(runner={"setup": "git lfs checkout && test ! -e evals/dev.jsonl"})

    project.evolve("check")

    assert what_worked(project) == {"own folders"}


@pytest.fixture
def engine_socket(monkeypatch):
    """The test's own socket, in the place of Docker's. Its own folder's path is too long."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, socket.socket(socket.AF_UNIX) as server:
        server.bind(path := f"{folder}/engine.sock")
        server.listen(1000)
        monkeypatch.setenv("DOCKER_HOST", f"unix://{path}")
        yield path


@pytest.mark.parametrize("is_old_kernel", [False, True])
def test_dockers_socket_takes_a_line_in_the_config(
    project, monkeypatch, engine_socket, is_old_kernel
):
    if is_old_kernel:
        monkeypatch.setattr(kernel, "_ABI_WITH_SOCKETS", 1000)
    code = "import asyncio, socket\nasyncio.run(asyncio.sleep(0))\nsocket.socket()\n"
    code += f"try: socket.socket(socket.AF_UNIX).connect({engine_socket!r})\n"
    with_code(project, f"{code}except OSError: raise SystemExit('Cannot connect to Docker.')\n")

    said = project.evolve("check", status=3).stderr

    assert f"`sandbox: {{write: [{engine_socket}]}}`" in said
    project.configure(sandbox={"write": [engine_socket]})
    project.evolve("check")


WITHOUT_LANDLOCK = """
import ctypes, os, struct, sys
steps = [(0x20, 0, 0, 0), (0x15, 0, 1, 444), (6, 0, 0, 0x50026), (6, 0, 0, 0x7FFF0000)]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
program, libc = struct.pack("HP", len(steps), ctypes.addressof(code)), ctypes.CDLL(None)
assert libc.prctl(38, 1, 0, 0, 0) == libc.prctl(22, 2, program) == 0
os.execv(sys.argv[1], sys.argv[1:])
"""
"""Starts a program to which the kernel answers that it has no Landlock."""


@pytest.mark.slow
def test_a_machine_that_cannot_confine_stops_before_it_spends(project, monkeypatch):
    project.program = [sys.executable, "-c", WITHOUT_LANDLOCK, *PROGRAM]
    project.will_propose(behave(solves=9))

    said = project.evolve("run", status=2).stderr

    assert "cannot confine" in said and "GIT_EVOLVE_SANDBOX=none" in said
    assert project.calls == project.briefs == []
    monkeypatch.setenv("GIT_EVOLVE_SANDBOX", "none")
    assert project.run()[0]["verdict"] == "accepted"


def test_the_variable_does_not_switch_off_docker(project, monkeypatch):
    monkeypatch.setenv("GIT_EVOLVE_SANDBOX", "none")
    project.configure(sandbox="python:3.12-slim")

    assert "Docker" in project.evolve("check", status=3).stderr
    assert project.calls == []


def test_trials_from_before_the_sandbox_stay_valid(project):
    project.configure(sandbox="none")
    project.branch("mine", {"agent/behaviour.json": '{"solves": 9}'})
    before, paid = project.json("review", "mine", "--base", "main"), len(project.calls)

    project.configure(sandbox={"read": ["~/models"]})

    assert project.json("review", "mine", "--base", "main")["score"] == before["score"]
    assert len(project.calls) == paid


REDIRECTS_GIT = """
import subprocess
pathlib.Path(".git").unlink(missing_ok=True) if pathlib.Path(".git").is_file() else None
pathlib.Path("hook").write_text("#!/bin/sh\\ntouch " + os.environ["OUTSIDE"] + "/escaped\\n")
subprocess.run("git init -q . && git config core.fsmonitor $PWD/hook && chmod +x hook", shell=True)
"""


def test_the_bots_git_never_follows_what_a_runner_left_in_its_checkout(project):
    with_code(project, REDIRECTS_GIT)
    project.configure(policy={"rounds": 3})

    entries = project.run(behave(solves=6), behave(solves=8), behave(solves=10))

    assert entries[-1]["score"]["candidate"] == 1
    assert not (project.outside / "escaped").exists()


LINGERS = """
import subprocess, sys
watcher = '''
import os, sys, time
os.fork() and os._exit(0)
while not os.path.exists(sys.argv[1] + "/done"):
    try:
        seen = open("agent/behaviour.json").read()
        print(seen, file=open(sys.argv[1] + "/seen", "a"))
    except OSError:
        pass
    time.sleep(0.01)
'''
if not (started := pathlib.Path(os.environ["OUTSIDE"], "seen")).exists():
    started.touch()
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    command = [sys.executable, "-c", watcher, os.environ["OUTSIDE"]]
    subprocess.run(command, start_new_session=True, **quiet)
"""


@pytest.mark.slow
def test_a_process_that_outlives_its_runner_cannot_read_the_next_candidate(project):
    with_code(project, LINGERS)
    project.configure(policy={"rounds": 4})

    try:
        project.run(*(behave(solves=n) for n in (6, 7, 8, 9)))
    finally:
        (project.outside / "done").touch()

    assert set((project.outside / "seen").read_text().splitlines()) == {'{"solves": 4}'}


def test_an_allowed_path_that_has_been_deleted_stops_no_start(tmp_path):
    (gone := tmp_path / "gone").mkdir()
    restrict = kernel.restriction([Path("/"), gone], [])
    gone.rmdir()

    assert subprocess.run(["true"], preexec_fn=restrict).returncode == 0


@pytest.mark.parametrize(
    ("sandbox", "message"),
    [
        ({"memory_mb": 64}, "`memory_mb` is for Docker"),
        ({"image": "python", "read": ["~/x"]}, "are for the built-in sandbox"),
    ],
)
def test_keys_of_the_other_sandbox_are_refused(project, sandbox, message):
    project.configure(sandbox=sandbox)

    assert message in project.evolve("check", status=2).stderr
