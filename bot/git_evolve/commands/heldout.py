"""`test`: compares a harness with the run's start, on tasks that played no part in choosing it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from git_evolve import redaction
from git_evolve.commands.common.invocation import Invocation, reopen_run
from git_evolve.concurrency import run_async
from git_evolve.config.parsing import Document
from git_evolve.config.programs import Runner
from git_evolve.engine.pairing import Pairing
from git_evolve.errors import ConfigError
from git_evolve.evals.backends.environment import SetupError
from git_evolve.evals.evaluator import Evaluator
from git_evolve.evals.harness import MeasuredHarness, open_harness
from git_evolve.events import Reserved, Tested, TestOpened
from git_evolve.progress import Progress
from git_evolve.project.base import Project
from git_evolve.project.setup_key import base_purpose
from git_evolve.project.suite import refuse_overlap
from git_evolve.project.task_files import read_from_disk
from git_evolve.records import Comparison, Measurement, Spend, Task, digest
from git_evolve.stats import statistics
from git_evolve.stats.shifts import with_shifts
from git_evolve.store.git.repository import Repository
from git_evolve.store.state import notes
from git_evolve.store.state.run_log import read_logs

_SAME = "nothing has been accepted there, so it is the harness that the run started from"


@dataclass(frozen=True)
class TestPlan:
    """What the user asked `git evolve test` to measure, on which tasks and with which runner."""

    revision: str | None = None
    tasks_file: str | None = None
    runner_command: str | None = None
    env: Sequence[str] = ()
    trials: int | None = None
    fresh: bool = False


def test(repo: Repository, name: str, plan: TestPlan, progress: Progress) -> dict[str, Any]:
    with reopen_run(repo, name, progress) as context:
        project, state = context.project, context.log.state
        tasks, runner = _tasks(project, plan.tasks_file), _runner(project, plan)
        commit = repo.resolve(plan.revision) if plan.revision else state.incumbent
        result: dict[str, Any] = {"start": state.start, "commit": commit}
        result["suite"] = plan.tasks_file or "heldout"
        result["runner"] = redaction.map_strings(runner.command, redaction.redact_secrets)
        if project.same_harness(state.start, commit):
            result["reason"] = _SAME
            if plan == TestPlan():  # any option asks for a measurement all the same
                return result | _unmeasured(tasks)
        if not plan.revision and len(state.restarts) > 1:
            progress.warn(f"{state.branch} also holds changes by people, which this measures too.")
        evaluator = context.evaluator_aside(runner, tasks)
        before, after, runs, comparison = run_async(
            _compare(context, evaluator, plan, commit, tasks)
        )
        result |= _result(before, after)
        result["base_twice"] = _base_twice(runs, after) if len(runs) == 2 else None
        earlier = (
            test for state in read_logs(repo, "runs", with_discarded=True) for test in state.tests
        )
        is_new = evaluator.ledger.spent != Spend()
        result["looks"] = is_new + sum(test.result["suite"] == result["suite"] for test in earlier)
        if is_new:
            context.log.record(Tested(comparison, result))
        return result


async def _compare(
    context: Invocation, evaluator: Evaluator, plan: TestPlan, commit: str, tasks: Sequence[Task]
) -> tuple[Measurement, Measurement, list[Measurement], str]:
    """The start's trials, those of `commit`, the start's first two passes, and the test's name."""
    state = context.log.state
    async with (
        open_harness(evaluator, state.start, "the run's start") as base,
        open_harness(evaluator, commit, commit[:7]) as evolved,
    ):
        repeats = plan.trials or context.policy.gate.trials
        base_repeats = plan.trials or max(repeats, 2)
        comparison = digest(base.key, evolved.key, sorted(t.key for t in tasks), repeats)
        if plan.fresh or comparison not in state.first_test_trials:
            first = max(base.next_trial(tasks), evolved.next_trial(tasks))
            purpose = base_purpose(
                context.project.harness_at(base.commit), evaluator.setup_key, context.seed
            )
            context.log.record(TestOpened(comparison, first), Reserved(purpose, first))
        first = state.first_test_trials[comparison]
        numbers = range(first, first + repeats)
        sides = {base.key: (base, range(first, first + base_repeats))}
        sides.setdefault(evolved.key, (evolved, numbers))
        await _measure(context, list(sides.values()), tasks)
        before, after = (side.stored(tasks, numbers) for side in (base, evolved))
        runs = [base.stored(tasks, range(n, n + 1)) for n in sides[base.key][1][:2]]
    return before, after, runs, comparison


def _unmeasured(tasks: Sequence[Task]) -> dict[str, Any]:
    """A result that has every key, so that a script which tests after each run goes on."""
    side = {"low": None, "high": None, "tokens": None, "missing": 0}
    return {
        "tasks": len(tasks),
        "trials": 0,
        "score": {"base": None, "candidate": None, "low": 0, "high": 0},
        "cost": {"tokens": None, "rollouts": 0, "usd": 0},
        "base": side,
        "candidate": side,
        "base_twice": None,
        "looks": 0,
    }


async def _measure(
    context: Invocation, sides: Sequence[tuple[MeasuredHarness, range]], tasks: Sequence[Task]
) -> None:
    needed = sum(side.stored(tasks, numbers).missing for side, numbers in sides)
    if needed:
        context.progress.say(f"Testing on {len(tasks)} tasks, which takes {needed} rollouts.")
    sides[0][0].evaluator.ledger.require_rollouts(needed, "the test")
    base, evolved = sides[0][0], sides[-1][0]
    await Pairing(base, evolved).queue((task, number) for number in sides[-1][1] for task in tasks)
    with suppress(SetupError):  # `require` says so
        await base.queue(tasks, sides[0][1])
    for side, numbers in sides:
        await side.require(tasks, numbers)


def _base_twice(runs: Sequence[Measurement], after: Measurement) -> dict[str, Any]:
    """Scores the better of two runs of the unedited harness, as a baseline for added cost."""
    first, second = runs
    better = {
        t.key: max(runs, key=lambda run: run.task_score(t)).trials[t.key] for t in after.tasks
    }
    best = Measurement(after.tasks, 1, better)
    low, high = statistics.unseen_gain_interval(best, after)
    return {
        "score": best.score,
        "tokens": None if first.tokens is None else first.tokens + (second.tokens or 0),
        "low": low,
        "high": high,
        "rerun_change": second.score - first.score,
    }


def _result(before: Measurement, after: Measurement) -> dict[str, Any]:
    low, high = statistics.unseen_gain_interval(before, after)
    sides = [(before.trials[task.key], after.trials[task.key]) for task in before.tasks]
    shifts = with_shifts(Comparison(before.score, after.score, low, high, None), sides)
    trials = before.all_trials + (after.all_trials if after != before else [])
    spend = sum((Spend.of(trial.usd, rollouts=1) for trial in trials), Spend())
    return {
        "tasks": len(before.tasks),
        "trials": before.repeats,
        "score": {"base": before.score, "candidate": after.score, "low": low, "high": high},
        "cost": {
            "tokens": statistics.cost_change(before, after, "tokens"),
            "rollouts": spend.rollouts,
            "usd": spend.known_usd,
        },
        "base": _side(before),
        "candidate": _side(after),
    } | notes.describe_shifts(shifts)


def _side(measurement: Measurement) -> dict[str, Any]:
    low, high = statistics.unseen_score_interval(measurement)
    return {"low": low, "high": high, "tokens": measurement.tokens, "missing": measurement.missing}


def _tasks(project: Project, path: str | None) -> Sequence[Task]:
    suite = project.suite
    if path is None:
        if not suite.heldout:
            raise project.document.error(
                ("tasks",), "has no held-out tasks. Add `heldout: FILE`, or pass --tasks FILE."
            )
        return suite.heldout
    content = read_from_disk(Path(path)) or project.read_tasks(
        project.repo.config_file.rooted(path)
    )
    if content is None:
        raise ConfigError(f"--tasks: there is no file {path}. Check the path.")
    tasks = project.task_source.read(path, content, "heldout")
    project.checks.check_answers(tasks)
    refuse_overlap([*suite.evolve, *suite.dev], tasks, f"{path} and the run's own tasks")
    return tasks


def _runner(project: Project, plan: TestPlan) -> Runner:
    runner = project.config.runner
    replaced = {entry.partition("=")[0] for entry in plan.env}
    redaction.add_variables(dict(entry.split("=", 1) for entry in plan.env if "=" in entry))
    kept = [entry for entry in runner.env if entry.partition("=")[0] not in replaced]
    changes = {"command": plan.runner_command or runner.command, "env": [*kept, *plan.env]}
    return Document("--runner", runner.model_dump() | changes, None).validate(Runner)
