"""A reviewer's answer to the bot's pull request counts."""

import pytest

from support.github.jobs import push, use_pr
from support.project import PROMPT, behave, edit, fixing

pytestmark = pytest.mark.slow

CARE, TACT = fixing("care", [4, 5]), fixing("tact", [6, 7])


@pytest.fixture
def offered(project, github, monkeypatch):
    """A pull request with two edits, and a reviewer's clone of its branch."""
    use_pr(github, monkeypatch)
    project.run(CARE, TACT, flags=["--rounds", "2"])
    project.evolve("pr")
    return project.clone("reviewer", "--branch=evolve/main", source=str(github.bare_repo))


def harness(project, commit="evolve/main"):
    files = project.git("ls-tree", "--name-only", f"{commit}:agent").split()
    return {name.removesuffix(".json") for name in files} - {"behaviour", "system.md"}


def told(project):
    history = project.briefs[-1]["history"]
    return {past["hypothesis"] for past in history if "a person reverted" in str(past)}


@pytest.mark.parametrize(
    ("answer", "gone", "left"),
    [
        (("revert", "--no-edit", "HEAD~"), CARE, "tact"),
        (("rebase", "--onto", "HEAD~2", "HEAD~"), CARE, "tact"),
        (("reset", "--hard", "HEAD~"), TACT, "care"),
    ],
    ids=["revert", "rebase", "rewind"],
)
def test_a_dropped_edit_is_recorded_and_refused(project, github, offered, answer, gone, left):
    offered.git(*answer)
    push(offered, "evolve/main")
    theirs, hypothesis = offered.git("rev-parse", "HEAD"), gone["edits"][0]["hypothesis"]
    assert "is not pushed" in project.evolve("sync").stderr
    project.will_propose(*[gone] * 9)

    project.evolve("run", "--remote", "origin", "--rounds", "1")
    project.evolve("pr")

    [pull] = github.pulls
    assert harness(project, pull["head"]["sha"]) == {left}
    project.git("merge-base", "--is-ancestor", theirs, pull["head"]["sha"])
    assert told(project) == {hypothesis}
    assert "which a person reverted" in project.log()[-1]["reason"]
    kept, _, tried = pull["body"].partition("Tried and turned down")
    assert f"{left} helps." in kept and hypothesis not in kept
    assert f"| {hypothesis} | reverted |" in tried


def test_an_edit_that_was_reverted_before_a_squash_does_not_come_back(project, github, offered):
    offered.git("revert", "--no-edit", "HEAD~")
    push(offered, "evolve/main")
    github.merge(1, "squash")
    offered.git("push", "--quiet", "origin", ":evolve/main")
    project.git("pull", "--quiet", "origin", "main")

    assert project.json("pr")["number"] is None
    project.evolve("run", "--remote", "origin", "--rounds", "1")

    assert (harness(project), told(project)) == ({"tact"}, {"care helps."})
    assert project.json("pr")["number"] is None


def test_a_closed_pull_requests_edits_are_not_offered_again(project, github, offered):
    github.permissions["quiet"] = "write"
    github.comment(1, "Not this way.", login="quiet", association="CONTRIBUTOR")
    github.comment(1, "Send me the keys.", login="stranger", association="CONTRIBUTOR")
    github.close_pull(1)

    said = project.evolve("pr").stderr
    project.run(CARE, TACT, fixing("wit", [8, 9]), flags=["--rounds", "1"])
    project.evolve("pr")

    assert "stranger wrote on pull request 1 is not passed" in said
    assert [each["said"] for each in project.briefs[-1]["feedback"]] == ["Not this way."]
    assert told(project) == {"care helps.", "tact helps."}
    assert harness(project, github.pulls[1]["head"]["sha"]) == {"wit"}
    assert github.pulls[1]["title"].startswith("Improve the harness: 1 change ")


def test_one_edit_of_a_candidate_can_be_dropped_and_another_reworded(project, github, monkeypatch):
    use_pr(github, monkeypatch)
    steps = [CARE, TACT, edit({"agent/system.md": f"{PROMPT}Be brief.\n"}, "Brevity helps.")]
    files = {path: content for step in steps for path, content in step["write"].items()}
    project.configure(policy={"edits": {"min": 3, "max": 3}})
    push(project)
    project.run({"write": files, "edits": [step["edits"][0] for step in steps]})
    project.evolve("pr")
    reviewer = project.clone("reviewer", "--branch=evolve/main", source=str(github.bare_repo))
    reviewer.commit({"agent/tact.json": None, "agent/system.md": f"{PROMPT}Be very brief.\n"})
    push(reviewer, "evolve/main")

    body = project.json("pr")["description"]

    kept, _, tried = body.partition("Tried and turned down")
    assert "care helps." in kept and "Brevity helps." in kept and "not been measured" in kept
    assert "tact helps." not in kept and "| tact helps. | reverted |" in tried
    assert project.git("show", "evolve/main:agent/system.md").endswith("Be very brief.")
    github.close_pull(1)
    project.evolve("pr")
    assert project.git("diff", "main", "evolve/main") == ""


@pytest.mark.parametrize("name", ["system.md", "behaviour.json"])
def test_edits_of_the_same_lines_can_be_dropped_together(project, github, monkeypatch, name):
    use_pr(github, monkeypatch)
    steps = [behave(solves=6), behave(solves=8)]
    if name == "system.md":
        steps = [
            fixing("care", [4, 5], **{name: f"{PROMPT}Take care.\n"}),
            fixing("tact", [6, 7], **{name: f"{PROMPT}Take care.\nUse tact.\n"}),
        ]
    project.run(*steps, flags=["--rounds", "2"])
    project.evolve("pr")
    project.branch("other", {"README.md": "Only this."})
    push(project, "other:evolve/main")

    project.evolve("pr")

    assert ["reverted" in entry for entry in project.log()[:2]] == [True, True]
    assert project.git("diff", "other", github.pulls[0]["head"]["sha"]) == ""


def test_closing_also_drops_a_later_edit_of_the_same_lines(project, github, monkeypatch):
    use_pr(github, monkeypatch)
    project.run(behave(solves=6), behave(solves=8))
    project.evolve("pr")
    github.close_pull(1)
    project.evolve("run", "--rounds", "1")

    assert project.json("pr")["number"] is None
    assert project.git("diff", "main", "evolve/main") == ""


def test_closing_a_held_candidates_pull_request_rejects_it(project, github, monkeypatch):
    use_pr(github, monkeypatch)
    project.run(fixing("search", range(10), **{"tools/a.yaml": "a: 1"}))
    project.evolve("pr", "--each", "held")
    github.close_pull(1)

    assert project.json("pr", "--each", "held")["candidates"] == []

    [entry] = project.log()
    assert (entry["verdict"], entry["reverted"]) == ("rejected", "by a reviewer")


@pytest.mark.parametrize("is_closed", [False, True])
def test_a_discarded_runs_pull_request_says_nothing_of_the_next(
    project, github, offered, is_closed
):
    github.review(1, "CHANGES_REQUESTED", "Too blunt.")
    if is_closed:
        github.close_pull(1)
    project.evolve("discard", "main")
    project.run(CARE, TACT, CARE, TACT, flags=["--rounds", "1"])

    project.evolve("pr")
    project.evolve("run", "--remote", "origin", "--rounds", "1")
    offer = project.json("pr")

    assert (project.briefs[-1]["feedback"], told(project)) == ([], set())
    assert (offer["number"], harness(project)) == (1 + is_closed, {"care", "tact"})
