"""Who and what starts a review: Dependabot, a merge queue, and one of several agents."""

import pytest
import yaml

from support.github.action import Job
from support.github.jobs import evolve, offer, push, review, succeeds, use_pr
from support.project import behave

pytestmark = pytest.mark.slow

ALPHA = "services/alpha/evolve.yaml"


def queued(project, github, branch, **inputs):
    """A squash of the branch, on a ref of the queue's own."""
    base, ref = project.git("rev-parse", "main"), "gh-readonly-queue/main/pr-1"
    project.git("switch", "--quiet", "--detach")
    project.git("merge", "--quiet", "--squash", branch)
    head = project.commit({})
    push(project, f"HEAD:refs/heads/{ref}")
    project.git("switch", "--quiet", "main")
    group = {"base_sha": base, "head_sha": head, "head_ref": f"refs/heads/{ref}"}
    event = {"action": "checks_requested", "merge_group": group}
    job = Job(github, project.outside, "merge_group", event, ref=ref, mode="review", **inputs).run()
    assert github.checks[-1]["head_sha"] == head
    return job


@pytest.mark.parametrize(
    ("path", "conclusion", "why"),
    [("uv.lock", "neutral", "changes no harness file"), ("agent/pins.txt", "failure", "secrets")],
)
def test_dependabots_pull_request_gets_a_check_and_no_rollout(
    project, github, path, conclusion, why
):
    pull = offer(project, github, "dependabot/pip/rich", {path: "rich==15"})

    job = succeeds(review(project, github, pull, actor="dependabot[bot]"))

    [check] = github.checks
    assert (check["conclusion"], job.outputs["verdict"]) == (conclusion, "unmeasured")
    assert why in check["output"]["summary"] and why in job.summary
    assert project.calls == []


def test_a_private_members_pull_request_is_measured_with_every_cost(project, github):
    behaviour = '{{"solves": {}, "usd": {}, "metrics": {{"@steps|": {}}}}}'
    project.commit({"agent/behaviour.json": behaviour.format(4, 0.5, 4)})
    push(project)
    pull = offer(project, github, "mine", {"agent/behaviour.json": behaviour.format(9, 0.25, 3)})
    pull["author_association"] = "NONE"

    succeeds(review(project, github, pull))

    body = github.comments[1][0]["body"]
    assert github.checks[0]["conclusion"] == "success"
    assert "| Tokens |  | +0%" in body and "| Dollars | \\$0.50 → \\$0.25 | -50%" in body
    assert "| @\u2060steps\\| | 4 → 3 | -1 |" in body and "**Fixed:** task-" in body


def test_a_merge_queue_pays_nothing_for_what_a_run_has_accepted(project, github):
    project.run(behave(solves=7))
    project.evolve("sync")
    project.commit({"README.md": "Main has moved.", "agent/notes.md": "So has the harness."})
    push(project)
    spent = len(project.calls)

    job = succeeds(queued(project, github, "evolve/main"))

    assert (github.checks[-1]["conclusion"], len(project.calls)) == ("success", spent)
    assert "work of the run 'main'" in job.summary

    project.git("merge", "--quiet", "--no-edit", "evolve/main")
    push(project)
    project.branch("back", {"agent/behaviour.json": '{"solves": 4}'})
    assert queued(project, github, "back").outputs["verdict"] == "rejected"


def test_a_review_in_a_merge_queue_ends_before_the_queues_timeout(project, github):
    project.world(seconds=2)
    project.branch("slow", {"agent/behaviour.json": '{"solves": 9}'})

    job = queued(project, github, "slow", minutes=100, queue_minutes=0.01)

    assert (job.status, github.checks[-1]["conclusion"]) == (1, "failure")
    assert "minutes" in job.summary and len(project.calls) < 10


def add_alpha(project):
    files = project.git("ls-files").splitlines()
    project.commit({f"services/alpha/{f}": (project.root / f).read_text() for f in files})
    push(project)


def test_each_agent_has_its_own_check_and_comment(project, github):
    add_alpha(project)
    better = '{"solves": 9}'
    pull = offer(project, github, "both", {"services/alpha/agent/behaviour.json": better})

    succeeds(review(project, github, pull, config=ALPHA))
    spent = len(project.calls)
    succeeds(review(project, github, pull))

    assert len(project.calls) == spent
    assert [(check["name"], check["conclusion"]) for check in github.checks] == [
        ("git-evolve (services.alpha)", "success"),
        ("git-evolve", "neutral"),
    ]
    [comment] = github.comments[1]
    assert "### git-evolve (services.alpha): accepted" in comment["body"]
    wrong = review(project, github, pull, config="services/alfa/evolve.yaml")
    assert wrong.status == 2 and "no such file" in wrong.log


def test_an_agents_pull_request_is_its_own_and_excuses_the_others(project, github, monkeypatch):
    add_alpha(project)
    project.will_propose(behave(solves=7), behave(solves=8))

    job = succeeds(evolve(project, github, config=ALPHA).run())

    assert list(job.artifacts) == ["git-evolve-report-services.alpha--main"]
    assert github.pulls[0]["head"]["ref"] == "evolve/services.alpha--main"
    assert [(c["name"], c["conclusion"], c["head_sha"]) for c in github.checks] == [
        ("git-evolve (services.alpha)", "success", job.outputs["commit"]),
        ("git-evolve", "neutral", job.outputs["commit"]),
    ]
    use_pr(github, monkeypatch)
    project.evolve("run")
    done = project.evolve("pr")
    assert done.stdout.strip() == github.pulls[1]["html_url"]
    assert "Next: merge or close it" in done.stderr


def test_init_writes_each_agents_own_workflows_and_says_what_is_missing(project):
    project.commit({ALPHA: (project.root / "evolve.yaml").read_text() + "budget: {usd: 120}"})

    said = project.evolve("init", "--github").stdout
    project.evolve("init", "--github", "--config", ALPHA, "--action", "acme/git-evolve@v1")

    assert "cannot run yet" in said and "lacks action.yml" in said
    files = (project.root / ".github/workflows").iterdir()
    written = {file.name: yaml.safe_load(file.read_text()) for file in files}
    assert len({each["concurrency"]["group"] for each in written.values()}) == 4
    assert written["evolve.yml"]["concurrency"]["group"] == "git-evolve"
    steps = (
        job["steps"][-1] for _, each in sorted(written.items()) for job in each["jobs"].values()
    )
    given = [(step["with"].get("config"), step["with"]["usd"]) for step in steps]
    assert given == [(ALPHA, 120), (None, 50)] * 2
    assert "Each job stops at $50" in said


def test_a_jobs_limit_in_dollars_is_refused_by_name_if_rollouts_have_no_price(project):
    said = project.evolve("run", "--usd", "50", status=2).stderr

    assert "This job's `usd`: cannot be enforced" in said and "runner.usd_per_rollout" in said
