"""Making the evolution branch anew on the user's commit, after they have rewritten their branch.

A merge would keep the commits that they removed as ancestors. Their next `git merge` would then put
those back in their history, and git would skip them when they are merged on purpose later.
"""

from collections.abc import Iterator
from dataclasses import replace

from git_evolve import events
from git_evolve.commands.common.replaying import Replay
from git_evolve.store.git.objects import BOT_EMAIL
from git_evolve.store.git.repository import Repository
from git_evolve.store.state.run_state import RunState


def copy_commits(repo: Repository, done: Replay, onto: str) -> dict[str, str]:
    """For each commit that was applied, its copy. The copies form a line that starts at `onto`."""
    authors = repo.describe_commits("%an <%ae>", "--no-walk", stdin=[onto, *done.steps])
    copies, tip = {}, onto
    for commit, tree in done.steps.items():
        message = repo.objects.message_of(commit)
        if BOT_EMAIL not in authors[commit]:
            message += f"\nCo-authored-by: {authors[commit]}\n"
        tip = copies[commit] = repo.commit(tree, tip, message)
    return copies


def moved_candidates(
    repo: Repository, state: RunState, copies: dict[str, str]
) -> Iterator[events.Reapplied]:
    for candidate in state.line(state.incumbent):
        if own := [copy for commit, copy in copies.items() if commit in candidate.commits]:
            edits = (replace(e, commit=copies.get(e.commit, e.commit)) for e in candidate.edits)
            parent = repo.objects.parents_of(own[0])[0]
            yield events.Reapplied(candidate.number, parent, own[-1], tuple(edits))
