"""What history tells the next proposer: where to explore and what to prune (RRSI)."""

from collections.abc import Sequence
from dataclasses import dataclass

from git_evolve.records import COMPONENTS, Comparison, PastEdit
from git_evolve.stats.rulings import exceeds


@dataclass(frozen=True)
class PruneTarget:
    """A component whose edits have stopped helping, with those that the proposer may remove."""

    component: str
    recent_gain: float | None
    """g(l), or None if the component was not edited within the window."""
    kept: tuple[PastEdit, ...]


def is_stalled(scores: Sequence[float], window: int, noise_band: float) -> bool:
    """S_t - S_(t-w) <= delta, given the incumbent's score at the start of each round up to t."""
    return len(scores) > window and not exceeds(scores[-1] - scores[-1 - window], noise_band)


def untried_components(history: Sequence[PastEdit]) -> list[str]:
    tried = {past.edit.component for past in history if past.comparison}
    return [component for component in COMPONENTS if component not in tried]


def kept_edits(history: Sequence[PastEdit]) -> list[PastEdit]:
    winners = [past for past in history if past.won]
    moves = {past.edit.move for past in winners}
    return [past for past in winners if past.edit.revert_move not in moves]


def prune_targets(
    history: Sequence[PastEdit], round_index: int, window: int, noise_band: float
) -> list[PruneTarget]:
    """Tried components whose best gain in the last `window` rounds is not above zero.

    The paper lists all their kept edits. Here an edit's own result must be poor too.
    """
    recent: dict[str, list[float]] = {}
    for past in history:
        if past.comparison:
            gains = recent.setdefault(past.edit.component, [])
            if round_index - past.round <= window:
                gains.append(past.comparison.gain)
    poor = [p for p in kept_edits(history) if p.comparison and _is_poor(p.comparison, noise_band)]
    return [
        PruneTarget(component, max(gains, default=None), own)
        for component, gains in recent.items()
        if not any(exceeds(gain, 0) for gain in gains)
        if (own := tuple(past for past in poor if past.edit.component == component))
    ]


def _is_poor(result: Comparison, noise_band: float) -> bool:
    """The noise band is that of one comparison. An effect from the mixes is shrunk already."""
    if result.is_effect:
        return not (exceeds(result.gain, 0) or result.saves)
    return not exceeds(result.gain, noise_band)


def predictions_met(past: PastEdit) -> list[str] | None:
    """The predicted tasks that did improve, or None if nothing was measured."""
    if past.comparison is None:
        return None
    return [task for task in past.edit.predicts if task in past.comparison.fixed]
