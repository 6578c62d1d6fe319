"""Which verdicts rest on which stored trials."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from git_evolve.records import FROM_MIXES, Verdict
from git_evolve.store.journal.results import Results
from git_evolve.store.state.run_state import RunState

Place = tuple[str, str, int]
"""A trial's measurement key, its task's key and its number."""


def rests_on(verdict: Verdict, state: RunState, results: Results) -> set[Place]:
    """The trials that a verdict of this run or review came from, as far as the journal lists."""
    if verdict.comparison and verdict.comparison.basis == FROM_MIXES:
        keys = {mixed.key for mixed in state.mixes}
        return {(key, t.task, t.number) for key in keys for t in results.journalled(key)}
    basis = verdict.comparison and results.basis(verdict.comparison.basis)
    if not basis:
        return set()
    return {
        (key, row.task, number)
        for row in basis.rows
        for key, cited in zip(basis.keys, (row.base, row.candidate), strict=True)
        for number in cited
        if isinstance(number, int)
    }


def verdicts_on(
    trials: Mapping[Place, int], before: float, states: Sequence[RunState], results: Results
) -> Iterator[dict[str, Any]]:
    """Those given `before` that rest on any of these trials, each of which comes with its time."""
    for state in states:
        for entry, at, verdicts in _given(state):
            places = set[Place]().union(*(rests_on(each, state, results) for each in verdicts))
            # A new trial may be dated a little ahead, to come after a void of the same second.
            hit = [place for place in places if place in trials and trials[place] <= at + 2]
            if hit and at < before:
                yield entry | {"voided": len(hit), "trials": len(places)}


def _given(state: RunState) -> Iterator[tuple[dict[str, Any], float, set[Verdict]]]:
    if review := state.review:
        entry = {"run": None, "candidate": None, "commit": review.commit}
        yield entry | {"verdict": review.verdict.outcome}, state.updated_at, {review.verdict}
    for each in state.candidates:
        assert each.verdict is not None
        named = {"run": state.name, "candidate": each.number, "commit": each.commit}
        verdicts = {each.verdict, each.trial_verdict or each.verdict}
        yield named | {"verdict": each.verdict.outcome}, each.judged_at, verdicts
