"""Scores given outputs through the real command, with an agent that repeats what it is handed."""

import sys

from support.project import json_lines

PARROT = "def answer(said):\n    return {'output': said}\n"
ONE_PASS = {"extends": "rrsi", "gate": {"trials": 1}}


def use_parrot(project, grader, name, text):
    project.write({"agent/parrot.py": PARROT, name: text})
    project.config = {"harness": ["agent/"], "tasks": {"evolve": name}, "policy": ONE_PASS}
    runner = {"function": "agent.parrot:answer", "command": sys.executable, "batch_size": 5000}
    project.configure(runner=runner, grader=grader)


def base_scores(project):
    """By task id, from a review of a change that does nothing."""
    project.branch("idle", {"agent/system.md": "Be brief.\n"})
    done = project.call("review", "idle", "--base", "main")
    assert done.returncode in (0, 1), done.stderr
    [evidence] = project.json("show", "idle")["evidence"]
    return {task["id"]: task["base"][0] for task in evidence["recomputed"]["tasks"]}


def misgraded(project, grader, cases):
    """Each case is an expected answer, an output, and the score that it deserves."""
    tasks = [{"id": f"c{n}", "answer": c[0], "said": c[1]} for n, c in enumerate(cases)]
    use_parrot(project, grader, "evals/cases.jsonl", json_lines(tasks))
    scores = base_scores(project)
    return [case for n, case in enumerate(cases) if scores[f"c{n}"] != case[2]]
