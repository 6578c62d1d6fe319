"""One run's part of the journal: reading it into a state, and adding to it."""

import re
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any, Literal, Self, get_args

from pydantic import TypeAdapter, ValidationError

from git_evolve import events, interrupts
from git_evolve.config.location import SEPARATOR, WORD, own_name
from git_evolve.errors import ConfigError, GitError
from git_evolve.records import Spend
from git_evolve.store.git.remote import remote_ahead_of
from git_evolve.store.git.repository import Repository
from git_evolve.store.journal import REF, Journal, parse, segment
from git_evolve.store.journal.results import Result, Results, trial_segments
from git_evolve.store.journal.write_ahead import AnyEvent, Line, Stamped, WriteAhead
from git_evolve.store.locks import locked
from git_evolve.store.state import snapshots
from git_evolve.store.state.run_state import DISCARDED, RunState
from git_evolve.store.state.snapshots import Snapshot

_EVENT: TypeAdapter[events.Event] = TypeAdapter(AnyEvent, config={"defer_build": True})
_GIVEN = {"configured": "base", "followed": "theirs"}
"""By the kind of event, the field that names a commit of the user's."""
_BUILT = {"proposed": "commit", "reapplied": "commit", "restacked": "tip"}
_BUILT |= {"round_closed": "incumbent", "moved": "incumbent"}
"""The same for the bot's commits. These may also name a commit that an earlier event has."""
_FEWEST_FOR_SNAPSHOT = 8
_WRITE_AHEAD_BYTES = 256 * 1024
ASIDE = "aside"
"""Lists, for each run, the files whose decisions do not count; see `merging.py`."""
LogKind = Literal["runs", "reviews"]
"""A review is logged like a run, under a name that follows from what it compares."""


def run_names(
    repo: Repository, log_kind: LogKind = "runs", *, of_any_config: bool = False
) -> list[str]:
    names = Journal(repo).folders(log_kind)
    return [name for name in names if of_any_config or repo.config_file.owns(name)]


def read_logs(
    repo: Repository,
    log_kind: LogKind,
    *,
    but: str | None = None,
    of_any_config: bool = False,
    with_discarded: bool = False,
) -> list[RunState]:
    names = run_names(repo, log_kind, of_any_config=of_any_config)
    states = [RunLog(repo, name, log_kind).state for name in names if name != but]
    discarded = [old for state in states if with_discarded for old in state.discarded]
    return [*discarded, *(state for state in states if state.start or not state.discarded)]


def has_commits(repo: Repository, state: RunState) -> bool:
    """Whether this clone has the run's commits, which may have been held back from a push."""
    commits = filter(None, (*state.tips, state.parent, *state.by_commit))
    return all(map(repo.objects.exists, commits))


def advice_to_sync(repo: Repository) -> str | None:
    """Suggests `sync` if a remote has records that `git clone` and `git fetch` did not bring."""
    if (remote := remote_ahead_of(repo, REF)) is None:
        return None
    flag = "" if remote == "origin" else f" --remote {remote}"
    return f"'{remote}' has records that this clone lacks: `git evolve sync{flag}` fetches them."


def set_aside_paths(journal: Journal, name: str) -> set[str]:
    return {record["path"] for record in journal.read(f"{ASIDE}/{name}")}


def run_lock(
    repo: Repository, name: str, log_kind: LogKind = "runs"
) -> AbstractContextManager[None]:
    busy = f"The run '{name}' is in use by another git-evolve. Wait for it, or pass --name."
    if log_kind == "reviews":
        busy = "Another git-evolve is running the same review. Wait for it."
    return locked(repo.local / log_kind / _checked(name) / "lock", if_busy=busy)


def commit_leftovers(repo: Repository) -> None:
    """Commit the write-ahead files that crashes left. That of a live run is its own to commit."""
    for log_kind in get_args(LogKind):
        for file in (repo.local / log_kind).glob("*/write-ahead.jsonl"):
            with suppress(GitError), RunLog.writing(repo, file.parent.name, log_kind):
                pass


class RunLog:
    """Reads the recorded events of one run or review, and adds new ones.

    Construct one to read a run; use `writing` to change it.
    """

    def __init__(
        self, repo: Repository, name: str, log_kind: LogKind = "runs", *, tip: str | None = None
    ) -> None:
        self.repo = repo
        self.name, self.kind = name, log_kind
        name, _, life = name.partition(DISCARDED)
        self._lasting_name = _checked(name)
        self.local = repo.local / log_kind / name
        self.at_payment: Callable[[Spend], None] = lambda spend: None
        self._journal = Journal(repo, tip)
        self._folder = f"{log_kind}/{name}"
        self._ahead = WriteAhead(self.local / "write-ahead.jsonl")
        while True:
            tree = self._journal.tree_of(self._folder)
            if tip is None:
                self._ahead.load()
            if tree == self._journal.tree_of(self._folder):  # or a live run has just committed
                break
        self.results = Results(repo, self._journal)
        for result in self._ahead.results:
            self.results.add(result)
        read = self._read_journal(tree, tip is None)
        self.state, self._clock, self.origins = read.state, read.clock, read.origins
        if life:
            earlier = (old for old in self.state.discarded if old.name == self.name)
            self.state = next(earlier, RunState(self.name))

    @classmethod
    @contextmanager
    def writing(cls, repo: Repository, name: str, log_kind: LogKind = "runs") -> Iterator[Self]:
        with run_lock(repo, name, log_kind):
            log = cls(repo, name, log_kind)
            log.commit()
            try:
                yield log
            finally:
                log.commit()
            cls(repo, name, log_kind)  # which brings the snapshot up to date for the next reader

    @property
    def split_pairs(self) -> set[tuple[str, str, str, int]]:
        return self.state.split_pairs

    def require_started(self) -> Self:
        if not self.state.start:
            fix = "`git evolve run` starts it."
            if others := ", ".join(own_name(run.name) for run in read_logs(self.repo, "runs")):
                fix = f"Pass --name with one of: {others}."
            elif run_names(self.repo, of_any_config=True):
                fix += " `git evolve runs` lists the runs of every config."
            fix = advice_to_sync(self.repo) or fix
            raise ConfigError(f"There is no run named '{self.name}'. {fix}")
        return self

    def require_commits(self) -> None:
        if not has_commits(self.repo, self.state):
            raise GitError(
                f"The run '{self.name}' is built on commits that were not pushed, so this clone "
                "has only its records. In the clone that ran it, push those commits and run "
                "`git evolve sync`; then sync here. Or start afresh, with another --name or after "
                f"`git evolve discard {own_name(self.name)}{self.state.config_file.flag}`."
            )

    def record(self, *new: events.Event) -> None:
        """Save events together: after a crash, either all of them happened or none."""
        with interrupts.deferred():
            stamped = [(self._tick(), event) for event in new]
            if all(isinstance(event, events.Deferrable) for event in new):
                self._ahead.add(Line(self._clock, noted=tuple(stamped)))
            else:
                message = f"{self.name}: {', '.join(event.kind for event in new)}"
                keep = [commit for event in new if (commit := _commit_to_keep(event))]
                self._commit(self._segment(stamped), message, keep)
            for at, event in stamped:
                self.state.apply(event, at / 1e6)

    def book(self, spent: events.Spent, result: Result | None = None) -> None:
        """Save a payment and what it bought in one line. It is safe from here on."""
        line = Line(self._tick(), spent, result)
        with interrupts.deferred():
            self._ahead.add(line)
            if result:
                self.results.add(result)
            self.state.apply(spent, line.at / 1e6)
        self.at_payment(spent.spend)

    def commit(self) -> None:
        """Move the write-ahead file into git. Doing so twice, after a crash, adds nothing."""
        self._commit({}, f"{self.name}: spent", [])

    def checkpoint(self) -> None:
        """Commit if much has been booked. A little can wait."""
        if self._ahead.size >= _WRITE_AHEAD_BYTES:
            self.commit()

    def _read_journal(self, tree: str | None, is_ours: bool) -> Snapshot:
        """The committed events, from the last snapshot on, and then those that are staged."""
        objects, journal, path = self.repo.objects, self._journal, self.local / "snapshot"
        aside = journal.tree_of(f"{ASIDE}/{self._lasting_name}")
        empty = Snapshot(RunState(self._lasting_name), aside=aside)
        for read in (snapshots.load(path) if is_ours else None, empty):
            if not read or read.aside != aside or (read.tree and not objects.exists(read.tree)):
                continue
            changed = objects.differences(read.tree, tree, f"{self._folder}/")
            files = {name: entry for name, entry in changed.items() if entry}
            parsed = journal.parsed(files)
            records = self._standing(parsed)
            # A journal that was rewound, or merged with older events, is read from its start.
            if len(files) == len(changed) and not (records and records[0]["at"] < read.clock):
                break
        assert read is not None
        _replay(read, records)
        _note_origins(read, parsed.values())
        read.tree, read.files = tree, read.files + len(files)
        if is_ours and len(files) >= max(_FEWEST_FOR_SNAPSHOT, read.files // 50):
            snapshots.save(path, read)
        staged = {
            name: parse(name, content)
            for name, content in self._segment(self._ahead.as_events()).items()
            if not objects.entry(tree, name.removeprefix(f"{self._folder}/"))
        }
        _replay(read, self._standing(staged))
        return read

    def _standing(self, files: dict[str, list[Any]]) -> list[dict[str, Any]]:
        """The records that count, oldest first."""
        aside = set_aside_paths(self._journal, self._lasting_name) if files else set()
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
            kept = [r for r in self._ahead.results if not self.results.is_void(r.key, r.trial)]
            staged = self._segment(self._ahead.as_events()) | trial_segments(kept)
            if files := files | staged | self.results.cited:
                self.results.save_details()
                self._journal.append(files, message, keep)
            self.results.cited = {}
            self._ahead.clear()

    def _segment(self, stamped: Sequence[Stamped]) -> dict[str, bytes]:
        return segment(self._folder, (dump_event(*each) for each in stamped)) if stamped else {}

    def _tick(self) -> int:
        """Microseconds, never running backwards: it orders the run's events."""
        self._clock = max(self._clock + 1, time.time_ns() // 1000)
        return self._clock


def _replay(read: Snapshot, records: list[dict[str, Any]]) -> None:
    for record in records:
        read.clock = max(read.clock, record["at"])
        read.state.apply(_parse(record), record["at"] / 1e6)


def _note_origins(read: Snapshot, files: Iterable[list[dict[str, Any]]]) -> None:
    """Notes who made each commit, also in decisions that were set aside."""
    for record in sorted((r for records in files for r in records), key=lambda r: r["at"]):
        if field := _GIVEN.get(record["kind"]):
            read.origins.setdefault(record[field], "user")
        elif (field := _BUILT.get(record["kind"])) and record.get(field):
            read.origins.setdefault(record[field], "bot")


def _checked(name: str) -> str:
    if re.fullmatch(rf".+{DISCARDED}\d+", name):
        raise ConfigError(f"The run '{name}' is discarded, so it can only be read.")
    if not re.fullmatch(f"({WORD}{SEPARATOR})?{WORD}", name) or name.endswith(".lock"):
        raise ConfigError(f"'{name}' cannot name a run. Use letters, digits and single dashes.")
    return name


def _commit_to_keep(event: events.Event) -> str | None:
    if isinstance(event, events.Configured):
        return event.base
    if isinstance(event, events.RoundClosed | events.Moved):
        return event.incumbent  # which may be a merge that nothing else leads to yet
    if isinstance(event, events.Restacked):
        return event.tip if event.leaders else None
    if isinstance(event, events.Reapplied):
        return event.commit
    if isinstance(event, events.Reviewed):
        return event.kept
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
