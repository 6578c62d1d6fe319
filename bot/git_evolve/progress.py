"""How the work tells a person what it is doing."""

from git_evolve.records import Spend


class Progress:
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

    def show_spend(self, spend: Spend) -> None:
        """What the run has spent in all."""

    def show_best(self, score: float) -> None:
        """A harness's score, of which the best so far is shown."""


class Silent(Progress):
    """Discards all progress, for work that nobody watches."""
