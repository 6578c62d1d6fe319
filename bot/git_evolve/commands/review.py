"""`review`: screen, measure and judge any branch. It moves no branch."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from git_evolve import events
from git_evolve.budget.ledger import Ledger
from git_evolve.commands.common.invocation import Invocation
from git_evolve.commands.common.job import Job, starting_over
from git_evolve.commands.common.loading import choose_policy, load_project
from git_evolve.config.paths import PathSet
from git_evolve.critic.rule_review import RuleReview
from git_evolve.engine.background import background_of_branch
from git_evolve.engine.holds import sensitive
from git_evolve.errors import BudgetSpentError, ConfigError
from git_evolve.evals.conditions.current import CurrentConditions, key_in_use
from git_evolve.evals.evaluator import Evaluator
from git_evolve.evals.grading import regrade
from git_evolve.evals.harness import open_harness
from git_evolve.evals.shared import is_shared
from git_evolve.llm.client import Purpose
from git_evolve.progress import Progress
from git_evolve.project.base import Project
from git_evolve.project.drafts import declared_edits
from git_evolve.project.setup_key import base_purpose
from git_evolve.records import Edit, Finding, Spend, Trial, Verdict, counted, digest, summarise
from git_evolve.redaction import secret_lines
from git_evolve.stats import allowance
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
            reviewed = _Review(context, fork, commit, setup, reuse_hours).conclude(harnesses)
            if reviewed != log.state.review:
                log.record(reviewed)
            own = (reviewed, log.state.spent)
            if not notes.write_review(repo, [*_of_other_configs(repo, commit), own]):
                progress.say(f"{commit[:7]} keeps the note that its run gave it.")
            changed = changed_tasks(log.results, reviewed.verdict.comparison)
            return notes.review_entry(*own) | {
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
    journal = Journal(project.repo)
    present = CurrentConditions(project, project.config.runner, progress)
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


class _Review:
    """Judges the harness of `commit` against that of `fork`, with a budget of its own."""

    def __init__(
        self, context: Invocation, fork: str, commit: str, setup_key: str, reuse_hours: float
    ) -> None:
        self.context, self.project, self.state = context, context.project, context.log.state
        self.fork, self.commit, self.setup_key = fork, commit, setup_key
        self.reuse_hours = reuse_hours
        self.ledger = context.ledger = self._ledger()

    def conclude(self, harnesses: tuple[str, str]) -> events.Reviewed:
        context, project, fork, commit = self.context, self.project, self.fork, self.commit
        repo, measured = project.repo, project.with_harness_of(fork, commit)
        outside = tuple(sorted(repo.objects.differences(measured, commit)))
        paths = sorted(repo.objects.differences(fork, measured))
        edits = declared_edits(project, fork, commit, paths)
        verdict, findings = UNCHANGED, list[Finding]()
        if harnesses[0] != harnesses[1]:
            verdict, findings = context.job.run(self._judge(edits), context.log, context.progress)
        if outside:
            left = f"{counted(len(outside), 'changed file')} outside the harness went unmeasured"
            left += "".join(
                f" (in {p}, all but the prompts)" for p in outside if p in project.inline.paths
            )
            verdict = replace(verdict, reason=f"{verdict.reason}; {left}")
        verdict = replace(verdict, sensitive=sensitive(project, fork, commit, edits))
        kept = _copy_harnesses(project, fork, commit) if verdict.comparison else None
        config = repo.config_file.path
        return events.Reviewed(
            commit, fork, harnesses, verdict, edits, tuple(findings), outside, kept, config
        )

    def _key_of(self, commit: str) -> str:
        return measurement_key(self.project.harness_at(commit), self.setup_key)

    def _ledger(self) -> Ledger:
        """Its budget covers all the times that this review is run, less what has been voided."""
        config, accounts = self.project.config, self.state.accounts()
        if (rollouts := config.budget.rollouts) is None:
            rollouts = self.context.method.comparer.most_rollouts
        if (paid := accounts.get("agent")) and (voided := self._voided()):
            prices = (config.runner.usd_per_rollout if t.usd is None else t.usd for t in voided)
            refund = sum((Spend.of(price, rollouts=1) for price in prices), Spend())
            accounts["agent"] = paid.without(refund)
        return self.context.new_ledger(rollouts, accounts)

    def _voided(self) -> list[Trial]:
        project, results, warn = self.project, self.context.log.results, self.context.progress.warn
        first, voided = self.state.reserved.get("review", math.inf), {}
        for key in map(self._key_of, (self.fork, self.commit)):
            regrade(results, key, project.config.grader, project.suite.all, warn)
            standing = {(t.task, t.number, t.at) for t in results.trials(key).values()}
            for trial in results.journalled(key) if results.voids else ():
                name = (trial.task, trial.number, trial.at)
                if trial.number >= first and name not in standing and results.is_void(key, trial):
                    voided[key, name] = trial
        return list(voided.values())

    async def _judge(self, edits: Sequence[Edit]) -> tuple[Verdict, list[Finding]]:
        try:
            if findings := await self._screen():
                return Verdict("screened", summarise(findings), "critic"), findings
            return await self._measure(edits), []
        except BudgetSpentError as spent:
            if spent.is_pause:
                reason = f"{spent}; the same command carries on"
                return Verdict("inconclusive", reason, "unmeasured"), []
            path = self.project.repo.config_file.path
            raise ConfigError(f"{path}: budget: too small to review: {spent}. Raise it.") from None

    async def _screen(self) -> list[Finding]:
        context, project = self.context, self.project
        if context.model and context.policy.critic.model_review:
            self._require_budget()  # before the model is paid to read what cannot be measured
        critic = context.critic(RuleReview(project), context.model)
        only_harness = project.harness_change(self.fork, self.commit)
        screening = await critic.screen(self.fork, only_harness, Purpose("critic"))
        for waiver in screening.waived:
            context.progress.say(str(waiver))
        return screening.findings

    async def _measure(self, edits: Sequence[Edit]) -> Verdict:
        project, method, commit = self.project, self.context.method, self.commit
        evaluator = self.context.evaluator(setup_key=self.setup_key)
        others = read_logs(project.repo, "reviews", but=self.context.log.name)
        peaks = _peaks(project, self.fork, others)
        if "review" not in self.state.reserved:
            self._reserve_trials(evaluator, [commit, *peaks], others)
        terms, suite = await self._terms(evaluator), method.suite_name(evaluator)
        background = background_of_branch(project, self.fork, commit, edits, suite)
        background = replace(background, peaks=peaks)
        return await method.judge.on_new_trials(evaluator, terms, background, commit[:7])

    def _reserve_trials(
        self, evaluator: Evaluator, rivals: list[str], others: Sequence[RunState]
    ) -> None:
        """Reserves trial numbers: unused ones, or those of a running or recent review of this base.

        Trials that the base had as a candidate are never reused, since it was accepted for their
        luck.
        """
        base, project = self.fork, self.project
        purpose = base_purpose(project.harness_at(base), self.setup_key, self.context.seed)
        trials = [trial for own in evaluator.history(base).values() for trial in own]
        since, unused = time.time() - self.reuse_hours * 3600, evaluator.first_unused_trial(rivals)

        def may_share(other: RunState, first: int) -> bool:
            is_recent = all(trial.at > since for trial in trials if trial.number >= first)
            return is_recent or (not other.review and is_shared(project.repo, self._key_of(base)))

        reserved = ((other, other.reserved.get(purpose, -1)) for other in others)
        shared = (first for other, first in reserved if first >= unused and may_share(other, first))
        first = min(shared, default=evaluator.first_unused_trial([base, *rivals]))
        self.context.log.record(events.Reserved("review", first), events.Reserved(purpose, first))

    async def _terms(self, evaluator: Evaluator) -> events.ProofOpened:
        """Fixes the terms of the comparison. With a larger budget, it continues its trials."""
        state, ledger, rate = self.state, self.ledger, self.context.policy.gate.error_rate
        funds = digest(ledger.budget.rollouts, ledger.budget.usd, rate)
        if state.proofs and state.proofs[-1].terms.funds == funds:
            return state.proofs[-1].terms
        first = state.reserved["review"]
        self._require_budget()
        if ledger.budget.usd is not None and not state.proofs:
            # One rollout tells the price.
            async with open_harness(evaluator, self.fork, "the base", is_shared=True) as base:
                await base.require(self.project.suite.judged[:1], range(first, first + 1))
            self._require_budget()
        rollouts = int(min(ledger.spent.rollouts + ledger.rollouts_left, 10**6))
        terms = events.ProofOpened(self.fork, self.commit, "", first, rollouts, rate, funds=funds)
        self.context.log.record(terms)
        if self.context.method.comparer.most_rollouts:
            self.context.progress.say(f"Comparing in at most {counted(rollouts, 'rollout')}.")
        return terms

    def _require_budget(self) -> None:
        """Raises if the budget is too small to start a comparison. One that has begun goes on."""
        if not self.state.proofs:
            needed = self.context.method.comparer.least_rollouts - self.ledger.spent.rollouts
            self.ledger.require_rollouts(max(needed, 0), "a comparison")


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


def _copy_harnesses(project: Project, fork: str, commit: str) -> str | None:
    """Commits its harness on a root commit of the fork's, so the journal keeps no other history.

    Returns None if either has a secret.
    """
    objects = project.repo.objects
    before, after = project.harness_files(fork), project.harness_files(commit)
    trees = [objects.edit_tree(None, files) for files in (before, after)]
    for tree, files in zip(trees, (before, dict(after.items() - before.items())), strict=True):
        if any(secret_lines(path, objects.read(tree, path) or b"") for path in files):
            return None
    when = objects.time_of(commit)  # `blame` takes no line from a version that came later
    base = objects.add_commit(trees[0], [], "Reviewed harness: the base\n", when)
    return objects.add_commit(trees[1], [base], f"Reviewed harness: {commit}\n", when)
