"""No cap is passed, and nothing is paid for in vain."""

import json
import time
from datetime import UTC, datetime

import pytest

from git_evolve.budget.ledger import period_start
from git_evolve.config.schema import Budget
from git_evolve.events import Spent
from git_evolve.records import Spend
from git_evolve.store.state.run_state import RunState
from support.project import behave, edit, fixing


def test_an_evaluation_that_does_not_fit_is_not_started_until_the_budget_is_raised(project):
    project.configure(budget={"rollouts": 59}, policy={"candidates": 2, "rounds": 2})
    project.will_propose(behave(solves=6), behave(solves=8))

    status = project.json("run")

    assert "needs 20 rollouts, and budget.rollouts (59) has 19 left" in status["stopped"]
    assert (len(project.calls), len(project.briefs)) == (40, 1)
    assert status["verdicts"] == {"accepted": 1}

    project.configure(budget={"rollouts": 60})
    assert project.json("run")["verdicts"] == {"accepted": 2}
    assert len(project.calls) == 60


def test_a_budget_that_barely_covers_the_baseline_is_refused_before_spending(project):
    project.configure(budget={"rollouts": 39})

    assert "needs 40 rollouts" in project.evolve("run", status=2).stderr
    assert project.calls == project.briefs == []


def test_too_few_dollars_are_refused_once_the_price_is_known(project):
    project.world(usd=1)
    project.configure(budget={"usd": 30})

    assert "needs about $39.00" in project.evolve("run", status=2).stderr
    assert len(project.calls) == 1


def test_repairs_count_as_proposals(project):
    project.configure(budget={"proposals": 2})

    [entry] = project.run(*[edit({"agent/system.md": "For task-3, guess."})] * 5)

    assert len(project.briefs) == 2
    assert project.note(entry["commit"])["verdict"] == "screened"


@pytest.mark.slow
def test_the_dollar_cap_holds_when_a_candidate_is_far_dearer_than_the_baseline(project):
    project.commit({"agent/behaviour.json": '{"solves": 4, "usd": 0.1}'})
    project.configure(budget={"usd": 10}, runner={"jobs": 4})
    project.will_propose(behave(solves=9, usd=2) | {"usd": 0.5})

    status = project.json("run")

    paid = sum(call["agent"]["usd"] for call in project.calls) + 0.5
    assert status["spent"]["usd"] == round(paid, 6) <= 10
    assert status["verdicts"] == {"pending": 1}

    project.configure(budget={"usd": 45})
    assert project.json("run")["verdicts"] == {"accepted": 1}
    assert len(project.calls) == 40


def test_a_search_in_dollars_keeps_the_proofs_share_however_many_rollouts_are_allowed(project):
    project.use_default_policy(tasks=200, usd=1)
    project.configure(runner={"persistent": True})
    project.configure(budget={"usd": 130, "rollouts": 100_000, "proposals": 8})

    project.run(*(fixing(f"e{n}", range(4 + 24 * n, 28 + 24 * n)) for n in range(8)))

    steps = project.json("status")["rollouts_by_step"]
    assert steps["aim"] == 24 and steps["proof"] >= 30


def test_a_dollar_cap_needs_a_price(project):
    project.configure(budget={"usd": 100})

    for _ in range(2):
        assert "runner.usd_per_rollout" in project.evolve("run", status=2).stderr
    assert len(project.calls) == 1

    project.configure(runner={"usd_per_rollout": 0.25})
    assert project.json("run")["accounts"]["agent"] | {"tokens": 0} == {
        "rollouts": 20,
        "proposals": 0,
        "usd": 19 * 0.25,
        "unpriced": 1,
        "tokens": 0,
    }


def test_an_unknown_price_is_not_shown_as_zero(project):
    [entry] = project.run(behave(solves=6))

    assert entry["cost"]["usd"] is None
    assert "cost unknown" in project.evolve("status").stdout


@pytest.mark.slow
def test_minutes_end_this_invocation_even_in_the_middle_of_a_rollout(project):
    project.configure(budget={"minutes": 0.05})
    project.world(stall_at_call=5)
    project.will_propose(behave(solves=6))

    status = project.json("run")

    assert "budget.minutes" in status["stopped"]
    assert status["spent"]["rollouts"] == 4
    project.world()
    project.configure(budget={"minutes": 5})
    assert json.loads(project.evolve("run", "--json").stdout)["verdicts"] == {"accepted": 1}


def test_a_monthly_budget_forgets_last_month():
    first_of_month = period_start(Budget(period="month"))
    state = RunState("main")
    state.apply(Spent("agent", Spend(rollouts=5)), first_of_month - 1)
    state.apply(Spent("agent", Spend(rollouts=3)), first_of_month)

    assert datetime.fromtimestamp(first_of_month, UTC).day == 1
    assert 0 <= time.time() - first_of_month < 31 * 86400
    assert state.accounts(since=first_of_month)["agent"].rollouts == 3
    assert state.accounts(since=period_start(Budget()))["agent"].rollouts == 8
