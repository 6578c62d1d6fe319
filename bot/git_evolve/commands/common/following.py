"""Merging the user's branch, and what reviewers have pushed, into the evolution branch.

The result is the person's commit with the run's edits on top, less those that they have merged
already and those that conflict. It descends from their commit, so `git merge` gives them just that.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from git_evolve import events
from git_evolve.commands.common.invocation import Invocation
from git_evolve.commands.common.moving import move_branch
from git_evolve.commands.common.rebuilding import rebuild, replay, rewritten_commits
from git_evolve.commands.common.reverting import dropped_from, last_shown, withdraw
from git_evolve.commands.sync import is_changed_by_people
from git_evolve.engine.reapplying import lost
from git_evolve.errors import GitError
from git_evolve.project.merged_commits import (
    contained,
    has_change,
    removed_commits,
    squashed_commits,
    unmerged_commits,
)
from git_evolve.store import upgrade
from git_evolve.store.git import refs
from git_evolve.store.git.refs import BOT_BRANCHES
from git_evolve.store.git.remote import Remote
from git_evolve.store.git.repository import Repository
from git_evolve.store.state.candidate import Stage
from git_evolve.store.state.run_state import RunState


def follow_own_branch(context: Invocation) -> str | None:
    """Merges reviewers' pushes and HEAD. Returns HEAD, or None if the run does not follow it."""
    if context.job.remote:
        follow_pushed(context, context.job.remote)
    if theirs := commit_to_follow(context):
        follow(context, theirs)
    return theirs


def follow(context: Invocation, theirs: str) -> None:
    """Merges the tip of the user's branch or, if they rewrote that branch, rebuilds on it."""
    repo, state = context.project.repo, context.log.state
    ours, commits = state.incumbent, unmerged_commits(repo, state, theirs)
    taken = squashed_commits(repo, commits, ours, theirs)
    rest = [commit for commit in commits if commit not in taken]
    last = _last_squashed(state, rest, taken)
    followed = events.Followed(theirs, theirs, last, settled=tuple(sorted(taken)))
    if removed_commits(repo, state, theirs):
        _record_move(context, *rebuild(repo, state, followed, rest))
        context.progress.say(
            f"Your branch no longer has commits that {state.branch} was built on, so "
            f"{state.branch} is rebuilt on {theirs[:7]}."
        )
        return
    fork = repo.merge_base(ours, theirs)
    if fork != theirs and (taken or _should_merge_now(context, fork, theirs)):
        _merge(context, followed, rest, theirs)
    elif fork not in state.followed:  # so that it is noticed if the user undoes their merge
        context.log.record(events.Followed(fork, ours, None))


def follow_pushed(context: Invocation, remote: Remote) -> None:
    """Applies what people have added to the remote's evolution branch, or dropped from it."""
    project, state = context.project, context.log.state
    repo, theirs = project.repo, remote.theirs(f"refs/heads/{state.branch}")
    if not theirs or not is_changed_by_people(repo, state, theirs):
        return
    shown = last_shown(project, state, theirs, state.last_offered)
    if shown and (edits := dropped_from(project, state, shown, theirs)):
        withdraw(context, edits, "It was taken out of the pull request.", shown, theirs)
    followed = events.Followed(theirs, state.incumbent, None, is_own_branch=True)
    if repo.is_ancestor(theirs, state.incumbent):
        context.log.record(followed)
        return
    commits = unmerged_commits(repo, state, theirs)
    kept = contained(repo.objects, commits, theirs)
    replaced = [c for c in commits if c not in kept and shown and repo.is_ancestor(c, shown)]
    rest = [commit for commit in commits if commit not in (*kept, *replaced)]
    followed = replace(followed, settled=tuple(replaced))
    _merge(context, followed, rest, _with_users_branch(context, theirs))


def _should_merge_now(context: Invocation, fork: str, theirs: str) -> bool:
    """Whether to merge now, although that ends the open round and splits up the leaders.

    Changes that do not touch the harness only keep a pushed branch up to date, so they can wait.
    """
    project, state = context.project, context.log.state
    objects = project.repo.objects
    shared = objects.differences(fork, theirs).keys() & objects.differences(fork, state.incumbent)
    if not project.same_harness(fork, theirs) or any(p not in project.harness for p in shared):
        return True
    return context.job.remote is not None and not (state.open_round or state.stack)


def _with_users_branch(context: Invocation, theirs: str) -> str:
    """The tree of a reviewer's commit with the user's newer changes, which win a conflict."""
    repo, newest = context.project.repo, context.log.state.followed[-1]
    fork = repo.git("merge-base", newest, theirs, allowed_status=1) or theirs
    merged = repo.objects.carry(fork, newest, theirs)
    return merged or repo.objects.edit_tree(theirs, repo.objects.differences(fork, newest))


def _merge(
    context: Invocation, followed: events.Followed, commits: Sequence[str], onto: str
) -> None:
    repo, state = context.project.repo, context.log.state
    objects, ours, theirs = repo.objects, state.incumbent, followed.theirs
    rewritten = rewritten_commits(objects, commits, theirs)
    forks = repo.git("merge-base", "--all", ours, theirs, allowed_status=1).split()
    # Merging all at once also keeps what a person resolved in a merge commit.
    is_plain = len(forks) == 1 and not (followed.settled or rewritten)
    tree = objects.carry(forks[0], ours, theirs) if is_plain else None
    if tree is None:
        done = replay(objects, state, commits, onto, rewritten)
        tree, settled = done.tree, (*followed.settled, *done.redundant)
        followed = replace(followed, settled=settled, dropped=tuple(sorted(done.dropped)))
    tip = theirs
    if not repo.is_ancestor(ours, theirs):
        tip = repo.commit(tree, ours, f"Merge {theirs[:7]} into {state.branch}\n", theirs)
    _record_move(context, replace(followed, tip=tip))
    context.progress.say(f"{state.branch} goes on from {theirs[:7]}.")


def _record_move(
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
    owners = {k: f" (candidate {c.number})" for c in state.line(state.incumbent) for k in c.commits}
    names = [commit[:7] + owners.get(commit, "") for commit in followed.dropped]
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


def _last_squashed(state: RunState, rest: Collection[str], taken: Collection[str]) -> str | None:
    """The newest candidate whose content the user's branch has, along with all before it."""
    last = None
    for candidate in state.line(state.incumbent):
        if any(commit in rest for commit in candidate.commits):
            break
        last = candidate.commit if candidate.commit in taken else last
    return last


def branch_to_follow(context: Invocation) -> str | None:
    """The user's branch that the run started on or, once that is deleted, the one they are on."""
    current = context.project.repo.git("branch", "--show-current")
    earlier = context.log.state.settings
    known = upgrade.followed_branches(earlier) if earlier else []
    standing = (branch for branch in known if _branch_exists(context, branch))
    return next(standing, None if not current or current.startswith(BOT_BRANCHES) else current)


def commit_to_follow(context: Invocation) -> str | None:
    """HEAD if it is the followed branch's tip, or else None, with a warning."""
    project, state, warn = context.project, context.log.state, context.progress.warn
    branch = branch_to_follow(context)
    if not _is_at_tip(context, branch):
        known = (*state.tips, *(c.commit for c in state.candidates if c.is_kept and c.commit))
        if not any(project.same_harness(project.commit, commit) for commit in known):
            warn(
                f"The harness at HEAD has changes that {state.branch} lacks, and this goes on "
                f"without them. The run follows {branch or 'a branch'}, so switch to that, or "
                "start another run here with --name."
            )
        return None
    if branch and _is_behind(context, branch):
        warn(
            f"{state.branch} has newer commits of {branch} than this clone, so nothing is merged "
            "into it. Run `git pull` first."
        )
        return None
    return project.commit


def _branch_exists(context: Invocation, branch: str) -> bool:
    """Whether the branch exists, here or on the remote. A job may have no local one."""
    repo, remote = context.project.repo, context.job.remote
    if repo.objects.ref(f"refs/heads/{branch}"):
        return True
    defaults = repo.git("for-each-ref", "--format=%(symref:lstrip=3)", "refs/remotes/*/HEAD")
    return branch in defaults.split() or bool(remote and _pushed_tip(remote, branch))


def _is_at_tip(context: Invocation, branch: str | None) -> bool:
    """Whether HEAD is the branch's tip. A job may have checked that out without a name."""
    project, remote = context.project, context.job.remote
    local = project.repo.objects.ref(f"refs/heads/{branch}") if branch else None
    if local and (local == project.commit or not project.repo.is_ancestor(local, project.commit)):
        return local == project.commit
    return remote is not None and _pushed_tip(remote, branch) == project.commit


def _is_behind(context: Invocation, branch: str) -> bool:
    """Whether HEAD lacks commits that the run has merged, only because they are not pulled yet.

    Otherwise the user has removed them: here, as the reflog shows, or on the remote.
    """
    repo, head = context.project.repo, context.project.commit
    missing = removed_commits(repo, context.log.state, head)
    if not missing or missing <= _former_commits(repo, branch, head):
        return False
    name = repo.setting(f"branch.{branch}.remote") or "origin"
    if not context.job.remote and name not in repo.git("remote").split():
        return False
    try:
        pushed = _pushed_tip(context.job.remote or Remote(repo, name), branch)
    except GitError:
        return True
    return bool(pushed and not (repo.objects.exists(pushed) and repo.is_ancestor(pushed, head)))


def _former_commits(repo: Repository, branch: str, head: str) -> set[str]:
    """The commits in the local branch's reflog that `head` lacks."""
    earlier = repo.git("rev-list", "--ignore-missing", "--walk-reflogs", f"refs/heads/{branch}")
    return set(repo.describe_commits("", stdin=[*earlier.split(), f"^{head}"]))


def _pushed_tip(remote: Remote, branch: str | None) -> str | None:
    """Where the remote has this branch now or, for None, its default branch."""
    ref = f"refs/heads/{branch}" if branch else "HEAD"
    rows = remote.repo.git("ls-remote", remote.name, ref, env=remote.env).splitlines()
    return next((row.split("\t")[0] for row in rows if row.endswith(f"\t{ref}")), None)
