"""Which candidates can be switched on together, and which of them are to blame for a fault."""

from collections.abc import Awaitable, Callable, Generator, Iterable
from dataclasses import dataclass, field

Mix = frozenset[int]
"""The numbers of the candidates that are switched on."""


@dataclass
class Links:
    """What is known of how candidates depend on each other."""

    needs: dict[int, Mix] = field(default_factory=dict)
    clashes: list[Mix] = field(default_factory=list)
    """No mix holds the whole of one of these."""

    def closed(self, numbers: Iterable[int]) -> Mix:
        """With all that they need."""
        found, waiting = set[int](), list(numbers)
        while waiting:
            if (number := waiting.pop()) not in found:
                found.add(number)
                waiting += self.needs.get(number, ())
        return frozenset(found)

    def allow(self, mix: Mix) -> bool:
        return not any(clash <= mix for clash in self.clashes)

    def gather(self, wanted: Iterable[int]) -> Mix:
        """Each in turn, unless it clashes with those before it."""
        mix = Mix()
        for number in wanted:
            if self.allow(larger := mix | self.closed([number])):
                mix = larger
        return mix


def culprits(suspects: Iterable[int], fails: Callable[[Mix], bool]) -> Mix:
    """A part of `suspects` that fails, and has none to spare. All of them are known to fail.

    It takes about log2(suspects) tries for each culprit, and is empty if the empty mix fails.
    """
    steps = _bisection(suspects)
    try:
        part = next(steps)
        while True:
            part = steps.send(fails(part))
    except StopIteration as done:
        return Mix(done.value)


async def find_culprits(suspects: Iterable[int], fails: Callable[[Mix], Awaitable[object]]) -> Mix:
    """As `culprits`, where each try has to be waited for."""
    steps = _bisection(suspects)
    try:
        part = next(steps)
        while True:
            part = steps.send(bool(await fails(part)))
    except StopIteration as done:
        return Mix(done.value)


def _bisection(suspects: Iterable[int]) -> Generator[Mix, bool, Mix]:
    """Yields each mix to try, and is told whether it fails."""
    order, found = sorted(suspects), Mix()
    while order and not (yield found):
        sound, failing = 0, len(order)
        while failing - sound > 1:
            size = (sound + failing + 1) // 2
            sound, failing = (sound, size) if (yield found | Mix(order[:size])) else (size, failing)
        found, order = found | {order[sound]}, order[:sound]
    return found
