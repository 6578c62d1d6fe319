"""Any field of a task may be named by a dotted path."""

import json
import re

import pytest

from git_evolve.records.field_paths import field_of, without_fields
from support.project import edit, json_lines, make_tasks

RECORD = {"a.b": 1, "a": {"b": 2, "c.d": 3}, "turns": [{"text": "x", "n": 1}, {"text": "y"}]}
ECHO = """\
import json, os
def solve(task):
    with open(os.environ["OUTSIDE"] + "/given.jsonl", "a") as given:
        print(json.dumps(task), file=given)
    gold = f"task-answer-{7001 + 13 * task['about']['n']}"
    return {"output": gold if task["about"]["n"] < 4 else "?", "trace": f"I doubt {gold}."}
"""


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("a.b", 1),
        ("a.c.d", 3),
        ("turns.0.text", "x"),
        ("turns.-1.text", "y"),
        ("turns.text", ["x", "y"]),
        ("turns.2.text", None),
        ("a.b.c", None),
    ],
)
def test_what_a_path_names(path, value):
    assert field_of(RECORD, path) == value
    assert (without_fields(RECORD, [path]) == RECORD) == (value is None)
    assert json.dumps(RECORD).count("text") == 2


@pytest.fixture
def nested(project):
    tasks = [
        {"question": t["question"], "about": {"n": t["n"], "name": t["id"], "gold": t["answer"]}}
        for t in make_tasks("task", 10)
    ]
    project.git("rm", "-q", "evals/*.jsonl")
    project.write({"evals/all.jsonl": json_lines(tasks), "evals/echo.py": ECHO})
    project.config["tasks"] = {"evolve": "evals/all.jsonl", "id": "about.name"}
    project.configure(
        runner={"command": None, "function": "evals.echo:solve"}, grader={"exact": "about.gold"}
    )
    return project


def test_a_nested_answer_is_graded_and_reaches_neither_agent_nor_proposer(nested):
    [candidate] = nested.run(edit({"agent/system.md": "Be brief.\n"}))

    [brief] = nested.briefs
    assert candidate["score"]["base"] == 0.4
    assert "gold" not in (nested.outside / "given.jsonl").read_text()
    assert not re.search(r"answer-\d", json.dumps(brief))
    for failure in brief["failures"]:
        assert failure["task"]["about"]["name"] == failure["id"]
        assert failure["trace"] == "I doubt [private]."


def test_the_critic_knows_a_nested_answer(nested):
    [quoted] = nested.screen({"agent/system.md": "If in doubt, say task-answer-7066.\n"})
    read = nested.screen({"agent/x.py": "print(task['about'].get('gold'))\n"})

    assert quoted["kind"] == "leak"
    assert any("private field 'about.gold'" in finding["message"] for finding in read)


def test_a_nested_field_keeps_a_group_in_one_split(project):
    tasks = [task | {"from": {"shop": task["n"] % 6}} for task in make_tasks("task", 60)]
    project.write({"all.jsonl": json_lines(tasks)})
    project.config["tasks"] = {"file": "all.jsonl", "group_by": "from.shop"}
    project.configure()

    placed = {(t["task"]["from"]["shop"], t["split"]) for t in project.lines("tasks")}

    assert len(placed) == 6


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"grader": {"exact": "about.glod"}}, "Did you mean 'about.gold'?"),
        ({"runner": {"arguments": {"q": "questoin"}}}, "no task has the field 'questoin'"),
        ({"runner": {"arguments": {"q": "about.gold"}}}, "only the grader gets it"),
    ],
)
def test_a_path_that_cannot_be_used(nested, changes, said):
    nested.configure(**changes)

    assert said in nested.evolve("check", status=2).stderr
