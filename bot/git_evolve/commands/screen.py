"""`screen` runs the critic alone on any branch, and `waive` overrules one of its findings."""

import time

from git_evolve.budget.ledger import Ledger
from git_evolve.commands.common.loading import load_project
from git_evolve.concurrency import run_async
from git_evolve.critic.rule_review import RuleReview
from git_evolve.critic.screening import Critic
from git_evolve.errors import ConfigError
from git_evolve.llm.client import Model, Purpose
from git_evolve.progress import Progress
from git_evolve.records import Finding
from git_evolve.redaction import redact_secrets
from git_evolve.store.git.repository import Repository
from git_evolve.store.git.workspace import open_workspace
from git_evolve.store.journal import waivers
from git_evolve.store.journal.waivers import Screening, Waiver
from git_evolve.store.state.run_log import read_logs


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
    """Screens an untrusted branch by the rules alone, so no model is asked and no hook runs."""
    project = load_project(repo, base)
    fork = repo.merge_base(base, head)
    commit, screening = project.harness_change(fork, head), Screening()
    changes, limit = repo.objects.changes(fork, commit), project.policy.edits.max_changed_lines
    screening.add(
        RuleReview(project).check(fork, commit, changes, limit), waivers.read_waivers(repo)
    )
    return screening


def waive(repo: Repository, name: str, reason: str, *, withdraw: bool) -> Waiver:
    standing = waivers.read_waivers(repo).get(name)
    if withdraw and not standing:
        raise ConfigError(f"No waiver has the id '{name}'. `git evolve waive` lists them.")
    if not withdraw and not reason.strip():
        raise ConfigError("A waiver goes on the record with its reason. Add --reason TEXT.")
    found = standing.finding if standing else waivers.recall(repo, name) or _journalled(repo, name)
    waiver = Waiver(time.time_ns() // 1000, found, repo.person(), redact_secrets(reason), withdraw)
    waivers.write_waiver(repo, waiver)
    return waiver


def _journalled(repo: Repository, name: str) -> Finding:
    runs = read_logs(repo, "runs", of_any_config=True)
    reviews = read_logs(repo, "reviews", of_any_config=True)
    findings = [f for run in runs for c in run.candidates for f in c.findings or ()]
    findings += [f for log in reviews if log.review for f in log.review.findings]
    for finding in findings:
        if name and finding.id == name:
            return finding
    raise ConfigError(
        f"No finding has the id '{name}' here. Run `git evolve screen BRANCH --base REF` in this "
        "clone, and give an id that it prints."
    )
