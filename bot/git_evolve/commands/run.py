"""Starting or resuming a run."""

from collections.abc import Iterator

from git_evolve.commands.checks.models import check_new_models
from git_evolve.commands.common import following
from git_evolve.commands.common.invocation import Invocation, open_run
from git_evolve.commands.common.job import Job, starting_over
from git_evolve.commands.common.loading import load_project
from git_evolve.commands.common.moving import keep_to_harness
from git_evolve.config.policy import policy_name
from git_evolve.critic.rule_review import RuleReview
from git_evolve.engine.core import Engine
from git_evolve.engine.drafting import Drafter
from git_evolve.errors import ConfigError, GitError
from git_evolve.evals.evaluator import Evaluator
from git_evolve.evals.gateway.replies import Replies
from git_evolve.evals.listing import earlier_project
from git_evolve.events import Configured, TasksOpened
from git_evolve.progress import Progress
from git_evolve.project.base import Project
from git_evolve.project.setup_key import known_keys
from git_evolve.proposers.brief import Proposer
from git_evolve.proposers.choice import make_proposer, require_mixes
from git_evolve.records import counted
from git_evolve.store.git import refs
from git_evolve.store.git.repository import Repository
from git_evolve.store.journal.results import expire_traces
from git_evolve.store.state import publishing
from git_evolve.store.state.merging import OvertakenError
from git_evolve.store.state.run_log import RunLog, has_commits, read_logs
from git_evolve.store.state.run_state import RunState
from git_evolve.store.upgrade import Ownership


@starting_over
def run(
    repo: Repository,
    name: str,
    progress: Progress,
    *,
    policy: str | None = None,
    rounds: int | None = None,
    seed: int | None = None,
    job: Job | None = None,
    finish: bool = False,
) -> RunState:
    project, job = load_project(repo, repo.resolve("HEAD"), progress), job or Job()
    if finish and not project.config.has_external_proposer:
        raise ConfigError("--finish is for `proposer: external`. Set `budget.proposals` instead.")
    try:
        with (
            job.synced(progress, name),
            open_run(project, name, progress, job, policy, seed) as context,
        ):
            engine, drafter, theirs = start(context, policy, rounds)
            drafter.exhausted = int(finish)
            job.run(engine.run(context.method, drafter), context.log, progress)
            if job.remote:  # reviewers may have pushed meanwhile, and a move may have waited
                following.follow_pushed(context, job.remote)
                if theirs:
                    following.follow(context, theirs)
    except OvertakenError:
        progress.say(f"Another clone has continued the run '{name}', so this one stops.")
    repo.tidy()
    return RunLog(repo, name).state if job.remote else context.log.state


def start(
    context: Invocation, policy_flag: str | None, rounds: int | None
) -> tuple[Engine, Drafter, str | None]:
    """Starts the run, or brings it up to date. The last is the user's commit that it follows."""
    project, state, progress = context.project, context.log.state, context.progress
    repo, method = project.repo, context.method
    if project.config.has_external_proposer:
        require_mixes(project, context.policy)
    # Before any task is kept back, as in `check`.
    forecast = method.forecast(context.ledger.usual_price)
    searched = [task.id for task in method.tasks_to_search(state)]
    project.suite = project.suite.showing_only(searched)  # the others are dev tasks from here on
    proposer = make_proposer(project, context.workspace, context.ledger, progress, context.replies)
    evaluator = context.evaluator()
    drafter = _drafter(context, proposer, evaluator)
    engine = Engine(context.log, evaluator, context.policy, method.suite_name(evaluator), rounds)
    _ = evaluator.backend  # a missing sandbox stops the run before it pays for a proposal
    refs.refuse_if_checked_out(repo, state.branch)
    repo.require_signing(project.commit)
    if repo.has_uncommitted_work():
        progress.warn(f"Uncommitted work is ignored: the run uses HEAD, {project.commit[:7]}.")
    if not state.start:
        publishing.publish(context.log, [])
        _refuse_foreign_branch(project, state)
    earlier = state.settings
    if rounds != 0:
        check_new_models(context)
    _record_settings(context, policy_flag, forecast.smallest_gain)
    if new := tuple(task for task in searched if task not in state.searched):
        context.log.record(TasksOpened(new))
    publishing.publish(context.log, state.candidates)
    before = state.incumbent
    theirs = following.follow_own_branch(context)
    if earlier:
        for line in _what_still_applies(evaluator, state, earlier.base, before):
            progress.say(line)
    expire_traces(repo, project.config.retention.days, Ownership(repo).owns)
    context.replies.expire(project.config.retention.days)
    Replies.of(repo).expire(project.config.retention.days)
    progress.show_spend(context.ledger.spent)
    keep_to_harness(context)
    return engine, drafter, theirs


def _drafter(context: Invocation, proposer: Proposer, evaluator: Evaluator) -> Drafter:
    project, log = context.project, context.log
    runs = read_logs(project.repo, "runs", but=log.name)
    others = [run for run in runs if has_commits(project.repo, run)]
    critic = context.critic(RuleReview(project, log.state, others), context.model)
    return Drafter(log, proposer, critic, evaluator, others, context.replies)


def _record_settings(context: Invocation, policy_flag: str | None, smallest_gain: float) -> None:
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
        follows=following.branch_to_follow(context),
        smallest_gain=smallest_gain,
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


def _what_still_applies(
    evaluator: Evaluator, state: RunState, base: str, incumbent: str
) -> Iterator[str]:
    """Says what changed since the run had this `base` and `incumbent`, and which trials apply."""
    project = evaluator.project
    is_edited = not project.same_harness(incumbent, state.incumbent)
    if base == project.commit and not is_edited:
        return
    if not (earlier := earlier_project(project.repo, base)):
        return
    if evaluator.setup_key not in known_keys(earlier, earlier.config.runner):
        yield (
            "The runner, the grader or a file that they depend on has changed since this run last "
            "went on, so the trials from before do not apply."
        )
        if state.applied(state.incumbent):
            yield f"Its accepted edits stay. `git evolve audit{state.flags}` measures them again."
        return
    changes = [*["your edits to the harness"] * is_edited, *_changed_tasks(earlier, project)]
    if not changes:
        return
    tasks = {task.key for task in project.suite.judged}
    own = sum(len(t) for key, t in evaluator.history(state.incumbent).items() if key in tasks)
    keys = {mixed.key for mixed in state.mixes if mixed.setup == evaluator.setup_key}
    keys.discard(evaluator.key_of(state.incumbent))
    mixed = sum(task in tasks for key in keys for task, _ in evaluator.results.trials(key))
    effects = f", and {mixed:,} of other versions for each edit's own effect" if mixed else ""
    yield (
        f"New since this run last went on: {', '.join(changes)}. Still in use: "
        f"{counted(own, 'stored trial')} of the current harness{effects}. Whatever else is needed "
        "is measured anew."
    )


def _changed_tasks(earlier: Project, project: Project) -> list[str]:
    try:
        before, now = ({t.id: t.key for t in each.suite.judged} for each in (earlier, project))
    except ConfigError:  # its tool has not listed the earlier tasks in this clone
        return []
    counts = {
        "added": len(now.keys() - before.keys()),
        "edited": sum(before.get(name, key) != key for name, key in now.items()),
        "removed": len(before.keys() - now.keys()),
    }
    return [f"{counted(count, 'task')} {what}" for what, count in counts.items() if count]
