"""What can go wrong when many edits are merged and measured at once, through the real command."""

import json

import pytest

from git_evolve.methods.mixes import experiment
from support.patches import PAGES, TIMEOUTS, ZONES, patch, patches, verdicts, with_three_weaknesses
from support.project import PROMPT, json_lines, make_tasks


@pytest.fixture
def project(project):
    project = with_three_weaknesses(project)
    project.configure(budget={"rollouts": 400})
    return project


def finish(project, *steps, **policy):
    """A run that ends after these proposals."""
    project.configure(budget={"proposals": len(steps)}, policy={"extends": "default"} | policy)
    return project.run(*steps)


def also(step, path, command):
    step["edits"][0]["files"].append(path)
    return step | {"shell": command}


def ran_with(project, *names):
    return [c for c in project.calls if all(f"fixes {name}" in c["agent"] for name in names)]


def test_lines_added_at_one_place_all_go_in_if_the_file_still_parses(project):
    project.commit({"agent/tool.py": "if True:\n    pass\n"})
    steps = [
        also(patch(name, tasks), "agent/system.md", f"echo 'Mind {name}.' >> agent/system.md")
        for name, tasks in (("a", TIMEOUTS), ("b", PAGES), ("c", ZONES))
    ]
    for step, name in zip(steps[1:], "bc", strict=True):
        branch = f"printf 'else:\\n    {name} = 1\\n' >> agent/tool.py"
        step |= also(step, "agent/tool.py", f"{step['shell']}; {branch}")

    entries = finish(project, *steps, parent="incumbent")

    assert verdicts(entries) == ["accepted", "accepted", "lost"]
    assert project.git("show", "evolve/main:agent/system.md") == f"{PROMPT}Mind a.\nMind b."
    assert ran_with(project, "c") and not ran_with(project, "b", "c")


def test_edits_that_rewrite_the_same_line_are_rivals(project):
    steps = [
        also(patch(name, tasks), "agent/system.md", f"echo 'Be {name}.' > agent/system.md")
        for name, tasks in (("a", PAGES), ("b", [*TIMEOUTS, *ZONES]))
    ]

    entries = finish(project, *steps, parent="incumbent")

    assert verdicts(entries) == ["lost", "accepted"]
    assert not ran_with(project, "a", "b")


def test_an_edit_is_drafted_on_the_leaders_and_never_runs_without_one_that_it_rewrites(project):
    first = also(patch("a", TIMEOUTS), "agent/system.md", "echo 'Retry.' >> agent/system.md")
    second = also(patch("b", PAGES), "agent/system.md", "sed -i s/Retry/Page/ agent/system.md")

    entries = finish(project, first, second)

    assert "agent/patch-a.json" in project.briefs[1]["directory"]
    assert verdicts(entries) == ["accepted", "accepted"]
    assert ran_with(project, "b") == ran_with(project, "a", "b")
    assert project.git("show", "evolve/main:agent/system.md") == f"{PROMPT}Page."


def test_an_edit_that_crashes_or_does_not_parse_is_dropped_at_once(project):
    garbled = patch("garbled") | {"write": {"agent/patch-garbled.json": "{"}}

    entries = finish(project, patch("a", TIMEOUTS), patch("bad", crashes="all"), garbled)

    assert verdicts(entries) == ["accepted", "invalid", "screened"]
    assert "the agent fell over" in entries[1]["reason"]
    assert len(ran_with(project, "bad")) <= 10
    assert "patch-garbled.json: does not parse" in entries[2]["reason"]
    assert entries[2]["cost"]["rollouts"] == 0


def test_two_edits_that_crash_together_are_kept_apart(project):
    touchy = patch("b", PAGES, **{"with": {"fixes a": {"crashes": "all"}}})

    entries = finish(project, patch("a", TIMEOUTS), touchy, parent="incumbent")

    assert verdicts(entries) == ["accepted", "lost"]
    assert 0 < len(ran_with(project, "a", "b")) <= 10
    assert entries[1]["effect"]["score"] > 0


@pytest.mark.slow
def test_an_edit_that_crashes_without_a_leader_needs_it(project):
    project.commit({"agent/noise.json": '{"noise": 0.1}'})
    leaning = patch("b", PAGES, without={"fixes a": {"crashes": "all"}})

    entries = finish(project, patch("a", TIMEOUTS[:6]), leaning)

    assert verdicts(entries) == ["accepted", "accepted"]
    assert 0 < len(ran_with(project, "b")) - len(ran_with(project, "a", "b")) <= 10


def test_a_leak_that_only_two_edits_together_make_never_reaches_the_proof(project):
    task = {"id": "parcel", "n": 0, "question": "Where is the parcel that I sent home?"}
    project.commit({"evals/heldout.jsonl": json_lines([task])})
    pieces = {"a": (TIMEOUTS, "Where is the parcel"), "b": (PAGES, "that I sent home?")}
    steps = [
        also(patch(name, tasks), f"agent/{name}.md", f"echo '{piece}' > agent/{name}.md")
        for name, (tasks, piece) in pieces.items()
    ]

    entries = finish(project, *steps, parent="incumbent")

    assert verdicts(entries) == ["accepted", "screened"]
    assert "effect" in entries[0] and patches(project) == ["a"]


def test_a_leader_that_fails_a_safety_task_is_dropped_and_a_sensitive_one_is_held(project):
    project.configure(tasks={"must_pass": "task-7"}, sensitive=["agent/patch-c.json"])
    steps = [patch("a", PAGES, breaks=[7]), patch("b", TIMEOUTS), patch("c", ZONES)]
    project.configure(budget={"rollouts": 600})

    entries = finish(project, *steps)

    assert verdicts(entries) == ["rejected", "accepted", "held"]
    assert entries[0]["reason"] == "failed the must-pass task 'task-7'"
    project.evolve("approve", "3")
    assert patches(project) == ["b", "c"]


def test_edits_that_undo_each_other_are_not_promoted_together(project):
    spoils = {"with": {"fixes a": {"breaks both": list(range(44))}}}

    finish(project, patch("a", TIMEOUTS), patch("b", PAGES, **spoils), parent="incumbent")

    assert ran_with(project, "a", "b") and patches(project) != ["a", "b"]


def test_a_dollar_budget_is_split_between_dear_proposals_and_their_measurement(project):
    project.world(usd=1)
    project.configure(budget={"rollouts": None, "usd": 400})
    steps = [patch("a", range(20, 44)), *(patch(f"dud{n}") for n in range(12))]

    entries = project.run(*(step | {"usd": 30} for step in steps))

    usd = project.json("status")["usd"]
    assert entries[0]["verdict"] == "accepted"
    assert 120 <= usd["optimizer"] <= min(usd["agent"], 400 - usd["agent"])


def test_a_failed_proof_leaves_the_leaders_pending_and_their_evidence_carries_over(project):
    project.commit({"agent/noise.json": '{"noise": 0.3}'})
    project.configure(budget={"rollouts": 80, "proposals": 1})
    start = project.git("rev-parse", "HEAD")

    [entry] = project.run(patch("a", range(20, 44)))

    assert (entry["verdict"], project.incumbent()) == ("pending", start)
    assert entry["score"]["low"] <= 0 < entry["effect"]["score"]
    paid = len(project.calls)
    assert f"git merge {entry['branch']}" in project.evolve("run").stdout
    assert len(project.calls) == paid <= 80
    project.configure(budget={"rollouts": 600})
    [later] = project.run()
    assert later["verdict"] == "accepted"
    assert later["effect"]["low"] > entry["effect"]["low"]
    assert project.repeats == 0


@pytest.mark.slow
def test_an_edit_over_the_cap_on_tokens_leaves_the_mixes_and_returns_when_it_is_raised(project):
    project.commit({"agent/noise.json": '{"noise": 0.05}'})
    dear = patch("dear", range(20, 44), more_tokens=80)

    entries = finish(project, dear, patch("x"), patch("y"))

    assert entries[0]["verdict"] == "rejected" and "the cap is 50%" in entries[0]["reason"]
    assert len(ran_with(project, "dear")) <= 25 < len(ran_with(project, "x"))
    project.configure(budget={"rollouts": 800}, policy={"gate": {"max_token_growth": 1}})
    entries = project.run()
    assert "dear" in patches(project) and entries[0]["verdict"] == "accepted"


def test_a_candidate_that_waited_through_a_promotion_keeps_its_evidence(project):
    project.configure(budget={"rollouts": 900})
    steps = [patch("a", TIMEOUTS), patch("bad", breaks=range(4)), patch("b", range(32, 44))]
    project.will_propose(*steps)
    project.configure(budget={"proposals": 2})
    before = project.run()

    project.configure(budget={"proposals": 3})
    after = project.run()

    assert patches(project) == ["a", "b"]
    widths = [each[1]["effect"]["high"] - each[1]["effect"]["low"] for each in (before, after)]
    assert widths[1] <= widths[0] * 1.3 and after[1]["effect"]["score"] < 0


def test_a_suite_of_twenty_tasks_says_first_what_it_can_detect(project):
    project.commit({"evals/evolve.jsonl": json_lines(make_tasks("task", 20))})
    project.commit({"agent/behaviour.json": '{"solves": 2, "noise": 0.1}'})
    project.configure(tasks={"dev": None}, budget={"rollouts": None, "proposals": 2})
    project.will_propose(patch("a", range(20)), patch("dud"))
    foretold = project.json("check")["smallest_gain"]

    said = project.evolve("run").stderr

    assert said.startswith("The final test of the edits uses 10 tasks that no proposer sees.")
    assert 0 < foretold == project.json("status")["smallest_gain"] < 1
    assert f"can detect a gain of {foretold * 100:.1f} points" in said
    assert "a" in patches(project)


def test_a_single_proposal_gets_a_plain_paired_comparison(project):
    project.commit({"agent/noise.json": '{"noise": 0.1}'})

    [entry] = finish(project, patch("a", TIMEOUTS))

    steps = project.json("status")["rollouts_by_step"]
    assert entry["verdict"] == "accepted"
    assert steps["mix"] < steps["proof"]
    assert entry["effect"]["low"] < 0.25 * 0.8 < entry["effect"]["high"]


def test_of_ten_thousand_tasks_the_mixes_meet_a_few_several_times(project):
    project.commit(
        {"evals/evolve.jsonl": json_lines({"id": f"t{n}", "n": n % 44} for n in range(10_000))}
    )
    project.commit({"agent/noise.json": '{"noise": 0.05}'})

    entries = finish(project, patch("a", range(20, 44)), patch("bad", breaks=range(20)))

    proof = project.json("status")["rollouts_by_step"]["proof"]
    assert verdicts(entries) == ["accepted", "rejected"]
    assert len({call["id"] for call in project.calls[:-proof]}) <= 400 / 4


def test_dollars_limit_the_mixes_tasks_and_the_forecast_as_rollouts_do(project):
    project.commit(
        {"evals/evolve.jsonl": json_lines({"id": f"t{n}", "n": n % 44} for n in range(1000))}
    )
    project.commit({"agent/noise.json": '{"noise": 0.05}'})
    project.world(usd=2)
    project.configure(budget={"rollouts": 200})
    by_rollouts = project.json("check")["smallest_gain"]
    project.configure(budget={"rollouts": None, "usd": 400})
    assert project.json("check")["smallest_gain"] == by_rollouts
    before = len(project.calls)

    finish(project, patch("a", range(20, 44)), patch("bad", breaks=range(20)))

    status = project.json("status")
    searched = project.calls[before : -status["rollouts_by_step"]["proof"]]
    assert status["smallest_gain"] == pytest.approx(by_rollouts, abs=0.01)
    assert len({call["id"] for call in searched}) <= 200 / 4


def test_when_there_are_too_many_candidates_the_settled_ones_leave_the_model(project, monkeypatch):
    monkeypatch.setattr(experiment, "_MOST_ENTRANTS", 3)
    harmful = [patch(f"bad{n}", breaks=range(20)) for n in range(3)]

    entries = finish(project, patch("a", TIMEOUTS), *harmful, patch("b", PAGES))

    assert patches(project) == ["a", "b"]
    assert all(entry["effect"]["score"] < 0 for entry in entries[1:4])


def test_each_edits_effect_is_shown_wherever_its_verdict_is(project):
    project.commit({"agent/noise.json": '{"noise": 0.05}'})
    steps = patch("a", TIMEOUTS), patch("b", PAGES), patch("x", breaks=range(9))
    a, _, _ = finish(project, *steps, parent="incumbent")
    effect = a["effect"]
    said = (
        f"{effect['score'] * 100:+.1f} ({effect['low'] * 100:+.1f} to {effect['high'] * 100:+.1f}"
    )

    project.evolve("report", "--output", "report.html", "--trials", "trials.jsonl")

    for command in (
        ["log"],
        ["show", "1"],
        ["blame", "evolve/main", "agent/patch-a.json"],
    ):
        assert said in project.evolve(*command).stdout
    page = (project.root / "report.html").read_text()
    assert "tasks that no proposer saw" in page
    forest = page[page.index('id="effects"') : page.index('id="spend"')]
    assert said in page and all(f"Patch {name} helps" in forest for name in "abx")
    trials = [json.loads(line) for line in (project.root / "trials.jsonl").read_text().splitlines()]
    assert len(trials) == len(project.calls) and any(trial["mix"] for trial in trials)
