"""Which of the repository's files a container gets."""

from git_evolve.config.paths import PathSet, named_paths, script_of
from git_evolve.config.safety import Sandbox
from git_evolve.config.schema import FILE_NAME
from git_evolve.store.objects import Entry
from git_evolve.store.project import Project


def visible_files(project: Project, settings: Sandbox, commit: str) -> dict[str, Entry]:
    """All but the tasks, which arrive on standard input, and what only the grader needs."""
    config = project.config
    hidden = PathSet([FILE_NAME, *config.tasks.paths, *settings.hide])
    copies = {project.files[path].id for path in config.tasks.paths if path in project.files}
    of_grader = _grader_files(project)
    return {
        path: entry
        for path, entry in project.repo.objects.files(commit).items()
        if path not in hidden and path not in of_grader and entry.id not in copies
    }


def _grader_files(project: Project) -> set[str]:
    runner, grader = project.config.runner, project.config.grader
    if grader is None:
        return set()
    shared = {*named_paths(runner.command, project.files), *runner.depends}
    own = PathSet({*named_paths(grader.command, project.files), *grader.depends} - shared)
    files = {p for p in project.files if p in own and p not in shared and p not in project.harness}
    script = script_of(grader.command, project.files)
    return files | ({script} - shared if script else set())
