"""Noticing an outage that names no error: a harness that used to pass now scores only 0."""

import asyncio
import math
import time
from collections import Counter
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
"""This many zeros in a row without a token, from any harnesses, trigger a check. They come of a
runner that swallows every error, or of an edit that fails before its first model call."""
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
        self.drop_streak()

    def drop_streak(self) -> None:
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

    def has_never_worked(self, suite_size: int) -> bool:
        """Whether it has only ever failed, alike on many tasks and without a token."""
        if self.passes or self.zeros or self.has_used_tokens:
            return False
        is_alike = len({trial.feedback for trial in self.streak}) == 1
        return is_alike and len({t.task for t in self.streak}) >= min(suite_size, _NEVER_WORKED)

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


class Probed(Protocol):
    """A harness that is open for measuring."""

    name: str
    key: str
    is_dry: bool
    """It only replays stored calls, so a new trial of it would show nothing."""

    async def probe(self, task: Task) -> Trial | None: ...


class ZeroCheck:
    """Follows one command's scores, and checks a streak of zeros on tasks that used to pass."""

    def __init__(
        self, results: Results, tasks: Sequence[Task], evolve_tasks: int, abort: Callable[[], None]
    ) -> None:
        """`abort` ends the rollouts that are under way."""
        self.open: list[Probed] = []
        self.has_voided = False
        self._results, self._evolve_tasks, self._abort = results, evolve_tasks, abort
        self._tasks = {task.key: task for task in tasks}
        self._checking = asyncio.Lock()
        self._outage: OutageError | None = None
        self._histories: dict[str, ScoreHistory] = {}
        """By measurement key."""
        self._streak: list[tuple[str, Trial]] = []
        """The zeros since any harness scored above 0."""

    def watch(self, harness: Probed) -> None:
        """Call when it is opened. Even if all its trials are stored, it can check another's."""
        self.open.append(harness)
        if harness.key not in self._histories:
            history = self._histories[harness.key] = ScoreHistory()
            for trial in self._results.trials(harness.key).values():
                if trial.score is not None:
                    history.add(trial)
                    history.accept_streak()

    def see(self, key: str, trial: Trial) -> None:
        self._histories[key].add(trial)
        if trial.score:
            self._streak.clear()
        else:
            self._streak.append((key, trial))

    @property
    def has_collapse(self) -> bool:
        return any(self._histories[each.key].has_collapsed for each in self.open)

    def lacks_control(self, awaited: Probed) -> bool:
        """Whether it seems not to run at all, and no open harness is known to pass with tokens."""
        has_never_worked = self._histories[awaited.key].has_never_worked(self._evolve_tasks)
        return self._is_idle and has_never_worked and not any(map(self._is_control, self.open))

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
            history = self._histories[harness.key]
            may_probe = harness is awaited and not harness.is_dry
            while history.has_collapsed or (may_probe and history.is_in_doubt):
                if history.has_collapsed or await self._probe(harness) is None:
                    self._stop(harness, "used to pass, and now scores only 0", _IF_LASTING)
        if self._is_idle and (control := next(filter(self._is_control, self.open), None)):
            if not await self._runs(control):
                self._stop(control, "used to pass, and now scores 0 without a token", _IF_LASTING)
        elif self.lacks_control(awaited):
            # Any other will do, even one without trials. The user's own is opened last.
            others = [each for each in self.open if each.key != awaited.key and not each.is_dry]
            if not (others and await self._runs(others[-1])):
                self._stop(awaited, "scores 0 on every task without using a token", _IF_FREE)

    def cut_short(self, harness: Probed) -> None:
        """Voids the doubtful zeros, when the command ends before they can be checked."""
        if self._histories[harness.key].is_in_doubt:
            self._void(harness, "scored only 0, and the command ended before that was checked")

    @property
    def _is_idle(self) -> bool:
        return [trial.tokens for _, trial in self._streak[-_IDLE:]] == [0] * _IDLE

    def _is_control(self, harness: Probed) -> bool:
        """Whether a rollout of it would reach a model, and is likely to pass."""
        history = self._histories[harness.key]
        is_paid = history.has_used_tokens and not history.has_passed_for_free
        return is_paid and not harness.is_dry and history.best_probe(self._tasks) is not None

    async def _runs(self, harness: Probed) -> bool:
        """Whether a new rollout of it gets a score, or at least reaches a model."""
        trial = await self._probe(harness, or_task=self._streak[-1][1].task)
        return bool(trial and (trial.score or trial.tokens))

    async def _probe(self, harness: Probed, or_task: str | None = None) -> Trial | None:
        task = self._histories[harness.key].best_probe(self._tasks) or or_task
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
        """Voids its streak, and all other zeros since anything passed."""
        self._abort()  # first, since the answers that it saves are no better
        self.has_voided = True
        suspects = [(harness.key, trial) for trial in self._histories[harness.key].streak]
        suspects += [(key, trial) for key, trial in self._streak if key != harness.key]
        self._streak.clear()
        for key, _ in suspects:
            self._histories[key].drop_streak()
        if times := [trial.at for _, trial in suspects]:
            slots = tuple((key, trial.task, trial.number) for key, trial in suspects)
            at, reason = time.time_ns() // 1000, f"{harness.name} {what}"
            self._results.void(Void(at, "collapse", reason, max(times), min(times), trials=slots))
        return [trial for _, trial in suspects]
