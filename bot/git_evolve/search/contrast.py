"""The stored trials that a failure is compared with when its patterns are extracted."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from git_evolve.evals.evaluator import MeasuredHarness
from git_evolve.proposers.brief import Example
from git_evolve.records import Task
from git_evolve.search.proposing.briefing import Briefing

_TASKS = 200
_EARLIER_PARENTS = 20


@dataclass
class Contrast:
    """Gives the latest trial of each evolve task. It runs nothing, and reads each trace once."""

    evolve: Sequence[Task]
    briefing: Briefing
    _read: dict[tuple[str, str, int], Example] = field(default_factory=dict)

    def examples(self, measured: MeasuredHarness) -> list[Example]:
        """A new harness has run only a batch, so the parents of earlier rounds fill the gaps."""
        state = self.briefing.state
        parents = dict.fromkeys(reversed([state.start, *(each.parent for each in state.rounds)]))
        # Keys are hashes, so a file sorted by topic does not give only its first topic.
        lacking = sorted(self.evolve, key=lambda task: task.key)
        found: dict[tuple[str, str, int], Example] = {}
        for commit in [measured.harness.commit, *list(parents)[:_EARLIER_PARENTS]]:
            if not lacking or len(found) == _TASKS:
                break
            with measured.evaluator.open(commit, measured.name) as harness:
                stored = harness.history()
                for task in [task for task in lacking if task.key in stored][: _TASKS - len(found)]:
                    trial = stored[task.key][-1]
                    key = (harness.key, task.key, trial.number)
                    found[key] = self._read.get(key) or self.briefing.example(harness, task, trial)
            lacking = [task for task in lacking if task.key not in stored]
        self._read = found
        return list(found.values())
