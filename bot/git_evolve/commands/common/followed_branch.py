"""Which branch of the user's a run follows, and whether HEAD is the commit to take in from it."""

from git_evolve import events
from git_evolve.commands.common.invocation import Invocation
from git_evolve.commands.common.merged_commits import removed_commits
from git_evolve.errors import GitError
from git_evolve.store import upgrade
from git_evolve.store.git.refs import BOT_BRANCHES
from git_evolve.store.git.remote import Remote
from git_evolve.store.git.repository import Repository


def branch_to_follow(context: Invocation, earlier: events.Configured | None) -> str | None:
    """The user's branch that the run started on or, once that is deleted, the one they are on."""
    current = context.project.repo.git("branch", "--show-current")
    known = upgrade.followed_branches(earlier) if earlier else []
    standing = (branch for branch in known if _exists(context, branch))
    return next(standing, None if not current or current.startswith(BOT_BRANCHES) else current)


def commit_to_follow(context: Invocation) -> str | None:
    """HEAD, or None with a warning. Any other branch may be one that is only being tried out."""
    project, state, warn = context.project, context.log.state, context.progress.warn
    branch = branch_to_follow(context, state.settings)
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


def _exists(context: Invocation, branch: str) -> bool:
    """A clone that checked out another branch, as a job does, has no local one of this name."""
    repo, remote = context.project.repo, context.job.remote
    if repo.objects.ref(f"refs/heads/{branch}"):
        return True
    defaults = repo.git("for-each-ref", "--format=%(symref:lstrip=3)", "refs/remotes/*/HEAD")
    return branch in defaults.split() or bool(remote and _pushed_tip(remote, branch))


def _is_at_tip(context: Invocation, branch: str | None) -> bool:
    """A job may have checked out the tip of the remote's branch without giving it a name."""
    project, remote = context.project, context.job.remote
    local = project.repo.objects.ref(f"refs/heads/{branch}") if branch else None
    if local and (local == project.commit or not project.repo.is_ancestor(local, project.commit)):
        return local == project.commit
    return remote is not None and _pushed_tip(remote, branch) == project.commit


def _is_behind(context: Invocation, branch: str) -> bool:
    """Whether HEAD lacks commits that the run took in because they have not been pulled yet.

    Otherwise the user has removed them: here, as the reflog shows, or on the remote.
    """
    repo, head = context.project.repo, context.project.commit
    missing = removed_commits(repo, context.log.state, head)
    if not missing or missing <= _once_on(repo, branch, head):
        return False
    name = repo.setting(f"branch.{branch}.remote") or "origin"
    if not context.job.remote and name not in repo.git("remote").split():
        return False
    try:
        pushed = _pushed_tip(context.job.remote or Remote(repo, name), branch)
    except GitError:
        return True
    return pushed is not None and not (
        repo.objects.exists(pushed) and repo.is_ancestor(pushed, head)
    )


def _once_on(repo: Repository, branch: str, head: str) -> set[str]:
    """The commits that the local branch has had, and `head` lacks."""
    earlier = repo.git("rev-list", "--ignore-missing", "--walk-reflogs", f"refs/heads/{branch}")
    return set(repo.describe_commits("", stdin=[*earlier.split(), f"^{head}"]))


def _pushed_tip(remote: Remote, branch: str | None) -> str | None:
    """Where the remote has this branch now or, for None, its default branch."""
    ref = f"refs/heads/{branch}" if branch else "HEAD"
    rows = remote.repo.git("ls-remote", remote.name, ref, env=remote.env).splitlines()
    return next((row.split("\t")[0] for row in rows if row.endswith(f"\t{ref}")), None)
