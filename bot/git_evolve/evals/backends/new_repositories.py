"""Running a coding agent, or the tests of its work, where no later version of the code can be read.

A worktree would share every git object with the user's repository, and a checkout that several
rollouts share would show each the others' tasks. So each start gets a folder and a sandbox of its
own, with the files of one tree and nothing else.
"""

from collections.abc import AsyncIterator, Mapping
from contextlib import ExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import urlsplit

from git_evolve.config.paths import named_paths
from git_evolve.evals.backends.children import Child, Launch
from git_evolve.evals.backends.confined.copies import installed_copies
from git_evolve.evals.backends.confined.installed import LOCAL_ENVIRONMENTS
from git_evolve.evals.backends.environment import Deployment, Layout, copy_in
from git_evolve.evals.backends.local import LocalBackend, OnHost
from git_evolve.project.base import Project
from git_evolve.project.python_source import import_folders

FOLDER, OWN_FOLDER = "repository", "own"
"""Where a script finds the tree's files and `own_files`, from the folder that it starts in."""


def own_files(project: Project) -> list[str]:
    """Returns the committed files that the agent's command names, such as a wrapper script."""
    named = named_paths(project.config.runner.command, project.files, project.folder)
    return [path for path in named if path in project.files and path not in project.harness]


class NewRepositories(LocalBackend):
    """Starts scripts on this machine, each with the files of the tree that its first line names."""

    _copies: set[Path] | None = None

    @asynccontextmanager
    async def open(self, deployment: Deployment) -> AsyncIterator[Launch]:
        yield _Start(self, deployment, deployment.role)

    def prepare(self, deployment: Deployment, tree: str, stack: ExitStack) -> OnHost:
        """Writes the tree's files to a folder that lasts until `stack` is closed."""
        project, runner, program = self.project, self.project.config.runner, deployment.program
        outer = stack.enter_context(self.workspace.folder())
        checkout, files = outer / FOLDER, project.repo.objects.files(tree)
        self.workspace.export(tree, files, checkout)
        if own := own_files(project):
            self.workspace.export(project.commit, own, outer / OWN_FOLDER)
        imports = import_folders(files, (), project.folder)
        env = Layout(imports=imports).environment(checkout, program.env)
        launch = OnHost(deployment.role, deployment.command, outer, env)
        if self.settings:
            tests = project.config.grader and project.config.grader.tests
            rules = runner.model_copy(update={"env": program.env, "setup": tests})
            launch = stack.enter_context(self._confined(launch, rules, checkout))
        copy_in(project.repo.root, runner.copied, checkout, deployment.gateway)
        for name in (project.repo.config_file.rooted(name) for name in LOCAL_ENVIRONMENTS):
            if (project.repo.root / name).is_dir() and not (checkout / name).exists():
                (checkout / name).parent.mkdir(parents=True, exist_ok=True)
                (checkout / name).symlink_to(project.repo.root / name)
        if not (confinement := launch.confinement):
            return launch
        if self._copies is None:
            editable = self._sandboxes[launch.role].editable
            self._copies = installed_copies(project, confinement.readable, editable)
        writable = confinement.writable | {outer}
        confinement = replace(confinement, writable=writable, masked=self._copies)
        return replace(launch, confinement=confinement)


@dataclass(frozen=True)
class _Start:
    backend: NewRepositories
    deployment: Deployment
    role: str
    reads: None = None

    def start(
        self, stdin: bytes, *, keep_open: bool = False, env: Mapping[str, str] | None = None
    ) -> Child:
        tree = stdin.partition(b"\n")[0].removeprefix(b"# ").decode()
        with ExitStack() as stack:
            launch = self.backend.prepare(self.deployment, tree, stack)
            launch = replace(launch, env={**launch.env, **(env or {})})
            grader = self.backend.project.config.grader
            if launch.confinement and self.role == "runner" and grader and grader.tests:
                # A published release may hold the solution.
                confinement = replace(launch.confinement, ports=_model_ports(launch.env))
                launch = replace(launch, confinement=confinement)
            child = launch.start(stdin)
            child.folders = stack.pop_all()
        return child


def _model_ports(env: Mapping[str, str]) -> set[int]:
    """Returns the ports of the agent's models if all are on this machine, as the gateway is."""
    urls = [urlsplit(url) for name, url in env.items() if name.endswith(("_BASE_URL", "_API_BASE"))]
    is_local = all(url.hostname in ("127.0.0.1", "localhost") and url.port for url in urls)
    return {url.port for url in urls if url.port and is_local}
