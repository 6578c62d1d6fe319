"""Running a candidate on stored rollouts, to see where it fires and what it then changes.

An edit fires when it first changes a model call or a result. Until then its rollout is the stored
one, and costs nothing. Where it never fires it has no effect, so the regression looks for the
effect only on the other tasks, whose noise is a small part of the whole.
"""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from git_evolve import events
from git_evolve.engine.core import Engine
from git_evolve.evals.harness import open_harness
from git_evolve.methods.mixes.estimates import Estimates
from git_evolve.methods.mixes.merging import Merger
from git_evolve.methods.mixes.observations import Observation, held_by
from git_evolve.methods.mixes.sets import Mix
from git_evolve.records import Task, digest
from git_evolve.store.journal.results import suffix_of

_FIRST_LOOK = 3
"""An edit that changes the first request of so many rollouts is taken to change that of all."""
_WORTH_A_CHECKOUT = 0.25
"""A further mix is replayed only if it adds so large a share to the tasks that are known."""
_FINISHES_PER_FIT = 4
_PAID_SHARE = 0.6
"""Of a rollout's price, to finish it from where an edit has fired. Later calls are the dearer."""
_FREE_SECONDS, _SHARE_OF_TIME = 300, 0.5
"""Replays may take the first, and beyond it this share of the time that the mixes take."""

_Source = tuple[Mix, Sequence[Observation]]
"""A mix with a candidate added, and the stored trials of that mix without it."""


@dataclass(frozen=True)
class Replay:
    """Some stored trials of one mix, to be run again with a candidate added."""

    candidate: int
    mix: Mix
    """With the candidate."""
    trials: Sequence[Observation]
    is_dry: bool
    """Each stops where the candidate first changes a model call."""


class Replayer:
    """Plans the replays that one fit calls for, and runs them."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._state, self._evaluator = engine, engine.state, engine.evaluator
        self._planned: tuple[object, Iterator[Replay]] = (None, iter(()))
        self._begun: dict[int, dict[tuple[Task, int], bool]] = defaultdict(dict)
        """By candidate and trial, whether its last replay was dry."""
        self._seconds_in_hand = float(_FREE_SECONDS)

    @property
    def is_possible(self) -> bool:
        return self._evaluator.gateway is not None and self._seconds_in_hand > 0

    def note_mix(self, seconds: float) -> None:
        self._seconds_in_hand += _SHARE_OF_TIME * seconds

    def next(self, estimates: Estimates, merger: Merger, tried: Mix, room: float) -> Replay | None:
        """Of the candidates that have been `tried` in a mix, and so are known not to crash."""
        if self._planned[0] != (estimates, tried):
            self._planned = (estimates, tried), self._plan(estimates, merger, tried)
        for replay in self._planned[1]:
            if (replay.is_dry or room >= len(replay.trials)) and merger.tree(replay.mix):
                begun = ((seen.task, seen.trial.number) for seen in replay.trials)
                self._begun[replay.candidate] |= dict.fromkeys(begun, replay.is_dry)
                return replay
        return None

    async def run(self, replay: Replay, merger: Merger) -> None:
        """Its trials are stored apart, since those that reach their end are no fair sample."""
        evaluator, start, first = self._evaluator, time.monotonic(), replay.trials[0]
        commit = merger.commit(replay.mix, str(merger.tree(replay.mix)))
        key = digest(evaluator.key_of(commit), "replayed") + suffix_of(evaluator.setup_key)
        number, tasks = first.trial.number, [seen.task for seen in replay.trials]
        name = f"candidate {replay.candidate} on stored rollouts"
        async with open_harness(
            evaluator, commit, name, candidate=replay.candidate, step="replay", key=key
        ) as harness:
            harness.is_dry = replay.is_dry
            await harness.measure(tasks, range(number, number + 1))
            stops = {task.id: harness.stopped_at(task, number) for task in tasks}
        self._seconds_in_hand -= time.monotonic() - start
        setup = evaluator.setup_key
        self._engine.record(events.Replayed(replay.candidate, setup, first.key, key, number, stops))

    def _plan(self, estimates: Estimates, merger: Merger, tried: Mix) -> Iterator[Replay]:
        sources, standings = self._sources(estimates), estimates.standings
        for number in sorted(tried.intersection(standings.values)):
            if not self._always_fires(number):
                yield from self._to_survey(number, self._usable(number, sources, merger), estimates)
        for number in standings.undecided:
            if number in tried and estimates.firing([number]) < 1:
                yield from self._to_finish(number, self._usable(number, sources, merger), estimates)

    def _sources(self, estimates: Estimates) -> list[list[Observation]]:
        """The search's trials whose replies this clone has, by mix and trial number."""
        evaluator, tasks, found = self._evaluator, set(estimates.tasks), defaultdict(list)
        assert evaluator.gateway
        for seen in estimates.seen:
            if seen.task in tasks and seen.base == self._state.incumbent and seen.trial.calls:
                found[seen.key, seen.trial.number].append(seen)
        return [
            own
            for own in found.values()
            if evaluator.gateway.replies.has(
                evaluator.replay_scope(own[0].task, own[0].trial.number)
            )
        ]

    def _usable(
        self, number: int, sources: Sequence[Sequence[Observation]], merger: Merger
    ) -> list[_Source]:
        """Those whose mix lacks the candidate and nothing that it needs, each with it added."""
        links, base = merger.links, held_by(self._state, self._state.incumbent)
        added = ((own[0].on - base | {number}, own) for own in sources if number not in own[0].on)
        return [(mix, own) for mix, own in added if links.closed(mix) == mix and links.allow(mix)]

    def _stops(self, number: int) -> list[tuple[str, int, int]]:
        """The task's id, the trial's number and the stop, of each of a candidate's replays."""
        wanted = (number, self._evaluator.setup_key)
        own = (each for each in self._state.replays if (each.candidate, each.setup) == wanted)
        return [
            (task, replayed.trial, stop)
            for replayed in own
            for task, stop in replayed.stops.items()
        ]

    def _always_fires(self, number: int) -> bool:
        stops = self._stops(number)
        return len(stops) >= _FIRST_LOOK and all(stop == 1 for *_, stop in stops)

    def _to_survey(
        self, number: int, usable: Sequence[_Source], estimates: Estimates
    ) -> Iterator[Replay]:
        """At most one dry replay of each task. An edit that has yet to fire is tried on all."""
        met = {task for task, *_ in self._stops(number)} | {t.id for t, _ in self._begun[number]}
        for mix, own in sorted(usable, key=lambda each: -len(each[1])):
            while new := [seen for seen in own if seen.task.id not in met]:
                if len(new) < _WORTH_A_CHECKOUT * len(met) and not estimates.is_inert(number):
                    break
                if self._always_fires(number):
                    return
                new = new if len(met) >= _FIRST_LOOK else new[:_FIRST_LOOK]
                met.update(seen.task.id for seen in new)
                yield Replay(number, mix, new, is_dry=True)

    def _to_finish(
        self, number: int, usable: Sequence[_Source], estimates: Estimates
    ) -> Iterator[Replay]:
        """Those that would tell more for their price than a mix, whatever they have scored."""
        first, begun = estimates.first_fair_trial(number), self._begun[number]
        stops = {(task, trial): stop for task, trial, stop in self._stops(number)}
        rates, wanted = (
            estimates.firing_by_task(number),
            estimates.worth_a_replay(number, _PAID_SHARE),
        )

        def chance_to_fire(seen: Observation) -> float:
            task, trial = seen.task, seen.trial.number
            if trial < first or task not in wanted or not begun.get((task, trial), True):
                return 0
            return rates[task] if (task.id, trial) not in stops else bool(stops[task.id, trial])

        def fires(own: Sequence[Observation]) -> float:
            return sum(map(chance_to_fire, own))

        expected = 0.0
        for mix, own in sorted(usable, key=lambda each: -fires(each[1])):
            if expected >= _FINISHES_PER_FIT or fires(own) < 1:
                return
            expected += fires(own)
            yield Replay(number, mix, list(filter(chance_to_fire, own)), is_dry=False)
