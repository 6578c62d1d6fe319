"""A simulation: what replay gains for the same dollars, in the worlds of `arena_calls.py`.

The real command runs on real repositories, and the agent's calls go through the real gateway to a
simulated provider. Replay was tuned on seeds from 1000 up, so report on lower ones.
"""

import argparse
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

import arena_gepa
from arena import column, coverage, gain, play_all, promotions_covered
from arena_calls import CallingWorld, served_agent
from arena_run import HARNESS, Played, run_policy
from common import clean_environment, print_table, summary

WITHOUT = "gateway: false"
OPTIMIZERS = ["default", WITHOUT, *arena_gepa.SETTINGS]


def play(cell):
    optimizer, seed = cell
    world = CallingWorld(seed)
    if optimizer in arena_gepa.SETTINGS:  # its edits' added tokens are not held against it
        played = Played(*arena_gepa.optimize(world, optimizer), [], [], [])
        spent = played.rollouts / world.traits.rollouts
    else:
        budget = {"usd": world.usd, "rollouts": 10**6, "proposals": world.traits.proposals}
        with served_agent(world, HARNESS) as (runner, provider):
            settings = {"runner": runner | {"gateway": optimizer != WITHOUT}, "budget": budget}
            played = run_policy(world, "default", settings=settings)
        spent = provider.bill / world.usd
    return {
        "cell": cell,
        "gain": 100 * (world.true_score(played.landed) - world.true_score([])),
        "moved": bool(played.landed),
        "spent": spent,
        "covered": [low - 1e-4 <= truth <= high + 1e-4 for low, truth, high in played.effects],
        "promotions": played.promotions,
        "refusals": played.refusals,
    }


def report(table):
    """Returns the targets that are missed."""
    rows = [
        [
            name,
            summary(column(results, "gain"), 1),
            f"{sum(column(results, 'moved'))} of {len(results)}",
            f"{max(column(results, 'spent')):.1%}",
            *(f"{share(results):.0%}" for share in (coverage, promotions_covered)),
        ]
        for name, results in table.items()
    ]
    covered = ["Effects covered", "Promotions covered"]
    print_table(["Optimizer", "True gain", "Moved", "Most spent", *covered], rows)
    times = {WITHOUT: 1.4, **dict.fromkeys(arena_gepa.SETTINGS, 3)}
    return [
        f"{times[name]} times {name}"
        for name in table.keys() & times
        if "default" in table and gain(table["default"]) < times[name] * gain(table[name])
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=24)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--optimizers", nargs="+", choices=OPTIMIZERS, default=OPTIMIZERS)
    parser.add_argument("--keep", type=Path, help="A file of results; given again, it resumes")
    parser.add_argument("--processes", type=int)
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    cells = [(optimizer, seed) for seed in seeds for optimizer in arguments.optimizers]
    with clean_environment() as scratch:
        done = play_all(
            cells, arguments.keep or scratch / "results.jsonl", play, arguments.processes
        )
    print(f"Simulated, {len(seeds)} worlds. True held-out gain in points ± its standard error.\n")
    missed = report({name: [done[name, seed] for seed in seeds] for name in arguments.optimizers})
    sys.exit(f"Missed: {'; '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
