"""Running in a worktree on this machine, in the built-in sandbox or without one."""

import re
from collections.abc import AsyncIterator, Callable, Collection, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from importlib import resources
from pathlib import Path

from git_evolve.config.fields import Command
from git_evolve.config.paths import as_shell, is_project_note
from git_evolve.config.programs import Program, Runner
from git_evolve.config.schema import Sandbox
from git_evolve.evals.backends.backend import resolved
from git_evolve.evals.backends.children import Launch
from git_evolve.evals.backends.confined.confinement import BuiltInSandbox, Confinement
from git_evolve.evals.backends.confined.kernel import require_support
from git_evolve.evals.backends.confined.rules import proposer_rules, runner_rules
from git_evolve.evals.backends.environment import Layout, child_environment, with_python_path
from git_evolve.evals.backends.process import OnHost
from git_evolve.evals.backends.provisions import copy_in, set_up
from git_evolve.evals.backends.reads import ReadWatch
from git_evolve.evals.backends.visible_files import proposer_files, remove_files
from git_evolve.project.base import Project
from git_evolve.store.git.workspace import Workspace

_SHIMS, _HOOK = "git_evolve.evals.runners.shims", "sitecustomize.py"
_GIT_STEP = re.compile(
    r"(git (?:-c [\w.=-]+ )*(?:submodule (?:update|init|sync)|lfs)\b[\w =./,-]*)(?:&&\s*|;\s*|\n|$)"
)
_UV_FILES = {"pyproject.toml", "uv.lock"}


@dataclass
class LocalBackend:
    """Runs a runner, a grader or a proposer on this machine."""

    project: Project
    workspace: Workspace
    settings: Sandbox | None = None
    """Those of the built-in sandbox. Without them, programs have the bot's own permissions."""
    warn: Callable[[str], None] | None = None
    """It is told of the denials that a runner's Python catches and passes over."""

    def __post_init__(self) -> None:
        self._sandboxes: dict[str, BuiltInSandbox] = {}  # by role
        if self.settings:
            require_support()

    @asynccontextmanager
    async def open(
        self, role: str, program: Program, command: Command, commit: str, branch: str | None = None
    ) -> AsyncIterator[Launch]:
        project = self.project
        with self.workspace.worktree(commit, branch) as checkout, ExitStack() as stack:
            copy_in(project.repo.root, program.copied, checkout)
            env = Layout.of(project).environment(checkout, program.env)
            launch = unconfined = OnHost(role, command, checkout / project.folder, env)
            git_steps, setup = list[str](), program.setup
            if self.settings:
                launch = stack.enter_context(self._confined(launch, program, checkout))
                git_steps, setup = self._split_setup(setup)
            confinement = launch.confinement
            can_use_git = not confinement or confinement.can_read(project.repo.local)
            reads = ReadWatch.start(checkout, project.files_at(commit), can_use_git=can_use_git)
            for step in git_steps:
                await set_up(replace(unconfined, command=step), program.timeout_seconds)
            # Only now, since `git lfs pull` writes again any file that is missing.
            remove_files(checkout, hidden := confinement.rules.hidden if confinement else ())
            if setup:
                await set_up(launch.for_setup(setup, self._packages), program.timeout_seconds)
            if reads:
                reads.restart(hidden)
                if program.setup:
                    # An installer searches every folder, and reads the README for its metadata.
                    reads.restart([*reads.folders, *filter(is_project_note, reads.files)])
            yield replace(launch, reads=reads)

    @contextmanager
    def proposer(
        self, command: Command, env: Collection[str], draft: Path, evidence: Path
    ) -> Iterator[Launch]:
        project = self.project
        trusted = self.workspace.copy_of(project.commit, proposer_files(project))
        variables = {"PYTHONPATH": str(trusted / project.folder)} | child_environment(env)
        command = resolved(command, project, trusted)
        launch = OnHost("proposer", command, draft / project.folder, variables)
        if not self.settings:
            yield launch
            return
        if launch.role not in self._sandboxes:
            rules = proposer_rules(project, self.settings, command)
            self._sandboxes[launch.role] = BuiltInSandbox(rules, env, self.workspace.root)
        with self.workspace.folder() as scratch:
            confinement = self._sandboxes[launch.role].confine(scratch, draft, (trusted, evidence))
            yield replace(launch, confinement=confinement)

    def evidence_path(self, evidence: Path) -> str:
        return str(evidence)

    @contextmanager
    def _confined(self, launch: OnHost, runner: Program, checkout: Path) -> Iterator[OnHost]:
        assert self.settings and isinstance(runner, Runner)
        if launch.role not in self._sandboxes:
            rules = runner_rules(self.project, self.settings, runner, launch.command)
            self._sandboxes[launch.role] = BuiltInSandbox(rules, runner.env, self.workspace.root)
        sandbox = self._sandboxes[launch.role]
        env = self._uv_variables(runner, checkout) | dict(launch.env)
        if "PYTHONPATH" not in sandbox.given:
            env = with_python_path(env, last=self._editable_in(checkout, sandbox))
        with self.workspace.folder() as scratch, ExitStack() as stack:
            confinement = sandbox.confine(scratch, checkout)
            if self.warn:
                (scratch / _HOOK).write_text(resources.files(_SHIMS).joinpath(_HOOK).read_text())
                env = with_python_path(env, first=[str(scratch)])
                stack.callback(_report_denials, confinement, self.warn)
            yield replace(launch, env=env, confinement=confinement)

    def _split_setup(self, setup: Command | None) -> tuple[list[str], Command | None]:
        """Its opening steps that fetch submodules or large files, and the rest.

        Those need the git folder. They can do without the sandbox, since no edited code has run.
        """
        rest = as_shell(setup) if setup else ""
        steps = []
        while (step := _GIT_STEP.match(rest)) and ".gitmodules" not in self.project.harness:
            steps.append(step[1])
            rest = rest[step.end() :]
        return (steps, rest) if steps else ([], setup)

    @cached_property
    def _packages(self) -> Path:
        return self.workspace.new_folder()

    def _editable_in(self, checkout: Path, sandbox: BuiltInSandbox) -> list[str]:
        """What is installed from the user's checkout as editable is imported from this one."""
        root = self.project.repo.root.resolve()
        sources = (path.resolve() for path in sandbox.editable)
        return [str(checkout / p.relative_to(root)) for p in sources if p.is_relative_to(root)]

    def _uv_variables(self, runner: Runner, checkout: Path) -> dict[str, str]:
        """`uv run` cannot share its cache with edited code, so it takes the user's environment."""
        folder, harness = self.project.folder, self.project.harness
        environment = self.project.repo.root / folder / ".venv"
        edits_packages = any(f"{folder}/{name}".lstrip("/") in harness for name in _UV_FILES)
        has_its_own = runner.setup or (checkout / folder / ".venv").exists()
        if has_its_own or edits_packages or not (environment / "pyvenv.cfg").exists():
            return {}
        return {"UV_PROJECT_ENVIRONMENT": str(environment), "UV_NO_SYNC": "1"}


def _report_denials(confinement: Confinement, warn: Callable[[str], None]) -> None:
    if (log := confinement.scratch / "denials.log").is_file():
        for denial in confinement.explain_denials(log.read_text(errors="replace")):
            warn(f"The runner was refused a file. {denial}")
