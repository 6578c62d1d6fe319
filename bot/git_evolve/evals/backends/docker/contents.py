"""Which of the repository's files a container gets."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from git_evolve.config.paths import PathSet, named_paths, script_of
from git_evolve.config.schema import Sandbox
from git_evolve.project.base import Project
from git_evolve.project.tool_files import what_runs
from git_evolve.records import digest
from git_evolve.store.git.objects import Entry
from git_evolve.store.git.workspace import Workspace


def image_name(project: Project, settings: Sandbox) -> str:
    if settings.image:
        return settings.image
    files = visible_files(project, settings, project.commit)
    return f"git-evolve:{digest(settings.dockerfile, files)}"


@contextmanager
def build_context(project: Project, settings: Sandbox, workspace: Workspace) -> Iterator[Path]:
    """Without the hidden files, `COPY . .` cannot put an answer into the image."""
    paths = {*visible_files(project, settings, project.commit), str(settings.dockerfile)}
    with workspace.folder() as folder:
        workspace.export(project.commit, paths, folder)
        yield folder


def visible_files(project: Project, settings: Sandbox, commit: str) -> dict[str, Entry]:
    """All but the tasks, if they arrive on standard input, and what only the grader needs."""
    config = project.config
    tasks = [] if config.runner.holds_tasks else config.tasks.paths
    hidden = PathSet([project.repo.config_file.path, *tasks, *settings.hide])
    copies = {project.files[path].id for path in tasks if path in project.files}
    of_grader = grader_files(project)
    return {
        path: entry
        for path, entry in project.repo.objects.files(commit).items()
        if path not in hidden and path not in of_grader and entry.id not in copies
    }


def grader_files(project: Project) -> set[str]:
    """Those that a grading command needs, and the runner does not."""
    runner, grader = project.config.runner, project.config.grader
    if grader is None or grader.command is None:
        return set()
    shared = {*named_paths(what_runs(runner), project.files, project.folder), *runner.depends}
    own = PathSet(
        {*named_paths(grader.command, project.files, project.folder), *grader.depends} - shared
    )
    files = {p for p in project.files if p in own and p not in shared and p not in project.harness}
    script = script_of(grader.command, project.files, project.folder)
    return files | ({script} - shared if script else set())
