"""Running a few tasks: do they work, are their calls replayed, and is it the harness that runs?"""

import json
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from typing import Any

from git_evolve.budget.ledger import Ledger
from git_evolve.config.paths import CODE
from git_evolve.errors import BudgetSpentError, ConfigError, OutageError
from git_evolve.evals.backends.reads import ReadWatch
from git_evolve.evals.evaluator import Evaluator
from git_evolve.evals.file_check import FIX
from git_evolve.evals.gateway.meter import Call
from git_evolve.evals.gateway.replies import Replies
from git_evolve.evals.harness import MeasuredHarness, open_harness
from git_evolve.events import PairsSplit, Spent
from git_evolve.progress import Progress
from git_evolve.project.base import Project
from git_evolve.project.setup_key import setup_key
from git_evolve.records import Task, Trial, as_text, clipped
from git_evolve.redaction import redact_json
from git_evolve.store.git.objects import Entry
from git_evolve.store.git.workspace import Workspace
from git_evolve.store.journal.results import Result, Results

_FIRST_TRIES, _REPEATED_TASKS = 3, 5
_FAR_MORE = 1.5
_CONTEXT, _LONGEST = 30, 90
_MARK = "git_evolve_canary"
_LINK = 0o120000
_MOST_TRIED, _FEWEST_TRIED, _NEARLY_ALL = 8, 3, 7 / 8
_Seen = dict[tuple[Task, int], tuple[Sequence[Call], float | None]]


@dataclass
class Tried:
    """What the runner did on the first task that gave a result."""

    task: Task
    trial: Trial
    usd: float | None
    gateway: dict[str, Any] | None = None
    identical: int = 0
    """On how many tasks repeats were identical; 0 if any differed."""
    warnings: list[str] = field(default_factory=list)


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


def unstored_evaluator(project: Project, workspace: Workspace, progress: Progress) -> Evaluator:
    """Really runs each task, and stores nothing: the working copy is no commit."""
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
    return evaluator


async def check_runner(evaluator: Evaluator) -> Tried:
    project, ledger, seen = evaluator.project, evaluator.ledger, _Seen()
    async with open_harness(evaluator, project.commit, "the working copy") as measured:
        await measured.prepare()
        for_setup, reads = ledger.spent, measured.services[0].launch.reads
        if evaluator.gateway:
            evaluator.gateway.seen = seen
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
        tried = Tried(task, measurement.all_trials[0], ledger.spent.without(for_setup).known_usd)
        if evaluator.gateway:
            tried.gateway, tried.warnings = await _check_replay(evaluator, task, seen)
        tried.identical = await _identical_repeats(measured, project.suite.evolve)
        try:
            if project.config.runner.check_files:
                tried.warnings += await _check_files(evaluator, tried, reads)
        except BudgetSpentError:
            no_room = "The budget left no room to prove that the harness's files are what runs."
            tried.warnings.append(no_room)
        tried.warnings += await _check_headroom(measured)
    return tried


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


async def _check_replay(
    evaluator: Evaluator, task: Task, seen: _Seen
) -> tuple[dict[str, Any], list[str]]:
    """What the gateway saw of trial 0, and how much of a second run it replays; and warnings."""
    first, reported = seen.pop((task, 0))
    second: Sequence[Call] = ()
    if first:
        # In a checkout of its own, as a candidate would be, since its path may be in a prompt.
        replay = open_harness(evaluator, evaluator.project.commit, "a replay", key="again")
        with suppress(BudgetSpentError):
            async with replay as again:
                await again.measure([task], range(1))
            second = seen.get((task, 0), ([], None))[0]
    facts = {
        "calls": len(second or first),
        "replayed": sum(not call.is_paid for call in second) if second else None,
        "first_difference": _first_difference(first, second),
    }
    if (reported or 0) <= _FAR_MORE * (tokens := sum(call.spend.tokens for call in first)):
        return facts, []
    return facts, [
        f"The runner reports {reported:,.0f} tokens for task '{task.id}', and the gateway saw "
        f"{tokens:,.0f}. If the agent also calls a model in another way, let that client read "
        "its address from a variable too, or set `runner.gateway: false`."
    ]


def _first_difference(first: Sequence[Call], second: Sequence[Call]) -> str | None:
    """Why the first call that had to be paid for again was not replayed."""
    number = next((n for n, call in enumerate(second, 1) if call.is_paid), None)
    if number is None:
        return None
    question, repeated = second[number - 1].question, {call.question.name for call in second}
    if not question.is_replayable:
        return f"call {number} has the provider run a tool or keep a state, so it is never replayed"
    earlier = next((call.question for call in first if call.question.name not in repeated), None)
    if earlier is None:
        return f"call {number} had no reply in the first run"
    # Half a secret would not be recognised, so both are redacted before they are cut.
    before, after = (json.dumps(redact_json(each.content)) for each in (earlier, question))
    if before == after:
        return f"call {number} differs in its address, a header or a value that is redacted"
    parting = next(n for n, pair in enumerate(zip_longest(before, after)) if pair[0] != pair[1])
    start = max(parting - _CONTEXT, 0)
    before, after = (clipped(text[start:], _LONGEST) for text in (before, after))
    return f"call {number} had `{before}`, and then `{after}`"


async def _check_files(evaluator: Evaluator, tried: Tried, reads: ReadWatch | None) -> list[str]:
    """Raises if no harness file had an effect, as when a copy that is installed elsewhere runs.

    Sees which files the rollouts read. Where that cannot be seen, it breaks them and looks.
    """
    files, task = evaluator.project.harness_files(evaluator.project.commit).keys(), tried.task
    read = reads.read & files if reads else set()
    code = {name for name in files if name.endswith(CODE)}
    once = replace(evaluator, runner=evaluator.runner.model_copy(update={"retries": 0}))
    if code & read or await _matter(once, code, tried):
        return []
    if not read and not await _matter(once, files - code, tried):
        if not (tried.trial.score or tried.trial.tokens):
            return [
                f"Task '{task.id}' scores 0 with the harness's files whole or broken, so it "
                "cannot show that they are what runs. List first a task that the agent solves."
            ]
        raise ConfigError(
            f"The harness's files had no effect: task '{task.id}' ran as before with them "
            f"broken, so no candidate could score differently. {FIX}"
        )
    return [f"The harness's code, such as {min(code)}, had no effect. {FIX}"] if code else []


async def _matter(evaluator: Evaluator, names: Collection[str], tried: Tried) -> bool:
    """Whether the task goes differently with these files broken."""
    if not names:
        return False
    project, objects, before = evaluator.project, evaluator.project.repo.objects, tried.trial
    broken = {name: _broken(project, name) for name in names}
    commit = objects.add_commit(objects.edit_tree(project.commit, broken), [], "A broken copy")
    async with open_harness(evaluator, commit, "a broken copy, which should fail") as measured:
        after = next(iter((await measured.measure([tried.task], range(1))).all_trials), None)
        if after is None or _MARK in after.feedback + as_text(measured.details(after)):
            return True
    if tried.identical:
        return after.outcome != before.outcome
    return bool(before.score and not after.score) or bool(before.tokens and not after.tokens)


def _broken(project: Project, name: str) -> Entry:
    """Code does not parse, since an import passes over a missing file. Others do not open."""
    objects, mode = project.repo.objects, project.harness_files(project.commit)[name].mode
    if name.endswith(CODE):
        return Entry(objects.add_blob(f"){_MARK}(\n".encode()).id, mode)
    return Entry(objects.add_blob(name.rpartition("/")[2].encode()).id, _LINK)


async def _check_headroom(measured: MeasuredHarness) -> list[str]:
    """Warns if a coding agent passes nearly all mined tasks. It stops once too many have failed."""
    project = measured.evaluator.project
    tasks, failed = project.suite.evolve[:_MOST_TRIED], 0
    if not (project.config.grader and project.config.grader.tests) or len(tasks) < _FEWEST_TRIED:
        return []
    with suppress(BudgetSpentError):
        for task in tasks:
            failed += not (await measured.measure([task], range(1))).score
            if len(tasks) - failed < _NEARLY_ALL * len(tasks):
                return []
        return [
            f"The agent passes {len(tasks) - failed} of the {len(tasks)} tasks that were tried, so "
            "little score is left to win. What a change can show is that it costs less and scores "
            "no worse."
        ]
    return []
