"""The git hooks: the critic for people's own commits, and a guard on pushes of `evolve/<run>`."""

from collections.abc import Callable
from pathlib import Path

from git_evolve.commands.common.loading import load_project
from git_evolve.config.location import ConfigFile
from git_evolve.critic.rule_review import RuleReview
from git_evolve.errors import ConfigError, GitError
from git_evolve.store.git.refs import BOT_BRANCHES, EVOLUTION
from git_evolve.store.git.repository import Repository
from git_evolve.store.git.workspace import open_workspace
from git_evolve.store.journal import waivers
from git_evolve.store.journal.waivers import Screening
from git_evolve.store.state.run_log import RunLog, run_names

Span = tuple[str, str]
"""A trusted commit, and the tree whose changes to it are screened."""


def staged(repo: Repository, index: Path | None) -> Span | None:
    """The `index` that git is about to commit, which `commit -a` keeps apart."""
    if (head := repo.objects.head) is None:
        return None
    with open_workspace(repo) as workspace:
        return head, workspace.staged_tree(index)


def pushed(repo: Repository, remote: str, ref: str, new: str, old: str | None) -> Span | None:
    """What a branch adds to the remote's default branch or, failing that, to the remote.

    The bot's own branches have been screened, and are pushed even if they failed.
    """
    branch = ref.removeprefix("refs/heads/")
    if branch == ref or branch.startswith(BOT_BRANCHES):
        return None
    commit = repo.resolve(new)
    default = repo.objects.ref(f"refs/remotes/{remote}/HEAD")
    known = old if old and repo.objects.exists(old) else None
    if (trusted := default or known or _pushed_ancestor(repo, commit)) is None:
        return None
    try:
        return repo.merge_base(trusted, commit), commit
    except GitError:
        if repo.is_shallow():
            raise
        return None  # a branch of its own, such as one of web pages


def _pushed_ancestor(repo: Repository, commit: str) -> str | None:
    listed = repo.git("rev-list", "--boundary", "--topo-order", commit, "--not", "--remotes")
    return next((line[1:] for line in listed.splitlines() if line.startswith("-")), None)


def screen(
    repo: Repository, base: str, tree: str, only: ConfigFile | None, warn: Callable[[str], None]
) -> Screening:
    """Screens the changes to the harness of each config, or of `only`, and ignores other files."""
    screening, changed = Screening(), repo.objects.differences(base, tree)
    for file in [only] if only else repo.configs_at(base):
        if not repo.objects.entry(base, file.path):
            continue
        try:
            project = load_project(repo.for_config(file), base)
        except ConfigError as error:
            if file.is_root or only:
                raise
            # It may be a sample or a template, and must not stop work on the other agents.
            if any(path.startswith(f"{file.folder}/") for path in changed):
                warn(f"Changes in {file.folder}/ were not checked. {error}")
            continue
        if any(path in project.harness for path in changed):
            changes = repo.objects.changes(base, project.with_harness_of(base, tree))
            found = RuleReview(project).check_content(base, changes)
            screening.add(
                [f for f in found if f not in screening.findings], waivers.read_waivers(repo)
            )
    waivers.remember(repo, screening.findings)
    return screening


def refusal(repo: Repository, ref: str, new: str | None, old: str | None) -> str | None:
    """Returns why a push to an evolution branch is refused, or None. A missing commit is None."""
    branch = ref.removeprefix("refs/heads/")
    if not ref.startswith(f"refs/heads/{EVOLUTION}"):
        return None
    name = branch.removeprefix(EVOLUTION)
    if new is None:
        return f"This would delete {branch}, which only ever moves forward."
    if old and not repo.objects.exists(old):
        return f"The remote's {branch} has commits that this clone lacks. Fetch them first."
    state = RunLog(repo, name).state if name in run_names(repo, of_any_config=True) else None
    was_rebuilt = state is not None and old in state.abandoned
    if old and not was_rebuilt and not repo.is_ancestor(old, new):
        return f"This would rewind {branch}. To undo a promotion, use `git evolve revert`."
    if state is None:
        return (
            f"This clone has no journal of the run '{name}' to account for {branch}. Fetch it with "
            "`git evolve sync`, or use another branch name."
        )
    tips, commit = state.tips, new
    while commit not in tips:
        if not _is_merge_from_user(repo, commit):
            return (
                f"{commit[:7]} on {branch} is not a promotion, a revert, or a merge from a branch "
                "of yours. Commit on your own branch, and merge that with --no-ff."
            )
        commit = repo.objects.parents_of(commit)[0]
    return None


def _is_merge_from_user(repo: Repository, commit: str) -> bool:
    """Whether it merges a user's branch, and changes no file that only one side had changed."""
    _, *parents = repo.git("rev-list", "--parents", "-1", commit).split()
    if len(parents) != 2:
        return False
    holding = ("for-each-ref", "--format=%(refname)", "--contains", parents[1])
    branches = [ref.split("/") for ref in repo.git(*holding, "refs/heads", "refs/remotes").split()]
    names = (parts[2 if parts[1] == "heads" else 3] for parts in branches if len(parts) > 2)
    if all(f"{name}/" in BOT_BRANCHES for name in names):
        return False
    objects = repo.objects
    fork, merged = objects.files(repo.merge_base(*parents)), objects.files(commit)
    ours, theirs = map(objects.files, parents)
    for path in {*merged, *ours, *theirs}:
        changed = {side.get(path) for side in (ours, theirs)} - {fork.get(path)}
        if len(changed) < 2 and merged.get(path) != next(iter(changed), fork.get(path)):
            return False
    return True
