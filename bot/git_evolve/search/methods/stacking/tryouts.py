"""The cheap checks that decide what is worth stacking. They are bold, and prove nothing.

Their numbers were tuned in the arena benchmark.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from git_evolve.rules.stats import paired
from git_evolve.rules.stats.paired import Pair

LONGEST_CLAIM = 5
"""Trials of one task."""
HARM_WINS = 2
USUAL_ROLLOUTS = 15
"""What the search can usually afford for one candidate."""
DEAREST_RACE = 270

_RACE = 30
_CLAIMS_BEFORE_DOUBT, _CLAIMS_PER_SUCCESS = 10, 24
_CLAIM_RETRY = 4
_CLAIM_WINS = 3
_KEEP, _DROP, _SLOPE, _LONGEST = 2.2, 1.0, 0.06, 96
_SMALLEST_SAVING = 0.05
_CHEAPER_Z = 2.3


@dataclass(frozen=True)
class Claims:
    """How the run's edits have done on the tasks that they aimed at."""

    tried: int
    held: int

    @property
    def have_dried_up(self) -> bool:
        """Then whatever gain is on offer is spread thinly, and only a race can find it."""
        return self.tried >= _CLAIMS_BEFORE_DOUBT + _CLAIMS_PER_SUCCESS * self.held

    def worth_trying(self, round_index: int) -> bool:
        return not self.have_dried_up or round_index % _CLAIM_RETRY == 0


def is_in_play(changes: Sequence[float]) -> bool:
    """A weak parent passes now and then, so a task stays in play through a tie or two."""
    wins = sum(change > 0 for change in changes)
    return sum(changes) >= 0 and len(changes) - wins <= 1 + (wins > 1)


def is_fixed(changes: Sequence[float]) -> bool:
    return sum(changes) > 0 and 2 * sum(change > 0 for change in changes) > len(changes)


def has_won(changes: Sequence[float]) -> bool:
    """Whether the candidate is three disagreements ahead, with next to none against it."""
    total, squares = sum(changes), sum(change**2 for change in changes)
    ahead = sum((change > 0) - (change < 0) for change in changes)
    return total > 0 and ahead >= _CLAIM_WINS and total**2 >= 0.8 * _CLAIM_WINS * squares


@dataclass(frozen=True)
class Race:
    """Decides when a candidate is clearly ahead of its parent, or not worth more rollouts.

    Wald's test on a candidate's lead. `patience` trades rollouts for missing fewer gains.
    """

    patience: float
    longest: float
    """In trials of the candidate."""

    @classmethod
    def affordable(cls, rollouts: float, tasks: int) -> "Race":
        """One that takes about so many rollouts. Its length grows as the square of its patience."""
        patience = math.sqrt(min(max(rollouts, _RACE), DEAREST_RACE) / _RACE)
        return cls(patience, min(_LONGEST * patience, max(2 * tasks, _LONGEST / 2)))

    def decide(self, pairs: Sequence[Pair], *, is_last: bool) -> bool | None:
        """Keep, drop, or None to go on."""
        changes = [pair.change for pair in pairs]
        unit = 1.0
        if any(pair.candidate.score not in (0, 1) for pair in pairs):
            unit = min(max(2 * math.hypot(*changes) / math.sqrt(len(changes)), 0.02), 1)
        # A saving need only hold its score.
        slope = _SLOPE / self.patience * (-0.5 if is_saving(pairs) else 1)
        lead = sum(changes) / unit - slope * len(pairs)
        if is_last or len(pairs) >= self.longest:
            return lead > 0
        if lead > _KEEP * self.patience:
            return True
        return False if lead < -_DROP * self.patience else None


def is_saving(pairs: Sequence[Pair]) -> bool:
    tokens = paired.tokens(pairs)
    return bool(tokens and tokens.change <= -_SMALLEST_SAVING and tokens.bounds(3)[1] < 0)


def looks_cheaper(pairs: Sequence[Pair], token_noise: float) -> bool:
    """Enough of a hint, from a few trials, to race for a saving. The noise is that of their log."""
    ratios = [
        math.log(pair.candidate.tokens / pair.base.tokens)
        for pair in pairs
        if pair.base.tokens and pair.candidate.tokens
    ]
    doubt = _CHEAPER_Z * math.sqrt(2 * token_noise / (len(ratios) or 1))
    return bool(ratios) and sum(ratios) / len(ratios) < -max(doubt, _SMALLEST_SAVING)
