"""Clones that share a remote: `sync`, `run --remote`, and following the user's branch."""

import pytest

from support.github.rules import CREATION, refuse
from support.project import PROMPT, a_month_ago, behave, edit, fixing, wait_until


@pytest.fixture
def remote(project):
    return project.add_remote()


def clone(project, name):
    return project.clone(name, "--depth=1", source=project.git("remote", "get-url", "origin"))


def at_once(clones, *arguments):
    for process in [each.start(*arguments) for each in clones]:
        said = process.communicate()
        assert process.returncode == 0, said


def test_a_teammate_syncs_once_and_sees_the_notes_but_no_traces(project, remote):
    project.world(trace="a-" + "telling-trace")
    log = project.run(behave(solves=7))
    project.evolve("sync")
    teammate = clone(project, "teammate")

    assert "git log --notes=evolve evolve/main" in teammate.evolve("sync").stdout

    assert "verdict: accepted" in teammate.git("log", "--notes=evolve", "evolve/main")
    assert teammate.log() == log
    assert "a-telling-trace" not in teammate.reachable_text()
    project.evolve("sync", "--traces")
    teammate.evolve("sync", "--traces", "--no-push")
    assert "a-telling-trace" in teammate.reachable_text()
    project.git("push", "--quiet", "origin", ":evolve/main")
    assert project.json("sync")["pushed"] == []
    assert "Choose from: origin" in teammate.evolve("sync", "--remote", "up", status=2).stderr


@pytest.mark.slow
def test_four_clones_that_sync_at_once_keep_every_record(project, remote):
    clones = [clone(project, f"clone{n}") for n in range(4)]
    project.will_propose(*(behave(solves=5 + n) for n in range(4)))
    for n, each in enumerate(clones):
        each.evolve("run", "--name", f"run{n}")
    clones[0].git("notes", "--ref=evolve", "add", "--message", "A person's note.", "HEAD")
    files = {path for each in clones for path in journal_files(each)}

    at_once(clones, "sync")
    project.evolve("sync")

    assert journal_files(project) == files
    log = project.log()
    assert sorted(entry["run"] for entry in log) == ["run0", "run1", "run2", "run3"]
    for entry in log:
        assert project.git("rev-parse", f"evolve/{entry['run']}") == entry["commit"]
        assert project.note(entry["commit"])["verdict"] == "accepted"
    assert project.note("main") == "A person's note."


def test_a_branch_that_was_refused_is_pushed_later_by_any_clone(project, remote):
    project.run(behave(solves=7))
    rule = refuse(remote, "refs/heads/evolve/*")

    done = project.evolve("sync", "--json", status=3)

    assert '"pushed": ["refs/evolve/journal", "refs/notes/evolve"]' in done.stdout
    assert CREATION in done.stderr
    rule.unlink()
    said = clone(project, "teammate").evolve("sync").stdout
    assert "updated evolve/main" in said and "Next: `git evolve pr`" in said
    project.git("push", "--quiet", "origin", ":evolve/main")
    assert project.json("sync")["pushed"] == []


@pytest.mark.slow
def test_a_late_bundle_adds_its_trials_and_overturns_no_decision(project, remote):
    project.will_propose(behave(solves=6), behave(solves=9))
    job, path = clone(project, "job"), str(project.outside / "late.bundle")
    job.evolve("run")
    job.git("bundle", "create", path, "refs/evolve/journal", "refs/notes/evolve")
    project.evolve("run", "--remote", "origin")
    winner = project.incumbent()

    assert project.json("sync", "--bundle", path)["set_aside"] == ["main"]

    assert project.json("sync", "--bundle", path)["pushed"] == []
    job.evolve("sync")
    assert project.incumbent() == job.incumbent() == winner
    assert sorted(entry["verdict"] for entry in project.log()) == ["accepted", "lost"]
    assert project.json("status")["spent"]["rollouts"] == len(project.calls)
    assert "not a bundle" in project.evolve("sync", "--bundle", "evolve.yaml", status=2).stderr


def journal_files(project):
    return set(project.git("ls-tree", "-r", "--name-only", "refs/evolve/journal").split())


@pytest.mark.slow
def test_two_jobs_that_push_one_run_at_once_promote_only_once(project, remote):
    project.run(behave(solves=5), behave(solves=7), behave(solves=9))
    project.evolve("sync")
    jobs = [clone(project, name) for name in ("one", "two")]
    for job in jobs:
        job.evolve("sync")
        job.evolve("run", "--rounds", "1")

    at_once(jobs, "sync")
    at_once([project, *jobs], "sync")

    log = project.log()
    assert sorted(entry["verdict"] for entry in log) == ["accepted", "accepted", "lost"]
    [loser] = [entry for entry in log if entry["verdict"] == "lost"]
    assert "another clone had moved the run on" in project.note(loser["commit"])["reason"]
    assert project.git("rev-list", "--count", "main..evolve/main") == "2"
    assert {job.incumbent() for job in jobs} == {project.incumbent()}
    assert project.json("status")["spent"]["rollouts"] == len(project.calls)
    for job in jobs:
        job.evolve("run", "--rounds", "0")


@pytest.mark.slow
def test_a_job_that_is_overtaken_while_it_runs_gives_way(project, remote):
    slow, quick = clone(project, "slow"), clone(project, "quick")
    project.will_propose(
        behave(solves=6) | {"shell": f"until [ -e '{project.outside}/go' ]; do sleep 0.1; done"},
        behave(solves=9),
    )
    waiting = slow.start("run", "--remote", "origin")
    wait_until(lambda: project.briefs)

    quick.evolve("run", "--remote", "origin")
    (project.outside / "go").touch()

    assert "carried on the run 'main' first" in waiting.communicate()[1]
    assert (waiting.returncode, slow.incumbent()) == (0, quick.incumbent())


def test_a_jobs_dollars_pause_the_run_and_the_next_job_pays_nothing_twice(project):
    project.world(usd=0.5)
    project.will_propose(behave(solves=7) | {"usd": 0})

    first = project.json("run", "--usd", "14")
    assert (first["spent"]["usd"], first["verdicts"]) == (14, {"pending": 1})
    assert "this job's $14 are used up" in first["stopped"]
    second = project.json("run", "--usd", "14")

    assert (second["spent"]["usd"], second["verdicts"]) == (20, {"accepted": 1})


@pytest.mark.slow
def test_a_months_dollars_hold_over_all_its_jobs_and_then_renew(project, monkeypatch, tmp_path):
    project.world(usd=0.5)
    project.configure(budget={"usd": 25, "period": "month"}, policy={"rounds": 9})
    project.will_propose(*(behave(solves=solves) | {"usd": 0} for solves in range(5, 10)))
    with a_month_ago(monkeypatch, tmp_path):
        assert project.json("run", "--rounds", "1")["spent"]["usd"] == 20

    spent = [project.json("run", "--usd", "12")["spent"]["usd"] for _ in range(3)]

    assert spent == [32, 40, 40]


def take(project, method):
    project.git("switch", "--quiet", "main")
    if method == "merge":
        project.git("merge", "--quiet", "--no-ff", "--no-edit", "evolve/main")
    elif method == "squash":
        project.git("merge", "--quiet", "--squash", "evolve/main")
        project.commit({})
    else:
        project.git("cherry-pick", "main..evolve/main")


@pytest.mark.parametrize("method", ["merge", "squash", "rebase"])
@pytest.mark.slow
def test_a_run_goes_on_from_a_main_that_took_its_work_and_moved(project, remote, method):
    project.run(behave(solves=5), behave(solves=7), behave(solves=9))
    project.commit({"agent/system.md": f"{PROMPT}Be brief."})
    take(project, method)
    project.evolve("run", "--rounds", "1")  # it changes the same line again, before it follows
    before = project.incumbent()

    project.evolve("run", "--rounds", "1", "--remote", "origin")

    for ancestor in (before, "main"):
        project.git("merge-base", "--is-ancestor", ancestor, "evolve/main")
    assert project.git("diff", "--name-only", "main", "evolve/main") == "agent/behaviour.json"
    assert project.briefs[-1]["directory"]["agent/behaviour.json"] == '{"solves": 7}'
    assert [past["won"] for past in project.briefs[-1]["history"]] == [True, True]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("later", "expected"),
    [("A\nH\n", "A\nH\n"), ("A, but reworded\n", "A, but reworded\n"), ("", ""), (None, "A\nH\n")],
)
def test_a_squash_is_seen_although_main_has_changed_the_same_lines(
    project, remote, later, expected
):
    project.run(fixing("better", range(4, 9), **{"system.md": f"{PROMPT}A\n"}))
    project.commit({"agent/other.md": "Another part of the harness."})
    project.git("merge", "--quiet", "--squash", "evolve/main")
    if later is not None:  # or else the squash itself brings the further line
        project.commit({})
    project.commit({"agent/system.md": PROMPT + expected})

    done = project.evolve("run", "--remote", "origin")

    assert "conflicts" not in done.stderr
    assert project.git("show", "evolve/main:agent/system.md") == (PROMPT + expected).strip()


def test_in_a_conflict_with_main_the_persons_edit_wins(project, remote):
    project.run(behave(solves=7))
    project.commit({"agent/behaviour.json": '{"solves": 6}'})

    done = project.evolve("run", "--remote", "origin")

    assert "conflicts with edits that only evolve/main has" in done.stderr
    assert project.git("diff", "main", "evolve/main") == ""


@pytest.mark.slow
def test_a_commit_that_a_reviewer_pushed_to_the_branch_is_taken_in(project, remote):
    project.run(behave(solves=7))
    project.evolve("sync")
    reviewer = clone(project, "reviewer")
    reviewer.git("fetch", "--quiet", "origin", "evolve/main:fix")
    reviewer.git("switch", "--quiet", "fix")
    fix = reviewer.commit({"agent/system.md": "Be exact."})
    reviewer.git("push", "--quiet", "origin", "fix:evolve/main")

    assert "is not pushed" in project.evolve("sync").stderr
    project.evolve("run", "--remote", "origin")

    assert project.incumbent() == fix


@pytest.mark.slow
def test_a_held_candidate_needs_no_new_trials_when_only_other_files_moved(project, remote):
    project.run(fixing("search", range(10), **{"tools/search.yaml": "name: search"}))
    project.commit({"README.md": "Main moves on."})
    project.evolve("run", "--remote", "origin")
    spent = len(project.calls)

    assert project.json("approve", "1")["verdict"] == "accepted"

    assert len(project.calls) == spent
    project.git("merge-base", "--is-ancestor", "main", "evolve/main")


def test_a_new_run_from_a_squash_finds_the_old_history_and_trials(project):
    project.run(behave("Seven is better.", solves=7), edit({"agent/system.md": "Be brief."}))
    take(project, "squash")
    spent = len(project.calls)

    project.evolve("run", "--name", "next")

    [past] = project.briefs[-1]["history"]
    assert (past["run"], past["hypothesis"], past["won"]) == ("main", "Seven is better.", True)
    assert len(project.calls) - spent == 20  # the new candidate's, and no baseline


def test_a_fresh_clone_is_told_to_sync_only_if_the_remote_has_records(project, remote):
    teammate = clone(project, "teammate")
    assert "`git evolve run` starts it" in teammate.evolve("status", status=2).stderr
    project.run(behave(solves=7))
    project.evolve("sync")

    for *command, status in (("status", 2), ("show", "1", 2), ("test", 2), ("log", 0), ("runs", 0)):
        assert "`git evolve sync` fetches" in teammate.evolve(*command, status=status).stderr

    assert "one of: main" in project.evolve("status", "--name", "other", status=2).stderr
    teammate.git("remote", "rename", "origin", "team")
    assert "`git evolve sync --remote team`" in teammate.evolve("status", status=2).stderr
    teammate.git("remote", "set-url", "team", str(project.outside / "gone"))
    assert "`git evolve run` starts it" in teammate.evolve("status", status=2).stderr
