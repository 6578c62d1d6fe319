"""Stored trials, and their traces.

Both are filed under a measurement key, which names a harness and how it was run. Trials are in
the journal. Traces live apart, and expire.
"""

import math
import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from pydantic import TypeAdapter

from git_evolve.records import Harness, Trial, digest
from git_evolve.rules.stats.basis import Basis
from git_evolve.store.git.repository import Repository
from git_evolve.store.journal import Journal, segment, traces

_TRIAL = TypeAdapter(Trial)
_BASIS = TypeAdapter(Basis)
_BASES = "bases"


@dataclass(frozen=True)
class Result:
    """A finished trial to be stored, with its trace and the key of its harness."""

    key: str
    trial: Trial
    details: dict[str, Any]
    """What is too large or too private for the journal: the trace, and an ungraded output."""


class Results:
    """Stores trials and finds them again, so that no rollout is paid for twice."""

    def __init__(self, repo: Repository, journal: Journal | None) -> None:
        """Without a journal, it knows only the trials that it is told of."""
        self._repo = repo
        self._journal = journal
        self._trials: dict[str, dict[tuple[str, int], Trial]] = {}
        self._unsaved: dict[tuple[str, str, int], Result] = {}
        self.cited: dict[str, bytes] = {}
        """Journal files that wait for the next commit."""

    def trials(self, key: str) -> dict[tuple[str, int], Trial]:
        """By task key and trial number."""
        if key not in self._trials:
            records = self._journal.read(_folder(key)) if self._journal else ()
            stored = [_TRIAL.validate_python(record) for record in records]
            self._trials[key] = {}
            for trial in sorted(stored, key=lambda trial: trial.at):
                self._remember(key, trial)
        return self._trials[key]

    def history(self, key: str, below: float = math.inf) -> dict[str, list[Trial]]:
        """The scored trials with lower numbers, by task key, oldest first."""
        found: dict[str, list[Trial]] = {}
        for (task, number), trial in sorted(self.trials(key).items()):
            if trial.score is not None and number < below:
                found.setdefault(task, []).append(trial)
        return found

    def add(self, result: Result) -> None:
        self._remember(result.key, result.trial)
        if result.details:
            self._unsaved[result.key, result.trial.task, result.trial.number] = result

    def _remember(self, key: str, trial: Trial) -> None:
        """The first score stands, should two runs have paid for the same trial."""
        trials = self.trials(key)
        earlier = trials.get((trial.task, trial.number))
        if earlier is None or earlier.score is None:
            trials[trial.task, trial.number] = trial

    def cite(self, basis: Basis) -> str:
        """Returns its name. It is committed no later than the verdict that rests on it."""
        [(path, content)] = segment(_BASES, [_BASIS.dump_python(basis)]).items()
        self.cited[path] = content
        return path.removeprefix(f"{_BASES}/").removesuffix(".jsonl")

    def basis(self, name: str) -> Basis | None:
        records = self._journal.file(f"{_BASES}/{name}.jsonl") if self._journal and name else []
        return _BASIS.validate_python(records[0]) if records else None

    def details(self, key: str, trial: Trial) -> dict[str, Any]:
        unsaved = self._unsaved.get((key, trial.task, trial.number))
        if unsaved or not self._journal:
            return unsaved.details if unsaved else {}
        return traces.read(self._repo, key, trial)

    def save_details(self) -> None:
        for key, group in _by_key(self._unsaved.values()).items():
            traces.save(self._repo, key, ((result.trial, result.details) for result in group))
        self._unsaved = {}


def expire_traces(repo: Repository, days: float) -> int:
    def trials(key: str) -> Iterable[Trial]:
        return Results(repo, Journal(repo)).trials(key).values()

    return traces.expire(repo, time.time() - days * 86_400, trials)


def measurement_key(harness: Harness, setup_key: str) -> str:
    return digest(harness.key, setup_key)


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
    return f"trials/{key[:2]}/{key[2:]}"
