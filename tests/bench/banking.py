"""The default policy beside the `gepa` package, on the demo's real model and BANKING77.

Both get the same agent, moves, tasks and number of model calls, which the model's server counts.
"""

import argparse
import json
import os
import random
import runpy
import shutil
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple
from pathlib import Path
from statistics import fmean

import gepa
import yaml
from common import Quiet, clean_environment, commit, print_table, summary
from gepa.core.data_loader import ListDataLoader

from git_evolve.commands.common.loading import load_project
from git_evolve.commands.run import run
from git_evolve.demo.model import Model
from git_evolve.demo.repository import DemoPlan, port_of, prepare
from git_evolve.demo.server import Completion, serving
from git_evolve.proposers.search import drop_moves, setting_moves
from git_evolve.records import digest

SEEDS = [0, 1, 2]
EVOLVE, DEV, HELD_OUT, CALLS = 30, 30, 100, 300
SETTINGS, PROMPT = "agent/config.yaml", "agent/system.md"
OURS, GEPA = "git-evolve", "GEPA"


class Meter:
    """Counts the calls that reach the model's server, and their tokens.

    To save CPU time, it keeps each reply in a file. Since the last `reset`, the nth call with one
    request gets the nth reply that the model ever drew for it, so repeats are still new samples.
    """

    def __init__(self, complete, file):
        self._complete, self._file, self._lock = complete, file, threading.Lock()
        file.touch()
        self._drawn = dict(map(json.loads, file.read_text().splitlines()))
        self.reset()

    def reset(self):
        self._asked, self.calls, self.tokens = Counter(), 0, 0

    def __call__(self, request):
        asked = request.model_dump_json()
        with self._lock:
            self._asked[asked] += 1
            key = digest(asked, self._asked[asked])
        completion = Completion(*self._drawn[key]) if key in self._drawn else None
        completion = completion or self._complete(request)
        with self._lock:
            if key not in self._drawn:
                self._drawn[key] = astuple(completion)
                with self._file.open("a") as file:
                    print(json.dumps([key, self._drawn[key]]), file=file)
            self.calls += 1
            self.tokens += completion.prompt_tokens + completion.completion_tokens
        return completion


class Agent:
    """A copy of the demo's agent, outside git. A harness is {path: text} of the editable files."""

    def __init__(self, repo, root):
        self.root = root
        shutil.copytree(repo.root / "agent", root / "agent")
        self.start = self.read()

    def read(self):
        return {path: (self.root / path).read_text() for path in (SETTINGS, PROMPT)}

    def write(self, harness):
        for path, text in harness.items():
            (self.root / path).write_text(text)

    def scores(self, harness, tasks):
        self.write(harness)
        router = runpy.run_path(self.root / "agent/router.py")["Router"]()
        with router.client, ThreadPoolExecutor(2) as pool:
            routings = pool.map(router.route, [task["text"] for task in tasks])
            return [float(r.tool == t["label"]) for r, t in zip(routings, tasks, strict=True)]


class Adapter:
    """Runs the agent for GEPA, and proposes the `search` proposer's moves in that one's manner."""

    def __init__(self, agent, search, seed):
        self.agent, self.settings = agent, search.settings[SETTINGS]
        self.chance, self.tries = random.Random(seed), Counter()
        self.opening = {move.edit.move for move in self.moves(agent.start)}

    def evaluate(self, batch, candidate, capture_traces=False):
        scores = self.agent.scores(candidate, batch)
        return gepa.EvaluationBatch(scores, scores, batch if capture_traces else None)

    def make_reflective_dataset(self, candidate, eval_batch, components_to_update):
        return dict.fromkeys(components_to_update, eval_batch.trajectories)

    def moves(self, harness):
        self.agent.write(harness)
        for key, setting in self.settings.items():
            yield from setting_moves(self.agent.root, SETTINGS, key, setting)
        yield from drop_moves(self.agent.root, PROMPT)

    def propose_new_texts(self, candidate, reflective_dataset, components_to_update):
        """Untried moves and settings go first, then the nearest value. None leads back.

        Three tasks often reject a good move, so each comes up again once all have been tried.
        """
        moves = [move for move in self.moves(candidate) if move.edit.move in self.opening]
        self.chance.shuffle(moves)
        move = min(moves, key=self.rank)
        self.tries.update({move.edit.move, move.subject})
        move.apply()
        return self.agent.read()

    def rank(self, move):
        is_known = move.subject in self.tries
        return self.tries[move.edit.move], is_known, move.kind != "set", abs(move.distance)


class Tasks(ListDataLoader):
    """GEPA's cache goes by a task's id, and would take the nth of one list for the other's."""

    def all_ids(self):
        return [task["id"] for task in self.items]

    def fetch(self, ids):
        by_id = {task["id"]: task for task in self.items}
        return [by_id[name] for name in ids]


def search_with_gepa(repo, agent, meter, seed):
    """It finishes the iteration in which the calls run out, and so gets a few more than we do."""
    search = load_project(repo, repo.resolve("HEAD")).config.proposer.search
    return gepa.optimize(
        agent.start,
        Tasks(tasks_in(repo, "evolve")),
        Tasks(tasks_in(repo, "dev")),
        adapter=Adapter(agent, search, seed),
        candidate_selection_strategy="current_best",  # its best setting in the arena
        module_selector="all",
        cache_evaluation=True,
        stop_callbacks=lambda state: meter.calls >= CALLS,
        logger=Quiet(),
        seed=seed,
    ).best_candidate


def search_with_ours(repo, agent, meter, seed):
    """Only what the run has proved and promoted counts."""
    tip = run(repo, "main", Quiet(), seed=seed).incumbent
    assert meter.calls <= CALLS, f"the run paid for {meter.calls} calls"
    return {path: repo.git("show", f"{tip}:{path}") + "\n" for path in agent.start}


SEARCHES = {OURS: search_with_ours, GEPA: search_with_gepa}


def tasks_in(repo, split):
    return list(map(json.loads, (repo.root / f"evals/{split}.jsonl").read_text().splitlines()))


def make_repository(root, file, seed):
    """The demo's, with fewer tasks to search on, and with CALLS rollouts."""
    repo = prepare(root, DemoPlan(file, HELD_OUT, None, "default", None, seed), Quiet())
    config = yaml.safe_load((root / "evolve.yaml").read_text())
    config["tasks"]["dev"], config["budget"] = "evals/dev.jsonl", {"rollouts": CALLS}
    config["runner"].pop("persistent")  # it would leave this budget too few mixes
    lines = (root / "evals/evolve.jsonl").read_text().splitlines(keepends=True)
    files = {"evals/evolve.jsonl": lines[:EVOLVE], "evals/dev.jsonl": lines[EVOLVE:][:DEV]}
    files = {path: "".join(own) for path, own in files.items()}
    commit(root, files | {"evolve.yaml": yaml.safe_dump(config, sort_keys=False)})
    return repo


def play(folder, file, meter, seed, names):
    repo = make_repository(folder / "repository", file, seed)
    agent = Agent(repo, folder / "copy")

    def on_held_out(harness):
        meter.reset()
        return fmean(agent.scores(harness, tasks_in(repo, "heldout"))), meter.tokens

    with serving(meter, port_of(repo)) as url:
        os.environ.update(OPENAI_BASE_URL=url, OPENAI_API_KEY="dummy")
        before, tokens_before = on_held_out(agent.start)
        for name in names:
            meter.reset()
            harness, calls = SEARCHES[name](repo, agent, meter, seed), meter.calls
            after, tokens = on_held_out(harness)
            result = {"before": before, "gain": 100 * (after - before), "calls": calls}
            result["tokens"] = tokens / tokens_before - 1
            print(name, seed, result, yaml.safe_load(harness[SETTINGS]), file=sys.stderr)
            yield name, result


def row(name, runs):
    gains, mean = [r["gain"] for r in runs], {key: fmean(r[key] for r in runs) for key in runs[0]}
    return [
        name,
        f"{mean['before']:.2f}",
        ", ".join(f"{gain:+.0f}" for gain in gains),
        summary(gains, 1),
        ", ".join(str(r["calls"]) for r in runs),
        f"{mean['tokens']:+.0%}",
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", type=Path, help="BANKING77's train.csv")
    parser.add_argument("--seeds", type=int, nargs="+", default=SEEDS)
    parser.add_argument("--only", choices=SEARCHES)
    arguments = parser.parse_args()
    cache = os.environ.setdefault("XDG_CACHE_HOME", str(Path.home() / ".cache"))
    meter = Meter(Model().complete, Path(cache, "git-evolve", "banking-replies.jsonl"))
    results = {name: [] for name in SEARCHES if arguments.only in (None, name)}
    with clean_environment() as home:
        for seed in arguments.seeds:
            for name, result in play(home / str(seed), arguments.tasks, meter, seed, results):
                results[name].append(result)
    header = ["Score before", "Gain by seed", "Mean gain", "Paid calls", "Tokens a message"]
    print_table(["Search", *header], [row(name, runs) for name, runs in results.items()])


if __name__ == "__main__":
    main()
