"""How much of the time the slots are at work, over the whole of a real command.

Rollouts and proposals sleep for log-normal times with a sigma of 0.7. The ideal is the sum of the
rollouts' lengths, divided by the slots. Name cases as arguments to play only those.
"""

import json
import os
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from random import Random
from typing import NamedTuple

import yaml

sys.path.insert(0, str(Path(__file__).parents[1]))
from common import clean_environment, print_table

from support.cluster import RAY_ENV, Cluster
from support.project import PROGRAM, Project, behave, edit, json_lines

RUNNER = """\
import glob, json, random, sys, time
log, start_up, median = sys.argv[1], *map(float, sys.argv[2:])
time.sleep(start_up)
agent = open("agent/behaviour.json").read()
effects = [float(open(path).read()) for path in sorted(glob.glob("agent/effect-*"))]
level = json.loads(agent)["level"] + sum(effects)
for request in map(json.loads, sys.stdin):
    luck = random.Random(f"{request['seed']}{agent}{effects or ''}")
    time.sleep(seconds := median * luck.lognormvariate(0, 0.7))
    with open(log, "a") as file:
        print(seconds, file=file)
    score = float(luck.random() < level)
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
    proposals: int = 0
    """If set, so many small edits that merge with each other, each slow to draft."""
    seconds: float = 2
    """The median rollout's."""
    drafts_at_once: int = 1
    slowness: float = 1
    """How many times as long as a rollout a proposal takes."""


CASES = {
    "review": Case(0.75, REVIEWS),
    "persistent": Case(0.70, REVIEWS, start_up=5),
    "default": Case(0.70, [("run",)], proposals=40),
    "drafts": Case(0.70, [("run",)], proposals=40, drafts_at_once=4, slowness=10),
    "wide": Case(0.80, [("run",)], 64, 400, proposals=40, seconds=8, drafts_at_once=4, slowness=10),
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
        str(case.seconds),
    ]
    config = {"harness": ["agent/"], "tasks": {"evolve": "evals/evolve.jsonl"}, "ray": address}
    config["runner"] = {"command": command, "jobs": case.slots, "persistent": case.start_up > 0}
    config["budget"] = {"proposals": case.proposals or None}
    config["proposer"] = project.config["proposer"] | {"jobs": case.drafts_at_once}
    project.commit(
        {
            "evolve.yaml": yaml.safe_dump(config),
            "evals/evolve.jsonl": json_lines({"id": f"t{n}"} for n in range(case.tasks)),
            "evals/run.py": RUNNER,
            "agent/behaviour.json": json.dumps({"level": 0.4}),
        }
    )
    project.branch("other", {"agent/behaviour.json": json.dumps({"level": 0.45})})
    steps = [slow_edit(number, case.seconds * case.slowness) for number in range(case.proposals)]
    project.will_propose(*steps or (behave(level=0.41 + step / 50) for step in range(6)))
    return project


def slow_edit(number, median):
    chance = Random(number)
    step = edit({f"agent/effect-{number}": f"{chance.gauss(0, 0.03):.4f}"})
    return step | {"shell": f"sleep {median * chance.lognormvariate(0, 0.7):.2f}"}


def play(project, case):
    start = time.perf_counter()
    for command in case.commands:
        process = project.start(*command)
        said = process.communicate()[1]
        assert process.returncode in (0, 1), said
    seconds = time.perf_counter() - start
    lines = (project.outside / "log").read_text().split()
    lengths = [float(line) for line in lines]
    return len(lengths), len(project.briefs), seconds, sum(lengths) / case.slots / seconds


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
                rollouts, drafts, seconds, share = play(make(folder / name, case, address), case)
            shares = (f"{share:.1%}", f"{case.target:.0%}")
            rows.append([name, case.slots, rollouts, drafts, f"{seconds:.0f}", *shares])
            met &= share >= case.target
    print_table(
        ["Case", "Slots", "Rollouts", "Proposals", "Seconds", "Of the ideal", "Target"], rows
    )
    return int(not met)


if __name__ == "__main__":
    sys.exit(main())
