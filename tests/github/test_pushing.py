"""What a job has paid for outlives its runner, whatever the remote refuses."""

import signal

import pytest

from git_evolve.commands.common.job import Job
from git_evolve.commands.run import run
from git_evolve.errors import OutageError
from git_evolve.progress import Silent
from git_evolve.store.git.remote import Remote, token_environment
from git_evolve.store.git.repository import Repository
from support.github.jobs import evolve, succeeds
from support.github.rules import CREATION, refuse
from support.project import PROGRAM, behave

pytestmark = pytest.mark.slow


def on_remote(project):
    return {row.split()[1] for row in project.git("ls-remote", "origin").splitlines()}


def after(project, calls, act, **world):
    """For `cancel_when`: acts once, when the runner has had so many calls, and cancels nothing.

    The next call waits for `go_on`, so that a push comes before the job's end.
    """
    waiting = [act]

    def watch():
        if waiting and (project.outside / "stalled").exists():
            waiting.pop()()
            (project.outside / "released").touch()

    project.world(stall_at_call=calls, stall_again_at_call=calls + 1, **world)
    return watch


def go_on(project):
    (project.outside / "released-again").touch()


def test_a_refused_branch_keeps_out_neither_the_journal_nor_the_notes(project, github):
    project.will_propose(behave(solves=7))
    rule = refuse(github.bare_repo, "refs/heads/evolve/*")

    refused = evolve(project, github).run()

    assert (refused.status, refused.artifacts, github.pulls) == (3, {}, [])
    assert on_remote(project) >= {"refs/evolve/journal", "refs/notes/evolve"}
    assert "refs/heads/evolve/main" not in on_remote(project)
    for said in (refused.log, refused.summary):
        assert CREATION in said and "Rulesets" in said
    assert "Exclude `evolve/**/*`" in refused.log
    project.evolve("run", "--remote", "origin", "--rounds", "1", status=3)
    assert len(project.briefs) == 1

    rule.unlink()
    job = succeeds(evolve(project, github, rounds=0).run())

    assert (job.outputs["rollouts"], len(project.calls), project.repeats) == ("48", 88, 0)
    assert github.pulls[0]["head"]["sha"] == job.outputs["commit"]


def test_a_job_that_cannot_push_the_journal_learns_that_before_it_spends(project, github):
    refuse(github.bare_repo, "refs/evolve/journal")

    job = evolve(project, github).run()

    assert (job.status, project.calls, job.artifacts) == (2, [], {})
    assert "allow pushes to refs/evolve/journal" in job.log


def test_an_expired_token_stops_the_spending_and_the_rest_is_in_the_bundle(project, github):
    project.will_propose(behave(solves=7))
    expire = after(project, 4, lambda: setattr(github, "has_expired", True))
    job = evolve(project, github, push_seconds=0).run(cancel_when=expire)

    assert (job.status, project.briefs) == (3, []), job.log
    assert "expires after an hour" in job.summary and "sync --bundle" in job.summary
    [artifact] = job.artifacts
    assert artifact in job.summary
    github.has_expired = False
    project.evolve("sync", "--bundle", job.outputs["bundle"])
    saved = project.json("status")["spent"]["rollouts"]
    assert saved >= len(project.calls) - 1 >= 3

    paid = len(project.calls)
    go_on(project)
    assert (project.run()[0]["verdict"], len(project.calls) - paid) == ("accepted", 40 - saved)


def test_a_job_that_is_cancelled_after_its_token_expired_leaves_a_bundle(project, github):
    project.will_propose(behave(solves=7))
    project.world(stall_at_call=30)

    def expires():
        github.has_expired = (project.outside / "stalled").exists()
        return github.has_expired

    job = evolve(project, github).run(cancel_when=expires, signal=signal.SIGINT)

    assert (job.status, len(job.artifacts)) == (130, 1)
    project.evolve("sync", "--bundle", job.outputs["bundle"])
    assert project.json("status")["spent"]["rollouts"] == 29


def test_records_that_were_refused_for_a_secret_are_not_left_in_a_bundle(project, github):
    rule = "Push cannot contain secrets"
    protect = after(project, 2, lambda: refuse(github.bare_repo, "refs/evolve/*", rule))

    job = evolve(project, github, push_seconds=0).run(cancel_when=protect)

    assert (job.status, job.artifacts, project.briefs) == (3, {}, [])
    assert "No bundle is left" in job.log


def test_a_passing_outage_ends_no_job(project, github):
    job = evolve(project, github, push_seconds=0, usd=6.25)  # of which the search gets 5
    github.git_outages = 1
    begin = after(project, 2, lambda: setattr(github, "git_outages", 10**6), usd=1)

    def down_until_noticed():
        begin()
        if any("Progress is not pushed yet" in log.read_text() for log in job.temp.glob("log-*")):
            github.git_outages = 0
            go_on(project)

    succeeds(job.run(cancel_when=down_until_noticed))

    assert "Progress is not pushed yet" in job.log
    project.evolve("sync")
    assert project.json("status")["spent"]["rollouts"] == len(project.calls) == 5


def test_a_long_outage_stops_the_spending(project, github):
    class Outage(Silent):
        def paid(self, spend):
            github.git_outages = 10**6

    project.world(stall_at_call=2)
    project.git("remote", "set-url", "origin", github.clone_url)
    repo = Repository(project.root)
    remote = Remote(repo, env=token_environment(github.url, github.token))

    with pytest.raises(OutageError, match="No push has worked"):
        run(repo, "main", Outage(), job=Job(remote=remote, push_seconds=0, outage_minutes=0.01))

    assert project.briefs == []


def test_rollouts_go_on_while_a_push_waits(project):
    """The remote lets the second rollout begin when a push arrives, and then waits for the last."""
    hook = project.add_remote() / "hooks" / "pre-receive"
    hook.parent.mkdir(exist_ok=True)
    hook.write_text(
        f"#!/bin/sh\ncd '{project.outside}'\n[ -e calls.jsonl ] || exit 0\ntouch released\n"
        "for _ in $(seq 300); do [ $(wc -l < calls.jsonl) -ge 20 ] && exit 0; sleep 0.1; done\n"
        "exit 1\n"
    )
    hook.chmod(0o755)
    project.world(stall_at_call=2)
    repo = Repository(project.root)

    state = run(repo, "main", Silent(), job=Job(remote=Remote(repo), push_seconds=0))

    assert state.spent.rollouts == len(project.calls) == 20


def test_a_job_stops_when_another_clone_has_continued_its_run(project):
    project.add_remote()
    project.will_propose(behave("Theirs is better.", solves=7))
    twin = project.clone("twin", source=project.git("remote", "get-url", "origin"))
    said = []

    class Overtaken(Silent):
        say = warn = staticmethod(said.append)

        def paid(self, spend):
            if not (twin.root / ".git" / "evolve").exists():
                project.world()
                twin.program = PROGRAM
                twin.evolve("run", "--remote", "origin")

    project.world(hangs=[5])
    repo = Repository(project.root)

    state = run(repo, "main", Overtaken(), job=Job(remote=Remote(repo), push_seconds=0))

    assert "Another clone has continued the run 'main', so this one stops." in said
    assert state.incumbent == project.incumbent() == twin.incumbent() != state.start
    assert state.spent.rollouts > twin.json("status")["spent"]["rollouts"]
