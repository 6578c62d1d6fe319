"""Replaying the evolution branch's commits on a person's version, which wins every conflict."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace

from git_evolve import events
from git_evolve.diffs.merging import has_own_version
from git_evolve.project.merged_commits import contained, parent_of
from git_evolve.store.git.diffing import DiffingObjects
from git_evolve.store.git.objects import BOT_EMAIL
from git_evolve.store.git.repository import Repository
from git_evolve.store.state.run_state import RunState


@dataclass
class Replay:
    """The outcome of applying commits in turn."""

    tree: str
    steps: dict[str, str] = field(default_factory=dict)
    """For each commit that changed something, the tree after it."""
    dropped: set[str] = field(default_factory=set)
    redundant: list[str] = field(default_factory=list)
    """The commits whose changes were there already."""


def rebuild(
    repo: Repository, state: RunState, followed: events.Followed, commits: Sequence[str]
) -> tuple[events.Followed, list[events.Reapplied]]:
    """Copy `commits` onto the user's rewritten branch. Returns the events that record the move.

    A merge would keep the commits that they removed as ancestors. Their next `git merge` would put
    those back in their history, and git would skip them when they are merged on purpose later.
    """
    objects, theirs = repo.objects, followed.theirs
    line = (commit for candidate in state.line(state.incumbent) for commit in candidate.commits)
    merged = [commit for commit in line if commit not in commits]
    undone = contained(objects, merged, state.followed[-1]) - contained(objects, merged, theirs)
    refused = undone | rewritten_commits(objects, commits, theirs)
    done = replay(objects, state, commits, theirs, refused)
    copies = _copy_commits(repo, done, theirs)
    tip = [theirs, *copies.values()][-1]
    if any(repo.is_ancestor(tip, str(candidate.commit)) for candidate in state.held):
        # Otherwise `approve` could move the branch forward to it, through the removed commits.
        tip = repo.commit(objects.tree_of(tip), tip, f"Go on from {theirs[:7]}\n")
    left_behind = repo.describe_commits("", stdin=[state.incumbent, f"^{tip}"])
    followed = replace(
        followed,
        tip=tip,
        settled=(*followed.settled, *commits),
        dropped=tuple(sorted(done.dropped)),
        abandoned=tuple(sorted(left_behind.keys() & {*state.tips, *state.pushed_by_people})),
    )
    return followed, list(_moved_candidates(repo, state, copies))


def _copy_commits(repo: Repository, done: Replay, onto: str) -> dict[str, str]:
    """For each commit that was applied, its copy. The copies form a line that starts at `onto`."""
    authors = repo.describe_commits("%an <%ae>", "--no-walk", stdin=[onto, *done.steps])
    copies, tip = {}, onto
    for commit, tree in done.steps.items():
        message = repo.objects.message_of(commit)
        if BOT_EMAIL not in authors[commit]:
            message += f"\nCo-authored-by: {authors[commit]}\n"
        tip = copies[commit] = repo.commit(tree, tip, message)
    return copies


def _moved_candidates(
    repo: Repository, state: RunState, copies: dict[str, str]
) -> Iterator[events.Reapplied]:
    for candidate in state.line(state.incumbent):
        if own := [copy for commit, copy in copies.items() if commit in candidate.commits]:
            edits = (replace(e, commit=copies.get(e.commit, e.commit)) for e in candidate.edits)
            parent = repo.objects.parents_of(own[0])[0]
            yield events.Reapplied(candidate.number, parent, own[-1], tuple(edits))


def replay(
    objects: DiffingObjects,
    state: RunState,
    commits: Sequence[str],
    onto: str,
    refused: Collection[str],
) -> Replay:
    """Drops the `refused` commits, those that conflict, and those that rely on a dropped one."""
    done = Replay(objects.tree_of(onto), dropped=set(refused))
    for commit in commits:
        tree = None
        if done.dropped.isdisjoint([commit, *_prerequisites(state, commit)]):
            tree = objects.carry(parent_of(objects, commit), commit, done.tree)
        if tree is None:
            done.dropped.add(commit)
        elif tree == done.tree:
            done.redundant.append(commit)
        else:
            done.tree = done.steps[commit] = tree
    return done


def rewritten_commits(objects: DiffingObjects, commits: Sequence[str], theirs: str) -> set[str]:
    """The commits of which `theirs` has a partial or reworded copy. Git would keep both."""

    def is_rewritten(commit: str) -> bool:
        trees = (parent_of(objects, commit), commit, theirs)
        files = ([objects.read(tree, path) for tree in trees] for path in objects.added(*trees[:2]))
        return any(has_own_version(*versions) for versions in files)

    return set(filter(is_rewritten, commits))


def _prerequisites(state: RunState, commit: str) -> list[str]:
    """The edits that a commit depends on: those its candidate undoes, needs or also makes."""
    owner = next((c for c in state.slots.values() if commit in c.commits), None)
    if owner is None:
        return []
    numbers = filter(None, (owner.proposals[0].reverts, *state.needs.get(owner.number, ())))
    needed = [state.slots[number] for number in numbers]
    if all(edit.commit != commit for edit in owner.edits):
        needed.append(owner)
    return [edit.commit for candidate in needed for edit in candidate.edits]
