"""A scripted agent and its runner. The harness's files decide how it does.

`agent/*.json` are merged into its behaviour; `world.json`, outside the repository, overrides them.
Task n passes if n < solves, unless a key `fixes...` or `breaks...` lists it. Every request is
logged, so that tests count rollouts from outside.
"""

import json
import os
import random
import sys
import time
from pathlib import Path

outside = Path(os.environ["OUTSIDE"])
agent = {"solves": 0, "tokens": 100, "noise": 0}
for file in [*sorted(Path("agent").glob("*.json")), outside / "world.json"]:
    agent |= json.loads(file.read_text())
for key, overrides in agent.get("with", {}).items():
    agent |= overrides if key in agent else {}
for key, overrides in agent.get("without", {}).items():
    agent |= {} if key in agent else overrides
for key in agent:
    if key.startswith("more_tokens"):
        agent["tokens"] += agent[key]
if "sections" in agent:  # by heading in the prompt, the tasks that fail without that section
    prompt = Path("agent/system.md").read_text()
    agent["tokens"] = len(prompt.split())
    agent["breaks"] = [
        n for name, own in agent["sections"].items() if name not in prompt for n in own
    ]


def tokens_for(task):
    """Each key `times...` maps a task's number, or `other`, to a factor."""
    tokens = agent["tokens"]
    for key in agent:
        if key.startswith("times"):
            tokens *= agent[key].get(str(task["n"]), agent[key].get("other", 1))
    return tokens


def applies(key, task):
    return agent.get(key) == "all" or task["n"] in agent.get(key, ())


for line in sys.stdin:
    request = json.loads(line)
    task, reply = request["task"], {"id": request["id"], "trial": request["trial"]}
    call = {**request, "agent": agent, "cwd": str(Path.cwd()), "env": sorted(os.environ)}
    call |= {"pid": os.getpid(), "at": time.time()}
    if agent.get("report_branch") or "orphans" in agent:
        import subprocess  # only here, since the tests start this script thousands of times
    if agent.get("report_branch"):
        call["branch"] = subprocess.getoutput("git branch --show-current")
    with (outside / "calls.jsonl").open("a") as log:
        log.write(json.dumps(call) + "\n")
    is_counted = any(key.endswith("_call") for key in agent)
    calls = (outside / "calls.jsonl").read_text().count("\n") if is_counted else 1
    for key, release in (("stall_at_call", "released"), ("stall_again_at_call", "released-again")):
        if calls >= agent.get(key, 10**9):
            (own := outside / f"stalled-{os.getpid()}").write_text(str(os.getpid()))
            own.replace(outside / "stalled")  # several may stall at once
            for _ in range(1200):
                if (outside / release).exists():
                    break
                time.sleep(0.05)
    time.sleep(agent.get("seconds", 0))
    if applies("orphans", task):
        orphan = subprocess.Popen(["sleep", "60"], start_new_session=True)
        with (outside / "pids").open("a") as pids:
            pids.write(f"{orphan.pid}\n")
    if applies("hangs", task):
        time.sleep(60)
    if applies("crashes", task):
        raise RuntimeError(agent.get("last_words", "the agent fell over"))
    is_down = not agent.get("errors_until_call", 0) < calls < agent.get("errors_from_call", 10**9)
    if applies("errors", task) or is_down:
        print(json.dumps(reply | {"error": agent.get("error", "provider returned 503")}))
        continue
    if raw := agent.get("raw", {}).get(request["id"]):
        print(raw.replace("TRIAL", str(request["trial"])))
        continue
    passed = task["n"] < agent["solves"]
    for key in agent:
        if key.startswith(("fixes", "breaks")) and applies(key, task):
            passed = key.startswith("fixes")
    luck = request["id"] if agent.get("caches") else request["seed"]
    if random.Random(f"{luck}{agent}").random() < agent["noise"]:
        passed = not passed
    if applies("flaky", task):
        passed = random.Random(f"flaky {luck}{agent}").random() < 0.5
    passed &= calls > agent.get("degraded_until_call", 0)
    if agent.get("ungraded"):
        reply["output"] = f"reply-{task['n']}" if passed else agent.get("output", "no idea")
    else:
        reply["score"] = float(passed)
        reply["feedback"] = "" if passed else task.get("symptom", f"expected {task.get('answer')}")
    reply |= {key: agent[key] for key in ("tokens", "usd", "metrics") if key in agent}
    reply |= {"tokens": tokens_for(task)}
    if "waits" in agent:  # as it reports them; no time passes
        reply["seconds"] = agent["waits"].get(str(task["n"]), agent["waits"]["other"])
    if task["n"] in agent.get("reports_recall", ()):
        is_found = random.Random(f"recall {luck}{agent}").random() < agent["recall"]
        reply["metrics"] = {"fraud_recall": float(is_found)}
    reply |= {"usd": task["usd"]} if "usd" in task else {}
    reply |= agent.get("also", {})
    print("thinking...")
    print(json.dumps(reply | {"trace": agent.get("trace", [f"worked on {request['id']}"])}))
