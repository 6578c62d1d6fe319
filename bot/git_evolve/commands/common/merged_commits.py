"""How another commit stands to the evolution branch: what it lacks, has taken, or has removed."""

from collections.abc import Iterable, Sequence

from git_evolve.commands.common.dropped import has_change
from git_evolve.store.git.objects import Objects
from git_evolve.store.git.repository import Repository
from git_evolve.store.state.run_state import RunState

_COMMITS_SEARCHED = _PATHS_SEARCHED = 200
_TRAILER = "Evolve-Candidate:"


def removed_commits(repo: Repository, state: RunState, theirs: str) -> set[str]:
    """Those that the evolution branch got from the user's branch, and that `theirs` lacks."""
    only_ours = _only_ours(repo, state, [theirs])
    return set(only_ours).difference(
        only_ours and _only_ours(repo, state, [theirs, *state.followed])
    )


def unmerged_commits(repo: Repository, state: RunState, theirs: str) -> list[str]:
    """The edits in force, and reviewers' commits, that `theirs` may still lack. Oldest first."""
    listed = _only_ours(repo, state, [theirs, *state.followed, *state.taken], "--no-merges")
    others = set(state.slots.values()).difference(state.line(state.incumbent))
    done = state.settled.union(*(candidate.commits for candidate in others))
    return [commit for commit in listed if commit not in done]


def taken_commits(repo: Repository, commits: Sequence[str], ours: str, theirs: str) -> set[str]:
    """Those of `commits` that `theirs` took without their ids, by a squash or a cherry-pick.

    The user may have changed the same lines again since, so each commit on the way is looked at.
    """
    objects, span = repo.objects, (theirs, f"^{ours}")
    changed = sorted({p for c in commits for p in objects.differences(parent_of(objects, c), c)})
    if not changed:
        return set()
    paths = (f":(literal){path}" for path in changed[:_PATHS_SEARCHED])
    versions = repo.git("rev-list", "--first-parent", f"-n{_COMMITS_SEARCHED}", *span, "--", *paths)
    taken = set[str]().union(*(contained(objects, commits, c) for c in versions.split()))
    if taken and (fork := repo.git("merge-base", ours, theirs, also_fine=1)):
        taken -= contained(objects, commits, fork)  # such as an edit together with its undo
    quoting = _words(repo.git("rev-list", "--format=%B", f"--grep={_TRAILER}", *span))
    messages = {commit: _words(objects.message_of(commit)) for commit in commits}
    return taken | {c for c, said in messages.items() if _TRAILER in said and said in quoting}


def contained(objects: Objects, commits: Sequence[str], tree: str) -> set[str]:
    """Those whose changes `tree` has. Each is undone in turn, since it may hide an earlier one."""
    found = set()
    for commit in reversed(commits):
        parent = parent_of(objects, commit)
        if has_change(objects, parent, commit, tree):
            found.add(commit)
            tree = objects.carry(commit, parent, tree) or tree
    return found


def parent_of(objects: Objects, commit: str) -> str:
    """The empty tree, for a commit that has none."""
    return next(iter(objects.parents_of(commit)), None) or objects.edit_tree(None, {})


def _only_ours(repo: Repository, state: RunState, others: Iterable[str], *flags: str) -> list[str]:
    revisions = [state.incumbent, *(f"^{c}" for c in others if repo.objects.exists(c))]
    return list(repo.describe_commits("", "--date-order", "--reverse", *flags, stdin=revisions))


def _words(message: str) -> str:
    """A squash indents the messages that it quotes."""
    return " ".join([*message.split(), ""])
