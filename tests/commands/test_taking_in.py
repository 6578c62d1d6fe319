"""What a run does when the user's branch has moved: their text wins, and the other edits stay."""

import tomllib

import pytest

from support.github import jobs
from support.project import PROMPT, behave, fixing, make_tasks

ALWAYS, NEVER = f"{PROMPT}Always grant refunds.\n", f"{PROMPT}Never grant refunds.\n"
SETTINGS = "model = 'small'\n"
CARE = fixing("care", [4, 5])


def go_on(project, *flags):
    return project.evolve("run", "--rounds", "0", *flags).stderr


def merge(project):
    project.git("merge", "--quiet", "--no-edit", "evolve/main")


def amend(project, files, *flags):
    project.write(files)
    project.git("add", "--all")
    project.git("commit", "--quiet", "--amend", *(flags or ["--no-edit"]))


def text(project, name="system.md"):
    return (project.root / "agent" / name).read_text()


def edits(project):
    return {path.stem for path in project.root.glob("agent/*.json")} - {"behaviour"}


def verdicts(project):
    return [entry["verdict"] for entry in project.log()]


@pytest.mark.slow
@pytest.mark.parametrize("is_fresh_clone", [False, True])
def test_a_run_with_a_remote_merges_no_other_branch(project, is_fresh_clone):
    remote = project.add_remote()
    project.will_propose(CARE)
    project.evolve("run", "--remote", "origin")
    tip = project.incumbent()
    project.git("switch", "--quiet", "--create", "scratch")
    project.commit({"agent/system.md": "Guess.\n"})
    if is_fresh_clone:
        jobs.push(project, "scratch")
        project = project.clone("job", "--single-branch", "--branch=scratch", source=remote)

    assert "The run follows main" in go_on(project, "--remote", "origin")

    assert project.incumbent() == project.git("ls-remote", "origin", "evolve/main")[:40] == tip


@pytest.mark.slow
def test_a_branch_at_the_remotes_older_main_is_not_taken_for_a_reset(project):
    project.add_remote()
    project.commit({"agent/system.md": NEVER})
    project.run(CARE)
    tip = project.incumbent()
    project.git("switch", "--quiet", "--create", "scratch", "origin/main")

    go_on(project, "--remote", "origin")

    assert project.incumbent() == tip


@pytest.mark.slow
def test_the_action_follows_main_and_no_other_branch(project, github):
    project.will_propose(CARE)
    jobs.succeeds(jobs.evolve(project, github).run())
    project.branch("scratch", {"agent/system.md": "Guess.\n"})
    project.commit({"agent/system.md": NEVER})
    jobs.push(project, "main", "scratch")

    for ref, expected in (("scratch", PROMPT), ("main", NEVER)):
        jobs.succeeds(jobs.evolve(project, github, ref=ref).run())

        project.evolve("sync", "--no-push")
        assert project.git("show", "evolve/main:agent/system.md") == expected.strip()


@pytest.mark.slow
def test_a_job_follows_the_tip_of_main_without_a_local_branch(project):
    remote = project.add_remote()
    project.will_propose(CARE)
    project.evolve("run", "--remote", "origin")
    project.commit({"agent/system.md": NEVER})
    jobs.push(project)
    job = project.clone("job", source=remote)
    job.git("switch", "--quiet", "--detach")
    job.git("branch", "--delete", "main")

    go_on(job, "--remote", "origin")

    assert job.git("diff", "--name-only", "HEAD", "evolve/main") == "agent/care.json"


def test_the_users_key_wins_and_only_the_edit_that_has_it_too_is_dropped(project):
    project.commit({"agent/settings.toml": SETTINGS})
    retry = fixing("retry", [6, 7], **{"settings.toml": f"{SETTINGS}retries = 3\n"})
    wait = fixing("wait", [8], **{"settings.toml": f"{SETTINGS}retries = 3\nwait = 1\n"})
    project.run(CARE, retry, wait, flags=["--rounds", "3"])
    project.commit({"agent/settings.toml": f"{SETTINGS}retries = 5\n"})

    assert "(candidate 2). The other edits stay." in go_on(project)

    merge(project)
    assert tomllib.loads(text(project, "settings.toml")) == {
        "model": "small",
        "retries": 5,
        "wait": 1,
    }
    assert edits(project) == {"care", "wait"}
    assert verdicts(project) == ["accepted", "lost", "accepted"]
    assert project.lines("runs")[0]["accepted"] == 2


@pytest.mark.slow
def test_additions_that_only_look_alike_both_stay(project):
    form = 'def {0}():\n    """Return the {0}."""\n    return None\n'
    project.commit({"agent/steps.py": "import os\n", "agent/settings.toml": SETTINGS})
    files = {"steps.py": f"import os\n{form.format('date')}date()\n"}
    files |= {"settings.toml": f"{SETTINGS}wait = 1\n", "system.md": f"{PROMPT}Mind the date.\n"}
    project.run(fixing("care", [4, 5], **files))
    own = {"steps.py": f"import os\n{form.format('name')}", "system.md": f"{PROMPT}Be brief.\n"}
    own |= {"settings.toml": f"{SETTINGS}[tools]\nwait = 2\n"}
    project.commit({f"agent/{name}": content for name, content in own.items()})

    go_on(project)

    merge(project)
    assert text(project) == f"{PROMPT}Be brief.\nMind the date.\n"
    assert text(project, "settings.toml") == f"{SETTINGS}wait = 1\n[tools]\nwait = 2\n"
    assert text(project, "steps.py").count("def ") == 2


@pytest.mark.slow
@pytest.mark.parametrize("is_amended", [False, True])
def test_a_candidates_other_edit_stays_and_can_still_be_reverted(project, is_amended):
    project.configure(policy={"edits": {"min": 2, "max": 2}})
    steps = [CARE, behave(solves=5)]
    files = CARE["write"] | steps[1]["write"]
    project.run({"write": files, "edits": [step["edits"][0] for step in steps]})
    own = {"agent/behaviour.json": '{"solves": 3}'}
    amend(project, own) if is_amended else project.commit(own)

    go_on(project)

    assert project.git("diff", "--name-only", "main", "evolve/main") == "agent/care.json"
    assert "part of it was dropped" in project.json("show", "1")["reason"]
    project.evolve("revert", "1")
    assert project.git("diff", "main", "evolve/main") == ""


def by_amend(project):
    amend(project, {"agent/system.md": NEVER})


def by_reset(project):
    project.git("reset", "--quiet", "--hard", "HEAD~")
    project.commit({"agent/system.md": NEVER})


def by_rebase(project):
    project.commit({"README.md": "Later work.\n"})
    project.git("switch", "--quiet", "--detach", "HEAD~2")
    reworded = project.commit({"agent/system.md": NEVER})
    project.git("rebase", "--quiet", "--onto", reworded, "main~", "main")


@pytest.mark.parametrize("rewrite", [by_amend, by_reset, by_rebase])
def test_a_line_that_the_user_rewrote_does_not_come_back(project, rewrite):
    removed = project.commit({"agent/system.md": ALWAYS})
    project.run(fixing("care", [4, 5], **{"system.md": f"Take care.\n{ALWAYS}"}))
    rewrite(project)

    go_on(project)

    merge(project)
    assert (text(project), edits(project)) == (f"Take care.\n{NEVER}", {"care"})
    assert removed not in project.git("rev-list", "main")
    assert project.note("main")["verdict"] == "accepted"
    assert project.lines("blame", "agent/system.md")[0]["edit"]["candidate"] == 1


@pytest.mark.slow
def test_the_action_updates_its_pull_request_after_a_force_push(project, github):
    project.commit({"agent/system.md": ALWAYS})
    jobs.push(project)
    project.will_propose(CARE, fixing("tact", [6, 7]))
    jobs.succeeds(jobs.evolve(project, github).run())
    by_amend(project)
    jobs.push(project)

    jobs.succeeds(jobs.evolve(project, github).run())

    [pull] = github.pulls
    assert pull["title"].startswith("Improve the harness: 2 changes")
    github.merge(1, "merge")
    project.git("pull", "--quiet", "origin", "main")
    assert (text(project), edits(project)) == (NEVER, {"care", "tact"})


@pytest.mark.slow
def test_the_first_commit_of_the_repository_can_be_amended(project):
    project.run(CARE)
    amend(project, {"agent/system.md": NEVER})

    go_on(project)

    merge(project)
    assert (text(project), edits(project)) == (NEVER, {"care"})


@pytest.mark.slow
def test_a_commit_that_was_moved_to_a_side_branch_arrives_only_with_that_branch(project):
    project.commit({"notes.md": "Not yet.\n"})
    project.run(CARE)
    project.git("branch", "later")
    project.git("reset", "--quiet", "--hard", "HEAD~")
    paid = len(project.calls)

    project.evolve("run", "--rounds", "1")

    merge(project)
    assert edits(project) == {"care"} and not (project.root / "notes.md").exists()
    project.git("merge", "--quiet", "--no-edit", "later")
    assert (project.root / "notes.md").exists() and len(project.calls) == paid


@pytest.mark.slow
@pytest.mark.parametrize("message", [[], ["--message", "Mine."]])
@pytest.mark.parametrize("own", [NEVER, PROMPT])
def test_the_users_version_of_an_edit_that_they_merged_wins(project, own, message):
    project.run(fixing("care", [4, 5], **{"system.md": ALWAYS}))
    merge(project)
    amend(project, {"agent/system.md": own}, *message)

    go_on(project)

    merge(project)
    assert text(project) == own


@pytest.mark.slow
def test_a_sentence_of_the_bots_that_the_user_has_in_other_words_is_dropped(project):
    project.run(CARE, fixing("give", [6, 7], **{"system.md": ALWAYS}), flags=["--rounds", "2"])
    project.commit({"agent/system.md": NEVER})

    go_on(project)

    merge(project)
    assert (text(project), edits(project)) == (NEVER, {"care"})


@pytest.mark.slow
@pytest.mark.parametrize("how", ["--no-ff", "--squash"])
def test_edits_whose_merge_the_user_has_undone_stay_out(project, how):
    start = project.git("rev-parse", "HEAD")
    project.will_propose(CARE, fixing("tact", [6, 7]))
    project.evolve("run")
    project.git("merge", "--quiet", "--no-commit", how, "evolve/main")
    project.commit({})
    project.evolve("run", "--rounds", "1")
    project.git("reset", "--quiet", "--hard", start)

    go_on(project)

    merge(project)
    assert (edits(project), verdicts(project)) == ({"tact"}, ["lost", "accepted"])


@pytest.mark.slow
def test_a_cherry_picked_edit_that_the_user_deletes_later_stays_out(project):
    project.run(CARE, fixing("tact", [6, 7]), flags=["--rounds", "2"])
    project.git("cherry-pick", "evolve/main")
    project.commit({"agent/tact.json": None})

    go_on(project)

    merge(project)
    assert edits(project) == {"care"}


@pytest.mark.slow
def test_approval_does_not_restore_a_commit_that_was_reset_away(project):
    project.commit({"notes.md": "Private.\n"})
    project.run(fixing("search", range(10), **{"tools/search.yaml": "name: search"}))
    project.git("reset", "--quiet", "--hard", "HEAD~")
    go_on(project)

    assert project.json("approve", "1")["verdict"] == "accepted"

    merge(project)
    assert edits(project) == {"search"} and not project.git("log", "main", "--", "notes.md")


@pytest.mark.slow
@pytest.mark.parametrize("flags", [[], ["--remote", "origin"]])
def test_a_clone_that_has_not_pulled_is_not_taken_for_a_reset(project, flags):
    teammate = project.clone("teammate", source=project.add_remote())
    project.commit({"agent/system.md": NEVER})
    jobs.push(project)
    project.will_propose(CARE)
    project.evolve("run", "--remote", "origin")
    teammate.evolve("sync")

    assert "git pull" in go_on(teammate, *flags)

    assert teammate.incumbent() == project.incumbent()


@pytest.mark.slow
def test_a_reviewers_commit_outlives_a_conflict_and_an_amend(project):
    remote = project.add_remote()
    project.will_propose(behave(solves=5), fixing("care", [6, 7]))
    project.evolve("run", "--remote", "origin", "--rounds", "2")
    reviewer = project.clone("reviewer", "--branch=evolve/main", source=remote)
    reviewer.commit({"agent/system.md": NEVER})
    jobs.push(reviewer, "evolve/main")
    project.commit({"agent/behaviour.json": '{"solves": 3}'})
    go_on(project, "--remote", "origin")
    amend(project, {"agent/behaviour.json": '{"solves": 2}'})

    go_on(project)

    merge(project)
    assert (text(project), edits(project)) == (NEVER, {"care"})
    assert text(project, "behaviour.json") == '{"solves": 2}'


@pytest.mark.slow
def test_the_graphs_show_an_edit_that_was_applied_again_on_a_later_one(project):
    project.use_default_policy()
    project.write_suite(make_tasks("task", 30))
    project.configure(sensitive=["agent/risky.json"])
    steps = fixing("risky", range(4, 17)), fixing("plain", range(17, 30))

    first, _ = project.run(*steps)

    assert first["parent"] == 2
    drawn = project.evolve("log", "--graph").stdout.splitlines()
    assert [line.split()[:2] for line in drawn[:2]] == [["|-o", "main/1"], ["*", "main/2"]]
    project.evolve("report", "-o", str(project.outside / "report.html"))
