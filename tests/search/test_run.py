"""The loop, and what it leaves in git."""

import json
import os
import pty
import subprocess

import pytest

from support.project import PROGRAM, PROMPT, behave, edit, json_lines, make_tasks


def test_a_real_gain_is_promoted_with_a_readable_note(project):
    start = project.git("rev-parse", "HEAD")
    hypothesis = "Retrying #12 once: avoids dead ends."

    [entry] = project.run(behave(hypothesis, "control_flow", solves=7, tokens=104, usd=0.5))

    assert project.incumbent() == entry["commit"]
    assert project.git("rev-parse", "evolve/main^") == start
    note = project.note("evolve/main")
    assert note == {
        "verdict": "accepted",
        "reason": "gain of 30.0 points is beyond noise and pays for 4% more tokens",
        "hypothesis": hypothesis,
        "component": "control_flow",
        "score": {"base": 0.4, "candidate": 0.7, "low": 0.3, "high": 0.3},
        "cost": {"tokens": 0.04, "rollouts": 20, "usd": 10.0},
    }
    assert {key: entry[key] for key in note} == note
    assert "verdict: accepted" in project.git("log", "--notes=evolve", "evolve/main")
    trailers = project.git("log", "-1", "--format=%(trailers:unfold)", "evolve/main")
    assert f"Hypothesis: {hypothesis}\nComponent: control_flow" in trailers
    status = project.json("status")
    assert (status["run"], status["incumbent"]) == ("main", entry["commit"])
    assert (status["spent"]["rollouts"], status["spent"]["proposals"]) == (40, 1)
    assert len(project.calls) == 40


def test_the_best_admissible_candidate_wins_and_all_get_a_branch_and_a_note(project):
    project.configure(policy={"candidates": 3})

    entries = project.run(behave(solves=6), behave(solves=8), behave(solves=2))

    assert [entry["verdict"] for entry in entries] == ["lost", "accepted", "rejected"]
    for number, entry in enumerate(entries, 1):
        assert entry["branch"] == f"candidate/main/{number}-a-better-setting-helps"
        assert project.git("rev-parse", entry["branch"]) == entry["commit"]
        assert project.note(entry["commit"])["verdict"] == entry["verdict"]
    assert project.incumbent() == entries[1]["commit"]


def test_each_candidate_runs_on_its_branch_in_a_worktree_of_its_own(project, tmp_path):
    project.configure(policy={"candidates": 2})
    project.world(report_branch=True)
    project.configure(sandbox={"read": [".git"]})

    entries = project.run(behave(solves=6), behave(solves=8))

    places = {(call["branch"], call["cwd"]) for call in project.calls}
    assert {branch for branch, _ in places} == {"", *(entry["branch"] for entry in entries)}
    assert len({folder for _, folder in places}) == 3
    assert len(project.git("worktree", "list").splitlines()) == 1
    assert list((tmp_path / "tmp").iterdir()) == []


def test_the_users_checkout_config_and_hooks_are_left_alone(project):
    hook = project.root / ".git/hooks/post-checkout"
    hook.parent.mkdir(exist_ok=True)
    hook.write_text(f"#!/bin/sh\ntouch '{project.outside}/hooked'\n")
    hook.chmod(0o755)
    project.write({"agent/behaviour.json": '{"solves": 10}', "staged.txt": "x"})
    project.git("add", "staged.txt")

    def snapshot():
        return [project.git(*c.split()) for c in ("status -sb", "diff HEAD", "log", "config -l")]

    before = snapshot()
    project.will_propose(behave(solves=7))
    done = project.evolve("run")

    assert snapshot() == before
    assert "Uncommitted work is ignored" in done.stderr
    assert project.log()[0]["score"]["base"] == 0.4
    assert not (project.outside / "hooked").exists()


def test_each_edit_is_a_commit_unless_edits_share_a_file(project):
    files = {"agent/system.md": "Be brief.\n", "agent/behaviour.json": '{"solves": 7}'}
    edits = [
        {"component": "prompt", "hypothesis": "Brief.", "files": ["agent/system.md"]},
        {"component": "config", "hypothesis": "Tuned.", "files": ["./agent/behaviour.json"]},
        {"component": "prompt", "hypothesis": "Less care.", "files": ["agent/system.md"]},
    ]

    [entry] = project.run({"write": files, "edits": edits})

    listed = project.git("log", "--format=", "--name-only", "main..evolve/main")
    assert listed.split() == ["agent/system.md", "agent/behaviour.json"]
    assert entry["hypothesis"] == ["Tuned.", "Brief.", "Less care."]
    assert entry["component"] == ["config", "prompt", "prompt"]


def test_the_edit_budget_anneals_and_is_enforced(project):
    project.configure(policy={"rounds": 3, "edits": {"max": 2}, "critic": {"repairs": 0}})
    files = {f"agent/{name}.md": name for name in "abc"}
    three = [{"component": "prompt", "hypothesis": path, "files": [path]} for path in files]
    project.configure(policy={"edits": {"max": 3}})

    [entry] = project.run({"edits": []}, {"edits": []}, {"write": files, "edits": three})

    assert [brief["max_edits"] for brief in project.briefs] == [3, 3, 2]
    assert entry["reason"] == "size: makes 3 edits, and this round allows 2"
    assert len(project.calls) == 20


def test_history_checks_predictions_and_steers_pruning(project):
    project.configure(policy={"rounds": 4, "critic": {"repairs": 0}})
    gains = edit({"agent/behaviour.json": '{"solves": 5}'}, predicts=["task-4", "task-9"])
    cheaper = edit({"agent/cost.json": '{"tokens": 90}'}, "Trim.", "context_mgmt")
    leak = edit({"agent/system.md": "See dev-1."}, "Unmeasured.", "skill")

    project.run(gains, cheaper, leak)

    brief = project.briefs[-1]
    first, second, third = brief["history"]
    assert (first["won"], first["score_change"]) == (True, 0.1)
    assert (first["predicted"], first["predictions_met"]) == (["task-4", "task-9"], ["task-4"])
    assert '+{"solves": 5}' in first["diff"]
    assert second["token_change"] == -0.1
    assert (third["score_change"], third["diff"]) == (None, None)
    [target] = brief["prune"]
    assert target["component"] == "context_mgmt"
    assert [kept["hypothesis"] for kept in target["kept"]] == ["Trim."]


def test_a_stall_asks_the_last_slot_to_explore_and_a_command_may_decline(project):
    project.configure(policy={"rounds": 2, "candidates": 2, "steering": {"stall_window": 1}})

    entries = project.run(*(behave(solves=3, tokens=100 + n) for n in range(4)))

    assert [bool(brief["explore"]) for brief in project.briefs] == [False, False, False, True]
    assert "config" not in project.briefs[-1]["explore"]
    assert [entry["verdict"] for entry in entries] == ["rejected"] * 4


def test_the_floor_holds_against_the_best_score_so_far(project):
    project.configure(policy={"rounds": 2, "gate": {"noise_band": 0.15, "score_weight": 0}})

    first, second = project.run(behave(solves=3, tokens=50), behave(solves=2, tokens=10))

    assert first["verdict"] == "accepted"
    assert second["verdict"] == "rejected"
    assert "below the floor of 0.250" in second["reason"]


def test_only_a_structural_edit_that_the_diff_bears_out_earns_novelty_and_only_once(project):
    project.configure(policy={"rounds": 3})
    claimed = edit({"agent/system.md": PROMPT + "Use your memory.\n"}, component="memory")
    real = edit({"agent/memory/tips.md": "Check units.\n"}, component="memory")
    again = edit({"agent/memory/more.md": "Check signs.\n"}, component="memory")

    entries = project.run(claimed, real, again)

    assert [entry["verdict"] for entry in entries] == ["rejected", "accepted", "rejected"]


@pytest.mark.slow
def test_a_policy_can_cap_token_growth_against_the_start(project):
    project.commit({"agent/behaviour.json": '{"solves": 0}'})
    project.configure(policy={"extends": "rrsi-capped", "rounds": 6})

    entries = project.run(*(behave(solves=n, tokens=100 * 1.08**n) for n in range(1, 7)))

    assert [entry["verdict"] for entry in entries] == ["accepted"] * 5 + ["rejected"]
    assert entries[5]["reason"] == "uses 59% more tokens than the run's start, and the cap is 50%"


def test_no_gain_buys_off_a_guard(project):
    project.commit({"agent/behaviour.json": '{"solves": 4, "metrics": {"valid": 0.9}}'})
    project.configure(guards={"valid": {"max_drop": 0.1}}, policy={"rounds": 3})

    entries = project.run(
        behave(solves=10, metrics={"valid": 0.79}),
        behave(solves=10),
        behave(solves=10, metrics={"valid": 0.8}),
    )

    assert [entry["verdict"] for entry in entries] == ["rejected", "rejected", "accepted"]
    assert entries[0]["reason"].startswith("valid fell by 0.11, and its guard allows 0.1 (")


def test_the_noise_band_is_calibrated_on_the_unchanged_harness_even_with_one_trial(project):
    project.commit({"agent/behaviour.json": '{"solves": 4, "noise": 0.5}'})
    project.configure(policy={"gate": {"trials": 1}})

    project.run(behave(solves=10))

    assert len(project.calls) == 20 + 10
    assert 0.1 < project.json("status")["noise_band"] < 0.64


def test_an_ablation_switches_its_rules_off_and_the_flag_holds_on_resume(project):
    project.will_propose(behave(solves=5, tokens=10_000), behave(solves=4, tokens=1))
    project.evolve("run", "--policy", "rrsi-unregularized", "--rounds", "1")
    project.evolve("run", "--rounds", "1")

    assert [entry["verdict"] for entry in project.log()] == ["accepted", "rejected"]
    assert [brief["history"] for brief in project.briefs] == [[]] * 4
    assert project.json("status")["policy"] == "rrsi-unregularized"


def test_a_run_that_accepts_nothing_says_why_and_what_it_could_have_detected(project):
    project.configure(policy={"rounds": 2, "gate": {"noise_band": 0.12}})
    project.will_propose(behave(solves=1), behave(solves=4, tokens=150))

    output = project.evolve("run").stdout

    causes = "1 scored clearly below the best so far, 1 gained no more than chance could explain"
    assert f"Nothing was accepted: {causes}" in output
    assert "can detect a gain of 12.0 points" in output
    assert project.incumbent() == project.git("rev-parse", "main")


@pytest.mark.slow
@pytest.mark.usefixtures("own_process")
def test_odd_ids_emoji_and_spaces_work_under_the_c_locale(project, monkeypatch):
    monkeypatch.setenv("LANG", "C")
    monkeypatch.setenv("LC_ALL", "C")
    ids = ["a/b c", "../x", "задача №1", "007", 7, "🙂"]
    tasks = [task | {"id": name} for task, name in zip(make_tasks("t", 6), ids, strict=True)]
    project.commit({"evals/evolve.jsonl": json_lines(tasks)})
    project.world(trace="done 🎉")
    step = edit({"agent/z é 🎉.json": '{"solves": 6}'}, "🎉 Célébrer \x1b[31m")

    [entry] = project.run(step)

    assert entry["verdict"] == "accepted"
    assert {call["id"] for call in project.calls} == {str(name) for name in ids}
    assert project.note("evolve/main")["hypothesis"].startswith("🎉 Célébrer")
    assert project.briefs[0]["failures"][0]["trace"] == "done 🎉"
    text = project.evolve("log").stdout
    assert "🎉 Célébrer" in text
    assert "\x1b" not in text


@pytest.mark.parametrize(
    ("step", "outcome", "message"),
    [
        ({"edits": []}, "no_edits", "no edits"),
        (edit({"agent/system.md": PROMPT}), "no_edits", "changed no file"),
        ({"raw": "sorry"}, "failed", "did not end its output with a JSON object"),
        (behave(solves=9) | {"exit": 4}, "failed", "exited with status 4"),
        ({"edits": [{"component": "prompt"}], "usd": 1}, "unreadable", "edits.0.hypothesis"),
    ],
)
def test_an_unusable_proposal_makes_no_candidate(project, step, outcome, message):
    project.will_propose(step)

    done = project.evolve("run", "--json")

    assert message in done.stderr
    status = json.loads(done.stdout)
    assert (status["proposals"], status["verdicts"]) == ({outcome: 1}, {})
    assert status["spent"]["usd"] == step.get("usd", 0)


def test_a_proposer_that_keeps_failing_stops_the_run(project):
    project.will_propose(*[{"raw": "no"}] * 9)

    done = project.evolve("run", "--rounds", "9", status=3)

    assert "nothing usable 4 times in a row" in done.stderr
    assert len(project.briefs) == 4


@pytest.mark.slow
def test_a_terminal_gets_a_live_line_with_spend_and_best_score(project, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "120")
    project.world(seconds=0.04, usd=0.5)
    project.will_propose(behave(solves=7))
    ours, theirs = pty.openpty()
    process = subprocess.Popen(
        [*PROGRAM, "run"], cwd=project.root, stdout=subprocess.DEVNULL, stderr=theirs
    )
    os.close(theirs)
    screen = b""
    try:
        while chunk := os.read(ours, 4096):
            screen += chunk
    except OSError:  # how Linux reports that the other side has closed
        pass
    os.close(ours)

    assert process.wait() == 0
    assert b"measuring candidate 1" in screen
    assert b"| best 0.400 | spent" in screen
    assert b"| 1 of 1 slot busy | about" in screen
    assert b"Candidate 1 accepted" in screen
