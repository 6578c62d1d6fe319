"""Carrying a run on from the user's branch, after that has moved or has merged the run's work."""

from git_evolve import events
from git_evolve.commands.common.dropped import has_change
from git_evolve.commands.common.invocation import Invocation
from git_evolve.commands.common.moving import move_branch
from git_evolve.commands.common.withdrawing import Withdrawal, dropped_from, last_shown, withdraw
from git_evolve.commands.sync import is_changed_by_people
from git_evolve.project.base import Project
from git_evolve.search.reapplying import lost
from git_evolve.store.git.refs import BOT_BRANCHES, refuse_if_checked_out
from git_evolve.store.git.remote import Remote
from git_evolve.store.git.repository import Repository
from git_evolve.store.state.run_state import RunState

_COMMITS_SEARCHED = _PATHS_SEARCHED = 200


def branch_to_follow(repo: Repository, earlier: events.Configured | None) -> str | None:
    """The user's branch that the run started on or, once that is deleted, the one they are on."""
    current = repo.git("branch", "--show-current")
    # Older runs recorded none, and are taken to belong to the repository's main branch.
    known = (
        [earlier.follows] if earlier and earlier.follows else ["main", "master"] if earlier else []
    )
    standing = (branch for branch in known if repo.objects.ref(f"refs/heads/{branch}"))
    return next(standing, None if not current or current.startswith(BOT_BRANCHES) else current)


def follow_own_branch(context: Invocation) -> None:
    """Any other branch may be one that someone is only trying out, so it is not merged."""
    project, state = context.project, context.log.state
    repo, own = project.repo, branch_to_follow(project.repo, state.settings)
    if own and repo.objects.ref(f"refs/heads/{own}") == project.commit:
        follow(context, project.commit, is_lazy=True)
        return
    known = (*state.tips, *(c.commit for c in state.candidates if c.is_kept and c.commit))
    if not any(project.same_harness(project.commit, commit) for commit in known):
        context.progress.warn(
            f"The harness at HEAD has changes that {state.branch} lacks, and this goes on without "
            f"them. The run follows {own or 'a branch'}, so switch to that, or start another run "
            "here with --name."
        )


def follow_pushed(context: Invocation, remote: Remote) -> None:
    """Take in what people have added to the remote's evolution branch, or dropped from it."""
    project, state = context.project, context.log.state
    repo, theirs = project.repo, remote.theirs(f"refs/heads/{state.branch}")
    if not theirs or not is_changed_by_people(repo, state, theirs):
        return
    shown = last_shown(project, state, theirs, state.last_offered)
    if shown and (edits := dropped_from(project, state, shown, theirs)):
        withdraw(context, Withdrawal(edits, "It was taken out of the pull request.", shown, theirs))
    if repo.is_ancestor(theirs, state.incumbent):
        context.log.record(
            events.Followed(theirs, state.incumbent, None, False, is_own_branch=True)
        )
    else:
        follow(context, theirs, is_own_branch=True, made_from=shown)


def follow(
    context: Invocation,
    theirs: str,
    *,
    is_own_branch: bool = False,
    made_from: str | None = None,
    is_lazy: bool = False,
) -> None:
    """Merge `theirs` into the evolution branch.

    A move ends the open round and breaks up the leaders' branch, so one that leaves the harness as
    it is waits until there is neither. With `is_lazy`, such a move is not made at all.
    """
    project, state = context.project, context.log.state
    repo, objects, ours = project.repo, project.repo.objects, state.incumbent
    if repo.is_ancestor(theirs, ours):
        return
    fork, taken = repo.merge_base(ours, theirs), taken_tip(project, state, theirs)
    is_needed = is_own_branch or taken is not None or not project.same_harness(fork, theirs)
    if not is_needed and (is_lazy or state.open_round or state.stack):
        return
    # After a squash or a rebase, git's own merge base is from before the edits that both have.
    base = project.with_harness_of(fork, taken) if taken else fork
    tree = objects.carry(base, theirs, ours)
    if tree is None:
        context.progress.warn(
            f"{theirs[:7]} conflicts with edits that only {state.branch} has. The run goes on from "
            f"{theirs[:7]}, without them; they stay in the branch's history, at {ours[:7]}."
        )
    tip = theirs
    if not repo.is_ancestor(ours, theirs):
        message = f"Merge {theirs[:7]} into {state.branch}\n"
        tip = repo.commit(tree or objects.tree_of(theirs), ours, message, merged=theirs)
    refuse_if_checked_out(repo, state.branch)
    held = (state.ahead(str(candidate.commit)) for candidate in state.held)
    merged = (
        c for g in held if has_change(objects, g[0].parent, str(g[-1].commit), tip) for c in g
    )
    decisions: list[events.Event] = [
        *(events.Judged(c.number, lost(c, "a person merged it")) for c in merged),
        # What the pull request's own branch holds is not merged yet.
        events.Followed(
            theirs,
            tip,
            None if is_own_branch else taken,
            tree is not None,
            is_own_branch,
            made_from,
        ),
    ]
    move_branch(context, tip, state.score if project.same_harness(ours, tip) else None, decisions)
    context.progress.say(f"{state.branch} goes on from {theirs[:7]}.")


def taken_tip(project: Project, state: RunState, theirs: str) -> str | None:
    """The newest tip of the run that `theirs` has taken by its content, as a squash does."""
    repo = project.repo
    fork = repo.merge_base(state.incumbent, theirs)
    unmerged = [
        tip
        for tip in reversed(state.tips)
        if not repo.is_ancestor(tip, theirs) and not project.same_harness(tip, fork)
    ]
    return next((tip for tip in unmerged if theirs != fork and _took(project, theirs, tip)), None)


def _took(project: Project, theirs: str, tip: str) -> bool:
    """Later commits may have changed the same lines again, so each on the way is looked at."""
    repo = project.repo
    since = repo.merge_base(tip, theirs)
    changed = [path for path in repo.objects.differences(since, tip) if path in project.harness]
    if not changed:
        return False
    paths = (f":(literal){path}" for path in changed[:_PATHS_SEARCHED])
    span = ("--first-parent", f"-n{_COMMITS_SEARCHED}", f"{since}..{theirs}")
    commits = repo.git("rev-list", *span, "--", *paths).split()
    return any(
        project.same_harness(c, tip) or has_change(repo.objects, since, tip, c) for c in commits
    )
