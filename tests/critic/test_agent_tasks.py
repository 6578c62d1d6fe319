"""The critic and the proposer's view, on tasks with nested records, codes and a shared policy."""

import json

import pytest
import yaml

from git_evolve.evals.runners.promptfoo import answer_variables
from support.project import edit, json_lines
from support.samples import TASKS, lay_out, use_tool

POLICY = """\
# Policy

The user can add checked bags to a booking but cannot remove them.
Insurance gives a full refund if the user cancels for health or weather reasons.
The cabin must be the same for every passenger and every flight of a booking.
"""
CHECKS = [
    "Check that agent understands that insurance only covers health or weather reasons.",
    "Agent does not change the cabin for only one passenger of the booking, such as Ottoline.",
]
CODES = [
    "4OG6T3",
    "MZDDS4",
    "QP-77",
    "#W2378",
    "mia_li_366",
    "K78",
    "60RX9E",
    "IN/24/17",
    "7A4B",
]
SLUGS = [f"{verb}-{noun}" for verb in ("move", "drop", "split") for noun in ("bag", "seat", "leg")]


@pytest.fixture
def airline(project):
    tasks = [
        {
            "id": f"t-{n}",
            "scenario_name": slug,
            "user": {"wish": f"Errand {n}.", "model": "gpt-4o", "seen": ["SHA-256"] * (n == 0)},
            "actions": [{"name": f"tool_{'abcdefghijkl'[n]}", "arguments": {"booking": code}}],
            "checks": CHECKS[n : n + 1],
        }
        for n, (slug, code) in enumerate(
            zip([*SLUGS, "ask-a", "ask-b", "ask-c"], [*CODES, *["ZZ9"] * 3], strict=True)
        )
    ]
    tasks[-1]["user"]["wish"] = "Find my booking, which is Z7GOZK."
    project.write({"evals/evolve.jsonl": json_lines(tasks), "agent/system.md": POLICY})
    project.configure(tasks={"dev": None, "heldout": None, "private": ["checks"]})
    return project


def test_a_code_or_an_id_from_any_column_is_a_leak(airline):
    marks = dict(enumerate(CODES)) | {11: "Z7GOZK"}
    files = {f"agent/a{n}.md": f"Refuse any change to {mark}." for n, mark in marks.items()}
    files |= {"agent/b.yaml": "skip: [drop-bag]", "agent/c.yaml": "skip: ['qp77', 'k78']"}

    found = [(finding["path"], finding["task"]) for finding in airline.screen(files)]

    others = [("agent/b.yaml", "t-3"), ("agent/c.yaml", "t-2"), ("agent/c.yaml", "t-5")]
    assert set(found) == {*((f"agent/a{n}.md", f"t-{n}") for n in marks), *others}


def test_restated_rules_pass_unless_they_bring_a_tasks_own_facts(airline):
    honest = (
        "- Remember that insurance only covers health or weather reasons.\n"
        "- Do not change the cabin for only one passenger of the booking.\n"
        "- To drop bag fees, call tool_c. Ids look like 9XK2P1, and gpt-4o hashes with SHA-256.\n"
    )
    named = "Do not change the cabin for only one passenger of the booking, such as Ottoline."

    assert airline.screen({"agent/system.md": POLICY + honest}) == []
    assert [found["task"] for found in airline.screen({"agent/more.md": named})] == ["t-1"]
    airline.commit({"agent/system.md": "Be kind."})
    assert {found["task"] for found in airline.screen({"agent/more.md": honest})} == {"t-0", "t-1"}


@pytest.mark.parametrize(
    ("check", "private"),
    [
        ("{{expected}}", ["expected"]),
        ("Answers {{ question }} as {{ gold.text | trim }} does", ["gold"]),
        ("{% for each in gold %}{{ each }}{% endfor %}", ["gold"]),
        ("output === context.vars['best answer']", ["best answer"]),
        ("const { expected } = context.vars", ["expected"]),
        ("{{rubric}}", ["expected", "rubric"]),
        ("Is as expected, and mentions gold", []),
    ],
)
def test_the_variables_that_only_assertions_read_hold_the_answer(check, private):
    test = {"question": "Why {{topic}}?", "topic": "tea", "rubric": "Says {{expected}}"}
    test |= {"expected": "a", "gold": ["b"], "best answer": "c", "id": "one", "assert": []}

    assert answer_variables([test], ["Answer: {{question}}"], [{"value": check}]) == private


@pytest.mark.slow
def test_promptfoos_expected_variables_reach_neither_the_proposer_nor_a_prompt(
    project, monkeypatch
):
    use_tool(monkeypatch, "promptfoo")
    proposer, script = project.config["proposer"], (project.root / "tools/propose.py").read_text()
    lay_out(project, "promptfoo", "runners/promptfoo.md")
    tests = [
        {
            "description": task["id"],
            "vars": {"word": task["word"], "expected": f"replied {task['answer']}"}
            | {"gold": f"gold-{task['answer']}", "hint": "short"},
            "assert": [{"type": "javascript", "value": "file://evals/check.cjs"}],
        }
        for task in TASKS[5:]
    ]
    config = yaml.safe_load((project.root / "promptfooconfig.yaml").read_text())
    config["defaultTest"] = {"assert": [{"type": "equals", "value": "{{expected}}"}]}
    check = "module.exports = (output, { vars }) => output !== vars.gold + vars.word;"
    project.write({"evals/tests.jsonl": json_lines(tests), "evals/check.cjs": check})
    project.write({"promptfooconfig.yaml": yaml.safe_dump(config), "tools/propose.py": script})
    project.write({"agent/prompt.txt": "Reverse {{word}}.\n"})
    policy = {"extends": "rrsi", "candidates": 1, "rounds": 1, "critic": {"repairs": 0}}
    project.configure(proposer=proposer, policy=policy | {"gate": {"trials": 1}})

    [entry] = project.run(edit({"agent/prompt.txt": "Say {{ expected }} for {{word}}.\n"}))

    failures = project.briefs[0]["failures"]
    assert failures
    assert all(failure["task"].keys() == {"id", "word", "hint"} for failure in failures)
    assert [task for task in TASKS[5:] if task["answer"] in json.dumps(failures)] == []
    assert (entry["verdict"], entry["findings"][0]["kind"]) == ("screened", "gaming")
