"""The critic as a git hook, for people's own commits. It calls no model, and no other hook."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from git_evolve.commands.common.loading import load_project
from git_evolve.config.location import ConfigFile
from git_evolve.critic.rule_review import RuleReview
from git_evolve.errors import ConfigError, GitError
from git_evolve.store.git.refs import BOT_BRANCHES
from git_evolve.store.git.repository import Repository
from git_evolve.store.git.workspace import open_workspace
from git_evolve.store.journal import waivers
from git_evolve.store.journal.waivers import Screening


@dataclass(frozen=True)
class Scope:
    """Which configs a hook screens for: the one that `--config` names, or else all."""

    only: ConfigFile | None
    warn: Callable[[str], None]


def screen_staged(repo: Repository, scope: Scope, index: Path | None) -> Screening:
    """`index` is the one that git is about to commit, which `commit -a` keeps apart."""
    if not repo.objects.has_commits:
        return Screening()
    with open_workspace(repo) as workspace:
        return _screen(repo, scope, repo.resolve("HEAD"), workspace.staged_tree(index))


def screen_push(
    repo: Repository, scope: Scope, remote: str, ref: str, new: str, old: str | None
) -> Screening:
    """All that the branch adds to the remote's default branch or, failing that, to the remote.

    The bot's own branches have been screened, and are pushed even if they failed.
    """
    branch = ref.removeprefix("refs/heads/")
    if branch == ref or branch.startswith(BOT_BRANCHES):
        return Screening()
    commit = repo.resolve(new)
    default = repo.objects.ref(f"refs/remotes/{remote}/HEAD")
    known = old if old and repo.objects.exists(old) else None
    if (trusted := default or known or _pushed_ancestor(repo, commit)) is None:
        return Screening()
    try:
        fork = repo.merge_base(trusted, commit)
    except GitError:
        if repo.is_shallow():
            raise
        return Screening()  # a branch of its own, such as one of web pages
    return _screen(repo, scope, fork, commit)


def _pushed_ancestor(repo: Repository, commit: str) -> str | None:
    listed = repo.git("rev-list", "--boundary", "--topo-order", commit, "--not", "--remotes")
    return next((line[1:] for line in listed.splitlines() if line.startswith("-")), None)


def _screen(repo: Repository, scope: Scope, base: str, tree: str) -> Screening:
    """Only harnesses are read: people change other files all day."""
    screening, changed = Screening(), repo.objects.differences(base, tree)
    for file in [scope.only] if scope.only else repo.configs_at(base):
        if not repo.objects.entry(base, file.path):
            continue
        try:
            project = load_project(repo.for_config(file), base)
        except ConfigError as error:
            if file.is_root or scope.only:
                raise
            # It may be a sample or a template, and must not stop work on the other agents.
            if any(path.startswith(f"{file.folder}/") for path in changed):
                scope.warn(f"Changes in {file.folder}/ were not checked. {error}")
            continue
        if any(path in project.harness for path in changed):
            changes = repo.objects.changes(base, project.with_harness_of(base, tree))
            found = RuleReview(project).check_content(base, changes)
            screening.add(
                [f for f in found if f not in screening.findings], waivers.read_waivers(repo)
            )
    waivers.remember(repo, screening.findings)
    return screening
