"""Applying the evolution branch's commits one by one to a person's version, which always wins."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from git_evolve.commands.common.merged_commits import parent_of
from git_evolve.diffs.merging import has_own_version
from git_evolve.store.git.objects import Objects
from git_evolve.store.state.run_state import RunState


@dataclass
class Replay:
    """The outcome of applying commits in turn."""

    tree: str
    steps: dict[str, str] = field(default_factory=dict)
    """For each commit that changed something, the tree after it."""
    dropped: set[str] = field(default_factory=set)
    needless: list[str] = field(default_factory=list)
    """Those whose changes were there already."""


def replay(
    objects: Objects, state: RunState, commits: Sequence[str], onto: str, refused: Collection[str]
) -> Replay:
    """Drops the `refused` commits, those that conflict, and those that rely on a dropped one."""
    done = Replay(objects.tree_of(onto), dropped=set(refused))
    for commit in commits:
        tree = None
        if done.dropped.isdisjoint([commit, *_relied_on(state, commit)]):
            tree = objects.carry(parent_of(objects, commit), commit, done.tree)
        if tree is None:
            done.dropped.add(commit)
        elif tree == done.tree:
            done.needless.append(commit)
        else:
            done.tree = done.steps[commit] = tree
    return done


def rewritten_commits(objects: Objects, commits: Sequence[str], theirs: str) -> set[str]:
    """Those of which `theirs` has a version of its own. Git would keep both versions."""

    def is_rewritten(commit: str) -> bool:
        trees = (parent_of(objects, commit), commit, theirs)
        files = ([objects.read(tree, path) for tree in trees] for path in objects.added(*trees[:2]))
        return any(has_own_version(*versions) for versions in files)

    return set(filter(is_rewritten, commits))


def _relied_on(state: RunState, commit: str) -> list[str]:
    """The edits that its candidate undoes or was found to need, or that it is the remainder of."""
    owner = next((c for c in state.slots.values() if commit in c.commits), None)
    if owner is None:
        return []
    numbers = filter(None, (owner.proposals[0].reverts, *state.needs.get(owner.number, ())))
    needed = [state.slots[number] for number in numbers]
    if all(edit.commit != commit for edit in owner.edits):
        needed.append(owner)
    return [edit.commit for candidate in needed for edit in candidate.edits]
