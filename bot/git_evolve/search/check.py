"""`check`: does the working copy's config work, what will a run cost, and what can it detect?"""

from collections.abc import Sequence
from typing import Any

from git_evolve.errors import BudgetSpentError, OutageError
from git_evolve.events import Spent
from git_evolve.progress import Progress
from git_evolve.records import Spend, Task, Trial, counted
from git_evolve.roles.model.client import Model
from git_evolve.search.context import budget_for, make_proposer
from git_evolve.search.tryout_gate import make_gate
from git_evolve.store.project import Project
from git_evolve.store.repository import Repository
from git_evolve.store.results import Result, Results
from git_evolve.store.workspace import Workspace, open_workspace
from git_evolve.trials.evaluator import Evaluator, Subject
from git_evolve.trials.ledger import Ledger
from git_evolve.trials.rollouts import Billing

_REPEATED_TASKS = 5


def check(repo: Repository, progress: Progress) -> dict[str, Any]:
    with open_workspace(repo) as workspace:
        project = Project(repo, workspace.working_copy())
        config, suite, policy = project.config, project.suite, project.policy
        ledger = Ledger(config.budget)
        aims = make_proposer(project, workspace, ledger, progress).aims if config.proposer else True
        if config.model:
            Model(config.model, ledger, progress)
        trial, spend, steady = _try_a_task(project, workspace, progress)
    gate = make_gate(project, policy, aims=aims)
    baseline, (per_candidate, proof) = gate.baseline_rollouts, gate.expected_rollouts()
    candidates = _affordable(project, baseline + proof, per_candidate, spend.known_usd)
    rollouts = baseline + proof + candidates * per_candidate
    return {
        "tasks": {name: len(getattr(suite, name)) for name in ("evolve", "dev", "heldout")},
        "harness_files": len(project.harness_files(project.commit)),
        "trial": {
            "id": suite.evolve[0].id,
            "score": trial.score,
            "tokens": trial.tokens,
            "usd": spend.known_usd,
        },
        "expected": {
            "baseline": baseline,
            "proof": proof,
            "per_candidate": per_candidate,
            "candidates": candidates,
            "rollouts": rollouts,
            "usd": None if spend.known_usd is None else rollouts * spend.known_usd,
        },
        "smallest_gain": gate.smallest_gain(steady=bool(steady)),
        "repeats_vary": not steady,
        "warnings": _warnings(project, trial, candidates, baseline + per_candidate + proof, steady),
    }


def _try_a_task(
    project: Project, workspace: Workspace, progress: Progress
) -> tuple[Trial, Spend, int]:
    """Also says on how many tasks repeats were identical; 0 if any differed.

    Really runs them every time, and stores nothing: the working copy is no commit.
    """
    config, results = project.config, Results(project.repo, None)

    def remember(spent: Spent, result: Result | None) -> None:
        if result:
            results.remember(result.key, result.trial)

    # Only the dollar cap is kept: a budget that is too small is reported, not refused.
    ledger = Ledger(config.budget.model_copy(update={"rollouts": None}), save=remember)
    billing = Billing(ledger, config.runner.usd_per_rollout)
    evaluator = Evaluator(
        project, workspace, config.runner, results, lambda: None, billing, progress, 0, 0
    )
    with evaluator.subject(project.commit, "the working copy") as subject:
        measurement = subject.measure(project.suite.evolve[:1], range(1))
        price = Spend.of(ledger.spent.known_usd, rollouts=1)
        steady = 0 if measurement.missing else _identical_repeats(subject, project.suite.evolve)
    if measurement.missing:
        raise OutageError(
            f"No result for {measurement.problem}\nThe runner works in a fresh checkout, without "
            "the files that git ignores, and sees only the variables listed under `runner.env`."
        )
    return measurement.all_trials[0], price, steady


def _identical_repeats(subject: Subject, tasks: Sequence[Task]) -> int:
    """Stops at the first difference, which for most agents takes one more rollout."""
    tasks = tasks[:_REPEATED_TASKS]
    try:
        for task in tasks:
            trials = subject.measure([task], range(2)).all_trials
            if len({(trial.score, trial.tokens, trial.feedback) for trial in trials}) != 1:
                return 0
    except BudgetSpentError:
        return 0
    return len(tasks)


def _affordable(project: Project, baseline: int, per_candidate: int, price: float | None) -> int:
    policy = project.policy
    budget = budget_for(project, policy)
    limits = [policy.rounds and policy.rounds * policy.candidates, budget.proposals]
    for rollouts in (budget.rollouts, budget.usd / price if budget.usd and price else None):
        if rollouts is not None:
            limits.append(max(int(rollouts - baseline) // per_candidate, 0))
    return min(limit for limit in limits if limit is not None)


def _warnings(
    project: Project, trial: Trial, candidates: int, needed: int, steady: int
) -> list[str]:
    config = project.config
    warnings = [
        f"The guarded metric {name} was not reported, so every candidate would be rejected."
        for name in config.guards
        if name not in trial.metrics
    ]
    if not candidates:
        warnings.append(
            f"The budget covers no candidate: the baseline and the first take "
            f"{counted(needed, 'rollout')} and a proposal."
        )
    if steady:
        warnings.append(
            f"Repeats show no variance on {counted(steady, 'task')}. If the harness caches its "
            "answers or fixes its seed, a repeat is no fresh evidence, and the default gate counts "
            "each task once: only more tasks can show a smaller gain."
        )
    if trial.tokens is None:
        warnings.append("The runner reports no `tokens`, so nothing holds back their growth.")
    if not config.proposer:
        warnings.append("There is no `proposer`, which `run` needs.")
    if not project.suite.heldout:
        warnings.append("There are no held-out tasks, so `test` cannot speak of unseen ones.")
    return warnings
