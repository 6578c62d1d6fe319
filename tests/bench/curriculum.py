"""A simulation: does the rule-based extractor recover planted weaknesses, and do its arms aim well?

Drives the real loop, on real repositories, in the world of `weak_world.py`.
"""

import argparse
import json
import random
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import combinations
from pathlib import Path
from statistics import fmean

import weak_world
from common import Quiet, clean_environment, commit, json_lines, summary

from git_evolve.commands.run import run
from git_evolve.store.git.repository import Repository
from git_evolve.views.status import run_facts

POLICIES = {
    "pattern arms": "activesaddler",
    "category arms": "activesaddler-category-arms",
    "task arms": "activesaddler-task-arms",
}
EVOLVE, DEV, ROUNDS = 45, 15, 30
TARGET_F1 = 0.9


def make_repository(root, seed, policy, log):
    chance = random.Random(seed)
    files = {"agent/repairs.txt": "", "world.py": Path(weak_world.__file__).read_text()}
    for split, count in (("evolve", EVOLVE), ("dev", DEV)):
        files[f"{split}.jsonl"] = json_lines(weak_world.make_tasks(chance, split, count))
    config = {
        "harness": ["agent/"],
        "policy": policy,
        "tasks": {"evolve": "evolve.jsonl", "dev": "dev.jsonl"},
        "runner": {"command": [sys.executable, "-S", "world.py", "run", str(log)]},
        "proposer": {"command": [sys.executable, "-S", "world.py", "propose"]},
        "sandbox": {"write": [str(log.parent)]},
    }
    commit(root, files | {"evolve.yaml": json.dumps(config)})


def cause(weakness, feedback):
    """One fault in two tools is two causes, since each tool needs an edit of its own."""
    return weakness and (weakness, *re.findall(r"tool '(\w+)'", feedback))


def pairwise_f1(state, log):
    """Over every distinct fault of an evolve task that the run met. A catch-all pairs with none."""
    trials = [json.loads(line) for line in log.read_text().splitlines()]
    truth = {(t["id"], text): cause(weak, text) for t in trials for weak, text in t["faults"]}
    patterns = state.registry.patterns.values()
    found = {(s.task, s.cause): pattern.id for pattern in patterns for s in pattern.sightings}
    # Pairs within one task would be easy marks, so only pairs across tasks count.
    faults = [fault for fault in truth if fault[0].startswith("evolve")]
    pairs = [(a, b) for a, b in combinations(faults, 2) if a[0] != b[0]]
    real = {(a, b) for a, b in pairs if truth[a] and truth[a] == truth[b]}
    claimed = {(a, b) for a, b in pairs if a in found and found[a] == found.get(b)}
    return 2 * len(real & claimed) / (len(real) + len(claimed))


def true_score(root, revision):
    shown = subprocess.check_output(["git", "show", f"{revision}:agent/repairs.txt"], cwd=root)
    tasks = weak_world.make_tasks(random.Random("unseen"), "unseen", 2000)
    repaired = set(shown.decode().split()) & set(weak_world.WEAKNESSES)
    return fmean(not weak_world.attempt(task, repaired, task["id"]) for task in tasks)


@contextmanager
def played(seed, policy, rounds):
    with tempfile.TemporaryDirectory() as folder:
        root, log = Path(folder, "repo"), Path(folder, "log.jsonl")
        make_repository(root, seed, policy, log)
        state = run(Repository(root), "main", Quiet(), rounds=rounds, seed=seed)
        assert len(log.read_text().splitlines()) <= 10 * (EVOLVE + DEV)
        yield state, root, log


def extraction(seed):
    """Draws every task once, so that the extractor meets every weakness."""
    policy = {"extends": "activesaddler", "curriculum": {"draw_every": 1}}
    with played(seed, policy, EVOLVE // 3) as (state, _, log):
        return pairwise_f1(state, log)


def aim(policy, seed):
    with played(seed, policy, ROUNDS) as (state, root, _):
        gain = true_score(root, state.incumbent) - true_score(root, state.start)
        return run_facts(state)["curriculum"]["failure_hit_rate"], gain


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=100)
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    with clean_environment(), ProcessPoolExecutor() as pool:
        print(f"Simulated, {len(seeds)} seeds; mean ± standard error")
        scores = list(pool.map(extraction, seeds))
        print(
            f"extractor       pairwise F1 {summary(scores)}, lowest {min(scores):.3f}", flush=True
        )
        for name, policy in POLICIES.items():
            hits, gains = zip(*pool.map(partial(aim, policy), seeds), strict=True)
            print(f"{name:<15} hit rate {summary(hits)}, true gain {summary(gains)}", flush=True)
    sys.exit(0 if fmean(scores) >= TARGET_F1 else f"mean F1 is below the target of {TARGET_F1}")


if __name__ == "__main__":
    main()
