"""Taking in the user's branch, and what reviewers have pushed to the evolution branch.

The result is the person's commit with the run's edits on top, less those that they have merged
already and those that conflict. It descends from their commit, so `git merge` gives them just that.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from git_evolve import events
from git_evolve.commands.common.dropped import has_change
from git_evolve.commands.common.followed_branch import commit_to_follow
from git_evolve.commands.common.invocation import Invocation
from git_evolve.commands.common.merged_commits import (
    contained,
    removed_commits,
    taken_commits,
    unmerged_commits,
)
from git_evolve.commands.common.moving import move_branch
from git_evolve.commands.common.rebuilding import rebuild
from git_evolve.commands.common.replaying import replay, rewritten_commits
from git_evolve.commands.common.withdrawing import Withdrawal, dropped_from, last_shown, withdraw
from git_evolve.commands.sync import is_changed_by_people
from git_evolve.search.reapplying import lost
from git_evolve.store.git import refs
from git_evolve.store.git.remote import Remote
from git_evolve.store.state.candidate import Stage
from git_evolve.store.state.run_state import RunState


def follow_own_branch(context: Invocation) -> str | None:
    """Every command starts from this. Returns HEAD, or None if the run does not follow it."""
    if context.job.remote:
        follow_pushed(context, context.job.remote)
    if theirs := commit_to_follow(context):
        follow(context, theirs)
    return theirs


def follow(context: Invocation, theirs: str) -> None:
    """Take in the tip of the user's branch."""
    repo, state = context.project.repo, context.log.state
    ours, commits = state.incumbent, unmerged_commits(repo, state, theirs)
    taken = taken_commits(repo, commits, ours, theirs)
    rest = [commit for commit in commits if commit not in taken]
    followed = events.Followed(
        theirs, theirs, _last_taken(state, rest, taken), True, settled=tuple(sorted(taken))
    )
    if removed_commits(repo, state, theirs):
        _rebuild(context, followed, rest)
        return
    fork = repo.merge_base(ours, theirs)
    if fork != theirs and (taken or _is_due(context, fork, theirs)):
        _merge(context, followed, rest, theirs)
    elif fork not in state.followed:  # so that it is noticed if the user undoes their merge
        context.log.record(events.Followed(fork, ours, None, True))


def follow_pushed(context: Invocation, remote: Remote) -> None:
    """Take in what people have added to the remote's evolution branch, or dropped from it."""
    project, state = context.project, context.log.state
    repo, theirs = project.repo, remote.theirs(f"refs/heads/{state.branch}")
    if not theirs or not is_changed_by_people(repo, state, theirs):
        return
    shown = last_shown(project, state, theirs, state.last_offered)
    if shown and (edits := dropped_from(project, state, shown, theirs)):
        withdraw(context, Withdrawal(edits, "It was taken out of the pull request.", shown, theirs))
    followed = events.Followed(theirs, state.incumbent, None, True, is_own_branch=True)
    if repo.is_ancestor(theirs, state.incumbent):
        context.log.record(followed)
        return
    commits = unmerged_commits(repo, state, theirs)
    kept = contained(repo.objects, commits, theirs)
    replaced = [c for c in commits if c not in kept and shown and repo.is_ancestor(c, shown)]
    rest = [commit for commit in commits if commit not in (*kept, *replaced)]
    followed = replace(followed, settled=tuple(replaced))
    _merge(context, followed, rest, _with_users_branch(context, theirs))


def _is_due(context: Invocation, fork: str, theirs: str) -> bool:
    """A move ends the open round and breaks up the leaders' branch, so it needs a reason.

    Changes to other files than the run's only keep a pushed branch up to date, and they can wait.
    """
    project, state = context.project, context.log.state
    objects = project.repo.objects
    shared = objects.differences(fork, theirs).keys() & objects.differences(fork, state.incumbent)
    if not project.same_harness(fork, theirs) or any(p not in project.harness for p in shared):
        return True
    return context.job.remote is not None and not (state.open_round or state.stack)


def _with_users_branch(context: Invocation, theirs: str) -> str:
    """A reviewer's commit may predate the last one of the user's. In a conflict, the user wins."""
    repo, newest = context.project.repo, context.log.state.followed[-1]
    fork = repo.git("merge-base", newest, theirs, also_fine=1) or theirs
    merged = repo.objects.carry(fork, newest, theirs)
    return merged or repo.objects.edit_tree(theirs, repo.objects.differences(fork, newest))


def _merge(
    context: Invocation, followed: events.Followed, commits: Sequence[str], onto: str
) -> None:
    repo, state = context.project.repo, context.log.state
    objects, ours, theirs = repo.objects, state.incumbent, followed.theirs
    rewritten = rewritten_commits(objects, commits, theirs)
    forks = repo.git("merge-base", "--all", ours, theirs, also_fine=1).split()
    # Merging all at once also keeps what a person resolved in a merge commit.
    is_plain = len(forks) == 1 and not (followed.settled or rewritten)
    tree = objects.carry(forks[0], ours, theirs) if is_plain else None
    if tree is None:
        done = replay(objects, state, commits, onto, rewritten)
        tree, settled = done.tree, (*followed.settled, *done.needless)
        followed = replace(followed, settled=settled, dropped=tuple(sorted(done.dropped)))
    tip = theirs
    if not repo.is_ancestor(ours, theirs):
        tip = repo.commit(tree, ours, f"Merge {theirs[:7]} into {state.branch}\n", theirs)
    _move(context, replace(followed, tip=tip))
    context.progress.say(f"{state.branch} goes on from {theirs[:7]}.")


def _rebuild(context: Invocation, followed: events.Followed, commits: Sequence[str]) -> None:
    repo, state = context.project.repo, context.log.state
    decisions = rebuild(repo, state, followed, commits)
    _move(context, *decisions)
    context.progress.say(
        f"Your branch no longer has commits that {state.branch} was built on, so {state.branch} "
        f"is rebuilt on {followed.theirs[:7]}."
    )


def _move(
    context: Invocation, followed: events.Followed, also: Sequence[events.Event] = ()
) -> None:
    project, state, tip = context.project, context.log.state, followed.tip
    refs.refuse_if_checked_out(project.repo, state.branch)
    held = (state.ahead(str(candidate.commit)) for candidate in state.held)
    objects = project.repo.objects
    merged = (
        c for g in held if has_change(objects, g[0].parent, str(g[-1].commit), tip) for c in g
    )
    decisions = [
        *(events.Judged(c.number, lost(c, "a person merged it")) for c in merged),
        *_verdicts_on_dropped(state, followed),
        followed,
        *also,
    ]
    names = _names(context, followed.dropped)
    score = state.score if project.same_harness(state.incumbent, tip) else None
    move_branch(context, tip, score, decisions)
    if names:
        context.progress.warn(
            f"{followed.theirs[:7]} conflicts with edits that only {state.branch} has. Its version "
            f"wins, so these are dropped: {', '.join(names)}. The other edits stay."
        )


def _verdicts_on_dropped(state: RunState, followed: events.Followed) -> Iterator[events.Judged]:
    for candidate in state.line(state.incumbent):
        edits = {edit.commit for edit in candidate.edits} - candidate.dropped
        gone = edits.intersection(followed.dropped)
        if gone and candidate.verdict and candidate.stage is Stage.ACCEPTED:
            what = "it" if gone == edits else "part of it"
            why = f"but {what} was dropped, as it conflicts with {followed.theirs[:7]}"
            verdict = replace(candidate.verdict, reason=f"{candidate.verdict.reason}; {why}")
            yield events.Judged(
                candidate.number, replace(verdict, outcome="lost") if gone == edits else verdict
            )


def _names(context: Invocation, commits: Collection[str]) -> list[str]:
    state = context.log.state
    owners = {commit: c for c in state.line(state.incumbent) for commit in c.commits}
    return [f"{c[:7]} (candidate {owners[c].number})" if c in owners else c[:7] for c in commits]


def _last_taken(state: RunState, rest: Collection[str], taken: Collection[str]) -> str | None:
    """The newest candidate that the user now has by its content, along with all before it."""
    last = None
    for candidate in state.line(state.incumbent):
        if any(commit in rest for commit in candidate.commits):
            break
        last = candidate.commit if candidate.commit in taken else last
    return last
