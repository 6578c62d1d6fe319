"""A scripted agent and its runner. The harness's files decide how it does.

`agent/*.json` are merged into its behaviour; `world.json`, outside the repository, overrides them.
Task n passes if n < solves, unless a key `fixes...` or `breaks...` lists it. Every request is
logged, so that tests count rollouts from outside.

The tests start it ten thousand times, and importing `json` and `pathlib` would double what that
costs. So it calls the C half of `json` itself.
"""
# ruff: noqa: PTH105, PTH109, PTH110, PTH112, PTH123, PTH208

import os
import sys
import time
from _json import encode_basestring_ascii, make_encoder, make_scanner


class Decoding:
    strict, object_hook, object_pairs_hook = True, None, None
    parse_int, parse_float, parse_constant = int, float, float


def loads(text):
    return make_scanner(Decoding)(text.strip(), 0)[0]


def dumps(value):
    encode = make_encoder(None, None, encode_basestring_ascii, None, ": ", ", ", False, False, True)
    return "".join(encode(value, 0))


def read(path):
    with open(path) as file:
        return file.read()


def append(path, text):
    with open(path, "a") as file:
        file.write(text)


def happens(chance, seed):
    if not chance:
        return False
    import random

    return random.Random(seed).random() < chance


outside = os.environ["OUTSIDE"]
agent = {"solves": 0, "tokens": 100, "noise": 0}
names = sorted(os.listdir("agent")) if os.path.isdir("agent") else []
for path in [*(f"agent/{n}" for n in names if n.endswith(".json")), f"{outside}/world.json"]:
    agent |= loads(read(path))
for key, overrides in agent.get("with", {}).items():
    agent |= overrides if key in agent else {}
for key, overrides in agent.get("without", {}).items():
    agent |= {} if key in agent else overrides
for key in agent:
    if key.startswith("more_tokens"):
        agent["tokens"] += agent[key]
if "sections" in agent:  # by heading in the prompt, the tasks that fail without that section
    prompt = read("agent/system.md")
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
    request = loads(line)
    task, reply = request["task"], {"id": request["id"], "trial": request["trial"]}
    call = {**request, "agent": agent, "cwd": os.getcwd(), "env": sorted(os.environ)}
    call |= {"pid": os.getpid(), "at": time.time()}
    if agent.get("report_branch") or "orphans" in agent:
        import subprocess
    if agent.get("report_branch"):
        call["branch"] = subprocess.getoutput("git branch --show-current")
    append(f"{outside}/calls.jsonl", dumps(call) + "\n")
    is_counted = any(key.endswith("_call") for key in agent)
    calls = read(f"{outside}/calls.jsonl").count("\n") if is_counted else 1
    for key, release in (("stall_at_call", "released"), ("stall_again_at_call", "released-again")):
        if calls >= agent.get(key, 10**9):
            append(own := f"{outside}/stalled-{os.getpid()}", str(os.getpid()))
            os.replace(own, f"{outside}/stalled")  # several may stall at once
            for _ in range(1200):
                if os.path.exists(f"{outside}/{release}"):
                    break
                time.sleep(0.05)
    time.sleep(agent.get("seconds", 0))
    if applies("orphans", task):
        orphan = subprocess.Popen(["sleep", "60"], start_new_session=True)
        append(f"{outside}/pids", f"{orphan.pid}\n")
    if applies("hangs", task):
        time.sleep(60)
    if applies("crashes", task):
        raise RuntimeError(agent.get("last_words", "the agent fell over"))
    is_down = not agent.get("errors_until_call", 0) < calls < agent.get("errors_from_call", 10**9)
    if applies("errors", task) or is_down:
        print(dumps(reply | {"error": agent.get("error", "provider returned 503")}))
        continue
    if raw := agent.get("raw", {}).get(request["id"]):
        print(raw.replace("TRIAL", str(request["trial"])))
        continue
    passed = task["n"] < agent["solves"]
    for key in agent:
        if key.startswith(("fixes", "breaks")) and applies(key, task):
            passed = key.startswith("fixes")
    luck = request["id"] if agent.get("caches") else request["seed"]
    if happens(agent["noise"], f"{luck}{agent}"):
        passed = not passed
    if applies("flaky", task):
        passed = happens(0.5, f"flaky {luck}{agent}")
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
        is_found = happens(agent["recall"], f"recall {luck}{agent}")
        reply["metrics"] = {"fraud_recall": float(is_found)}
    reply |= {"usd": task["usd"]} if "usd" in task else {}
    reply |= agent.get("also", {})
    print("thinking...")
    print(dumps(reply | {"trace": agent.get("trace", [f"worked on {request['id']}"])}))
