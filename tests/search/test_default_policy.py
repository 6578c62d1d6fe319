"""Runs under the default policy, and `audit` and `rejudge`, through the real command."""

import json
import signal
from collections import Counter

import pytest

from support.project import behave, edit, json_lines, make_tasks, wait_until

SYMPTOMS = ["The tool timed out", "Skipped the second page", "Forgot the time zone"]
TIMEOUTS, PAGES, ZONES = range(20, 32), range(32, 40), range(40, 44)


@pytest.fixture
def project(project):
    """Twenty tasks pass. The rest fail in three ways, of unequal reach."""
    project.use_default_policy(solves=20)
    tasks = make_tasks("task", 44)
    for symptom, numbers in zip(SYMPTOMS, (TIMEOUTS, PAGES, ZONES), strict=True):
        for number in numbers:
            tasks[number]["symptom"] = symptom
    project.commit({"evals/evolve.jsonl": json_lines(tasks)})
    project.configure(budget={"rollouts": 900, "proposals": 70})
    return project


def patch(name, fixes=(), breaks=(), **more):
    behaviour = {f"fixes {name}": list(fixes), f"breaks {name}": list(breaks), **more}
    return edit({f"agent/patch-{name}.json": json.dumps(behaviour)}, f"Patch {name} helps.")


def play(project, *steps):
    return project.run(*steps, flags=("--rounds", str(len(steps))))


def verdicts(entries):
    return [entry["verdict"] for entry in entries]


def patches(project, revision="evolve/main"):
    names = project.git("ls-tree", "--name-only", f"{revision}:agent").split()
    return [name[6:-5] for name in names if name.startswith("patch-")]


def assert_nothing_ran_twice(project):
    asked = Counter((c["id"], c["trial"], json.dumps(c["agent"])) for c in project.calls)
    assert max(asked.values()) == 1


def test_it_aims_kills_cheaply_stacks_and_proves_on_new_trials(project):
    entries = play(project, patch("a", TIMEOUTS), patch("dud"), patch("b", PAGES))

    assert [brief["target"] for brief in project.briefs] == [SYMPTOMS[0], *SYMPTOMS[1:2] * 2]
    assert project.briefs[2]["history"][0]["won"]
    assert verdicts(entries) == ["accepted", "rejected", "accepted"]
    assert entries[1]["reason"] == "fixed none of the 3 tasks that it aimed at"
    assert entries[1]["cost"]["rollouts"] == 3
    assert entries[0]["score"] == entries[2]["score"] == project.note("evolve/main")["score"]
    assert entries[2]["score"]["low"] > 0
    assert patches(project) == ["a", "b"]
    status = project.json("status")
    steps, calls = status["rollouts_by_step"], project.calls
    assert sum(steps.values()) == status["spent"]["rollouts"] == len(calls)
    search, proof = calls[: -steps["proof"]], calls[-steps["proof"] :]
    stack_trials = [call["trial"] for call in search if "fixes b" in call["agent"]]
    assert min(call["trial"] for call in proof) > max(stack_trials)
    assert "dev-" not in json.dumps(project.briefs)
    assert not any(call["id"].startswith("held") for call in calls)


def test_a_harmful_edit_is_bisected_out_and_those_above_it_are_applied_again(project):
    harmful = patch("bad", PAGES, breaks=range(5, 20))

    entries = play(project, patch("a", TIMEOUTS), harmful, patch("c", ZONES))

    assert verdicts(entries) == ["accepted", "rejected", "lost", "accepted"]
    assert "that passed before" in entries[1]["reason"]
    assert project.note("evolve/main")["origin"] == "cherry-pick of candidate 3"
    assert patches(project) == ["a", "c"]
    assert entries[1]["commit"] not in project.git("rev-list", "evolve/main")


@pytest.mark.xfail(strict=True, reason="The check for harm tries no task if `pass_score` is 1.")
def test_an_edit_that_breaks_more_than_it_fixes_is_dropped_whatever_the_pass_score(project):
    project.configure(policy={"extends": "default", "curriculum": {"pass_score": 1}})

    [entry] = play(project, patch("harmful", TIMEOUTS, breaks=range(15)))

    assert entry["verdict"] == "rejected"


@pytest.mark.slow
def test_an_edit_that_costs_tokens_and_helps_only_the_task_it_saw_is_pruned(project):
    dev = [task | {"n": task["n"] + 50} for task in make_tasks("dev", 20)]
    project.commit({"evals/dev.jsonl": json_lines(dev)})
    memorised, general = patch("b", [32], tokens=110), patch("c", [33, 55], tokens=120)
    memorised["edits"][0]["predicts"] = ["task-32"]
    general["edits"][0]["predicts"] = ["task-33"]

    entries = play(project, patch("a", TIMEOUTS), memorised, general)

    assert verdicts(entries) == ["accepted", "rejected", "lost", "accepted"]
    assert entries[1]["reason"].startswith("helped only the one task that it aimed at")
    assert patches(project) == ["a", "c"]


@pytest.mark.slow
def test_a_wide_gain_is_not_dropped_for_a_little_harm(project):
    entries = play(project, patch("wide", range(20, 44), breaks=[6, 7, 8]))

    assert verdicts(entries) == ["accepted"]


def test_an_unproved_stack_stays_pending_until_it_is_funded(project):
    project.commit({"agent/noise.json": '{"noise": 0.1}'})
    project.configure(budget={"rollouts": 130, "proposals": 1})
    start = project.git("rev-parse", "HEAD")
    claimed = patch("a", TIMEOUTS)
    claimed["edits"][0]["predicts"] = ["task-20", "task-21", "task-22"]

    [entry] = project.run(claimed)

    assert (entry["verdict"], project.incumbent()) == ("pending", start)
    assert entry["score"]["low"] <= 0 < entry["score"]["high"]
    paid = len(project.calls)
    assert f"git merge {entry['branch']}" in project.evolve("run").stdout
    assert len(project.calls) == paid <= 130
    project.configure(budget={"rollouts": 900})
    assert verdicts(project.run()) == ["accepted"]
    assert_nothing_ran_twice(project)


@pytest.mark.slow
def test_edits_that_only_change_a_seed_are_never_promoted(project):
    project.commit({"agent/cache.json": '{"caches": true, "noise": 0.3}'})
    start = project.git("rev-parse", "HEAD")

    entries = play(project, *(edit({"agent/seed.json": f'{{"seed": {n}}}'}) for n in range(6)))

    assert "accepted" not in verdicts(entries)
    assert project.incumbent() == start
    assert "Nothing was accepted" in project.evolve("status").stdout


def test_it_races_when_no_claim_holds_and_stacks_a_saving(project):
    project.commit({"agent/behaviour.json": '{"solves": 20, "tokens": 100}'})
    elsewhere, saving = patch("a", [*PAGES, *ZONES]), patch("cheap", tokens=60)

    entries = play(project, elsewhere, saving)

    assert verdicts(entries) == ["accepted", "accepted"]
    assert entries[1]["cost"]["tokens"] == -0.4
    assert project.json("status")["rollouts_by_step"]["race"] > 0


def test_tokens_are_capped_against_the_start(project):
    groups = (TIMEOUTS, PAGES, ZONES)
    steps = [patch(str(n), tasks, tokens=100 * 1.2 ** (n + 1)) for n, tasks in enumerate(groups)]

    entries = play(project, *steps)

    assert verdicts(entries) == ["accepted", "accepted", "rejected"]
    assert entries[2]["reason"] == "uses 73% more tokens than the run's start, and the cap is 50%"


@pytest.mark.parametrize("policy", ["default", "rrsi"])
def test_no_gain_buys_off_a_must_pass_task(project, policy):
    project.configure(policy={"extends": policy, "candidates": 1}, tasks={"must_pass": "task-7"})

    [entry] = play(project, patch("a", range(20, 44), breaks=[7]))

    assert (entry["verdict"], entry["reason"]) == ("rejected", "failed the must-pass task 'task-7'")


@pytest.mark.parametrize("call", [63, 85, 125], ids=["claim", "harm", "proof"])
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


def test_a_dollar_cap_leaves_enough_for_the_proof(project):
    project.world(usd=1)
    project.configure(budget={"rollouts": None, "usd": 190})

    entries = project.run(patch("a", range(20, 44)), *(patch(f"dud{n}") for n in range(9)))

    assert entries[0]["verdict"] == "accepted"
    assert len(entries) < 10
    assert len(project.calls) <= 190
    assert "share of budget.usd (190)" in project.json("status")["stopped"]


def test_an_outage_in_a_claim_gives_no_verdict_and_the_run_resumes(project):
    project.configure(runner={"retries": 0})
    play(project, patch("dud"))
    project.world(errors="all")
    project.will_propose({}, patch("a", range(20, 44)))

    project.evolve("run", "--rounds", "1", status=3)

    project.world()
    assert verdicts(project.run(flags=("--rounds", "1"))) == ["rejected", "accepted"]


def test_a_refused_stack_loses_its_upper_half_and_the_rest_is_proved(project):
    project.commit({"agent/metrics.json": '{"metrics": {"valid": 1}}'})
    project.configure(guards={"valid": {"max_drop": 0.15}})
    steps = [
        patch("a", TIMEOUTS, metrics={"valid": 0.9}),
        patch("b", PAGES, metrics={"valid": 0.8}),
    ]

    entries = play(project, *steps)

    assert verdicts(entries) == ["accepted", "rejected"]
    assert "valid fell by 0.2" in entries[1]["reason"]
    assert patches(project) == ["a"]


def test_a_proposer_that_never_edits_ends_the_run(project):
    project.configure(budget={"proposals": None})
    project.will_propose(*[{"edits": []}] * 20)

    assert project.json("run")["stopped"] == "the proposer has nothing left to try"


def test_too_small_a_budget_is_refused_before_any_rollout(project):
    project.configure(budget={"rollouts": 60})

    assert "needs 80 rollouts" in project.evolve("run", status=2).stderr
    assert project.calls == []


@pytest.mark.parametrize(
    "policy",
    [
        {"gate": {"kind": "greedy"}, "candidates": 1},
        {"parent": "incumbent", "curriculum": {"kind": "whole_suite"}, "gate": {"trials": 3}},
    ],
)
def test_a_policy_that_sets_rrsis_keys_over_the_default_works(project, policy):
    project.config["policy"] = policy
    project.configure()

    assert verdicts(play(project, behave(solves=44))) == ["accepted"]


def test_audit_offers_to_remove_what_a_better_model_has_made_useless(project):
    play(project, patch("a", TIMEOUTS), patch("b", PAGES, tokens=130))
    tip, spent = project.incumbent(), project.json("status")["spent"]
    project.world(**{"fixes upgrade": list(PAGES)})

    done = project.evolve("audit", "--json")

    needed, useless = map(json.loads, done.stdout.splitlines())
    assert (needed["verdict"], needed["origin"]) == ("rejected", "revert of candidate 1")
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


def test_a_review_of_a_runs_candidate_takes_new_trials(project):
    [entry] = play(project, patch("a", range(20, 44)))
    paid = len(project.calls)

    reviewed = project.json("review", entry["branch"], "--base", "main")

    assert reviewed["cost"]["rollouts"] == len(project.calls) - paid > 0
    assert_nothing_ran_twice(project)
    assert project.note(entry["commit"])["reason"] == entry["reason"]
