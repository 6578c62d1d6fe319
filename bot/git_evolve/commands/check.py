"""`check`: does the working copy's config work, what will a run cost, and what can it detect?"""

import os
import shutil
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from git_evolve.budget.ledger import Ledger
from git_evolve.commands.checks.grader import check_grader
from git_evolve.commands.checks.models import check_models
from git_evolve.commands.checks.runner import Tried, check_runner, unstored_evaluator
from git_evolve.commands.common.loading import choose_policy, load_project
from git_evolve.concurrency import run_async
from git_evolve.config.policy import Policy
from git_evolve.config.programs import AGENT_PROGRAMS
from git_evolve.config.schema import read_config
from git_evolve.evals.backends.confined.confinement import built_in
from git_evolve.evals.backends.environment import find_copies
from git_evolve.evals.backends.visible_files import hidden_files
from git_evolve.evals.runners.coding_agents import PRESETS
from git_evolve.methods import method_for
from git_evolve.progress import Progress
from git_evolve.project.base import Project
from git_evolve.project.detection.answers import answer_fields, exposure
from git_evolve.project.suite import TaskSource
from git_evolve.project.task_files import read_from_disk
from git_evolve.proposers.choice import make_proposer, require_mixes
from git_evolve.records import counted, join_first
from git_evolve.stats.power import GAINS, reach, smallest_gain_of
from git_evolve.store.git.repository import Repository
from git_evolve.store.git.workspace import Workspace, open_workspace

_LISTED = 5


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
        _require_agent(project)
        models, of_models = check_models(config, ledger, progress)
        tried = run_async(_try_programs(project, workspace, progress))
    forecast = method_for(project, policy).forecast(tried.usd)
    baseline, per_candidate, proof = forecast.baseline, forecast.per_candidate, forecast.proof
    candidates = _affordable(project, baseline + proof, per_candidate, tried.usd)
    rollouts = baseline + proof + candidates * per_candidate
    return {
        "tasks": {name: len(getattr(suite, name)) for name in ("evolve", "dev", "heldout")},
        "harness_files": len(project.harness_files(project.commit)),
        "trial": {
            "id": tried.task.id,
            "score": tried.trial.score,
            "tokens": tried.trial.tokens,
            "usd": tried.usd,
        },
        "models": models,
        "gateway": tried.gateway,
        "expected": {
            "baseline": baseline,
            "proof": proof,
            "per_candidate": per_candidate,
            "candidates": candidates,
            "rollouts": rollouts,
            "usd": None if tried.usd is None else rollouts * tried.usd,
        },
        "smallest_gain": forecast.smallest_gain,
        "reach": _reach(project, policy, tried.usd, is_deterministic=bool(tried.identical)),
        "config": repo.config_file.path,
        "repeats_vary": not tried.identical,
        "warnings": unused
        + project.task_source.warnings
        + of_models
        + tried.warnings
        + list(_missing_variables(project))
        + _exposed_answers(project)
        + _readable_answers(project)
        + _warnings(project, tried, candidates, baseline + per_candidate + proof),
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


async def _try_programs(project: Project, workspace: Workspace, progress: Progress) -> Tried:
    evaluator = unstored_evaluator(project, workspace, progress)
    tried = await check_runner(evaluator)
    tried.warnings += await check_grader(evaluator)
    return tried


def _require_agent(project: Project) -> None:
    config, proposer = project.config, project.config.proposer
    is_in_docker = config.proposer_sandbox and config.proposer_sandbox.is_docker
    if not proposer or not proposer.agent or proposer.command or is_in_docker:
        return
    if not shutil.which(program := AGENT_PROGRAMS[proposer.agent]):
        problem = f"`{program}` is not on PATH. Install it, or give `proposer.command`."
        raise project.document.error(("proposer", "agent"), problem)


def _missing_variables(project: Project) -> Iterator[str]:
    """Warn of unset variables. A program may have its own login, so they are no error."""
    config, proposer = project.config, project.config.proposer
    wanted = {"runner.env": config.runner.env, "proposer.env": proposer.env if proposer else []}
    if proposer and proposer.agent:
        keys = [name for name in PRESETS[proposer.agent].env if name.endswith("_KEY")]
        wanted[f"`agent: {proposer.agent}`"] = [] if proposer.env else keys
    for place, names in wanted.items():
        unset = [name for name in names if name.isidentifier() and name not in os.environ]
        unset = [name for name in unset if not name.endswith("_BASE_URL")]  # each has a default
        if unset and not (place == "runner.env" and config.runner.copied):
            yield f"{place} needs {', '.join(unset)}, which your environment does not set."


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
    if not (listed := join_first(sorted(left), _LISTED)):
        return []
    return [f"Your runner loads its own tasks, so edited code can read them too: {listed}."]


def _warnings(project: Project, tried: Tried, candidates: int, needed: int) -> list[str]:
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
    if identical := tried.identical:
        warnings.append(
            f"Repeats show no variance on {counted(identical, 'task')}. If the harness caches its "
            "answers or fixes its seed, a repeat is no fresh evidence, and the default gate counts "
            "each task once: only more tasks can show a smaller gain."
        )
    if tried.trial.tokens is None and config.cost == "tokens":
        warnings.append("The runner reports no `tokens`, so nothing holds back their growth.")
    if not config.proposer:
        warnings.append("There is no `proposer`, which `run` needs.")
    if not project.suite.heldout:
        warnings.append("There are no held-out tasks, so `test` cannot speak of unseen ones.")
    return warnings
