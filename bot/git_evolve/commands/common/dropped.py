"""Telling by their content which edits a person has taken out of a commit.

A revert, a rebase that leaves a commit out and a deletion by hand all look alike here. An edit
whose lines were rewritten is not dropped: it has become the person's.
"""

from collections.abc import Sequence

from git_evolve.store.git.objects import Objects


def dropped_commits(objects: Objects, commits: Sequence[str], shown: str, theirs: str) -> set[str]:
    """Of `commits`, oldest first, those that were undone on the way from `shown` to `theirs`.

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


def has_change(objects: Objects, old: str, new: str, commit: str) -> bool:
    return objects.carry(old, new, commit) == objects.tree_of(commit)


def _are_undone(objects: Objects, commits: Sequence[str], shown: str, theirs: str) -> bool:
    without = objects.tree_of(shown)
    for commit in reversed(commits):
        undone = objects.carry(commit, objects.parents_of(commit)[0], without)
        if undone is None or undone == without:
            return False
        without = undone
    return has_change(objects, shown, without, theirs)
