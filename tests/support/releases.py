"""Seeded runs that a release and today's code can both play, and the repositories that they left.

`promises/record.py` writes what a release did into `promises/<commit>/`. Those files are never
made again, since every later version must open these very bytes.
"""

import hashlib
import json
import os
import random
import shutil
from pathlib import Path

from support.project import PROMPT, ROOT, edit, json_lines, make_tasks, request_of

RELEASES = sorted(path.parent for path in ROOT.glob("tests/promises/*/decisions.json"))
_SYMPTOMS = ["The tool timed out", "Skipped the second page", "Forgot the time zone"]
_GROUPS = [range(8, 16), range(16, 21), range(21, 24)]
_DECISION = ("candidate", "verdict", "reason", "score", "cost", "parent", "patterns", "origin")


def _set_outside(project, monkeypatch):
    """Its value is the same in every test, since another would make stored trials stale."""
    monkeypatch.setenv("OUTSIDE", "../../../outside")  # from a checkout under TMPDIR
    from_a_draft = Path(os.environ["TMPDIR"], "outside")  # which lies one folder deeper
    from_a_draft.unlink(missing_ok=True)
    from_a_draft.symlink_to(project.outside)


def set_up(project, monkeypatch, policy, noise=0.08):
    """Eight of 24 tasks pass, and the rest fail in three ways. It names no path of this machine."""
    _set_outside(project, monkeypatch)
    for role in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{role}_DATE", "2026-12-01T12:00:00Z")
    tasks = [task | {"category": f"kind-{task['n'] % 3}"} for task in make_tasks("task", 24)]
    for symptom, group in zip(_SYMPTOMS, _GROUPS, strict=True):
        for number in group:
            tasks[number]["symptom"] = symptom
    dev = [task | {"n": 3 * task["n"]} for task in make_tasks("dev", 8)]
    shutil.rmtree(project.root / ".git")
    project.git("init", "--quiet", "--initial-branch=main")
    project.write(
        {
            "evals/evolve.jsonl": json_lines(tasks),
            "evals/dev.jsonl": json_lines(dev),
            "agent/behaviour.json": json.dumps({"solves": 8, "noise": noise, "usd": 0.25}),
        }
    )
    project.configure(
        runner={"command": "python3 -S evals/run.py", "env": ["OUTSIDE"]},
        proposer={"command": "python3 -S tools/propose.py", "env": ["OUTSIDE"]},
        policy=policy,
        budget={"rollouts": 900},
    )


def patch(name, fixes=(), breaks=(), component="prompt", **more):
    """It has a file of its own, and adds a line to the prompt."""
    behaviour = {f"fixes {name}": list(fixes), f"breaks {name}": list(breaks), **more}
    path = f"agent/{'memory-' if component == 'memory' else ''}{name}.json"
    step = edit({path: json.dumps(behaviour)}, f"Patch {name} helps.", component)
    step["edits"][0]["files"].append("agent/system.md")
    return step | {"shell": f"echo 'Follow the rule called {name}.' >> agent/system.md"}


def seeded_steps(seed, count=24):
    """Edits that fix, harm, do nothing, cost or save tokens, or leak an answer."""
    chance, steps = random.Random(seed), []
    for number in range(count):
        group = chance.choice(_GROUPS)
        kinds = [
            {"fixes": group},
            {"fixes": [n for each in _GROUPS for n in each if chance.random() < 0.5]},
            {"fixes": group, "breaks": chance.sample(range(8), 4)},
            {"fixes": group, "tokens": chance.choice([115, 170])},
            {"tokens": 70},
            {"component": "memory"},
            {},
        ]
        steps.append(patch(f"p{number:02}", **chance.choice(kinds)))
        if chance.random() < 0.1:
            steps[-1] = edit({"agent/system.md": f"{PROMPT}Answer task-answer-7014.\n"})
    return steps


def decisions(project):
    return [[entry.get(key) for key in _DECISION] for entry in project.log()]


def play_seeded(project, monkeypatch, policy, seed=0, noise=0.08):
    set_up(project, monkeypatch, policy, noise)
    project.will_propose(*seeded_steps(seed))
    project.evolve("run", "--seed", str(seed), "--rounds", "4" if "rrsi" in policy else "14")
    return decisions(project)


def readings(project):
    """What `log`, `show`, `blame` and `status` print, by their arguments."""
    log = project.log()
    commands = ["log", *(f"show {entry['commit']}" for entry in log if entry["commit"])]
    if any(entry["run"] for entry in log):
        commands += ["status", "blame evolve/main agent/system.md"]
    commands += [f"blame {e['commit']} agent/system.md" for e in log if not e["run"]]
    return {command: project.lines(*command.split()) for command in commands}


def paid(calls):
    return [hashlib.sha256(request_of(call).encode()).hexdigest()[:8] for call in calls]


def open_bundle(project, bundle):
    """In place of the project's own repository."""
    shutil.rmtree(project.root)
    project.root.mkdir()
    project.git("init", "--quiet", "--initial-branch=main")
    project.git("fetch", "--quiet", "--update-head-ok", str(bundle), "refs/*:refs/*")
    project.git("reset", "--quiet", "--hard")
    return project


def open_stored(project, monkeypatch, bundle):
    """Returns what the release recorded beside the bundle."""
    stored = json.loads(bundle.with_suffix(".json").read_text())
    _set_outside(project, monkeypatch)
    open_bundle(project, bundle).write(stored["uncommitted"])
    project.will_propose(*stored["steps"])
    return stored
