"""A pair of trials that an outage has split is no evidence, until both are run afresh."""

from collections.abc import Collection, Sequence

from git_evolve.store.journal.results import Results

SplitPair = tuple[str, str, str, int]
"""The measurement keys of the two sides, the task's key and the trial's number."""


def begun_anew(split: Collection[SplitPair], results: Results) -> set[SplitPair]:
    """The pairs that start afresh: one trial was voided, and no older one still stands."""
    voided = {key: results.voided(key) for key in {key for pair in split for key in pair[:2]}}

    def is_anew(keys: Sequence[str], slot: tuple[str, int]) -> bool:
        ends = [voided[key][slot].until for key in keys if slot in voided[key]]
        standing = filter(None, (results.trials(key).get(slot) for key in keys))
        return bool(ends) and all(trial.at > max(ends) for trial in standing)

    return {pair for pair in split if is_anew(pair[:2], pair[2:])}
