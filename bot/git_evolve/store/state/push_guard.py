"""Whether a push of `evolve/<run>` is one that the journal accounts for."""

from git_evolve.store.git.refs import BOT_BRANCHES, EVOLUTION
from git_evolve.store.git.repository import Repository
from git_evolve.store.state.run_log import RunLog, run_names

_PREFIX = f"refs/heads/{EVOLUTION}"


def refusal(repo: Repository, ref: str, new: str | None, old: str | None) -> str | None:
    """None stands for a ref that is absent, after the push or before it."""
    if not ref.startswith(_PREFIX):
        return None
    name = ref.removeprefix(_PREFIX)
    branch = EVOLUTION + name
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
    """It may settle conflicts, but change no file that only one side had changed."""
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
