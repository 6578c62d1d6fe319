"""From the config and the project to the rules of the built-in sandbox."""

import os
from collections.abc import Collection, Iterable

from git_evolve.config.fields import Command
from git_evolve.config.location import rooted
from git_evolve.config.paths import named_paths, words_of
from git_evolve.config.programs import Runner
from git_evolve.config.schema import Sandbox
from git_evolve.evals.backends.confined.confinement import Rules
from git_evolve.evals.backends.confined.installed import LOCAL_ENVIRONMENTS, programs_named_in
from git_evolve.evals.backends.confined.kernel import SWITCH, is_switched_off
from git_evolve.evals.backends.visible_files import hidden_files
from git_evolve.project.base import Project


def built_in(settings: Sandbox | None) -> Sandbox | None:
    """The settings of the built-in sandbox. None if Docker is to be used, or no sandbox at all."""
    settings = settings or Sandbox()
    return None if is_switched_off() or settings.is_off or settings.is_docker else settings


def runner_rules(project: Project, settings: Sandbox, runner: Runner, command: Command) -> Rules:
    hidden = hidden_files(project, settings, runner)
    return _rules(project, settings, [command, runner.command, runner.setup], hidden)


def proposer_rules(project: Project, settings: Sandbox, command: Command) -> Rules:
    proposer = project.config.proposer
    return _rules(project, settings, [command, proposer.command if proposer else None])


def _rules(
    project: Project,
    settings: Sandbox,
    commands: Iterable[Command | None],
    hidden: Collection[str] = (),
) -> Rules:
    root, start = project.repo.root, project.repo.root / project.folder

    def on_disk(configured: list[str], variable: str) -> tuple[str, ...]:
        """A committed file is read from the program's own checkout."""
        paths = [*configured, *filter(None, os.environ.get(variable, "").split(os.pathsep))]
        own = (p for p in paths if rooted(project.folder, p) not in project.files)
        return tuple(p if p.startswith("~") else os.path.normpath(start / p) for p in own)

    given = [command for command in commands if command]
    named = [word for command in given for word in words_of(command)]
    for path in (
        p for command in given for p in named_paths(command, project.files, project.folder)
    ):
        if path in project.files and path not in project.harness:
            named += programs_named_in((project.read(path) or b"").decode(errors="replace"))
    packages = [folder / name for folder in (start, root) for name in LOCAL_ENVIRONMENTS]
    proposer = project.config.proposer
    return Rules(
        read=on_disk(settings.read, f"{SWITCH}_READ"),
        write=on_disk(settings.write, f"{SWITCH}_WRITE"),
        programs=(*named, *(str(folder / "bin/python") for folder in packages)),
        packages=tuple(map(str, packages)),
        private=(str(root), str(project.repo.local.parent)),
        git_folder=os.path.relpath(project.repo.local.parent, start),
        folder=project.folder,
        hidden=tuple(sorted(hidden)),
        key="proposer.sandbox" if proposer and settings is proposer.sandbox else "sandbox",
    )
