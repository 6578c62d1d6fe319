"""Telling by their content which edits a person has taken out of a commit.

A revert, a rebase that leaves a commit out and a deletion by hand all look alike here. An edit
whose lines were rewritten is not dropped: it has become the person's.
"""

from collections.abc import Sequence

from git_evolve.store.git.objects import Objects


def dropped_commits(objects: Objects, commits: Sequence[str], shown: str, theirs: str) -> set[str]:
    """Of `commits`, oldest first, those whose change `shown` has and `theirs` has not."""
    missing = _missing(objects, commits, theirs) - _missing(objects, commits, shown)
    return missing | {commit for commit in commits if _is_undone(objects, commit, shown, theirs)}


def has_change(objects: Objects, old: str, new: str, commit: str) -> bool:
    return objects.carry(old, new, commit) == objects.tree_of(commit)


def _missing(objects: Objects, commits: Sequence[str], onto: str) -> set[str]:
    """Those that can be applied again, each on top of the ones before it."""
    tree, missing = objects.tree_of(onto), set()
    for commit in commits:
        applied = objects.carry(objects.parents_of(commit)[0], commit, tree)
        if applied and applied != tree:
            tree = applied
            missing.add(commit)
    return missing


def _is_undone(objects: Objects, commit: str, shown: str, theirs: str) -> bool:
    without = objects.carry(commit, objects.parents_of(commit)[0], shown)
    if without is None or without == objects.tree_of(shown):
        return False
    return has_change(objects, shown, without, theirs)
