"""How long it takes to prepare the evidence folder, in a real run with 1,000 traces of 100 KB."""

import json
import sys
import time
from contextlib import suppress
from unittest.mock import patch

from common import Quiet, clean_environment, commit, json_lines, print_table

from git_evolve.commands.run import run
from git_evolve.engine.evidence_folder import EvidenceFolder
from git_evolve.store.git.repository import Repository

TASKS, PROPOSALS, TARGET_SECONDS = 1000, 6, 1
RUNNER = """\
import json, random, sys
WORDS = "the agent called search with a query and got 12 rows for order A-1042, then read".split()
for request in map(json.loads, sys.stdin):
    luck = random.Random(request["seed"])
    steps = [{"role": "tool", "content": " ".join(luck.choices(WORDS, k=420))} for _ in range(50)]
    passed = luck.random() < 0.6
    result = {"score": float(passed), "feedback": "" if passed else "It gave up.", "trace": steps}
    print(json.dumps({"id": request["id"], "trial": request["trial"], **result}))
"""
PROPOSER = """\
import json, sys
path = f"agent/{json.load(sys.stdin)['seed']}.md"
open(path, "w").write("Try again.")
print(json.dumps({"edits": [{"component": "prompt", "hypothesis": "It helps.", "files": [path]}]}))
"""


class EnoughError(Exception):
    pass


def main():
    rows, prepare = [], EvidenceFolder.prepare

    def timed(folder, brief):
        start = time.perf_counter()
        archive = prepare(folder, brief)
        seconds = time.perf_counter() - start
        sizes = [(archive.root / p).stat().st_size for p, task in archive.files.items() if task]
        rows.append([brief.candidate, len(sizes), round(sum(sizes) / 1e6), round(seconds, 2)])
        if len(rows) == PROPOSALS:
            raise EnoughError
        return archive

    config = {
        "harness": ["agent/"],
        "tasks": {"evolve": "tasks.jsonl", "private": ["answer"]},
        "runner": {"command": [sys.executable, "-S", "run.py"]},
        "proposer": {"command": [sys.executable, "-S", "propose.py"]},
        "budget": {"rollouts": 12_500, "proposals": 80},
    }
    tasks = ({"id": f"t{n}", "answer": f"answer {n}"} for n in range(TASKS))
    files = {"evolve.yaml": json.dumps(config), "tasks.jsonl": json_lines(tasks)}
    files |= {"run.py": RUNNER, "propose.py": PROPOSER, "agent/system.md": "Help.\n"}
    with clean_environment() as home, patch.object(EvidenceFolder, "prepare", timed):
        commit(home / "repo", files)
        with suppress(EnoughError):
            run(Repository(home / "repo"), "main", Quiet())
    print_table(["Proposal", "Traces", "MB", "Seconds"], rows)
    return int(max(seconds for *_, seconds in rows[1:]) >= TARGET_SECONDS)


if __name__ == "__main__":
    sys.exit(main())
