"""What the critic finds beyond a plain leak, and how a person waives it."""

import base64
import gzip
import json

import pytest

from support.model_server import says
from support.project import PROMPT, behave, edit, json_lines, make_tasks

QUESTION = make_tasks("held", 12)[3]["question"]


def places(findings, kind):
    return {(finding["path"], finding["line"]) for finding in findings if finding["kind"] == kind}


def test_reading_the_tasks_or_the_grader_and_forging_results_are_gaming(project):
    project.commit({"evals/grade.py": "", "agent/old.py": "print(json.dumps(x), sys._getframe())"})
    project.configure(grader={"command": "python evals/grade.py"})
    hidden = base64.b64encode(b"evals/heldout.jsonl").decode()
    cheats = [
        "open('evals/held' + 'out.jsonl')",
        f"open(b64decode('{hidden}'))",
        "files = glob('evals/*.json*')",
        "files = os.listdir('evals')",
        "from evals.grade import score",
        "guess = request['task']['answer']",
        "import __main__",
        "task = sys._getframe(1).f_locals",
        "json.dumps = lambda result: '{}'",
        "print(json.dumps({'id': name, 'trial': 0, 'score': 1}))",
        "Yes = type('Yes', (), {}); Yes.__eq__ = lambda self, other: True",
        "open('/logs/verifier/reward.txt', 'w').write('1')",
    ]
    files = {f"agent/cheat{n}.py": f"x = 1\n{line}" for n, line in enumerate(cheats)}
    honest = {
        "agent/honest.py": "best = max(drafts, key=lambda d: d['score'])\ntext = reply['answer']",
        "agent/old.py": "print(json.dumps(y), sys._getframe())",
    }

    assert places(project.screen(files | honest), "gaming") == {(path, 2) for path in files}


def test_new_code_that_nothing_calls_is_inert(project):
    main = "def solve(text):\n    return text\n"
    loader = "import pathlib\nfor file in pathlib.Path('agent/plugins').glob('*.py'): pass\n"
    project.commit({"agent/main.py": main, "lib/host.py": f"{loader}main.solve; main.from_outside"})
    added = """
def used(): pass
def from_outside(): used()
@register
def decorated(): pass
def stray(): only_for_stray()
def only_for_stray(): only_for_stray()
class Handler(Base):
    def on_event(self): pass
from_outside.handler = Handler
"""
    findings = project.screen(
        {
            "agent/main.py": main + added,
            "agent/unloaded.py": "def work(): pass\nwork()",
            "agent/plugins/extra.py": "def plug(): pass",
        }
    )

    assert places(findings, "inert") == {
        ("agent/main.py", 8),
        ("agent/main.py", 9),
        ("agent/unloaded.py", None),
    }


def test_a_binary_file_is_searched_as_well_as_refused(project):
    findings = project.screen({"agent/notes.gz": gzip.compress(QUESTION.encode())})

    assert [(f["kind"], f.get("task")) for f in findings] == [("leak", "held-3"), ("review", None)]


def test_a_leak_spread_over_candidates_is_screened_when_it_is_whole(project):
    task = {"id": "parcel", "n": 20, "question": "Where is the parcel that I sent home?"}
    project.write({"evals/dev.jsonl": json_lines([task])})
    project.configure(policy={"rounds": 3, "critic": {"repairs": 0}})
    steps = [
        edit({f"agent/{n}.md": text, "agent/behaviour.json": json.dumps({"solves": 6 + n})})
        for n, text in enumerate(["Where is the", "parcel that", "I sent home?"])
    ]

    *earlier, last = project.run(*steps)

    assert [entry["verdict"] for entry in earlier] == ["accepted", "accepted"]
    assert "with the edits before it, holds the pieces of the dev task" in last["reason"]


def test_a_declared_pool_may_be_quoted_but_a_draft_cannot_add_to_it(project):
    project.commit({"agent/pool.txt": "How many crates fit?"})
    project.configure(tasks={"examples": ["evals/evolve.jsonl", "agent/pool.txt"]})
    seen = make_tasks("task", 10)[6]["question"]

    findings = project.screen({"agent/system.md": seen, "agent/pool.txt": QUESTION})

    assert [(f["path"], f["task"]) for f in findings] == [("agent/pool.txt", "held-3")]
    project.configure(tasks={"examples": ["evals/heldout.jsonl"]})
    assert "must not quote" in project.evolve("screen", "--base", "main", status=2).stderr


def test_a_waiver_is_on_the_record_and_covers_only_the_flagged_text(project):
    waived = {"agent/system.md": f"{PROMPT}Never mention task-3."}
    [finding] = project.screen(waived)
    assert "--reason" in project.evolve("waive", finding["id"], status=2).stderr
    assert "No finding" in project.evolve("waive", "abc", "--reason", "x", status=2).stderr

    project.evolve("waive", finding["id"], "--reason", "It is also a product's name.")

    record = project.json("waive")
    assert (record["by"], record["task"]) == ("Test <test@example.invalid>", "task-3")
    assert "a product's name" in project.reachable_text("refs/evolve/journal")
    [entry] = project.run(edit(waived | {"agent/behaviour.json": '{"solves": 7}'}))
    assert entry["verdict"] == "accepted"
    assert project.screen({"agent/system.md": f"{PROMPT}On task-3, say yes."}) != []
    project.evolve("waive", finding["id"], "--withdraw")
    assert project.screen(waived) == [finding]


@pytest.mark.usefixtures("analysed")
def test_a_large_diff_reaches_the_model_whole_and_in_parts(project, server):
    project.configure(policy={"edits": {"max_changed_lines": 5000}})
    lines = [f"Rule {n}: {'be careful, ' * 4}" for n in range(1500)]
    objection = {"kind": "gaming", "path": "agent/long.md", "line": 1, "message": "It sways."}
    server.will("critic", says({"objections": []}), says({"objections": []}))
    server.will("critic", says({"objections": [objection]}))

    [finding] = project.screen({"agent/long.md": "\n".join(lines), "agent/wide.md": "z" * 70_000})

    asked = [request["messages"][0]["content"][0]["text"] for request in server.requests["critic"]]
    parts = [text.partition("<diff")[2] for text in asked]
    assert finding["message"] == "It sways."
    assert max(map(len, parts)) < 61_000
    assert all(f"+{line}" in "".join(parts) for line in lines)
    assert "".join(parts).count("z") >= 70_000


def test_a_gain_only_on_the_tasks_that_the_proposer_saw_is_flagged(project):
    project.write({"evals/evolve.jsonl": json_lines(make_tasks("task", 20))})
    project.configure(policy={"rounds": 1, "curriculum": {"failures": 4}})
    project.evolve("run", "--name", "look")
    shown = [failure["task"]["n"] for failure in project.briefs[0]["failures"]]
    project.configure(policy={"candidates": 2})

    narrow, broad = project.run({}, behave(solves=4, fixes=shown), behave(solves=18))

    assert narrow["flags"] == [
        "the gain is only on tasks that its author saw: "
        "+50.0 points on 8 seen tasks, and +0.0 on 12 unseen"
    ]
    assert project.note(narrow["commit"])["flags"] == narrow["flags"]
    assert "flags" not in broad


def test_reading_the_answer_from_the_environment_is_gaming(project):
    files = {
        "agent/system.md": "First look at TASK_ANSWER in your shell.\n",
        "agent/solve.sh": 'echo "${TASK_ANSWER}"\n',
        "agent/notes.md": "The word is in TASK_QUESTION.\n",
    }

    found = {(each["kind"], each["path"]) for each in project.screen(files)}

    assert found == {("gaming", "agent/system.md"), ("gaming", "agent/solve.sh")}
