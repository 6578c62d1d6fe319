"""A simulation from real trials: how often is a `review` right, and what does it cost?

Each rollout redraws one of a task's five real Terminal-Bench trials. Two of the seven harnesses
report tokens, and each comparison borrows those of one for both sides. In one of the two, a pair of
runaway trials makes up 78% of the bill.
"""

import argparse
import csv
import json
import os
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from itertools import product
from pathlib import Path
from random import Random
from statistics import fmean

from common import (
    OUTPUT,
    Quiet,
    bar_chart,
    clean_environment,
    commit,
    json_lines,
    print_table,
    served,
    served_by_line,
    summary,
)

from git_evolve.commands.review import review
from git_evolve.errors import OutageError
from git_evolve.store.git.repository import Repository

ROLLOUTS = 480
POLICIES = {"default": "default", "rrsi": "rrsi", "greedy": "rrsi-unregularized"}
UNCHANGED, APART, BETTER = "unchanged", "10 or more apart", "5 to 10 better"
SAVING, FALSE_SAVING = "half the tokens", "half the tokens, 10 worse"
SLOW_FAILURES, DRIFT = "failures take 3 times as long", "the provider drifts"
HARD_CASES = {SLOW_FAILURES: [16], DRIFT: [1, 16]}
"""Of an unchanged harness, with the slots that each is played at."""
SECONDS = 0.08
"""The median rollout at 16 slots. Their lengths are log-normal."""
SPELL = 24
"""The mean number of rollouts between a drifting provider's changes. A bad spell fails 80%."""


@cache
def read(path):
    passes, tokens = (defaultdict(lambda: defaultdict(list)) for _ in range(2))
    with path.open() as file:
        for row in csv.DictReader(file):
            passes[row["harness"]][row["task"]].append(int(row["passed"]))
            if row["tokens"]:
                tokens[row["harness"]][row["task"]].append(float(row["tokens"]))
    scores = {name: fmean(map(fmean, tasks.values())) for name, tasks in passes.items()}
    return passes, list(tokens.values()), scores


def has_runaways(tokens):
    counts = [count for task in tokens.values() for count in task]
    return max(counts) > sum(counts) / 10


def comparisons(scores):
    """For each scenario, (base, candidate, its share of the tokens, score taken from it)."""
    gaps = {(a, b): round(scores[b] - scores[a], 9) for a, b in product(scores, repeat=2)}
    return {
        UNCHANGED: [(name, name, 1, 0) for name in scores],
        APART: [(*pair, 1, 0) for pair, gap in gaps.items() if abs(gap) >= 0.1],
        BETTER: [(*pair, 1, 0) for pair, gap in gaps.items() if 0.05 <= gap < 0.1],
        SAVING: [(name, name, 0.5, 0) for name in scores],
        FALSE_SAVING: [(name, name, 0.5, 0.1) for name in scores],
    }


def play(path, scenario, policy, slots, seed):
    passes, lenders, scores = read(path)
    cases = comparisons(scores)[UNCHANGED if scenario in HARD_CASES else scenario]
    base, candidate, share, loss = cases[seed % len(cases)]
    provider, rollouts = Random(f"{scenario} {seed}"), []
    tokens, is_degraded = provider.choice(lenders), provider.random() < 0.5

    def rollout(side, request):
        """Its luck does not depend on when it runs, unless the provider drifts."""
        nonlocal is_degraded
        name, scale, lost = (base, 1, 0) if side == "base" else (candidate, share, loss)
        task = request["id"]
        chance = Random(f"{scenario} {seed} {side} {task} {request['trial']}")
        rollouts.append(request)
        passed = chance.choice(passes[name][task]) and chance.random() >= lost / scores[name]
        request["tokens"] = scale * chance.choice(tokens[task]) if tokens[task] else None
        if scenario == DRIFT:
            is_degraded ^= provider.random() < 1 / SPELL
            passed = passed and not (is_degraded and chance.random() < 0.8)
        if slots > 1:
            slowness = 3 if scenario == SLOW_FAILURES and not passed else 1
            time.sleep(slowness * SECONDS * chance.lognormvariate(0, 0.7))
        return request | {"score": float(passed)}

    def batch(text):
        side, *requests = text.splitlines()
        return json_lines(rollout(side, json.loads(request)) for request in requests)

    with (
        tempfile.TemporaryDirectory() as folder,
        served(batch) if slots == 1 else served_by_line(rollout) as act,
    ):
        config = {
            "harness": ["side"],
            "tasks": {"evolve": "tasks.jsonl"},
            "runner": {"command": f"cat side - | {act}", "jobs": slots, "persistent": slots > 1},
            "policy": POLICIES[policy],
            "budget": {"rollouts": ROLLOUTS},
        }
        root, tasks = Path(folder), json_lines({"id": task} for task in passes[base])
        commit(root, {"side": "base\n", "tasks.jsonl": tasks, "evolve.yaml": json.dumps(config)})
        commit(root, {"side": "candidate\n"})
        try:
            entry = review(Repository(root), "HEAD", "HEAD~", Quiet(), policy=None, seed=seed)
        except OutageError:
            if scenario != DRIFT:
                raise
            return None  # a long bad spell is an outage, and gets no verdict
    truth, verdict = scores[candidate] - loss - scores[base], entry["verdict"]
    return {
        "accepted": verdict == "accepted",
        "rejected": verdict == "rejected",
        "right": verdict == ("accepted" if truth > 0 else "rejected"),
        "covered": entry["score"]["low"] - 1e-4 <= truth <= entry["score"]["high"] + 1e-4,
        "rollouts": len(rollouts),
        "has_runaways": has_runaways(tokens),
        "score": tuple(entry["score"].values()),
    }


def missed_targets(table):
    def mean(scenario, name):
        return fmean(result[name] for result in table[scenario]["default"])

    def calm_mean(scenario, name):
        """Where two trials make up the bill, 480 rollouts can tell little about its mean."""
        return fmean(r[name] for r in table[scenario]["default"] if not r["has_runaways"])

    targets = {
        "unchanged: accepted 5%": mean(UNCHANGED, "accepted") <= 0.05,
        "unchanged: rejected 5%": mean(UNCHANGED, "rejected") <= 0.05,
        "10 apart: right 95%": mean(APART, "right") >= 0.95,
        "10 apart: 130 rollouts": calm_mean(APART, "rollouts") <= 130,
        "5 to 10 better: accepted 50%": mean(BETTER, "accepted") >= 0.5,
        "saving: accepted 70%": calm_mean(SAVING, "accepted") >= 0.7,
        "false saving: accepted 2%": mean(FALSE_SAVING, "accepted") <= 0.02,
        "intervals: cover 88%": all(mean(scenario, "covered") >= 0.88 for scenario in table),
        "never over budget": all(
            result["rollouts"] <= ROLLOUTS for row in table.values() for result in row["default"]
        ),
    }
    return [name for name, met in targets.items() if not met]


def print_by_tokens(table):
    rows = []
    for scenario, is_wild in product(table, (False, True)):
        results = [r for r in table[scenario]["default"] if r["has_runaways"] == is_wild]
        accepted, rejected = ([100 * r[name] for r in results] for name in ("accepted", "rejected"))
        rollouts = summary([result["rollouts"] for result in results], 0)
        kind = "with runaways" if is_wild else "ordinary"
        rows.append(
            [scenario, kind, len(results), summary(accepted, 1), summary(rejected, 1), rollouts]
        )
    print_table(["Candidate", "Tokens", "Reviews", "Accepted", "Rejected", "Rollouts"], rows)


def with_many_slots(pool, arguments, table):
    """The first reviews again, with the same luck, so that only the scheduling differs."""
    rows, missed = [], []
    for scenario, results in table.items():
        alone = results["default"][: max(arguments.reviews // 4, 2)]
        seeds = range(arguments.first_seed, arguments.first_seed + len(alone))
        many = list(pool.map(partial(play, arguments.trials, scenario, "default", 16), seeds))
        same = sum(
            a | {"rollouts": 0} == b | {"rollouts": 0} for a, b in zip(alone, many, strict=True)
        )
        few, more = (fmean(result["rollouts"] for result in each) for each in (alone, many))
        rows.append(
            [scenario, len(many), same, f"{few:.0f}", f"{more:.0f}", f"{more / few - 1:+.1%}"]
        )
        if same < len(many) or more > 1.15 * few or any(r["rollouts"] > ROLLOUTS for r in many):
            missed.append(f"{scenario}: the same verdicts at 16 slots, for 15% more rollouts")
    print_table(
        ["Candidate", "Reviews", "Same result", "1 slot", "16 slots", "More rollouts"], rows
    )
    return missed


def hard_cases(pool, arguments):
    rows, missed = [], []
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.reviews)
    for scenario, slots in ((name, n) for name, each in HARD_CASES.items() for n in each):
        played = pool.map(partial(play, arguments.trials, scenario, "default", slots), seeds)
        results = list(filter(None, played))
        accepted, rejected = ([100 * r[name] for r in results] for name in ("accepted", "rejected"))
        counts = len(results), len(seeds) - len(results)
        rows.append([scenario, slots, *counts, summary(accepted, 1), summary(rejected, 1)])
        if fmean(accepted) > 5:
            missed.append(f"{scenario}, {slots} slots: accepted 5%")
    print_table(["Unchanged harness", "Slots", "Verdicts", "Outages", "Accepted", "Rejected"], rows)
    return missed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trials", type=Path, help="A CSV file: harness, task, passed, tokens")
    parser.add_argument("--reviews", type=int, default=252, help="For each scenario")
    parser.add_argument("--first-seed", type=int, default=0)
    arguments = parser.parse_args()
    table, rows, panels = defaultdict(dict), [], defaultdict(dict)
    with clean_environment(), ProcessPoolExecutor() as pool:
        for scenario, policy in product(comparisons(read(arguments.trials)[2]), POLICIES):
            # The rivals are far from any target, and need no such precision.
            count = arguments.reviews if policy == "default" else max(arguments.reviews // 4, 2)
            seeds = range(arguments.first_seed, arguments.first_seed + count)
            results = list(pool.map(partial(play, arguments.trials, scenario, policy, 1), seeds))
            table[scenario][policy] = results
            percent = {
                name: [100 * r[name] for r in results] for name in results[0] if name != "score"
            }
            shown = "right" if scenario == APART else "accepted"
            panels[f"{scenario}: % {shown}"][policy] = percent[shown]
            panels["10 or more apart: rollouts"].update(
                {policy: [r["rollouts"] for r in results]} if scenario == APART else {}
            )
            rows.append(
                [
                    scenario,
                    policy,
                    count,
                    *(summary(percent[name], 1) for name in ("accepted", "rejected")),
                    summary(percent["right"], 1) if scenario == APART else "",
                    summary([result["rollouts"] for result in results], 0),
                    summary(percent["covered"], 1),
                ]
            )
    print("Simulated from real trials. Percentages and means ± their standard errors.\n")
    header = [
        "Candidate",
        "Gate",
        "Reviews",
        "Accepted",
        "Rejected",
        "Right",
        "Rollouts",
        "Covered",
    ]
    print_table(header, rows)
    print_by_tokens(table)
    bar_chart(panels, "Reviews on redrawn Terminal-Bench trials", OUTPUT / "gate.svg")
    with clean_environment(), ProcessPoolExecutor(2 * os.cpu_count()) as pool:
        missed = (
            missed_targets(table)
            + with_many_slots(pool, arguments, table)
            + hard_cases(pool, arguments)
        )
    sys.exit(f"Missed: {'; '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
