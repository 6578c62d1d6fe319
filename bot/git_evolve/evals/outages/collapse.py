"""Noticing an outage that no error names: a harness that used to pass scores nothing but 0."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from git_evolve.records import Trial

_ALARM = 1e-3
"""Zeros that the harness's own record makes less likely than this are checked."""
_PRIOR_TRIALS = 2
"""A task's record is weighed against so many trials at the harness's overall rate."""
_FALSE_STOP, _FEWEST_CHECKS, _MOST_CHECKS = 0.01, 3, 20
_NEVER_WORKED = 20
"""So many tasks without a score or a token show that a new harness does not run at all."""
_IDLE = 3
"""So many zeros in a row without a token, from any harnesses, are checked."""


@dataclass
class Record:
    """How one harness has done, and the zeros that it has given since its last score above 0."""

    streak: list[Trial] = field(default_factory=list)
    passes: Counter[str] = field(default_factory=Counter)
    zeros: Counter[str] = field(default_factory=Counter)
    """These two are by task key, and leave the streak out."""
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
        return self._chance < _ALARM

    @property
    def has_collapsed(self) -> bool:
        """It has failed so many more since the doubt that luck at its usual rate is ruled out."""
        if not self.is_in_doubt:
            return False
        needed = math.log(_FALSE_STOP) / math.log(self._zero_rate)
        return self._checks >= min(max(needed, _FEWEST_CHECKS), _MOST_CHECKS)

    def surest(self, tasks: Iterable[str]) -> str | None:
        """Of these keys, the task to check it with: one that it passed, and has not just failed."""
        failed = Counter(trial.task for trial in self.streak)
        passed = (task for task in tasks if task in self.passes)
        return min(passed, key=lambda t: (failed[t], self._chance_of_zero(t)), default=None)

    @property
    def _zero_rate(self) -> float:
        return (self.zeros.total() + 1) / (self.zeros.total() + self.passes.total() + 2)

    def _chance_of_zero(self, task: str) -> float:
        trials = self.zeros[task] + self.passes[task] + _PRIOR_TRIALS
        return (self.zeros[task] + _PRIOR_TRIALS * self._zero_rate) / trials


class Watch:
    """Follows the scores that one command gets, in the order of their arrival."""

    def __init__(self) -> None:
        self.records: dict[str, Record] = defaultdict(Record)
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
        """Whether all that this harness has done is to fail many tasks alike, for no token."""
        record = self.records[key]
        if not self.is_idle or record.passes or record.zeros or record.has_used_tokens:
            return False
        is_alike = len({trial.feedback for trial in record.streak}) == 1
        return is_alike and len({t.task for t in record.streak}) >= min(suite_size, _NEVER_WORKED)

    def take_suspects(self, key: str) -> list[tuple[str, Trial]]:
        """This harness's streak, and the others' zeros since anything passed. It forgets them."""
        own = [(key, trial) for trial in self.records[key].streak]
        suspects = own + [(other, trial) for other, trial in self._streak if other != key]
        for other in {other for other, _ in suspects}:
            self.records[other].streak = []
            self.records[other].accept_streak()
        self._streak, self._idle = [], 0
        return suspects
