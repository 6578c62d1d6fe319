"""Running in a worktree on this machine, in the built-in sandbox."""

import os
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from importlib import resources
from pathlib import Path

from git_evolve.config.fields import Command
from git_evolve.config.paths import as_shell
from git_evolve.config.programs import Program, Runner
from git_evolve.config.schema import Sandbox
from git_evolve.evals.backends.confined.cell import Warden
from git_evolve.evals.backends.confined.denials import explain_denials
from git_evolve.evals.backends.confined.kernel import require_support
from git_evolve.evals.backends.confined.rules import hidden_files, rules_for
from git_evolve.evals.backends.environment import child_environment
from git_evolve.evals.backends.local import LocalBackend
from git_evolve.evals.backends.process import OnHost
from git_evolve.project.base import Project
from git_evolve.store.git.workspace import Workspace

_SHIMS, _HOOK = "git_evolve.evals.runners.shims", "sitecustomize.py"
_FETCHES = re.compile(
    r"(git (?:-c [\w.=-]+ )*(?:submodule (?:update|init|sync)|lfs)\b[\w =./,-]*)(?:&&\s*|;\s*|\n|$)"
)
_OF_UV = {"pyproject.toml", "uv.lock"}


class ConfinedBackend(LocalBackend):
    """Runs a runner or a proposer on this machine, with access only to what it needs."""

    def __init__(
        self,
        settings: Sandbox,
        project: Project,
        workspace: Workspace,
        tick: Callable[[], None] = lambda: None,
        warn: Callable[[str], None] | None = None,
    ) -> None:
        """`warn` is told of the denials that a runner's Python catches and passes over."""
        require_support()
        super().__init__(project, workspace, tick)
        self._settings, self._warn = settings, warn
        self._prepared: tuple[set[str], Warden] | None = None

    @contextmanager
    def _runner_launches(
        self, bare: OnHost, program: Program, checkout: Path
    ) -> Iterator[tuple[OnHost, list[OnHost]]]:
        assert isinstance(program, Runner)
        hidden, warden = self._prepared = self._prepared or self._prepare(program, bare.command)
        for path in hidden:
            (checkout / path).unlink(missing_ok=True)
        env = self._uv_variables(program, checkout) | dict(bare.env)
        if not any(entry.startswith("PYTHONPATH=") for entry in program.env):
            env |= self._python_path(env, warden, checkout)
        with self.workspace.folder() as scratch:
            cell = warden.cell(scratch, checkout)
            if self._warn:
                (scratch / _HOOK).write_text(resources.files(_SHIMS).joinpath(_HOOK).read_text())
                env["PYTHONPATH"] = os.pathsep.join(
                    [str(scratch), *filter(None, [env.get("PYTHONPATH")])]
                )
            launch = replace(bare, env=env)
            installer = cell.with_package_cache(self._package_cache)
            of_git, rest = self._split_setup(program.setup)
            steps = [replace(bare, command=step) for step in of_git]
            steps += (
                [replace(launch.confined(installer, program.env), command=rest)] if rest else []
            )
            try:
                yield launch.confined(cell, program.env), steps
            finally:
                if self._warn and (log := scratch / "denials.log").is_file():
                    for denial in explain_denials(cell, log.read_text(errors="replace")):
                        self._warn(f"The runner was refused a file. {denial}")

    @contextmanager
    def _proposer_launch(
        self, bare: OnHost, env: Collection[str], draft: Path, shown: Collection[Path]
    ) -> Iterator[OnHost]:
        if self._prepared is None:
            proposer = self.project.config.proposer
            commands = [bare.command, proposer.command if proposer else None]
            rules = rules_for(self.project, self._settings, commands)
            self._prepared = set(), Warden(rules, child_environment(env), self.workspace.root)
        with self.workspace.folder() as scratch:
            yield bare.confined(self._prepared[1].cell(scratch, draft, shown), env)

    def _prepare(self, runner: Runner, command: Command) -> tuple[set[str], Warden]:
        hidden = hidden_files(self.project, self._settings, runner)
        rules = rules_for(
            self.project, self._settings, [command, runner.command, runner.setup], hidden
        )
        return hidden, Warden(rules, child_environment(runner.env), self.workspace.root)

    def _split_setup(self, setup: Command | None) -> tuple[list[str], Command | None]:
        """Its opening steps that fetch submodules or large files, and the rest.

        Those need the git folder. They can do without the sandbox, since no edited code has run.
        """
        rest = as_shell(setup) if setup else ""
        steps = []
        while (step := _FETCHES.match(rest)) and ".gitmodules" not in self.project.harness:
            steps.append(step[1])
            rest = rest[step.end() :]
        return (steps, rest) if steps else ([], setup)

    @cached_property
    def _package_cache(self) -> Path:
        return self.workspace.new_folder()

    def _python_path(self, env: dict[str, str], warden: Warden, checkout: Path) -> dict[str, str]:
        """What is installed from the user's checkout as editable is imported from this one."""
        root = self.project.repo.root.resolve()
        sources = (path.resolve() for path in warden.editable)
        own = [
            str(checkout / path.relative_to(root)) for path in sources if path.is_relative_to(root)
        ]
        folders = dict.fromkeys([*env.get("PYTHONPATH", "").split(os.pathsep), *own])
        return {"PYTHONPATH": os.pathsep.join(filter(None, folders))} if own else {}

    def _uv_variables(self, runner: Runner, checkout: Path) -> dict[str, str]:
        """`uv run` cannot share its cache with edited code, so it takes the user's environment."""
        project = self.project
        environment = project.repo.root / project.folder / ".venv"
        edits_packages = any(f"{project.folder}/{n}".lstrip("/") in project.harness for n in _OF_UV)
        has_its_own = runner.setup or (checkout / project.folder / ".venv").exists()
        if has_its_own or edits_packages or not (environment / "pyvenv.cfg").exists():
            return {}
        return {"UV_PROJECT_ENVIRONMENT": str(environment), "UV_NO_SYNC": "1"}
