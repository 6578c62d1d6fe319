"""Starting or resuming a run."""

from git_evolve.commands.common.assembly import build_loop
from git_evolve.commands.common.following import (
    branch_to_follow,
    follow,
    follow_own_branch,
    follow_pushed,
)
from git_evolve.commands.common.invocation import Invocation, open_run
from git_evolve.commands.common.job import Job
from git_evolve.commands.common.loading import load_project
from git_evolve.commands.common.still_applies import what_still_applies
from git_evolve.commands.sync import OvertakenError
from git_evolve.config.policy import policy_name
from git_evolve.errors import GitError
from git_evolve.events import Configured
from git_evolve.progress import Progress
from git_evolve.project.base import Project
from git_evolve.store.git import refs
from git_evolve.store.git.repository import Repository
from git_evolve.store.journal.results import expire_traces
from git_evolve.store.state import publishing
from git_evolve.store.state.run_log import RunLog
from git_evolve.store.state.run_state import RunState
from git_evolve.store.upgrade import Ownership


def run(
    repo: Repository,
    name: str,
    progress: Progress,
    *,
    policy: str | None = None,
    rounds: int | None = None,
    seed: int | None = None,
    job: Job | None = None,
) -> RunState:
    project, job = load_project(repo, repo.resolve("HEAD"), progress), job or Job()
    try:
        with (
            job.synced(progress, name),
            open_run(project, name, progress, policy, seed, job) as context,
            job.pushing(context.log, progress),
        ):
            _play(context, policy, rounds)
    except OvertakenError:
        progress.say(f"Another clone has continued the run '{name}', so this one stops.")
    repo.tidy()
    return RunLog(repo, name).state if job.remote else context.log.state


def _play(context: Invocation, policy_flag: str | None, rounds: int | None) -> None:
    project, state, progress = context.project, context.log.state, context.progress
    repo, loop = project.repo, build_loop(context)
    refs.refuse_if_checked_out(repo, state.branch)
    repo.require_signing(project.commit)
    if repo.has_uncommitted_work():
        progress.warn(f"Uncommitted work is ignored: the run uses HEAD, {project.commit[:7]}.")
    if not state.start:
        publishing.publish(context.log, [])
        _refuse_foreign_branch(project, state)
    earlier = state.settings
    _record_settings(context, policy_flag)
    publishing.publish(context.log, state.candidates)
    before = state.incumbent
    theirs = follow_own_branch(context)
    if earlier:
        for line in what_still_applies(context, earlier.base, before):
            progress.say(line)
    expire_traces(repo, project.config.retention.days, Ownership(repo).owns)
    context.replies.expire(project.config.retention.days)
    progress.show_spend(context.ledger.spent)
    loop.run(rounds)
    if context.job.remote:  # reviewers may have pushed meanwhile, and a move may have waited
        follow_pushed(context, context.job.remote)
        if theirs:
            follow(context, theirs)


def _record_settings(context: Invocation, policy_flag: str | None) -> None:
    earlier, config = context.log.state.settings, context.project.config
    policy_flag = policy_flag or (earlier.policy_flag if earlier else None)
    settings = Configured(
        base=context.project.commit,
        seed=context.seed,
        policy_name=policy_name(policy_flag or config.policy),
        policy_flag=policy_flag,
        policy=context.policy.model_dump(),
        budget=context.ledger.budget.model_dump(exclude_defaults=True),
        config=context.project.repo.config_file.path,
        cost=config.cost,
        follows=branch_to_follow(context, earlier),
    )
    if settings != earlier:
        context.log.record(settings)


def _refuse_foreign_branch(project: Project, state: RunState) -> None:
    """A run's branch without its journal: starting afresh would pay for everything again."""
    patterns = (f"refs/heads/{state.branch}", f"refs/remotes/*/{state.branch}")
    listed = project.repo.git("for-each-ref", "--format=%(objectname) %(refname:short)", *patterns)
    if found := [row[41:] for row in listed.splitlines() if row[:40] not in state.discarded_tips]:
        raise GitError(
            f"{found[0]} exists, but this clone has no journal of its run. Fetch it "
            "with `git evolve sync`, or pass another --name."
        )
    for name in ("evolve", "candidate"):
        if project.repo.objects.ref(f"refs/heads/{name}"):
            raise GitError(
                f"The branch '{name}' is in the way of the bot's {name}/... branches. "
                f"Rename it with `git branch -m {name} NAME`."
            )
