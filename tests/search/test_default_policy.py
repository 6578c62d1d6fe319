"""Runs under the default policy, and `audit` and `rejudge`, through the real command."""

import json
import signal
from collections import Counter

import pytest

from support.patches import (
    PAGES,
    SYMPTOMS,
    TIMEOUTS,
    ZONES,
    patch,
    patches,
    play,
    verdicts,
    with_three_weaknesses,
)
from support.project import behave, edit, wait_until


@pytest.fixture
def project(project):
    return with_three_weaknesses(project)


def assert_nothing_ran_twice(project):
    asked = Counter((c["id"], c["trial"], json.dumps(c["agent"])) for c in project.calls)
    assert max(asked.values()) == 1


@pytest.mark.confined
def test_it_aims_mixes_and_promotes_the_best_set_with_each_edits_own_effect(project):
    project.world(report_branch=True)
    project.configure(sandbox={"read": [".git"]})
    harmful = patch("bad", breaks=range(5, 20))

    a, bad, b = play(project, patch("a", TIMEOUTS), harmful, patch("b", PAGES))

    assert [brief["target"] for brief in project.briefs[:2]] == SYMPTOMS[:2]
    assert verdicts([a, bad, b]) == ["accepted", "rejected", "accepted"]
    assert a["score"] == b["score"] == project.note("evolve/main")["score"]
    assert b["score"]["low"] > 0 and b["reason"].startswith("as one of 2 tested together")
    assert all(project.note(e["branch"])["effect"] == e["effect"] for e in (a, bad, b))
    for effect, truth in ((a["effect"], 20 / 74), (b["effect"], 13 / 74)):
        assert 0 < effect["low"] < truth < effect["high"]
    assert bad["effect"]["high"] < 0  # it is switched off long before its size is known
    assert project.git("rev-list", "main..evolve/main").split() == [b["commit"], a["commit"]]
    assert patches(project) == ["a", "b"]
    status, calls = project.json("status"), project.calls
    assert {call["branch"] for call in calls} >= {a["branch"], bad["branch"], b["branch"]}
    steps = status["rollouts_by_step"]
    assert sum(steps.values()) == status["spent"]["rollouts"] == len(calls)
    search, proof = calls[: -steps["proof"]], calls[-steps["proof"] :]
    assert min(call["trial"] for call in proof) > max(call["trial"] for call in search)
    assert {call["id"][:3] for call in proof} == {"dev"} != {call["id"][:3] for call in search}
    assert "dev-" not in json.dumps(project.briefs)
    assert not any(call["id"].startswith("held") for call in calls)


def test_an_edit_that_breaks_more_than_it_fixes_is_dropped_whatever_the_pass_score(project):
    project.configure(policy={"extends": "default", "curriculum": {"pass_score": 1}})
    start = project.git("rev-parse", "HEAD")

    [entry] = project.run(patch("harmful", TIMEOUTS, breaks=range(20)))

    assert entry["verdict"] in ("rejected", "inconclusive")
    assert (project.incumbent(), project.json("status")["stack"]) == (start, None)


@pytest.mark.slow
def test_an_edit_that_costs_tokens_and_helps_nothing_is_left_out(project):
    entries = play(project, patch("a", TIMEOUTS), patch("wordy", tokens=130))

    assert verdicts(entries)[0] == "accepted"
    assert "30% more tokens" in entries[1]["reason"]
    assert patches(project) == ["a"]


@pytest.mark.slow
def test_a_wide_gain_is_not_dropped_for_a_little_harm(project):
    entries = play(project, patch("wide", range(20, 44), breaks=[6, 7, 8]))

    assert verdicts(entries) == ["accepted"]


@pytest.mark.slow
def test_edits_that_only_change_a_seed_are_never_promoted(project):
    project.commit({"agent/cache.json": '{"caches": true, "noise": 0.3}'})

    entries = play(project, *(edit({"agent/seed.json": f'{{"seed": {n}}}'}) for n in range(6)))

    assert "accepted" not in verdicts(entries)
    assert project.incumbent() == project.git("rev-parse", "HEAD")
    assert "Nothing was accepted" in project.evolve("status").stdout


@pytest.mark.slow
def test_an_edit_that_helps_elsewhere_and_a_saving_are_both_kept(project):
    project.commit({"agent/behaviour.json": '{"solves": 20, "tokens": 100}'})
    elsewhere, saving = patch("a", [*PAGES, *ZONES]), patch("cheap", tokens=60)
    project.configure(budget={"proposals": 2})

    entries = project.run(elsewhere, saving)

    assert verdicts(entries) == ["accepted", "accepted"]
    assert entries[1]["cost"]["tokens"] == -0.4


@pytest.mark.slow
def test_tokens_are_capped_against_the_start(project):
    project.configure(budget={"proposals": 3})
    groups = (TIMEOUTS, PAGES, ZONES)
    steps = [patch(str(n), tasks, **{f"more_tokens {n}": 20}) for n, tasks in enumerate(groups)]

    entries = project.run(*steps)

    assert verdicts(entries) == ["accepted", "accepted", "rejected"]
    assert "more tokens than the run's start, and the cap is 50%" in entries[2]["reason"]


@pytest.mark.slow
@pytest.mark.parametrize("policy", ["default", "rrsi"])
def test_no_gain_buys_off_a_must_pass_task(project, policy):
    project.configure(policy={"extends": policy, "candidates": 1}, tasks={"must_pass": "task-7"})

    [entry] = play(project, patch("a", range(20, 44), breaks=[7]))

    assert (entry["verdict"], entry["reason"]) == ("rejected", "failed the must-pass task 'task-7'")


@pytest.mark.parametrize("call", [20, 46, 80], ids=["survey", "mix", "proof"])
@pytest.mark.slow
def test_a_killed_run_pays_for_nothing_twice(project, call):
    project.configure(budget={"proposals": 1})
    project.will_propose(patch("a", range(20, 44)))
    project.world(stall_at_call=call)
    process = project.start("run")
    wait_until((project.outside / "stalled").exists)
    process.send_signal(signal.SIGTERM)
    process.communicate()
    project.world()

    assert verdicts(project.run()) == ["accepted"]
    asked = Counter((c["id"], c["trial"], "fixes a" in c["agent"]) for c in project.calls)
    assert sum(asked.values()) - len(asked) == 1  # the rollout that was cut off
    assert project.json("status")["spent"] == project.json("run")["spent"]


@pytest.mark.slow
def test_a_dollar_cap_leaves_enough_for_the_proof(project):
    project.world(usd=1)
    project.configure(budget={"rollouts": None, "usd": 190})

    entries = project.run(patch("a", range(20, 44)), *(patch(f"dud{n}") for n in range(9)))

    assert entries[0]["verdict"] == "accepted"
    assert len(project.calls) <= 190
    assert "share of budget.usd (190)" in project.json("status")["stopped"]


@pytest.mark.slow
def test_an_outage_in_a_mix_gives_no_verdict_and_the_run_resumes(project):
    project.configure(runner={"retries": 0})
    project.configure(budget={"proposals": 2})
    project.run(patch("dud"), flags=["--rounds", "1"])
    project.world(errors="all")
    project.will_propose({}, patch("a", range(20, 44)))

    project.evolve("run", "--rounds", "1", status=3)

    assert verdicts(project.log()) == ["pending", "pending"]
    project.world()
    project.evolve("run")
    assert patches(project) == ["a"]


@pytest.mark.slow
def test_an_edit_that_breaks_a_guard_is_left_out_and_the_rest_is_proved(project):
    project.commit({"agent/metrics.json": '{"metrics": {"valid": 1}}'})
    project.configure(guards={"valid": {"max_drop": 0.15}})

    entries = play(project, patch("a", TIMEOUTS), patch("b", PAGES, metrics={"valid": 0.8}))

    assert verdicts(entries) == ["accepted", "rejected"]
    assert "valid fell by 0.2" in entries[1]["reason"]
    assert patches(project) == ["a"]


@pytest.mark.slow
def test_a_proposer_that_never_edits_ends_the_run(project):
    project.configure(budget={"proposals": None})
    project.will_propose(*[{"edits": []}] * 20)

    assert project.json("run")["stopped"] == "the proposer has nothing left to try"


def test_too_small_a_budget_is_refused_before_any_rollout(project):
    project.configure(budget={"rollouts": 57})

    assert "needs 58 rollouts" in project.evolve("run", status=2).stderr
    assert project.calls == []


@pytest.mark.slow
def test_a_policy_that_sets_rrsis_keys_over_the_default_works(project):
    policy = {"parent": "incumbent", "curriculum": {"kind": "whole_suite"}, "gate": {"trials": 3}}
    project.config["policy"] = policy
    project.configure()

    assert verdicts(play(project, behave(solves=44))) == ["accepted"]


@pytest.mark.slow
def test_audit_offers_to_remove_what_a_better_model_has_made_useless(project):
    play(project, patch("a", TIMEOUTS), patch("b", PAGES, tokens=130))
    tip, spent = project.incumbent(), project.json("status")["spent"]
    project.world(**{"fixes upgrade": list(PAGES)})

    done = project.evolve("audit", "--json")

    needed, useless = map(json.loads, done.stdout.splitlines())
    assert (needed["verdict"], needed["origin"]) == ("rejected", "revert of candidate 1")
    assert needed["effect"]["high"] < 0 and "its own effect" in needed["reason"]
    assert (useless["verdict"], useless["origin"]) == ("pending", "revert of candidate 2")
    assert "23% fewer tokens is beyond noise" in project.note(useless["branch"])["reason"]
    assert patches(project, useless["branch"]) == ["a"]
    assert (project.incumbent(), project.json("status")["spent"]) == (tip, spent)


def test_rejudge_spends_nothing_and_moves_nothing(project):
    project.configure(policy={"extends": "rrsi", "candidates": 1})
    play(project, patch("a", TIMEOUTS), patch("luck", [32]), patch("bad", breaks=range(12)))
    before = len(project.calls), project.git("for-each-ref")

    def rejudged(*flags):
        lines = project.evolve("rejudge", "--json", *flags).stdout.splitlines()
        return verdicts(map(json.loads, lines))

    assert rejudged() == verdicts(project.log()) == ["accepted", "accepted", "rejected"]
    assert rejudged("--policy", "default") == ["accepted", "inconclusive", "rejected"]
    assert (len(project.calls), project.git("for-each-ref")) == before


@pytest.mark.slow
def test_a_review_of_a_runs_candidate_takes_new_trials(project):
    [entry] = play(project, patch("a", range(20, 44)))
    paid = len(project.calls)

    reviewed = project.json("review", entry["branch"], "--base", "main")

    assert reviewed["cost"]["rollouts"] == len(project.calls) - paid > 0
    assert_nothing_ran_twice(project)
    assert project.note(entry["commit"])["reason"] == entry["reason"]
