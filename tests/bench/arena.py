"""A simulation: which optimizer gains most, in worlds whose true score is known?

Our policies run as the real command, on real repositories. `arena_world.py` draws the worlds. The
default policy was tuned on seeds from 1000 up, so report on lower ones.
"""

import argparse
import json
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from random import Random
from statistics import fmean

import arena_gepa
import numpy as np
import yaml
from arena_run import CUTS, Played, export_release, run_policy
from arena_world import FAMILIES, NULL_FAMILIES, World
from common import OUTPUT, bar_chart, clean_environment, print_table, summary

from git_evolve.config.policy import shipped_policies

RIVALS = ["rrsi", "activesaddler"]
BASELINE = "last release"
"""The default policy of the last release, run from its own code."""
OPTIMIZERS = ["default", BASELINE, *RIVALS, *arena_gepa.SETTINGS]
SHAKEN = ["shaken 1", "shaken 2"]
ALL = "all"


def constants():
    return yaml.safe_load(shipped_policies()["default"])["mixes"]


def shaken(cell):
    """By tuned constant, a factor that halves it, leaves it or doubles it."""
    chance = Random(str(tuple(cell)))
    return {key: chance.choice([0.5, 1, 2]) if cell[1] in SHAKEN else 1 for key in constants()}


def policy_of(cell):
    if cell[1] not in SHAKEN:
        return cell[1]
    factors = shaken(cell)
    return {"mixes": {key: type(value)(value * factors[key]) for key, value in constants().items()}}


def play(airline, release, cell):
    family, optimizer, seed = cell
    world = World(family, seed, airline)
    if optimizer in arena_gepa.SETTINGS:
        played = Played(*arena_gepa.optimize(world, optimizer), [], [], [])
    elif optimizer == BASELINE:
        played = run_policy(world, "default", release)
    elif optimizer in CUTS:
        played = run_policy(world, "default", cut=optimizer)
    else:
        played = run_policy(world, policy_of(cell))
    return {
        "cell": cell,
        "gain": 100 * (world.true_score(played.landed) - world.true_score([])),
        "tokens": 100 * (world.growth(played.landed) - 1),
        "moved": bool(played.landed),
        "spent": played.rollouts / world.traits.rollouts,
        "proposed": played.proposals / world.traits.proposals,
        "covered": [low - 1e-4 <= truth <= high + 1e-4 for low, truth, high in played.effects],
        "promotions": played.promotions,
        "refusals": played.refusals,
        "front": played.front,
    }


def play_all(cells, saved, player, processes):
    """Each result is saved as it comes, so that a stopped benchmark can go on."""
    lines = saved.read_text().splitlines() if saved.exists() else []
    done = {tuple(result["cell"]): result for result in map(json.loads, lines)}
    with ProcessPoolExecutor(processes) as pool, saved.open("a") as file:
        for result in pool.map(player, [cell for cell in cells if cell not in done]):
            done[result["cell"]] = result
            print(json.dumps(result), file=file, flush=True)
    return done


def by_family(cells, done):
    table = {}
    for cell in cells:
        for family in (cell[0], *[ALL] * (cell[0] in FAMILIES)):
            table.setdefault(family, {}).setdefault(cell[1], []).append(done[cell])
    return dict(sorted(table.items(), key=lambda row: (row[0] in NULL_FAMILIES, row[0] == ALL)))


def column(results, name):
    return [result[name] for result in results]


def gain(results):
    return fmean(column(results, "gain"))


def tokens_per_point(results):
    return fmean(column(results, "tokens")) / gain(results) if gain(results) > 0 else float("inf")


def coverage(results):
    return fmean([each for result in results for each in result["covered"]] or [0])


def report(table):
    def cell(family, results):
        moved = f"moved in {sum(column(results, 'moved'))} of {len(results)}"
        return moved if family in NULL_FAMILIES else summary(column(results, "gain"), 1)

    names = list(next(iter(table.values())))
    rows = [
        [family, *(cell(family, row[name]) if name in row else "" for name in names)]
        for family, row in table.items()
    ]
    print_table(["Family", *names], rows)
    rows = [
        [
            name,
            f"{tokens_per_point(results):.1f}%",
            *(f"{fmean(column(results, key)):.0%}" for key in ("moved", "spent", "proposed")),
            f"{coverage(results):.0%}" if coverage(results) else "",
        ]
        for name, results in table.get(ALL, {}).items()
    ]
    header = ["Tokens a point", "Moved", "Rollouts used", "Proposals used", "Effects covered"]
    print_table(["Optimizer", *header], rows)


def promotions_covered(results):
    promotions = [each for result in results for each in result["promotions"]]
    return fmean([low <= truth <= high for low, truth, high, _ in promotions] or [0])


def report_promotions(row):
    """What the proofs stated beside the truth, and why the other runs promoted nothing."""
    rows = []
    for name in row.keys() & {"default", BASELINE}:
        promotions = [each for result in row[name] for each in result["promotions"]]
        idle = [result["refusals"] for result in row[name] if not result["moved"]]
        causes = Counter(refusals[0][0] if refusals else "no proof" for refusals in idle)
        means = (f"{100 * fmean([each[at] for each in promotions] or [0]):.1f}" for at in (3, 1))
        rows.append([name, *means, f"{promotions_covered(row[name]):.0%}", dict(causes)])
    print_table(["Optimizer", "Stated gain", "True gain", "Covered", "Promoted nothing"], rows)


def front_figures(results):
    """How often its intervals hold the truth, and its cheapest is cheaper than its strongest."""
    fronts = [result.get("front", ()) for result in results]
    figures = {
        name: [m[name]["low"] <= m[name]["true"] <= m[name]["high"] for f in fronts for m in f]
        for name in ("score", "cost")
    }
    ends = ((f[0], min(f, key=lambda m: m["cost"]["change"])) for f in fronts if len(f) > 1)
    figures["cheaper"] = [low["cost"]["true"] < top["cost"]["true"] for top, low in ends]
    return figures


def report_front(results):
    members = [member for result in results for member in result.get("front", ())]
    means = (fmean([m["score"][key] for m in members] or [0]) for key in ("change", "true"))
    counts = (f"{sum(each)} of {len(each)}" for each in front_figures(results).values())
    header = ["Stated gain", "True gain", "Score covered", "Cost covered", "Cheapest is cheaper"]
    print_table(["", *header], [["front", *(f"{100 * mean:.1f}" for mean in means), *counts]])


def missed_targets(table):
    """Of those whose optimizers and families have been played."""
    every, targets = table.get(ALL, {}), {}
    if ours := every.get("default"):
        targets["effects covered 80%"] = coverage(ours) >= 0.8
        targets["promotions covered 85%"] = promotions_covered(ours) >= 0.85
        for (name, held), least in zip(front_figures(ours).items(), (0.8, 0.8, 0.95), strict=True):
            targets[f"front: {name} {least:.0%}"] = fmean(held or [1]) >= least
        shares = {BASELINE: 1, **dict.fromkeys(RIVALS, 1), **dict.fromkeys(arena_gepa.SETTINGS, 2)}
        for name in every.keys() & shares:
            targets[f"{shares[name]} times {name}"] = gain(ours) >= shares[name] * gain(every[name])
        for name in every.keys() & CUTS:
            targets[f"90% when cut by {name}"] = gain(every[name]) >= 0.9 * gain(ours)
    if (capped := table.get("cap on cost", {})).keys() >= {"default", BASELINE}:
        targets["cap: 1.5 times"] = gain(capped["default"]) >= 1.5 * gain(capped[BASELINE])
        last_words = (
            r["refusals"][-1][0] for r in capped["default"] if r["refusals"] and not r["moved"]
        )
        targets["cap: ends 5%"] = Counter(last_words)["total_cost"] <= 0.05 * len(capped["default"])
    for family in table.keys() & NULL_FAMILIES:
        if results := table[family].get("default"):
            targets[f"{family}: moves in 10%"] = fmean(column(results, "moved")) <= 0.1
    return [name for name, met in targets.items() if not met]


def report_constants(row):
    """Returns the changes that cost a fifth of the gain, or more.

    Each shaken run changes many constants at random, and one regression tells their effects apart.
    Runs are compared within a world, since worlds differ far more than settings do.
    """
    changes = [(key, factor) for key in constants() for factor in (0.5, 2)]
    worlds = list(zip(*row.values(), strict=True))
    gains = np.array([column(runs, "gain") for runs in worlds])
    factors = [[shaken(run["cell"]) for run in runs] for runs in worlds]
    on = np.array([[[run[key] == by for key, by in changes] for run in runs] for runs in factors])
    x = (on - on.mean(axis=1, keepdims=True)).reshape(-1, len(changes))
    y = (gains - gains.mean(axis=1, keepdims=True)).ravel()
    effects, [squares], *_ = np.linalg.lstsq(x, y)
    noise = squares / (len(y) - len(worlds) - len(changes))
    errors = np.sqrt(noise * np.linalg.inv(x.T @ x).diagonal())
    cells = [f"{effect:+.1f} ± {error:.1f}" for effect, error in zip(effects, errors, strict=True)]
    print_table(
        ["Constant", "Halved", "Doubled"], zip(constants(), cells[::2], cells[1::2], strict=True)
    )
    means = {name: summary(column(results, "gain"), 1) for name, results in row.items()}
    print_table(list(means), [means.values()])
    limit = -gain(row["default"]) / 5
    return [f"{key} x {by}" for (key, by), e in zip(changes, effects, strict=True) if e <= limit]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("airline", type=Path, help="A CSV file: harness, parent, mean_of_10")
    parser.add_argument("--seeds", type=int, default=8, help="Worlds of each family")
    parser.add_argument("--first-seed", type=int, default=0)
    families = [*FAMILIES, *NULL_FAMILIES]
    parser.add_argument("--families", nargs="+", choices=families, default=families)
    parser.add_argument("--optimizers", nargs="+", choices=OPTIMIZERS + CUTS, default=OPTIMIZERS)
    parser.add_argument("--constants", action="store_true", help="Halve and double each instead")
    parser.add_argument("--keep", type=Path, help="A file of results; given again, it resumes")
    parser.add_argument("--processes", type=int)
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    optimizers = ["default", *SHAKEN] if arguments.constants else arguments.optimizers
    cells = [
        (family, optimizer, seed)
        for seed in seeds
        for family in arguments.families
        for optimizer in optimizers
        if family in FAMILIES or not (arguments.constants or optimizer in RIVALS)
    ]
    with clean_environment() as scratch:
        player = partial(play, arguments.airline, export_release(scratch / "release"))
        saved = arguments.keep or Path(scratch, "results.jsonl")
        table = by_family(cells, play_all(cells, saved, player, arguments.processes))
    print(f"Simulated, {len(seeds)} seeds. True held-out gain in points ± its standard error.\n")
    if arguments.constants:
        missed = report_constants(table[ALL])
    else:
        report(table)
        report_promotions(table.get(ALL, {}))
        report_front(table.get(ALL, {}).get("default", []))
        panels = {
            family: {name: column(results, "gain") for name, results in row.items()}
            for family, row in table.items()
            if family not in NULL_FAMILIES
        }
        if panels:
            bar_chart(panels, "True gain in points, in simulated worlds", OUTPUT / "arena.svg")
        missed = missed_targets(table)
    runs = [run for row in table.values() for results in row.values() for run in results]
    if any(max(run["spent"], run["proposed"]) > 1 for run in runs):
        missed.append("never over budget")
    sys.exit(f"Missed: {'; '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
