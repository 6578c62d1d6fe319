"""Plays recorded conversations through `review`, and checks which model calls are paid for.

The argument is tau-bench's `gpt-4o-airline.json`. The agent takes its customers' and its tools'
messages from the recordings, and a stand-in provider takes the model's from them.
"""

import argparse
import json
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import yaml
from common import clean_environment, commit, json_lines, print_table

sys.path.insert(0, str(Path(__file__).parents[1]))
from support.agents_provider import KEY, AgentsProvider
from support.project import HERE

RUNNER = """\
import json, os, sys
sys.path[:0] = ["agent"]
from chat import chat
from tools import result
recordings = json.load(open(os.environ["RECORDINGS"]))
for request in map(json.loads, sys.stdin):
    recording, messages = recordings[int(request["id"])], []
    for message in recording["traj"]:
        if message["role"] == "assistant":
            message = chat(messages, user=request["id"])
        elif message["role"] == "tool":
            message = message | {"content": result(message["name"], message["content"])}
        messages.append(message)
    score = recording["reward"]
    print(json.dumps({"id": request["id"], "trial": request["trial"], "score": score}))
"""


def tools_file(changed=None):
    return f"def result(name, text):\n    return text + '!' if name == {changed!r} else text\n"


def calls_after(recordings, is_start):
    """Each model call that follows such a message, as its conversation and its place there."""
    calls = []
    for number, recording in enumerate(recordings):
        has_started = False
        for place, message in enumerate(recording["traj"]):
            has_started |= is_start(message)
            calls += [(number, place)] if has_started and message["role"] == "assistant" else []
    return calls


def review(root, provider, changed):
    """The calls that the provider answered for it, and its bill."""
    provider.requests, provider.bill = [], 0
    subprocess.run(["git", "switch", "-qc", changed], cwd=root, check=True)
    commit(root, {"agent/tools.py": tools_file(changed)})
    subprocess.run(["git", "switch", "-q", "-"], cwd=root, check=True)
    command = [sys.executable, "-m", "git_evolve", "review", changed, "--base", "HEAD"]
    done = subprocess.run(command, cwd=root, capture_output=True, text=True)
    assert done.returncode in (0, 1), done.stderr
    return Counter((int(r["user"]), len(r["messages"])) for r in provider.requests), provider.bill


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", type=Path)
    parser.add_argument("--all", action="store_true", help="edit every tool, and not just three")
    arguments = parser.parse_args()
    recordings = json.loads(arguments.recordings.read_text())
    used = ({m["name"] for m in each["traj"] if m["role"] == "tool"} for each in recordings)
    uses = Counter(name for names in used for name in names)
    ranked = sorted(uses, key=lambda name: (-uses[name], name))
    edited = ranked if arguments.all else [ranked[0], ranked[len(ranked) // 2], ranked[-1]]

    def answer(request):
        return recordings[int(request["user"])]["traj"][len(request["messages"])]

    with clean_environment() as scratch, AgentsProvider(answer) as provider:
        os.environ |= {"OPENAI_API_KEY": KEY, "OPENAI_BASE_URL": provider.url}
        config = {
            "harness": ["agent/"],
            "tasks": {"evolve": "tasks.jsonl"},
            "runner": {
                "command": [sys.executable, "-S", "-B", "run.py"],
                "env": ["OPENAI_*", f"RECORDINGS={arguments.recordings.resolve()}"],
                "persistent": True,
                "check_files": False,
            },
            "sandbox": {"read": [str(arguments.recordings.resolve())]},
            "policy": {"extends": "rrsi", "gate": {"trials": 1}, "critic": {"smoke_tasks": 0}},
        }
        files = {"run.py": RUNNER, "chat.py": (HERE / "chat.py").read_text()}
        files["tasks.jsonl"] = json_lines({"id": str(n)} for n in range(len(recordings)))
        files |= {"agent/tools.py": tools_file(), "evolve.yaml": yaml.safe_dump(config)}
        commit(root := scratch / "repo", files)

        every = Counter(calls_after(recordings, lambda message: True))
        paid, whole = review(root, provider, "no-such-tool")
        extra = (paid - every).total()
        rows = [["None: the base alone", "", every.total(), (paid & every).total(), "100%"]]
        rows.append(["Changes nothing", 0, 0, extra, "" if extra else "0%"])
        is_met = paid == every
        for tool in edited:
            due = Counter(calls_after(recordings, lambda m, tool=tool: m.get("name") == tool))
            paid, bill = review(root, provider, tool)
            # Each review takes a new trial, and so pays for the base's calls once.
            row = [uses[tool], due.total(), (paid - every).total(), f"{bill / whole - 1:.1%}"]
            rows.append([f"Changes the results of `{tool}`", *row])
            is_met &= paid == every + due
    print_table(["Edit", "Fires in", "Calls after that", "Calls paid for", "Dollars"], rows)
    sys.exit(0 if is_met else "Other calls were paid for than those after the edit's first effect.")


if __name__ == "__main__":
    main()
