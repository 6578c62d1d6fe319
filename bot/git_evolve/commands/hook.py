"""The critic as a git hook, for people's own commits. It calls no model, and no other hook."""

from pathlib import Path

from git_evolve.commands.common.loading import load_project
from git_evolve.config.schema import FILE_NAME
from git_evolve.errors import GitError
from git_evolve.roles.rule_review import RuleReview
from git_evolve.store.git.refs import BOT_BRANCHES
from git_evolve.store.git.repository import Repository
from git_evolve.store.git.workspace import open_workspace
from git_evolve.store.journal import waivers
from git_evolve.store.journal.waivers import Screening


def screen_staged(repo: Repository, index: Path | None) -> Screening:
    """`index` is the one that git is about to commit, which `commit -a` keeps apart."""
    if not repo.objects.has_commits:
        return Screening()
    with open_workspace(repo) as workspace:
        return _screen(repo, repo.resolve("HEAD"), workspace.staged_tree(index))


def screen_push(repo: Repository, remote: str, ref: str, new: str, old: str | None) -> Screening:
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
    return _screen(repo, fork, commit)


def _pushed_ancestor(repo: Repository, commit: str) -> str | None:
    listed = repo.git("rev-list", "--boundary", "--topo-order", commit, "--not", "--remotes")
    return next((line[1:] for line in listed.splitlines() if line.startswith("-")), None)


def _screen(repo: Repository, base: str, tree: str) -> Screening:
    """Only the harness is read: people change other files all day."""
    screening = Screening()
    if repo.objects.entry(base, FILE_NAME):
        project = load_project(repo, base)
        changes = [c for c in repo.objects.changes(base, tree) if c.path in project.harness]
        screening.add(RuleReview(project).check_content(base, changes), waivers.read_waivers(repo))
        waivers.remember(repo, screening.findings)
    return screening
