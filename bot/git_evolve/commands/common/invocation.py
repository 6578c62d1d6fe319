"""What one invocation works with, put together from the trusted base."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property

from git_evolve.budget.ledger import Ledger, period_start
from git_evolve.budget.pricing import require_price
from git_evolve.commands.common.job import Job
from git_evolve.commands.common.loading import choose_policy, load_project
from git_evolve.config import programs, schema
from git_evolve.config.policy import Policy
from git_evolve.config.programs import Runner
from git_evolve.engine.core import Method
from git_evolve.evals.conditions.current import CurrentConditions, key_in_use
from git_evolve.evals.evaluator import Evaluator
from git_evolve.llm.client import Model
from git_evolve.llm.saved_replies import SavedReplies
from git_evolve.methods import method_for
from git_evolve.progress import Progress
from git_evolve.project.base import Project
from git_evolve.records import Task
from git_evolve.store.git.repository import Repository
from git_evolve.store.git.workspace import Workspace, open_workspace
from git_evolve.store.state.run_log import RunLog


@dataclass
class Invocation:
    """What one command has open on a run or a review. Only commands hold it."""

    project: Project
    policy: Policy
    seed: int
    log: RunLog
    workspace: Workspace
    progress: Progress
    job: Job = field(default_factory=Job)

    def __post_init__(self) -> None:
        self.log.at_payment = self.progress.paid
        for warning in self.project.task_source.warnings:
            self.progress.warn(warning)

    @cached_property
    def ledger(self) -> Ledger:
        config = self.project.config
        accounts = self.log.state.accounts(since=period_start(config.budget))
        return Ledger(
            self.job.within(self.project.budget(self.policy)),
            accounts,
            self.log.book,
            config.runner.usd_per_rollout,
            self.job.usd,
        )

    def evaluator(self, setup_key: str | None = None) -> Evaluator:
        """With the config's runner, and within the budget."""
        return self._evaluator(
            self.project.config.runner, setup_key or self._own_setup_key, self.ledger
        )

    @cached_property
    def _own_setup_key(self) -> str:
        return self._setup_key(self.project.config.runner)

    def _setup_key(self, runner: Runner, tasks: Sequence[Task] = ()) -> str:
        commits, tasks = (
            self.log.state.tips[::-1] or [self.project.commit],
            tasks or self.project.suite.judged,
        )
        present = CurrentConditions(self.project, runner, self.progress)
        key = key_in_use(present, self.log.results, commits, tasks)
        self.log.commit()  # a new key must be on record before its first trial
        return key

    def _evaluator(
        self, runner: Runner, setup_key: str, ledger: Ledger, tasks: Sequence[Task] = ()
    ) -> Evaluator:
        if judge := self.project.config.judge:
            require_price(judge, ledger)
        self.project.remember_splits()
        return Evaluator(
            self.project,
            self.workspace,
            runner,
            setup_key,
            self.log,
            ledger,
            self.progress,
            self.seed,
            self.policy.gate.max_missing,
            tasks,
            is_aside=ledger is not self.ledger,
            is_review=self.log.kind == "reviews",
        )

    def evaluator_aside(self, runner: Runner, heldout: Sequence[Task] = ()) -> Evaluator:
        """A run ends with its budget spent, so what comes after it has the caps to itself.

        A test on `heldout` tasks is not held to the cap on rollouts.
        """
        caps = {"usd", "minutes", *(["rollouts"] if not heldout else [])}
        budget = schema.Budget(**self.project.config.budget.model_dump(include=caps))
        price, job = runner.usd_per_rollout, self.job
        ledger = Ledger(job.within(budget), None, self.log.book, price, job.usd)
        return self._evaluator(runner, self._setup_key(runner, heldout), ledger, heldout)

    @cached_property
    def method(self) -> Method:
        return method_for(self.project, self.policy)

    @property
    def replies(self) -> SavedReplies:
        return SavedReplies.of(self.log.local)

    def model(self, settings: programs.Model | None) -> Model | None:
        return Model(settings, self.ledger, self.progress, self.replies) if settings else None


@contextmanager
def open_run(
    project: Project,
    name: str,
    progress: Progress,
    policy: str | None,
    seed: int | None,
    job: Job | None = None,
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
    """A run that has started, under today's config."""
    RunLog(repo, name).require_started()
    project = load_project(repo, repo.resolve("HEAD"), progress)
    with open_run(project, name, progress, None, None, job) as context:
        if context.method.unseen(context.log.state):
            project.suite = project.suite.showing_only(context.log.state.searched)
        yield context
