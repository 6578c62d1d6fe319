"""Grouping failures into patterns, and keeping track of the attempts to repair each."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from git_evolve import events
from git_evolve.config.parsing import Document
from git_evolve.config.policy import Curriculum, Policy
from git_evolve.evals.evaluator import MeasuredHarness
from git_evolve.llm.client import Model
from git_evolve.patterns import arms, extractor, reflector
from git_evolve.patterns.labels import particular_words
from git_evolve.patterns.pattern_commands import PatternCommands
from git_evolve.patterns.tools import pattern_tools
from git_evolve.progress import Progress
from git_evolve.proposers.brief import Brief, Example
from git_evolve.records import Measurement, Sighting, Task, Trial, as_text
from git_evolve.search.contrast import Contrast
from git_evolve.search.proposing.briefing import Briefing
from git_evolve.store.state.candidate import Candidate
from git_evolve.store.state.registry import Pattern
from git_evolve.store.state.run_log import RunLog

_LESSONS = 10


@dataclass
class PatternKeeper:
    """What the curricula that work on a few failing tasks at a time have in common."""

    settings: Curriculum
    evolve: Sequence[Task]
    log: RunLog
    briefing: Briefing
    model: Model | None
    progress: Progress
    keeps_patterns: bool
    """Without patterns, it still sorts passes from failures and draws lessons."""

    def __post_init__(self) -> None:
        self._state = self.log.state
        self.tasks = {task.id: task for task in self.evolve}
        self._contrast = Contrast(self.evolve, self.briefing)

    def require_categories(self, config: Document) -> None:
        for task in self.tasks:
            if not self.category(task):
                raise config.error(
                    ("policy",),
                    f"works by category, but the task '{task}' has no "
                    f"'{self.settings.category_field}'. "
                    "Name the field in policy.curriculum.category_field.",
                )

    def category(self, task: str) -> str:
        return as_text(self.tasks[task].value(self.settings.category_field))

    def commands(self, role: str) -> PatternCommands:
        return PatternCommands(self._state.registry, role, self.settings, self._state.round)

    def reopen_lost_repairs(self) -> None:
        """A repair that was reverted, or left behind on another line, repairs nothing here."""
        in_force = self._state.applied(self._state.parent)
        lost = [
            events.PatternMoved(p.id, "open", f"its repair, {str(p.repair.commit)[:7]}, is gone")
            for p in self._state.registry.patterns.values()
            if p.repair and p.status != "merged" and p.repair.candidate not in in_force
        ]
        if lost:
            self.log.record(*lost)

    def aim(self, brief: Brief) -> Brief:
        chosen = self._state.batches[self._state.round]
        lessons = [lesson for past in self._state.reflections.values() for lesson in past.lessons]
        brief = replace(brief, phase=chosen.phase, lessons=lessons[-_LESSONS:])
        if not self.keeps_patterns:
            return brief
        commands = self.commands("proposer")
        pattern = None
        if chosen.pattern:
            attempts = commands.run("history", pattern=chosen.pattern)["rows"]
            pattern = commands.run("show", pattern=chosen.pattern) | {"attempts": attempts}
        return replace(brief, pattern=pattern, pattern_tools=pattern_tools(commands))

    def observe(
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
                pattern.activity, len(still) / len(batch), self.settings.activity_rate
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

    def reflect(
        self, exam: events.Examined, patch: Candidate, seen: Measurement, failures: list[Example]
    ) -> events.Reflected:
        passed, _ = self.sort(seen)
        reflection = events.Reflected(
            exam.round,
            patch.number,
            patch.is_kept,
            fixed=tuple(task for task in exam.failed if task in passed),
            regressed=tuple(task for task in exam.passed if task not in passed),
            still_failing=tuple(task for task in exam.failed if task not in passed),
            still_passing=tuple(task for task in exam.passed if task in passed),
        )
        if (model := self.model) is None:
            return replace(reflection, lessons=reflector.lessons_by_rule(reflection, patch.edits))
        diff = "".join(dict.fromkeys(map(self.briefing.diff_of, patch.edits)))
        lessons = reflector.lessons_with_model(model, reflection, patch.edits, diff, failures)
        return replace(reflection, lessons=lessons)

    def extract(self, measured: MeasuredHarness, seen: Measurement) -> PatternCommands:
        return self.tag(self.sightings(measured, seen), self.failures(measured, seen), measured)

    def tag(
        self, sightings: dict[str, Sighting], failures: list[Example], beside: MeasuredHarness
    ) -> PatternCommands:
        """The failures are told apart from each other, and from the trials of `beside`."""
        index, settings = self._state.round, self.settings
        commands = PatternCommands(self._state.registry, "extractor", settings, index, sightings)
        if not self.keeps_patterns or not sightings:
            return commands
        if settings.arms != "pattern":
            name = self.category if settings.arms == "category" else str
            extractor.extract_by_name(commands, {task: name(task) for task in sightings})
            return commands
        if model := self.model:
            self.progress.doing("extracting failure patterns")
            failures = extractor.extract_with_model(model, commands, failures, index)
        context = self._contrast.examples(beside) if failures else []
        extractor.extract_by_rule(commands, failures, self._own_words, context, settings.pass_score)
        return commands

    def sort(self, seen: Measurement) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The ids that passed, and those that failed. A task with a trial missing is in neither."""
        whole = [task for task in seen.tasks if len(seen.scores(task)) == seen.repeats]
        failed = tuple(t.id for t in whole if seen.task_score(t) < self.settings.pass_score)
        passed = (t.id for t in whole if seen.task_score(t) >= self.settings.pass_score)
        return tuple(passed), failed

    def _worst_trials(self, seen: Measurement) -> list[tuple[Task, Trial]]:
        failed = set(self.sort(seen)[1])
        tasks = (task for task in seen.tasks if task.id in failed)
        return [(t, min(seen.trials[t.key], key=lambda trial: trial.score or 0)) for t in tasks]

    def failures(self, measured: MeasuredHarness, seen: Measurement) -> list[Example]:
        return [self.briefing.example(measured, *pair) for pair in self._worst_trials(seen)]

    def sightings(self, measured: MeasuredHarness, seen: Measurement) -> dict[str, Sighting]:
        return {
            task.id: Sighting(task.id, measured.harness.commit, f"{measured.key}/{trial.number}")
            for task, trial in self._worst_trials(seen)
        }

    @cached_property
    def _own_words(self) -> dict[str, set[str]]:
        return particular_words(self.evolve)


def pattern_keys(policy: Policy) -> list[str]:
    """The policy's keys that have an effect wherever patterns are kept."""
    by_category = ["curriculum.category_field"] if policy.curriculum.arms == "category" else []
    return ["curriculum.arms", "curriculum.activity_rate", *by_category]
