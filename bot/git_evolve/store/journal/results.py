"""Stored trials, the conditions that they ran under, and the records that void them.

Trials are filed under a measurement key, which names a harness and how it was run. They are in the
journal. Their traces are kept apart, and expire.
"""

import time
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, Literal, TypeVar

from pydantic import TypeAdapter

from git_evolve.config.location import FILE_NAME, ConfigFile
from git_evolve.records import Harness, Trial, digest
from git_evolve.stats.basis import Basis
from git_evolve.store.git.repository import Repository
from git_evolve.store.journal import Journal, segment, traces

Fact = tuple[str, str]
"""What was looked at, such as `file evals/scoring.py`, and a hash of what was found."""
RecordT = TypeVar("RecordT")
_BASES, _TRIALS = "bases", "trials"


@dataclass(frozen=True)
class Conditions:
    """Facts that held while trials ran under a setup key. A stored format.

    Records are only added, so a key's facts are the union of all of its records.
    """

    config: str
    """The key of the config's settings. It has a setup key for each set of conditions."""
    setup: str
    facts: tuple[Fact, ...]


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


def void_segment(void: Void) -> dict[str, bytes]:
    return segment("voids", [_VOID.dump_python(void, mode="json", exclude_defaults=True)])


@dataclass(frozen=True)
class Result:
    """A finished trial to be stored, with its trace and the key of its harness."""

    key: str
    trial: Trial
    details: dict[str, Any]
    """What is too large or too private for the journal: the trace, and an ungraded output."""
    conditions: Conditions | None = None
    """What it was the first to depend on. One line saves both, so a crash cannot part them."""


_TRIAL, _BASIS = TypeAdapter(Trial), TypeAdapter(Basis)
_VOID, _CONDITIONS = TypeAdapter(Void), TypeAdapter(Conditions)


class Results:
    """Stores trials and finds them again, so that no rollout is paid for twice."""

    def __init__(self, repo: Repository, journal: Journal | None) -> None:
        """Without a journal, it knows only the trials that it is told of."""
        self._repo = repo
        self._journal = journal
        self._trials: dict[str, dict[tuple[str, int], Trial]] = {}
        self._unsaved: dict[tuple[str, str, int], Result] = {}
        self._conditions: dict[str, dict[str, set[Fact]]] = {}
        self.cited: dict[str, bytes] = {}
        """Journal files that wait for the next commit."""

    def trials(self, key: str) -> dict[tuple[str, int], Trial]:
        """Returns the trials that are not void, by task key and trial number."""
        if key not in self._trials:
            self._trials[key] = {}
            for trial in self.journalled(key):
                self._remember(key, trial)
        return self._trials[key]

    def journalled(self, key: str) -> list[Trial]:
        """Returns all stored trials, oldest first, even if void or graded again since."""
        return sorted(self._read(_folder(key), _TRIAL), key=lambda trial: trial.at)

    def keys(self) -> list[str]:
        """Returns every measurement key that the journal has trials of."""
        folders = self._journal.folders if self._journal else lambda parent: []
        return [
            start + rest for start in folders(_TRIALS) for rest in folders(f"{_TRIALS}/{start}")
        ]

    def conditions(self, config: str) -> dict[str, set[Fact]]:
        """For each setup key of these settings, the facts that its trials depend on."""
        if config not in self._conditions:
            known = self._conditions.setdefault(config, {})
            for record in self._read(f"conditions/{config}", _CONDITIONS):
                known.setdefault(record.setup, set()).update(record.facts)
        return self._conditions[config]

    def note(self, conditions: Conditions) -> None:
        """Adds conditions, which hold at once and are saved with the next commit."""
        known = self.conditions(conditions.config)
        known.setdefault(conditions.setup, set()).update(conditions.facts)
        self.cited |= segment(f"conditions/{conditions.config}", [asdict(conditions)])

    @cached_property
    def voids(self) -> list[Void]:
        return sorted(self._read("voids", _VOID), key=lambda void: void.at)

    def is_void(self, key: str, trial: Trial) -> bool:
        return any(void.covers(key, trial) for void in self.voids)

    def voided(self, key: str) -> dict[tuple[str, int], Void]:
        """By task key and trial number, the last void to cover a trial in the journal."""
        trials = self.journalled(key) if self.voids else []
        return {(t.task, t.number): v for v in self.voids for t in trials if v.covers(key, t)}

    def void(self, void: Void) -> None:
        """Adds a void, which holds at once and is saved with the next commit."""
        self.voids.append(void)
        self.cited |= void_segment(void)
        for key, trials in self._trials.items():
            for place in [place for place, trial in trials.items() if void.covers(key, trial)]:
                del trials[place]

    def amend(self, regraded: list[Result]) -> None:
        """Replaces scores. They cost nothing, and so need no place in the write-ahead file."""
        self.cited |= trial_segments(regraded)
        for result in regraded:
            self.add(result)

    def dated_after_voids(self, key: str, trial: Trial) -> Trial:
        """Dates a new trial after any void that would cover it, as one of the same second would."""
        while ends := [void.until for void in self.voids if void.covers(key, trial)]:
            trial = replace(trial, at=max(ends) + 1)
        return trial

    def history(self, key: str) -> dict[str, list[Trial]]:
        """The scored trials, by task key, oldest first."""
        found: dict[str, list[Trial]] = {}
        for (task, _), trial in sorted(self.trials(key).items()):
            if trial.score is not None:
                found.setdefault(task, []).append(trial)
        return found

    def add(self, result: Result) -> None:
        key, trial = result.key, result.trial
        if result.conditions:
            self.note(result.conditions)
        # Even without a trace, a new trial replaces that of a void one, which has the same path.
        follows_void = (trial.task, trial.number) not in self.trials(key) and any(
            void.concerns(key, trial) and void.until < trial.at for void in self.voids
        )
        self._remember(key, trial)
        if result.details or (follows_void and self.details(key, trial)):
            self._unsaved[key, trial.task, trial.number] = result

    def _remember(self, key: str, trial: Trial) -> None:
        """Keeps the first score, should two runs have paid for a trial, or a corrected grader's."""
        trials = self.trials(key)
        earlier = trials.get((trial.task, trial.number))
        is_better = earlier is None or earlier.score is None or earlier.revision < trial.revision
        if is_better and not self.is_void(key, trial):
            trials[trial.task, trial.number] = trial

    def cite(self, basis: Basis) -> str:
        """Stores a basis no later than the verdict that uses it, and returns its name."""
        [(path, content)] = segment(_BASES, [_BASIS.dump_python(basis)]).items()
        self.cited[path] = content
        return path.removeprefix(f"{_BASES}/").removesuffix(".jsonl")

    def basis(self, name: str) -> Basis | None:
        if waiting := self.cited.get(path := f"{_BASES}/{name}.jsonl"):
            return _BASIS.validate_json(waiting)
        records = self._journal.file(path) if self._journal and name else []
        return _BASIS.validate_python(records[0]) if records else None

    def bases(self) -> Iterable[Basis]:
        return self._read(_BASES, _BASIS)

    def details(self, key: str, trial: Trial) -> dict[str, Any]:
        unsaved = self._unsaved.get((key, trial.task, trial.number))
        if unsaved or not self._journal:
            return unsaved.details if unsaved else {}
        return traces.read(self._repo, key, trial)

    def save_details(self) -> None:
        for key, group in _by_key(self._unsaved.values()).items():
            traces.save(self._repo, key, ((result.trial, result.details) for result in group))
        self._unsaved = {}

    def _read(self, folder: str, kind: TypeAdapter[RecordT]) -> Iterable[RecordT]:
        return map(kind.validate_python, self._journal.read(folder) if self._journal else ())


def expire_traces(repo: Repository, days: float, owns: Callable[[str], bool]) -> int:
    """Deletes old traces under the keys that a config `owns`, and returns how many."""

    def trials(key: str) -> Iterable[Trial]:
        return Results(repo, Journal(repo)).journalled(key)

    return traces.expire(repo, time.time() - days * 86_400, trials, owns)


def measurement_key(harness: Harness, setup_key: str) -> str:
    return digest(harness.key, setup_key) + suffix_of(setup_key)


def key_suffix(config: ConfigFile) -> str:
    """Returns what ends this config's keys, and tells its trials from another config's."""
    place = config.folder if config.path == config.rooted(FILE_NAME) else config.path
    return f"-{digest(place)[:6]}" if place else ""


def trial_segments(results: list[Result]) -> dict[str, bytes]:
    files: dict[str, bytes] = {}
    for key, group in _by_key(results).items():
        records = (_TRIAL.dump_python(result.trial, exclude_defaults=True) for result in group)
        files |= segment(_folder(key), records)
    return files


def _by_key(results: Iterable[Result]) -> dict[str, list[Result]]:
    groups: dict[str, list[Result]] = {}
    for result in results:
        groups.setdefault(result.key, []).append(result)
    return groups


def _folder(key: str) -> str:
    return f"{_TRIALS}/{key[:2]}/{key[2:]}"
