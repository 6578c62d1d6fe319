import os

import pytest
from hypothesis import HealthCheck, settings

from support.finished import open_bundle
from support.jobs import push
from support.model_server import ModelServer
from support.project import Project

_CLEARED = ("ANTHROPIC", "CLAUDE", "AWS_", "GOOGLE_", "CLOUD_ML_", "GIT_", "XDG_", "PRE_COMMIT")
_CLEARED += ("DOCKER_", "GITHUB_")
_KEPT = ("GIT_SSL_CAINFO", "GIT_EVOLVE_")

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def isolated(monkeypatch, tmp_path):
    """No test sees the machine's keys, home or git config, or can reach a model or its Docker."""
    for name in list(os.environ):
        if name.startswith(_CLEARED) and not name.startswith(_KEPT):
            monkeypatch.delenv(name)
    home, temporary = tmp_path / "home", tmp_path / "tmp"
    home.mkdir()
    temporary.mkdir()
    (home / ".gitconfig").write_text("[user]\nname = Test\nemail = test@example.invalid\n")
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    for name, value in {
        "HOME": str(home),
        "TMPDIR": str(temporary),
        "GIT_CONFIG_NOSYSTEM": "1",
        "ANTHROPIC_API_KEY": "dummy",
        "ANTHROPIC_BASE_URL": "http://127.0.0.1:9",
        "DOCKER_HOST": f"unix://{tmp_path}/no-engine",
        "AWS_EC2_METADATA_DISABLED": "true",
        "NO_GCE_CHECK": "true",
        "no_proxy": "127.0.0.1",
    }.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def project(isolated, tmp_path):
    return Project(tmp_path)


@pytest.fixture
def finished(project, monkeypatch):
    monkeypatch.setenv("OUTSIDE", str(project.outside))
    return open_bundle(project)


@pytest.fixture
def server():
    server = ModelServer()
    yield server
    server.shutdown()
    server.server_close()


@pytest.fixture
def analysed(project, server):
    """The project's `model` is the stand-in."""
    project.configure(model={"name": "claude-sonnet-5-5", "base_url": server.url})


@pytest.fixture
def github(project):
    """A stand-in that serves the project's remote."""
    from support.github_server import GitHubServer

    bare = project.outside / "remote.git"
    project.git("init", "--quiet", "--bare", "--initial-branch=main", str(bare))
    project.git("remote", "add", "origin", str(bare))
    push(project)
    server = GitHubServer(bare)
    yield server
    server.close()
    assert server.violations == []
