"""Trials that have no usable result, through the candidate's own fault or through an outage."""

from collections.abc import Collection, Iterable, Sequence

from git_evolve.errors import OutageError
from git_evolve.records import Measurement, Task, Verdict, shorten
from git_evolve.store.journal.results import Results

SplitPair = tuple[str, str, str, int]
"""Two trials with an outage between them: both measurement keys, the task's key and the number."""


class UnmeasurableError(Exception):
    """The candidate cannot be measured, although its parent can."""

    def __init__(self, message: str, about: Iterable[Task] = ()) -> None:
        """`about` holds the tasks that the message may quote, which can make it private."""
        super().__init__(message)
        self._is_private = any(task.split != "evolve" for task in about)

    @property
    def verdict(self) -> Verdict:
        reason = shorten(" ".join(str(self).split()), 400)
        return Verdict("invalid", reason, "unmeasured", is_private=self._is_private)


def outage(name: str, measurement: Measurement) -> OutageError:
    return OutageError(
        f"Could not measure {name}: {measurement.missing} of {measurement.expected} trials have "
        f"no result. The first is {measurement.problem}\n"
        "Nothing was scored 0 for this. Fix the cause, then run the same command to resume. "
        "The runner sees only the variables listed under `runner.env`."
    )


def restarted_pairs(split: Collection[SplitPair], results: Results) -> set[SplitPair]:
    """Returns the pairs that start again: one trial was voided, and no older one remains."""
    voided = {key: results.voided(key) for key in {key for pair in split for key in pair[:2]}}

    def is_anew(keys: Sequence[str], slot: tuple[str, int]) -> bool:
        ends = [voided[key][slot].until for key in keys if slot in voided[key]]
        standing = filter(None, (results.trials(key).get(slot) for key in keys))
        return bool(ends) and all(trial.at > max(ends) for trial in standing)

    return {pair for pair in split if is_anew(pair[:2], pair[2:])}
