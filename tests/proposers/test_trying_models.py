"""`check` and `run` try each model before any rollout, and give each its own key."""

import json

import pytest
import yaml

from git_evolve.config.programs import Model
from support.model_server import PRICE, calls, fails, says
from support.project import behave
from support.proposing import BEHAVIOUR, IMPROVE, submit


@pytest.fixture
def model(server):
    """The server bills these tests, as Anthropic would."""
    return {"name": "claude-sonnet-5-5", "base_url": f"{server.url}/anthropic"}


@pytest.fixture
def proposing(project, model):
    project.configure(proposer={"command": None, "env": None, "model": model})
    project.world(usd=0)
    return project


def tries(server):
    return len(server.requests["tool_test"]), len(server.requests["format_test"])


def test_check_tries_each_model_once_and_says_what_that_cost(proposing, server, model):
    without_tools = model | {"tools": False}
    proposing.configure(model=without_tools)

    done = proposing.evolve("check", "--json")

    costs = [each["usd"] for each in json.loads(done.stdout)["models"]]
    assert costs == pytest.approx([3 * PRICE, PRICE]) and tries(server) == (2, 2)
    assert "Tried claude-sonnet-5-5: 12,000 tokens, at $0.044." in done.stderr
    assert server.requests["tool_test"][1]["messages"][-1]["content"][0]["type"] == "tool_result"


@pytest.mark.parametrize("command", ["check", "run"])
def test_a_model_that_fails_on_its_second_turn_costs_no_rollout(proposing, server, command):
    refusal = fails(400, "invalid_request_error", message="Something new is missing.")
    server.will("tool_test", calls(("look_up", {"room": "library"})), refusal)

    said = proposing.evolve(command, status=2).stderr

    assert "cannot work with tools" in said and "Something new is missing." in said
    assert proposing.calls == []
    proposing.evolve(command)
    assert tries(server) == (4, 1)


def test_a_model_that_gives_no_json_cannot_review_but_may_draft(proposing, server, model):
    server.will("format_test", *[says("Five.")] * 4)
    proposing.configure(model=model)
    assert "cannot answer in JSON" in proposing.evolve("run", status=2).stderr
    assert proposing.calls == []

    proposing.configure(model=None)
    proposing.evolve("run")


def test_a_model_that_calls_no_tool_gets_a_warning(proposing, server):
    server.will("tool_test", says("It is 12."), says("As I said."))

    assert "Set `tools: false`." in "".join(proposing.json("check")["warnings"])


def test_a_run_books_the_try_and_pays_again_only_for_other_settings(proposing, server, model):
    proposing.add_remote()
    proposing.evolve("run", "--rounds", "0")
    assert tries(server) == (0, 0)

    status = proposing.json("run", "--remote", "origin")
    assert status["accounts"]["proposer"]["usd"] == pytest.approx(4 * PRICE)
    proposing.clone("fresh", source=str(proposing.outside / "remote.git")).evolve(
        "run", "--remote", "origin"
    )
    proposing.configure(proposer={"model": model | {"retries": 1}})
    proposing.evolve("run")
    assert tries(server) == (2, 1)

    proposing.configure(proposer={"model": model | {"effort": "low"}})
    proposing.evolve("run", "--rounds", "0")
    proposing.evolve("run")
    assert tries(server) == (4, 2)


def test_the_try_stays_within_the_budget(proposing, server):
    proposing.configure(budget={"usd": 0.1})

    assert "no room to try claude-sonnet-5-5" in "".join(proposing.json("check")["warnings"])
    assert "budget.usd" in proposing.json("run")["stopped"] and server.headers == []


def test_a_models_key_reaches_no_edited_code_and_no_request_body(project, server, monkeypatch):
    keys = {"MY_LLM": "one-of-a-kind-1", "GEMINI_API_KEY": "one-of-a-kind-2"}
    for name, key in keys.items():
        monkeypatch.setenv(name, key)
    seen = project.outside / "environment"
    runner = (project.root / "evals/run.py").read_text()
    project.write(
        {"evals/run.py": f"import os\nopen('{seen}', 'a').write(str(os.environ))\n{runner}"}
    )
    project.configure(model={"name": "m", "base_url": server.url, "api_key_env": "MY_LLM"})
    project.world(trace=f"It printed {keys['MY_LLM']} there.")

    project.run(behave(solves=7))

    assert server.keys == {f"Bearer {keys['MY_LLM']}"} and "It printed" in json.dumps(
        server.requests
    )
    assert "OUTSIDE" in seen.read_text()
    assert "one-of-a-kind" not in seen.read_text() + json.dumps(server.requests)
    assert "one-of-a-kind" not in project.every_object()


@pytest.mark.parametrize(
    ("provider", "base_url", "variable", "service"),
    [
        ("openai", None, "OPENAI_API_KEY", "openai"),
        ("openai", "https://eu.api.openai.com/v1", "OPENAI_API_KEY", "openai"),
        ("openai", "https://api.openai.com.example.invalid/v1", None, "openai"),
        ("openai", "http://127.0.0.1:9/v1/", "OPENAI_API_KEY", "openai"),  # OPENAI_BASE_URL
        ("openai", "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY", "openrouter"),
        ("openai", "https://mine.openai.azure.com/openai/v1", "AZURE_OPENAI_API_KEY", "azure"),
        ("anthropic", "https://gateway.example.invalid", "ANTHROPIC_API_KEY", "anthropic"),
        ("anthropic", "https://api.deepseek.com/anthropic", "DEEPSEEK_API_KEY", "anthropic"),
        ("gemini", None, "GEMINI_API_KEY", "gemini"),
    ],
)
def test_whose_key_an_address_gets(provider, base_url, variable, service):
    model = Model(name="claude-sonnet-5-5", provider=provider, base_url=base_url)

    assert (model.key_variable, model.service) == (variable, service)
    assert (model.url == "http://127.0.0.1:9/v1") == (provider == "openai" and not base_url)


def test_the_workflows_pass_the_keys_that_their_jobs_need(project):
    azure = {"name": "mine", "provider": "azure", "base_url": "https://mine.openai.azure.com"}
    project.configure(
        proposer={"command": None, "model": {"name": "gemini-3.6-flash", "provider": "gemini"}},
        model=azure,
    )

    project.evolve("init", "--github")

    def environment(name):
        workflow = yaml.safe_load((project.root / f".github/workflows/{name}.yml").read_text())
        return next(iter(workflow["jobs"].values()))["steps"][-1]["env"]

    own = {"AZURE_OPENAI_API_KEY": "${{ secrets.AZURE_OPENAI_API_KEY }}"}
    assert environment("evolve-review") == own
    assert environment("evolve") == own | {"GEMINI_API_KEY": "${{ secrets.GEMINI_API_KEY }}"}
    assert Model(**azure).url == "https://mine.openai.azure.com/openai/v1"


def test_a_reply_in_the_released_form_is_replayed_and_sent_back(proposing, server):
    server.will("proposer", calls(IMPROVE), fails(402, "billing_error"))
    proposing.evolve("run", status=3)
    [saved] = (proposing.root / ".git/evolve/runs/main/replies").rglob("*.json")
    content = [
        {"type": "redacted_thinking", "data": "sealed"},
        {"type": "thinking", "thinking": "Let me see.", "signature": "signed"},
        {"type": "tool_use", "id": "toolu_1", "name": IMPROVE[0], "input": IMPROVE[1]},
    ]
    saved.write_text(json.dumps({"stop_reason": "tool_use", "content": content}))
    server.will("proposer", calls(submit(BEHAVIOUR)))

    assert proposing.run()[0]["verdict"] == "accepted"
    assert server.requests["proposer"][2]["messages"][1]["content"] == content
