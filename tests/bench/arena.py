"""A simulation: which optimizer gains most, in worlds whose true score is known?

Our policies run the real loop on real repositories. The simulated agent and proposer count their
own calls. `arena_world.py` has the worlds; the policy was tuned on seeds from 1000 up.
"""

import argparse
import json
import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import fmean

import arena_gepa
import arena_world
from common import (
    OUTPUT,
    Quiet,
    bar_chart,
    clean_environment,
    commit,
    json_lines,
    print_table,
    served,
    summary,
)

from git_evolve.commands.run import run
from git_evolve.store.git.repository import Repository
from git_evolve.views.status import status

HARNESS = "agent/edits.txt"
ROLLOUTS, PROPOSALS = 1400, 70
WORLDS = ["patterns", "diffuse", "null"]
POLICIES = {
    "default": "default",
    "rrsi": "rrsi",
    "activesaddler": "activesaddler",
    "greedy": {"extends": "rrsi-unregularized", "candidates": 1, "gate": {"trials": 1}},
}
GEPA = {"gepa": "pareto", "gepa current_best": "current_best"}


def run_policy(world, policy):
    """The edits on the evolution branch and on the pending stack, and what they cost."""
    calls = Counter()

    def agent(text):
        edits = [line for line in text.splitlines() if not line.startswith("{")]
        requests = [json.loads(line) for line in text.splitlines()[len(edits) :]]
        calls["rollouts"] += len(requests)
        return json_lines(r | world.rollout(edits, r["id"], r["seed"]) for r in requests)

    def proposer(text):
        brief = json.loads(text)
        calls["proposals"] += 1
        return f"{arena_world.propose(brief['failures'], brief['seed'])}\n"

    with tempfile.TemporaryDirectory() as root, served(agent) as act, served(proposer) as propose:
        edit = {"component": "prompt", "hypothesis": "It mends a failure.", "files": [HARNESS]}
        declare = f"echo '{json.dumps({'edits': [edit]})}'"
        config = {
            "harness": ["agent/"],
            "tasks": {"evolve": "evolve.jsonl", "dev": "dev.jsonl"},
            "runner": {"command": f"cat {HARNESS} - | {act}"},
            "proposer": {"command": f"{propose} >> {HARNESS}; {declare}"},
            "policy": policy,
            "budget": {"rollouts": ROLLOUTS, "proposals": PROPOSALS},
        }
        files = {
            f"{split}.jsonl": json_lines({"id": name} for name in arena_world.task_names(split))
            for split in ("evolve", "dev")
        }
        commit(Path(root), files | {HARNESS: "", "evolve.yaml": json.dumps(config)})
        repo = Repository(Path(root))
        state = run(repo, "main", Quiet(), seed=world.seed)
        landed, pending = (
            repo.git("show", f"{revision}:{HARNESS}").splitlines()
            for revision in ("evolve/main", state.parent)
        )
    steps = status(state).get("rollouts_by_step")
    return landed, pending, calls["rollouts"], calls["proposals"], steps


def play(cell):
    kind, optimizer, seed = cell
    world = arena_world.World(kind, seed)
    if optimizer in GEPA:
        landed, rollouts, proposals = arena_gepa.optimize(
            world, GEPA[optimizer], ROLLOUTS, PROPOSALS
        )
        pending, steps = landed, None
    else:
        landed, pending, rollouts, proposals, steps = run_policy(world, POLICIES[optimizer])
    start = world.true_score([])
    return {
        "cell": cell,
        "gain": 100 * (world.true_score(landed) - start),
        "pending": 100 * (world.true_score(pending) - start),
        "tokens": 100 * (world.growth(landed) - 1),
        "moved": bool(landed),
        "rollouts": rollouts,
        "proposals": proposals,
        "steps": steps,
    }


def play_all(cells, saved):
    """Each result is saved as it comes, so that a stopped benchmark can go on."""
    lines = saved.read_text().splitlines() if saved.exists() else []
    done = {tuple(result["cell"]): result for result in map(json.loads, lines)}
    with ProcessPoolExecutor() as pool, saved.open("a") as file:
        for result in pool.map(play, [cell for cell in cells if cell not in done]):
            done[result["cell"]] = result
            print(json.dumps(result), file=file, flush=True)
    table = {}
    for cell in cells:
        table.setdefault(cell[0], {}).setdefault(cell[1], []).append(done[cell])
    return table


def column(results, name):
    return [result[name] for result in results]


def tokens_per_point(results):
    gain = fmean(column(results, "gain"))
    return fmean(column(results, "tokens")) / gain if gain > 0 else float("inf")


def report(kind, by_optimizer):
    rows = [
        [
            optimizer,
            summary(column(results, "gain"), 1),
            summary(column(results, "pending"), 1) if optimizer == "default" else "",
            f"{sum(column(results, 'moved'))} of {len(results)}",
            f"{tokens_per_point(results):.1f}%" if kind != "null" else "",
            f"{fmean(column(results, 'rollouts')):.0f}",
            f"{fmean(column(results, 'proposals')):.0f}",
        ]
        for optimizer, results in by_optimizer.items()
    ]
    header = ["Gain", "With the stack", "Moved", "Tokens a point", "Rollouts", "Edits"]
    print_table([kind, *header], rows)
    if results := by_optimizer.get("default"):
        steps = sum((Counter(result["steps"]) for result in results), Counter())
        shares = (f"{step} {count / len(results):.0f}" for step, count in steps.items())
        print(f"Rollouts of default: {', '.join(shares)}\n")


def missed_targets(table):
    gain = {
        kind: {name: fmean(column(results, "gain")) for name, results in by_optimizer.items()}
        for kind, by_optimizer in table.items()
    }
    patterns, diffuse = gain["patterns"], gain["diffuse"]
    best = max(GEPA, key=patterns.get)
    cost = {name: tokens_per_point(table["patterns"][name]) for name in ("default", best)}
    targets = {
        "patterns: twice GEPA": patterns["default"] >= 2 * patterns[best],
        "patterns: 1.5 times rrsi": patterns["default"] >= 1.5 * patterns["rrsi"],
        "patterns: 1.5 times activesaddler": patterns["default"] >= 1.5 * patterns["activesaddler"],
        "patterns: no more tokens a point than GEPA": cost["default"] <= cost[best],
        "diffuse: 0.8 times GEPA": diffuse["default"] >= 0.8 * max(diffuse[name] for name in GEPA),
        "null: moves in 10% of runs": fmean(column(table["null"]["default"], "moved")) <= 0.1,
    }
    return [name for name, met in targets.items() if not met]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=30)
    parser.add_argument("--first-seed", type=int, default=100)
    parser.add_argument("--worlds", nargs="+", choices=WORLDS, default=WORLDS)
    everyone = [*POLICIES, *GEPA]
    parser.add_argument("--optimizers", nargs="+", choices=everyone, default=everyone)
    parser.add_argument("--keep", type=Path, help="A file of results; given again, it resumes")
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    cells = [(w, o, seed) for seed in seeds for w in arguments.worlds for o in arguments.optimizers]
    with clean_environment() as scratch:
        table = play_all(cells, arguments.keep or Path(scratch, "results.jsonl"))
    print(f"Simulated, {len(seeds)} seeds. True held-out gain in points ± its standard error.\n")
    for kind, by_optimizer in table.items():
        report(kind, by_optimizer)
    panels = {
        f"{kind}: {'share of runs that moved' if kind == 'null' else 'true gain, points'}": {
            name: column(results, "moved" if kind == "null" else "gain")
            for name, results in by_optimizer.items()
        }
        for kind, by_optimizer in table.items()
    }
    bar_chart(panels, f"Simulated arena, {len(seeds)} seeds", OUTPUT / "arena.svg")
    runs = [run for by_optimizer in table.values() for r in by_optimizer.values() for run in r]
    missed = missed_targets(table) if len(cells) == len(seeds) * len(WORLDS) * len(everyone) else []
    if any(run["rollouts"] > ROLLOUTS or run["proposals"] > PROPOSALS for run in runs):
        missed.append("never over budget")
    sys.exit(f"Missed: {'; '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
