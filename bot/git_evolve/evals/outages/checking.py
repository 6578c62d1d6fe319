"""Checking a run of zeros before anything rests on it, and stopping if it is an outage."""

import asyncio
import time
from collections.abc import Callable, Sequence
from typing import NoReturn, Protocol

from git_evolve.errors import BudgetSpentError, OutageError
from git_evolve.evals.outages.collapse import Watch
from git_evolve.records import Task, Trial, clipped, counted
from git_evolve.store.journal.results import Results, Void

_IF_LASTING = (
    "If it really has got worse, as with another model, void its earlier trials with "
    "`git evolve forget --before now`."
)
_IF_FREE = "If the agent calls no model, have the runner leave `tokens` out."


class Probed(Protocol):
    """A harness that is open for measuring."""

    name: str

    @property
    def key(self) -> str: ...

    async def probe(self, task: Task) -> Trial | None: ...


class ZeroCheck:
    """Spends rollouts only on a harness that has passed before, and only while in doubt."""

    def __init__(
        self,
        results: Results,
        tasks: Sequence[Task],
        evolve_tasks: int,
        abort: Callable[[], None],
    ) -> None:
        """`abort` ends the rollouts that are under way."""
        self.watch = Watch()
        self.open: list[Probed] = []
        self.has_voided = False
        self._results, self._evolve_tasks, self._abort = results, evolve_tasks, abort
        self._tasks = {task.key: task for task in tasks}
        self._checking = asyncio.Lock()
        self._outage: OutageError | None = None

    @property
    def has_collapse(self) -> bool:
        return any(self.watch.records[each.key].has_collapsed for each in self.open)

    async def check(self, awaited: Probed) -> None:
        """Raises OutageError, having voided the zeros, unless they hold up."""
        async with self._checking:
            if self._outage:
                raise self._outage
            await self._check(awaited)

    async def settled(self) -> None:
        """Wait for a check that is under way, since it may be probing any open harness."""
        async with self._checking:
            return

    async def _check(self, awaited: Probed) -> None:
        for harness in list(self.open):
            record = self.watch.records[harness.key]
            while record.has_collapsed or (harness is awaited and record.is_in_doubt):
                if record.has_collapsed or await self._probe(harness) is None:
                    self._stop(harness, "used to pass, and now scores only 0", _IF_LASTING)
        if not self.watch.is_idle:
            return
        if witness := next(filter(self._needs_tokens, self.open), None):
            trial = await self._probe(witness)
            if trial is None or not (trial.score or trial.tokens):
                self._stop(witness, "used to pass, and now scores 0 without a token", _IF_LASTING)
        elif self.watch.has_never_worked(awaited.key, self._evolve_tasks):
            self._stop(awaited, "scores 0 on every task without using a token", _IF_FREE)

    def cut_short(self, harness: Probed) -> None:
        """Zeros that are in doubt are not kept when there is no time left to check them."""
        if self.watch.records[harness.key].is_in_doubt:
            self._void(harness, "scored only 0, and the command ended before that was checked")

    def _needs_tokens(self, harness: Probed) -> bool:
        record = self.watch.records[harness.key]
        is_paid = record.has_used_tokens and not record.has_passed_for_free
        return is_paid and record.surest(self._tasks) is not None

    async def _probe(self, harness: Probed) -> Trial | None:
        task = self.watch.records[harness.key].surest(self._tasks)
        try:
            return await harness.probe(self._tasks[task]) if task else None
        except BudgetSpentError as spent:
            if spent.is_pause:
                raise
            self._stop(harness, f"could not be checked after a run of zeros ({spent})", "")

    def _stop(self, harness: Probed, what: str, otherwise: str) -> NoReturn:
        voided = self._void(harness, what)
        last = next((trial.feedback for trial in reversed(voided) if trial.feedback), "")
        said = last and f" The last feedback is: {clipped(last, 400)}"
        self._outage = OutageError(
            f"Stopped, because {harness.name} {what}.{said}\n"
            f"That is taken for an outage, which voids {counted(len(voided), 'zero')}. Check the "
            "key, the provider and the variables under `runner.env`, then run the same command to "
            f"resume. {otherwise}".strip()
        )
        raise self._outage

    def _void(self, harness: Probed, what: str) -> list[Trial]:
        self._abort()  # first, since the answers that it saves are no better
        self.has_voided = True
        suspects = self.watch.take_suspects(harness.key)
        if times := [trial.at for _, trial in suspects]:
            slots = tuple((key, trial.task, trial.number) for key, trial in suspects)
            at, reason = time.time_ns() // 1000, f"{harness.name} {what}"
            self._results.void(Void(at, "collapse", reason, max(times), min(times), trials=slots))
        return [trial for _, trial in suspects]
