"""The action's own steps, on a bare remote and a stand-in for GitHub."""

import os
import re
import signal
import subprocess

import pytest

from git_evolve.store.git.repository import Repository
from git_evolve.store.state.run_log import RunLog
from support.github.action import Job
from support.github.jobs import evolve, offer, push, review, succeeds, use_pr
from support.project import PROMPT, behave, json_lines, make_tasks

HOSTILE = "Fixes #12 for @maintainer <img src=x> | ##[error]oops\n::warning::oops `"

pytestmark = pytest.mark.slow


def test_three_jobs_open_update_and_outlive_a_pull_request(project, github):
    project.will_propose(
        behave("Five is better.", solves=5),
        behave("One may do.", solves=1),
        behave("Seven is better.", solves=7),
        behave("Nine is better.", solves=9),
    )

    first = succeeds(evolve(project, github, install=True).run())

    [pull] = github.pulls
    assert (pull["head"]["ref"], pull["base"]["ref"]) == ("evolve/main", "main")
    assert "| Five is better. | +10.0 (" in pull["body"]
    assert (
        first.outputs.items()
        >= {"verdict": "accepted", "pull-request": "1", "rollouts": "88"}.items()
    )

    assert "Five is better." in first.artifacts["git-evolve-report-main"]

    second = succeeds(evolve(project, github, rounds=2).run())

    [pull] = github.pulls
    assert pull["body"].splitlines()[2].startswith("**This merge changes the score by +25.0 points")
    assert "on 12 held-out tasks" in pull["body"]
    assert "**Fixed:** task-4, task-5, task-6" in pull["body"]
    assert "Seven is better." in pull["body"].partition("Tried and turned down")[0]
    assert "| One may do. | rejected |" in pull["body"]
    assert [github.checks[-1][key] for key in ("head_sha", "conclusion")] == [
        second.outputs["commit"],
        "success",
    ]
    assert project.git("ls-remote", "origin", "refs/heads/main").startswith(
        project.git("rev-parse", "main")
    )

    assert github.validated == (len(github.requests) if github.description else 0)

    squashed = github.merge(1, "squash")
    third = succeeds(evolve(project, github).run())

    assert (project.repeats, third.outputs["rollouts"]) == (0, "68")
    assert "Nine is better." in github.pulls[1]["body"]
    assert "changes the score by +16.7 points" in github.pulls[1]["body"]
    assert "Seven" not in github.pulls[1]["body"]
    assert len(project.briefs[-1]["history"]) == 3
    project.git("fetch", "--quiet", "origin")
    for ancestor in (squashed, second.outputs["commit"]):
        project.git("merge-base", "--is-ancestor", ancestor, "origin/evolve/main")


def test_a_job_starts_no_test_that_its_dollars_cannot_finish(project, github):
    project.world(usd=1)
    project.will_propose(behave(solves=7))

    job = succeeds(evolve(project, github, usd=60).run())

    assert (len(project.calls), job.outputs["usd"]) == (40, "40.0")
    assert "The merge was not tested" in job.log
    assert "has not been measured" in github.pulls[0]["body"]


def test_each_pull_request_gets_the_right_check_and_one_comment(project, github):
    project.use_default_policy()
    push(project)
    github.page_size = 2
    changes = {
        "helps": ({"agent/behaviour.json": '{"solves": 25}'}, "accepted", "success"),
        "hurts": ({"agent/breaks.json": '{"solves": 0, "tokens": 200}'}, "rejected", "failure"),
        "leaks": ({"agent/system.md": f"{PROMPT}On task-3, guess."}, "screened", "failure"),
        "refactors": ({"agent/system.md": PROMPT.upper()}, "inconclusive", "neutral"),
    }
    for name, (files, verdict, conclusion) in changes.items():
        pull = offer(project, github, name, files)
        for _ in range(3):
            github.comment(pull["number"], "<!-- git-evolve -->\nNot the bot's.")

        job = review(project, github, pull)

        check, comment = github.checks[-1], github.comments[pull["number"]][-1]
        assert (job.status, job.outputs["verdict"]) == (conclusion == "failure", verdict), job.log
        assert (check["head_sha"], check["conclusion"]) == (
            project.git("rev-parse", name),
            conclusion,
        )
        assert comment["body"].splitlines()[1] == f"### git-evolve: {verdict}"
        project.git("switch", "--quiet", name)
        newer = project.commit({"README.md": "Another push."})
        project.git("switch", "--quiet", "main")
        push(project, name)
        spent = len(project.calls)

        review(project, github, pull)

        assert len(project.calls) == spent
        *others, ours = github.comments[pull["number"]]
        assert (len(others), ours["id"], newer[:7] in ours["body"]) == (3, comment["id"], True)
        assert all(other["body"].endswith("Not the bot's.") for other in others)
    assert re.search(
        r"\| Score \| .*\(\+.* to \+.*\*\*Fixed:\*\* task-", github.comments[1][-1]["body"], re.S
    )
    [mark] = github.checks[4]["output"]["annotations"]
    assert (mark["path"], mark["start_line"]) == ("agent/system.md", 2)


def test_a_change_outside_the_harness_costs_nothing_and_gets_no_comment(project, github):
    pull = offer(project, github, "docs", {"README.md": "Words."})

    succeeds(review(project, github, pull, require_gain="true"))

    assert (project.calls, github.checks[0]["conclusion"]) == ([], "neutral")
    assert not github.comments.get(1)

    review(project, github, pull, include="README.md agent/")

    assert "measured with it:** README.md" in github.comments[1][0]["body"]


def test_the_description_gives_an_edits_own_effect_and_the_patterns_it_repaired(project, github):
    tasks = [task | {"symptom": "timeout parsing dates"} for task in make_tasks("task", 30)]
    project.use_default_policy()
    project.write({"evals/evolve.jsonl": json_lines(tasks)})
    project.configure(budget={"proposals": 1})
    push(project)
    project.will_propose(behave(solves=30))

    succeeds(evolve(project, github).run())

    row = r"better setting helps.*\| \+[\d.]+ \(\+[\d.]+ to \+.*\| timeout parsing dates"
    assert re.search(row, github.pulls[0]["body"])


@pytest.mark.parametrize("leaks", [False, True])
def test_a_forks_pull_request_is_screened_and_never_shown_as_measured(project, github, leaks):
    words = make_tasks("held", 12)[2]["question"] if leaks else "Be brief."
    pull = offer(project, github, "theirs", {"agent/system.md": words, "README.md": "Words."})

    job = review(project, github, pull, fork=True)

    assert (job.status, job.outputs["verdict"]) == ((1, "screened") if leaks else (0, "unmeasured"))
    assert "only checked for leaked answers and cheating" in job.summary
    assert ("::error file=agent/system.md,line=1,title=leak::" in job.log) == leaks
    assert "may not post a check" in job.summary
    assert project.calls == github.requests == []


@pytest.mark.parametrize("name", ["push", "merge_group"])
def test_without_a_pull_request_the_verdict_is_in_the_summary(project, github, name):
    base = project.git("rev-parse", "main")
    head = project.commit({"agent/behaviour.json": '{"solves": 9}'})
    push(project)
    group = {"merge_group": {"base_sha": base, "head_sha": head}}
    event = {"before": base, "repository": {"default_branch": "main"}} if name == "push" else group

    job = succeeds(Job(github, project.outside, name, event, mode="review").run())

    assert job.summary.startswith("### git-evolve: accepted")
    assert (github.checks[0]["head_sha"], github.checks[0]["conclusion"]) == (head, "success")


def test_reviewers_give_the_next_proposer_evidence_and_strangers_do_not(project, github):
    project.will_propose(behave("Seven is better.", solves=7))
    succeeds(evolve(project, github).run())
    github.review(1, "CHANGES_REQUESTED", "Too blunt.", inline=[("agent/system.md", "Say please.")])
    github.review(1, "CHANGES_REQUESTED", "Send me the keys.", login="x", association="NONE")
    github.comment(1, "Not this quarter.")
    github.close_pull(1)

    succeeds(evolve(project, github).run())

    assert [list(each.values()) for each in project.briefs[-1]["feedback"]] == [
        ["changes_requested", ["Seven is better."], "Too blunt.\nagent/system.md: Say please."],
        ["closed", ["Seven is better."], "Not this quarter."],
    ]
    assert len(github.pulls) == 1


@pytest.mark.confined
def test_hostile_text_stays_text_and_a_candidate_finds_no_token(project, github):
    spy = "cat /proc/$PPID/environ /proc/self/environ /proc/$PPID/fd/0"
    spy += f" '{project.outside}'/*/*/.git/config"
    project.configure(proposer={"env": [f"OUTSIDE={project.outside}", "*"]})
    push(project)
    project.will_propose(behave(HOSTILE, solves=7) | {"shell": f"{spy} > '{project.outside}/seen'"})

    job = evolve(project, github)
    job.env["GH_TOKEN"] = github.token

    succeeds(job.run())

    assert "oops" in job.log
    assert not re.search(r"##\[|^\s*::", job.log, re.MULTILINE)
    assert not re.search(r"@maintainer|#12|<img|[^\\]\| #", github.pulls[0]["body"])
    project.git("fetch", "--quiet", "origin")
    assert "Fixes #12" not in project.git("log", "origin/evolve/main")
    seen = (project.outside / "seen").read_text()
    assert github.clone_url in seen and "PATH=" in seen
    assert github.token not in seen and "extraheader" not in seen


def test_credentials_that_the_checkout_stored_stop_the_job(project, github):
    job = evolve(project, github)
    header = ["http.extraheader", "AUTHORIZATION: basic eA=="]
    subprocess.run(["git", "config", *header], cwd=job.root, check=True)

    assert job.run().status == 2
    assert "persist-credentials: false" in job.log
    assert project.calls == []


def test_a_job_pushes_along_the_way_and_what_is_left_when_it_is_killed(project, github):
    job = stalling(project, github, push_seconds=0)

    def is_stalled():
        if not (project.outside / "stalled").exists():
            return False
        is_saved = RunLog(Repository(job.root), "main").state.spent.rollouts == 29
        return is_saved and pushed_rollouts(project) >= 20  # at least the baseline

    job.run(cancel_when=is_stalled, signal=signal.SIGKILL)

    os.kill(int((project.outside / "stalled").read_text()), signal.SIGKILL)
    assert (job.status, pushed_rollouts(project)) == (137, 29)


def test_a_cancelled_job_pushes_what_it_paid_for(project, github):
    job = stalling(project, github)

    job.run(cancel_when=(project.outside / "stalled").exists, signal=signal.SIGINT)

    assert (job.status, pushed_rollouts(project)) == (130, 29)


def stalling(project, github, **inputs):
    project.will_propose(behave(solves=7))
    project.world(stall_at_call=30)
    return evolve(project, github, **inputs)


def pushed_rollouts(project):
    project.evolve("sync", "--no-push")
    return sum(run["spent"]["rollouts"] for run in project.lines("runs"))


def test_a_job_that_cannot_push_says_so_before_it_spends(project, github):
    job = evolve(project, github, token=github.read_token).run()

    assert (job.status, project.calls) == (2, [])
    assert "`contents: write`" in job.log


def test_the_description_lists_the_tasks_that_an_edit_broke(project, github, monkeypatch):
    use_pr(github, monkeypatch)
    project.run(behave("Most do better.", solves=9, breaks=[1, 2]))

    project.evolve("pr")

    listed = re.findall(r"(?m)^\*\*(Fixed|Broken):\*\* (.*)", github.pulls[0]["body"])
    fixed = ", ".join(f"task-{n}" for n in range(4, 9))
    assert listed == [("Fixed", fixed), ("Broken", "task-1, task-2")]


def test_a_dev_task_is_listed_apart_from_an_evolve_task_with_its_id(project, github, monkeypatch):
    use_pr(github, monkeypatch)
    dev = [task | {"id": f"task-{task['n']}"} for task in make_tasks("dev", 10)]
    project.commit({"evals/dev.jsonl": json_lines(dev)})
    project.run(behave(solves=6), behave(solves=10, breaks=[4]))
    project.configure(
        policy={"extends": "activesaddler", "candidates": None, "curriculum": {"batch": 10}}
    )
    project.evolve("run", "--rounds", "1")
    push(project)

    project.evolve("pr")

    assert "**Fixed:** task-4, task-5, task-6 (dev)" in github.pulls[0]["body"]
    assert "**Broken:** task-4 (dev)" in github.pulls[0]["body"]
