"""`review`: screen, measure and judge any branch. It moves no branch."""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from git_evolve import events
from git_evolve.budget.ledger import Ledger
from git_evolve.commands.common.invocation import Invocation
from git_evolve.commands.common.job import Job
from git_evolve.commands.common.loading import choose_policy, load_project
from git_evolve.commands.common.starting_over import starting_over
from git_evolve.config import schema
from git_evolve.config.paths import PathSet
from git_evolve.critic.rule_review import RuleReview
from git_evolve.critic.screening import Critic
from git_evolve.engine.background import background_of_branch
from git_evolve.engine.holds import sensitive
from git_evolve.errors import BudgetSpentError, ConfigError
from git_evolve.evals.conditions.current import CurrentConditions, key_in_use
from git_evolve.evals.evaluator import Evaluator
from git_evolve.evals.harness import open_harness
from git_evolve.evals.regrading import regrade
from git_evolve.evals.shared import is_shared
from git_evolve.llm.client import Purpose
from git_evolve.progress import Progress
from git_evolve.project.base import Project
from git_evolve.project.drafts import declared_edits
from git_evolve.project.setup_key import base_purpose
from git_evolve.records import Edit, Finding, Spend, Trial, Verdict, counted, digest, summarise
from git_evolve.redaction import secret_lines
from git_evolve.stats import allowance
from git_evolve.store.git.objects import Entry
from git_evolve.store.git.repository import Repository
from git_evolve.store.git.workspace import open_workspace
from git_evolve.store.journal import Journal
from git_evolve.store.journal.results import Results, measurement_key
from git_evolve.store.journal.task_changes import changed_tasks
from git_evolve.store.state import notes
from git_evolve.store.state.history import versions_of
from git_evolve.store.state.run_log import RunLog, commit_leftovers, read_logs, run_names
from git_evolve.store.state.run_state import RunState

UNCHANGED = Verdict("inconclusive", "changes no harness file, so nothing was measured", "unchanged")


@starting_over
def review(
    repo: Repository,
    head: str,
    base: str,
    progress: Progress,
    *,
    policy: str | None = None,
    seed: int = 0,
    job: Job | None = None,
    reuse_hours: float = 0,
    include: Sequence[str] = (),
) -> dict[str, Any]:
    """Compares the harness of `head` with the one that it started from, on the tree of `base`."""
    project, job = load_project(repo, repo.resolve(base), progress), job or Job()
    chosen, commit = choose_policy(project, policy, progress.warn), repo.resolve(head)
    fork = repo.merge_base(project.commit, commit)
    project = with_included(project, commit, include)
    harnesses = (project.harness_at(fork).key, project.harness_at(commit).key)
    with job.synced(progress):
        setup, tasks = _setup_key(project, [commit, fork], progress), project.suite.judged
        timed = ["seconds"] * project.config.needs_seconds  # earlier trials may be untimed
        # A reworded or rebased commit is the same review, and costs nothing more.
        name = digest(harnesses, setup, sorted(task.key for task in tasks), seed, *timed)
        name = repo.config_file.qualified(name)
        with RunLog.writing(repo, name, "reviews") as log, open_workspace(repo) as workspace:
            context = Invocation(project, chosen, seed, log, workspace, progress, job)
            request = _Request(fork, commit, harnesses, setup, reuse_hours)
            context.ledger = _ledger(context, request)
            reviewed = _review(context, request)
            if reviewed != log.state.review:
                log.record(reviewed)
            if not notes.write_review(
                repo, [*_of_other_configs(repo, commit), (reviewed, log.state.spent)]
            ):
                progress.say(f"{commit[:7]} keeps the note that its run gave it.")
            changed = changed_tasks(log.results, reviewed.verdict.comparison)
            return notes.review_entry(reviewed, log.state.spent) | {
                "rule": reviewed.verdict.rule,
                "included": list(project.included),
                "harness_changed": harnesses[0] != harnesses[1],
                "changed_tasks": [task.as_json() for task in changed],
            }


def with_included(project: Project, commit: str, include: Sequence[str]) -> Project:
    """Adds to the harness what `commit` changes under these paths, which start at the config."""
    if not include:
        return project
    repo = project.repo
    changed = repo.objects.differences(repo.merge_base(project.commit, commit), commit)
    rooted = [repo.config_file.rooted(path) for path in include]
    for given, path in zip(include, rooted, strict=True):
        if not any(map(PathSet([path]).__contains__, [*project.files, *changed])):
            raise ConfigError(f"--include: '{given}' matches no committed file. Check the path.")
    return project.including(filter(PathSet(rooted).__contains__, changed))


def _setup_key(project: Project, commits: list[str], progress: Progress) -> str:
    """Chooses and records the setup key. It comes first, since it names the review's log."""
    commit_leftovers(project.repo)  # what a killed command has paid for, and what that loaded
    journal, present = (
        Journal(project.repo),
        CurrentConditions(project, project.config.runner, progress),
    )
    stored = Results(project.repo, journal)
    key = key_in_use(present, stored, commits, project.suite.judged)
    if stored.cited:
        journal.append(stored.cited, "Record the conditions of trials")
    return key


def _of_other_configs(repo: Repository, commit: str) -> list[tuple[events.Reviewed, Spend]]:
    """The latest review of this commit under each other config, with its spend."""
    names = set(run_names(repo, "reviews", of_any_config=True)) - set(run_names(repo, "reviews"))
    states = sorted((RunLog(repo, n, "reviews").state for n in names), key=lambda s: s.updated_at)
    found = ((s.review, s.spent) for s in states if s.review and s.review.commit == commit)
    return list({review.config: (review, spent) for review, spent in found}.values())


@dataclass(frozen=True)
class _Request:
    fork: str
    commit: str
    harnesses: tuple[str, str]
    setup_key: str
    reuse_hours: float


def _review(context: Invocation, request: _Request) -> events.Reviewed:
    project, fork, commit = context.project, request.fork, request.commit
    measured, differences = project.with_harness_of(fork, commit), project.repo.objects.differences
    outside = tuple(sorted(differences(measured, commit)))
    edits = declared_edits(project, fork, commit, sorted(differences(fork, measured)))
    verdict, findings = UNCHANGED, list[Finding]()
    if request.harnesses[0] != request.harnesses[1]:
        judging = _judge(context, request, edits)
        verdict, findings = context.job.run(judging, context.log, context.progress)
    if outside:
        left = f"{counted(len(outside), 'changed file')} outside the harness went unmeasured"
        left += "".join(
            f" (in {p}, all but the prompts)" for p in outside if p in project.inline.paths
        )
        verdict = replace(verdict, reason=f"{verdict.reason}; {left}")
    verdict = replace(verdict, sensitive=sensitive(project, fork, commit, edits))
    before, after = project.harness_files(fork), project.harness_files(commit)
    kept = _copy_harnesses(project.repo, commit, before, after) if verdict.comparison else None
    return events.Reviewed(
        commit,
        fork,
        request.harnesses,
        verdict,
        edits,
        tuple(findings),
        outside,
        kept,
        project.repo.config_file.path,
    )


def _ledger(context: Invocation, request: _Request) -> Ledger:
    """The ledger of this one review, whose budget covers all the times that it is run."""
    config = context.project.config
    job, price, rollouts = context.job, config.runner.usd_per_rollout, config.budget.rollouts
    if rollouts is None:
        rollouts = context.method.comparer.most_rollouts
    budget = schema.Budget(rollouts=rollouts, usd=config.budget.usd, minutes=config.budget.minutes)
    accounts = context.log.state.accounts()
    if (paid := accounts.get("agent")) and (voided := _voided(context, request)):
        refund = sum(
            (Spend.of(price if t.usd is None else t.usd, rollouts=1) for t in voided), Spend()
        )
        accounts["agent"] = paid.without(refund)
    return Ledger(job.within(budget), accounts, context.log.book, price, job.usd)


def _voided(context: Invocation, request: _Request) -> list[Trial]:
    """The review's trials that were voided, whose cost is returned to its budget."""
    project, results, state = context.project, context.log.results, context.log.state
    first, voided = state.reserved.get("review", math.inf), {}
    for commit in (request.fork, request.commit):
        key = measurement_key(project.harness_at(commit), request.setup_key)
        regrade(results, key, project.config.grader, project.suite.all, context.progress.warn)
        standing = {(t.task, t.number, t.at) for t in results.trials(key).values()}
        for trial in results.journalled(key) if results.voids else ():
            name = (trial.task, trial.number, trial.at)
            if trial.number >= first and name not in standing and results.is_void(key, trial):
                voided[key, name] = trial
    return list(voided.values())


async def _judge(
    context: Invocation, request: _Request, edits: Sequence[Edit]
) -> tuple[Verdict, list[Finding]]:
    try:
        if findings := await _screen(context, request.fork, request.commit):
            return Verdict("screened", summarise(findings), "critic"), findings
        return await _measure(context, request, edits), []
    except BudgetSpentError as spent:
        if spent.is_pause:
            reason = f"{spent}; the same command carries on"
            return Verdict("inconclusive", reason, "unmeasured"), []
        path = context.project.repo.config_file.path
        raise ConfigError(f"{path}: budget: too small to review: {spent}. Raise it.") from None


async def _screen(context: Invocation, fork: str, commit: str) -> list[Finding]:
    project = context.project
    only_harness = project.harness_change(fork, commit)
    model = context.model(project.config.model)
    if model and context.policy.critic.model_review:
        _require_budget(context)  # before the model is paid to read what cannot be measured
    rules = RuleReview(project)
    critic = Critic(project, context.policy, context.workspace, context.ledger, model, rules)
    screening = await critic.screen(fork, only_harness, Purpose("critic"))
    for waiver in screening.waived:
        context.progress.say(str(waiver))
    return screening.findings


async def _measure(context: Invocation, request: _Request, edits: Sequence[Edit]) -> Verdict:
    fork, commit, evaluator = request.fork, request.commit, context.evaluator(request.setup_key)
    others = read_logs(context.project.repo, "reviews", but=context.log.name)
    peaks = _peaks(context.project, fork, others)
    if "review" not in context.log.state.reserved:
        _reserve_trials(context, evaluator, [fork, commit, *peaks], others, request.reuse_hours)
    terms = await _terms(context, evaluator, [fork, commit, *peaks])
    suite = context.method.suite_name(evaluator)
    background = replace(
        background_of_branch(context.project, fork, commit, edits, suite), peaks=peaks
    )
    return await context.method.judge.on_new_trials(evaluator, terms, background, commit[:7])


def _reserve_trials(
    context: Invocation,
    evaluator: Evaluator,
    commits: list[str],
    others: Sequence[RunState],
    reuse_hours: float,
) -> None:
    """Reserves trial numbers: unused ones, or those of a running or recent review of this base.

    Trials that the base had as a candidate are never reused, since it was accepted for their luck.
    """
    base, *rest = commits
    purpose = base_purpose(context.project.harness_at(base), evaluator.setup_key, context.seed)
    trials = [trial for own in evaluator.history(base).values() for trial in own]
    since, unused = time.time() - reuse_hours * 3600, evaluator.first_unused_trial(rest)
    fair = (
        first
        for first in {other.reserved[purpose] for other in others if purpose in other.reserved}
        if first >= unused and all(trial.at > since for trial in trials if trial.number >= first)
    )
    key = measurement_key(context.project.harness_at(base), evaluator.setup_key)
    unfinished = [o.reserved.get(purpose, -1) for o in others if o.review is None]
    at_work = [
        first for first in unfinished if first >= unused and is_shared(context.project.repo, key)
    ]
    first = min([*fair, *at_work], default=evaluator.first_unused_trial(commits))
    context.log.record(events.Reserved("review", first), events.Reserved(purpose, first))


async def _terms(
    context: Invocation, evaluator: Evaluator, commits: list[str]
) -> events.ProofOpened:
    """Fixes the terms of the comparison. With a larger budget, it continues its earlier trials."""
    state, ledger = context.log.state, context.ledger
    funds = digest(ledger.budget.rollouts, ledger.budget.usd, context.policy.gate.error_rate)
    if state.proofs and state.proofs[-1].terms.funds == funds:
        return state.proofs[-1].terms
    first = state.reserved["review"]
    _require_budget(context)
    if ledger.budget.usd is not None and not state.proofs:
        # One rollout tells the price.
        async with open_harness(evaluator, commits[0], "the base", is_shared=True) as base:
            await base.require(context.project.suite.judged[:1], range(first, first + 1))
        _require_budget(context)
    rollouts = int(min(ledger.spent.rollouts + ledger.rollouts_left, 10**6))
    rate = context.policy.gate.error_rate
    terms = events.ProofOpened(commits[0], commits[1], "", first, rollouts, rate, funds=funds)
    context.log.record(terms)
    if context.method.comparer.most_rollouts:
        context.progress.say(f"Comparing in at most {counted(rollouts, 'rollout')}.")
    return terms


def _require_budget(context: Invocation) -> None:
    """Raises if the budget is too small to start a comparison. One that has begun goes on."""
    if not context.log.state.proofs:
        needed = context.method.comparer.least_rollouts - context.ledger.spent.rollouts
        context.ledger.require_rollouts(max(needed, 0), "a comparison")


def _peaks(project: Project, fork: str, others: Sequence[RunState]) -> list[str]:
    """Follows accepted reviews back from the base, so that merged savings do not add up."""
    reviews = (state.review for state in others)
    led_to = {r.harnesses[1]: r for r in reviews if r and r.verdict.outcome == "accepted"}
    steps: list[tuple[str, Verdict]] = []
    key = project.harness_at(fork).key
    while earlier := led_to.pop(key, None):
        versions = versions_of(project.repo, earlier)
        steps.insert(0, (versions[0] if versions else earlier.base, earlier.verdict))
        key = earlier.harnesses[0]
    return list(filter(project.repo.objects.exists, allowance.peaks(steps)))


def _copy_harnesses(
    repo: Repository, commit: str, before: Mapping[str, Entry], after: Mapping[str, Entry]
) -> str | None:
    """Commits `after` on a root commit of `before`, so that the journal keeps no other history.

    Returns None if either has a secret.
    """
    objects = repo.objects
    trees = [objects.edit_tree(None, files) for files in (before, after)]
    for tree, files in zip(trees, (before, dict(after.items() - before.items())), strict=True):
        if any(secret_lines(path, objects.read(tree, path) or b"") for path in files):
            return None
    when = objects.time_of(commit)  # `blame` takes no line from a version that came later
    base = objects.add_commit(trees[0], [], "Reviewed harness: the base\n", when)
    return objects.add_commit(trees[1], [base], f"Reviewed harness: {commit}\n", when)
