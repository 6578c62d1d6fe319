"""What `check` says of the gateway, and that it shares no reply with any other command."""

import pytest

from support.agents_provider import AgentsProvider
from support.calling import AGENT, tools, use_provider


@pytest.fixture
def provider(project, monkeypatch):
    with AgentsProvider() as provider:
        use_provider(project, provider, monkeypatch, retries=0)
        yield provider


def test_every_check_pays_for_its_own_calls_and_leaves_no_reply(project, provider, monkeypatch):
    provider.answer = lambda request: {"content": "0.1" + "0" * 8 * len(provider.requests)}

    checked = project.json("check")

    assert checked["gateway"] == {"calls": 3, "replayed": 3, "first_difference": None}
    assert (checked["repeats_vary"], len(provider.requests)) == (True, 2 * 3)
    assert 0 < checked["trial"]["usd"] < provider.bill / 2
    assert not (project.root / ".git/evolve/replay").exists()
    monkeypatch.setenv("OPENAI_API_KEY", "sk-revoked-8fKq2Lw0Zp")
    assert "status 401" in project.evolve("check", status=3).stderr


def test_it_shows_the_first_difference_and_tokens_that_it_has_not_seen(project, provider):
    secret = "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF0hJ3kL6"
    stamped = f"import time\n{tools('STAMP', 'step == 2')}".replace(
        "'STAMP'", f"f'{secret} at {{time.time_ns()}}'"
    )
    overstating = AGENT.replace('return {"score"', 'return {"tokens": 9000, "score"')
    project.commit({"agent/tools.py": stamped, "agent/agent.py": overstating})

    said = project.evolve("check").stdout

    assert "the gateway replayed 2 of 3 model calls" in said
    assert "The first difference: call 3 had `" in said and "] at 1" in said
    assert secret[-8:] not in said
    assert "The runner reports 9,000 tokens" in said


def test_it_says_what_an_agent_that_bypasses_the_gateway_is_missing(project, provider):
    direct = AGENT.replace("(messages)", f"(messages, {provider.url!r})")
    project.commit({"agent/agent.py": direct.replace('return {"', 'return {"tokens": 5, "')})

    done = project.evolve("check")

    assert "no call is replayed, edited code holds the real key" in done.stdout
    assert "let it read its address from OPENAI_BASE_URL" in done.stderr
