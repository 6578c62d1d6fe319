"""Three policies at one budget, on the demo's real model and BANKING77."""

import argparse
import os
import tempfile
from pathlib import Path

import yaml
from common import Quiet, clean_environment, commit, print_table

from git_evolve.commands.heldout import TestPlan, test
from git_evolve.commands.run import run
from git_evolve.demo.repository import DemoPlan, prepare

POLICIES = ["default", "rrsi", "activesaddler"]
EVOLVE, DEV, HELD_OUT, ROLLOUTS = 100, 50, 200, 1400


def play(root, tasks, policy, seed):
    """Each policy gets a repository of its own, so that none finds another's trials."""
    if not root.exists():
        prepare(root, DemoPlan(tasks, HELD_OUT, None, "activesaddler", None, seed), Quiet())
        config = yaml.safe_load((root / "evolve.yaml").read_text())
        config |= {"policy": policy, "budget": {"rollouts": ROLLOUTS}}
        files = {"evolve.yaml": yaml.safe_dump(config, sort_keys=False)}
        for name, count in (("evals/evolve.jsonl", EVOLVE), ("evals/dev.jsonl", DEV)):
            files[name] = "".join((root / name).read_text().splitlines(keepends=True)[:count])
        commit(root, files)
    repo = prepare(root, DemoPlan(tasks, HELD_OUT, None, policy, None, seed), Quiet())
    state = run(repo, "main", Quiet(), seed=seed)
    result = test(repo, "main", TestPlan(trials=1), Quiet())
    score = result["score"]
    gain, low, high = (
        100 * x for x in (score["candidate"] - score["base"], score["low"], score["high"])
    )
    return [
        policy,
        f"{score['base']:.3f} to {score['candidate']:.3f}",
        f"{gain:+.1f} ({low:.1f} to {high:.1f})",
        f"{result['base']['tokens']:.0f} to {result['candidate']['tokens']:.0f}",
        state.spent.rollouts,
        state.spent.proposals,
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", type=Path, help="BANKING77's train.csv")
    parser.add_argument("--policies", nargs="+", default=POLICIES)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="A folder for the runs; given again, it resumes")
    arguments = parser.parse_args()
    os.environ.setdefault("XDG_CACHE_HOME", str(Path.home() / ".cache"))  # where the model is kept
    with clean_environment(), tempfile.TemporaryDirectory() as scratch:
        folder = arguments.keep or Path(scratch)
        rows = [play(folder / p, arguments.tasks, p, arguments.seed) for p in arguments.policies]
    header = ["Policy", "Held-out score", "Gain", "Tokens a trial", "Rollouts", "Proposals"]
    print_table(header, rows)


if __name__ == "__main__":
    main()
