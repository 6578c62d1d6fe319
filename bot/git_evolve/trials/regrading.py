"""Bringing stored trials up to date after a built-in grading rule has been corrected."""

import time
from collections.abc import Callable, Iterable
from dataclasses import replace

from git_evolve.config.programs import Grader
from git_evolve.records import Task, counted
from git_evolve.store.journal.results import Result, Results
from git_evolve.store.journal.voids import Void
from git_evolve.trials.grading import graded_by_rule, revision_of


def regrade(
    results: Results,
    key: str,
    grader: Grader | None,
    tasks: Iterable[Task],
    warn: Callable[[str], None],
) -> None:
    """Grade again, for free, what an earlier revision has scored. Void what has no output left.

    A score that changes is voided too, so that the verdicts which rested on it can be named.
    """
    if not grader or not (revision := revision_of(grader)):
        return
    by_key, fresh, wrong, lost = {task.key: task for task in tasks}, [], [], []
    for old in results.trials(key).values():
        if old.revision >= revision or old.crashed or old.score is None or old.task not in by_key:
            continue
        if "output" not in (details := results.details(key, old)):
            lost.append(old)
            continue
        # The feedback on a 0 begins with the old rule's words.
        bare = replace(old, feedback=old.feedback if old.score else "")
        new = graded_by_rule(bare, grader, by_key[old.task], details["output"])
        if new.score == old.score:
            new = replace(new, feedback=old.feedback)
        else:
            wrong.append(old)
        fresh.append(Result(key, new, {}))
    if voided := [*wrong, *lost]:
        assert grader.rule is not None
        reason = (
            f"the `{grader.rule[0]}` grader has been corrected, which changes the score of "
            f"{counted(len(wrong), 'stored trial')}, and voids {len(lost):,} whose output is gone"
        )
        slots = tuple((key, trial.task, trial.number) for trial in voided)
        at, until = time.time_ns() // 1000, max(trial.at for trial in voided)
        results.void(Void(at, "grader", reason, until, trials=slots, revision=revision))
        warn(f"T{reason[1:]}. `git evolve forget` lists the verdicts that rested on them.")
    results.amend(fresh)
