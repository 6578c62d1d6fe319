"""Letting two commands that need the same trials at the same time pay for each once."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from pydantic import TypeAdapter, ValidationError

from git_evolve.evals.protocol import Request
from git_evolve.records import Trial, digest
from git_evolve.store.git.repository import Repository

_TRIAL = TypeAdapter(Trial)


class SharedTrials:
    """One harness's trials, in a file of this clone. A lock on a byte of it claims a trial.

    The system frees the claims of a process however that ends, and another then takes them on.
    """

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._read_to = 0
        self._finished: dict[tuple[str, int], Trial] = {}

    def claim(self, request: Request) -> bool:
        return _locks(self._file, _byte(request))

    def give_up(self, request: Request) -> None:
        fcntl.lockf(self._file, fcntl.LOCK_UN, 1, _byte(request))

    def publish(self, trial: Trial) -> None:
        self._file.write(b"\n" + _TRIAL.dump_json(trial) + b"\n")

    def finished(self) -> dict[tuple[str, int], Trial]:
        """Returns the trials that any process has finished, by task key and trial number."""
        self._file.seek(self._read_to)
        whole = self._file.read().rpartition(b"\n")[0]
        self._read_to += len(whole)
        for line in filter(None, whole.split(b"\n")):
            with suppress(ValidationError):  # a line that a crash cut short
                trial = _TRIAL.validate_json(line)
                self._finished[trial.task, trial.number] = trial
        return self._finished


@contextmanager
def share_trials(repo: Repository, key: str) -> Iterator[SharedTrials]:
    """Joins the processes that share a harness's trials. The last to leave removes the file."""
    (path := _path(repo, key)).parent.mkdir(parents=True, exist_ok=True)
    with path.open("a+b", buffering=0) as file:
        fcntl.lockf(file, fcntl.LOCK_SH, 1, 0)
        try:
            yield SharedTrials(file)
        finally:
            if _locks(file, 0):
                path.unlink(missing_ok=True)


def is_shared(repo: Repository, key: str) -> bool:
    """Whether another process is running trials of this harness. Ask before sharing them."""
    with suppress(FileNotFoundError), _path(repo, key).open("r+b") as file:
        return not _locks(file, 0)
    return False


def _path(repo: Repository, key: str) -> Path:
    return repo.local / "shared" / key


def _byte(request: Request) -> int:
    return 1 + int(digest(request.task.key, request.trial), 16) % 2**62


def _locks(file: BinaryIO, byte: int) -> bool:
    try:
        fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, byte)
    except (BlockingIOError, PermissionError):
        return False
    return True
