"""What holds over a whole line of promotions: the error rate, and the margin for savings."""

from collections.abc import Iterable, Sequence

from git_evolve.config.policy import Gate
from git_evolve.records import Verdict


def margin_for(cost_change: float | None, gate: Gate) -> float:
    """The score that a saving may risk: the gain that would pay for going back, up to the margin.

    So no change is worth both making and undoing.
    """
    back = 1 / max(1 + (cost_change or 0), 1e-9) - 1 - gate.free_token_growth
    return min(max(back, 0) / max(gate.token_growth_per_gain, 1e-9), gate.margin)


def next_error_rate(gate: Gate, forfeited: Iterable[float], *, is_final: bool) -> float:
    """The error rate of a run's next proof, given the rates of those that proved nothing.

    A run may promote a useless change at most `run_error_rate` of the time. A proof that succeeds
    hands its share on, as in the online fallback procedure (Tian and Ramdas, 2021). The first gets
    most of the rate, since a second one on the same tasks seldom finds what the first did not.
    """
    left = max(gate.run_error_rate - sum(forfeited), 1e-9)
    return min(left * (0.8 if is_final else 0.4), 2 * gate.error_rate)


def peaks(steps: Sequence[tuple[str, Verdict]]) -> list[str]:
    """The earlier harnesses that a saving must be within the margin of, besides its own base.

    `steps` holds the base and the verdict of each accept that led here, oldest first. Each saving
    may have cost some score, so a peak stands until later gains are proved to have made up for it.
    """
    standing: list[tuple[str, float]] = []
    after_gain = True
    for base, verdict in steps:
        low = verdict.comparison.low if verdict.comparison else 0
        if verdict.rule == "saving" and (after_gain or not standing):
            standing.append((base, 0))
        standing = [(peak, proved + low) for peak, proved in standing if proved + low < 0]
        after_gain = verdict.rule != "saving"
    return [peak for peak, _ in standing]
