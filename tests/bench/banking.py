"""Three policies at one budget, on the demo's real model and BANKING77."""

import argparse
import os
import tempfile
from pathlib import Path
from statistics import fmean

import yaml
from common import Quiet, clean_environment, commit, print_table, summary

from git_evolve.commands.heldout import TestPlan, test
from git_evolve.commands.run import run
from git_evolve.demo.repository import DemoPlan, prepare

POLICIES = ["default", "rrsi", "activesaddler"]
EVOLVE, DEV, HELD_OUT, ROLLOUTS = 40, 20, 160, 400


def play(root, tasks, policy, seed):
    """Each run gets a repository of its own, so that none finds another's trials."""
    if not root.exists():
        prepare(root, DemoPlan(tasks, HELD_OUT, None, "activesaddler", None, seed), Quiet())
        config = yaml.safe_load((root / "evolve.yaml").read_text())
        config |= {"policy": policy, "budget": {"rollouts": ROLLOUTS}}
        files = {"evolve.yaml": yaml.safe_dump(config, sort_keys=False)}
        for name, count in (("evals/evolve.jsonl", EVOLVE), ("evals/dev.jsonl", DEV)):
            files[name] = "".join((root / name).read_text().splitlines(keepends=True)[:count])
        commit(root, files)
    repo = prepare(root, DemoPlan(tasks, HELD_OUT, None, policy, None, seed), Quiet())
    spent = run(repo, "main", Quiet(), seed=seed).spent
    result = test(repo, "main", TestPlan("evolve/main", trials=1), Quiet())
    return {
        "before": result["score"]["base"],
        "gain": 100 * (result["score"]["candidate"] - result["score"]["base"]),
        "tokens": result["candidate"]["tokens"] / result["base"]["tokens"] - 1,
        "rollouts": spent.rollouts,
        "proposals": spent.proposals,
    }


def row(policy, runs):
    gains, mean = [r["gain"] for r in runs], {key: fmean(r[key] for r in runs) for key in runs[0]}
    return [
        policy,
        f"{mean['before']:.2f}",
        ", ".join(f"{gain:+.1f}" for gain in gains),
        summary(gains, 1),
        f"{mean['tokens']:+.0%}",
        f"{mean['rollouts']:.0f}",
        f"{mean['proposals']:.0f}",
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", type=Path, help="BANKING77's train.csv")
    parser.add_argument("--policies", nargs="+", default=POLICIES)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--keep", type=Path, help="A folder for the runs; given again, it resumes")
    arguments = parser.parse_args()
    os.environ.setdefault("XDG_CACHE_HOME", str(Path.home() / ".cache"))  # where the model is kept
    with clean_environment(), tempfile.TemporaryDirectory() as scratch:
        folder, tasks, seeds = arguments.keep or Path(scratch), arguments.tasks, arguments.seeds
        rows = [
            row(policy, [play(folder / f"{policy}-{seed}", tasks, policy, seed) for seed in seeds])
            for policy in arguments.policies
        ]
    header = ["Score before", "Gain by seed", "Mean gain", "Tokens", "Rollouts", "Proposals"]
    print_table(["Policy", *header], rows)


if __name__ == "__main__":
    main()
