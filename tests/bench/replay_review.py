"""A simulation: what does replay save a `review`, and are its verdicts still as true?

The dollars are those of the real command and gateway, in the worlds of `arena_calls.py`. The error
rates take thousands of reviews, so there the gate's own rule reads simulated pairs of trials.
"""

import argparse
import json
import sys
import tempfile
from itertools import count, islice, product
from pathlib import Path
from random import Random
from statistics import fmean, geometric_mean

sys.path.insert(0, str(Path(__file__).parents[1]))

from arena_calls import CallingWorld, served_agent
from arena_run import HARNESS
from arena_world import START
from common import Quiet, clean_environment, commit, json_lines, print_table

from git_evolve.commands.review import review
from git_evolve.config.parsing import Document
from git_evolve.config.policy import load_policy
from git_evolve.records import Task, Trial
from git_evolve.stats.paired import Pair
from git_evolve.stats.sequential import Look, Plan, plan_looks
from git_evolve.store.git.repository import Repository

ROLLOUTS = 480
FIRING = [0, 0.03, 0.16, 0.5]
LIFTS = {"does nothing": 0, "helps where it fires": 0.3}


def reviewed(world, line, *, has_gateway):
    """The dollars that the provider has billed, the width of the interval, and the firing rate."""
    with (
        tempfile.TemporaryDirectory() as folder,
        served_agent(world, HARNESS) as (runner, provider),
    ):
        root, tasks = Path(folder), json_lines({"id": name} for name in world.tasks("evolve"))
        config = {
            "harness": ["agent/"],
            "tasks": {"evolve": "tasks.jsonl"},
            "runner": runner | {"gateway": has_gateway},
            "sandbox": "none",
            "budget": {"rollouts": ROLLOUTS},
        }
        commit(root, {HARNESS: START, "tasks.jsonl": tasks, "evolve.yaml": json.dumps(config)})
        commit(root, {HARNESS: f"{START}{line}\n"})
        entry = review(Repository(root), "HEAD", "HEAD~", Quiet(), policy=None, seed=world.seed)
    return provider.bill, entry["score"]["high"] - entry["score"]["low"], entry.get("firing")


def share_of_dollars(seed, *, is_tool):
    """What replay needs for an interval of the same width, which narrows with the dollars' root."""
    world = CallingWorld(seed)
    lines = (f"edit e{n} w-1 none" for n in count())
    line = next(line for line in lines if bool(world.target(line)) == is_tool)
    (usd, width, firing), (plain_usd, plain_width, _) = (
        reviewed(world, line, has_gateway=each) for each in (True, False)
    )
    return usd * width**2 / (plain_usd * plain_width**2), firing


def simulated_review(policy, firing, lift, seed):
    """Whether the gate accepts, and whether its interval holds the truth.

    After the edit has fired, the rollout's score and the rest of its tokens are drawn anew.
    """
    chance = Random(f"{firing} {lift} {seed}")
    tasks = [Task(str(n), "evolve", {}) for n in range(chance.randint(20, 100))]
    passing = {task: chance.betavariate(1.2, 0.8) for task in tasks}
    rates = {task: firing and chance.betavariate(firing, 1 - firing) for task in tasks}
    gains = {task: lift * (1 - passing[task]) for task in tasks}

    def pair(task, number):
        def trial(gain):
            score, tokens = chance.random() < passing[task] + gain, chance.lognormvariate(8, 0.8)
            return Trial(task.key, number, float(score), 1, shared + tokens)

        shared = chance.lognormvariate(8, 0.8)
        base = trial(0)
        return Pair(task, base, trial(gains[task]) if chance.random() < rates[task] else base)

    plan = Plan(policy, {}, len(tasks), plan_looks(ROLLOUTS), policy.gate.error_rate)
    order = (pair(task, n) for n in count() for task in chance.sample(tasks, len(tasks)))
    pairs = list(islice(order, plan.looks[-1]))
    verdicts = (Look(plan, at, pairs[:end]).verdict() for at, end in enumerate(plan.looks))
    verdict, truth = next(filter(None, verdicts)), fmean(rates[t] * gains[t] for t in tasks)
    found = verdict.comparison
    return verdict.outcome == "accepted", found.low - 1e-9 <= truth <= found.high + 1e-9


def report_errors(reviews):
    policy, rows, missed = (
        load_policy(Document("policy", "default", None), lambda path: None),
        [],
        [],
    )
    for firing, (name, lift) in product(FIRING, LIFTS.items()):
        if firing or not lift:
            results = (simulated_review(policy, firing, lift, seed) for seed in range(reviews))
            accepted, covered = map(fmean, zip(*results, strict=True))
            rows.append([name, f"{firing:.0%}", f"{accepted:.1%}", f"{covered:.1%}"])
            missed += [f"{name} at {firing}"] * (covered < 0.88 or (accepted > 0.05 and not lift))
    print_table(["The edit", "Fires", "Accepted", "Covered"], rows)
    return missed


def report_dollars(worlds):
    rows, missed = [], []
    for name, is_tool, most in (("a tool", True, 0.25), ("the prompt", False, 1.1)):
        shares, firing = zip(
            *(share_of_dollars(seed, is_tool=is_tool) for seed in range(worlds)), strict=True
        )
        each = ", ".join(f"{share:.0%}" for share in shares)
        rows.append([name, f"{fmean(firing):.0%}", f"{geometric_mean(shares):.0%}", each])
        missed += [f"dollars for {name}"] * (geometric_mean(shares) > most)
    print_table(["An edit to", "Fires", "Share of the dollars", "By world"], rows)
    return missed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--reviews", type=int, default=200, help="For each error rate")
    parser.add_argument("--worlds", type=int, default=8, help="For the dollars")
    arguments = parser.parse_args()
    with clean_environment():
        missed = report_errors(arguments.reviews) + report_dollars(arguments.worlds)
    sys.exit(f"Missed: {'; '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
