"""ActiveSaddler's curriculum: each round learns from a small batch that the parent has just run."""

from collections.abc import Sequence

from git_evolve import events
from git_evolve.evals.evaluator import MeasuredHarness
from git_evolve.evals.missing import outage
from git_evolve.patterns import arms
from git_evolve.proposers.brief import Brief
from git_evolve.records import Sighting, counted
from git_evolve.search.failure_patterns import PatternKeeper
from git_evolve.search.methods.activesaddler.batches import BatchChooser
from git_evolve.search.parts import Curriculum, Focus
from git_evolve.store.state.candidate import Candidate
from git_evolve.store.state.registry import Pattern
from git_evolve.store.state.run_log import RunLog

_PATIENCE = 8
"""A proposer with no idea for one batch may have one for another."""


class InBatches(Curriculum):
    """Runs the parent on a batch, asks for an edit if a task fails, and notes what that fixed."""

    def __init__(
        self, chooser: BatchChooser, keeper: PatternKeeper, log: RunLog, trials: int
    ) -> None:
        self._chooser = chooser
        self._keeper = keeper
        self._log, self._state = log, log.state
        self._trials = trials

    def aim(self, brief: Brief) -> Brief:
        return self._keeper.aim(brief)

    def is_spent(self, exhausted: int) -> bool:
        return exhausted >= _PATIENCE

    def choose(self, parent: MeasuredHarness) -> Focus:
        chosen = self._chooser.choose(parent)
        trials = range(chosen.first_trial, chosen.first_trial + self._trials)
        tasks = [self._keeper.tasks[task] for task in chosen.tasks]
        if chosen.round not in self._state.examined:
            seen = parent.measure(tasks, trials)
            if not seen.all_trials and not parent.is_working():
                raise outage(parent.name, seen)
            passed, failed = self._keeper.sort(seen)
            commands = self._keeper.extract(parent, seen)
            self._log.record(*commands.events, events.Examined(chosen.round, passed, failed))
        exam = self._state.examined[chosen.round]
        # A task that the parent has no result for would be a free gain for the patch.
        tasks = [task for task in tasks if task.id in exam.passed + exam.failed]
        return Focus(tasks, trials, parent.stored(tasks, trials), needs_edit=bool(exam.failed))

    def describe(self, opened: events.RoundOpened) -> str:
        chosen, exam = self._state.batches[opened.round], self._state.examined[opened.round]
        source = "drew"
        if chosen.pattern:
            source = (
                f'pulled {chosen.pattern} ("{self._state.registry.resolve(chosen.pattern).label}"):'
            )
        return f"{source} {counted(len(chosen.tasks), 'task')}, of which {len(exam.failed)} failed"

    def learn(self, parent: MeasuredHarness, focus: Focus, candidates: Sequence[Candidate]) -> None:
        index = self._state.round
        if index in self._state.reflections:
            return
        exam = self._state.examined[index]
        measured = [c for c in candidates if c.comparison and not c.origin]
        patch = max(measured, key=lambda candidate: candidate.is_kept, default=None)
        before = self._keeper.sightings(parent, parent.stored(focus.tasks, focus.trials))
        reflection = events.Reflected(index, None, False, (), (), exam.failed, exam.passed)
        commands, after = self._keeper.commands("extractor"), before
        if patch:
            with parent.evaluator.open(str(patch.commit), "the patch") as child:
                seen = child.stored(focus.tasks, focus.trials)
                commands, after = (
                    self._keeper.extract(child, seen),
                    self._keeper.sightings(child, seen),
                )
                reflection = self._keeper.reflect(
                    exam, patch, seen, self._keeper.failures(child, seen)
                )
        updates: list[events.RegistryEvent] = []
        for pattern in self._state.registry.arms:
            if batch := set(pattern.tasks) & {task.id for task in focus.tasks}:
                latest = commands.registry.patterns[pattern.id]
                showing = [_showing(latest, side) for side in (before, after)]
                observed = self._keeper.observe(
                    pattern, batch, showing, patch, len(reflection.regressed)
                )
                commands.registry.apply(observed)
                updates.append(observed)
                if reason := arms.retirement(latest, self._keeper.settings.retire_after):
                    updates.append(events.PatternMoved(pattern.id, "retired", reason))
        self._log.record(*commands.events, *updates, reflection)


def _showing(pattern: Pattern, failures: dict[str, Sighting]) -> set[str]:
    """Those of these very failures that were tagged with the pattern."""
    return {
        s.task
        for s in pattern.sightings
        if s.task in failures and failures[s.task].trace == s.trace
    }
