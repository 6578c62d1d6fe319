"""A run does not care how it is cut into commands, and its drafts and rollouts overlap."""

import json
import signal
import sys

import pytest

from support.patches import (
    PAGES,
    SYMPTOMS,
    TIMEOUTS,
    ZONES,
    patch,
    patches,
    verdicts,
    with_three_weaknesses,
)
from support.project import Project, a_month_ago, wait_until

STEPS = [patch("a", TIMEOUTS), patch("bad", breaks=range(12)), patch("b", PAGES)]

# It mends the failures that it is shown, but only once `at_once` drafts have begun.
PROPOSER = """
import json, os, pathlib, sys, time
outside, brief = pathlib.Path(os.environ["OUTSIDE"]), json.load(sys.stdin)
name = str(brief["seed"])
(outside / f"began-{name}").write_text(json.dumps(brief))
for _ in range(600):
    if len(list(outside.glob("began-*"))) >= int((outside / "at_once").read_text()):
        break
    time.sleep(0.05)
else:
    sys.exit("it was alone")
fixes = {"The tool timed out": range(20, 32), "Skipped the second page": range(32, 40)}
path = f"agent/patch-{name}.json"
tasks = list(fixes.get(brief["target"], range(40, 44)))
pathlib.Path(path).write_text(json.dumps({f"fixes {name}": tasks}))
print(json.dumps({"edits": [{"component": "config", "hypothesis": name, "files": [path]}]}))
"""


@pytest.fixture
def project(project):
    with_three_weaknesses(project)
    project.configure(budget={"rollouts": 300, "proposals": 3})
    return project


def draft_side_by_side(project, jobs, at_once):
    (project.outside / "at_once").write_text(str(at_once))
    project.write({"tools/propose.py": PROPOSER})
    project.configure(proposer={"command": f"'{sys.executable}' -S tools/propose.py", "jobs": jobs})


def briefs(project):
    return [json.loads(path.read_text()) for path in project.outside.glob("began-*")]


@pytest.mark.parametrize(
    "limit",
    [("--rounds", "1"), pytest.param(("--usd", "40"), marks=pytest.mark.slow)],
    ids=" ".join,
)
def test_short_jobs_end_where_one_long_run_does(project, tmp_path, limit):
    long = with_three_weaknesses(Project(tmp_path / "long"))
    for each in (project, long):
        each.configure(budget={"rollouts": 300, "proposals": 3})
        each.world(usd=1)
        each.will_propose(*STEPS)
    long.evolve("run")

    jobs = 1
    while "budget.proposals" not in project.json("run", *limit)["stopped"]:
        assert (jobs := jobs + 1) < 20

    assert jobs >= 3
    assert patches(project) == patches(long) == ["a", "b"]
    assert project.json("status")["rollouts_by_step"] == long.json("status")["rollouts_by_step"]
    assert project.repeats == 0


def test_a_paused_proof_goes_on_after_the_user_has_committed_other_files(project):
    project.world(usd=1)
    project.configure(budget={"proposals": 1})
    project.will_propose(patch("a", range(20, 44)))
    while "proof" not in project.json("run", "--usd", "30")["rollouts_by_step"]:
        assert len(project.calls) < 300
    project.commit({"README.md": "An agent.\n"})

    assert verdicts(project.run()) == ["accepted"]

    proved = [(c["id"], "fixes a" in c["agent"]) for c in project.calls if c["id"][:3] == "dev"]
    assert len(proved) <= 150 and project.repeats == 0


def test_a_paused_run_says_that_its_test_is_still_to_come(project):
    project.will_propose(*STEPS)

    said = project.evolve("run", "--rounds", "1").stdout

    assert "the search has not come to its final test" in said
    assert "proof" not in project.json("status")["rollouts_by_step"]


@pytest.mark.slow
def test_a_clear_gain_does_not_wait_for_the_budget_for_more_than_a_week(
    project, monkeypatch, tmp_path
):
    project.configure(budget={"rollouts": 1200, "proposals": 6})
    project.will_propose(patch("a", range(20, 44)), patch("dud"))
    with a_month_ago(monkeypatch, tmp_path):
        project.evolve("run", "--rounds", "3")
    assert patches(project) == []

    project.evolve("run", "--rounds", "1")

    assert patches(project) == ["a"] and len(project.briefs) == 4


@pytest.mark.slow
def test_a_search_that_a_month_has_cut_short_does_not_start_again(project, monkeypatch, tmp_path):
    project.configure(budget={"period": "month", "proposals": 30})
    project.world(usd=1)
    project.commit({"agent/noise.json": '{"noise": 0.05}'})
    project.will_propose(patch("a", range(20, 44)), *(patch(f"dud{n}") for n in range(60)))
    with a_month_ago(monkeypatch, tmp_path):
        project.evolve("run", "--usd", "200")

    project.evolve("run", "--usd", "110")

    assert "a" in patches(project)


def test_drafts_are_made_side_by_side_and_each_aims_at_another_pattern(project):
    draft_side_by_side(project, jobs=3, at_once=3)

    entries = project.run()

    assert sorted(brief["target"] for brief in briefs(project)) == sorted(SYMPTOMS)
    assert sorted(entry["candidate"] for entry in entries) == [1, 2, 3]
    assert verdicts(entries) == ["accepted"] * 3
    assert project.json("status")["spent"]["proposals"] == 3


def test_rrsi_drafts_a_rounds_candidates_side_by_side(project):
    draft_side_by_side(project, jobs=2, at_once=2)
    project.configure(policy={"extends": "rrsi", "rounds": 1, "gate": {"trials": 1}})

    assert sorted(verdicts(project.run())) == ["accepted", "lost"]


@pytest.mark.slow
def test_drafts_that_a_kill_cut_short_keep_their_numbers_and_aims(project):
    draft_side_by_side(project, jobs=2, at_once=3)
    project.configure(budget={"proposals": 4})
    process = project.start("run")
    wait_until(lambda: len(list(project.outside.glob("began-*"))) == 2)
    process.send_signal(signal.SIGTERM)
    process.communicate()
    (project.outside / "at_once").write_text("2")

    entries = project.run()

    assert process.returncode == 130
    assert sorted(entry["candidate"] for entry in entries) == [1, 2]
    assert sorted(brief["target"] for brief in briefs(project)) == sorted(SYMPTOMS[:2])
    assert verdicts(entries) == ["accepted"] * 2


def test_mixes_run_beside_the_proposer(project):
    """The first mix stalls until the second draft, which has seen it alive, lets it go."""
    project.configure(runner={"jobs": 16}, budget={"proposals": 2})
    first = patch("a", ZONES, stall_at_call=1)
    outside = f"'{project.outside}'"
    waits = f"for i in $(seq 600); do [ -s {outside}/stalled ] && break; sleep .05; done"
    looks = f"kill -0 $(cat {outside}/stalled) && touch {outside}/beside; touch {outside}/released"

    project.run(first, patch("b", TIMEOUTS) | {"shell": f"{waits}; {looks}"})

    assert (project.outside / "beside").exists() and "b" in patches(project)
    assert len(project.calls) <= 300 and project.repeats == 0
