"""From a project as its tool's docs lay it out to a verdict, with the config that `init` wrote."""

import json

import pytest
import yaml

from support.project import json_lines
from support.samples import (
    WORDS,
    initialised,
    start_afresh,
    stored_traces,
    stored_trials,
    use_tool,
)

pytestmark = pytest.mark.slow
PAIRS = [(f"Word: {word}", word[::-1]) for word in WORDS[1:3]]
HASTY, CAREFUL = "Reverse the word.", "Reverse the word, letter by letter."


def review_once(project, files):
    """With one trial of each task, since a tool is slow to start."""
    policy = project.outside / "once.yaml"
    policy.write_text("{extends: rrsi, gate: {trials: 1, noise_band: 0.1}}")
    project.branch("careful", files)
    return project.json("review", "careful", "--base", "main", "--policy", policy)


def reviewed(project, files):
    """After `check`, on a branch with these files."""
    checked = project.json("check")
    assert (checked["trial"]["score"], checked["trial"]["tokens"]) == (0, 1001)
    assert "runner.env" not in json.dumps(checked["warnings"])
    review = review_once(project, files)
    assert (review["score"]["base"], review["score"]["candidate"]) == (0, 1)
    assert {trial["tokens"] for trial in stored_trials(project)} == {1000, 1001}
    return review


def test_promptfoo_with_its_prompt_and_tests_in_one_file(project, monkeypatch, reverser):
    use_tool(monkeypatch, "promptfoo")
    tests = [{"vars": {"text": a}, "assert": [{"type": "equals", "value": b}]} for a, b in PAIRS]
    config = (
        f"description: Wörter\nprompts:\n  - '{HASTY} {{{{text}}}}'\n\n"
        f"providers:\n  - openai:chat:gpt-4o-mini\n{yaml.safe_dump({'tests': tests})}"
    )
    start_afresh(project, {"promptfooconfig.yaml": config})

    assert initialised(project)["harness"] == ["promptfooconfig.yaml"]
    branch = config.replace(HASTY, CAREFUL).replace(PAIRS[0][1], "what no model says")
    review = reviewed(project, {"promptfooconfig.yaml": branch})

    assert "in promptfooconfig.yaml, all but the prompts" in review["reason"]


INSPECT = f"""\
from inspect_ai import Task, task
from inspect_ai.dataset import json_dataset
from inspect_ai.scorer import exact
from inspect_ai.solver import generate, system_message

SYSTEM_MESSAGE = '''
{HASTY}
'''

@task
def words():
    return Task(
        dataset=json_dataset("words.jsonl"),
        solver=[system_message(SYSTEM_MESSAGE), generate()],
        scorer=exact(),
    )
"""


def test_inspect_with_its_model_in_the_environment(project, monkeypatch, reverser):
    use_tool(monkeypatch, "inspect")
    monkeypatch.setenv("INSPECT_EVAL_MODEL", "openai/gpt-4o-mini")
    samples = json_lines({"input": text, "target": answer} for text, answer in PAIRS[:1])
    start_afresh(project, {"words.py": INSPECT, "words.jsonl": samples})

    config = initialised(project)
    reviewed(project, {"words.py": INSPECT.replace(HASTY, CAREFUL).replace("exact()", "None")})

    assert config["harness"] == ["words.py"]
    assert "INSPECT_EVAL_MODEL=openai/gpt-4o-mini" in config["runner"]["env"]


AGENT = f"""\
from pydantic_ai import Agent

agent = Agent("openai-chat:gpt-4o-mini", instructions="{HASTY}")

async def reverse(text: str) -> str:
    return (await agent.run(text)).output
"""
FROM_FILE = """\
from pathlib import Path

from pydantic_evals import Dataset

from speller import reverse

dataset = Dataset[str, str, dict].from_file(Path(__file__).parent / "data" / "words.yaml")
report = dataset.evaluate_sync(reverse)
report.print()
assert report.averages().assertions == 1
"""


def test_pydantic_evals_with_a_dataset_file(project, monkeypatch, reverser):
    use_tool(monkeypatch, "pydantic-evals")
    cases = [{"name": a[6:], "inputs": a, "expected_output": b} for a, b in PAIRS]
    dataset = yaml.safe_dump({"cases": cases, "evaluators": ["EqualsExpected"]})
    files = {"speller.py": AGENT, "evals/run.py": FROM_FILE, "evals/data/words.yaml": dataset}
    start_afresh(project, files)

    config = initialised(project)
    reviewed(project, {"speller.py": AGENT.replace(HASTY, CAREFUL)})

    assert (config["harness"], config["runner"]["kind"]) == (["speller.py"], "pydantic_evals")
    assert all(trial["usd"] > 0 for trial in stored_trials(project))
    assert {t.get("feedback", "") for t in stored_trials(project)} == {"", "EqualsExpected: False"}


BROKEN = 'inputs["word"] if inputs["word"][2] else ""'
IN_CODE = """\
import asyncio

from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import Evaluator, IsInstance

class Overlap(Evaluator):
    def evaluate(self, ctx):
        return {"same": float(ctx.output == ctx.expected_output), "letters": len(ctx.output)}

dataset = Dataset(
    name="words",
    cases=[
        Case(inputs={"word": "maple"}, expected_output="elpam"),
        Case(name="short", inputs={"word": "ox"}, expected_output="xo"),
    ],
    evaluators=[IsInstance(type_name="str"), Overlap()],
)

def reverse(inputs):
    return inputs["word"] if inputs["word"][2] else ""

async def main():
    (await dataset.evaluate(reverse, repeat=3)).print()

asyncio.run(main())
"""


def test_pydantic_evals_with_everything_in_one_script(project, monkeypatch):
    use_tool(monkeypatch, "pydantic-evals")
    start_afresh(project, {"quick.py": IN_CODE})
    initialised(project)

    review = review_once(project, {"quick.py": IN_CODE.replace(BROKEN, 'inputs["word"][::-1]')})

    # The base gives a text that is wrong, and raises on the short word.
    assert (review["score"]["base"], review["score"]["candidate"]) == (0.25, 1)
    assert {t["metrics"]["letters"] for t in stored_trials(project) if t["score"] == 1} == {2, 5}
    assert "IndexError" in json.dumps(stored_trials(project))
    assert "elpam" in stored_traces(project)
