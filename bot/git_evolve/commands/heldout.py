"""`test`: measures what a merge adds to the user's branch, on tasks that no proposer saw."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from git_evolve import redaction
from git_evolve.commands.common.invocation import Invocation, reopen_run
from git_evolve.commands.common.job import Job, starting_over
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
from git_evolve.project.merged_commits import merged_tree, users_branch
from git_evolve.project.setup_key import base_purpose
from git_evolve.project.suite import refuse_overlap
from git_evolve.project.task_files import read_from_disk
from git_evolve.records import Comparison, Measurement, Spend, Task, Verdict, digest
from git_evolve.stats import paired, statistics
from git_evolve.stats.basis import of_measurements
from git_evolve.store.git.repository import Repository
from git_evolve.store.state import notes
from git_evolve.store.state.run_log import read_logs


@dataclass(frozen=True)
class TestPlan:
    """What the user asked `git evolve test` to measure, on which tasks and with which runner."""

    revision: str | None = None
    base: str | None = None
    tasks_file: str | None = None
    runner_command: str | None = None
    env: Sequence[str] = ()
    trials: int | None = None
    fresh: bool = False


@starting_over
def test(
    repo: Repository, name: str, plan: TestPlan, progress: Progress, job: Job | None = None
) -> dict[str, Any]:
    with reopen_run(repo, name, progress, job) as context:
        project, state = context.project, context.log.state
        (suite, tasks), runner = _tasks(context, plan.tasks_file), _runner(project, plan)
        branch = plan.base or users_branch(repo, state)
        base, commit = repo.resolve(branch), repo.resolve(plan.revision or state.incumbent)
        merged = _to_measure(context, plan, base, commit)
        result: dict[str, Any] = {"start": base, "commit": commit, "suite": suite}
        result["runner"] = redaction.map_strings(runner.command, redaction.redact_secrets)
        if project.same_harness(base, merged):
            why = "it has no edit to merge" if state.line(commit) else "nothing has been accepted"
            result["reason"] = f"{why}, so its harness is that of {branch}"
            if plan == TestPlan():  # any option asks for a measurement all the same
                return result | _unmeasured(tasks)
        context.ledger = context.new_ledger(rollouts=None)
        comparing = _compare(context, context.evaluator(runner, tasks), plan, (base, merged))
        compared, basis, figures = context.job.run(comparing, context.log, progress)
        result |= figures
        runs = read_logs(repo, "runs", with_discarded=True)
        is_known = any(test.comparison == compared for test in state.tests)
        is_new = context.ledger.spent != Spend() or not is_known
        earlier = sum(test.result["suite"] == suite for run in runs for test in run.tests)
        result["looks"] = is_new + earlier
        if is_new:
            context.log.record(Tested(compared, result, basis))
        return result


def _to_measure(context: Invocation, plan: TestPlan, base: str, commit: str) -> str:
    """The merge of `commit` into `base`. A REF that cannot be merged is taken as it is."""
    repo, state = context.project.repo, context.log.state
    if commit != state.incumbent and repo.is_ancestor(commit, base):
        return commit
    if tree := merged_tree(context.project, state, base, commit):
        is_ahead = tree == repo.objects.tree_of(commit)
        return commit if is_ahead else repo.objects.add_commit(tree, [base, commit], "Merge\n")
    if not (plan.revision or plan.base):
        raise ConfigError(
            f"{state.branch} conflicts with your branch, so there is no merge to test. "
            f"`git evolve run{state.flags} --rounds 0` takes your branch in."
        )
    context.progress.warn("The two conflict, so this compares them as they are, without a merge.")
    return commit


async def _compare(
    context: Invocation, evaluator: Evaluator, plan: TestPlan, commits: tuple[str, str]
) -> tuple[str, str, dict[str, Any]]:
    """Returns the test's name, the name of its basis, and its figures."""
    state, tasks = context.log.state, evaluator.other_tasks
    async with (
        open_harness(evaluator, commits[0], "the base") as base,
        open_harness(evaluator, commits[1], "the merge") as evolved,
    ):
        repeats = plan.trials or context.policy.gate.trials
        base_repeats = plan.trials or max(repeats, 2)
        name = digest(base.key, evolved.key, sorted(t.key for t in tasks), repeats)
        if plan.fresh or name not in state.first_test_trials:
            first = max(base.next_trial(tasks), evolved.next_trial(tasks))
            purpose = base_purpose(
                context.project.harness_at(base.commit), evaluator.setup_key, context.seed
            )
            context.log.record(TestOpened(name, first), Reserved(purpose, first))
        first = state.first_test_trials[name]
        numbers = range(first, first + repeats)
        sides = {base.key: (base, range(first, first + base_repeats))}
        sides.setdefault(evolved.key, (evolved, numbers))
        await _measure(context, list(sides.values()), tasks)
        before, after = (side.stored(tasks, numbers) for side in (base, evolved))
        runs = [base.stored(tasks, range(n, n + 1)) for n in sides[base.key][1][:2]]
        found = Verdict("inconclusive", "", comparison=_comparison(context, before, after))
        cited = Pairing(base, evolved).cite(found, of_measurements(before, after, None)).comparison
    assert cited is not None
    return name, cited.basis, _figures(before, after, runs, cited)


def _comparison(context: Invocation, before: Measurement, after: Measurement) -> Comparison:
    """The score takes the tasks as a sample. The costs have the intervals of a verdict."""
    low, high = statistics.unseen_gain_interval(before, after)
    pairs = paired.from_history(before.tasks, before.trials, after.trials)
    costs = paired.compare(pairs, statistics.Z_90, context.project.config.cost)
    return replace(costs, base=before.score, candidate=after.score, low=low, high=high)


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
    ledger, agent = context.ledger, context.log.state.accounts().get("agent")
    ledger.require_rollouts(needed, "the test")
    if context.job.usd is not None and agent and agent.rollouts:  # half a test is of no use
        ledger.require_usd(needed * agent.usd / agent.rollouts, "the test")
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


def _figures(
    before: Measurement, after: Measurement, runs: Sequence[Measurement], comparison: Comparison
) -> dict[str, Any]:
    """`runs` are the base's first two passes."""
    low, high = comparison.low, comparison.high
    trials = before.all_trials + (after.all_trials if after != before else [])
    spend = sum((Spend.of(trial.usd, rollouts=1) for trial in trials), Spend())
    return {
        "tasks": len(before.tasks),
        "trials": before.repeats,
        "score": {"base": before.score, "candidate": after.score, "low": low, "high": high},
        "cost": {"tokens": comparison.tokens, "rollouts": spend.rollouts, "usd": spend.known_usd},
        "base": _side(before),
        "candidate": _side(after),
        "base_twice": _base_twice(runs, after) if len(runs) == 2 else None,
    } | notes.describe_shifts(comparison)


def _side(measurement: Measurement) -> dict[str, Any]:
    low, high = statistics.unseen_score_interval(measurement)
    return {"low": low, "high": high, "tokens": measurement.tokens, "missing": measurement.missing}


def _tasks(context: Invocation, path: str | None) -> tuple[str, Sequence[Task]]:
    """Those of the file, or the held-out ones, or those that the run keeps back; and their name."""
    project, suite = context.project, context.project.suite
    if path is None and suite.heldout:
        return "heldout", suite.heldout
    if path is None:
        if kept_back := context.method.unseen(context.log.state):
            return "kept_back", kept_back
        raise project.document.error(
            ("tasks",), "has no held-out tasks. Add `heldout: FILE`, or pass --tasks FILE."
        )
    content = read_from_disk(Path(path)) or project.read_tasks(
        project.repo.config_file.rooted(path)
    )
    if content is None:
        raise ConfigError(f"--tasks: there is no file {path}. Check the path.")
    tasks = project.task_source.read(path, content, "heldout")
    project.checks.check_answers(tasks)
    refuse_overlap([*suite.evolve, *suite.dev], tasks, f"{path} and the run's own tasks")
    return path, tasks


def _runner(project: Project, plan: TestPlan) -> Runner:
    runner = project.config.runner
    replaced = {entry.partition("=")[0] for entry in plan.env}
    redaction.add_variables(dict(entry.split("=", 1) for entry in plan.env if "=" in entry))
    kept = [entry for entry in runner.env if entry.partition("=")[0] not in replaced]
    changes = {"command": plan.runner_command or runner.command, "env": [*kept, *plan.env]}
    return Document("--runner", runner.model_dump() | changes, None).validate(Runner)
