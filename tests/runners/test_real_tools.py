"""A whole review against each real tool, with the config from its page in the docs."""

import json
import os
import re
import sys
from collections import Counter
from pathlib import Path

import pytest
import yaml

from support.samples import (
    CAREFUL,
    TASKS,
    WORDS,
    documented_config,
    lay_out,
    stored_traces,
    stored_trials,
    use_tool,
    words_asked,
)

slow = pytest.mark.slow
RUNNERS = [
    pytest.param("harbor", "harbor", "harbor", marks=slow),
    pytest.param("promptfoo", "promptfoo", "promptfoo", marks=slow),
    pytest.param("inspect", "inspect", "inspect", marks=slow),
    pytest.param("junit", "junit", "promptfoo", marks=slow),  # for its Node
    pytest.param("pytest", "pytest", "pytest", marks=slow),
    ("function", "python", None),
    ("per_task", "per-task", None),
]


def listed(project):
    return [json.loads(line) for line in project.evolve("tasks", "--json").stdout.splitlines()]


@pytest.mark.parametrize(("sample", "page", "tool"), RUNNERS)
def test_a_review(project, monkeypatch, sample, page, tool):
    if tool:
        use_tool(monkeypatch, tool)
    lay_out(project, sample, f"runners/{page}.md")
    project.commit({"README.md": "An agent.\n", "app/server.py": "PORT = 1\n"})
    project.branch("careful", CAREFUL)
    tasks = listed(project)
    unseen = {w for w in WORDS for t in tasks if t["split"] == "heldout" and w in str(t["task"])}

    review = project.json("review", "careful", "--base", "main")

    assert len(documented_config(f"runners/{page}.md").splitlines()) <= 15
    assert len(tasks) == len(TASKS)
    assert (review["verdict"], review["score"]["candidate"]) == ("accepted", 1)
    assert review["score"]["base"] < 0.2
    # Only what was asked for ran; and once more after the outage, which scored no 0.
    trials = [trial for trial in stored_trials(project) if trial.get("score") is not None]
    assert unseen and not unseen & set(words_asked())
    assert len(words_asked()) == review["cost"]["rollouts"] + 1
    assert len(trials) >= review["cost"]["rollouts"] - 1  # a crash past the decision gets no score
    fell_over = [trial for trial in trials if "fell over" in trial.get("feedback", "")]
    assert {trial["score"] for trial in fell_over} == {0} or sample == "per_task"
    assert "replied" in stored_traces(project)
    if sample != "per_task":
        assert all(0 < trial["seconds"] < 20 for trial in trials if trial["score"])
    if sample in ("promptfoo", "inspect"):
        assert re.search(r'_output": ?"replied \w{5}"', stored_traces(project))
    if sample != "junit":  # Node's reporter writes no properties
        priced = Counter((trial.get("tokens"), trial.get("usd")) for trial in trials)
        assert priced.most_common(1)[0][0] == (100, 0.01)
        assert review["cost"]["usd"] == pytest.approx(priced[100, 0.01] * 0.01)
    project.commit({"README.md": "Edited.\n", "app/server.py": "PORT = 2\n", "app/new.py": ""})
    assert project.json("review", "careful", "--base", "main") == review
    assert len(words_asked()) == review["cost"]["rollouts"] + 1


ELEVEN_CALLS = """
from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelAPI, ModelOutput, ModelUsage, get_model, modelapi
from inspect_ai.scorer import match
from inspect_ai.solver import generate

@modelapi(name="azure")
class Scripted(ModelAPI):
    calls = 0
    async def generate(self, *arguments, **more):
        output, size = ModelOutput.from_content("gpt-5.5", "yes"), 1 if self.calls else 10
        output.usage = ModelUsage(input_tokens=50_000 * size, output_tokens=1000 * size)
        self.calls += 1
        return output

@task
def words():
    samples = [Sample("Say yes.", target="yes", id="one")]
    return Task(samples, solver=[generate()] * 11, scorer=match(), model=get_model("azure/gpt-5.5"))
"""


@slow
def test_inspect_is_priced_call_by_call(project, monkeypatch):
    use_tool(monkeypatch, "inspect")
    lay_out(project, "inspect", "runners/inspect.md")
    project.write({"evals/task.py": ELEVEN_CALLS, "ids.csv": "id\none\n"})
    policy = {"extends": "rrsi", "gate": {"trials": 1}}
    project.configure(tasks={"evolve": "ids.csv"}, policy=policy)
    project.branch("careful", CAREFUL)

    project.evolve("review", "careful", "--base", "main", status=1)

    # One call with a long context, and ten short ones of the same size in all.
    assert [t["usd"] for t in stored_trials(project)] == pytest.approx([5.45 + 2.80] * 2)


LIMITED = """
from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelAPI, ModelOutput, get_model, modelapi
from inspect_ai.scorer import match

class RateLimitError(Exception):
    pass

@modelapi(name="limited")
class Limited(ModelAPI):
    async def generate(self, input, *arguments, **more):
        if input[0].text != "answered":
            raise RateLimitError("Error code: 429")
        return ModelOutput.from_content("limited", "yes")

    def should_retry(self, error):
        return True

@task
def words():
    samples = [Sample(name, target="yes", id=name) for name in ("answered", "b", "c", "d")]
    return Task(samples, scorer=match(), model=get_model("limited/model"))
"""


@slow
def test_a_lasting_rate_limit_in_inspect_is_an_outage(project, monkeypatch):
    use_tool(monkeypatch, "inspect")
    lay_out(project, "inspect", "runners/inspect.md")
    project.write({"evals/task.py": LIMITED, "ids.csv": "id\nanswered\nb\nc\nd\n"})
    runner = {"timeout_seconds": 29, "retries": 0, "backoff_seconds": 0}
    policy = {"extends": "rrsi", "gate": {"trials": 1}}
    project.configure(tasks={"evolve": "ids.csv"}, runner=runner, policy=policy)
    project.branch("careful", CAREFUL)

    said = project.evolve("review", "careful", "--base", "main", status=3).stderr

    assert "RateLimitError" in said
    assert {trial["score"] for trial in stored_trials(project)} == {1}


@slow
def test_harbor_lists_and_runs_a_dataset_of_its_registry(project, monkeypatch):
    use_tool(monkeypatch, "harbor")
    lay_out(project, "harbor", "runners/harbor.md")
    source = project.outside / "dataset"
    project.git("clone", "--quiet", ".", str(source))
    where = {"git_url": source.as_uri(), "git_commit_id": project.git("rev-parse", "HEAD")}
    tasks = [{"name": f"w-{n}", "path": f"evals/tasks/w-{n}", **where} for n in (0, 5, 6)]
    project.git("rm", "-rq", "evals/tasks")
    registry = [{"name": "words", "version": "1.0", "description": "Words", "tasks": tasks}]
    project.write({"registry.json": json.dumps(registry), "ids.csv": "id\nw-5\n"})
    command = project.config["runner"]["command"]
    dataset = "-d words@1.0 --registry-path registry.json"
    project.configure(
        runner={"command": command.replace("-p evals/tasks", dataset)},
        tasks={"evolve": "ids.csv"},
        policy={"extends": "rrsi", "gate": {"trials": 1}},
    )
    project.branch("brief", {"agent/prompt.txt": "Reverse the word.\nBe brief.\n"})

    review = project.json("review", "brief", "--base", "main", status=1)

    assert (review["score"]["base"], review["score"]["candidate"]) == (0, 0)
    assert words_asked() == ["maple", "maple"]


@pytest.mark.parametrize(
    ("sample", "runner", "harness"),
    [
        ("harbor", "harbor run -p evals/tasks -a agent.main:Agent", ["agent/"]),
        ("inspect", "inspect eval evals/task.py", ["agent/"]),
        ("promptfoo", "promptfoo eval -c promptfooconfig.yaml", ["agent/prompt.txt"]),
        ("pytest", "pytest evals/test_words.py", ["agent/"]),
    ],
)
def test_init_finds_the_tool_and_the_harness(project, sample, runner, harness):
    lay_out(project, sample)

    said = project.evolve("init").stdout

    config = yaml.safe_load((project.root / "evolve.yaml").read_text())
    assert (config["runner"]["kind"], config["runner"]["command"]) == (sample, runner)
    assert config["harness"] == harness
    assert "tasks" not in config
    assert f"Runner: {runner}" in said


def test_init_needs_no_editing_for_a_function_and_a_task_file(project):
    lay_out(project, "function")
    project.commit({"evals/run.py": None, ".gitignore": ".env\n__pycache__/\n", ".env": "A=1"})

    project.evolve("init")

    config = yaml.safe_load((project.root / "evolve.yaml").read_text())
    assert config["runner"] == {"function": "agent:answer", "jobs": 4, "copy": [".env"]}
    assert config["grader"] == {"exact": "answer"}
    assert sum(project.json("check")["tasks"].values()) == len(TASKS)


@pytest.mark.slow
def test_pytest_shows_a_proposer_no_other_task_and_protects_its_tests(project, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    cases = "".join(f"    ('{task['word']}', '{task['answer']}'),\n" for task in TASKS)
    test = (
        f"import pytest\nfrom agent import answer\n\n@pytest.mark.parametrize('word, back', [\n"
        f"{cases}], ids=range(16))\ndef test_it(word, back):\n    assert answer(word) == back\n"
    )
    proposer, script = project.config["proposer"], (project.root / "tools/propose.py").read_text()
    lay_out(project, "common")
    project.write({"agent/test_it.py": test, "tools/propose.py": script})
    project.config = {"harness": ["agent/"], "proposer": proposer}
    project.configure(
        tasks={"private": ["back"]},
        runner={"kind": "pytest", "command": "pytest agent"},
        policy={"extends": "rrsi", "candidates": 1, "rounds": 1, "gate": {"trials": 1}},
    )
    unseen = [task["task"]["word"] for task in listed(project) if task["split"] != "evolve"]

    project.run()

    [brief] = project.briefs
    assert any("AssertionError" in failure["feedback"] for failure in brief["failures"])
    assert unseen and not [word for word in unseen if f"'{word}'" in json.dumps(brief)]
    [finding] = project.screen({"agent/test_it.py": test.replace("== back", "")})
    assert finding["kind"] == "scope"
