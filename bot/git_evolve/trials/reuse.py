"""Telling the user which of a command's trials were run by an earlier one."""

import time
from collections.abc import Collection, Iterable
from pathlib import Path

from git_evolve.progress import Progress
from git_evolve.project.base import Project
from git_evolve.records import Trial, counted
from git_evolve.trials.backends.provisions import find_copies

_UNITS = (("day", 86_400), ("hour", 3600), ("minute", 60))


def report_reuse(
    project: Project, name: str, trials: Collection[Trial], progress: Progress
) -> None:
    oldest, newest = min(trial.at for trial in trials), max(trial.at for trial in trials)
    ages = " to ".join(dict.fromkeys((_age(newest), _age(oldest))))
    progress.say(f"Reused {counted(len(trials), 'stored trial')} of {name}, {ages} old.")
    config = project.config
    copied = [*config.runner.copied, *(config.grader.copied if config.grader else ())]
    for path in _changed_since(project.repo.root, copied, oldest + 1):
        progress.warn(
            f"{path} has changed since some of the reused trials ran. If it now names another "
            "model, or other settings, void them with `git evolve forget --before now`."
        )


def _changed_since(root: Path, patterns: Iterable[str], moment: float) -> list[Path]:
    files = (path for path in find_copies(root, patterns) if (root / path).is_file())
    return [path for path in files if (root / path).stat().st_mtime > moment]


def _age(at: int) -> str:
    seconds = time.time() - at
    ages = (counted(int(seconds // size), unit) for unit, size in _UNITS if seconds >= size)
    return next(ages, "under a minute")
