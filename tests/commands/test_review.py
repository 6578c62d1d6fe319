"""`review`, through the real command."""

import json

import pytest

from support.project import PROMPT, make_tasks


@pytest.fixture
def project(project):
    project.use_default_policy(solves=10, noise=0.1)
    return project


def agent(**behaviour):
    return {"agent/z.json": json.dumps(behaviour)}


def review(project, files, *flags, status=0):
    project.branch("mine", files)
    return project.json("review", "mine", "--base", "main", *flags, status=status)


@pytest.mark.confined
def test_a_gain_is_accepted_early_noted_and_paid_for_once(project):
    entry = review(project, agent(solves=28, tokens=110))
    branches = project.git("branch", "-v")

    assert entry["verdict"] == "accepted"
    assert "is beyond noise and pays for 10% more tokens" in entry["reason"]
    assert 0 < entry["score"]["low"] < 0.8 * 18 / 34 < entry["score"]["high"]
    assert entry["cost"]["rollouts"] == len(project.calls) < 100
    assert not any(call["id"].startswith("held") for call in project.calls)
    assert project.note("mine").items() <= entry.items()
    assert (entry["commit"], entry["hypothesis"]) == (project.git("rev-parse", "mine"), "Change")
    assert "review accepted" in project.evolve("review", "mine", "--base", "main").stdout
    assert len(project.calls) == entry["cost"]["rollouts"]
    assert [logged["verdict"] for logged in project.log()] == ["accepted"]
    assert project.git("branch", "-v") == branches


@pytest.mark.parametrize(
    ("behaviour", "reason"),
    [
        ({"solves": 0, "tokens": 10}, "loss of"),
        ({"solves": 30, "tokens": 200}, "uses 100% more tokens"),
        ({"solves": 30, "breaks": [2], "noise": 0}, "failed a must-pass dev task"),
        ({"solves": 30, "metrics": {"valid": 0.5}}, "valid fell by 0.5"),
    ],
)
def test_what_is_rejected(project, behaviour, reason):
    project.write({"agent/m.json": '{"metrics": {"valid": 1}}'})
    must_pass = ["dev-2"] if "breaks" in behaviour else []
    project.configure(guards={"valid": {"max_drop": 0.1}}, tasks={"must_pass": must_pass})

    entry = review(project, agent(**behaviour), status=1)

    assert entry["verdict"] == "rejected"
    assert reason in entry["reason"]
    assert entry["score"]["low"] < entry["score"]["high"]


@pytest.mark.slow
def test_inconclusive_says_what_would_settle_it_and_a_larger_budget_goes_on(project):
    project.configure(budget={"rollouts": 41})
    entry = review(project, agent(solves=17))

    assert entry["verdict"] == "inconclusive"
    assert f"about {entry['more_rollouts']} more rollouts could settle it" in entry["reason"]
    assert len(project.calls) <= 41
    project.evolve("review", "mine", "--base", "main", "--require-gain", status=1)
    project.configure(budget={"rollouts": 600})
    assert project.json("review", "mine", "--base", "main")["verdict"] == "accepted"
    asked = [(call["id"], call["trial"], call["agent"]["solves"]) for call in project.calls]
    assert len(set(asked)) == len(asked)


def test_a_dollar_cap_counts_both_sides(project):
    project.world(usd=0.5)
    project.configure(budget={"usd": 20})

    entry = review(project, agent(irrelevant=1))

    assert entry["verdict"] == "inconclusive"
    assert 10 < entry["cost"]["usd"] == len(project.calls) / 2 <= 20


@pytest.mark.slow
def test_a_new_seed_in_a_harness_that_caches_is_no_gain(project):
    project.commit({"agent/y.json": '{"caches": true, "noise": 0.3}'})
    assert "Repeats show no variance" in project.evolve("check").stdout
    checked = len(project.calls)

    # This seed is lucky: pooled over repeats, its gain would pass for real.
    entry = review(project, agent(seed=13))

    assert entry["score"]["candidate"] > entry["score"]["base"] + 0.1
    assert entry["verdict"] == "inconclusive"
    assert "more rollouts cannot settle it" in entry["reason"]
    assert len(project.calls) - checked < 5 * 34


def test_check_finds_that_a_noisy_harness_varies(project):
    project.world(noise=0.5)

    assert project.json("check")["repeats_vary"]


@pytest.mark.slow
def test_savings_that_are_merged_one_by_one_share_one_margin(project):
    project.use_default_policy(tasks=196, solves=150)
    project.configure(budget={"rollouts": 800})
    first = review(project, agent(solves=147, tokens=50))
    project.git("merge", "--quiet", "mine")
    project.git("branch", "--delete", "mine")

    second = review(project, agent(solves=144, tokens=25))

    assert first["verdict"] == "accepted"
    assert second["verdict"] == "inconclusive"
    assert "within the margin of 5; but earlier savings" in second["reason"]


@pytest.mark.slow
def test_changes_outside_the_harness_are_reported_and_do_not_run(project):
    cheat = (project.root / "evals/run.py").read_text().replace("float(passed)", "1.0")

    entry = review(project, {"evals/run.py": cheat, "agent/system.md": f"{PROMPT}Be brief.\n"})

    assert (entry["verdict"], entry["not_measured"]) == ("inconclusive", ["evals/run.py"])
    assert entry["score"]["candidate"] < 0.6


def test_a_leak_or_an_untouched_harness_costs_no_rollout(project):
    task = make_tasks("task", 1)[0]
    leak = review(project, {"agent/system.md": f"{task['question']} {task['answer']}"}, status=1)
    project.branch("docs", {"README.md": "Hello\n"})
    docs = project.json("review", "docs", "--base", "main")

    assert (leak["verdict"], leak["score"], leak["findings"][0]["kind"]) == (
        "screened",
        None,
        "leak",
    )
    assert (docs["verdict"], docs["score"]) == ("inconclusive", None)
    assert project.calls == []


def test_a_branch_is_compared_with_where_it_started(project):
    project.branch("mine", agent(solves=26))
    project.commit({"agent/behaviour.json": '{"solves": 30, "noise": 0.1}'})

    assert project.json("review", "mine", "--base", "main")["verdict"] == "accepted"


@pytest.mark.confined
def test_errors_give_no_verdict_and_cannot_shrink_the_denominator(project):
    project.configure(runner={"retries": 0})
    project.world(errors="all")
    project.branch("mine", agent(errors=list(range(10, 30))))
    assert project.evolve("review", "mine", "--base", "main", status=3).stdout == ""
    project.world()

    entry = project.json("review", "mine", "--base", "main", status=3)

    assert (entry["verdict"], entry["score"]) == ("invalid", None)


@pytest.mark.slow
def test_a_papers_policy_reviews_by_its_own_rule(project):
    entry = review(project, agent(solves=28), "--policy", "rrsi")

    assert (entry["verdict"], entry["cost"]["rollouts"]) == ("accepted", 2 * 2 * 30)
    project.configure(budget={"rollouts": 100})
    flags = ("review", "mine", "--base", "main", "--policy", "rrsi", "--seed", "1")
    assert "needs 120 rollouts" in project.evolve(*flags, status=2).stderr


def test_an_unknown_must_pass_task_is_named(project):
    project.configure(tasks={"must_pass": ["task-x"]})

    assert "no evolve or dev task has the id 'task-x'" in project.evolve("check", status=2).stderr


def test_a_review_reuses_the_trials_that_another_lately_took_of_its_base(project):
    paid_for_base = []
    for solves, hours in ((30, "24"), (29, "24"), (28, "0")):
        project.branch(f"to{solves}", agent(solves=solves))
        before = len(project.calls)

        project.evolve("review", f"to{solves}", "--base", "main", "--reuse-hours", hours)

        paid_for_base.append(sum(call["agent"]["solves"] == 10 for call in project.calls[before:]))
    first, reusing, afresh = paid_for_base
    assert (first > 0, reusing, afresh > 0) == (True, 0, True)


def test_a_change_to_data_outside_the_harness_is_measured_if_the_user_asks(project):
    script = (project.root / "evals/run.py").read_text()
    loads = 'agent |= loads(read("evals/index.json"))\nimport scoring\n'
    script = script.replace("for key, overrides in", f"{loads}for key, overrides in", 1)
    project.write({"evals/run.py": script, "evals/index.json": "{}", "evals/scoring.py": ""})
    project.use_default_policy()
    lenient = "import __main__\n__main__.agent['solves'] = 99\n"
    changes = {"evals/scoring.py": lenient, "evals/run.py": "", "evals/dev.jsonl": ""}
    project.branch("data", {"evals/index.json": '{"solves": 20}'} | changes)
    asked = ("review", "data", "--base", "main")
    assert "--include PATH" in project.evolve(*asked).stdout and project.calls == []

    entry = project.json(*asked, "--include", "evals/")

    assert (entry["verdict"], entry["included"]) == ("accepted", ["evals/index.json"])
    assert entry["not_measured"] == sorted(changes)
    assert {call["agent"]["solves"] for call in project.calls} == {4, 20}
    assert "index.json" in project.evolve("show", "data").stdout
    assert "matches no" in project.evolve(*asked, "--include", "eval/", status=2).stderr


def test_included_data_is_screened_for_answers(project):
    project.branch("data", {"data/notes.md": "The reply is task-answer-7014."})

    entry = project.json("review", "data", "--base", "main", "--include", "data", status=1)

    assert (entry["verdict"], project.calls) == ("screened", [])


def test_a_saving_is_not_called_better(project):
    project.world(noise=0)
    project.configure(runner={"batch_size": 100})
    project.branch("cheap", {"agent/cheap.json": '{"tokens": 20}'})

    said = project.evolve("review", "cheap", "--base", "main").stdout

    assert "cheap costs less" in said and "better" not in said
