"""`git evolve run` in an arena world. The simulated agent and proposer count their own calls."""

import io
import json
import os
import subprocess
import sys
import tarfile
import tempfile
from collections import Counter
from pathlib import Path

from arena_world import START, edits_in
from common import commit, json_lines, served

HARNESS = "agent/edits.txt"
RELEASE = "11dd0e5"
"""The last commit whose default policy stacked one edit at a time."""


def export_release(folder):
    archive = subprocess.check_output(
        ["git", "archive", RELEASE, "bot", "policies"], cwd=Path(__file__).parents[2]
    )
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="tar")
    return folder / "bot"


def run_policy(world, policy, source=None):
    """The edits on the evolution branch, the calls, and each stated effect beside the true one.

    `source` is a folder with another version's code.
    """
    calls = Counter()

    def split(text):
        harness, brace, rest = text.partition("{")
        return harness, [json.loads(line) for line in (brace + rest).splitlines()]

    def agent(text):
        harness, requests = split(text)
        calls["rollouts"] += len(requests)
        edits = edits_in(harness)
        return json_lines(r | world.rollout(edits, r["id"], r["seed"]) for r in requests)

    def proposer(text):
        harness, [brief] = split(text)
        calls["proposals"] += 1
        return world.propose(harness, brief["failures"], brief["seed"])

    with tempfile.TemporaryDirectory() as root, served(agent) as act, served(proposer) as propose:
        _make(Path(root), world, policy, act, propose)

        def call(*command):
            env = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
            env |= {"PYTHONPATH": str(source)} if source else {}
            done = subprocess.run(command, cwd=root, env=env, capture_output=True, text=True)
            assert not done.returncode or "too small to start" in done.stderr, done.stderr
            return done.stdout

        def edits_at(revision):
            return edits_in(call("git", "show", f"{revision}:{HARNESS}"))

        call(sys.executable, "-m", "git_evolve", "run", "--seed", str(world.seed))
        landed, effects = edits_at("evolve/main"), []
        for line in call(sys.executable, "-m", "git_evolve", "log", "--json").splitlines():
            if effect := (entry := json.loads(line)).get("effect"):
                before, after = edits_at(f"{entry['commit']}~"), edits_at(entry["commit"])
                truth = world.true_score(after) - world.true_score(before)
                effects.append((effect["low"], truth, effect["high"]))
    return landed, calls["rollouts"], calls["proposals"], effects


def _make(root, world, policy, act, propose):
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
    commit(root, files | {HARNESS: START, "evolve.yaml": json.dumps(config)})
