"""Which of a run's edits another commit lacks, has merged, or has taken out again.

A squash, a rebase and a deletion by hand keep no commit ids, so content has to tell. An edit whose
lines were rewritten is not dropped: it has become the person's.
"""

from collections.abc import Iterable, Sequence

from git_evolve.project.base import Project
from git_evolve.store.git.diffing import DiffingObjects
from git_evolve.store.git.repository import Repository
from git_evolve.store.state.candidate import Candidate
from git_evolve.store.state.run_state import RunState

_COMMITS_SEARCHED = _PATHS_SEARCHED = 200
_TRAILER = "Evolve-Candidate:"


def removed_commits(repo: Repository, state: RunState, theirs: str) -> set[str]:
    """The commits that the run merged from the user's branch, and that `theirs` lacks."""
    only_ours = _commits_not_in(repo, state, [theirs])
    return set(only_ours).difference(
        only_ours and _commits_not_in(repo, state, [theirs, *state.followed])
    )


def unmerged_commits(repo: Repository, state: RunState, theirs: str) -> list[str]:
    """The edits in force, and reviewers' commits, that `theirs` may still lack. Oldest first."""
    listed = _commits_not_in(repo, state, [theirs, *state.followed, *state.taken], "--no-merges")
    others = set(state.slots.values()).difference(state.line(state.incumbent))
    done = state.settled.union(*(candidate.commits for candidate in others))
    return [commit for commit in listed if commit not in done]


def squashed_commits(repo: Repository, commits: Sequence[str], ours: str, theirs: str) -> set[str]:
    """Those of `commits` that `theirs` has under other ids, from a squash or a cherry-pick.

    The user may have changed the same lines again since, so each commit on the way is looked at.
    """
    objects, span = repo.objects, (theirs, f"^{ours}")
    changed = sorted({p for c in commits for p in objects.differences(parent_of(objects, c), c)})
    if not changed:
        return set()
    paths = (f":(literal){path}" for path in changed[:_PATHS_SEARCHED])
    versions = repo.git("rev-list", "--first-parent", f"-n{_COMMITS_SEARCHED}", *span, "--", *paths)
    taken = set[str]().union(*(contained(objects, commits, c) for c in versions.split()))
    if taken and (fork := repo.git("merge-base", ours, theirs, allowed_status=1)):
        taken -= contained(objects, commits, fork)  # such as an edit together with its undo
    quoting = _words(repo.git("rev-list", "--format=%B", f"--grep={_TRAILER}", *span))
    messages = {commit: _words(objects.message_of(commit)) for commit in commits}
    return taken | {c for c, said in messages.items() if _TRAILER in said and said in quoting}


def contained(objects: DiffingObjects, commits: Sequence[str], tree: str) -> set[str]:
    """The commits whose changes `tree` has. Each is undone in turn, as it may hide another."""
    found = set()
    for commit in reversed(commits):
        parent = parent_of(objects, commit)
        if has_change(objects, parent, commit, tree):
            found.add(commit)
            tree = objects.carry(commit, parent, tree) or tree
    return found


def parent_of(objects: DiffingObjects, commit: str) -> str:
    """The first parent, or the empty tree for a commit that has none."""
    return next(iter(objects.parents_of(commit)), None) or objects.edit_tree(None, {})


def _commits_not_in(
    repo: Repository, state: RunState, others: Iterable[str], *flags: str
) -> list[str]:
    revisions = [state.incumbent, *(f"^{c}" for c in others if repo.objects.exists(c))]
    return list(repo.describe_commits("", "--date-order", "--reverse", *flags, stdin=revisions))


def _words(message: str) -> str:
    """Normalise white space, since a squash indents the messages that it quotes."""
    return " ".join([*message.split(), ""])


def dropped_commits(
    objects: DiffingObjects, commits: Sequence[str], shown: str, theirs: str
) -> set[str]:
    """Those of `commits` (oldest first) that were undone between `shown` and `theirs`.

    Edits of the same lines can only be undone together, so each is also tried with those after it.
    """
    touched = objects.differences(shown, theirs).keys()
    files = {c: objects.differences(objects.parents_of(c)[0], c).keys() for c in commits}
    suspects = [commit for commit in commits if files[commit] & touched]
    dropped: set[str] = set()
    for index, commit in enumerate(suspects):
        related = [later for later in suspects[index:] if files[later] & files[commit]]
        groups = (related[:size] for size in range(1, len(related) + 1))
        dropped.update(next((g for g in groups if _are_undone(objects, g, shown, theirs)), ()))
    return dropped


def has_change(objects: DiffingObjects, old: str, new: str, commit: str) -> bool:
    """Whether `commit` already has the change from `old` to `new`."""
    return objects.carry(old, new, commit) == objects.tree_of(commit)


def _are_undone(objects: DiffingObjects, commits: Sequence[str], shown: str, theirs: str) -> bool:
    without = objects.tree_of(shown)
    for commit in reversed(commits):
        undone = objects.carry(commit, objects.parents_of(commit)[0], without)
        if undone is None or undone == without:
            return False
        without = undone
    return has_change(objects, shown, without, theirs)


def users_branch(repo: Repository, state: RunState) -> str:
    """The branch that the run follows or, if this clone has none of that name, the current one."""
    followed = state.settings and state.settings.follows
    if followed and repo.objects.ref(f"refs/heads/{followed}"):
        return followed
    return repo.git("branch", "--show-current") or "HEAD"


def merged_tree(project: Project, state: RunState, base: str, commit: str) -> str | None:
    """A tree with the harness that merging `commit` into `base` gives. None on a conflict."""
    objects = project.repo.objects
    fork = project.repo.git("merge-base", base, commit, allowed_status=1)
    if fork == base:
        return objects.tree_of(commit)
    if fork == commit or (state.line(commit) and not unmerged(project, state, commit, base)):
        return objects.tree_of(base)
    return objects.carry(fork, project.with_harness_of(fork, commit), base) if fork else None


def unmerged(
    project: Project, state: RunState, commit: str, base: str | None = None
) -> list[Candidate]:
    """The candidates of `commit` that `base`, or the project's commit, lacks. Oldest first."""
    base = base or project.commit
    if not commit or project.same_harness(commit, base):
        return []
    repo, there = project.repo, {c for tip in state.taken for c in state.line(tip)}
    line = [c for c in state.line(commit) if c not in there and not c.is_dropped]
    line = [c for c in line if not repo.is_ancestor(str(c.commit), base)]
    commits = [each for c in line for each in c.commits if each not in state.squashed]
    rest = set(commits) - squashed_commits(repo, commits, commit, base)
    return [candidate for candidate in line if rest.intersection(candidate.commits)]


def to_merge(project: Project, state: RunState, commit: str) -> list[Candidate]:
    """The unmerged candidates, without those that were reverted or that revert them."""
    line = unmerged(project, state, commit)
    reverted = {candidate.number for candidate in line if candidate.reverted}
    return [c for c in line if c.standing_edits and c.proposals[0].reverts not in reverted]
