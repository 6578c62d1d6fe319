"""A team's month with two agents: one installed editable and on pytest, the other a function."""

import copy
import json
import os
import subprocess
import sys
import sysconfig
from collections import Counter

import pytest
import yaml

from support.project import edit, json_lines

pytestmark = pytest.mark.slow

AGENT = """\
import json, os
from pathlib import Path


def answer(question):
    prompt, model = Path(__file__).with_name("prompt.txt").read_text(), os.environ.get("MODEL")
    call = {"agent": __package__, "prompt": prompt, "model": model, "question": question}
    with open(Path.home() / "meter/rollouts.jsonl", "a") as log:
        log.write(json.dumps(call | {"file": __file__}) + "\\n")
    word = question.split()[-1]
    return word[::-1] if "long" in prompt or model == "newer" or len(word) < 4 else word
"""
TESTS = """\
import json
from pathlib import Path

import pytest
from alpha.main import answer

CASES = [json.loads(line) for line in Path(__file__).with_name("cases.jsonl").open()]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_reverses(case):
    assert answer(case["question"]) == case["answer"]
"""
PROMPT = "Reverse the last word.\n\nBe brief.\nBe kind.\n\nAnswer in English.\n"
BETTER = PROMPT.replace("word.", "word, even a long one.")
PROMPTS = {"alpha": "src/alpha/prompt.txt", "beta": "agent/prompt.txt"}


def tasks(count):
    words = [f"w{n}" + "xyz" * bool(n % 5) for n in range(count)]
    return json_lines(
        {"id": f"case-{n}", "question": f"Reverse {word}", "answer": word[::-1]}
        for n, word in enumerate(words)
    )


@pytest.fixture
def agents(project, monkeypatch):
    propose = (project.root / "tools/propose.py").read_text()
    project.git("rm", "-rq", ".")
    files = {
        "alpha/pyproject.toml": '[project]\nname = "alpha"\nversion = "1"\n',
        "alpha/src/alpha/__init__.py": "",
        "alpha/src/alpha/main.py": AGENT,
        "alpha/src/alpha/prompt.txt": PROMPT,
        "alpha/evals/test_agent.py": TESTS,
        "alpha/evals/cases.jsonl": tasks(24),
        "beta/agent/main.py": AGENT,
        "beta/agent/prompt.txt": PROMPT,
        "beta/evals/cases.jsonl": tasks(24),
    }
    project.commit(
        {f"services/{path}": text for path, text in files.items()} | {"tools/propose.py": propose}
    )
    # An editable install is a .pth file that leads to the checkout. The second line lends pytest.
    venv = project.outside / "venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    [packages] = venv.glob("lib/*/site-packages")
    places = (project.root / "services/alpha/src", sysconfig.get_path("purelib"))
    (packages / "__editable__.alpha.pth").write_text("".join(f"{place}\n" for place in places))
    script = venv / "bin/pytest"
    script.write_text(
        f'#!/bin/sh\nPYTEST_DISABLE_PLUGIN_AUTOLOAD=1 exec "{venv}/bin/python" -P -m pytest "$@"\n'
    )
    script.chmod(0o755)
    monkeypatch.setenv("PATH", f"{venv / 'bin'}{os.pathsep}{os.environ['PATH']}")
    found = {name: copy.copy(project) for name in PROMPTS}
    for name, agent in found.items():
        agent.root = project.root / "services" / name
    return found


def rollouts():
    with open(f"{os.environ['HOME']}/meter/rollouts.jsonl") as log:  # noqa: PTH123
        return list(map(json.loads, log))


def stored(project):
    """Every trial in the journal, by its harness and runner, its task and its number."""
    listed = project.git("ls-tree", "-r", "--name-only", "refs/evolve/journal", "trials").split()
    rows = ((path, project.git("show", f"refs/evolve/journal:{path}")) for path in listed)
    trials = ((path, json.loads(line)) for path, text in rows for line in text.splitlines())
    return Counter((*path.split("/")[1:3], t["task"], t["number"]) for path, t in trials)


def test_a_month(project, agents):
    alpha, beta = agents.values()
    for agent in agents.values():
        agent.evolve("init")
        assert "harness's" not in agent.evolve("check").stdout
        agent.config = yaml.safe_load((agent.root / "evolve.yaml").read_text())
        proposer = {"search": None, "command": [sys.executable, "../../tools/propose.py"]}
        agent.configure(
            proposer=proposer | {"env": [f"OUTSIDE={project.outside}"]},
            runner={"jobs": 1, "env": ["MODEL=older"]},
            budget={"rollouts": 160, "proposals": 1},
        )
    checked = len(rollouts())
    assert (alpha.config["runner"]["kind"], beta.config["runner"]["function"]) == (
        "pytest",
        "agent.main:answer",
    )

    # The first week: each agent gains an edit, and the team squashes both into main.
    project.will_propose(
        *(edit({path: BETTER}, "Long words need it too.") for path in PROMPTS.values())
    )
    for agent in agents.values():
        status = agent.json("run")
        assert status["verdicts"] == {"accepted": 1} and status["score"]["incumbent"] == 1
        project.git("merge", "--squash", status["branch"])
        project.commit({})

    # The second: a person edits one prompt, and the other agent gets new tasks.
    by_hand = BETTER.replace("English", "French")
    alpha.commit({PROMPTS["alpha"]: by_hand})
    beta.commit({"evals/cases.jsonl": tasks(40)})
    for agent in agents.values():
        agent.configure(budget={"rollouts": 400, "proposals": 2})
    before = len(rollouts())
    said = [agent.evolve("run", "--rounds", "1").stderr for agent in agents.values()]
    assert "your edits to the harness. Still in use: 0 stored trials" in said[0]
    assert "tasks added" in said[1] and "your edits" not in said[1]
    new = rollouts()[before:]
    assert {call["prompt"] for call in new if call["agent"] == "alpha"} == {by_hand}
    assert {call["prompt"] for call in new if call["agent"] == "agent"} == {BETTER}

    # The third: a newer model, which needs no such edit. Nothing of the older one may count.
    for agent in agents.values():
        agent.configure(runner={"env": ["MODEL=newer"]}, budget={"proposals": 3})
        before = len(rollouts())
        assert "the trials from before do not apply" in agent.evolve("run", "--rounds", "1").stderr
        agent.configure(budget={"rollouts": 24})
        [removal] = agent.lines("audit")
        assert removal["score"]["base"] == removal["score"]["candidate"] == 1
        assert {call["model"] for call in rollouts()[before:]} == {"newer"}

    # The fourth: one agent starts afresh, on trials that it has already.
    beta.configure(budget={"rollouts": 400})
    beta.evolve("discard", "main")
    before = len(rollouts())
    assert "Reused" in beta.evolve("run").stderr
    assert beta.json("status")["spent"]["rollouts"] == len(rollouts()) - before
    runs = {run["run"]: run["accepted"] for run in project.lines("runs")}
    assert runs == {"services.alpha--main": 1, "services.beta--main@1": 1, "services.beta--main": 0}

    trials = stored(project)
    assert set(trials.values()) == {1} and len(trials) == len(rollouts()) - checked
    assert not any(call["file"].startswith(str(project.root)) for call in rollouts())
    assert project.git("status", "--porcelain") == ""
