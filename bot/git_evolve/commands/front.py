"""What `front` does besides reading: it gives a harness a branch, and says what in it to read."""

from collections.abc import Collection

from git_evolve.commands.common.loading import load_project
from git_evolve.engine.holds import removed_text, sensitive
from git_evolve.errors import ConfigError
from git_evolve.progress import Progress
from git_evolve.project.base import Project
from git_evolve.project.merged_commits import users_branch
from git_evolve.store.git import refs
from git_evolve.store.git.repository import Repository
from git_evolve.store.state.run_log import RunLog
from git_evolve.store.state.run_state import RunState


def read_run(repo: Repository, name: str, progress: Progress) -> tuple[Project, RunState]:
    """Raises for what would leave the front empty with no cause given, such as a broken config."""
    log = RunLog(repo, name)
    log.require_commits()
    project = load_project(repo, repo.resolve(users_branch(repo, log.state)), progress)
    if log.state.start:
        _ = project.suite  # a tool that holds its own tasks may have to list them
    return project, log.state


def make_branch(repo: Repository, state: RunState, commit: str) -> str:
    """Returns its name. It never moves a branch that is there already."""
    branch = f"front/{state.name}/{commit[:7]}"
    ref = f"refs/heads/{branch}"
    if repo.objects.ref(ref) != commit and not refs.swap(repo, ref, commit, None):
        raise ConfigError(f"The branch {branch} has other commits now. Rename it, and ask again.")
    return branch


def to_read(project: Project, state: RunState, numbers: Collection[int]) -> list[str]:
    """What would have held these candidates for approval, had the run proved them."""
    line, reasons = state.line(state.incumbent), []
    for c in (state.slots[number] for number in sorted(numbers) if state.slots[number] not in line):
        found = sensitive(project, c.parent, str(c.commit), c.edits)
        found += () if c.origin else removed_text(project, state, c)
        reasons += [f"Candidate {c.number}: {reason}" for reason in found]
    return reasons
