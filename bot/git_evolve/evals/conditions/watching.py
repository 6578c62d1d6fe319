"""Recording which of the repository's files the trials that are running now depend on."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, field

from git_evolve.evals.backends.children import Launch
from git_evolve.evals.conditions.present import ALL_FILES, SHOWN_FILES, WATCHED, Present
from git_evolve.store.journal.results import Conditions, Results

_SHARE_OF_TIME = 0.05
"""The most time to spend on checking access times, which takes a system call for each file."""


@dataclass
class Loads:
    """Turns what one harness's runner and grader have opened into facts about their setup key."""

    present: Present
    setup: str
    results: Results
    launches: list[Launch]
    _seen: dict[str, int] = field(default_factory=dict)
    _next_look: float = 0

    def news(self) -> Conditions | None:
        """The facts that are not on record yet, to be saved with the trial that has just ended."""
        if (start := time.monotonic()) < self._next_look:
            return None
        found = self._look()
        self._next_look = start + (time.monotonic() - start) / _SHARE_OF_TIME
        return found

    def finish(self) -> None:
        """Records the last facts before the checkouts are removed, unless no trial has ended."""
        if self._seen and (found := self._look()):
            self.results.note(found)

    def _look(self) -> Conditions | None:
        config = self.present.config_key
        names = {name for launch in self.launches for name in self._facts_of(launch)}
        new = set(map(self.present.fact, names))
        new -= self.results.conditions(config).get(self.setup, set())
        return Conditions(config, self.setup, tuple(sorted(new))) if new else None

    def _facts_of(self, launch: Launch) -> Iterable[str]:
        watch = launch.reads
        if watch is None or watch.has_used_git:
            return [SHOWN_FILES if launch.role == "runner" else ALL_FILES]
        if len(opened := watch.read) == self._seen.get(launch.role):
            return []
        self._seen[launch.role] = len(opened)
        return [WATCHED, *self.present.files.facts_from(opened, is_grader=launch.role == "grader")]
