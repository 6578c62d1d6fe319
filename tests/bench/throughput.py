"""How much of the time the slots are at work, over the whole of a real command.

Rollouts sleep for log-normal times (median 2 s, sigma 0.7). The ideal is the sum of their lengths,
divided by the slots. Name cases as arguments to play only those.
"""

import json
import os
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import yaml

sys.path.insert(0, str(Path(__file__).parents[1]))
from common import clean_environment, print_table

from support.cluster import RAY_ENV, Cluster
from support.project import PROGRAM, Project, behave, json_lines

RUNNER = """\
import json, random, sys, time
log, start_up = sys.argv[1], float(sys.argv[2])
time.sleep(start_up)
agent = open("agent/behaviour.json").read()
with open(log, "a") as file:
    print("start", file=file)
for request in map(json.loads, sys.stdin):
    luck = random.Random(f"{request['seed']}{agent}")
    time.sleep(seconds := 2 * luck.lognormvariate(0, 0.7))
    with open(log, "a") as file:
        print(seconds, file=file)
    score = float(luck.random() < json.loads(agent)["level"])
    print(json.dumps({"id": request["id"], "trial": request["trial"], "score": score}))
"""
REVIEWS = [("review", "other", "--base", "main", "--seed", str(seed)) for seed in range(3)]
RRSI = [("run", "--policy", "rrsi", "--rounds", "3")]


class Case(NamedTuple):
    target: float
    commands: list
    slots: int = 16
    tasks: int = 100
    start_up: float = 0
    """A runner that is slow to start is persistent."""
    on_ray: bool = False


CASES = {
    "review": Case(0.75, REVIEWS),
    "persistent": Case(0.70, REVIEWS, start_up=5),
    "rrsi": Case(0.85, RRSI),
    "ray": Case(0.70, RRSI, slots=32, tasks=200, on_ray=True),
}


def make(folder, case, address):
    project = Project(folder)
    project.program = PROGRAM
    command = [
        sys.executable,
        "-S",
        "evals/run.py",
        str(project.outside / "log"),
        str(case.start_up),
    ]
    config = {"harness": ["agent/"], "tasks": {"evolve": "evals/evolve.jsonl"}, "ray": address}
    config["runner"] = {"command": command, "jobs": case.slots, "persistent": case.start_up > 0}
    project.commit(
        {
            "evolve.yaml": yaml.safe_dump(config | {"proposer": project.config["proposer"]}),
            "evals/evolve.jsonl": json_lines({"id": f"t{n}"} for n in range(case.tasks)),
            "evals/run.py": RUNNER,
            "agent/behaviour.json": json.dumps({"level": 0.4}),
        }
    )
    project.branch("other", {"agent/behaviour.json": json.dumps({"level": 0.45})})
    project.will_propose(*(behave(level=0.41 + step / 50) for step in range(6)))
    return project


def play(project, case):
    start = time.perf_counter()
    for command in case.commands:
        process = project.start(*command)
        said = process.communicate()[1]
        assert process.returncode in (0, 1), said
    seconds = time.perf_counter() - start
    lines = (project.outside / "log").read_text().split()
    lengths = [float(line) for line in lines if line != "start"]
    return len(lengths), lines.count("start"), seconds, sum(lengths) / case.slots / seconds


def main():
    rows, met = [], True
    with clean_environment() as folder:
        os.environ.update(RAY_ENV)
        for name in sys.argv[1:] or CASES:
            case, address = CASES[name], None
            with ExitStack() as stack:
                if case.on_ray:
                    stack.callback((cluster := Cluster()).close)
                    for node in ("one", "two"):
                        cluster.add_worker(node, case.slots // 2)
                    address = cluster.address
                rollouts, starts, seconds, share = play(make(folder / name, case, address), case)
            shares = (f"{share:.1%}", f"{case.target:.0%}")
            rows.append([name, case.slots, rollouts, starts, f"{seconds:.0f}", *shares])
            met &= share >= case.target
    print_table(
        ["Case", "Slots", "Rollouts", "Runner starts", "Seconds", "Of the ideal", "Target"], rows
    )
    return int(not met)


if __name__ == "__main__":
    sys.exit(main())
