"""The critic alone, on any branch."""

from git_evolve.budget.ledger import Ledger
from git_evolve.commands.common.loading import load_project
from git_evolve.concurrency import run_async
from git_evolve.critic.rule_review import RuleReview
from git_evolve.critic.screening import Critic
from git_evolve.llm.client import Model, Purpose
from git_evolve.progress import Progress
from git_evolve.store.git.repository import Repository
from git_evolve.store.git.workspace import open_workspace
from git_evolve.store.journal import waivers
from git_evolve.store.journal.waivers import Screening


def screen(repo: Repository, head: str, base: str, progress: Progress) -> Screening:
    """Screen what `head` changed since it left `base`. Moves no ref."""
    project = load_project(repo, repo.resolve(base), progress)
    commit = repo.resolve(head)
    ledger = Ledger(project.config.budget)
    model = Model(project.config.model, ledger, progress) if project.config.model else None
    with open_workspace(repo) as workspace:
        critic = Critic(project, project.policy, workspace, ledger, model, RuleReview(project))
        found = run_async(
            critic.screen(repo.merge_base(project.commit, commit), commit, Purpose("critic"))
        )
    waivers.remember(repo, found.findings)
    if (spent := ledger.spent).tokens:
        price = "an unknown price" if spent.known_usd is None else f"${spent.usd:.4f}"
        progress.say(f"The model's review took {spent.tokens:,.0f} tokens, at {price}.")
    return found


def screen_by_rules(repo: Repository, head: str, base: str) -> Screening:
    """What a review would screen, for a stranger's branch: no model is asked, and no hook runs."""
    project = load_project(repo, base)
    fork = repo.merge_base(base, head)
    commit, screening = project.harness_change(fork, head), Screening()
    changes, limit = repo.objects.changes(fork, commit), project.policy.edits.max_changed_lines
    screening.add(
        RuleReview(project).check(fork, commit, changes, limit), waivers.read_waivers(repo)
    )
    return screening
