"""Running asynchronous work from a command, and several pieces of it side by side."""

import asyncio
from collections.abc import Coroutine
from typing import Any, Self, TypeVar

from git_evolve import interrupts
from git_evolve.errors import BudgetSpentError, EvolveError

T = TypeVar("T")


def run_async(work: Coroutine[Any, Any, T]) -> T:
    """Run `work` on a new event loop. An interrupt cancels it, and is then raised."""

    async def main() -> T:
        loop, task = asyncio.get_running_loop(), asyncio.current_task()
        assert task is not None

        def cancel() -> bool:
            """A task that is busy, as with a push, gets the exception where it stands."""
            if asyncio.current_task(loop):
                return False
            loop.call_soon_threadsafe(task.cancel)
            return True

        with interrupts.offered_to(cancel):
            return await work

    try:
        return asyncio.run(main())
    except asyncio.CancelledError:
        raise KeyboardInterrupt from None


class Tasks:
    """Tasks that run side by side, and that have all ended when the `async with` block ends.

    Unlike in `asyncio.TaskGroup`, an expected error cancels nothing, because the drafts and
    rollouts that are under way are being paid for. It is raised once they have finished.
    """

    def __init__(self) -> None:
        self.running: set[asyncio.Task[Any]] = set()

    def start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        self.running.add(task := asyncio.create_task(work))
        return task

    def collect(self) -> None:
        """Forget the tasks that have ended, and raise the error of one that has failed."""
        for task in [task for task in self.running if task.done()]:
            self.running.remove(task)
            task.result()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error and not isinstance(error, EvolveError):
            for task in self.running:
                task.cancel()
        results = await asyncio.gather(*self.running, return_exceptions=True)
        errors = [each for each in (error, *results) if isinstance(each, BaseException)]
        if errors:
            raise min(errors, key=lambda each: isinstance(each, BudgetSpentError))
