"""What holds for one invocation only: its caps, and the remote that it keeps in step with."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from git_evolve.commands.sync import Synced, sync
from git_evolve.config.schema import Budget
from git_evolve.errors import ConfigError, EvolveError, OutageError
from git_evolve.progress import Progress
from git_evolve.store.git.refs import EVOLUTION
from git_evolve.store.git.remote import RefusalError, Remote
from git_evolve.store.state.run_log import RunLog


class _StopSpendingError(Exception):
    """Carries an error past the search, which would finish its measurements for an EvolveError."""


@dataclass(frozen=True)
class Job:
    """The time limit, dollar limit and remote that apply to one command, not to the whole run."""

    minutes: float | None = None
    usd: float | None = None
    remote: Remote | None = None
    push_seconds: float = 60
    outage_minutes: float = 30
    """For how long it goes on spending while its pushes fail."""

    def within(self, budget: Budget) -> Budget:
        minutes = min(filter(None, (budget.minutes, self.minutes)), default=None)
        return budget.model_copy(update={"minutes": minutes})

    @contextmanager
    def synced(self, progress: Progress, run: str | None = None) -> Iterator[None]:
        """Before and after, however it ends. It fails if the branch of `run` is refused."""
        if self.remote is None:
            yield
            return
        try:
            first = sync(self.remote, progress, probe=True)
        except RefusalError as error:
            raise ConfigError(f"Nothing was spent, since it could not be saved. {error}") from None
        _heed_refusals(first, run, progress)
        try:
            yield
        except BaseException as ending:
            try:
                sync(replace(self.remote, waits=()), progress)
            except EvolveError as error:
                if not isinstance(ending, RefusalError):
                    progress.warn(str(error))
            raise
        _heed_refusals(sync(self.remote, progress), run, progress)

    @contextmanager
    def pushing(self, log: RunLog, progress: Progress) -> Iterator[None]:
        """Push what the log holds, every so many seconds, so that a lost machine costs little."""
        last, failing_since = time.monotonic(), None

        def push() -> None:
            nonlocal last, failing_since
            if self.remote is None or time.monotonic() - last < self.push_seconds:
                return
            log.commit()
            try:
                done = sync(replace(self.remote, waits=()), progress, own=log.name)
                _heed_refusals(done, log.name, progress)
                failing_since = None
            except RefusalError as error:
                raise _StopSpendingError(error) from None
            except EvolveError as error:
                failing_since = failing_since or time.monotonic()
                if time.monotonic() - failing_since > self.outage_minutes * 60:
                    why = f"No push has worked for {self.outage_minutes:g} minutes, so this stops."
                    raise _StopSpendingError(OutageError(f"{why} {error}")) from None
                progress.warn(f"Progress is not pushed yet. {error}")
            last = time.monotonic()

        log.at_checkpoint = push
        try:
            yield
        except _StopSpendingError as stop:
            raise stop.args[0] from None
        finally:
            log.at_checkpoint = None


def _heed_refusals(synced: Synced, run: str | None, progress: Progress) -> None:
    if run:
        synced.require(f"refs/heads/{EVOLUTION}{run}")
    for reason in synced.refused.values():
        progress.warn(reason)
