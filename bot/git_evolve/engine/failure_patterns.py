"""Keeping a run's registry of failure patterns, for the methods that aim their edits at one."""

from dataclasses import replace
from functools import cached_property

from git_evolve import events
from git_evolve.engine.core import Engine
from git_evolve.engine.drafting import Drafter
from git_evolve.evals.harness import MeasuredHarness
from git_evolve.patterns import extractor
from git_evolve.patterns.labels import particular_words
from git_evolve.patterns.pattern_commands import PatternCommands
from git_evolve.proposers.brief import Brief, Example
from git_evolve.records import Measurement, Sighting, Task, Trial, as_text

_LESSONS = 10
_CONTRAST_TASKS = 200
_EARLIER_PARENTS = 20


class PatternKeeper:
    """Groups failures into patterns, and tells the proposer of the one that it is to repair."""

    def __init__(self, engine: Engine, drafter: Drafter, *, keeps_patterns: bool) -> None:
        """Without patterns, it still sorts passes from failures and hands on lessons."""
        self.engine, self.briefing, self.model = engine, drafter.briefing, drafter.model
        self.settings, self.keeps_patterns = engine.policy.curriculum, keeps_patterns
        self.tasks = {task.id: task for task in engine.project.suite.evolve}
        self._state = engine.state
        self._read: dict[tuple[str, str, int], Example] = {}
        if keeps_patterns and self.settings.arms == "category":
            self.require_categories()

    def require_categories(self) -> None:
        for task in self.tasks:
            if not self.category(task):
                raise self.engine.project.document.error(
                    ("policy",),
                    f"works by category, but the task '{task}' has no "
                    f"'{self.settings.category_field}'. "
                    "Name the field in policy.curriculum.category_field.",
                )

    def category(self, task: str) -> str:
        return as_text(self.tasks[task].value(self.settings.category_field))

    def commands(self, role: str, failures: dict[str, Sighting] | None = None) -> PatternCommands:
        state = self._state
        return PatternCommands(state.registry, role, self.settings, state.round, failures)

    def reopen_lost_repairs(self) -> None:
        """A repair that was reverted, or left behind on another line, repairs nothing here."""
        in_force = self._state.applied(self._state.parent)
        lost = [
            events.PatternMoved(p.id, "open", f"its repair, {str(p.repair.commit)[:7]}, is gone")
            for p in self._state.registry.patterns.values()
            if p.repair and p.status != "merged" and p.repair.candidate not in in_force
        ]
        self.engine.record(*lost)

    def aim(self, brief: Brief, round_index: int) -> Brief:
        chosen = self._state.batches[round_index]
        lessons = [lesson for past in self._state.reflections.values() for lesson in past.lessons]
        brief = replace(brief, phase=chosen.phase, lessons=lessons[-_LESSONS:])
        if not self.keeps_patterns:
            return brief
        commands = self.commands("proposer")
        pattern = None
        if chosen.pattern:
            attempts = commands.run("history", pattern=chosen.pattern)["rows"]
            pattern = commands.run("show", pattern=chosen.pattern) | {"attempts": attempts}
        return replace(brief, pattern=pattern, pattern_tools=commands.tools)

    async def extract(self, measured: MeasuredHarness, seen: Measurement) -> PatternCommands:
        sightings, failures = self.sightings(measured, seen), self.failures(measured, seen)
        return await self.tag(sightings, failures, measured.commit)

    async def tag(
        self, sightings: dict[str, Sighting], failures: list[Example], beside: str
    ) -> PatternCommands:
        """The failures are told apart from each other, and from the trials of commit `beside`."""
        commands, settings = self.commands("extractor", sightings), self.settings
        if not self.keeps_patterns or not sightings:
            return commands
        if settings.arms != "pattern":
            name = self.category if settings.arms == "category" else str
            extractor.extract_by_name(commands, {task: name(task) for task in sightings})
            return commands
        if model := self.model:
            self.engine.progress.doing("extracting failure patterns")
            failures = await extractor.extract_with_model(model, commands, failures)
        context = self._latest_trials(beside) if failures else []
        extractor.extract_by_rule(commands, failures, self._own_words, context, settings.pass_score)
        return commands

    def sort(self, seen: Measurement) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The ids that passed, and those that failed. A task with a trial missing is in neither."""
        whole = [task for task in seen.tasks if len(seen.scores(task)) == seen.repeats]
        failed = tuple(t.id for t in whole if seen.task_score(t) < self.settings.pass_score)
        passed = (t.id for t in whole if seen.task_score(t) >= self.settings.pass_score)
        return tuple(passed), failed

    def failures(self, measured: MeasuredHarness, seen: Measurement) -> list[Example]:
        return [self.briefing.example(measured.key, *pair) for pair in self._worst_trials(seen)]

    def sightings(self, measured: MeasuredHarness, seen: Measurement) -> dict[str, Sighting]:
        return {
            task.id: Sighting(task.id, measured.commit, f"{measured.key}/{trial.number}")
            for task, trial in self._worst_trials(seen)
        }

    def _worst_trials(self, seen: Measurement) -> list[tuple[Task, Trial]]:
        failed = set(self.sort(seen)[1])
        tasks = (task for task in seen.tasks if task.id in failed)
        return [(t, min(seen.trials[t.key], key=lambda trial: trial.score or 0)) for t in tasks]

    def _latest_trials(self, commit: str) -> list[Example]:
        """One for each evolve task, for a failure to be compared with. It runs nothing.

        A new harness has run only a batch, so the parents of earlier rounds fill the gaps.
        """
        state, evaluator = self._state, self.engine.evaluator
        parents = dict.fromkeys(reversed([state.start, *(each.parent for each in state.rounds)]))
        # Keys are hashes, so a file sorted by topic does not give only its first topic.
        lacking = sorted(self.tasks.values(), key=lambda task: task.key)
        found: dict[tuple[str, str, int], Example] = {}
        for each in [commit, *list(parents)[:_EARLIER_PARENTS]]:
            if not lacking or len(found) == _CONTRAST_TASKS:
                break
            key, stored = evaluator.key_of(each), evaluator.history(each)
            for task in [t for t in lacking if t.key in stored][: _CONTRAST_TASKS - len(found)]:
                trial = stored[task.key][-1]
                name = (key, task.key, trial.number)
                found[name] = self._read.get(name) or self.briefing.example(key, task, trial)
            lacking = [task for task in lacking if task.key not in stored]
        self._read = found
        return list(found.values())

    @cached_property
    def _own_words(self) -> dict[str, set[str]]:
        return particular_words(list(self.tasks.values()))
