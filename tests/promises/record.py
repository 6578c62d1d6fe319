"""Records what a release offers, stores and decides. `make record-release COMMIT=...` runs it."""

import json
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).parents[1]))

from support import interface, releases
from support.finished import BUNDLE
from support.isolation import isolate
from support.project import PROMPT, Project, wait_until
from support.releases import patch

STEPS = [
    patch("a", range(8, 16)),
    patch("dud"),
    patch("b", range(16, 21)),
    patch("bad", breaks=range(8)),
    patch("c", range(21, 24)),
    patch("idle"),
]


@contextmanager
def scratch_project():
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as monkeypatch:
        isolate(monkeypatch, Path(folder))
        yield Project(Path(folder)), monkeypatch


def kill(project, after_calls, *command):
    """With SIGKILL, so that results wait in the write-ahead file. Returns the finished calls."""
    project.world(stall_at_call=len(project.calls) + after_calls)
    process = project.start(*command)
    wait_until((project.outside / "stalled").exists)
    calls = project.calls[:-1]
    process.kill()
    process.communicate()
    (project.outside / "released").touch()
    project.world()
    return calls


def default(project):
    project.evolve("run", "--rounds", "2")
    return kill(project, 28, "run", "--rounds", "3"), [["run", "--rounds", "3"]]


def rrsi(project):
    project.evolve("run", "--rounds", "1")
    project.evolve("test")
    return kill(project, 70, "run", "--rounds", "1"), [["test"], ["run", "--rounds", "2"]]


def activesaddler(project):
    project.configure(runner={"timeout_seconds": 1800})
    project.evolve("run", "--rounds", "3")
    return kill(project, 8, "run", "--rounds", "4"), [["run", "--rounds", "4"]]


def review(project):
    commands = []
    for name, solves in (("done", 20), ("begun", 22)):
        behaviour = json.dumps({"solves": solves, "noise": 0.08, "usd": 0.25})
        files = {"agent/behaviour.json": behaviour, "agent/system.md": f"{PROMPT}Be {name}.\n"}
        project.branch(name, files)
        commands.append(["review", name, "--base", "main"])
    project.evolve(*commands[0])
    return kill(project, 13, *commands[1]), commands


def held(project):
    project.configure(sensitive=["agent/a.json"])
    project.evolve("run", "--rounds", "1")
    return project.calls, [["approve", "1"], ["run", "--rounds", "1"]]


def record_repository(folder, play, policy):
    with scratch_project() as (project, monkeypatch):
        releases.set_up(project, monkeypatch, policy)
        project.will_propose(*STEPS)
        calls, commands = play(project)
        waiting = project.root.glob(".git/evolve/*/*/write-ahead.jsonl")
        stored = {
            "uncommitted": {str(p.relative_to(project.root)): p.read_text() for p in waiting},
            "steps": STEPS[len(project.briefs) :],
            "readings": releases.readings(project),
            "paid": " ".join(releases.paid(calls)),
            "goes_on_with": commands,
        }
        bundle = folder / f"{play.__name__}.bundle"
        project.git("bundle", "create", "--quiet", str(bundle), "--glob=refs/*")
    write(bundle.with_suffix(".json"), stored)
    with scratch_project() as (project, monkeypatch):
        releases.open_stored(project, monkeypatch, bundle)
        for command in commands:
            project.evolve(*command)
        write(bundle.with_suffix(".json"), stored | {"then": releases.decisions(project)})


def record_decisions(folder, policies):
    found = {}
    for policy in policies:
        with scratch_project() as (project, monkeypatch):
            found[policy] = releases.play_seeded(project, monkeypatch, policy)
    write(folder / "decisions.json", found)


def record_interface(file):
    with scratch_project() as (project, _):
        schema = json.loads(project.evolve("schema").stdout)
    lines = {*interface.flags(), *interface.config_values(schema)}
    for command in interface.JSON_COMMANDS:
        with scratch_project() as (project, monkeypatch):
            monkeypatch.setenv("OUTSIDE", str(project.outside))
            lines |= interface.json_keys(releases.open_bundle(project, BUNDLE), command)
    lines |= set(file.read_text().splitlines() if file.exists() else ())
    file.write_text("".join(f"{line}\n" for line in sorted(lines)))


def write(file, data):
    """A line for each key keeps the file short."""
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in data.items())
    file.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    commit, source = sys.argv[1], Path(sys.argv[2])
    target = Path(__file__).with_name(commit).resolve()
    target.mkdir()
    for play in (default, rrsi, activesaddler):
        record_repository(target, play, play.__name__)
    record_repository(target, review, "default")
    record_repository(target, held, "rrsi")
    record_decisions(target, sorted(path.stem for path in source.glob("policies/*.yaml")))
    record_interface(target.with_name("interface.txt"))
