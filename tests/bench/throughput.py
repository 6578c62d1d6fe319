"""Rollouts a second at 32 slots, locally and on Ray, against 32 rollouts in each 200 ms.

Both over the whole command, and from when every slot is at work. On two cores the first is mostly
the start of Ray's 32 worker processes, which a cluster spreads over its nodes and keeps warm.
"""

import json
import os
import sys
import time
from pathlib import Path

import yaml

sys.path.insert(0, str(Path(__file__).parents[1]))
from common import clean_environment

from support.cluster import RAY_ENV, Cluster
from support.project import PROGRAM, Project, json_lines

SLOTS, SECONDS, TASKS = 32, 0.2, 1600
TARGETS = {"local": 0.85, "Ray": 0.70}
RUNNER = f"""\
import json, random, sys, time
level = float(open("agent/level").read())
for request in map(json.loads, sys.stdin):
    with open(sys.argv[1], "a") as starts:
        starts.write(f"{{time.time()}}\\n")
    time.sleep({SECONDS})
    score = float(random.Random(request["seed"] + level).random() < 0.5)
    print(json.dumps({{"id": request["id"], "trial": request["trial"], "score": score}}))
"""
POLICIES = {
    "whole suite": {"extends": "rrsi"},
    "sequential": {"extends": "default", "gate": {"max_rollouts": 2 * TASKS}},
}


def share_of_ideal(folder, policy, address):
    project = Project(folder)
    project.program = PROGRAM
    config = {"harness": ["agent/"], "tasks": {"evolve": "evals/evolve.jsonl"}, "policy": policy}
    log = project.outside / "starts"
    config["runner"] = {"command": [sys.executable, "-S", "evals/run.py", str(log)], "jobs": SLOTS}
    project.commit(
        {
            "evolve.yaml": yaml.safe_dump(config | ({"ray": address} if address else {})),
            "evals/evolve.jsonl": json_lines({"id": f"t{n}"} for n in range(TASKS)),
            "evals/run.py": RUNNER,
            "agent/level": "0.25",
        }
    )
    project.branch("other", {"agent/level": "0.75"})
    start = time.perf_counter()
    review = project.start("review", "other", "--base", "main", "--json")
    rollouts = json.loads(review.communicate()[0])["cost"]["rollouts"]
    seconds = time.perf_counter() - start
    starts = sorted(map(float, log.read_text().split()))
    # The first moment at which all slots run at once; or the start, if they never do.
    busy = (n for n in range(len(starts) - SLOTS) if starts[n + SLOTS - 1] - starts[n] < SECONDS)
    warm = starts[next(busy, 0) :]
    shares = (rollouts / seconds, len(warm) / (warm[-1] + SECONDS - warm[0]))
    return rollouts, seconds, *(rate * SECONDS / SLOTS for rate in shares)


def main():
    with clean_environment() as folder:
        os.environ.update(RAY_ENV)
        met, cluster = True, None
        try:
            for place, target in TARGETS.items():
                if place == "Ray":
                    cluster = Cluster()
                    cluster.add_worker("one", SLOTS // 2)
                    cluster.add_worker("two", SLOTS // 2)
                for name, policy in POLICIES.items():
                    own, address = Path(folder, place, name), cluster and cluster.address
                    rollouts, seconds, whole, warm = share_of_ideal(own, policy, address)
                    print(
                        f"{place:<6}{name:<12}{rollouts:>6} rollouts {seconds:6.1f} s: "
                        f"{whole:.0%} of the ideal in all, {warm:.0%} once warm"
                    )
                    met &= warm >= target or name == "sequential"
        finally:
            if cluster:
                cluster.close()
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
