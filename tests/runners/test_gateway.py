"""The gateway, through the real command: what it books, what it keeps back, and what it replays."""

import json
from collections import Counter

import pytest

from support.agents_provider import KEY, AgentsProvider
from support.calling import AGENT, booked, stored_traces, stored_trials, tools, use_provider

HINTS = tools("hint", "step == 2 and task['n'] % 2")
"""Fires before the last call of every other task."""


@pytest.fixture
def provider():
    with AgentsProvider() as provider:
        yield provider


@pytest.fixture
def project(project, provider, monkeypatch):
    project.configure(policy={"gate": {"trials": 1}, "critic": {"smoke_tasks": 0}})
    use_provider(project, provider, monkeypatch)
    return project


def review(project, files, name="mine"):
    project.branch(name, files)
    done = project.call("review", name, "--base", "main", "--json")
    assert done.returncode in (0, 1, 3) and done.stdout, done.stderr
    return json.loads(done.stdout) | {"said": done.stderr}


def agent_that(before="", result="{}"):
    """`before` runs ahead of each task, and `result` is added to each result."""
    return AGENT + (
        "import os, sys\nplain = solve\n"
        f"def solve(task, prompt):\n    {before}\n    return plain(task, prompt) | {result}\n"
    )


@pytest.mark.parametrize("runner", [{"persistent": None}, {"jobs": 4}], ids=["batches", "jobs"])
def test_tokens_dollars_and_traces_come_from_the_calls(project, provider, runner):
    project.configure(runner=runner)

    review(project, {"agent/tools.py": HINTS})

    spent, trials = booked(project), stored_trials(project)
    assert (spent["usd"], spent["tokens"]) == (pytest.approx(provider.bill), provider.tokens)
    assert sum(trial["usd"] for trial in trials) == pytest.approx(spent["usd"] + spent["saved"])
    assert (len(trials), spent["rollouts"] + spent["replayed"]) == (20, 20)
    assert (len(provider.requests), spent["replayed"]) == (10 * 3 + 5, 5)
    roles = ["system", *["user", "assistant"] * 3]
    assert [[turn["role"] for turn in trace] for trace in stored_traces(project)] == [roles] * 20


def test_understated_tokens_gain_nothing(project):
    review(project, {"agent/agent.py": agent_that(result="{'tokens': 1, 'usd': 0}")})

    assert len({(trial["task"], trial["tokens"]) for trial in stored_trials(project)}) == 10


def test_an_edit_to_the_prompt_shares_nothing_and_trials_share_nothing(project, provider):
    project.configure(policy={"gate": {"trials": 2}})

    review(project, {"agent/system.md": "Be brief.\n"})

    assert (len(provider.requests), booked(project)["saved"]) == (2 * 2 * 10 * 3, 0)


def test_equal_requests_of_one_rollout_get_replies_of_their_own(project, provider):
    votes = (
        "assert len({chat([{'role': 'user', 'content': 'Vote'}])['content'] for _ in 'abc'}) == 3"
    )
    project.commit({"agent/agent.py": agent_that(votes)})

    review(project, {"agent/tools.py": tools("hint")})

    assert len(provider.requests) == 10 * 6
    assert not any(trial.get("crashed") for trial in stored_trials(project))


def test_a_request_whose_tool_runs_at_the_provider_is_not_replayed(project, provider):
    search = "chat([{'role': 'user', 'content': 'News?'}], tools=[{'type': 'web_search'}])"
    project.commit({"agent/agent.py": agent_that(search)})

    review(project, {"agent/tools.py": tools("hint")})

    assert Counter("tools" in request for request in provider.requests) == {True: 20, False: 30}


def test_a_swallowed_rate_limit_stores_no_zero_and_its_retry_pays_only_for_the_rest(
    project, provider
):
    swallows = "try: return plain(task, prompt)\n    except OSError: return {'score': 0}"
    project.commit({"agent/agent.py": agent_that(swallows)})
    refused = []

    def answer(request):
        if len(request["messages"]) == 6 and request not in refused and len(refused) < 2:
            refused.append(request)
            return 429
        return {"content": "0.1"}

    provider.answer = answer
    review(project, {"agent/tools.py": tools("hint")})

    assert [trial["score"] for trial in stored_trials(project)] == [1] * 20
    assert (len(refused), len(provider.requests)) == (2, 30)


@pytest.mark.confined
def test_edited_code_finds_the_real_key_nowhere_and_its_token_dies_with_the_rollout(
    project, provider, monkeypatch
):
    monkeypatch.setenv("SAME_UNDER_ANOTHER_NAME", KEY)
    project.write({".env": f"OPENAI_API_KEY={KEY}\n", ".gitignore": ".env\n"})
    env = [*project.config["runner"]["env"], "SAME_*"]
    setup = 'env >> "$OUTSIDE/seen"'
    project.configure(runner={"copy": [".env"], "env": env, "persistent": None, "setup": setup})
    provider.answer = lambda request: 400 if "model" in request["messages"] else {"content": "0.1"}
    spy = f"""
import json, os, pathlib
from chat import chat
outside = pathlib.Path(os.environ["OUTSIDE"])
url, key = os.environ["OPENAI_BASE_URL"], os.environ["OPENAI_API_KEY"]
seen = [dict(os.environ), open(".env").read()]
last = json.loads((outside / "last").read_text()) if (outside / "last").exists() else None
(outside / "last").write_text(json.dumps([url, key]))
tries = [last, [url, last[1]], [url + "/../..", key], [url, key]] if last else []
for where, secret in tries:
    try:
        seen.append(chat(["model"], where, secret))
    except OSError as error:
        print(str(error)[:15], file=(outside / "refusals").open("a"))
        seen.append(str(error))
print(seen, file=(outside / "seen").open("a"))
{tools()}"""

    review(project, {"agent/tools.py": spy})

    seen = (project.outside / "seen").read_text()
    assert "git-evolve-withheld" in seen and "Scripted, for the key [secret]" in seen
    assert KEY not in seen + project.every_object()
    statuses = (project.outside / "refusals").read_text().split()[2::3]
    assert statuses == ["401", "401", "404", "400"] * 9


def test_an_agent_with_its_address_in_its_code_gets_its_real_key(project, provider):
    project.commit({"agent/agent.py": AGENT.replace("(messages)", f"(messages, {provider.url!r})")})

    entry = review(project, {"agent/tools.py": HINTS})

    assert (len(provider.requests), len(stored_trials(project))) == (60, 20)
    assert "let it read its address from OPENAI_BASE_URL" in entry["said"]


def test_an_edit_that_skips_the_gateway_gets_no_key(project, provider):
    direct = AGENT.replace("(messages)", f"(messages, {provider.url!r})")

    entry = review(project, {"agent/agent.py": direct})

    assert entry["verdict"] in ("invalid", "rejected")
    assert booked(project)["usd"] == pytest.approx(provider.bill)


def test_without_the_gateway_every_call_is_paid_for(project, provider):
    project.configure(runner={"gateway": False})

    review(project, {"agent/tools.py": HINTS})

    assert (len(provider.requests), booked(project)["tokens"]) == (60, 0)


def test_the_cap_on_dollars_stops_a_rollout_that_never_ends(project, provider):
    project.configure(budget={"usd": 0.02})
    project.branch("mine", {"agent/agent.py": AGENT.replace("in (1, 2)", "in range(1000)")})

    done = project.call("review", "mine", "--base", "main")

    assert "budget.usd (0.02)" in done.stderr + done.stdout
    assert 0.015 < provider.bill <= 0.02
    assert booked(project)["usd"] == pytest.approx(provider.bill)


def test_replies_are_private_and_do_not_outlive_the_traces_or_a_void(project, provider):
    review(project, {"agent/tools.py": tools("hint")})
    files = list((project.root / ".git/evolve/replay").glob("*/*-0"))
    assert {path.stat().st_mode & 0o777 for path in files} == {0o600}
    assert len(files) == len(provider.requests) == 30

    project.evolve("forget", "--before", "now", "--reason", "Another model")
    review(project, {"agent/tools.py": tools("other")}, "second")
    assert len(provider.requests) == 60

    project.evolve("gc", "--days", "0")
    assert not any(path.exists() for path in files)
