"""RRSI's curriculum: every round learns from every evolve task."""

from collections.abc import Sequence
from dataclasses import dataclass

from git_evolve import events
from git_evolve.evals.evaluator import MeasuredHarness
from git_evolve.records import Task
from git_evolve.search.parts import Curriculum, Focus


@dataclass
class WholeSuite(Curriculum):
    """Shows the proposer the parent's best and worst trials of the whole suite."""

    tasks: Sequence[Task]
    trials: range

    def choose(self, parent: MeasuredHarness) -> Focus:
        seen = parent.stored(self.tasks, self.trials)
        return Focus(self.tasks, self.trials, seen, wants_analysis=True)

    def describe(self, opened: events.RoundOpened) -> str:
        return (
            f"the current harness scores {opened.score:.3f}, a change of up to "
            f"{opened.noise_band:.3f} may be chance, and the limit on edits is {opened.max_edits}"
        )
