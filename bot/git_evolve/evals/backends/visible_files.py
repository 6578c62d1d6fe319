"""Which committed files a runner or a proposer gets, so that edited code finds no answers."""

import os
import posixpath
import shutil
from collections.abc import Iterable, Iterator, Set
from contextlib import contextmanager
from pathlib import Path

from git_evolve.config.fields import Command
from git_evolve.config.location import rooted
from git_evolve.config.paths import CODE, PathSet, as_shell, named_paths, resolve_against, script_of
from git_evolve.config.programs import Runner
from git_evolve.config.schema import Sandbox
from git_evolve.evals.backends.environment import Deployment, copy_in
from git_evolve.project import tool_files
from git_evolve.project.base import Project
from git_evolve.project.python_source import imported_files
from git_evolve.store.git.workspace import Workspace


def hidden_files(project: Project, settings: Sandbox, runner: Runner) -> set[str]:
    """Returns what the built-in sandbox leaves out: the answers, unless the runner loads them."""
    files, folder = project.files, project.folder
    if answers := _answer_files(project, settings, runner.depends):
        answers -= tool_files.suite_files(runner, files, project.read, folder)
        source = _runner_source(project, runner, but=answers)
        answers = {path for path in answers if _name_in_code(path).encode() not in source}
    return answers | set(filter(PathSet(settings.hide).__contains__, files))


def container_files(project: Project, settings: Sandbox, commit: str) -> set[str]:
    """Returns all files but the grader's, and but the tasks if they arrive on standard input."""
    config = project.config
    tasks = [] if config.runner.holds_tasks else config.tasks.paths
    hidden = PathSet([project.repo.config_file.path, *tasks, *settings.hide])
    copies = _task_files_and_copies(project, commit) if tasks else set()
    shown = {path for path in project.repo.objects.files(commit) if path not in hidden}
    return shown - copies - _grader_files(project)


def proposer_files(project: Project, settings: Sandbox | None) -> set[str]:
    """Returns the base's files that lie beside a proposer's script, which hold no tasks.

    A tool may keep its tasks anywhere, so there the proposer gets only what its command names.
    The same goes for a coding agent's tasks, whose solutions are in today's code.
    """
    files, proposer = set(project.files) - project.task_files, project.config.proposer
    named = named_paths((proposer and proposer.command) or [], files, project.folder)
    if project.config.runner.holds_tasks or project.config.runner.agent:
        files = set(filter(PathSet(named).__contains__, files))
    if settings is None:
        return files
    withheld = _answer_files(project, settings, files.intersection(named))
    hidden = PathSet(settings.hide)
    return {path for path in files - withheld if path not in hidden}


def with_trusted_paths(command: Command, project: Project, trusted: Path) -> Command:
    """Rewrites a command so that each file it names outside the harness is taken from `trusted`."""

    def is_trusted(path: str) -> bool:
        return path in project.files and path not in project.harness

    return resolve_against(command, project.folder, trusted, is_trusted)


@contextmanager
def exported(
    project: Project, workspace: Workspace, paths: Set[str], deployment: Deployment | None = None
) -> Iterator[Path]:
    """Yields a folder with these files of the base, or of a deployment with its `copy`."""
    commit = deployment.commit if deployment else project.commit
    with workspace.folder() as private:
        workspace.export(commit, paths, folder := private / "files")
        if deployment:
            copy_in(project.repo.root, deployment.program.copied, folder, deployment.gateway)
        # A folder under `copy` may hold committed files that were left out on purpose.
        remove_files(folder, project.repo.objects.files(commit).keys() - paths)
        yield folder


def remove_files(checkout: Path, paths: Iterable[str]) -> None:
    """Removes these paths from the checkout, and follows no link that leads out of it."""
    root = checkout.resolve()
    for path in (root / name for name in paths if os.path.lexists(root / name)):
        if not path.parent.resolve().is_relative_to(root):
            continue
        if path.is_dir() and not path.is_symlink():  # a submodule
            shutil.rmtree(path)
        else:
            path.unlink()


def _answer_files(project: Project, settings: Sandbox, needed: Iterable[str]) -> set[str]:
    """The task files, their copies and the grader's files, unless `needed` or `read` has them."""
    allowed = PathSet([*needed, *(rooted(project.folder, path) for path in settings.read)])
    answers = _task_files_and_copies(project, project.commit) | _grader_files(project)
    return {path for path in answers if path not in project.harness and path not in allowed}


def _task_files_and_copies(project: Project, commit: str) -> set[str]:
    """The files of `commit` that have the content of one of the base's task files."""
    tasks = PathSet(project.config.tasks.paths)
    contents = {e.id for path, e in project.files.items() if path in tasks and project.read(path)}
    return {path for path, e in project.repo.objects.files(commit).items() if e.id in contents}


def _grader_files(project: Project) -> set[str]:
    """Returns the files that a grading command needs and the runner does not."""
    runner, grader = project.config.runner, project.config.grader
    if grader is None or grader.command is None:
        return set()
    files, folder = project.files, project.folder
    shared = {*named_paths(tool_files.what_runs(runner), files, folder), *runner.depends}
    own = PathSet({*named_paths(grader.command, files, folder), *grader.depends} - shared)
    found = {p for p in files if p in own and p not in shared and p not in project.harness}
    script = script_of(grader.command, files, folder)
    return found | ({script} - shared if script else set())


def _runner_source(project: Project, runner: Runner, but: set[str]) -> bytes:
    """Returns the runner's command and scripts, but not the harness, which a candidate can edit."""
    files, folder, command = project.files, project.folder, tool_files.what_runs(runner)
    own = {*named_paths(command, files, folder), *runner.depends}
    own |= tool_files.other_inputs(runner, files, project.read, folder)
    scripts = [path for path in own - but if path in files and path not in project.harness]
    python = [path for path in scripts if path.endswith(".py")]
    sources = {*scripts, *imported_files(python, files, project.read, folder)}
    trusted = (project.read(path) or b"" for path in sources if path not in project.harness)
    return b"\n".join([as_shell(command).encode(), *trusted])


def _name_in_code(path: str) -> str:
    """Returns the text by which code would name a file: its base name, or a module's import."""
    name = posixpath.basename(path)
    return f"import {posixpath.splitext(name)[0]}" if name.endswith(CODE) else name
