"""How the work tells a person what it is doing."""

from typing import Protocol

from git_evolve.records import Spend


class Progress(Protocol):
    """How long-running work tells the user what it is doing, without knowing the display."""

    def say(self, text: str) -> None:
        """A line worth keeping."""

    def warn(self, text: str) -> None:
        """Something is wrong but the work goes on. A repeat is shown once."""

    def doing(self, activity: str) -> None:
        """What is under way now."""

    def expect(self, rollouts: int) -> None:
        """So many more have been queued."""

    def advance(self) -> None:
        """One of those is done."""

    def show_slots(self, busy: int, slots: int, seconds_left: float) -> None:
        """The time is infinite while nothing tells it."""

    def paid(self, spend: Spend) -> None:
        """One payment of this command."""

    def show_spend(self, spend: Spend) -> None: ...

    def show_best(self, score: float) -> None: ...


class Silent:
    """Discards all progress, for work that nobody watches."""

    def say(self, text: str) -> None:
        pass

    def warn(self, text: str) -> None:
        pass

    def doing(self, activity: str) -> None:
        pass

    def expect(self, rollouts: int) -> None:
        pass

    def advance(self) -> None:
        pass

    def show_slots(self, busy: int, slots: int, seconds_left: float) -> None:
        pass

    def paid(self, spend: Spend) -> None:
        pass

    def show_spend(self, spend: Spend) -> None:
        pass

    def show_best(self, score: float) -> None:
        pass
