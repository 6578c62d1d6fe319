"""One headline: what this merge adds, in `run`, `status`, the report and the pull request."""

import html
import json
import re
from pathlib import Path
from statistics import fmean

import pytest

from support.github.jobs import push, use_pr
from support.project import PROMPT, behave, edit, fixing, json_lines, make_tasks

UNMEASURED = "What this merge adds has not been measured."
NOISE = 0.04


@pytest.fixture
def project(project):
    project.configure(runner={"batch_size": 100})  # starting the runner takes most of the time
    return project


def said_everywhere(project, github):
    """The headline's first sentence, which all that give it must agree on."""
    page = html.unescape(Path(project.json("report")["page"]).read_text())
    first = re.search(r'id="headline">\s*<h2>(.*)</h2>', page)[1]
    for command in (["status"], ["run", "--rounds", "0"]):
        assert f"\n\n{first}\n" in project.evolve(*command).stdout
    assert project.json("pr")["headline"] == project.json("status")["headline"]
    assert github.pulls[-1]["body"].splitlines()[2] == f"**{first}**"
    return first


def figures(sentence):
    return [float(number) for number in re.findall(r"[-+]\d+\.\d", sentence)]


def true_score(project, branch, tasks):
    """From the scripted agent's files, and not from any trial."""
    agent = {}
    for path in project.git("ls-tree", "--name-only", branch, "agent/").split():
        agent |= json.loads(project.git("show", f"{branch}:{path}")) if "json" in path else {}
    passing = set(range(agent["solves"]))
    for key, numbers in agent.items():
        passing |= set(numbers) if key.startswith("fixes") else set()
        passing -= set(numbers) if key.startswith("breaks") else set()
    return 100 * fmean(1 - NOISE if task["n"] in passing else NOISE for task in tasks)


def test_three_weeks_each_have_the_figure_of_their_own_merge(project, github, monkeypatch):
    # Only the held-out tasks have the numbers from 100 up, so the search cannot see them break.
    unseen = [task | {"n": 100 + task["n"]} for task in make_tasks("rare", 20)]
    heldout = [task | {"kind": task["id"][:4]} for task in (*make_tasks("held", 40), *unseen)]
    agent = {"solves": 4, "fixes_rare": list(range(100, 120)), "noise": NOISE}
    project.write_suite([task | {"kind": "usual"} for task in make_tasks("task", 40)])
    project.write({"evals/heldout.jsonl": json_lines(heldout)})
    project.write({"agent/behaviour.json": json.dumps(agent | {"metrics": {"steps": 6}})})
    project.configure(
        policy="default",
        tasks={"slice_by": "kind"},
        budget={"rollouts": 300, "proposals": 2},
        guards={"steps": {"max_rise": 1}},
    )
    push(project)
    use_pr(github, monkeypatch)
    page = project.root / ".git/evolve/report-main.html"
    harmful = fixing("hasty", range(22, 31))
    harmful["write"]["agent/hasty.json"] = json.dumps(
        {"fixes_hasty": list(range(22, 31)), "breaks_hasty": list(range(100, 120))}
    )
    tool = fixing("search", range(13, 22), **{"tools/search.yaml": "name: search"})
    project.will_propose(
        fixing("plain", range(4, 13)), tool, harmful, fixing("late", range(22, 40))
    )

    def tested():
        """Runs `test`. Returns the headline's figures, whose interval must hold the truth."""
        result = project.json("test", "--trials", "1")["score"]
        change, low, high = figures(said_everywhere(project, github))
        truth = true_score(project, "evolve/main", heldout) - true_score(project, "main", heldout)
        assert low < truth < high
        assert change == round((result["candidate"] - result["base"]) * 100, 1)
        return change, low, high

    # The first week: two promotions, of which the second waits for approval. They are squashed.
    assert [entry["verdict"] for entry in project.run()] == ["accepted", "held"]
    project.evolve("approve", "2")
    assert UNMEASURED in project.json("pr")["description"]
    assert "`git evolve test` does that" in github.pulls[0]["body"]
    assert tested()[1] > 0
    assert "| steps | 6 → 6 |" in github.pulls[0]["body"]
    assert "Guard: steps is within its guard" in github.pulls[0]["body"]
    [best, *_] = project.lines("front")
    assert best["is_proved"] and best["commit"] == project.incumbent()
    for text in (github.pulls[0]["body"], page.read_text()):
        assert f"{best['id']} (accepted)" in text
    github.merge(1, "squash")
    project.git("pull", "--quiet", "origin", "main")
    assert project.json("status")["headline"]["state"] == "nothing"

    # The second: an edit passes its proof, and does harm on the held-out tasks.
    project.configure(budget={"rollouts": 550, "proposals": 3})
    push(project)
    assert project.run()[-1]["verdict"] == "accepted"
    said = project.evolve("status").stdout
    assert "tasks that no proposer saw" in said and "Next: `git evolve test`" in said
    assert tested()[2] < 0
    assert github.checks[-1]["conclusion"] == "failure"
    assert "It does worse than main" in github.pulls[1]["body"]
    said = project.evolve("status").stdout
    assert "git merge" not in said
    for text in (said, github.pulls[1]["body"], page.read_text()):
        assert re.search(r"(?i)score on rare \(20 tasks\).* -\d\d+\.\d \(", text.replace(">", " "))
    github.close_pull(2)
    project.evolve("pr")

    # The third: a sound edit in its place.
    project.configure(budget={"rollouts": 850, "proposals": 4})
    push(project)
    project.run()
    assert tested()[1] > 0
    assert github.checks[-1]["conclusion"] == "success"


def test_when_the_users_branch_moves_the_merge_is_measured_anew(project):
    project.run(fixing("a", range(4, 10)))
    start = project.git("rev-parse", "main")
    project.evolve("test")
    project.commit({"README.md": "No runner reads this."})
    assert project.json("status")["headline"]["score"]["candidate"] == 10 / 12

    project.commit({"agent/mine.json": '{"fixes_mine": [4, 5, 6, 10]}'})
    assert UNMEASURED in project.evolve("status").stdout
    score = project.json("test")["score"]

    assert (score["base"], score["candidate"]) == (8 / 12, 11 / 12)
    paid = len(project.calls)
    assert "by +25.0 points" in project.evolve("run", "--rounds", "0").stdout
    assert project.json("test")["score"] == score and len(project.calls) == paid
    project.git("merge", "--quiet", "evolve/main")
    assert f"--base {start[:7]}" in project.evolve("test").stdout
    assert project.json("test", "--base", start)["score"]["base"] == 4 / 12


def test_a_test_under_other_conditions_is_not_the_headline(project):
    script = (project.root / "evals/run.py").read_text()
    project.commit({"evals/run.py": f"open('notes.txt').read()\n{script}", "notes.txt": "Old."})
    project.run(behave(solves=10))

    def state():
        return project.json("status")["headline"]["state"]

    project.evolve("test", "--env", "MODEL=other", "--trials", "1")
    assert state() == "unmeasured"
    project.evolve("test", "--trials", "1")
    assert state() == "measured"
    project.commit({"notes.txt": "New."})
    assert state() == "unmeasured"
    project.git("reset", "--quiet", "--hard", "HEAD~")
    assert state() == "measured"
    project.evolve("forget", "--before", "now", "--reason", "An outage.")
    assert state() == "unmeasured"


def test_a_guard_that_only_the_heldout_tasks_break_is_named(project):
    heldout = [task | {"n": 10 + task["n"]} for task in make_tasks("held", 12)]
    project.write({"evals/heldout.jsonl": json_lines(heldout)})
    project.configure(guards={"tokens": {"max_rise": 10}})
    project.run(behave(solves=22, times=dict.fromkeys(map(str, range(10, 22)), 3)))

    project.evolve("test", "--trials", "1")

    assert "Guard broken: tokens rose by 200" in project.evolve("status").stdout


def test_a_merge_that_conflicts_has_no_figure(project):
    project.run(behave(solves=10))
    project.commit({"agent/behaviour.json": '{"solves": 5}'})
    paid = len(project.calls)

    assert "This merge conflicts with main" in project.evolve("status").stdout
    assert "run --rounds 0" in project.evolve("test", status=2).stderr
    assert len(project.calls) == paid


def test_without_heldout_tasks_the_kept_back_ones_measure_the_merge(project):
    project.use_default_policy()
    project.configure(tasks={"heldout": None}, budget={"rollouts": 200, "proposals": 1})
    [entry] = project.run(fixing("a", range(4, 24)))
    assert project.json("status")["headline"]["score"] == entry["score"]

    project.commit({"agent/mine.json": '{"fixes_mine": [4, 5, 6, 7, 8, 9, 10, 11]}'})
    paid, result = len(project.calls), project.json("test")

    shown = {each["id"] for brief in project.briefs for each in brief["failures"]}
    assert shown and shown.isdisjoint(call["id"] for call in project.calls[paid:])
    found = project.json("status")["headline"]
    assert (found["suite"], found["score"]) == ("kept_back", result["score"])
    assert result["score"]["base"] > entry["score"]["base"]


def test_a_test_that_an_earlier_release_stored_is_the_headline(finished):
    assert finished.json("status")["headline"]["suite"] == "heldout"


def test_blame_lists_an_edit_that_only_removed_lines(project):
    project.commit({"agent/system.md": f"{PROMPT}Guess if in doubt.\nBe kind.\n"})
    files = {"agent/system.md": f"{PROMPT}Be kind.\n", "agent/behaviour.json": '{"solves": 9}'}
    project.run(edit(files, "Guessing does harm."))
    assert not any(line["removals"] for line in project.lines("blame", "agent/system.md"))
    project.git("merge", "--squash", "evolve/main")
    project.commit({})

    done = project.evolve("blame", "agent/system.md")

    assert "Guessing does harm." in done.stdout and "only removed lines, at line 2" in done.stdout
    assert "sync" not in done.stderr
