"""How much goes to one process, and how much to the provider at once."""

import math
from dataclasses import dataclass

from git_evolve.config.programs import Program
from git_evolve.evals.protocol import Failure

_START_UP_SHARE = 0.1
"""Batches are long enough that starting the process takes no more than this share of one."""
CAUTIOUS_BATCH = 16
"""For a runner that has not been timed yet, or that has crashed."""
_RATE_LIMIT_RETRIES = 5
"""So many more, since a rate limit passes. With the default backoff, that is over four minutes."""
_SCOUTS = 3
_RECOVERY = 0.25
"""Each answer lets so many more rollouts be under way."""
_LONGEST_WAIT_SECONDS = 300


@dataclass
class Timing:
    """What a runner's start and its rollouts take, from when its answers arrive.

    A process's first answer takes a start and a rollout, and each later one a rollout. Rollouts
    vary far more than starts, so the start is told from the quickest of each kind.
    """

    quickest_first: float = math.inf
    quickest_later: float = math.inf
    seconds: float = 0
    firsts: int = 0
    answers: int = 0

    def add(self, seconds: float, *, is_first: bool) -> None:
        if is_first:
            self.quickest_first = min(self.quickest_first, seconds)
        else:
            self.quickest_later = min(self.quickest_later, seconds)
        self.seconds += seconds
        self.firsts += is_first
        self.answers += 1

    @property
    def start_up(self) -> float:
        rollout = self.quickest_later if self.answers > self.firsts else 0
        return max(self.quickest_first - rollout, 0) if self.firsts else 0

    def batch_size(self, share: int, slots: int) -> int:
        """At most `share`, which is a slot's part of the work that is left."""
        if not self.firsts:
            # Half is kept back, for the slots that turn out to finish first.
            return min(math.ceil(share / min(slots, 2)), CAUTIOUS_BATCH)
        if self.answers == self.firsts:
            return min(2, share)  # the least that tells the start from a rollout
        rollout = (self.seconds - self.firsts * self.start_up) / self.answers
        worth_a_start = self.start_up * (1 / _START_UP_SHARE - 1) / max(rollout, 1e-6)
        return min(max(math.ceil(worth_a_start), 1), share)


class Throttle:
    """Halves what is under way at a rate limit, and sends only scouts while everything fails."""

    def __init__(self, settings: Program) -> None:
        self._settings = settings
        self._window = math.inf
        self._cut_at = 0.0
        self._errors = 0
        """Since the last answer."""
        self._waves = self._scouts = 0
        self.resume_at = 0.0
        self.outages = 0
        """How often even the scouts have failed."""

    @property
    def is_down(self) -> bool:
        return self._errors >= _SCOUTS

    def retries(self, failure: Failure) -> int:
        usual = self._settings.retries
        return usual + _RATE_LIMIT_RETRIES if usual and failure.is_rate_limit else usual

    def backoff(self, retry: int) -> float:
        return float(min(self._settings.backoff_seconds * 2**retry, _LONGEST_WAIT_SECONDS))

    def room(self, under_way: int, now: float) -> float:
        """How many more rollouts may start."""
        room = self._window - under_way
        if not self.is_down:
            return room
        return 0 if now < self.resume_at else min(room, _SCOUTS - self._scouts)

    def started(self, count: int) -> None:
        self._scouts += count if self.is_down else 0

    def answered(self) -> None:
        self._errors = self._waves = self._scouts = 0
        self._window += _RECOVERY

    def failed(self, failure: Failure, started_at: float, under_way: int, now: float) -> None:
        """What had started before the last cut says nothing of the pace since."""
        if failure.is_rate_limit and started_at > self._cut_at:
            self._window, self._cut_at = max(min(self._window, under_way) // 2, 1), now
        self._errors += 1
        if self._errors == _SCOUTS:
            self.resume_at = now + self.backoff(0)

    def has_given_up(self, failure: Failure, now: float, *, is_last: bool) -> bool:
        """Call while nothing is under way. `is_last` says that no further scout can be sent."""
        if not self.is_down or not (self._scouts >= _SCOUTS or (self._scouts and is_last)):
            return False
        self.outages += not self._waves
        self._waves, self._scouts = self._waves + 1, 0
        self.resume_at = now + self.backoff(self._waves)
        if self._waves < self.retries(failure):
            return False
        self._errors = self._waves = 0
        return True
