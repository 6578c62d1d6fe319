"""Trials are not compared across a change of model, or of who counts their tokens."""

from random import Random

import pytest

from git_evolve.budget.ledger import Ledger
from git_evolve.config.schema import Budget
from git_evolve.evals.conditions.observed import ObservedConditions
from git_evolve.evals.protocol import Answer, Metered, Served
from git_evolve.store.journal.results import Results
from support.agents_provider import AgentsProvider
from support.calling import AGENT, tools, use_provider
from support.project import behave, edit

OVERSTATING = AGENT.replace('return {"score"', 'return {"tokens": 9000, "score"')


@pytest.fixture
def provider(project, monkeypatch):
    with AgentsProvider(lambda request: {"content": "0.9"}) as provider:
        project.configure(
            policy={"gate": {"trials": 1, "noise_band": 0}, "critic": {"smoke_tasks": 0}}
        )
        use_provider(project, provider, monkeypatch)
        project.will_propose(*(edit({"agent/system.md": f"Be {s}.\n"}) for s in ("calm", "warm")))
        yield provider


def run_without_a_gateway(project, monkeypatch):
    """As the last release did."""
    with monkeypatch.context() as earlier:
        earlier.setattr("git_evolve.evals.gateway.metering.Gateway.of", lambda *arguments: None)
        project.run()


def test_tokens_that_the_runner_reported_are_not_compared_with_the_gateways(
    project, provider, monkeypatch
):
    project.commit({"agent/agent.py": OVERSTATING, "agent/system.md": "Be kind.\n"})
    run_without_a_gateway(project, monkeypatch)

    said = project.evolve("run", "--rounds", "1", "--usd", "5").stderr

    assert "this has changed: who counts the tokens (now the gateway)" in said
    assert [e["cost"]["tokens"] for e in project.log() if e["score"]] == [0, 0]
    assert len(provider.requests) == 4 * 10 * 3


@pytest.mark.parametrize("gateway", [True, False])
def test_an_agent_that_bypasses_the_gateway_keeps_its_stored_trials(
    project, provider, monkeypatch, gateway
):
    direct = OVERSTATING.replace("(messages)", f"(messages, {provider.url!r})")
    project.commit({"agent/agent.py": direct})
    run_without_a_gateway(project, monkeypatch)
    project.configure(runner={"gateway": None if gateway else False})

    project.evolve("run", "--rounds", "1")

    assert len(provider.requests) == 3 * 10 * 3


def test_an_agent_that_needs_no_key_is_tried_once_and_pays_for_that(project):
    project.configure(runner={"env": [*project.config["runner"]["env"], "OPENAI_*"]})
    project.will_propose(behave(solves=5), behave(solves=3))
    project.run()
    calls = len(project.calls)

    status = project.json("run", "--rounds", "1")

    assert (calls % 2, len(project.calls) - calls) == (1, 20)
    assert status["spent"]["rollouts"] == len(project.calls)


def test_another_model_behind_the_same_name_is_not_taken_for_a_gain(project, provider):
    provider.model_for = lambda request: "gpt-4o-2024-05-13"
    project.run()
    provider.model_for = lambda request: "gpt-4o-2024-08-06"
    provider.answer = lambda request: {"content": "0.1"}

    said = project.evolve("run", "--rounds", "1", status=3).stderr
    project.evolve("run", "--rounds", "1")

    assert "(now gpt-4o-2024-08-06, no longer gpt-4o-2024-05-13)" in said
    scores = {(e["score"]["base"], e["score"]["candidate"]) for e in project.log() if e["score"]}
    assert scores == {(0, 0), (1, 1)}


def test_the_verdict_says_that_a_candidate_asks_for_another_model(project, provider):
    cheaper = AGENT.replace("(messages)", "(messages, model='gpt-4o-mini')")
    project.branch("mine", {"agent/agent.py": cheaper, "agent/tools.py": tools("hint", "True")})

    said = project.evolve("review", "mine", "--base", "main").stdout

    assert "it asks for gpt-4o-mini, and its base for gpt-4o" in said


def rollouts_until_a_change(names, results, setup="one"):
    """Each name answers the one call of a rollout. None if no change is seen."""
    observed = ObservedConditions("config", setup, results, Ledger(Budget()), [].append, False)
    for number, name in enumerate(names, 1):
        metered = Metered(("call",), served=(Served("auto", name, number),))
        if not observed.admits(Answer(1, metered=metered)):
            return number
    return None


@pytest.mark.parametrize("weights", [(1, 1), (97, 3), (60, 30, 8, 2), (1,) * 30])
def test_a_router_is_no_change_of_model(weights):
    names = list(map(str, range(len(weights))))
    drawn = (Random(seed).choices(names, weights, k=300) for seed in range(20))

    assert {rollouts_until_a_change(each, Results(None, None)) for each in drawn} == {None}


def test_a_change_within_a_command_is_seen_and_the_same_one_ends_only_one_key():
    names, results = ["old"] * 30 + ["new"] * 30, Results(None, None)

    assert rollouts_until_a_change(names, results) == 36
    assert rollouts_until_a_change(names, results, "two") is None
