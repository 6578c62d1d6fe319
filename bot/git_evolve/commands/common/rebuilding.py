"""Making the evolution branch anew on the user's commit, after they have rewritten their branch.

A merge would keep the commits that they removed as ancestors. Their next `git merge` would then put
those back in their history, and git would skip them when they are merged on purpose later.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from git_evolve import events
from git_evolve.commands.common.merged_commits import contained
from git_evolve.commands.common.replaying import Replay, replay, rewritten_commits
from git_evolve.store.git.objects import BOT_EMAIL
from git_evolve.store.git.repository import Repository
from git_evolve.store.state.run_state import RunState


def rebuild(
    repo: Repository, state: RunState, followed: events.Followed, commits: Sequence[str]
) -> tuple[events.Followed, list[events.Reapplied]]:
    """Copies `commits` onto the user's. Returns the events that move the branch to the copies."""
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
