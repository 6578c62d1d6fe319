import pytest
from hypothesis import HealthCheck, settings

from support.finished import BUNDLE
from support.github.jobs import push
from support.isolation import isolate
from support.model_server import ModelServer
from support.project import PROGRAM, Project
from support.releases import open_bundle
from support.reverser import Reverser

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
    isolate(monkeypatch, tmp_path)


@pytest.fixture
def project(isolated, tmp_path):
    return Project(tmp_path)


@pytest.fixture
def own_process(monkeypatch):
    """Each command of the test starts a Python of its own."""
    monkeypatch.setattr(Project, "program", PROGRAM)


@pytest.fixture
def finished(project, monkeypatch):
    monkeypatch.setenv("OUTSIDE", str(project.outside))
    return open_bundle(project, BUNDLE)


@pytest.fixture
def server():
    server = ModelServer()
    yield server
    server.shutdown()
    server.server_close()


@pytest.fixture
def reverser(isolated, monkeypatch):
    """The model behind OpenAI's address."""
    model = Reverser()
    monkeypatch.setenv("OPENAI_BASE_URL", model.url)
    yield model
    model.shutdown()
    model.server_close()


@pytest.fixture
def analysed(project, server):
    """The project's `model` is the stand-in."""
    project.configure(model={"name": "claude-sonnet-5-5", "base_url": server.url})


@pytest.fixture
def github(project):
    """A stand-in that serves the project's remote."""
    from support.github.server import GitHubServer

    bare = project.outside / "remote.git"
    project.git("init", "--quiet", "--bare", "--initial-branch=main", str(bare))
    project.git("remote", "add", "origin", str(bare))
    push(project)
    server = GitHubServer(bare)
    yield server
    server.close()
    assert server.violations == []
