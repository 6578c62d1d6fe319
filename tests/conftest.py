import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import HealthCheck, settings

from support.finished import BUNDLE
from support.github.jobs import push
from support.isolation import isolate, memory_folder
from support.model_server import ModelServer
from support.project import PROGRAM, Project
from support.releases import open_bundle
from support.reverser import Reverser

CONFINED = {
    "runners": "confined_projects confinement published_layouts ray real_tools runner_setup "
    "sandbox stale_trials",
    "proposers": "coding_agents evidence",
    "commands": "commands demo init install",
    "critic": "hooks",
    "promises": "stored",
}
"""These test files use the default sandbox. The others do without it, since each confined start
forks the large test process, and they start runners by the thousand."""

sys.dont_write_bytecode = False  # or each session would compile the source and the tests again
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture
def is_confined(request):
    listed = CONFINED.get(request.path.parent.name, "").split()
    is_marked = request.node.get_closest_marker("confined") is not None
    return is_marked or request.path.stem.removeprefix("test_") in listed


@pytest.fixture
def tmp_path(tmp_path, is_confined):
    """In memory, unless the test is confined: the sandbox lets any program write there."""
    if is_confined or not (memory := memory_folder()):
        yield tmp_path
        return
    with TemporaryDirectory(prefix="test-", dir=memory, ignore_cleanup_errors=True) as folder:
        yield Path(folder)


@pytest.fixture(autouse=True)
def isolated(monkeypatch, tmp_path, is_confined):
    isolate(monkeypatch, tmp_path)
    if not is_confined:
        monkeypatch.setenv("GIT_EVOLVE_SANDBOX", "none")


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
