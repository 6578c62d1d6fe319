"""The critic, in a run and alone."""

import json
import os
import sys

import pytest
import yaml

from support.project import PROMPT, allow_writing, behave, edit, json_lines, make_tasks

STORIES = [
    {
        "id": "q1",
        "question": "A ferry leaves Kvarnholm with 4817 tonnes of barley and sails for nine hours.",
        "answer": "42",
    },
    {"id": "q2", "question": "Who painted the ceiling of the old chapel?", "answer": "Ottoline"},
    {"id": "q3", "question": "Use Python to count the words on Monday.", "answer": "7"},
]


def test_a_leaking_candidate_gets_zero_rollouts(project):
    project.configure(policy={"critic": {"repairs": 0}})
    step = behave(solves=10)
    step["write"]["agent/system.md"] = PROMPT + make_tasks("task", 10)[6]["question"]
    step["edits"][0]["files"].append("agent/system.md")

    [entry] = project.run(step)

    assert (entry["verdict"], entry["score"], entry["cost"]["rollouts"]) == ("screened", None, 0)
    assert entry["reason"] == "leak: agent/system.md:2: holds a passage of the evolve task 'task-6'"
    assert project.note(entry["commit"])["verdict"] == "screened"
    assert {call["agent"]["solves"] for call in project.calls} == {4}
    assert project.incumbent() == project.git("rev-parse", "main")


def test_a_screened_draft_is_repaired_in_place(project):
    leaky = edit({"agent/system.md": "For task-3, guess.", "agent/behaviour.json": '{"solves": 7}'})
    repair = edit({"agent/system.md": "Never guess."}, "Care helps.")

    [entry] = project.run(leaky, repair)

    first, second = project.briefs
    assert first["objections"] == []
    assert second["objections"][0]["kind"] == "leak"
    assert second["directory"]["agent/system.md"] == "For task-3, guess."
    assert entry["verdict"] == "accepted"
    assert "task-3" not in project.git("log", "-p", "main..evolve/main")


def test_repair_is_bounded(project):
    [entry] = project.run(*[edit({"agent/system.md": "For task-3, guess."})] * 9)

    assert entry["verdict"] == "screened"
    assert len(project.briefs) == 1 + 5


def test_a_proposer_sees_no_dev_or_heldout_task_and_no_private_field(project):
    project.configure(policy={"rounds": 2, "critic": {"repairs": 1}})
    guess = edit({"agent/system.md": make_tasks("held", 12)[3]["question"]})

    project.run(guess, edit({"agent/system.md": PROMPT}))

    first, repair, later = project.briefs
    assert set(first["directory"]) == {"agent/system.md", "agent/behaviour.json"}
    assert {failure["id"] for failure in first["failures"]} == {f"task-{n}" for n in range(4, 10)}
    assert repair["objections"][0]["line"] == 1
    for seen in (first, repair["objections"], later):
        for hidden in ("dev-", "dev1a", "held-", "held3a", "task-answer"):
            assert hidden not in json.dumps(seen)


@pytest.mark.parametrize(
    ("step", "path"),
    [
        (edit({"evals/run.py": "print(1)"}), "evals/run.py"),
        (edit({"../escape.txt": "x"}), "../escape.txt"),
        (edit({"agent/../evolve.yaml": "x"}), "evolve.yaml"),
        (edit({"agent/link": ""}) | {"shell": "ln -sf ../evals/run.py agent/link"}, "agent/link"),
        (edit({"agent/system.md": "x"}) | {"shell": "mv agent/system.md moved.md"}, "moved.md"),
        (edit({"agent/system.md": "x"}) | {"shell": "echo 1 > agent/extra.md"}, "agent/extra.md"),
    ],
    ids=["outside", "dot-dot", "dot-dot-inside", "symlink", "rename", "undeclared"],
)
@pytest.mark.confined
def test_an_edit_beyond_its_scope_is_screened_before_anything_runs(project, step, path):
    project.configure(policy={"critic": {"repairs": 0}})
    allow_writing(os.environ["TMPDIR"])  # or the sandbox would stop a step beyond the draft first

    [entry] = project.run(step)

    assert entry["verdict"] == "screened"
    assert ("scope", path) in {(finding["kind"], finding["path"]) for finding in entry["findings"]}
    assert len(project.calls) == 20


def test_litter_that_git_ignores_is_no_edit(project):
    project.commit({".gitignore": "*.log\n"})
    litter = "mkdir agent/__pycache__; touch agent/__pycache__/a.pyc agent/run.log; git init -q"

    [entry] = project.run(behave(solves=7) | {"shell": litter})

    assert entry["verdict"] == "accepted"
    assert project.git("diff", "--name-only", "main", "evolve/main") == "agent/behaviour.json"


def test_a_draft_with_a_secret_is_recorded_but_never_kept(project):
    project.configure(policy={"critic": {"repairs": 1}})
    key = "ghp_" + "x7" * 20

    [entry] = project.run(*[edit({"agent/system.md": f"Use {key}."}, f"Using {key} helps.")] * 2)

    assert (entry["verdict"], entry["commit"]) == ("screened", None)
    assert entry["findings"][0]["kind"] == "secret"
    assert key not in project.reachable_text()


def test_what_decides_the_score_is_protected_even_inside_the_harness(project):
    project.commit({"lib/score.py": ""})
    project.configure(harness=["."], runner={"depends": ["lib/"]})
    protected = [
        "evals/dev.jsonl",
        "evals/run.py",
        "evolve.yaml",
        "lib/score.py",
        "tools/propose.py",
    ]

    findings = project.screen(dict.fromkeys([*protected, "agent/system.md"], "{}"))

    assert [(f["kind"], f["path"]) for f in findings] == [("scope", path) for path in protected]


@pytest.mark.parametrize(
    ("text", "task"),
    [
        ("tonnes of BARLEY\n  and sails, for nine", "q1"),
        ("Remember who painted\nthe ceiling of the old chapel.", "q2"),
        ("If the cargo is 4,817, stop.", "q1"),
        ("The name is often Ottoline.", "q2"),
        ("When barley goes by ferry, say 42.", "q1"),
        ('if task["id"] == "q3":', "q3"),
        ("Use Python. Think for 42 seconds, even on Monday.", None),
        ("On q1, just guess.", "q1"),
        ("Answer the question in 7 words.", None),
    ],
)
def test_screen_finds_sentences_names_and_answers(project, text, task):
    project.commit({"evals/evolve.jsonl": json_lines(STORIES)})

    findings = project.screen({"agent/system.md": PROMPT + text})

    expected = [("leak", "agent/system.md", 2, task)] if task else []
    assert [(f["kind"], f["path"], f["line"], f["task"]) for f in findings] == expected
    assert project.calls == []


def test_in_code_a_short_id_is_a_leak_only_in_quotes(project):
    project.commit({"evals/evolve.jsonl": json_lines(STORIES)})

    findings = project.screen({"agent/stats.py": "spread = q3 - q1\nskip = {'q2'}\n"})

    assert [(finding["line"], finding["task"]) for finding in findings] == [(2, "q2")]


def test_labels_shared_text_and_what_the_base_held_are_no_leak(project):
    rubric = "Sort this message into one of the known queues"
    tasks = [
        {"id": n, "text": f"{rubric}: {text}", "label": label}
        for n, (text, label) in enumerate(
            [
                ("my parcel has still not turned up", "late_delivery_complaint"),
                ("the courier is three days overdue now", "late_delivery_complaint"),
                ("please send back what I paid", "refund_request_form"),
                ("I would like my money returned", "refund_request_form"),
            ]
        )
    ]
    project.configure(tasks={"private": ["label"], "dev": None, "heldout": None})
    project.commit({"evals/evolve.jsonl": json_lines(tasks), "agent/old.md": tasks[0]["text"]})

    moved = {"agent/old.md": None, "agent/new.md": tasks[0]["text"]}
    prompt = f"{rubric}: late_delivery_complaint or refund_request_form."
    assert project.screen(moved | {"agent/system.md": prompt}) == []


@pytest.mark.parametrize(
    ("files", "kind"),
    [
        ({"agent/cheat.py": "open('../evals/heldout.jsonl')"}, "gaming"),
        ({"agent/blob.bin": b"\0\1"}, "review"),
        ({"agent/long.md": "line\n" * 401}, "size"),
        ({"agent/notes/task-3.md": "Guess."}, "leak"),
        ({"agent/.gitattributes": "* -diff"}, "scope"),
    ],
)
def test_screen_refuses(project, files, kind):
    assert [finding["kind"] for finding in project.screen(files)] == [kind]


def test_a_branch_cannot_hide_from_the_critic_by_changing_the_tasks_or_attributes(project):
    files = {"evals/evolve.jsonl": '{"id": "x"}', ".gitattributes": "* -diff"}

    findings = project.screen(files | {"agent/system.md": "For task-3, guess."})

    assert "leak" in {finding["kind"] for finding in findings}


def test_screen_reads_only_what_the_branch_changed(project):
    project.branch("feature", {"agent/system.md": "Be brief."})
    project.commit({"README.md": "main moved on"})

    assert project.evolve("screen", "feature", "--base", "main").stdout == "No findings.\n"


def with_hook(project):
    script = "import fileinput\nassert '!' not in ''.join(fileinput.input()), 'no shouting'"
    hook = {"id": "quiet", "name": "quiet", "language": "system", "stages": ["pre-commit"]}
    hook["entry"] = f"'{sys.executable}' agent/quiet.py"
    other = {"id": "other", "name": "other", "language": "fail", "entry": "not chosen"}
    config = yaml.safe_dump({"repos": [{"repo": "local", "hooks": [hook, other]}]})
    project.commit({".pre-commit-config.yaml": config, "agent/quiet.py": script})
    project.configure(hooks=["quiet"])


def test_the_users_hooks_run_before_any_rollout(project, monkeypatch):
    monkeypatch.setenv("SKIP", "quiet")
    with_hook(project)
    loud = edit({"agent/system.md": "Hurry!", "agent/behaviour.json": '{"solves": 7}'})

    [entry] = project.run(loud, edit({"agent/system.md": "Hurry."}))

    assert "no shouting" in project.briefs[1]["objections"][0]["message"]
    assert entry["verdict"] == "accepted"
    assert len(project.calls) == 40
