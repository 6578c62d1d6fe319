"""How long a task took, as a runner passes it on. `test_real_tools.py` has the other tools."""

import subprocess
import time

import pytest

from git_evolve.config.programs import Runner
from git_evolve.evals.protocol import Failure, Request, read_result
from git_evolve.evals.runners import tool_for
from git_evolve.records import Task
from support.samples import use_tool

NAP = 0.2


def answers(project, runner, *names):
    """From one start of the real tool, by id."""
    tool = tool_for(Runner.model_validate(runner), is_graded=False)
    tasks = [Task(name, "evolve", {"word": "ox"}) for name in names]
    requests = [Request(task, 0, {"seed": 1, "task": task.record}) for task in tasks]
    exchange = tool.begin(requests)
    done = subprocess.run(tool.command, input=exchange.stdin, cwd=project.root, capture_output=True)
    replies = [r for line in done.stdout.decode().split("\n") for r in exchange.read(line) or ()]
    results = {r.id: r.result for r in (*replies, *exchange.conclude(done.stderr.decode()))}
    assert results.keys() == set(names), done.stderr.decode()
    return [
        each if isinstance(each, Failure) else read_result(each, "score", pytest.fail)
        for each in map(results.get, names)
    ]


def test_a_function_is_timed_without_its_import(project):
    source = f"from time import sleep\nsleep({2 * NAP})\ndef f():\n    return not sleep({NAP})\n"
    project.write({"own.py": source})
    start = time.monotonic()

    [answer] = answers(project, {"function": "own:f"}, "a")

    assert NAP <= answer.seconds < time.monotonic() - start - 2 * NAP


REPORT = """echo '<testsuite><testcase name="a" time="{}"/></testsuite>' > "$JUNIT_REPORT\""""


@pytest.mark.parametrize(
    ("runner", "seconds"),
    [
        ({"function": "own:timed"}, 7),
        ({"kind": "per_task", "command": """echo '{"tokens": 5, "seconds": 7}'"""}, 7),
        ({"kind": "junit", "command": REPORT.format("1,234.0")}, 1234),
        ({"kind": "junit", "command": REPORT.format("0,5")}, 0.5),
        ({"kind": "junit", "command": REPORT.format("NaN")}, None),
    ],
)
def test_a_time_that_is_reported(project, runner, seconds):
    project.write({"own.py": "def timed(task):\n    return {'score': 1, 'seconds': 7}\n"})

    [answer] = answers(project, runner, "a")

    assert (answer.score, answer.seconds) == (1, seconds)


TWO_DATASETS = f"""\
import time
from pydantic_ai import Agent
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import Contains, EqualsExpected

def nap(text):
    time.sleep({NAP})
    return text

cases = [Case(name=name, inputs="ox", expected_output="xo") for name in ("nap", "unasked")]
Dataset(name="a", cases=cases, evaluators=[EqualsExpected(), Contains("x")]).evaluate_sync(nap)
ask = Agent("openai-chat:gpt-4o-mini").run
Dataset(name="b", cases=[Case(name="ask", inputs="Word: ox")]).evaluate_sync(ask).print()
"""


@pytest.mark.slow
def test_pydantic_evals_times_a_case_and_knows_an_outage(project, monkeypatch, reverser):
    use_tool(monkeypatch, "pydantic-evals")
    project.write({"two.py": TWO_DATASETS})
    reverser.refusals = 1
    runner = {"kind": "pydantic_evals", "command": "python3 two.py", "score": "Contains"}

    nap, ask = answers(project, runner, "nap", "ask")

    assert (nap.score, nap.output, nap.metrics["EqualsExpected"]) == (1, "ox", 0)
    assert NAP <= nap.seconds < 10 * NAP
    assert "402" in ask.sign
