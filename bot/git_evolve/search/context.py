"""What one invocation works with, put together from the trusted base."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from git_evolve.config import models, schema
from git_evolve.config.policy import Policy
from git_evolve.config.programs import Runner
from git_evolve.progress import Progress
from git_evolve.roles.brief import Proposer
from git_evolve.roles.model.client import Model, require_price
from git_evolve.roles.proposers.coding_agent import CodingAgentProposer
from git_evolve.roles.proposers.command import CommandProposer
from git_evolve.roles.proposers.model import ModelProposer
from git_evolve.roles.proposers.search import SearchProposer
from git_evolve.search.job import Job
from git_evolve.store.project import Project
from git_evolve.store.repository import Repository
from git_evolve.store.run_log import RunLog
from git_evolve.store.workspace import Workspace, open_workspace
from git_evolve.trials.evaluator import Evaluator
from git_evolve.trials.ledger import Ledger, period_start
from git_evolve.trials.listing import open_project
from git_evolve.trials.placement import proposer_place
from git_evolve.trials.rollouts import Billing


@dataclass
class RunContext:
    project: Project
    policy: Policy
    seed: int
    log: RunLog
    workspace: Workspace
    progress: Progress
    job: Job = field(default_factory=Job)

    @cached_property
    def ledger(self) -> Ledger:
        config = self.project.config
        accounts = self.log.state.accounts(since=period_start(config.budget))
        return Ledger(
            self.job.within(budget_for(self.project, self.policy)),
            accounts,
            self.log.book,
            config.runner.usd_per_rollout,
            self.job.usd,
        )

    def evaluator(self, runner: Runner, billing: Billing) -> Evaluator:
        if judge := self.project.config.judge:
            require_price(judge, billing.ledger)
        return Evaluator(
            self.project,
            self.workspace,
            runner,
            self.log.results,
            self.log.end_batch,
            billing,
            self.progress,
            self.seed,
            self.policy.gate.max_missing,
        )

    def evaluator_aside(self, runner: Runner, *, cap_rollouts: bool = True) -> Evaluator:
        """A run ends with its budget spent, so what comes after it has the caps to itself."""
        caps = {"usd", "minutes", *(["rollouts"] if cap_rollouts else [])}
        budget = schema.Budget(**self.project.config.budget.model_dump(include=caps))
        ledger = Ledger(budget, save=self.log.book, usd_per_rollout=runner.usd_per_rollout)
        return self.evaluator(runner, Billing(ledger, runner.usd_per_rollout, test=True))

    @property
    def replies(self) -> Path:
        return self.log.local / "replies"

    def model(self, settings: models.Model | None) -> Model | None:
        return Model(settings, self.ledger, self.progress, self.replies) if settings else None


@contextmanager
def open_run(
    project: Project,
    name: str,
    progress: Progress,
    policy: str | None,
    seed: int | None,
    job: Job | None = None,
) -> Iterator[RunContext]:
    """Holds the run's lock. A `--policy` or `--seed` that the run was given earlier still holds."""
    with (
        RunLog.writing(project.repo, name) as log,
        open_workspace(project.repo) as workspace,
    ):
        if earlier := log.state.settings:
            policy = policy or earlier.policy_flag
            seed = earlier.seed if seed is None else seed
        chosen = project.named_policy(policy) if policy else project.policy
        yield RunContext(project, chosen, seed or 0, log, workspace, progress, job or Job())


@contextmanager
def reopen_run(repo: Repository, name: str, progress: Progress) -> Iterator[RunContext]:
    """A run that has started, under today's config."""
    RunLog(repo, name).require_started()
    project = open_project(repo, repo.resolve("HEAD"), progress)
    with open_run(project, name, progress, None, None) as context:
        yield context


def budget_for(project: Project, policy: Policy) -> schema.Budget:
    """The user's budget, with the policy's cap on rollouts where they set none."""
    budget, suite = project.config.budget, project.suite
    if budget.rollouts is None and policy.rollouts_per_task:
        rollouts = policy.rollouts_per_task * (len(suite.evolve) + len(suite.dev))
        return budget.model_copy(update={"rollouts": rollouts})
    return budget


def make_proposer(
    project: Project,
    workspace: Workspace,
    ledger: Ledger,
    progress: Progress,
    replies: Path | None = None,
) -> Proposer:
    settings = project.config.proposer
    if settings is None:
        raise project.document.error(
            ("proposer",),
            "is missing, and `run` needs one. Add `proposer: {model: claude-sonnet-5-5}`, "
            "`proposer: {command: ./propose.sh}` or, with no key, `proposer: {search: {}}`.",
        )
    if settings.command or settings.agent:
        parts = (settings, proposer_place(settings, project, workspace, progress), ledger, progress)
        if settings.agent:
            config = project.config
            return CodingAgentProposer(*parts, about=config.about, editable=tuple(config.harness))
        return CommandProposer(*parts)
    if settings.model:
        model = Model(settings.model, ledger, progress, replies)
        return ModelProposer(model, project.config, settings.max_turns)
    return SearchProposer(settings.search or schema.Search(), project)
