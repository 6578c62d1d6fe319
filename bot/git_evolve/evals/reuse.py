"""Telling the user which of a command's trials were run by an earlier one."""

import time
from collections.abc import Collection

from git_evolve.progress import Progress
from git_evolve.records import Trial, counted

_UNITS = (("day", 86_400), ("hour", 3600), ("minute", 60))


def report_reuse(name: str, trials: Collection[Trial], progress: Progress) -> None:
    oldest, newest = min(trial.at for trial in trials), max(trial.at for trial in trials)
    ages = " to ".join(dict.fromkeys((_age(newest), _age(oldest))))
    progress.say(f"Reused {counted(len(trials), 'stored trial')} of {name}, {ages} old.")


def _age(at: int) -> str:
    seconds = time.time() - at
    ages = (counted(int(seconds // size), unit) for unit, size in _UNITS if seconds >= size)
    return next(ages, "under a minute")
