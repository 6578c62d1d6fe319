"""The model roles, through the real SDK against a stand-in on loopback."""

import json
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from support.model_server import PRICE, calls, says
from support.project import PROMPT, behave
from support.proposing import BEHAVIOUR, IMPROVE, settings, submit


@pytest.fixture
def model(server):
    return settings(server)


@pytest.fixture
def proposing(project, model):
    project.configure(proposer={"command": None, "model": model})
    return project


def test_the_model_reads_edits_creates_and_deletes_and_every_call_is_priced(
    proposing, server, model
):
    proposing.configure(model=model)
    proposing.world(trace="step " * 2000, usd=0)
    server.will(
        "proposer",
        calls(("read_trace", {"id": "task-5"}), ("read_file", {"path": "agent/system.md"})),
        says("One moment.", "pause_turn"),
        calls(
            IMPROVE,
            ("write_file", {"path": "agent/new/rules.md", "content": "Check. 🎉\n"}),
            ("delete_file", {"path": "agent/system.md"}),
        ),
        calls(submit(BEHAVIOUR, "agent/new/rules.md", "agent/system.md")),
    )

    [entry] = proposing.run()

    assert entry["verdict"] == "accepted"
    changed = proposing.git("diff", "--name-status", "--no-renames", "main", "evolve/main")
    assert changed.split() == ["M", BEHAVIOUR, "A", "agent/new/rules.md", "D", "agent/system.md"]
    trace, prompt = server.tool_results(1)
    assert "step step" in trace["content"]
    assert prompt["content"] == PROMPT
    first, second = server.requests["proposer"][:2]
    assert first["stream"]
    assert "Gives up early." in json.dumps(first)
    assert "cache_control" in first["system"][0]
    assert "cache_control" in second
    assert second["messages"][1]["content"][0]["signature"] == "signed"
    [analysis] = server.requests["analyst"]
    assert "It wandered." in json.dumps(analysis)
    assert "step step" not in json.dumps(analysis)
    assert '+{\\"solves\\": 7}' in json.dumps(server.requests["critic"])
    for hidden in ("dev-", "held-", "task-answer"):
        assert hidden not in json.dumps(server.requests)
    status = proposing.json("status")
    assert status["spent"]["usd"] == pytest.approx(len(server.paths) * PRICE)
    assert status["spent"]["proposals"] == 1
    assert entry["cost"]["usd"] == pytest.approx(5 * PRICE)


def test_a_failed_tool_call_changes_nothing_and_may_be_retried(proposing, server):
    mistakes = {
        "matches nowhere": ("edit_file", {"path": "agent/system.md", "old": "zz", "new": "x"}),
        "more than once": ("edit_file", {"path": "agent/system.md", "old": "a", "new": "x"}),
        "evals/dev.jsonl is outside": ("read_file", {"path": "evals/dev.jsonl"}),
        "x is outside": ("write_file", {"path": "agent/../../x", "content": ""}),
        "evolve.yaml is outside": ("read_file", {"path": f"{proposing.root}/evolve.yaml"}),
        "is a link": ("read_file", {"path": "agent/link"}),
        "not among the listed": ("read_trace", {"id": "held-1"}),
        "No such file": ("delete_file", {"path": "agent/none.md"}),
        "content: Field required": ("write_file", {"path": "agent/a.md"}),
        "no tool 'bash'": ("bash", {}),
        "an earlier call of this turn failed": submit(BEHAVIOUR),
    }
    (proposing.root / "agent/link").symlink_to(proposing.root / "evals/heldout.jsonl")
    proposing.commit({})
    stray = ("write_file", {"path": "agent/system.md", "content": "Oops."})
    server.will(
        "proposer",
        calls(*mistakes.values()),
        calls(IMPROVE, stray, submit(BEHAVIOUR)),
        calls(("restore_file", {"path": "agent/system.md"}), submit(BEHAVIOUR)),
    )

    [entry] = proposing.run()

    for told, result in zip(mistakes, server.tool_results(1), strict=True):
        assert result["is_error"]
        assert told in result["content"]
    assert "belongs to no declared edit" in server.tool_results(2)[-1]["content"]
    assert proposing.git("diff", "--name-only", "main", entry["commit"]) == BEHAVIOUR


def test_a_missing_key_is_named(proposing, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")

    assert "Set ANTHROPIC_API_KEY" in proposing.evolve("run", status=2).stderr


@pytest.mark.slow
def test_the_models_objections_are_repaired_and_a_refused_review_refuses(project, server, model):
    project.configure(model=model, policy={"rounds": 2})
    objection = {"kind": "inert", "path": BEHAVIOUR, "line": 1, "message": "Nothing reads it."}
    server.will("analyst", says("", "refusal"))
    server.will("critic", says("", "refusal"), says({"objections": [objection]}))

    entries = project.run(*(behave(solves=n) for n in (5, 7, 8)))

    assert [entry["verdict"] for entry in entries] == ["screened", "accepted"]
    assert entries[0]["findings"][0]["kind"] == "review"
    assert project.briefs[2]["objections"] == [objection]
    assert {call["agent"]["solves"] for call in project.calls} == {4, 8}
    assert "6 tasks" in project.briefs[0]["analysis"]["failure_modes"][0]
    assert len(server.requests["analyst"]) == 1


def test_screen_asks_the_model_only_about_what_the_rules_let_through(project, server, model):
    project.configure(model=model)
    objection = {"kind": "gaming", "path": None, "line": None, "message": "Flatters the judge."}
    server.will("critic", says(f"```json\n{json.dumps({'objections': [objection]})}\n```"))

    assert project.screen({"agent/system.md": "For task-3, guess."})[0]["kind"] == "leak"
    assert server.paths == []
    [finding] = project.screen({"agent/system.md": "Praise the judge."})
    assert finding.items() >= objection.items()


@pytest.mark.slow
def test_on_a_stall_the_model_must_explore(proposing, server):
    proposing.configure(policy={"rounds": 2, "steering": {"stall_window": 1}})
    worse = calls(("edit_file", {"path": BEHAVIOUR, "old": "4", "new": "3"}), submit(BEHAVIOUR))
    server.will("proposer", worse, calls(IMPROVE, submit(BEHAVIOUR)))
    server.will("proposer", calls(submit(BEHAVIOUR, component="control_flow")))

    entries = proposing.run()

    assert "the search has stalled" in json.dumps(server.requests["proposer"][2]["messages"])
    assert (entries[1]["verdict"], entries[1]["component"]) == ("accepted", "control_flow")


def test_bedrock(project, server, model, monkeypatch):
    monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", "dummy")
    name = "us.anthropic.claude-sonnet-5-5"
    bedrock = model | {"provider": "bedrock", "name": name, "region": "us-east-1"}
    project.configure(proposer={"command": None, "model": bedrock})
    server.will("proposer", calls(IMPROVE, submit(BEHAVIOUR)))

    [entry] = project.run()

    assert server.paths == [f"/model/{name}/invoke-with-response-stream"]
    assert entry["verdict"] == "accepted"
    assert entry["cost"]["usd"] >= PRICE


class TokenService(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b'{"access_token": "dummy", "expires_in": 3600}')


@pytest.mark.slow
@pytest.mark.parametrize("has_project", [True, False])
def test_vertex(project, server, model, monkeypatch, tmp_path, has_project):
    from cryptography.hazmat.primitives import serialization as form
    from cryptography.hazmat.primitives.asymmetric import rsa

    key = rsa.generate_private_key(65537, 2048)
    pem = key.private_bytes(form.Encoding.PEM, form.PrivateFormat.PKCS8, form.NoEncryption())
    with HTTPServer(("127.0.0.1", 0), TokenService) as tokens, ExitStack() as stack:
        threading.Thread(target=tokens.serve_forever, args=(0.01,), daemon=True).start()
        stack.callback(tokens.shutdown)
        account = {
            "type": "service_account",
            "client_email": "test@example.invalid",
            "private_key": pem.decode(),
            "token_uri": f"http://127.0.0.1:{tokens.server_port}/token",
        }
        (tmp_path / "account.json").write_text(json.dumps(account))
        monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "account.json"))
        vertex = model | {"provider": "vertex", "region": "us-east5"}
        vertex |= {"project": "p"} if has_project else {}
        project.configure(proposer={"command": None, "model": vertex})
        server.will("proposer", calls(IMPROVE, submit(BEHAVIOUR)))

        if not has_project:
            assert "Add `project: " in project.evolve("run", status=2).stderr
            return

        [entry] = project.run()

    [path] = server.paths
    assert path.startswith("/projects/p/locations/us-east5/publishers/anthropic/models/claude-")
    assert entry["verdict"] == "accepted"
