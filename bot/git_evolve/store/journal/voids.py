"""Records that void stored trials. The trials stay in the journal, and nothing uses them again."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from pydantic import TypeAdapter

from git_evolve.records import Trial
from git_evolve.store.journal import Journal, segment

_FOLDER = "voids"


@dataclass(frozen=True)
class Void:
    """Voids the trials that meet all of its conditions, also those that a later `sync` brings.

    A stored format. An empty list of keys, tasks or trials is no condition.
    """

    at: int
    """Microseconds."""
    cause: Literal["person", "collapse", "grader", "wrong_files"]
    reason: str
    until: int
    since: int = 0
    """These two are Unix times in seconds, and include their own second."""
    by: str = ""
    keys: tuple[str, ...] = ()
    """Measurement keys."""
    tasks: tuple[str, ...] = ()
    """Task keys."""
    trials: tuple[tuple[str, str, int], ...] = ()
    """Each by its measurement key, its task's key and its number."""
    revision: int | None = None
    """Only those that an earlier revision of the grader's rule has scored."""
    chosen: str = ""
    """The conditions, as the person gave them."""
    suffix: str = ""
    """A void that names no key and no trial covers only the keys that end so: one agent's."""
    also: tuple[str, ...] = ()
    but: tuple[str, ...] = ()
    """Keys that are that agent's although they end otherwise, and keys that are another's."""

    def covers(self, key: str, trial: Trial) -> bool:
        return self.since <= trial.at <= self.until and self.concerns(key, trial)

    def concerns(self, key: str, trial: Trial) -> bool:
        """Whether it would cover that trial, had it run at another time."""
        keys, tasks, trials, also, but = self._sets
        return (
            (key in keys if keys else bool(trials) or key in also or suffix_of(key) == self.suffix)
            and key not in but
            and (not tasks or trial.task in tasks)
            and (not trials or (key, trial.task, trial.number) in trials)
            and (self.revision is None or trial.revision < self.revision)
        )

    @cached_property
    def _sets(self) -> tuple[set[object], ...]:
        return tuple(map(set, (self.keys, self.tasks, self.trials, self.also, self.but)))


def suffix_of(key: str) -> str:
    return "".join(key.partition("-")[1:])


_VOID = TypeAdapter(Void)


def read_voids(journal: Journal) -> list[Void]:
    """Oldest first."""
    return sorted(map(_VOID.validate_python, journal.read(_FOLDER)), key=lambda void: void.at)


def void_segment(void: Void) -> dict[str, bytes]:
    return segment(_FOLDER, [_VOID.dump_python(void, mode="json", exclude_defaults=True)])
