"""A project whose agent calls a model three times for each task, and a tool in between."""

import json
import sys

from support.agents_provider import KEY
from support.project import HERE

RUNNER = """\
import json, sys
from pathlib import Path
sys.path[:0] = ["evals", "agent"]
import agent
for line in sys.stdin:
    request = json.loads(line)
    result = agent.solve(request["task"], Path("agent/system.md").read_text())
    print(json.dumps({"id": request["id"], "trial": request["trial"], **result}))
"""
AGENT = '''\
from chat import chat
from tools import look_up

def solve(task, prompt):
    """The model's last number is its luck, and a tool's hint makes up for bad luck."""
    messages = [{"role": "system", "content": prompt}]
    messages.append({"role": "user", "content": task["question"]})
    for step in (1, 2):
        messages.append(chat(messages))
        messages.append({"role": "user", "content": look_up(task, step)})
    luck = float(chat(messages)["content"])
    return {"score": float(luck < 0.5 or "hint" in messages[-1]["content"])}
'''


def tools(result="plain", on="False"):
    """The tool's file, which gives `result` where the expression `on` holds."""
    return f"def look_up(task, step):\n    return {result!r} if {on} else 'nothing found'\n"


def use_provider(project, provider, monkeypatch, agent=AGENT, **runner):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
    files = {"agent/agent.py": agent, "agent/tools.py": tools(), "evals/run.py": RUNNER}
    project.write(files | {"evals/chat.py": (HERE / "chat.py").read_text()})
    env = [f"OUTSIDE={project.outside}", "OPENAI_API_KEY", "OPENAI_BASE_URL"]
    command = [sys.executable, "-S", "-B", "evals/run.py"]
    project.configure(runner={"command": command, "env": env, "persistent": True} | runner)


def stored_trials(project):
    if not project.git("ls-tree", "refs/evolve/journal", "trials"):
        return []
    lines = project.git("grep", "-h", "", "refs/evolve/journal", "--", "trials").splitlines()
    return [json.loads(line) for line in lines]


def stored_traces(project):
    refs = project.git("for-each-ref", "--format=%(refname)", "refs/evolve-traces").split()
    return [json.loads(line)["trace"] for line in project.git("grep", "-h", "", *refs).splitlines()]


def booked(project):
    """By field, the sum of all payments in the journal."""
    found = project.git("grep", "-hE", '"kind": ?"spent"', "refs/evolve/journal").splitlines()
    spends = [json.loads(line)["spend"] for line in found]
    fields = ("rollouts", "usd", "tokens", "saved", "replayed")
    return {name: sum(spend.get(name, 0) for spend in spends) for name in fields}
