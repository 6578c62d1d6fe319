"""`check`: does the working copy's config work, what will a run cost, and what can it detect?"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from git_evolve.budget.ledger import Ledger
from git_evolve.commands.checks.files_in_use import FilesInUse
from git_evolve.commands.checks.grader import check_grader
from git_evolve.commands.checks.headroom import check_headroom
from git_evolve.commands.checks.models import check_models
from git_evolve.commands.checks.replay import ReplayCheck
from git_evolve.commands.common.loading import choose_policy, load_project
from git_evolve.commands.common.readiness import missing_variables, require_agent
from git_evolve.concurrency import run_async
from git_evolve.config.policy import Policy
from git_evolve.config.schema import read_config
from git_evolve.errors import BudgetSpentError, OutageError
from git_evolve.evals.backends.confined.confinement import built_in
from git_evolve.evals.backends.environment import find_copies
from git_evolve.evals.backends.visible_files import hidden_files
from git_evolve.evals.evaluator import Evaluator
from git_evolve.evals.gateway.replies import Replies
from git_evolve.evals.harness import MeasuredHarness, open_harness
from git_evolve.events import Spent
from git_evolve.events.search import PairsSplit
from git_evolve.methods import method_for
from git_evolve.progress import Progress
from git_evolve.project.base import Project
from git_evolve.project.detection.answers import answer_fields, exposure
from git_evolve.project.setup_key import setup_key
from git_evolve.project.suite import TaskSource
from git_evolve.project.task_files import read_from_disk
from git_evolve.proposers.choice import make_proposer, require_mixes
from git_evolve.records import Spend, Task, Trial, counted
from git_evolve.stats.power import GAINS, reach, smallest_gain_of
from git_evolve.store.git.repository import Repository
from git_evolve.store.git.workspace import Workspace, open_workspace
from git_evolve.store.journal.results import Result, Results

_FIRST_TRIES, _REPEATED_TASKS, _LISTED = 3, 5, 5


def check(repo: Repository, progress: Progress) -> dict[str, Any]:
    with open_workspace(repo) as workspace:
        project = _open_working_copy(workspace, repo, progress)
        config, suite = project.config, project.suite
        unused: list[str] = []
        policy = choose_policy(project, None, unused.append)
        ledger = Ledger(config.budget, save=lambda spent, _: progress.paid(spent.spend))
        if config.proposer:
            make_proposer(project, workspace, ledger, progress)
        if config.has_external_proposer:
            require_mixes(project, policy)
        require_agent(project)
        models, of_models = check_models(config, ledger, progress)
        tried = run_async(_try_a_task(project, workspace, progress))
    trial, spend, identical, gateway, doubts = tried
    forecast = method_for(project, policy).forecast()
    baseline, per_candidate, proof = forecast.baseline, forecast.per_candidate, forecast.proof
    candidates = _affordable(project, baseline + proof, per_candidate, spend.known_usd)
    rollouts = baseline + proof + candidates * per_candidate
    return {
        "tasks": {name: len(getattr(suite, name)) for name in ("evolve", "dev", "heldout")},
        "harness_files": len(project.harness_files(project.commit)),
        "trial": {
            "id": next(task.id for task in suite.evolve if task.key == trial.task),
            "score": trial.score,
            "tokens": trial.tokens,
            "usd": spend.known_usd,
        },
        "models": models,
        "gateway": gateway,
        "expected": {
            "baseline": baseline,
            "proof": proof,
            "per_candidate": per_candidate,
            "candidates": candidates,
            "rollouts": rollouts,
            "usd": None if spend.known_usd is None else rollouts * spend.known_usd,
        },
        "smallest_gain": forecast.smallest_gain,
        "reach": _reach(project, policy, spend.known_usd, is_deterministic=bool(identical)),
        "config": repo.config_file.path,
        "repeats_vary": not identical,
        "warnings": unused
        + project.task_source.warnings
        + of_models
        + doubts
        + list(missing_variables(project))
        + _exposed_answers(project)
        + _readable_answers(project)
        + _warnings(project, trial, candidates, baseline + per_candidate + proof, identical),
    }


def _reach(
    project: Project, policy: Policy, price: float | None, *, is_deterministic: bool
) -> dict[str, Any]:
    """What one review and one test can show, and what smaller gains would take."""
    suite, budget = project.suite, project.config.budget
    rollouts = policy.gate.max_rollouts if budget.rollouts is None else budget.rollouts
    if budget.usd is not None and price:
        rollouts = min(rollouts, int(budget.usd / price))
    pairs = min(rollouts // 2, len(suite.judged)) if is_deterministic else rollouts // 2
    needs = (reach(gain, len(suite.judged), is_deterministic=is_deterministic) for gain in GAINS)

    def priced(rollouts: int) -> dict[str, float | None]:
        return {"rollouts": rollouts, "usd": None if price is None else round(rollouts * price, 6)}

    return {
        "review": {"smallest_gain": smallest_gain_of(pairs), **priced(2 * pairs)},
        "test": {"smallest_gain": smallest_gain_of(len(suite.heldout))} if suite.heldout else None,
        "gains": [asdict(each) | priced(each.rollouts) for each in needs],
    }


def list_tasks(source: Repository | Path, progress: Progress) -> list[dict[str, Any]]:
    """Those of the working copy's config, or of a file, which has no splits."""
    if isinstance(source, Path):
        reader = TaskSource(())
        found = reader.read(str(source), read_from_disk(source) or b"", "evolve")
        splits: dict[Any, Any] = {None: found}
    else:
        with open_workspace(source) as workspace:
            project = _open_working_copy(workspace, source, progress)
            reader, splits = project.task_source, vars(project.suite)
    for warning in reader.warnings:
        progress.warn(warning)
    return [
        {"id": task.id, "split": split, "task": dict(sorted(task.fields.items()))}
        for split, tasks in splits.items()
        for task in tasks
    ]


def _open_working_copy(workspace: Workspace, repo: Repository, progress: Progress) -> Project:
    """What `copy` names stays out of git's objects, even if git does not ignore it."""
    copied: list[str] = []
    if (file := repo.root / repo.config_file.path).is_file():
        config, _ = read_config(repo.config_file, file.read_bytes())
        copied = config.runner.copied + (config.grader.copied if config.grader else [])
    return load_project(repo, workspace.working_copy(but=copied), progress, fresh=True)


async def _try_a_task(
    project: Project, workspace: Workspace, progress: Progress
) -> tuple[Trial, Spend, int, dict[str, Any] | None, list[str]]:
    """Also says on how many tasks repeats were identical; 0 if any differed. And what is replayed.

    Really runs them every time, and stores nothing: the working copy is no commit.
    """
    config, log = project.config, _Unstored(Results(project.repo, None), progress)
    # Only the dollar cap is kept: a budget that is too small is reported, not refused.
    budget = config.budget.model_copy(update={"rollouts": None})
    ledger = Ledger(budget, save=log.keep, usd_per_rollout=config.runner.usd_per_rollout)
    key = setup_key(project, config.runner)
    runner = config.runner.model_copy(update={"check_files": False})  # it has a stronger check
    evaluator = Evaluator(
        project, workspace, runner, key, log, ledger, progress, 0, 0, logs_denials=True
    )
    evaluator.replies = Replies(workspace.new_folder())
    async with open_harness(evaluator, project.commit, "the working copy") as measured:
        once = runner.model_copy(update={"retries": 0})
        await measured.prepare()
        replay, for_setup = ReplayCheck(evaluator), ledger.spent
        in_use = FilesInUse(replace(evaluator, runner=once), measured)
        for task in project.suite.evolve[:_FIRST_TRIES]:
            measurement = await measured.measure([task], range(1))
            # An agent may well crash on one task; an outage is the same for all.
            if not (measurement.missing and measured.has_crashed):
                break
        if measurement.missing:
            raise OutageError(
                f"No result for {measurement.problem}\nThe runner works in a fresh checkout. It "
                "gets the variables listed under `runner.env`, the ignored files listed under "
                "`runner.copy`, and what `runner.setup` installs."
            )
        trial = measurement.all_trials[0]
        price = Spend.of(ledger.spent.without(for_setup).known_usd, rollouts=1)
        gateway, of_gateway = await replay.check(task)
        identical = await _identical_repeats(measured, project.suite.evolve)
        try:
            doubts = (
                await in_use.check(task, trial, is_deterministic=bool(identical))
                if config.runner.check_files
                else []
            )
        except BudgetSpentError:
            doubts = ["The budget left no room to prove that the harness's files are what runs."]
        doubts += await check_headroom(measured)
    return trial, price, identical, gateway, of_gateway + doubts + await check_grader(evaluator)


@dataclass
class _Unstored:
    results: Results
    progress: Progress
    split_pairs: tuple[()] = ()

    def record(self, *new: PairsSplit) -> None:
        """Nothing is compared."""

    def checkpoint(self) -> None:
        """Nothing is committed."""

    def keep(self, spent: Spent, result: Result | None) -> None:
        self.progress.paid(spent.spend)
        if result:
            self.results.add(result)


async def _identical_repeats(measured: MeasuredHarness, tasks: Sequence[Task]) -> int:
    """Stops at the first difference, which for most agents takes one more rollout."""
    tasks = tasks[:_REPEATED_TASKS]
    try:
        for task in tasks:
            trials = (await measured.measure([task], range(2))).all_trials
            if len({trial.outcome for trial in trials}) != 1:
                return 0
    except BudgetSpentError:
        return 0
    return len(tasks)


def _affordable(project: Project, baseline: int, per_candidate: int, price: float | None) -> int:
    policy = project.policy
    budget = project.budget(policy)
    limits = [policy.rounds and policy.rounds * policy.candidates, budget.proposals]
    for rollouts in (budget.rollouts, budget.usd / price if budget.usd and price else None):
        if rollouts is not None:
            limits.append(max(int(rollouts - baseline) // per_candidate, 0))
    return min(limit for limit in limits if limit is not None)


def _exposed_answers(project: Project) -> list[str]:
    """An eval tool that lists its own tasks also says which of their fields are private."""
    tasks = project.suite.evolve
    if not project.config.tasks.paths:
        return []
    if not any(task.private for task in tasks):
        return [exposure(list(dict.fromkeys(name for task in tasks for name in task.record)))]
    return [
        f"The proposer will see {name}, which seems to hold answers. List it under `tasks.private`."
        for name in answer_fields([task.public for task in tasks])
    ]


def _readable_answers(project: Project) -> list[str]:
    """What the built-in sandbox has to leave in reach of edited code."""
    if (sandbox := built_in(project.config.sandbox)) is None:
        return []
    left = project.task_files - hidden_files(project, sandbox, project.config.runner)
    if not left:
        return []
    more = f" and {len(left) - _LISTED} more" if len(left) > _LISTED else ""
    listed = ", ".join(sorted(left)[:_LISTED]) + more
    return [f"Your runner loads its own tasks, so edited code can read them too: {listed}."]


def _warnings(
    project: Project, trial: Trial, candidates: int, needed: int, identical: int
) -> list[str]:
    config = project.config
    warnings = [
        f"runner.copy names {pattern}, which this checkout lacks."
        for pattern in config.runner.copied
        if not any(find_copies(project.repo.root, [pattern]))
    ]
    if not candidates:
        warnings.append(
            f"The budget covers no candidate: the baseline and the first take "
            f"{counted(needed, 'rollout')} and a proposal."
        )
    if identical:
        warnings.append(
            f"Repeats show no variance on {counted(identical, 'task')}. If the harness caches its "
            "answers or fixes its seed, a repeat is no fresh evidence, and the default gate counts "
            "each task once: only more tasks can show a smaller gain."
        )
    if trial.tokens is None and config.cost == "tokens":
        warnings.append("The runner reports no `tokens`, so nothing holds back their growth.")
    if not config.proposer:
        warnings.append("There is no `proposer`, which `run` needs.")
    if not project.suite.heldout:
        warnings.append("There are no held-out tasks, so `test` cannot speak of unseen ones.")
    return warnings
