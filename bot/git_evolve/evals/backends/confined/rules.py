"""From the config and the project to the rules of the built-in sandbox."""

import os
import posixpath
from collections.abc import Collection, Iterable

from git_evolve.config.fields import Command
from git_evolve.config.location import rooted
from git_evolve.config.paths import CODE, PathSet, as_shell, named_paths, words_of
from git_evolve.config.programs import Runner
from git_evolve.config.schema import Sandbox
from git_evolve.evals.backends.confined.cell import Rules
from git_evolve.evals.backends.confined.installed import LOCAL_ENVIRONMENTS, programs_named_in
from git_evolve.evals.backends.confined.kernel import SWITCH, is_switched_off
from git_evolve.evals.backends.docker.contents import grader_files
from git_evolve.project import tool_files
from git_evolve.project.base import Project
from git_evolve.project.python_source import imported_files


def built_in(settings: Sandbox | None) -> Sandbox | None:
    """The settings of the built-in sandbox. None if Docker is to be used, or no sandbox at all."""
    settings = settings or Sandbox()
    return None if is_switched_off() or settings.is_off or settings.is_docker else settings


def rules_for(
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
        hidden=tuple(
            posixpath.relpath(f"/{path}", f"/{project.folder}") for path in sorted(hidden)
        ),
        key="proposer.sandbox" if proposer and settings is proposer.sandbox else "sandbox",
    )


def answer_files(project: Project) -> set[str]:
    """The files that hold tasks, exact copies of them, and those that only the grader needs."""
    tasks = PathSet(project.config.tasks.paths)
    contents = {
        entry.id for path, entry in project.files.items() if path in tasks and project.read(path)
    }
    copies = {path for path, entry in project.files.items() if entry.id in contents}
    return {path for path in copies | grader_files(project) if path not in project.harness}


def hidden_files(project: Project, settings: Sandbox, runner: Runner) -> set[str]:
    """Those that are left out of a runner's checkout: the answers, unless it loads them itself."""
    files, folder = project.files, project.folder
    command = tool_files.what_runs(runner)
    allowed = PathSet([*runner.depends, *(rooted(folder, path) for path in settings.read)])
    answers = {path for path in answer_files(project) if path not in allowed}
    if answers:
        answers -= tool_files.suite_files(runner, files, project.read, folder)
        own = {*named_paths(command, files, folder), *runner.depends}
        own |= tool_files.other_inputs(runner, files, project.read, folder)
        scripts = [path for path in own - answers if path in files and path not in project.harness]
        # What the harness names counts for nothing, since that is what a candidate can edit.
        sources = imported_files(
            [p for p in scripts if p.endswith(".py")], files, project.read, folder
        )
        trusted = (path for path in {*scripts, *sources} if path not in project.harness)
        text = b"\n".join([as_shell(command).encode(), *(project.read(p) or b"" for p in trusted)])
        answers -= {path for path in answers if _name_in_code(path).encode() in text}
    return answers | set(filter(PathSet(settings.hide).__contains__, files))


def _name_in_code(path: str) -> str:
    """A path is often joined from its pieces, and a module is imported without its suffix."""
    name = posixpath.basename(path)
    return f"import {posixpath.splitext(name)[0]}" if name.endswith(CODE) else name
