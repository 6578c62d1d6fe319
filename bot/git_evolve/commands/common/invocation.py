"""What one invocation works with, put together from the trusted base."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

from git_evolve.budget.ledger import Ledger, period_start
from git_evolve.budget.pricing import require_price
from git_evolve.commands.common.job import Job
from git_evolve.commands.common.loading import choose_policy, load_project
from git_evolve.config.policy import Policy
from git_evolve.config.programs import Runner
from git_evolve.config.schema import Budget
from git_evolve.critic.rule_review import RuleReview
from git_evolve.critic.screening import Critic
from git_evolve.engine.core import Method
from git_evolve.evals.conditions.current import CurrentConditions, key_in_use
from git_evolve.evals.evaluator import Evaluator
from git_evolve.llm.client import Model
from git_evolve.llm.saved_replies import SavedReplies
from git_evolve.methods import method_for
from git_evolve.progress import Progress
from git_evolve.project.base import Project
from git_evolve.records import Account, Spend, Task
from git_evolve.store.git.repository import Repository
from git_evolve.store.git.workspace import Workspace, open_workspace
from git_evolve.store.state.run_log import RunLog

_Paid = Mapping[Account, Spend] | None


@dataclass
class Invocation:
    """What one command has open on a run or a review. Only commands hold it."""

    project: Project
    policy: Policy
    seed: int
    log: RunLog
    workspace: Workspace
    progress: Progress
    job: Job
    is_aside: bool = False
    """It comes after the run, which ends with its budget spent, so it has the caps to itself."""

    def __post_init__(self) -> None:
        self.log.at_payment = self.progress.paid
        for warning in self.project.task_source.warnings:
            self.progress.warn(warning)

    @cached_property
    def ledger(self) -> Ledger:
        budget = self.project.config.budget
        if self.is_aside:
            return self.new_ledger(budget.rollouts)
        accounts = self.log.state.accounts(since=period_start(budget))
        return self._ledger(self.project.budget(self.policy), accounts)

    def new_ledger(self, rollouts: int | None, paid: _Paid = None) -> Ledger:
        """For work that is no part of a search: the config's dollars and minutes, in full."""
        own = self.project.config.budget
        return self._ledger(Budget(rollouts=rollouts, usd=own.usd, minutes=own.minutes), paid)

    def _ledger(self, budget: Budget, paid: _Paid) -> Ledger:
        price = self.project.config.runner.usd_per_rollout
        return Ledger(self.job.within(budget), paid, self.log.book, price, self.job.usd)

    def evaluator(
        self, runner: Runner | None = None, tasks: Sequence[Task] = (), *, setup_key: str = ""
    ) -> Evaluator:
        """By default with the config's runner and tasks, and the setup key in use for them."""
        project, runner = self.project, runner or self.project.config.runner
        if not setup_key:
            commits = self.log.state.tips[::-1] or [project.commit]
            present = CurrentConditions(project, runner, self.progress)
            wanted = tasks or project.suite.judged
            setup_key = key_in_use(present, self.log.results, commits, wanted)
            self.log.commit()  # a new key must be on record before its first trial
        if judge := project.config.judge:
            require_price(judge, self.ledger)
        project.remember_splits()
        return Evaluator(
            project,
            self.workspace,
            runner,
            setup_key,
            self.log,
            self.ledger,
            self.progress,
            self.seed,
            self.policy.gate.max_missing,
            tasks,
            is_aside=self.is_aside,
            is_review=self.log.kind == "reviews",
        )

    @cached_property
    def method(self) -> Method:
        return method_for(self.project, self.policy)

    @property
    def replies(self) -> SavedReplies:
        return SavedReplies.of(self.log.local)

    @cached_property
    def model(self) -> Model | None:
        """The one that analyses failures and checks drafts."""
        settings = self.project.config.model
        return Model(settings, self.ledger, self.progress, self.replies) if settings else None

    def critic(self, rules: RuleReview, model: Model | None) -> Critic:
        return Critic(self.project, self.policy, self.workspace, self.ledger, model, rules)


@contextmanager
def open_run(
    project: Project,
    name: str,
    progress: Progress,
    job: Job | None = None,
    policy: str | None = None,
    seed: int | None = None,
) -> Iterator[Invocation]:
    """Holds the run's lock. A `--policy` or `--seed` that the run was given earlier still holds."""
    with (
        RunLog.writing(project.repo, name) as log,
        open_workspace(project.repo) as workspace,
    ):
        log.require_commits()
        if earlier := log.state.settings:
            policy = policy or earlier.policy_flag
            seed = earlier.seed if seed is None else seed
        chosen = choose_policy(project, policy, progress.warn)
        yield Invocation(project, chosen, seed or 0, log, workspace, progress, job or Job())


@contextmanager
def reopen_run(
    repo: Repository, name: str, progress: Progress, job: Job | None = None
) -> Iterator[Invocation]:
    """A run that has started, under today's config, for work outside its budget."""
    RunLog(repo, name).require_started()
    project = load_project(repo, repo.resolve("HEAD"), progress)
    with open_run(project, name, progress, job) as context:
        context.is_aside = True
        if context.method.unseen(context.log.state):
            project.suite = project.suite.showing_only(context.log.state.searched)
        yield context
