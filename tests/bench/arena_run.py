"""`git evolve run` in an arena world. The simulated agent and proposer count their own calls."""

import io
import json
import os
import signal
import subprocess
import sys
import tarfile
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from arena_world import START, edits_in
from common import commit, json_lines, served

HARNESS = "agent/edits.txt"
RELEASE = "d7b198d"
INVOCATIONS = 20
CUTS = ["rounds", "usd", "kills"]
"""Ways to spend one budget in INVOCATIONS invocations."""


@dataclass
class Played:
    landed: list
    """The edits on the evolution branch."""
    rollouts: int
    proposals: int
    effects: list
    """For each edit's stated effect: its lower bound, the truth, and its upper bound."""
    promotions: list
    """The same for each promotion, and then the gain that it stated."""
    refusals: list
    """For each proof that promoted nothing, its rule, and the true and the stated gain."""
    front: list = ()
    """For each member, its entry with the `true` score and cost added."""


def export_release(folder):
    archive = subprocess.check_output(
        ["git", "archive", RELEASE, "bot", "policies"], cwd=Path(__file__).parents[2]
    )
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="tar")
    return folder / "bot"


def run_policy(world, policy, source=None, cut=None, settings=None):
    """`source` is a folder with another version's code, and `cut` is one of CUTS.

    `settings` replace sections of the config.
    """
    calls, running = Counter(), []

    def split(text):
        harness, brace, rest = text.partition("{")
        return harness, [json.loads(line) for line in (brace + rest).splitlines()]

    def agent(text):
        harness, requests = split(text)
        calls["rollouts"] += len(requests)
        edits, price = edits_in(harness), {"usd": 1} if cut == "usd" else {}
        if running and calls["rollouts"] >= calls["kill at"]:
            calls["rollouts"] -= len(requests)
            running.pop().send_signal(signal.SIGKILL)
        return json_lines(r | world.rollout(edits, r["id"], r["seed"]) | price for r in requests)

    def proposer(text):
        harness, [brief] = split(text)
        calls["proposals"] += 1
        return world.propose(harness, brief["failures"], brief["seed"])

    with tempfile.TemporaryDirectory() as root, served(agent) as act, served(proposer) as propose:
        _make(Path(root), world, policy, act, propose, settings or {})

        env = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
        env |= {"PYTHONPATH": str(source)} if source else {}
        evolve = (sys.executable, "-m", "git_evolve")
        run = (*evolve, "run", "--seed", str(world.seed))

        def call(*command):
            done = subprocess.run(command, cwd=root, env=env, capture_output=True, text=True)
            assert not done.returncode or "too small to start" in done.stderr, done.stderr
            return done.stdout

        def edits_at(revision):
            return edits_in(call("git", "show", f"{revision}:{HARNESS}"))

        def true_gain(before, after):
            return world.true_score(edits_at(after)) - world.true_score(edits_at(before))

        for done in range(1, INVOCATIONS if cut else 0):
            if cut == "rounds":
                call(*run, "--rounds", str(max(world.traits.proposals // INVOCATIONS, 1)))
            elif cut == "usd":
                call(*run, "--usd", str(world.traits.rollouts / INVOCATIONS))
            else:
                calls["kill at"] = world.traits.rollouts * done // INVOCATIONS
                quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
                running.append(process := subprocess.Popen(run, cwd=root, env=env, **quiet))
                process.wait()
                running.clear()
        call(*run)
        played = Played(edits_at("evolve/main"), calls["rollouts"], calls["proposals"], [], [], [])
        for line in call(*evolve, "log", "--json").splitlines():
            if effect := (entry := json.loads(line)).get("effect"):
                truth = true_gain(f"{entry['commit']}~", entry["commit"])
                played.effects.append((effect["low"], truth, effect["high"]))
        if not source:
            played.front = judged_front(world, call(*evolve, "front", "--json"), edits_at)
        for terms, verdict in _proofs(root):
            found, truth = verdict["comparison"], true_gain(terms["base"], terms["commit"])
            stated = found and (found["low"], found["high"], found["candidate"] - found["base"])
            if verdict["outcome"] == "accepted":
                played.promotions.append((stated[0], truth, *stated[1:]))
            else:
                played.refusals.append((verdict["rule"], truth, stated))
    return played


def judged_front(world, printed, edits_at):
    members = [json.loads(line) for line in printed.splitlines()]
    for member in members:
        edits = edits_at(member["commit"])
        member["score"]["true"] = world.true_score(edits) - world.true_score([])
        member["cost"]["true"] = world.growth(edits) - 1
    return members


def _proofs(root):
    """Each finished proof's terms and verdict, from the journal."""
    grep = ["git", "grep", "-hE", '"proof_(opened|closed)"', "refs/evolve/journal", "--", "runs"]
    lines = subprocess.run(grep, cwd=root, stdout=subprocess.PIPE, text=True).stdout.splitlines()
    terms = None
    for record in sorted(map(json.loads, lines), key=lambda record: record["at"]):
        if record["kind"] == "proof_opened":
            terms = record
        else:
            yield terms, record["verdict"]


def _make(root, world, policy, act, propose, settings):
    edit = {"component": "prompt", "hypothesis": "It mends a failure.", "files": [HARNESS]}
    rewrite = f'new=$(cat {HARNESS} - | {propose}); echo "$new" > {HARNESS}'
    evolve, dev = world.tasks("evolve"), world.tasks("dev")
    if policy == "activesaddler" and not dev:  # it does not start without them
        evolve, dev = evolve[len(evolve) // 3 :], evolve[: len(evolve) // 3]
    splits = {split: names for split, names in {"evolve": evolve, "dev": dev}.items() if names}
    config = {
        "harness": ["agent/"],
        "tasks": {split: f"{split}.jsonl" for split in splits},
        "runner": {"command": f"cat {HARNESS} - | {act}"},
        "proposer": {"command": f"{rewrite}; echo '{json.dumps({'edits': [edit]})}'"},
        "policy": policy,
        "budget": {"rollouts": world.traits.rollouts, "proposals": world.traits.proposals},
    }
    files = {f"{s}.jsonl": json_lines({"id": name} for name in splits[s]) for s in splits}
    commit(root, files | {HARNESS: START, "evolve.yaml": json.dumps(config | settings)})
