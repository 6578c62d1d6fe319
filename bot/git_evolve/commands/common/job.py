"""What holds for one invocation only: its caps, and the remote that it keeps in step with."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass

from git_evolve.commands import sync
from git_evolve.config.schema import Budget
from git_evolve.errors import EvolveError
from git_evolve.progress import Progress
from git_evolve.store.git.remote import Remote
from git_evolve.store.state.run_log import RunLog


@dataclass(frozen=True)
class Job:
    """The time limit, dollar limit and remote that apply to one command, not to the whole run."""

    minutes: float | None = None
    usd: float | None = None
    remote: Remote | None = None
    push_seconds: float = 60

    def within(self, budget: Budget) -> Budget:
        minutes = min(filter(None, (budget.minutes, self.minutes)), default=None)
        return budget.model_copy(update={"minutes": minutes})

    @contextmanager
    def synced(self, progress: Progress) -> Iterator[None]:
        """Before and after, however it ends."""
        if self.remote is None:
            yield
            return
        self.remote.require_push()
        sync.sync(self.remote, progress)
        try:
            yield
        except BaseException:
            try:
                sync.sync(self.remote, progress)
            except EvolveError as error:
                progress.warn(str(error))
            raise
        sync.sync(self.remote, progress)

    def pushing(self, log: RunLog, progress: Progress) -> AbstractContextManager[None]:
        return sync.pushing(log, self.remote, self.push_seconds, progress)
