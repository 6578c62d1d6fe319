"""Aiming each draft at the failure pattern that has the most score left to win."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from git_evolve import events
from git_evolve.config.policy import Curriculum
from git_evolve.engine.failure_patterns import PatternKeeper
from git_evolve.methods.mixes.experiment import Experiment
from git_evolve.methods.mixes.observations import Observation
from git_evolve.methods.mixes.sets import Mix
from git_evolve.patterns import curriculum
from git_evolve.proposers.brief import Evidence, Example
from git_evolve.records import Sighting, Task, counted
from git_evolve.store.state.candidate import Candidate
from git_evolve.store.state.run_state import RunState

_EXTRACTED_AT_ONCE = 8
"""By a model. The rules take them all at once."""


@dataclass(frozen=True)
class _Aim:
    pattern: str | None
    tasks: list[str]
    """The most promising first."""
    value: float


class Aimer:
    """Chooses what a round's drafts are to repair, from what the survey and the mixes have shown.

    Without patterns, or with a proposer that cannot aim, it asks for broad gains instead.
    """

    def __init__(
        self, keeper: PatternKeeper, experiment: Experiment, *, proposer_aims: bool
    ) -> None:
        self._keeper, self._experiment, self._engine = keeper, experiment, keeper.engine
        self._state, self._settings = keeper.engine.state, keeper.settings
        self.keeps_patterns, self.aim = keeper.keeps_patterns, keeper.aim
        self._aims = proposer_aims and keeper.keeps_patterns

    async def choose(self, under_way: Collection[int]) -> events.Chosen:
        """For the next round. It avoids what the rounds that are `under_way` aim at, if it can."""
        state, experiment = self._state, self._experiment
        chosen = events.Chosen(state.round, self._engine.suite, (), experiment.next_trial)
        self._keeper.reopen_lost_repairs()
        expected = experiment.latest().expected(Mix(c.number for c in state.stack))
        worst = self._worst(self._trials(chosen.first_trial))
        left = {task.id: 1 - expected[task] for task in worst}
        await self._tag_survey()
        await self._tag(self._new_failures(worst, expected))
        if not (self._aims and left):
            return replace(chosen, tasks=tuple(sorted(left, key=lambda task: -left[task])))
        options, others = self._options(left), [state.batches[index] for index in under_way]
        patterns = {state.registry.resolve(each.pattern).id for each in others if each.pattern}
        taken = {task for each in others for task in each.tasks}
        best = max(
            options,
            key=lambda aim: (aim.pattern not in patterns, bool({*aim.tasks} - taken), aim.value),
        )
        tasks = ([task for task in best.tasks if task not in taken] or best.tasks)[
            : self._settings.batch
        ]
        size = len(experiment.tasks)
        stakes = {aim.pattern: round(aim.value / size, 4) for aim in options if aim.pattern}
        return replace(
            chosen, tasks=tuple(tasks), pattern=best.pattern, is_claim=True, stakes=stakes
        )

    def describe(self, chosen: events.Chosen) -> str:
        aim = f"aiming at {counted(len(chosen.tasks), 'failing task')}"
        if chosen.pattern:
            aim += f' of {chosen.pattern} ("{self._state.registry.resolve(chosen.pattern).label}")'
        leading = f"{counted(len(self._state.stack), 'candidate')} in the lead"
        return f"{aim if chosen.is_claim else 'looking for a broad gain'}; {leading}"

    def evidence(self, chosen: events.Chosen, parent: str) -> Evidence:
        """A task may fail in several ways, so the trial in which it showed the pattern is taken."""
        key = self._engine.evaluator.key_of(parent)

        def shown(seen: Observation) -> Example:
            return replace(self._example(seen), other_harness=seen.key != key)

        trials = self._trials(chosen.first_trial)
        worst = {task.id: seen for task, seen in self._worst(trials).items()}
        if chosen.pattern:
            sightings = self._state.registry.resolve(chosen.pattern).sightings
            tagged = {(sighting.task, sighting.trace) for sighting in sightings}
            worst |= {s.task.id: s for s in trials if (s.task.id, _trace(s)) in tagged}
        failures = [worst[task] for task in chosen.tasks if task in worst]
        latest = {seen.task.id: seen for seen in trials if seen.task.id not in chosen.tasks}
        successes = sorted(
            (seen for seen in latest.values() if not self._has_failed(seen)),
            key=lambda seen: (-(seen.trial.score or 0), seen.task.key),
        )
        return Evidence(
            [shown(seen) for seen in failures[: self._settings.failures]],
            [shown(seen) for seen in successes[: self._settings.successes]],
        )

    def _options(self, left: Mapping[str, float]) -> list[_Aim]:
        """`left` is each task's score to win. A failure with no pattern is a pattern of one task.

        Each earlier try lowers the hope, and a person's rating scales it.
        """
        registry = self._state.registry
        earlier = [batch for batch in self._state.batches.values() if batch.is_claim]
        by_pattern = Counter(registry.resolve(b.pattern).id for b in earlier if b.pattern)
        by_task = Counter(task for batch in earlier for task in batch.tasks)
        hopes = {task: score * _hope(by_task[task]) for task, score in left.items()}
        order, found = sorted(hopes, key=lambda task: -hopes[task]), []
        for pattern in registry.arms:
            unrepaired, hope = pattern.unrepaired, _hope(by_pattern[pattern.id])
            hope *= 2 * curriculum.priority(pattern.rating) if pattern.rating else 1
            if tasks := [task for task in order if task in unrepaired]:
                found.append(_Aim(pattern.id, tasks, hope * sum(left[task] for task in tasks)))
        explained = {task for aim in found for task in aim.tasks}
        rest = [task for task in order if task not in explained]
        return found + ([_Aim(None, rest, hopes[rest[0]])] if rest else [])

    def _trials(self, below: int) -> list[Observation]:
        found = self._experiment.observations(below)
        return [seen for seen in found if seen.task.split == "evolve"]

    def _worst(self, trials: Sequence[Observation]) -> dict[Task, Observation]:
        """Each task's latest failure or, if it has none, its latest trial short of full marks."""
        imperfect = [seen for seen in trials if seen.trial.score != 1]
        return {seen.task: seen for seen in sorted(imperfect, key=self._has_failed)}

    def _has_failed(self, seen: Observation) -> bool:
        return (seen.trial.score or 0) < self._settings.pass_score

    async def _tag_survey(self) -> None:
        """Again for a harness that a person has changed, since that has had a survey of its own."""
        key = self._engine.evaluator.key_of(self._state.incumbent)
        if (marker := f"survey of {self._engine.suite} {key}") not in self._state.reserved:
            await self._tag([s for s in self._trials(1) if s.key == key and self._has_failed(s)])
            self._engine.record(events.Reserved(marker, 0))

    def _new_failures(
        self, worst: Mapping[Task, Observation], expected: Mapping[Task, float]
    ) -> list[Observation]:
        """Those since the last round, on tasks that fail for no cause that is still unanswered."""
        state, registry = self._state, self._state.registry
        last = state.batches.get(state.round - 1)
        answered = {pattern_of(state, candidate) for candidate in state.stack}
        explained = {t for p in registry.arms if p.id not in answered for t in p.unrepaired}
        new = [
            seen
            for task, seen in worst.items()
            if last and seen.trial.number >= last.first_trial and self._has_failed(seen)
            if expected[task] < self._settings.pass_score and task.id not in explained
        ]
        return new[-_EXTRACTED_AT_ONCE:] if self._keeper.model else new

    async def _tag(self, failures: Sequence[Observation]) -> None:
        known = {(s.task, s.trace) for p in self._state.registry.arms for s in p.sightings}
        failures = [seen for seen in failures if (seen.task.id, _trace(seen)) not in known]
        size = _EXTRACTED_AT_ONCE if self._keeper.model else len(failures) or 1
        for start in range(0, len(failures), size):
            part = failures[start : start + size]
            sightings = {s.task.id: Sighting(s.task.id, s.base, _trace(s)) for s in part}
            examples = [self._example(seen) for seen in part]
            tags = await self._keeper.tag(sightings, examples, self._state.incumbent)
            self._engine.record(*tags.events)

    def _example(self, seen: Observation) -> Example:
        return self._keeper.briefing.example(seen.key, seen.task, seen.trial)


def pattern_of(state: RunState, candidate: Candidate) -> str | None:
    """The id of the pattern that this candidate was drafted for."""
    aim = state.batches.get(state.versions(candidate)[0].round)
    return state.registry.resolve(aim.pattern).id if aim and aim.pattern else None


def repairs(
    state: RunState,
    promoted: Sequence[Candidate],
    expected: Mapping[Task, float],
    settings: Curriculum,
) -> Iterator[events.RegistryEvent]:
    """What a promotion has repaired. Of the candidates for one pattern, the strongest counts."""
    passing = {task.id for task, score in expected.items() if score >= settings.pass_score}
    by_pattern: dict[str, Candidate] = {}
    for candidate in sorted(promoted, key=lambda c: c.effect.gain if c.effect else 0):
        if aim := pattern_of(state, candidate):
            by_pattern[aim] = candidate
    for name, candidate in by_pattern.items():
        pattern = state.registry.patterns[name]
        still = pattern.unrepaired - passing
        share = len(still) / (len(pattern.unrepaired) or 1)
        yield events.PatternObserved(
            name,
            candidate.round,
            pulled=True,
            result="missed" if still else "repaired",
            activity=curriculum.next_activity(pattern.activity, share, settings.activity_rate),
            cleared=tuple(sorted(pattern.unrepaired & passing)),
            candidate=candidate.number,
            commit=candidate.commit,
            intents=tuple(edit.hypothesis for edit in candidate.edits),
        )
        if not still:
            yield events.PatternMoved(name, "retired", f"repaired by candidate {candidate.number}")


def _hope(misses: int) -> float:
    """Laplace's rule of succession, as a share of the first try's chance."""
    return 2 / (2 + misses)


def _trace(seen: Observation) -> str:
    return f"{seen.key}/{seen.trial.number}"
