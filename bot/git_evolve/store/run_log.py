"""One run's part of the journal, with the write-ahead file that guards what was just paid for."""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import Field, TypeAdapter, ValidationError

from git_evolve import events, interrupts
from git_evolve.errors import ConfigError, GitError
from git_evolve.records import Spend
from git_evolve.store import snapshots
from git_evolve.store.journal import REF, Journal, parse, segment
from git_evolve.store.locks import append_whole, locked
from git_evolve.store.repository import Repository
from git_evolve.store.results import Result, Results, trial_segments
from git_evolve.store.snapshots import Snapshot
from git_evolve.store.state import RunState

_EVENT: TypeAdapter[events.Event] = TypeAdapter(
    Annotated[events.Event, Field(discriminator="kind")]
)


@dataclass(frozen=True)
class _Receipt:
    at: int
    spent: events.Spent
    result: Result | None


_RECEIPT = TypeAdapter(_Receipt)


_FEWEST_FOR_SNAPSHOT = 8
_WRITE_AHEAD_BYTES = 256 * 1024
ASIDE = "aside"
"""Lists, for each run, the files whose decisions do not count; see `merging.py`."""
Shelf = Literal["runs", "reviews"]
"""A review is logged like a run, under a name that follows from what it compares."""


def run_names(repo: Repository, shelf: Shelf = "runs") -> list[str]:
    return Journal(repo).folders(shelf)


def read_logs(repo: Repository, shelf: Shelf, *, but: str | None = None) -> list[RunState]:
    return [RunLog(repo, name, shelf).state for name in run_names(repo, shelf) if name != but]


def set_aside_paths(journal: Journal, name: str) -> set[str]:
    return {record["path"] for record in journal.read(f"{ASIDE}/{name}")}


def run_lock(repo: Repository, name: str, shelf: Shelf = "runs") -> AbstractContextManager[None]:
    busy = f"The run '{name}' is in use by another git-evolve. Wait for it, or pass --name."
    if shelf == "reviews":
        busy = "Another git-evolve is making this very review. Wait for it."
    return locked(repo.local / shelf / _checked(name) / "lock", if_busy=busy)


def commit_leftovers(repo: Repository) -> None:
    """Commit the write-ahead files that crashes left. That of a live run is its own to commit."""
    for shelf in get_args(Shelf):
        for file in (repo.local / shelf).glob("*/write-ahead.jsonl"):
            with suppress(GitError), RunLog.writing(repo, file.parent.name, shelf):
                pass


class RunLog:
    """Construct one to read a run; use `writing` to change it."""

    def __init__(
        self, repo: Repository, name: str, shelf: Shelf = "runs", *, tip: str | None = None
    ) -> None:
        self.repo = repo
        self.name = _checked(name)
        self.local = repo.local / shelf / name
        self.after_batch: Callable[[], None] | None = None
        self._journal = Journal(repo, tip)
        self._folder = f"{shelf}/{name}"
        self._write_ahead = self.local / "write-ahead.jsonl"
        self._staged = [] if tip else self._read_write_ahead()
        self.results = Results(repo, self._journal)
        for receipt in self._staged:
            if receipt.result:
                self.results.add(receipt.result)
        read = self._read_journal(tip is None)
        self.state, self._clock = read.state, read.clock

    @classmethod
    @contextmanager
    def writing(cls, repo: Repository, name: str, shelf: Shelf = "runs") -> Iterator[Self]:
        with run_lock(repo, name, shelf):
            log = cls(repo, name, shelf)
            log.commit()
            try:
                yield log
            finally:
                log.commit()
            cls(repo, name, shelf)  # which brings the snapshot up to date for the next reader

    def require_started(self) -> Self:
        if not self.state.start:
            others = ", ".join(run_names(self.repo))
            fix = f"Pass --name with one of: {others}." if others else "`git evolve run` starts it."
            raise ConfigError(f"There is no run named '{self.name}'. {fix}")
        return self

    def record(self, *new: events.Event) -> None:
        """Commit events together: after a crash, either all of them happened or none."""
        with interrupts.deferred():
            stamped = [(self._tick(), event) for event in new]
            files = segment(self._folder, (dump_event(at, event) for at, event in stamped))
            message = f"{self.name}: {', '.join(event.kind for event in new)}"
            self._commit(files, message, [c for e in new if (c := _commit_to_keep(e))])
            for at, event in stamped:
                self.state.apply(event, at / 1e6)

    def book(self, spent: events.Spent, result: Result | None = None) -> None:
        """Save a payment and what it bought in one line. It is safe from here on."""
        receipt = _Receipt(self._tick(), spent, result)
        with interrupts.deferred():
            if result:
                self.results.add(result)
            append_whole(self._write_ahead, _RECEIPT.dump_json(receipt) + b"\n")
            self._staged.append(receipt)
            self.state.apply(spent, receipt.at / 1e6)

    def commit(self) -> None:
        """Move the write-ahead file into git. Doing so twice, after a crash, adds nothing."""
        self._commit({}, f"{self.name}: spent", [])

    def end_batch(self) -> None:
        """A commit takes the room of 30 trials, so a small batch waits for the next event."""
        if self._staged and self._write_ahead.stat().st_size >= _WRITE_AHEAD_BYTES:
            self.commit()
        if self.after_batch:
            self.after_batch()

    def _read_journal(self, is_ours: bool) -> Snapshot:
        """The committed events, from the last snapshot on, and then those that are staged."""
        objects, journal, path = self.repo.objects, self._journal, self.local / "snapshot"
        tree, aside = journal.tree_of(self._folder), journal.tree_of(f"{ASIDE}/{self.name}")
        empty = Snapshot(RunState(self.name), aside=aside)
        for read in (snapshots.load(path) if is_ours else None, empty):
            if not read or read.aside != aside or (read.tree and not objects.exists(read.tree)):
                continue
            changed = objects.differences(read.tree, tree, f"{self._folder}/")
            files = {name: entry for name, entry in changed.items() if entry}
            records = self._standing(journal.parsed(files))
            # A journal that was rewound, or merged with older events, is read from its start.
            if len(files) == len(changed) and not (records and records[0]["at"] < read.clock):
                break
        assert read is not None
        _replay(read, records)
        read.tree, read.files = tree, read.files + len(files)
        if is_ours and len(files) >= max(_FEWEST_FOR_SNAPSHOT, read.files // 50):
            snapshots.save(path, read)
        staged = {
            name: parse(name, content)
            for name, content in self._staged_files().items()
            if name.startswith(self._folder)
            and not objects.entry(tree, name.removeprefix(f"{self._folder}/"))
        }
        _replay(read, self._standing(staged))
        return read

    def _standing(self, files: dict[str, list[Any]]) -> list[dict[str, Any]]:
        """The records that count, oldest first."""
        aside = set_aside_paths(self._journal, self.name) if files else set()
        records = (
            # The numbers of a clone that was overtaken belong to other candidates now.
            record | {"candidate": None} if path in aside and "candidate" in record else record
            for path, found in files.items()
            for record in found
            if path not in aside or record["kind"] in events.FACTS
        )
        return sorted(records, key=lambda record: record["at"])

    def _commit(self, files: dict[str, bytes], message: str, keep: list[str]) -> None:
        with interrupts.deferred():
            if files := files | self._staged_files() | self.results.cited:
                self.results.save_details()
                self._journal.append(files, message, keep)
            self._staged, self.results.cited = [], {}
            self._write_ahead.unlink(missing_ok=True)

    def _staged_files(self) -> dict[str, bytes]:
        if not self._staged:
            return {}
        totals: dict[events.Spent, Spend] = {}
        for receipt in self._staged:
            purpose = replace(receipt.spent, spend=Spend())
            totals[purpose] = totals.get(purpose, Spend()) + receipt.spent.spend
        at = self._staged[-1].at
        payments = (
            dump_event(at, replace(purpose, spend=total)) for purpose, total in totals.items()
        )
        results = [receipt.result for receipt in self._staged if receipt.result]
        return segment(self._folder, payments) | trial_segments(results)

    def _read_write_ahead(self) -> list[_Receipt]:
        try:
            # What follows the last newline is a line that a crash cut short.
            *lines, _ = self._write_ahead.read_bytes().split(b"\n")
            return [_RECEIPT.validate_json(line) for line in lines]
        except FileNotFoundError:
            return []
        except ValidationError:
            raise GitError(
                f"{self._write_ahead} is damaged. Delete the lines that are not JSON; "
                "their rollouts will run again."
            ) from None

    def _tick(self) -> int:
        """Microseconds, never running backwards: it orders the run's events."""
        self._clock = max(self._clock + 1, time.time_ns() // 1000)
        return self._clock


def _replay(read: Snapshot, records: list[dict[str, Any]]) -> None:
    for record in records:
        read.clock = max(read.clock, record["at"])
        read.state.apply(_parse(record), record["at"] / 1e6)


def _checked(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9]+([._-][A-Za-z0-9]+)*", name) or name.endswith(".lock"):
        raise ConfigError(f"'{name}' cannot name a run. Use letters, digits and single dashes.")
    return name


def _commit_to_keep(event: events.Event) -> str | None:
    if isinstance(event, events.Configured):
        return event.base
    if isinstance(event, events.RoundClosed | events.Moved):
        return event.incumbent  # which may be a merge that nothing else leads to yet
    if isinstance(event, events.Reviewed) and event.verdict.comparison:
        return event.commit
    return event.commit if isinstance(event, events.Proposed) and event.kept else None


def dump_event(at: int, event: events.Event) -> dict[str, Any]:
    return {"at": at, "kind": event.kind, **_EVENT.dump_python(event, mode="json")}


def _parse(record: dict[str, Any]) -> events.Event:
    try:
        return _EVENT.validate_python(record)
    except ValidationError:
        raise GitError(
            f"{REF} has a '{record.get('kind')}' record that this git-evolve cannot read. "
            "Upgrade git-evolve."
        ) from None
