"""Checking the guards on slices, with trials of their own.

A slice may be a tenth of the tasks, so a comparison's own trials would say too little of it.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import count, groupby, islice, pairwise

from git_evolve.config.schema import Guard
from git_evolve.engine.pairing import Pairing
from git_evolve.events import ProofOpened
from git_evolve.patterns.curriculum import in_random_order
from git_evolve.stats.limits import describe_guards, first_refusal, is_slice_in_doubt, slice_looks
from git_evolve.stats.paired import Pair
from git_evolve.stats.rulings import Ruling

_SHARE = 1 / 3
"""Of a comparison's rollouts, at most."""


@dataclass
class SliceCheck:
    """What the guarded slices showed, and how many rollouts that took."""

    rollouts: int = 0
    refusal: Ruling | None = None
    findings: tuple[str, ...] = ()


async def check_slices(
    guards: Mapping[str, Guard], sides: Pairing, terms: ProofOpened
) -> SliceCheck:
    """Its trials have the comparison's numbers, so the two share those that both ask for."""
    sliced, found = {name: guard for name, guard in guards.items() if guard.slice}, SliceCheck()
    for name, guard in sliced.items():
        looks = slice_looks(int(terms.rollouts * _SHARE / len(sliced)))
        pairs = await _measure(name, guard, sides, looks, terms.first_trial)
        found.rollouts += 2 * len(pairs)
        found.findings += tuple(describe_guards({name: guard}, pairs))
        if refusal := first_refusal({name: guard}, pairs):
            return SliceCheck(found.rollouts, refusal)
    return found


async def _measure(
    name: str, guard: Guard, sides: Pairing, looks: list[int], first_trial: int
) -> list[Pair]:
    evaluator, apart = sides.base.evaluator, Pairing(sides.base, sides.candidate)
    tasks = list(filter(guard.covers, evaluator.project.suite.judged))
    passes = ((t, n) for n in count(first_trial) for t in in_random_order(tasks, evaluator.seed, n))
    for start, end in pairwise([0, *looks]):
        await apart.queue(trials := list(islice(passes, end - start)))
        for number, own in groupby(trials, lambda trial: trial[1]):
            await apart.run([task for task, _ in own], number)
        if not is_slice_in_doubt(name, guard, apart.pairs):
            break
    return apart.pairs
