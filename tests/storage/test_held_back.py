"""Commits that the user has not pushed stay in their clone, and the records are still shared."""

import json

import pytest

from git_evolve.store.git.remote import Remote
from git_evolve.store.git.repository import Repository
from git_evolve.store.state.outgoing import write_bundle
from support.github.jobs import use_pr
from support.project import PROMPT, behave, fixing
from support.releases import RELEASES, open_stored

PLAN = "Sell the firm"
JOURNAL, NOTES, BRANCH = "refs/evolve/journal", "refs/notes/evolve", "refs/heads/evolve/main"
BETTER = fixing("better", range(4, 9), **{"system.md": f"{PROMPT}Count twice.\n"})


@pytest.fixture
def remote(project):
    return project.add_remote()


def synced_clone(project, remote, name="teammate"):
    clone = project.clone(name, source=remote.as_uri())
    clone.evolve("sync")
    return clone


def run_on_private_branch(project):
    project.git("switch", "--quiet", "--create", "private")
    commit = project.commit({"plan.md": PLAN})
    project.run(BETTER)
    project.git("switch", "--quiet", "main")
    project.git("branch", "--delete", "--force", "private")
    return commit


def test_a_run_on_a_private_branch_shares_only_its_records(project, remote):
    commit = run_on_private_branch(project)

    done = project.evolve("sync", "--json")

    assert PLAN not in project.every_object(remote)
    assert json.loads(done.stdout)["pushed"] == [JOURNAL, NOTES]
    assert json.loads(done.stdout)["held_back"] == [BRANCH]
    assert "Held back evolve/main" in done.stderr and commit[:7] in done.stderr
    assert project.json("sync")["pushed"] == []
    teammate = synced_clone(project, remote)
    assert teammate.log() == project.log()
    theirs, ours = teammate.json("status"), project.json("status")
    assert (theirs.pop("headline")["state"], ours.pop("headline")["state"]) == (
        "unknown",
        "unmeasured",
    )
    assert theirs == ours


@pytest.mark.slow
def test_the_next_sync_sends_the_rest_once_the_user_has_pushed(project, remote):
    project.commit({"plan.md": PLAN})
    project.configure(policy={"candidates": 2})
    project.run(BETTER, behave(solves=1))
    project.evolve("sync")
    teammate = synced_clone(project, remote)
    project.git("push", "--quiet", "origin", "main")

    assert project.json("sync")["pushed"] == [JOURNAL, BRANCH]

    assert teammate.json("sync")["fetched"] == ["main"]
    assert teammate.incumbent() == project.incumbent()
    assert teammate.json("show", "2")["diff"] == project.json("show", "2")["diff"]
    teammate.git("pull", "--quiet")
    teammate.evolve("run", "--rounds", "1")
    assert project.repeats == 0


@pytest.mark.slow
def test_a_clone_with_only_the_records_can_work_beside_the_run_or_discard_it(project, remote):
    run_on_private_branch(project)
    project.evolve("sync")
    teammate = synced_clone(project, remote)
    paid = len(project.calls)

    assert "only the run's records" in teammate.evolve("status").stdout
    for command in (["runs"], ["log", "--graph"], ["blame", "agent/system.md"], ["gc"], ["sync"]):
        teammate.evolve(*command)
    assert "This clone lacks the commit." in teammate.evolve("show", "1").stdout
    teammate.evolve("report")
    for command in ("run", "test", "audit", "rejudge"):
        assert "were not pushed" in teammate.evolve(command, status=2).stderr
    teammate.will_propose(BETTER, BETTER, BETTER)
    teammate.evolve("run", "--name", "other")
    teammate.evolve("discard", "main")
    teammate.evolve("run", "--remote", "origin")

    assert len(project.calls) == paid
    project.evolve("sync")
    assert project.incumbent() == teammate.incumbent()
    assert PLAN not in project.every_object(remote)


@pytest.mark.slow
def test_a_run_keeps_pushing_its_records_while_its_branch_is_held_back(project, remote):
    project.run(behave(solves=5), BETTER, flags=["--remote", "origin"])
    public = project.incumbent()
    project.commit({"plan.md": PLAN, "agent/more.md": "Be brief."})

    said = project.evolve("run", "--rounds", "1", "--remote", "origin").stderr

    assert said.count("Held back evolve/main") == 1
    assert PLAN not in project.every_object(remote)
    assert project.git("ls-remote", "origin", BRANCH).split()[0] == public
    teammate = synced_clone(project, remote)
    assert teammate.log() == project.log()
    assert "+" in teammate.json("show", "1")["diff"]


@pytest.mark.slow
def test_a_private_commit_that_the_run_did_not_merge_holds_no_branch_back(project, remote):
    project.run(behave(solves=5), BETTER)
    project.commit({"plan.md": PLAN})
    project.evolve("run", "--rounds", "1")

    assert BRANCH in project.json("sync")["pushed"]

    assert PLAN not in project.every_object(remote)
    synced_clone(project, remote).evolve("run", "--rounds", "1")


@pytest.mark.slow
@pytest.mark.parametrize("later_commits", [0, 1])
def test_a_commit_of_the_bots_that_the_user_amended_is_the_users(project, remote, later_commits):
    project.run(BETTER)
    project.git("merge", "--quiet", "evolve/main")
    project.write({"plan.md": PLAN})
    project.git("add", "--all")
    project.git("commit", "--quiet", "--amend", "--no-edit")
    for _ in range(later_commits):
        project.commit({})
    project.evolve("run", "--name", "second")

    assert project.json("sync")["held_back"] == ["refs/heads/evolve/second"]

    assert PLAN not in project.every_object(remote)


@pytest.mark.slow
def test_the_bots_own_commits_are_pushed_although_the_user_has_merged_them(project, remote):
    project.run(BETTER)
    project.git("merge", "--quiet", "evolve/main")
    project.evolve("run", "--name", "second")

    assert "refs/heads/evolve/second" in project.json("sync")["pushed"]


@pytest.mark.slow
def test_a_commit_that_the_remote_has_dropped_is_not_pushed_again(project, remote):
    public = project.git("rev-parse", "HEAD")
    project.commit({"plan.md": PLAN})
    project.git("push", "--quiet", "origin", "main")
    project.git(f"--git-dir={remote}", "update-ref", "refs/heads/main", public)
    project.git(f"--git-dir={remote}", "gc", "--quiet", "--prune=now")
    project.run(BETTER)

    project.evolve("sync")

    assert PLAN not in project.every_object(remote)


@pytest.mark.slow
def test_a_commit_under_a_branch_that_this_clone_never_fetched_is_on_the_remote(project, remote):
    project.commit({"plan.md": PLAN})
    other = project.clone("other")
    other.commit({"more.md": "More."})
    other.git("push", "--quiet", str(remote), "main:elsewhere")
    project.run(BETTER)

    assert BRANCH in project.json("sync")["pushed"]


@pytest.mark.slow
@pytest.mark.parametrize("as_push_url", [False, True])
def test_what_one_remote_has_is_held_back_from_another(project, remote, as_push_url):
    public = project.outside / "public.git"
    project.git("clone", "--quiet", "--bare", "--no-local", str(remote), str(public))
    project.git("remote", "add", "public", public.as_uri())
    project.commit({"plan.md": PLAN})
    project.git("push", "--quiet", "origin", "main")
    project.run(BETTER, flags=["--remote", "origin"])
    if as_push_url:
        project.git("remote", "set-url", "--push", "origin", public.as_uri())
        project.evolve("forget", "--task", "task-1", "--reason", "News for the journal.")

    project.evolve("sync", "--remote", "origin" if as_push_url else "public")

    assert PLAN not in project.every_object(public)
    assert project.git("ls-remote", "public", JOURNAL)


@pytest.mark.slow
@pytest.mark.parametrize("was_pushed", [False, True])
def test_a_branch_that_was_rebuilt_after_an_amend_is_pushed(project, remote, was_pushed):
    project.commit({"plan.md": PLAN})
    if was_pushed:
        project.git("push", "--quiet", "origin", "main")
    project.run(BETTER)
    project.evolve("sync")
    teammate = synced_clone(project, remote)
    project.write({"plan.md": "Keep the firm"})
    project.git("commit", "--quiet", "--all", "--amend", "--no-edit")
    project.git("push", "--quiet", "--force", "origin", "main")
    project.evolve("run", "--rounds", "0")

    assert BRANCH in project.json("sync")["pushed"]

    assert (PLAN in project.every_object(remote)) == was_pushed
    assert "warning" not in teammate.evolve("sync").stderr
    assert teammate.incumbent() == project.incumbent()


def test_a_bundle_holds_back_the_same(project, remote):
    run_on_private_branch(project)
    path = project.outside / "records.bundle"

    write_bundle(Remote(Repository(project.root)), path)

    teammate = project.clone("teammate", source=remote.as_uri())
    teammate.evolve("sync", "--bundle", str(path))
    assert teammate.log() == project.log()
    assert PLAN not in teammate.every_object()


@pytest.mark.slow
def test_pr_asks_for_the_users_commits_first(project, github, monkeypatch):
    use_pr(github, monkeypatch)
    commit = project.commit({"plan.md": PLAN})
    project.run(BETTER)

    assert commit[:7] in project.evolve("pr", status=3).stderr

    assert (github.pulls, PLAN in project.every_object(github.bare_repo)) == ([], False)
    project.git("push", "--quiet", "origin", "main")
    assert project.json("pr")["number"] == 1


@pytest.mark.slow
@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_a_journal_that_a_release_wrote_is_pushed_without_the_users_files(
    project, monkeypatch, release
):
    open_stored(project, monkeypatch, release / "default.bundle")
    empty = project.outside / "empty.git"
    project.git("init", "--quiet", "--bare", str(empty))
    project.git("remote", "add", "empty", empty.as_uri())

    project.evolve("sync", "--remote", "empty")

    assert "crates fit in" not in project.every_object(empty)
    trees = (project.git(*at, "rev-parse", f"{JOURNAL}^{{tree}}") for at in ([], ["-C", empty]))
    assert len(set(trees)) == 1
