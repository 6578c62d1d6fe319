"""Running a program as a process on this machine, in the built-in sandbox or without one."""

import os
import re
import signal
import stat
import subprocess
import tempfile
import time
from collections.abc import AsyncIterator, Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from importlib import resources
from pathlib import Path
from typing import Self

import psutil

from git_evolve.config.fields import Command
from git_evolve.config.paths import as_shell, is_project_note
from git_evolve.config.programs import Program, Runner
from git_evolve.config.schema import Sandbox
from git_evolve.errors import OutageError, folder_deleted
from git_evolve.evals.backends.children import (
    LOG_BYTES,
    POLL_SECONDS,
    Child,
    InputWriter,
    Launch,
    cannot_start,
)
from git_evolve.evals.backends.confined.confinement import (
    BuiltInSandbox,
    Confinement,
    proposer_rules,
    runner_rules,
)
from git_evolve.evals.backends.confined.kernel import require_support
from git_evolve.evals.backends.environment import (
    Deployment,
    Layout,
    child_environment,
    copy_in,
    set_up,
    with_python_path,
)
from git_evolve.evals.backends.reads import ReadWatch
from git_evolve.evals.backends.visible_files import proposer_files, remove_files, with_trusted_paths
from git_evolve.project.base import Project
from git_evolve.store.git.workspace import Workspace

_SHIMS, _HOOK = "git_evolve.evals.runners.shims", "sitecustomize.py"
_GIT_STEP = re.compile(
    r"(git (?:-c [\w.=-]+ )*(?:submodule (?:update|init|sync)|lfs)\b[\w =./,-]*)(?:&&\s*|;\s*|\n|$)"
)
_UV_FILES = {"pyproject.toml", "uv.lock"}


@dataclass(frozen=True)
class OnHost:
    """Starts a command as a process on this machine."""

    role: str
    command: str | list[str]
    folder: Path
    env: Mapping[str, str]
    reads: ReadWatch | None = None
    confinement: Confinement | None = None
    """Without a confinement, the process has the bot's own permissions."""

    def for_setup(self, setup: str | list[str], package_cache: Path) -> Self:
        """Returns a launch that starts `setup` in place of the command."""
        confinement = self.confinement and self.confinement.with_package_cache(package_cache)
        return replace(self, command=setup, confinement=confinement)

    def start(
        self, stdin: bytes, *, keep_open: bool = False, env: Mapping[str, str] | None = None
    ) -> Child:
        return _Process(replace(self, env={**self.env, **(env or {})}), stdin, keep_open)


class _Process(Child):
    def __init__(self, launch: OnHost, stdin: bytes, keep_open: bool) -> None:
        self._folder = launch.folder
        self._confinement = confinement = launch.confinement
        env, scratch, restrict = launch.env, None, None
        if confinement:
            own = {n: v for n, v in confinement.variables.items() if n not in confinement.given}
            env = {**env, **own}
            restrict = confinement.restrict
            # In a folder of its own, or it could not open /dev/stdin and /dev/stderr.
            scratch = confinement.scratch if confinement.scratch.is_dir() else None
        self._errors = tempfile.TemporaryFile(dir=scratch)  # noqa: SIM115  (closed by `end`)
        self._logged = 0
        self._descendants: set[psutil.Process] = set()
        self._looked_at = time.monotonic()
        # Input comes from a file, so a child that writes before it reads cannot block us.
        with tempfile.TemporaryFile(dir=scratch) as source:
            source.write(stdin)
            source.seek(0)
            try:
                self._process = subprocess.Popen(
                    launch.command,
                    shell=isinstance(launch.command, str),
                    cwd=launch.folder,
                    env=env,
                    stdin=subprocess.PIPE if keep_open else source,
                    stdout=subprocess.PIPE,
                    stderr=self._errors,
                    start_new_session=True,
                    preexec_fn=restrict,
                )
            except OSError as error:
                self._errors.close()
                if not launch.folder.is_dir():
                    raise folder_deleted(launch.folder) from None
                cause = f"{error.filename}: {error.strerror}"
                raise cannot_start(launch.role, cause, self.where, self.denials(cause)) from None
            except subprocess.SubprocessError:
                self._errors.close()
                raise OutageError(
                    f"The {launch.role} could not be confined, so it was not started. Check that "
                    "the paths under `sandbox` can be opened."
                ) from None
        assert self._process.stdout is not None
        self._output, pipe = self._process.stdout, self._process.stdin
        writer = InputWriter(pipe.fileno(), pipe.close) if pipe else None
        super().__init__(launch.role, self._output.fileno(), writer)
        self.send(stdin)

    @property
    def status(self) -> int | None:
        return self._process.poll()

    def poll(self) -> bool:
        if time.monotonic() - self._looked_at > 1:
            self._look_for_descendants()
        logged = os.fstat(self._errors.fileno()).st_size
        self.written, self._logged = self.written + logged - self._logged, logged
        was_open, has_line = not self.output_closed, super().poll()
        if was_open and self.output_closed:
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(POLL_SECONDS)
        return has_line

    def denials(self, said: str) -> list[str]:
        return self._confinement.explain_denials(said) if self._confinement else []

    def _read(self) -> bytes:
        """Discards output once the checkout has been deleted, since it ran without the harness."""
        chunk = super()._read()
        return chunk if not chunk or self._folder.is_dir() else b""

    def stop(self) -> bytes:
        self._look_for_descendants()
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        self._drain()
        holders = [] if self.output_closed else _pipe_writers(self.fileno())
        for process in [*self._descendants, *holders]:
            with suppress(psutil.Error):
                process.kill()
        self._output.close()
        if self._writer:
            self._writer.close()
        if not self._folder.is_dir():
            self.fault = folder_deleted(self._folder)
        with self._errors:
            self._errors.seek(max(self._errors.seek(0, os.SEEK_END) - LOG_BYTES, 0))
            return self._errors.read()

    def _look_for_descendants(self) -> None:
        """Notes its descendants. Those that leave its group can be found only while it lives."""
        self._looked_at = time.monotonic()
        if self.status is None:
            with suppress(psutil.Error):
                self._descendants.update(psutil.Process(self._process.pid).children(recursive=True))


def _pipe_writers(descriptor: int) -> list[psutil.Process]:
    """Finds the orphans that inherited the writing end of our pipe. It works only on Linux."""
    pipe = f"pipe:[{os.fstat(descriptor).st_ino}]"
    writers = []
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, psutil.Error):
            for link in (folder / "fd").iterdir():
                if str(link.readlink()) == pipe and link.lstat().st_mode & stat.S_IWUSR:
                    writers.append(psutil.Process(int(folder.name)))
    return writers


@dataclass
class LocalBackend:
    """Runs a runner, a grader or a proposer on this machine."""

    project: Project
    workspace: Workspace
    settings: Sandbox | None = None
    """The built-in sandbox's settings. Without them, programs have the bot's own permissions."""
    warn: Callable[[str], None] | None = None
    """Is called with each refusal by the sandbox that a Python runner catches and ignores."""

    evidence_mount = None

    def __post_init__(self) -> None:
        self._sandboxes: dict[str, BuiltInSandbox] = {}  # by role
        if self.settings:
            require_support()

    @property
    def is_confining(self) -> bool:
        return self.settings is not None

    @asynccontextmanager
    async def open(self, deployment: Deployment) -> AsyncIterator[Launch]:
        project, program, commit = self.project, deployment.program, deployment.commit
        with self.workspace.worktree(commit, deployment.branch) as checkout, ExitStack() as stack:
            copy_in(project.repo.root, program.copied, checkout, deployment.gateway)
            env = Layout.of(project).environment(checkout, program.env)
            unconfined = OnHost(deployment.role, deployment.command, checkout / project.folder, env)
            launch, git_steps, setup = unconfined, list[str](), program.setup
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
        trusted = self.workspace.copy_of(project.commit, proposer_files(project, self.settings))
        variables = {"PYTHONPATH": str(trusted / project.folder)} | child_environment(env)
        command = with_trusted_paths(command, project, trusted)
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
        """Splits `setup` into its opening steps that fetch submodules or large files, and the rest.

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
        """Maps editable installs from the user's checkout to the same folders in this one."""
        root = self.project.repo.root.resolve()
        sources = (path.resolve() for path in sandbox.editable)
        return [str(checkout / p.relative_to(root)) for p in sources if p.is_relative_to(root)]

    def _uv_variables(self, runner: Runner, checkout: Path) -> dict[str, str]:
        """Points `uv run` at the user's environment, since edited code may not share uv's cache."""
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
