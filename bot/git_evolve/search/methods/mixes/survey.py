"""The default curriculum: aim each proposal at the pattern with the most score left to win."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from git_evolve import events
from git_evolve.evals.evaluator import MeasuredHarness
from git_evolve.patterns.aiming import Aim, aims
from git_evolve.proposers.brief import Brief, Evidence, Example
from git_evolve.records import Measurement, Sighting, Task, counted, digest
from git_evolve.search.failure_patterns import PatternKeeper
from git_evolve.search.methods.mixes.study import Study
from git_evolve.search.mixing.observations import Observation
from git_evolve.search.mixing.sets import Mix
from git_evolve.search.parts import Curriculum, Focus

_EXTRACTED_AT_ONCE = 8
"""By a model. The rules take them all at once."""
_IDLE_ROUNDS = 10


class Survey(Curriculum):
    """It runs nothing itself: the survey and the mixes have shown what fails.

    Without patterns, or with a proposer that cannot aim, it asks for broad gains instead.
    """

    def __init__(self, study: Study, keeper: PatternKeeper) -> None:
        self._study, self._given, self._keeper = study, study.given, keeper
        self._state, self._settings = study.state, keeper.settings
        self._aims = self._given.proposer_aims and keeper.keeps_patterns
        self._first_round = self._state.round

    def is_spent(self, exhausted: int) -> bool:
        """A round may cost no rollout, so a proposer that yields nothing would go on for ever."""
        valid = (c.round + 1 for c in self._state.candidates if c.is_pending or c.trial_verdict)
        idle = self._state.round - max([self._first_round, *valid])
        return exhausted > 0 or idle >= _IDLE_ROUNDS

    def choose(self, parent: MeasuredHarness) -> Focus:
        state, suite = self._state, digest(self._given.suite, parent.key)
        experiment = self._study.experiment
        experiment.note(Mix(), state.incumbent)
        if (chosen := state.batches.get(state.round)) is None or chosen.suite != suite:
            chosen = self._choose(events.Chosen(state.round, suite, (), experiment.next_trial))
        tasks, first = [self._keeper.tasks[task] for task in chosen.tasks], chosen.first_trial
        return Focus(
            tasks,
            range(first, first + 1),
            Measurement((), 1, {}),
            wants_analysis=not self._keeper.keeps_patterns,
            evidence=self._evidence(chosen),
        )

    def aim(self, brief: Brief) -> Brief:
        withheld = {task.id for task in self._study.funds.shares.kept_out if task.split == "evolve"}
        return replace(self._keeper.aim(brief), withheld=withheld)

    def describe(self, opened: events.RoundOpened) -> str:
        chosen = self._state.batches[opened.round]
        aim = f"aiming at {counted(len(chosen.tasks), 'failing task')}"
        if chosen.pattern:
            aim += f' of {chosen.pattern} ("{self._state.registry.resolve(chosen.pattern).label}")'
        leading = f"{counted(len(self._state.stack), 'candidate')} in the lead"
        return f"{aim if chosen.is_claim else 'looking for a broad gain'}; {leading}"

    def _choose(self, chosen: events.Chosen) -> events.Chosen:
        self._keeper.reopen_lost_repairs()
        leaders = Mix(candidate.number for candidate in self._state.stack)
        expected = self._study.experiment.latest().expected(leaders)
        worst = self._worst(self._trials(chosen.first_trial))
        left = {task.id: 1 - expected[task] for task in worst}
        self._tag_survey()
        self._tag(self._new_failures(worst, expected))
        if self._aims and left:
            options = self._options(left)
            best, size = max(options, key=lambda aim: aim.value), len(self._study.panel)
            stakes = {aim.pattern: round(aim.value / size, 4) for aim in options if aim.pattern}
            tasks = tuple(best.tasks[: self._settings.batch])
            chosen = replace(
                chosen, tasks=tasks, pattern=best.pattern, is_claim=True, stakes=stakes
            )
        else:
            chosen = replace(chosen, tasks=tuple(sorted(left, key=lambda task: -left[task])))
        self._given.log.record(chosen, events.Examined(chosen.round, (), chosen.tasks))
        return chosen

    def _options(self, left: Mapping[str, float]) -> list[Aim]:
        registry = self._state.registry
        earlier = [batch for batch in self._state.batches.values() if batch.is_claim]
        by_pattern = Counter(registry.resolve(b.pattern).id for b in earlier if b.pattern)
        by_task = Counter(task for batch in earlier for task in batch.tasks)
        return aims(registry.arms, left, by_pattern, by_task)

    def _trials(self, below: int) -> list[Observation]:
        evolve = [task for task in self._study.panel if task.split == "evolve"]
        return self._study.experiment.observations(evolve, below)

    def _worst(self, trials: Sequence[Observation]) -> dict[Task, Observation]:
        """Each task's latest failure or, if it has none, its latest trial short of full marks."""
        imperfect = [seen for seen in trials if seen.trial.score != 1]
        return {seen.task: seen for seen in sorted(imperfect, key=self._has_failed)}

    def _has_failed(self, seen: Observation) -> bool:
        return (seen.trial.score or 0) < self._settings.pass_score

    def _tag_survey(self) -> None:
        """Again for a harness that a person has changed, since that has had a survey of its own."""
        state = self._state
        with self._given.evaluator.open(state.incumbent, "the current harness") as incumbent:
            if (marker := f"survey of {self._given.suite} {incumbent.key}") in state.reserved:
                return
        surveyed = self._study.experiment.observations(self._given.project.suite.evolve, 1)
        self._tag([s for s in surveyed if s.key == incumbent.key and self._has_failed(s)])
        self._given.log.record(events.Reserved(marker, 0))

    def _new_failures(
        self, worst: Mapping[Task, Observation], expected: Mapping[Task, float]
    ) -> list[Observation]:
        """Those since the last round, on tasks that fail for no cause that is still unanswered."""
        state, registry = self._state, self._state.registry
        last = state.batches.get(state.round - 1)
        aims = (state.batches.get(state.versions(c)[0].round) for c in state.stack)
        answered = {registry.resolve(aim.pattern).id for aim in aims if aim and aim.pattern}
        explained = {t for p in registry.arms if p.id not in answered for t in p.unrepaired}
        new = [
            seen
            for task, seen in worst.items()
            if last and seen.trial.number >= last.first_trial and self._has_failed(seen)
            if expected[task] < self._settings.pass_score and task.id not in explained
        ]
        return new[-_EXTRACTED_AT_ONCE:] if self._given.model else new

    def _tag(self, failures: Sequence[Observation]) -> None:
        known = {(s.task, s.trace) for p in self._state.registry.arms for s in p.sightings}
        failures = [seen for seen in failures if (seen.task.id, _trace(seen)) not in known]
        size = _EXTRACTED_AT_ONCE if self._given.model else len(failures) or 1
        with self._given.evaluator.open(self._state.incumbent, "the current harness") as incumbent:
            for start in range(0, len(failures), size):
                part = failures[start : start + size]
                sightings = {s.task.id: Sighting(s.task.id, s.base, _trace(s)) for s in part}
                examples = [self._example(seen) for seen in part]
                if tags := self._keeper.tag(sightings, examples, incumbent).events:
                    self._given.log.record(*tags)

    def _evidence(self, chosen: events.Chosen) -> Evidence:
        """A task may fail in several ways, so the trial in which it showed the pattern is taken."""
        trials = self._trials(chosen.first_trial)
        worst = {task.id: seen for task, seen in self._worst(trials).items()}
        if chosen.pattern:
            sightings = self._state.registry.resolve(chosen.pattern).sightings
            tagged = {(sighting.task, sighting.trace) for sighting in sightings}
            worst |= {s.task.id: s for s in trials if (s.task.id, _trace(s)) in tagged}
        failures = [worst[task] for task in chosen.tasks if task in worst]
        latest = {seen.task: seen for seen in trials if seen.task.id not in chosen.tasks}
        successes = sorted(
            (seen for seen in latest.values() if not self._has_failed(seen)),
            key=lambda seen: (-(seen.trial.score or 0), seen.task.key),
        )
        return Evidence(
            [self._example(seen) for seen in failures[: self._settings.failures]],
            [self._example(seen) for seen in successes[: self._settings.successes]],
        )

    def _example(self, seen: Observation) -> Example:
        details = self._given.evaluator.results.details(seen.key, seen.trial)
        return self._given.briefing.example_from(details, seen.task, seen.trial)


def _trace(seen: Observation) -> str:
    return f"{seen.key}/{seen.trial.number}"
