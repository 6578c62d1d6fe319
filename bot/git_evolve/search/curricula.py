"""What a round learns from, and what the run keeps of it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Protocol

from git_evolve import events
from git_evolve.records import Measurement, Sighting, Task, Trial, counted
from git_evolve.roles.brief import Brief, Example
from git_evolve.roles.curriculum import extractor, reflector
from git_evolve.roles.curriculum.desk import Desk
from git_evolve.roles.curriculum.tools import pattern_tools
from git_evolve.rules import arms
from git_evolve.rules.registry import Pattern
from git_evolve.rules.symptoms import particular_words
from git_evolve.search.batches import BatchChooser
from git_evolve.search.briefing import Briefing
from git_evolve.search.gates import Focus
from git_evolve.store.candidate import Candidate
from git_evolve.trials.evaluator import Subject, outage

_LESSONS = 10
_PATIENCE = 8
"""A proposer with no idea for one batch may have one for another."""


class Curriculum(Protocol):
    def is_spent(self, exhausted: int) -> bool:
        """Whether the run should end, after so many proposals in a row with no idea left."""

    def choose(self, parent: Subject) -> Focus:
        """Pick the round's tasks and run the parent on them. Costs nothing the second time."""

    def seen(self, parent: Subject, focus: Focus) -> Measurement:
        """The parent's trials that the proposer learns from."""

    def needs_patch(self) -> bool: ...

    def describe(self, opened: events.RoundOpened) -> str: ...

    def aim(self, brief: Brief) -> Brief: ...

    def learn(self, parent: Subject, focus: Focus, candidates: Sequence[Candidate]) -> None: ...


class WholeSuite:
    def __init__(self, focus: Focus) -> None:
        self._focus = focus

    def is_spent(self, exhausted: int) -> bool:
        return exhausted > 0

    def choose(self, parent: Subject) -> Focus:
        return self._focus

    def seen(self, parent: Subject, focus: Focus) -> Measurement:
        return parent.stored(focus.tasks, focus.trials)

    def needs_patch(self) -> bool:
        return True

    def describe(self, opened: events.RoundOpened) -> str:
        return (
            f"the incumbent scores {opened.score:.3f}, the noise band is "
            f"{opened.noise_band:.3f}, and the edit budget is {opened.max_edits}"
        )

    def aim(self, brief: Brief) -> Brief:
        return brief

    def learn(self, parent: Subject, focus: Focus, candidates: Sequence[Candidate]) -> None:
        """The verdicts are all that there is to learn."""


class InBatches:
    def __init__(self, chooser: BatchChooser, briefing: Briefing) -> None:
        self._chooser = chooser
        self._briefing = briefing
        self._context = chooser.context
        self._state = chooser.context.log.state
        self._settings = chooser.context.policy.curriculum
        self._keeps_patterns = self._settings.kind in ("patterns", "survey")

    def is_spent(self, exhausted: int) -> bool:
        return exhausted >= _PATIENCE

    def choose(self, parent: Subject) -> Focus:
        chosen = self._chooser.choose(parent)
        trials = range(chosen.first_trial, chosen.first_trial + self._context.policy.gate.trials)
        tasks = [self._chooser.tasks[task] for task in chosen.tasks]
        if chosen.round not in self._state.examined:
            seen = parent.measure(tasks, trials)
            if not seen.all_trials and not parent.is_working():
                raise outage(parent.name, seen)
            passed, failed = self._sort(seen)
            desk = self._extract(parent, seen)
            self._context.log.record(*desk.events, events.Examined(chosen.round, passed, failed))
        exam = self._state.examined[chosen.round]
        # A task that the parent has no result for would be a free gain for the patch.
        return Focus([task for task in tasks if task.id in exam.passed + exam.failed], trials)

    def seen(self, parent: Subject, focus: Focus) -> Measurement:
        return parent.stored(focus.tasks, focus.trials)

    def needs_patch(self) -> bool:
        return bool(self._state.examined[self._state.round].failed)

    def describe(self, opened: events.RoundOpened) -> str:
        chosen, exam = self._state.batches[opened.round], self._state.examined[opened.round]
        source = "drew"
        if chosen.pattern:
            source = (
                f'pulled {chosen.pattern} ("{self._state.registry.resolve(chosen.pattern).label}"):'
            )
        return f"{source} {counted(len(chosen.tasks), 'task')}, of which {len(exam.failed)} failed"

    def aim(self, brief: Brief) -> Brief:
        chosen = self._state.batches[self._state.round]
        lessons = [lesson for past in self._state.reflections.values() for lesson in past.lessons]
        brief = replace(brief, phase=chosen.phase, lessons=lessons[-_LESSONS:])
        if not self._keeps_patterns:
            return brief
        desk = self._chooser.desk("proposer")
        pattern = None
        if chosen.pattern:
            attempts = desk.run("history", pattern=chosen.pattern)["rows"]
            pattern = desk.run("show", pattern=chosen.pattern) | {"attempts": attempts}
        return replace(brief, pattern=pattern, pattern_tools=pattern_tools(desk))

    def learn(self, parent: Subject, focus: Focus, candidates: Sequence[Candidate]) -> None:
        index = self._state.round
        if index in self._state.reflections:
            return
        exam = self._state.examined[index]
        measured = [c for c in candidates if c.comparison and not c.origin]
        patch = max(measured, key=lambda candidate: candidate.is_kept, default=None)
        before = self._sightings(parent, parent.stored(focus.tasks, focus.trials))
        reflection = events.Reflected(index, None, False, (), (), exam.failed, exam.passed)
        desk, after = self._chooser.desk("extractor"), before
        if patch:
            with self._chooser.evaluator.subject(str(patch.commit), "the patch") as child:
                seen = child.stored(focus.tasks, focus.trials)
                desk, after = self._extract(child, seen), self._sightings(child, seen)
                reflection = self._reflect(exam, patch, seen, self._failures(child, seen))
        updates: list[events.RegistryEvent] = []
        for pattern in self._state.registry.arms:
            if batch := set(pattern.tasks) & {task.id for task in focus.tasks}:
                latest = desk.registry.patterns[pattern.id]
                showing = [_showing(latest, side) for side in (before, after)]
                observed = self._observe(pattern, batch, showing, patch, len(reflection.regressed))
                desk.registry.apply(observed)
                updates.append(observed)
                if reason := arms.retirement(latest, self._settings.retire_after):
                    updates.append(events.PatternMoved(pattern.id, "retired", reason))
        self._context.log.record(*desk.events, *updates, reflection)

    def _observe(
        self,
        pattern: Pattern,
        batch: set[str],
        showing: Sequence[set[str]],
        patch: Candidate | None,
        regressed: int,
    ) -> events.PatternObserved:
        before, after = showing
        index, kept = self._state.round, patch is not None and patch.is_kept
        still = (after if kept else before) & batch
        pulled = self._state.batches[index].pattern
        observed = events.PatternObserved(
            pattern.id,
            index,
            pulled is not None and self._state.registry.resolve(pulled) is pattern,
            "unpatched" if before else "absent",
            arms.next_activity(
                pattern.activity, len(still) / len(batch), self._settings.activity_rate
            ),
            # With no patch to explain it, a pass may be luck, and clears nothing.
            cleared=tuple(sorted(batch - still)) if pattern.repair or (kept and before) else (),
        )
        if not before or patch is None:
            return observed
        return replace(
            observed,
            result="missed" if still else "repaired",
            candidate=patch.number,
            commit=patch.commit,
            intents=tuple(edit.hypothesis for edit in patch.edits),
            regressed=regressed,
        )

    def _reflect(
        self, exam: events.Examined, patch: Candidate, seen: Measurement, failures: list[Example]
    ) -> events.Reflected:
        passed, _ = self._sort(seen)
        reflection = events.Reflected(
            exam.round,
            patch.number,
            patch.is_kept,
            fixed=tuple(task for task in exam.failed if task in passed),
            regressed=tuple(task for task in exam.passed if task not in passed),
            still_failing=tuple(task for task in exam.failed if task not in passed),
            still_passing=tuple(task for task in exam.passed if task in passed),
        )
        if (model := self._chooser.model) is None:
            return replace(reflection, lessons=reflector.lessons_by_rule(reflection, patch.edits))
        diff = "".join(dict.fromkeys(map(self._briefing.diff_of, patch.edits)))
        lessons = reflector.lessons_with_model(model, reflection, patch.edits, diff, failures)
        return replace(reflection, lessons=lessons)

    def _extract(self, subject: Subject, seen: Measurement) -> Desk:
        index, settings = self._state.round, self._settings
        sightings = self._sightings(subject, seen)
        desk = Desk(self._state.registry, "extractor", settings, index, sightings)
        if not self._keeps_patterns or not sightings:
            return desk
        if settings.arms != "pattern":
            name = self._chooser.category if settings.arms == "category" else str
            extractor.extract_by_name(desk, {task: name(task) for task in sightings})
            return desk
        failures = self._failures(subject, seen)
        if model := self._chooser.model:
            self._context.progress.doing("extracting failure patterns")
            failures = extractor.extract_with_model(model, desk, failures, index)
        extractor.extract_by_rule(desk, failures, self._own_words)
        return desk

    def _sort(self, seen: Measurement) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The ids that passed, and those that failed. A task with a trial missing is in neither."""
        whole = [task for task in seen.tasks if len(seen.scores(task)) == seen.repeats]
        failed = tuple(t.id for t in whole if seen.task_score(t) < self._settings.pass_score)
        return tuple(task.id for task in whole if task.id not in failed), failed

    def _worst_trials(self, seen: Measurement) -> list[tuple[Task, Trial]]:
        failed = self._sort(seen)[1]
        tasks = (task for task in seen.tasks if task.id in failed)
        return [(t, min(seen.trials[t.key], key=lambda trial: trial.score or 0)) for t in tasks]

    def _failures(self, subject: Subject, seen: Measurement) -> list[Example]:
        return [self._briefing.example(subject, *pair) for pair in self._worst_trials(seen)]

    def _sightings(self, subject: Subject, seen: Measurement) -> dict[str, Sighting]:
        return {
            task.id: Sighting(task.id, subject.harness.commit, f"{subject.key}/{trial.number}")
            for task, trial in self._worst_trials(seen)
        }

    @cached_property
    def _own_words(self) -> dict[str, set[str]]:
        return particular_words(self._context.project.suite.evolve)


def _showing(pattern: Pattern, failures: dict[str, Sighting]) -> set[str]:
    """Those of these very failures that were tagged with the pattern."""
    return {
        s.task
        for s in pattern.sightings
        if s.task in failures and failures[s.task].trace == s.trace
    }
