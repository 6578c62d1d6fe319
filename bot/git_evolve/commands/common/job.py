"""The limits of one command, and the remote that it syncs with."""

import asyncio
import time
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial, wraps
from pathlib import Path
from typing import Any, NoReturn, ParamSpec, TypeVar

from git_evolve.commands.sync import Synced, sync
from git_evolve.concurrency import run_async
from git_evolve.config.schema import Budget
from git_evolve.errors import (
    BudgetSpentError,
    ConditionsChangedError,
    ConfigError,
    EvolveError,
    OutageError,
)
from git_evolve.progress import Progress
from git_evolve.store.git.refs import EVOLUTION
from git_evolve.store.git.remote import RefusalError, Remote
from git_evolve.store.git.repository import Repository
from git_evolve.store.state.outgoing import has_unpushed
from git_evolve.store.state.run_log import RunLog

P = ParamSpec("P")
T = TypeVar("T")
_SHORTEST_PAUSE_SECONDS = 0.2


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

    def share(self, part: float) -> "Job":
        """With this part of its minutes and dollars."""
        return replace(
            self, minutes=self.minutes and self.minutes * part, usd=self.usd and self.usd * part
        )

    def after(self, minutes: float, usd: float) -> "Job":
        """With what is left once so much is spent. Raises if no time is left."""
        if self.minutes and minutes >= self.minutes:
            raise BudgetSpentError("minutes", f"this job's {self.minutes:g} minutes are used up")
        left = None if self.usd is None else max(round(self.usd - usd, 6), 0)
        return replace(self, minutes=self.minutes and self.minutes - minutes, usd=left)

    @contextmanager
    def synced(self, progress: Progress, run: str | None = None) -> Iterator[None]:
        """Syncs before and after the block, however it ends. Raises if `run` cannot be pushed."""
        if self.remote is None:
            yield
            return
        try:
            first = sync(self.remote, progress, probe=True)
        except RefusalError as error:
            raise ConfigError(f"Nothing was spent, since it could not be saved. {error}") from None
        _report_refusals(first, run, progress)
        try:
            yield
        except BaseException as ending:
            try:
                sync(replace(self.remote, waits=()), progress)
            except EvolveError as error:
                if not isinstance(ending, RefusalError):
                    progress.warn(str(error))
            raise
        _report_refusals(sync(self.remote, progress), run, progress)

    def run(self, work: Coroutine[Any, Any, T], log: RunLog, progress: Progress) -> T:
        """Runs `work` on an event loop, and pushes what `log` gains meanwhile.

        `work` is cancelled if its results can no longer be pushed, or if another clone has
        continued the run.
        """

        async def with_pushes(remote: Remote) -> T:
            working = asyncio.create_task(work)
            pushing = asyncio.create_task(self._keep_pushing(remote, log, progress))
            try:
                done, _ = await asyncio.wait([working, pushing], return_when="FIRST_COMPLETED")
            finally:
                working.cancel()
                pushing.cancel()
                await asyncio.gather(working, pushing, return_exceptions=True)
            return working.result() if working in done else pushing.result()

        return run_async(with_pushes(self.remote) if self.remote else work)

    async def _keep_pushing(self, remote: Remote, log: RunLog, progress: Progress) -> NoReturn:
        """Syncs in a thread, which opens the repository for itself as another process would."""
        repo = Repository(remote.repo.root, Path(remote.repo.config_file.path))
        push = partial(sync, replace(remote, repo=repo, waits=()), progress, own=log.name)
        patience, failing_since = self.outage_minutes * 60, None
        while True:
            await asyncio.sleep(max(self.push_seconds, _SHORTEST_PAUSE_SECONDS))
            log.commit()
            if not has_unpushed(remote):
                continue
            failing_since = failing_since or time.monotonic()
            try:
                synced = await asyncio.wait_for(asyncio.to_thread(push), patience)
            except RefusalError:
                raise
            except (EvolveError, TimeoutError) as error:
                if time.monotonic() - failing_since >= patience:
                    why = f"No push has worked for {self.outage_minutes:g} minutes, so this stops."
                    raise OutageError(f"{why} {error}") from None
                progress.warn(f"Progress is not pushed yet. {error}")
            else:
                _report_refusals(synced, log.name, progress)
                failing_since = None


def _report_refusals(synced: Synced, run: str | None, progress: Progress) -> None:
    if run:
        synced.require(f"refs/heads/{EVOLUTION}{run}")
    for reason in synced.refused.values():
        progress.warn(reason)


def starting_over(command: Callable[P, T]) -> Callable[P, T]:
    """Repeats a command that finds, as it starts its first rollout, that no stored trial applies.

    The second go resumes under a new setup key, with what is left of the job's dollars.
    """

    @wraps(command)
    def repeated(*arguments: P.args, **options: P.kwargs) -> T:
        try:
            return command(*arguments, **options)
        except ConditionsChangedError as change:
            if not change.starts_over:
                raise
            left = max(change.job_usd_left, 0)

        def rest(given: Any) -> Any:
            is_capped = isinstance(given, Job) and given.usd is not None
            return replace(given, usd=min(given.usd, left)) if is_capped else given

        again: Callable[..., T] = command
        return again(*map(rest, arguments), **{name: rest(v) for name, v in options.items()})

    return repeated
