"""`brief` and `submit`: a person or their coding agent drafts, and the bot judges."""

import json
import signal
from pathlib import Path

import pytest

from support.patches import PAGES, SYMPTOMS, TIMEOUTS, patch, patches, with_three_weaknesses
from support.project import PROMPT

DECLARED = ("--hypothesis", "It helps.", "--component", "prompt")


@pytest.fixture
def project(project):
    project.config["proposer"] = "external"
    with_three_weaknesses(project).configure(budget={"rollouts": 200})
    return project


def draft(project, step):
    brief = project.json("brief")
    for path, text in step["write"].items():
        Path(brief["folder"], path).write_text(text)
    return brief


def submit(project, brief, status=0):
    return project.json("submit", brief["id"], *DECLARED, status=status)


def test_drafts_are_measured_as_they_come_and_finishing_gives_the_verdict(project):
    good = draft(project, patch("good", range(20, 44)))
    bad = draft(project, patch("bad", breaks=range(20)))
    texts = [p.read_text() for p in (project.root / ".git-evolve").rglob("*") if p.is_file()]
    survey = len(project.calls)

    assert [good["target"], bad["target"]] == SYMPTOMS[:2]
    assert bad["other_drafts"] == [good["id"]]
    assert good["harness_files"] == ["agent/behaviour.json", "agent/system.md"]
    assert good["failures"][0]["id"] in "".join(texts)
    assert not any(word in text for text in texts for word in ("dev-", "held-", "-answer-"))
    assert project.git("status", "--porcelain") == ""

    assert submit(project, bad)["verdict"] == "pending"
    assert len(project.calls) == survey
    waiting = project.evolve("run").stdout
    paid = len(project.calls)
    project.evolve("run")

    assert "git evolve brief" in waiting and "git evolve run --finish" in waiting
    assert survey < paid == len(project.calls)
    assert not Path(bad["folder"]).exists()

    project.evolve("run", "--finish")
    submit(project, good)  # it was opened before that search ended
    assert "git evolve run --finish" in project.evolve("run").stdout
    project.evolve("run", "--finish")
    paid = len(project.calls)
    project.evolve("run", "--finish")

    assert patches(project) == ["good"]
    assert project.json("status")["spent"]["proposals"] == 2
    assert len(project.calls) == paid <= 200


def test_a_refused_draft_stays_open_and_the_budget_is_the_bots(project):
    project.configure(budget={"proposals": 1})
    brief, late = project.json("brief"), draft(project, patch("late"))
    prompt = Path(brief["folder"], "agent/system.md")

    assert "changes nothing" in project.evolve("submit", brief["id"], *DECLARED, status=2).stderr
    prompt.write_text(f"{PROMPT}For dev-3, say yes.\n")
    [finding] = submit(project, brief, status=1)["findings"]
    assert finding["kind"] == "leak" and "dev-3" not in json.dumps(finding)
    assert "Give --hypothesis" in project.evolve("submit", brief["id"], status=2).stderr
    assert "Open drafts: 1, 2" in project.evolve("submit", "9", *DECLARED, status=2).stderr

    prompt.write_text(f"{PROMPT}Read every page.\n")
    project.configure(harness=["agent/", "tools/"])  # which the draft has not deleted
    assert submit(project, brief) == submit(project, brief)

    assert project.git("diff", "--name-only", "candidate/main/1-it-helps^!") == "agent/system.md"
    for command in (["brief"], ["submit", late["id"], *DECLARED]):
        assert "budget.proposals (1) is used up" in project.evolve(*command, status=2).stderr


def test_a_killed_run_loses_no_draft_and_two_submits_at_once_both_land(project):
    drafts = [draft(project, patch(name)) for name in "abc"]
    submit(project, drafts.pop())
    running = project.stalled_run(len(project.calls) + 1)
    busy = project.evolve("submit", drafts[0]["id"], *DECLARED, status=2).stderr
    running.send_signal(signal.SIGKILL)
    (project.outside / "released").touch()
    running.communicate()

    both = [project.start("submit", brief["id"], *DECLARED) for brief in drafts]
    said = [each.communicate() for each in both]

    assert "Your drafts are kept" in busy
    assert [each.returncode for each in both] == [0, 0], said
    assert sorted(patches(project, e["branch"]) for e in project.log()) == [["a"], ["b"], ["c"]]


def test_a_branch_joins_the_mixes_of_another_proposer(project):
    project.config["proposer"] = {"search": {"prompts": []}}
    project.configure()
    project.branch("idea", patch("idea", [*TIMEOUTS, *PAGES])["write"] | {"README.md": "Hi.\n"})
    project.branch("leak", {"agent/system.md": f"{PROMPT}For task-3, say yes.\n"})

    said = project.evolve("submit", "idea").stderr
    project.evolve("submit", "idea")
    project.evolve("submit", "leak", status=1)
    idea, leak = project.run()

    assert "Left out, as not in the harness: README.md" in said
    assert (idea["verdict"], idea["hypothesis"]) == ("accepted", "Change")
    assert leak["verdict"] == "screened"
    assert project.git("diff", "--name-only", "main", "evolve/main") == "agent/patch-idea.json"
    assert "proposer: external" in project.evolve("brief", status=2).stderr


def test_a_papers_policy_is_refused_before_anything_is_spent(project):
    project.configure(policy="rrsi")

    for command in ("brief", "run", "check"):
        assert "cannot take submitted drafts" in project.evolve(command, status=2).stderr
    assert project.calls == []
