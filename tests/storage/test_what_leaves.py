"""What `sync` pushes, checked against the remote's objects. Every secret here is made up."""

import json
import re
import subprocess

import pytest

from support.project import PROMPT, ROOT, behave, edit

KEY = "sk-ant-" + "api03-" + "w4" * 20
BETTER = {"agent/behaviour.json": '{"solves": 10}', "agent/system.md": f"{PROMPT}Count twice.\n"}
JOURNAL = "refs/evolve/journal"


@pytest.fixture
def remote(project):
    return project.add_remote()


def at(remote, *arguments):
    return subprocess.check_output(["git", *arguments], cwd=remote, text=True).split()


def private_branch(project):
    """Its history has a key in the harness too, which its tip has not."""
    project.git("switch", "--quiet", "--create", "private")
    project.commit({".env": f"API_KEY={KEY}\n", "agent/system.md": KEY, "plan.md": "Sell the firm"})
    commit = project.commit(BETTER)
    project.git("switch", "--quiet", "main")
    return commit


def test_a_review_publishes_its_harness_and_nothing_else_of_the_branch(project, remote):
    commit = private_branch(project)
    assert project.json("review", "private", "--base", "main")["verdict"] == "accepted"
    project.git("branch", "--delete", "--force", "private")

    project.evolve("sync")

    pushed = project.every_object(remote)
    assert KEY not in pushed
    assert "Sell the firm" not in pushed
    project.commit(BETTER)  # as a squash merge would
    project.git("push", "--quiet", "origin", "main")
    teammate = project.clone("teammate", source=remote.as_uri())
    teammate.evolve("sync")
    assert "+Count twice." in teammate.json("show", commit[:7])["diff"]
    blamed = teammate.lines("blame", "agent/system.md")
    assert [line["edit"] and line["edit"]["commit"] for line in blamed] == [None, commit]
    teammate.branch("next", {"agent/more.md": "Be brief."})
    assert teammate.json("review", "next", "--base", "main", status=1)["score"]["base"] == 1


def test_a_review_on_a_private_base_keeps_no_copy_of_a_harness_with_a_key(project, remote):
    project.commit({"agent/.env": "DB_PASSWORD=" + "hunter2hunter2\n", "plan.md": "Sell the firm"})
    project.branch("better", BETTER)
    commit = project.json("review", "better", "--base", "main")["commit"]

    project.evolve("sync")

    assert not re.search("hunter2|Sell the firm", project.every_object(remote))
    teammate = project.clone("teammate", source=remote.as_uri())
    teammate.evolve("sync")
    assert teammate.json("show", commit)["diff"] is None
    assert teammate.lines("blame", "agent/system.md")[0]["edit"] is None


@pytest.mark.slow
@pytest.mark.parametrize("is_pushed", [False, True])
def test_a_journal_that_holds_a_whole_branch_is_pushed_without_it(project, remote, is_pushed):
    log = project.run(behave(solves=1))
    commit = private_branch(project)
    project.evolve("review", "private", "--base", "main")
    project.git("branch", "--delete", "--force", "private")
    subject, tree = project.git("log", "-1", "--format=%s%n%T", JOURNAL).split("\n")
    as_released = project.git("commit-tree", "-m", subject, "-p", f"{JOURNAL}~", "-p", commit, tree)
    project.git("update-ref", JOURNAL, as_released)
    if is_pushed:
        project.git("push", "--quiet", "origin", JOURNAL)
        project.evolve("sync")
        project.git("push", "--quiet", "origin", f":{JOURNAL}")  # as CHANGELOG.md says

    said = project.evolve("sync").stderr

    at(remote, "gc", "--quiet", "--prune=now")
    assert KEY not in project.every_object(remote)
    assert at(remote, "rev-parse", f"{JOURNAL}^{{tree}}") == [tree]
    assert at(remote, "cat-file", "-t", log[0]["commit"]) == ["commit"]
    assert commit[:7] in said
    assert project.json("sync")["pushed"] == []
    assert project.json("show", commit)["verdict"] == "accepted"


@pytest.mark.slow
def test_the_remote_gets_exactly_what_the_docs_list(project, remote):
    project.configure(policy={"candidates": 4, "critic": {"repairs": 0}})
    project.git("push", "--quiet", "origin", "main")
    base = project.git("rev-parse", "HEAD")
    project.git("tag", "--annotate", "--message", "Ours", "v1")
    project.git("config", "push.followTags", "true")
    leak, secret = ({"agent/system.md": text} for text in ("For task-3, say 1.", KEY))
    log = project.run(behave(solves=7), behave(solves=1), edit(leak), edit(secret))
    private_branch(project)
    project.evolve("review", "private", "--base", "main")
    project.branch("refused", {"agent/system.md": "For task-4, say 2."})
    project.evolve("review", "refused", "--base", "main", status=1)
    project.commit({"later.md": "Not yet pushed"})

    project.evolve("sync")

    page = (ROOT / "docs/security.md").read_text().partition("## What leaves")[2]
    listed = re.findall(r"^\| `(refs/\S+)` \|(.*)", page.partition("\n## ")[0], re.MULTILINE)
    always = {ref.replace("<run>", "main") for ref, said in listed if "Only with" not in said}
    assert set(at(remote, "for-each-ref", "--format=%(refname)")) == always | {"refs/heads/main"}
    books = at(remote, "rev-list", "--first-parent", JOURNAL, "refs/notes/evolve", f"^{base}")
    copies = at(remote, "rev-list", "--all", "--grep=^Reviewed harness")
    drafts = [entry["commit"] for entry in log[:3]]
    trees = [f"{commit}^{{tree}}" for commit in books]
    expected = at(
        remote, "rev-list", "--objects", "--no-object-names", base, *drafts, *copies, *trees
    )
    everything = at(remote, "cat-file", "--batch-all-objects", "--batch-check=%(objectname)")
    assert set(everything) == {*expected, *books}
    assert [at(remote, "ls-tree", "--name-only", commit) for commit in copies] == [["agent"]] * 2
    names = {name for tree in trees for name in at(remote, "ls-tree", "-r", "--name-only", tree)}
    assert all(re.fullmatch(r"version|\S+\.jsonl|[0-9a-f/]{41}", name) for name in names)
    added = project.json("sync", "--traces")["pushed"]
    assert {ref.rpartition("/")[0] + "/*" for ref in added} <= {ref for ref, _ in listed} - always
    assert added


@pytest.mark.slow
@pytest.mark.parametrize(
    "shell",
    [
        "head -c 1500000 /dev/urandom > agent/dump.bin",
        "head -c 1200000 /dev/urandom | base64 > left-behind.log",
        "head -c 1200000 /dev/urandom > agent/weights.bin",
    ],
    ids=["binary", "text outside the harness", "as large as before"],
)
def test_an_oversized_draft_is_recorded_without_its_content(project, remote, shell):
    project.commit({"agent/weights.bin": bytes(1_200_000)})
    project.configure(policy={"candidates": 2, "critic": {"repairs": 1}})
    project.git("push", "--quiet", "origin", "main")
    at(remote, "config", "receive.maxInputSize", "1000000")
    large, name = behave("A dump helps.", solves=9) | {"shell": shell}, shell.split()[-1]
    undo = "head -c 1200000 /dev/zero >" if "weights" in name else "rm"

    refused, repaired = project.run(
        large, large, large, behave(solves=9) | {"shell": f"{undo} {name}"}
    )

    assert (refused["verdict"], refused["commit"]) == ("screened", None)
    assert refused["hypothesis"] == "A dump helps."
    assert [(found["kind"], found["path"]) for found in refused["findings"]] == [("size", name)]
    assert repaired["verdict"] == "accepted"
    assert JOURNAL in project.json("sync")["pushed"]


def test_a_long_diff_is_refused_unsearched_and_is_searched_once_that_is_waived(project):
    lines = "".join(f"{number}\n" for number in range(2500))

    [finding] = project.screen({"agent/notes.md": f"For task-3, say 1.\n{lines}"})

    assert finding["kind"] == "size"
    project.evolve("waive", finding["id"], "--reason", "It is a table.")
    [leak] = project.json("screen", "change-1", "--base", "main", status=1)["findings"]
    assert leak["task"] == "task-3"


def test_a_draft_of_100_000_lines_is_refused_by_its_size(project):
    project.configure(policy={"critic": {"repairs": 0}})

    [entry] = project.run(edit({"agent/notes.md": "x\n" * 100_000}))

    assert [finding["kind"] for finding in entry["findings"]] == ["size"]


def test_terminal_escapes_reach_neither_git_log_nor_the_journal(project):
    said = "Be \x1b[31mbrief\x1b[0m\x1b]0;owned\x07, \x9b2Jand\x08 \u202eclear: 短く, très."
    project.run(behave(said, "con\x1b[1mfig", solves=9))
    project.git("switch", "--quiet", "--create", "mine")
    project.write(BETTER)
    project.git("commit", "--quiet", "--all", "--message", said)

    review = project.json("review", "mine", "--base", "main")

    plain = "Be brief, and? ?clear: 短く, très."
    shown = project.git("log", "--notes=evolve", "main..evolve/main")
    assert f"config: {plain}" in shown
    assert review["hypothesis"] == project.note("evolve/main")["hypothesis"] == plain
    stored = shown + json.dumps(project.log(), ensure_ascii=False)
    assert not re.search("[\x00-\x08\x1b\x9b\u202e]|u001b", stored)
