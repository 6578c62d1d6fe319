"""Bringing stored trials up to date after a built-in grader, or the answers it knows, changed."""

import time
from collections.abc import Callable, Iterable
from dataclasses import replace

from git_evolve.config.programs import Grader
from git_evolve.evals.grading import graded_by_rule, revision_of
from git_evolve.records import Task, Trial, counted
from git_evolve.store.journal.results import Result, Results, Void


def regrade(
    results: Results,
    key: str,
    grader: Grader | None,
    tasks: Iterable[Task],
    warn: Callable[[str], None],
) -> None:
    """Grades stored outputs again after a change to the rule, and voids trials without one.

    Where a score depends on the other tasks' answers, every stored output is graded again.
    A score that changes is voided too, so that the verdicts which rested on it can be named.
    """
    if not grader or not grader.rule:
        return
    revision, by_key = revision_of(grader), {task.key: task for task in tasks}
    reads_the_suite = grader.contains or grader.regex or grader.choice
    renewed: list[Trial] = []
    changed: list[tuple[Trial, Trial]] = []
    lost: list[Trial] = []
    for old in results.trials(key).values():
        is_outdated = old.revision < revision
        if old.crashed or old.score is None or old.task not in by_key:
            continue
        details = results.details(key, old) if is_outdated or reads_the_suite else {}
        if "output" not in details:
            lost += [old] if is_outdated else []
            continue
        # The feedback on a 0 begins with the old rule's words.
        bare = replace(old, feedback=old.feedback if old.score else "")
        new = graded_by_rule(bare, grader, by_key[old.task], details["output"])
        if new.score != old.score:
            changed.append((old, new))
        elif is_outdated:
            renewed.append(replace(new, feedback=old.feedback))
    if voided := [*(old for old, _ in changed), *lost]:
        is_corrected = any(old.revision < revision for old in voided)
        cause = "has been corrected" if is_corrected else "has other answers to tell apart"
        reason = (
            f"the `{grader.rule[0]}` grader {cause}, which changes the score of "
            f"{counted(len(changed), 'stored trial')}, and voids {len(lost):,} whose output is gone"
        )
        revision = max(revision, *(old.revision + 1 for old in voided))
        slots = tuple((key, trial.task, trial.number) for trial in voided)
        at, until = time.time_ns() // 1000, max(trial.at for trial in voided)
        results.void(Void(at, "grader", reason, until, trials=slots, revision=revision))
        warn(f"T{reason[1:]}. `git evolve forget` lists the verdicts that rested on them.")
        renewed += [replace(new, revision=revision) for _, new in changed]
    results.amend([Result(key, trial, {}) for trial in renewed])
