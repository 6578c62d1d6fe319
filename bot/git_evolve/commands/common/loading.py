"""Loading the project and its policy for a command, and refusing settings that do not fit."""

from collections.abc import Callable

from git_evolve.config.policy import Policy, merge_layers
from git_evolve.config.unused import check_policy, unused_in_config
from git_evolve.evals.listing import open_project
from git_evolve.progress import Progress
from git_evolve.project.base import Project
from git_evolve.store.git.repository import Repository


def load_project(
    repo: Repository, commit: str, progress: Progress | None = None, *, fresh: bool = False
) -> Project:
    project = open_project(repo, commit, progress, fresh=fresh)
    check_policy(project.policy, project.policy_layers(None))
    return project


def choose_policy(project: Project, name: str | None, warn: Callable[[str], None]) -> Policy:
    """The policy that `--policy` names, or else the config's. Warns of unused settings."""
    layers = project.policy_layers(name)
    policy = merge_layers(layers).paying_in(project.config.cost, project.config.point_worth)
    check_policy(policy, layers)
    for warning in unused_in_config(project.config, project.document):
        warn(warning)
    return policy
