"""Loading the project and its policy for a command, and refusing parts that do not fit."""

from collections.abc import Callable, Sequence

from git_evolve.config.policy import Layer, Policy, merge_layers
from git_evolve.config.unused import unused_in_config, unused_in_policy
from git_evolve.evals.listing import open_project
from git_evolve.progress import Progress
from git_evolve.project.base import Project
from git_evolve.search import catalogue
from git_evolve.store.git.repository import Repository


def load_project(
    repo: Repository, commit: str, progress: Progress | None = None, *, fresh: bool = False
) -> Project:
    project = open_project(repo, commit, progress, fresh=fresh)
    _check_parts(project.policy, project.policy_layers(None))
    return project


def choose_policy(project: Project, name: str | None, warn: Callable[[str], None]) -> Policy:
    """The one that `--policy` names, or else the config's. Warns of settings without effect."""
    layers = project.policy_layers(name)
    policy = merge_layers(layers).paying_in(project.config.cost)
    read = _check_parts(policy, layers).reads(policy)
    for warning in (
        *unused_in_config(project.config, project.document),
        *unused_in_policy(policy, layers, read, project.config),
    ):
        warn(warning)
    return policy


def _check_parts(policy: Policy, layers: Sequence[Layer]) -> catalogue.Choice:
    try:
        return catalogue.choose(policy)
    except catalogue.MisfitError as misfit:
        # Of the keys that clash, the one that was written last is the likely mistake.
        places = ((layer.document, key.split(".")) for layer in layers for key in misfit.keys)
        document, key = next((p for p in places if p[0].has(p[1])), (layers[0].document, []))
        raise document.error(key, str(misfit)) from None
