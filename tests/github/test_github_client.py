"""`pr`, GitHub's limits, and the workflows that `init` writes."""

import shutil
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from git_evolve.github.client import client_for
from git_evolve.github.markdown import document, text
from support.github.jobs import offer, push, review, use_pr
from support.needs import need
from support.project import ROOT, behave, fixing

pytestmark = pytest.mark.slow


def test_pr_waits_out_a_rate_limit_and_can_offer_a_held_candidate(project, github, monkeypatch):
    use_pr(github, monkeypatch)
    project.configure(policy={"candidates": 2})
    push(project)
    project.run(fixing("search", range(10), **{"tools/a.yaml": "a: 1"}), fixing("care", [8, 9]))
    github.fail("POST", "/pulls$", 403, "You have exceeded a secondary rate limit", retry_after="1")
    reset = {"x_ratelimit_remaining": "0", "x_ratelimit_reset": str(int(time.time()))}
    github.fail("GET", "/pulls$", 429, "API rate limit exceeded", **reset)

    result = project.json("pr", "--each", "held")

    assert [pull["head"]["ref"] for pull in github.pulls] == [
        "evolve/main",
        "candidate/main/1-search-helps",
    ]
    assert [check["conclusion"] for check in github.checks] == ["success", "failure"]
    assert (result["number"], len(result["candidates"])) == (1, 1)
    spent = len(project.calls)
    jobs = [review(project, github, pull) for pull in github.pulls]
    assert [(job.status, job.outputs["verdict"]) for job in jobs] == [(0, "accepted"), (1, "held")]
    assert len(project.calls) == spent


def test_a_personal_token_is_not_asked_for_what_only_an_app_has(project, github, monkeypatch):
    project.run(behave(solves=7))
    use_pr(github, monkeypatch)
    refusal = "Resource not accessible by personal access token"
    github.fail("POST", "/check-runs|/statuses", 403, refusal, times=2)

    said = project.evolve("pr", status=2).stderr

    assert "Commit statuses" in said and "checks: write" not in said


def test_a_missing_permission_is_named(project, github, monkeypatch):
    project.run(behave(solves=7))
    assert "Set GITHUB_TOKEN" in project.evolve("pr", status=2).stderr
    use_pr(github, monkeypatch)
    refusal = "Resource not accessible by integration"
    github.fail(
        "POST",
        "/pulls$",
        403,
        "GitHub Actions is not permitted to create or approve pull requests.",
    )
    assert "Settings > Actions > General" in project.evolve("pr", status=2).stderr
    github.fail("POST", "/check-runs|/statuses", 403, refusal, times=3)
    assert "`checks: write`" in project.evolve("pr", status=2).stderr

    project.evolve("pr")

    assert [(status["context"], status["state"]) for status in github.statuses] == [
        ("git-evolve", "success")
    ]


def test_a_check_takes_more_findings_than_one_request_holds(project, github):
    files = {f"agent/{n}.md": "On task-3, guess." for n in range(60)}

    review(project, github, offer(project, github, "many", files))

    assert len(github.checks[0]["output"]["annotations"]) == 60


@pytest.mark.parametrize(
    ("url", "api"),
    [
        ("git@github.com:acme/agent.git", "https://api.github.com"),
        ("https://acme.ghe.com/acme/agent", "https://api.acme.ghe.com"),
        ("ssh://git@git.example:2222/acme/agent.git", "https://git.example/api/v3"),
        ("https://me@git.example:8443/acme/agent.git/", "https://git.example:8443/api/v3"),
    ],
)
def test_the_remotes_url_says_where_the_api_is(url, api):
    client = client_for(SimpleNamespace(url=url), "made-up", None)

    assert (client.api_url, client.repository) == (api, "acme/agent")


def test_markdown_keeps_to_its_limits():
    assert text("a|b\n- [x](http://y) :smile:") == "a\\|b - \\[x\\](http:\u2060//y) :\u2060smile:"
    assert len(document(["é" * 99 + "\n"] * 999).encode()) < 65_535


def test_the_action_and_all_workflows_pass_actionlint_and_zizmor(project):
    need(shutil.which("actionlint"), "needs actionlint; run it under .ci/github-tools")
    project.evolve("init", "--github")
    project.commit({"my agent/evolve.yaml": (project.root / "evolve.yaml").read_text()})
    project.evolve("init", "--github", "--config", "my agent")
    local = project.root / ".github/actions/git-evolve"
    local.mkdir(parents=True)
    shutil.copy(ROOT / "action.yml", local)
    written = sorted((project.root / ".github/workflows").iterdir())
    assert [len(path.read_text().splitlines()) < 30 for path in written] == [True] * 4
    zizmor = [Path(sys.executable).with_name("zizmor"), "--offline", "--strict-collection"]

    for root in (project.root, ROOT):
        workflows = sorted((root / ".github/workflows").iterdir())
        audited = [
            *zizmor,
            "--config",
            ROOT / ".github/zizmor.yml",
            *workflows,
            ROOT / "action.yml",
        ]
        for command in (["actionlint", *workflows], audited):
            done = subprocess.run(command, cwd=root, capture_output=True, text=True)
            assert done.returncode == 0, done.stdout + done.stderr
