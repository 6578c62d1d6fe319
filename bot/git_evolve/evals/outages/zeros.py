"""Noticing an outage that names no error: a harness that used to pass now scores only 0."""

import asyncio
import math
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NoReturn, Protocol

from git_evolve.errors import BudgetSpentError, OutageError
from git_evolve.records import Task, Trial, clipped, counted
from git_evolve.store.journal.results import Results, Void

_SUSPICIOUS = 1e-3
"""A streak of zeros is checked if the harness's history makes it less likely than this."""
_PRIOR_TRIALS = 2
"""The weight, in trials, of the harness's overall rate as a prior for one task's rate."""
_FALSE_STOP, _MIN_CHECKS, _MAX_CHECKS = 0.01, 3, 20
_NEVER_WORKED = 20
"""A new harness that has neither a score nor a token on this many tasks does not run at all."""
_IDLE = 3
"""This many zeros in a row without a token, from any harnesses, trigger a check."""
_IF_LASTING = (
    "If it really has got worse, as with another model, void its earlier trials with "
    "`git evolve forget --before now`."
)
_IF_FREE = "If the agent calls no model, have the runner leave `tokens` out."


@dataclass
class ScoreHistory:
    """One harness's passes and zeros, and its streak of zeros since its last score above 0."""

    streak: list[Trial] = field(default_factory=list)
    passes: Counter[str] = field(default_factory=Counter)
    zeros: Counter[str] = field(default_factory=Counter)
    """Both counters are by task key, and leave out the streak."""
    has_passed_for_free: bool = False
    has_used_tokens: bool = False
    _chance: float = 1
    _checks: int = 0

    def add(self, trial: Trial) -> None:
        self.has_used_tokens |= bool(trial.tokens)
        if trial.score:
            self.accept_streak()
            self.passes[trial.task] += 1
            self.has_passed_for_free |= trial.tokens == 0
            return
        self.streak.append(trial)
        # A task that it never passed says nothing, and curricula ask for those above all.
        if trial.task in self.passes:
            self._checks += self.is_in_doubt
            self._chance *= self._chance_of_zero(trial.task)

    def accept_streak(self) -> None:
        self.zeros.update(trial.task for trial in self.streak)
        self.streak, self._chance, self._checks = [], 1, 0

    @property
    def is_in_doubt(self) -> bool:
        return self._chance < _SUSPICIOUS

    @property
    def has_collapsed(self) -> bool:
        """Whether it has failed too many checks in a row for its usual rate to explain."""
        if not self.is_in_doubt:
            return False
        needed = math.log(_FALSE_STOP) / math.log(self._zero_rate)
        return self._checks >= min(max(needed, _MIN_CHECKS), _MAX_CHECKS)

    def best_probe(self, tasks: Iterable[str]) -> str | None:
        """Picks the task to check it with: one that it usually passes, and has not just failed."""
        failed = Counter(trial.task for trial in self.streak)
        passed = (task for task in tasks if task in self.passes)
        return min(passed, key=lambda t: (failed[t], self._chance_of_zero(t)), default=None)

    @property
    def _zero_rate(self) -> float:
        return (self.zeros.total() + 1) / (self.zeros.total() + self.passes.total() + 2)

    def _chance_of_zero(self, task: str) -> float:
        trials = self.zeros[task] + self.passes[task] + _PRIOR_TRIALS
        return (self.zeros[task] + _PRIOR_TRIALS * self._zero_rate) / trials


class ScoreWatch:
    """Follows the scores that one command gets, in the order of their arrival."""

    def __init__(self) -> None:
        self.records: dict[str, ScoreHistory] = defaultdict(ScoreHistory)
        """By measurement key."""
        self._streak: list[tuple[str, Trial]] = []
        """The zeros since any harness scored above 0."""
        self._idle = 0
        self._recalled: set[str] = set()

    def recall(self, key: str, stored: Iterable[Trial]) -> None:
        if key in self._recalled:
            return
        self._recalled.add(key)
        for trial in stored:
            if trial.score is not None:
                self.records[key].add(trial)
                self.records[key].accept_streak()

    def see(self, key: str, trial: Trial) -> None:
        self.records[key].add(trial)
        if trial.score:
            self._streak = []
        else:
            self._streak.append((key, trial))
        self._idle = self._idle + 1 if not trial.score and trial.tokens == 0 else 0

    @property
    def is_idle(self) -> bool:
        """Whether the last rollouts reached no model, as when a runner swallows every error."""
        return self._idle >= _IDLE

    def has_never_worked(self, key: str, suite_size: int) -> bool:
        """Whether the harness has only ever failed, alike on many tasks and without a token."""
        record = self.records[key]
        if not self.is_idle or record.passes or record.zeros or record.has_used_tokens:
            return False
        is_alike = len({trial.feedback for trial in record.streak}) == 1
        return is_alike and len({t.task for t in record.streak}) >= min(suite_size, _NEVER_WORKED)

    def take_suspects(self, key: str) -> list[tuple[str, Trial]]:
        """Removes and returns this harness's streak, and all other zeros since anything passed."""
        own = [(key, trial) for trial in self.records[key].streak]
        suspects = own + [(other, trial) for other, trial in self._streak if other != key]
        for other in {other for other, _ in suspects}:
            self.records[other].streak = []
            self.records[other].accept_streak()
        self._streak, self._idle = [], 0
        return suspects


class Probed(Protocol):
    """A harness that is open for measuring."""

    name: str

    @property
    def key(self) -> str: ...

    async def probe(self, task: Task) -> Trial | None: ...


class ZeroCheck:
    """Checks a streak of zeros by running again the tasks that the harness used to pass."""

    def __init__(
        self,
        results: Results,
        tasks: Sequence[Task],
        evolve_tasks: int,
        abort: Callable[[], None],
    ) -> None:
        """`abort` ends the rollouts that are under way."""
        self.watch = ScoreWatch()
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
        """Checks any doubtful zeros. If they are an outage, voids them and raises OutageError."""
        async with self._checking:
            if self._outage:
                raise self._outage
            await self._check(awaited)

    async def settled(self) -> None:
        """Waits for a check that is under way, since it may be probing any open harness."""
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
        if control := next(filter(self._needs_tokens, self.open), None):
            trial = await self._probe(control)
            if trial is None or not (trial.score or trial.tokens):
                self._stop(control, "used to pass, and now scores 0 without a token", _IF_LASTING)
        elif self.watch.has_never_worked(awaited.key, self._evolve_tasks):
            self._stop(awaited, "scores 0 on every task without using a token", _IF_FREE)

    def cut_short(self, harness: Probed) -> None:
        """Voids the doubtful zeros, when the command ends before they can be checked."""
        if self.watch.records[harness.key].is_in_doubt:
            self._void(harness, "scored only 0, and the command ended before that was checked")

    def _needs_tokens(self, harness: Probed) -> bool:
        record = self.watch.records[harness.key]
        is_paid = record.has_used_tokens and not record.has_passed_for_free
        return is_paid and record.best_probe(self._tasks) is not None

    async def _probe(self, harness: Probed) -> Trial | None:
        task = self.watch.records[harness.key].best_probe(self._tasks)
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
