"""Secrets and personal data, and how long traces stay. Every secret here is made up."""

import json
import subprocess
import sys

import pytest

from git_evolve.redaction import redact, redact_json
from support.model_server import calls
from support.project import a_month_ago, behave, json_lines, make_tasks

KEY = "sk-ant-" + "api03-" + "q7" * 20
PLANTED = {
    "key": KEY,
    "installation token": "ghs_" + "123_eyJhbGciOi" + "Jz" * 20 + ".e30." + "k9" * 100,
    "private key": "-----BEGIN RSA PRIVATE"
    + " KEY-----\nProc-Type: 4\nMIIEow"
    + "Zq" * 30
    + "\n-----END RSA PRIVATE KEY-----",
    "variable": "correct horse battery",
    "declared variable": "db.internal/acme",
    "email": "jo.bloggs@example.com",
    "phone": "+44 7700 900123",
    "card": "4111 1111 1111 1111",
    "pattern": "ACME-483920",
}
SAID = "; ".join(f"{name} {value}" for name, value in PLANTED.items())
TELLTALES = [
    *(value for value in PLANTED.values() if "\n" not in value),
    "ZqZqZq",
    "k9k9k9",
    "q7q7q7",
]


@pytest.mark.parametrize(
    ("text", "redacted"),
    [
        ("Authorization: Basic dXNlcjpwYXNz", "Authorization: Basic [secret]"),
        ("sent Bearer abc123def456ghi", "sent Bearer [secret]"),
        ("postgres://app:hunter2@db/main", "postgres://app:[secret]@db/main"),
        (
            '{"api_key": "a1b2c3d4"} ?access_token=x9y8z7w6&a=1',
            '{"api_key": "[secret]"} ?access_token=[secret]&a=1',
        ),
        ("GET /v1?token=my_own_token&n=2", "GET /v1?token=[secret]&n=2"),
        ('{"accessToken": "made-up-for-a-test"}', '{"accessToken": "[secret]"}'),
        ("token: abcdefghijklmnopqrst", "token: [secret]"),
        ("DB_PASSWORD=letmein\nTZ=UTC", "DB_PASSWORD=[secret]\nTZ=UTC"),
        ("{'password': 'correct horse'}", "{'password': '[secret]'}"),
        ("(415) 555-0132, 415.555.0132 or 020 7946 0958.", "[phone], [phone] or [phone]."),
        ("3782 822463 10005 and 4111111111111111.", "[card] and [card]."),
        ("4111 1111 1111 1111 12/27", "[card] 12/27"),
        ("<a.b+c@mail.example.org>", "<[email]>"),
    ],
)
def test_what_is_redacted(text, redacted):
    assert redact(text) == redacted


@pytest.mark.parametrize(
    "text",
    [
        "2026-12-25 10:15:00, at 1766657700123, 0.4111111111111111, order 4111111111111112",
        "100-200-3000, 5+123456789, 192.168.100.200, 1,234,567,890",
        "logo@2x.png, @decorator, the password: forgotten, max_tokens=100000",
    ],
)
def test_what_is_left_alone(text):
    assert redact(text) == text


def test_a_trace_loses_what_its_keys_give_away():
    trace = {
        "headers": {"X-Api-Key": "abc"},
        "password": "x",
        "card": int("4111111111111111"),
        "tokens": 7,
    }

    assert redact_json(trace) == {
        "headers": {"X-Api-Key": "[secret]"},
        "password": "[secret]",
        "card": "[card]",
        "tokens": 7,
    }


@pytest.mark.parametrize("proposer", ["command", "model"])
@pytest.mark.usefixtures("analysed")
def test_planted_secrets_reach_no_git_object_log_or_model(project, server, monkeypatch, proposer):
    monkeypatch.setenv("SHOP_PASSWORD", PLANTED["variable"])
    monkeypatch.setenv("DATABASE_HOST", PLANTED["declared variable"])
    project.configure(redact={"patterns": ["ACME-[0-9]{6}"], "variables": ["DATABASE_*"]})

    def reply(task, **fields):
        return json.dumps({"id": task, "trial": "TRIAL"} | fields).replace('"TRIAL"', "TRIAL")

    raw = {
        "task-7": reply("task-7", score=0, feedback=SAID, trace={SAID: [{"said": SAID}]}),
        "task-8": reply("task-8", score=0, feedback="x " * 240 + SAID * 4, metrics={SAID: 1}),
        "task-9": reply("task-9", error=SAID),
    }
    project.world(raw=raw, trace=SAID, crashes=[6], last_words=f"{SAID}{' ' * 3700}!")
    step = behave(SAID, solves=6)
    if proposer == "model":
        project.configure(proposer={"command": None, "env": None, "model": project.config["model"]})
        path = "agent/behaviour.json"
        server.will("proposer", calls(("read_trace", {"id": "task-7"})))
        server.will(
            "proposer", calls(("write_file", {"path": path, "content": step["write"][path]}))
        )
        server.will("proposer", calls(("submit", {"edits": step["edits"]})))
    project.will_propose(step)

    done = project.evolve("run")

    local = [
        p.read_text(errors="replace") for p in project.root.glob(".git/evolve/**/*") if p.is_file()
    ]
    places = {
        "git": project.every_object(),
        "log": done.stdout + done.stderr + project.evolve("log").stdout,
        "model": json.dumps(server.requests),
        "elsewhere": json.dumps([project.briefs, local]),
    }
    assert [(place, told) for place in places for told in TELLTALES if told in places[place]] == []
    for place in ("git", "log", "model"):
        assert "email [email]; phone [phone]; card [card]; pattern [secret]" in places[place]


def test_a_pattern_that_is_added_during_a_run_applies_from_then_on(project):
    project.run(behave(solves=6))
    project.configure(redact={"patterns": ["ACME-[0-9]{6}"]}, policy={"rounds": 2})
    project.world(trace="looked up ACME-123456")

    project.run({}, behave("It finds ACME-123456.", solves=8))
    project.evolve("forget", "--before", "now", "--reason", "It printed ACME-123456.")

    stored = project.every_object()
    assert "ACME-123456" not in stored
    assert "looked up [secret]" in stored and "It printed [secret]." in stored


def test_the_grader_sees_the_real_output_and_git_does_not(project):
    grader = """
import json, sys
for r in map(json.loads, sys.stdin):
    print(json.dumps({"id": r["id"], "trial": r["trial"], "score": float("@" in r["output"])}))
"""
    project.write(
        {"evals/grade.py": grader, "evals/evolve.jsonl": json_lines(make_tasks("task", 1))}
    )
    project.configure(grader={"command": [sys.executable, "evals/grade.py"]})
    output = json.dumps(PLANTED["email"])
    project.world(raw={"task-0": f'{{"id": "task-0", "trial": TRIAL, "output": {output}}}'})

    assert project.json("run")["score"]["incumbent"] == 1
    assert PLANTED["email"] not in project.every_object()


@pytest.mark.usefixtures("analysed")
def test_a_model_reads_the_harness_as_it_is(project, server):
    project.commit({"agent/system.md": "Refer complaints to help@example.com."})

    project.screen({"agent/more.md": "Or call +44 7700 900123."})

    assert "help@example.com" in json.dumps(server.requests["critic"])


def test_after_gc_and_gits_pruning_traces_are_gone_and_verdicts_remain(project):
    project.git("config", "core.logAllRefUpdates", "always")
    project.configure(policy={"candidates": 3})
    project.world(trace="a-" + "telling-trace")
    tool = behave(component="client_tool", solves=9)
    log = project.run(behave(solves=7), behave(solves=1), tool)
    project.git("init", "--quiet", "--bare", str(project.outside / "remote.git"))
    refspecs = ("refs/heads/*", "refs/evolve/*", "refs/notes/*")
    project.git("push", "--quiet", str(project.outside / "remote.git"), *refspecs)
    pushed = ["git", "cat-file", "--batch-all-objects", "--batch"]
    assert b"a-telling" not in subprocess.check_output(pushed, cwd=project.outside / "remote.git")

    assert project.json("gc")["traces"] == 0
    assert "a-telling-trace" in project.every_object()
    result = project.json("gc", "--days", "0")
    project.git("gc", "--quiet", "--prune=now")

    assert (result["traces"], result["branches"]) == (len(project.calls), 2)
    assert "a-telling-trace" not in project.every_object()
    assert project.git("branch", "--list", "candidate/*").strip() == log[2]["branch"]
    assert project.log() == log
    assert project.note(log[1]["commit"])["verdict"] == "rejected"


@pytest.mark.slow
def test_each_trace_expires_by_its_own_age_when_a_run_starts(project, monkeypatch, tmp_path):
    project.world(trace="the-" + "first")
    with a_month_ago(monkeypatch, tmp_path):
        project.evolve("run")
    project.world(trace="the-" + "second")
    project.evolve("test", "--trials", "1")
    assert "the-first" in project.reachable_text()

    project.evolve("run", "--rounds", "0")

    assert "the-first" not in project.reachable_text()
    assert "the-second" in project.reachable_text()
