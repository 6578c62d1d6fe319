"""Replay in the search, in the proof, in a proposer's tries, and in what the commands say."""

import json
import re

import numpy as np
import pytest

from git_evolve.stats.firing import Forks, firing_rates
from support.agents_provider import AgentsProvider
from support.calling import AGENT, booked, tools, use_provider
from support.model_server import calls
from support.project import edit, json_lines, make_tasks
from support.proposing import settings, submit

HINTS = tools("hint", "step == 2 and task['n'] % 2")
"""Fires before the last call of every other task, and makes that task pass."""


@pytest.fixture
def provider():
    with AgentsProvider() as provider:
        yield provider


def test_an_edit_to_a_tool_is_found_and_proved_on_few_calls_and_an_idle_one_is_called_inert(
    project, provider, monkeypatch
):
    provider.answer = lambda request: {"content": f"{0.45 + provider.chance.random():.6f}"}
    project.write({"evals/evolve.jsonl": json_lines(make_tasks("task", 36))})
    use_provider(project, provider, monkeypatch)
    project.configure(policy="default", budget={"rollouts": 110, "proposals": 3})
    idle = edit({"agent/agent.py": AGENT.replace("in (1, 2)", "in range(1, 3)")})
    wordy = edit({"agent/system.md": "Be brief.\n"})
    project.will_propose(idle, edit({"agent/tools.py": HINTS}), wordy)

    done = project.evolve("run")
    said = done.stderr + done.stdout
    inert, hints, prompt = (project.json("show", str(number)) for number in (1, 2, 3))

    assert (hints["verdict"], inert["verdict"]) == ("held", "rejected"), said
    assert 0.3 < hints["firing"] < 0.7 and (inert["firing"], prompt["firing"]) == (0, 1)
    logged = {entry["candidate"]: entry["firing"] for entry in project.log()}
    assert logged == {1: 0, 2: hints["firing"], 3: 1}
    assert "is inert" in inert["reason"] and "is inert" in project.briefs[2]["history"][0]["reason"]
    assert project.briefs[0]["replay"] is True
    spent = booked(project)
    assert spent["usd"] == pytest.approx(provider.bill) and spent["rollouts"] <= 110
    assert f"replay saved ${spent['saved']:.3f}"[:-1] in said
    assert re.search(r"fires: in \d\d% of rollouts", project.evolve("show", "2").stdout)
    fixed = hints["changed_tasks"][0]["id"]
    assert "parted at model call 3" in project.evolve("show", "2", "--task", fixed).stdout
    project.evolve("report", "--output", "report.html")
    assert "eplay saved $" in (project.root / "report.html").read_text()


def test_the_front_reads_the_replays_as_the_search_does(project, provider, monkeypatch):
    provider.answer = lambda request: {"content": f"{0.45 + provider.chance.random():.6f}"}
    project.write({"evals/evolve.jsonl": json_lines(make_tasks("task", 36))})
    use_provider(project, provider, monkeypatch)
    project.configure(policy="default", budget={"rollouts": 110, "proposals": 3})
    project.will_propose(edit({"agent/tools.py": HINTS}), edit({"agent/system.md": "Be brief.\n"}))
    project.evolve("run", "--rounds", "2")

    effect, [member] = project.json("show", "1")["effect"], project.lines("front")

    assert member["candidates"] == [1] and member["score"]["change"] > 0.05
    assert member["score"]["high"] == pytest.approx(effect["high"], abs=0.02)


@pytest.mark.parametrize("when", ["True", "task['n'] != 12"])
def test_an_edit_that_gives_up_before_its_first_call_is_no_outage(
    project, provider, monkeypatch, when
):
    provider.answer = lambda request: {"content": "0.9" if "task9a" in str(request) else "0.1"}
    project.write({"evals/evolve.jsonl": json_lines(make_tasks("task", 36))})
    use_provider(project, provider, monkeypatch)
    project.configure(policy="default", budget={"rollouts": 90, "proposals": 1})
    giving_up = f"    if {when}:\n        return {{'score': 0}}\n    messages = ["

    [entry] = project.run(edit({"agent/agent.py": AGENT.replace("    messages = [", giving_up)}))

    assert entry["verdict"] == "rejected"
    assert project.lines("forget") == []
    # Only a check that the user's own agent still works is paid for.
    assert project.json("status")["rollouts_by_step"].get("replay", 0) <= 1


def test_a_review_gets_no_reply_that_a_search_has_had(project, provider, monkeypatch):
    use_provider(project, provider, monkeypatch)
    project.configure(policy={"gate": {"trials": 1, "noise_band": 0}, "critic": {"smoke_tasks": 0}})
    project.run(edit({"agent/system.md": "Be brief.\n"}))
    project.commit({"agent/system.md": "Be brief.\n", "agent/tools.py": tools("other")})
    project.branch("mine", {"agent/tools.py": tools("hint")})
    before = len(provider.requests)

    project.call("review", "mine", "--base", "main")

    assert len(provider.requests) - before == 10 * 3


def test_a_try_replays_a_stored_trial_and_no_verdict_shares_its_luck(
    project, provider, server, monkeypatch
):
    provider.answer = lambda request: {"content": f"{0.5 + provider.chance.random():.6f}"}
    use_provider(project, provider, monkeypatch)
    policy = {"gate": {"trials": 1, "noise_band": 0}, "curriculum": {"failures": 10}}
    proposer = {"command": None, "model": settings(server), "max_rollouts": 2}
    project.configure(proposer=proposer, policy=policy)
    write = ("write_file", {"path": "agent/tools.py", "content": HINTS})
    tried = ("try_draft", {"ids": ["task-2", "task-3"]})
    server.will("proposer", calls(write, tried), calls(submit("agent/tools.py")))

    project.run()

    unfired, fired = server.tool_results(1)[1]["content"].split("# task-3")
    assert "makes the very same calls" in unfired and "first differs at model call 3" in fired
    hinted = [json.dumps(request) for request in provider.requests if "hint" in json.dumps(request)]
    assert (len(provider.requests), len(hinted), len(set(hinted))) == (30 + 1 + 5, 6, 5)


@pytest.mark.parametrize(("follows_task", "spread"), [(True, (0.8, 1)), (False, (0, 0.45))])
def test_firing_rates_follow_the_task_as_far_as_repeats_agree(follows_task, spread):
    task, chance = np.arange(240) % 60, np.random.default_rng(0)
    fired = task % 4 == 0 if follows_task else chance.random(240) < 0.25
    forks = Forks(task, np.zeros(240, dtype=int), fired, np.full(240, np.nan))

    replayed, unknown = firing_rates(forks, (60, 2)).T

    assert replayed.mean() == pytest.approx(fired.mean(), abs=0.01)
    assert spread[0] < np.ptp(replayed) <= spread[1]
    assert (unknown == 1).all()
