"""Short ways to set up the action's jobs."""

from support.github.action import Job, pull_event


def push(project, *branches):
    project.git("push", "--quiet", "--force", "origin", *(branches or ["main"]))


def use_pr(github, monkeypatch):
    monkeypatch.setenv("GITHUB_TOKEN", github.token)
    monkeypatch.setenv("GITHUB_API_URL", github.api_url)
    monkeypatch.setenv("GITHUB_REPOSITORY", "acme/agent")


def evolve(project, github, **inputs):
    return Job(github, project.outside, "schedule", {}, mode="evolve", **({"rounds": 1} | inputs))


def review(project, github, pull, fork=False, **inputs):
    event, token = pull_event(github, pull, fork), github.read_token if fork else None
    head = event["pull_request"]["head"]["sha"]
    inputs |= {"ref": head, "token": token, "mode": "review"}
    return Job(github, project.outside, "pull_request", event, **inputs).run()


def offer(project, github, name, files):
    project.branch(name, files)
    push(project, name)
    return github.open_pull(name)


def succeeds(job):
    assert job.status == 0, job.log
    return job
