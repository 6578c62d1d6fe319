"""Whether a coding agent already passes nearly all mined tasks, so that only cost can be won."""

from contextlib import suppress

from git_evolve.errors import BudgetSpentError
from git_evolve.evals.harness import MeasuredHarness

_MOST_TRIED, _FEWEST_TRIED, _NEARLY_ALL = 8, 3, 7 / 8


async def check_headroom(measured: MeasuredHarness) -> list[str]:
    """Returns a warning if it does. It stops as soon as too many tasks have failed."""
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
