"""A factorial experiment: run random mixes of candidates until the choice among them is clear."""

import asyncio
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from random import Random

from threadpoolctl import threadpool_limits

from git_evolve import events
from git_evolve.concurrency import Tasks
from git_evolve.engine.core import Engine
from git_evolve.errors import BudgetSpentError
from git_evolve.evals.backends.environment import SetupError
from git_evolve.methods.mixes.budget_plan import Funds
from git_evolve.methods.mixes.estimates import Estimates
from git_evolve.methods.mixes.faults import Tracer
from git_evolve.methods.mixes.merging import Merger
from git_evolve.methods.mixes.observations import Observation, observe, observe_forks
from git_evolve.methods.mixes.replays import Replay, Replayer
from git_evolve.methods.mixes.sets import Mix
from git_evolve.methods.mixes.standings import draw_tasks
from git_evolve.patterns.curriculum import in_random_order
from git_evolve.records import Task, derive_seed
from git_evolve.store.state.candidate import Candidate

_MOST_ENTRANTS = 100
_FITS_PER_DOUBLING = 8
_DRAWS = 20
"""So many in a row that leave nothing to run show that every mix has met every task."""
_SLOW_START = 2
"""A mix runs so many times more tasks where starting it takes a setup, or a whole eval tool."""
_MIXES_AT_ONCE = 4
"""With many slots, mixes grow so that about this many of them fill the slots."""


@dataclass
class Experiment:
    """Chooses mixes and their tasks, runs them in the free slots, and fits their trials."""

    engine: Engine
    funds: Funds
    tasks: Sequence[Task]
    candidates: Callable[[], Sequence[Candidate]]
    """Those that it may mix, if they apply. The most promising come first."""
    first_trial: int = 0
    """Older trials are not trusted."""
    is_audit: bool = False

    def __post_init__(self) -> None:
        threadpool_limits(1)  # the matrices are small, and numpy's idle threads spin on the CPU
        self._state, self._evaluator = self.engine.state, self.engine.evaluator
        self._merger = Merger(self.engine.project, self._state, "")
        self._fitted: tuple[object, Estimates] | None = None
        self._elected: tuple[object, tuple[Mix, str]] | None = None
        self._running: list[Mix] = []
        self._replayer = Replayer(self.engine)
        self._tracing = asyncio.Lock()
        self._tried: set[int] = set()
        """The candidates that have been in a mix which has ended."""
        self._has_resumed = False
        self._found_nothing: object = None
        """How things stood when it last looked for a mix in vain."""

    @property
    def merger(self) -> Merger:
        if self._merger.base != self._state.incumbent:
            self._merger = Merger(self.engine.project, self._state, self._state.incumbent)
        return self._merger

    @property
    def tracer(self) -> Tracer:
        return Tracer(self.engine, self.merger)

    @property
    def entrants(self) -> list[int]:
        merger = self.merger
        numbers = {c.number for c in self.candidates()[:_MOST_ENTRANTS] if merger.admits(c)}
        whole = {number: merger.links.closed([number]) for number in sorted(numbers)}
        return [n for n, mix in whole.items() if mix <= numbers and merger.links.allow(mix)]

    @property
    def untried(self) -> int:
        """How many entrants have not been in any mix."""
        return len(set(self.entrants) - self._tried)

    @property
    def mix_size(self) -> int:
        runner = self._evaluator.runner
        is_slow = runner.setup or runner.persistent or runner.holds_tasks
        size = self.funds.whole.tasks_per_mix * (_SLOW_START if is_slow else 1)
        return max(size, runner.jobs // _MIXES_AT_ONCE)

    @property
    def has_free_slots(self) -> bool:
        pool = self._evaluator.runners
        is_wanted = pool.size > 1 and pool.free_capacity > self.funds.unqueued + len(pool.queue)
        return not self._running or (is_wanted and not self._tracing.locked())

    @property
    def next_trial(self) -> int:
        """Each mix has a number of its own, so that no two of them share a seed."""
        used = self._evaluator.first_unused_trial([self._state.incumbent])
        return max(used, self.first_trial, *(m.trial + 1 for m in self._state.mixes[-1:]))

    def note(self, mix: Mix, commit: str, tasks: Sequence[Task] = ()) -> int:
        """From here on, the trials of `commit` count. Returns the number for those of `tasks`."""
        state, setup, key = self._state, self._evaluator.setup_key, self._evaluator.key_of(commit)
        trial = self.next_trial - (not tasks)
        if tasks or all(mixed.key != key for mixed in state.mixes):
            names = tuple(task.id for task in tasks)
            mixed = events.Mixed(key, setup, state.incumbent, tuple(sorted(mix)), trial, names)
            self.engine.record(replace(mixed, is_audit=self.is_audit))
        return trial

    def observations(self, below: int = sys.maxsize) -> list[Observation]:
        """Also those of the proofs, on tasks that no mix runs."""
        judged = self.engine.project.suite.judged
        return observe(self._state, self._evaluator, judged, range(self.first_trial, below))

    def fit(
        self, below: int = sys.maxsize, replays: int | None = None, *, with_proofs: bool = False
    ) -> Estimates:
        """Scores on the proof's tasks must choose nothing, so only `with_proofs` reads them.

        It reads the trials with numbers `below` the first limit, and the first so many `replays`.
        """
        trusted = [each for each in self._state.replays[:replays] if each.trial >= self.first_trial]
        forks = observe_forks(trusted, self._evaluator, self.tasks)
        seen, guards = self.observations(below), self.engine.project.config.guards
        tasks = list(dict.fromkeys([*self.tasks, *(each.task for each in seen if with_proofs)]))
        entrants, links = self.entrants, self.merger.links
        return Estimates(
            self._state, self.engine.policy, guards, tasks, seen, entrants, links, forks
        )

    def latest(self) -> Estimates:
        """A recent fit. Which one follows from the journal, so a resumed run draws alike."""
        below = max(_rounded_down(self.next_trial), self.first_trial + 1)
        replays = _rounded_down(len(self._state.replays))
        key = (below, replays, self.entrants, self._state.incumbent)
        if self._fitted is None or self._fitted[0] != key:
            self._fitted = key, self.fit(below, replays)
        return self._fitted[1]

    def leaders(self, estimates: Estimates) -> tuple[Mix, str]:
        """With their tree."""
        key = (estimates, len(self._state.clashes), dict(self._state.needs))
        if self._elected is None or self._elected[0] != key:
            self._elected = key, self.merger.settle(estimates.standings.leaders)
        return self._elected[1]

    def best(self) -> Mix:
        """The leaders, by all the trials so far."""
        return self.leaders(self.fit())[0]

    async def run(self, room: Callable[[], float]) -> None:
        """Run mixes while there is doubt, and `room` for more rollouts."""
        try:
            async with Tasks() as tasks:
                self.resume(tasks)
                while self.start_mix(tasks, room()) or tasks.running:
                    if not self.has_free_slots or not self.start_mix(tasks, room()):
                        await self.engine.wait(tasks)
        except BudgetSpentError as spent:
            if spent.is_pause or self.is_audit:
                raise

    async def answers(self, mix: Mix) -> bool:
        """Runs a mix that has never run. False if that shows a fault of its members."""
        entrants, commit = self.entrants, self._commit(mix, str(self.merger.tree(mix)))
        if not self._evaluator.history(commit) and self.funds.left > 2 * self.mix_size:
            async with Tasks() as tasks:
                self._start(tasks, sorted(mix), self.mix_size, Random(self._seed))
        links = self.merger.links
        return self.entrants == entrants and links.allow(mix) and links.closed(mix) == mix

    def resume(self, tasks: Tasks) -> None:
        """Finish what an earlier command had under way, since part of it may be paid for."""
        if self._has_resumed:
            return
        self._has_resumed, state, evaluator = True, self._state, self._evaluator
        self._tried.update(*(seen.on for seen in self.observations()))
        by_id, slots = {task.id: task for task in self.tasks}, evaluator.runners.size
        for mixed in state.mixes[-slots:]:
            mix, own = Mix(mixed.candidates), [by_id[t] for t in mixed.tasks if t in by_id]
            stored = evaluator.results.history(mixed.key)
            done = {
                key
                for key, all_of in stored.items()
                if any(t.number == mixed.trial for t in all_of)
            }
            is_current = (mixed.base, mixed.setup) == (state.incumbent, evaluator.setup_key)
            is_due = mixed.trial + slots >= self.next_trial and any(t.key not in done for t in own)
            if (
                is_current
                and is_due
                and mix <= set(self.entrants)
                and (tree := self.merger.tree(mix))
            ):
                self._launch(tasks, mix, tree, own, mixed.trial)

    def start_mix(self, tasks: Tasks, room: float) -> bool:
        """Start the mix that would tell most, if there is room, a free slot and any doubt left.

        A candidate that has never run is held back from all mixes but its first. That one is the
        candidate as it was drafted, unless mixes are so few that each must tell of others too.
        """
        now = (self._state.updated_at, len(self._running))
        if not self.has_free_slots:
            return False
        if self._start_replay(tasks, room):
            return True
        if room < 1 or now == self._found_nothing:
            return False
        if entrants := self.entrants:
            links, estimates, chance = self.merger.links, self.latest(), Random(self._seed)
            new, leaders = Mix(entrants) - self._tried, self.leaders(estimates)[0]
            on_trial = new.intersection(number for mix in self._running for number in mix)
            first = [
                number for number in sorted(new) if links.closed([number]).isdisjoint(on_trial)
            ]
            size = int(min(self.mix_size, room if self.is_audit else max(room, self.funds.spare)))
            for _ in range(_DRAWS if first or set(estimates.standings.undecided) - new else 0):
                wanted = [*first[:1], *estimates.standings.draw(leaders, chance)]
                if first and not self.funds.whole.is_short_of_mixes:
                    below = self.merger.below(self._state.slots[first[0]])
                    wanted = [first[0], *(number for number in below if number in entrants)]
                held_back = new - Mix(first[:1])
                wanted = [n for n in wanted if links.closed([n]).isdisjoint(held_back)]
                if self._start(tasks, wanted, size, chance):
                    return True
                self._tried.update(first[:1])
                first = []
        self._found_nothing = now
        return False

    def _start_replay(self, tasks: Tasks, room: float) -> bool:
        """Most replays are free, but the ledger admits only what it could pay for."""
        if not (self._replayer.is_possible and self._tried and self.entrants):
            return False
        replay = self._replayer.next(self.latest(), self.merger, Mix(self._tried), room)
        if replay is None or len(replay.trials) > self.funds.left:
            return False
        self._running.append(replay.mix)
        self.funds.unqueued += len(replay.trials)
        tasks.start(self._replay(replay))
        return True

    async def _replay(self, replay: Replay) -> None:
        self.funds.unqueued -= len(replay.trials)
        try:
            await self._replayer.run(replay, self.merger)
        finally:
            self._running.remove(replay.mix)

    def _start(self, tasks: Tasks, wanted: list[int], size: int, chance: Random) -> bool:
        """False if this mix has nothing left to show."""
        mix, tree = self.merger.settle(lambda links: links.gather(wanted))
        commit, estimates = self._commit(mix, tree), self.latest()
        information = {task: estimates.information[task] for task in self._affordable_tasks}
        if estimates.is_deterministic:
            history = self._evaluator.history(commit)
            done = {key for key, own in history.items() if own[-1].number >= self.first_trial}
            information = {task: told for task, told in information.items() if task.key not in done}
        if own := draw_tasks(information, size, chance):
            self.engine.ledger.require_rollouts(len(own) + self.funds.unqueued, "the next mix")
            self._launch(tasks, mix, tree, own, self.note(mix, commit, own))
        return bool(own)

    @property
    def _affordable_tasks(self) -> Sequence[Task]:
        """The tasks were split before their price was known. The surveyed ones come first."""
        if self.is_audit or self.engine.ledger.budget.usd is None:
            return self.tasks
        return self._survey_order[: self.funds.whole.searched_tasks]

    @cached_property
    def _survey_order(self) -> list[Task]:
        surveyed = in_random_order(self.engine.project.suite.evolve, "survey")
        return list(dict.fromkeys([*surveyed, *self.tasks]))

    def _launch(self, tasks: Tasks, mix: Mix, tree: str, own: Sequence[Task], trial: int) -> None:
        self._running.append(mix)
        self.funds.unqueued += len(own)
        tasks.start(self._measure(mix, tree, own, range(trial, trial + 1)))

    async def _measure(self, mix: Mix, tree: str, tasks: Sequence[Task], numbers: range) -> None:
        """The members of a mix take turns to be charged for it."""
        engine, spend = self.engine, self._state.candidate_spend
        payer = min(sorted(mix), key=lambda number: spend[number].rollouts, default=None)
        opening = (
            engine.open_candidate(owner, "mix")
            if (owner := self._owner(mix, tree))
            else engine.open(self._commit(mix, tree), "a mix of candidates", "mix", payer)
        )
        start = time.monotonic()
        try:
            async with opening as harness:
                try:
                    with suppress(SetupError):  # `measure` will meet it again, and say why
                        await harness.queue(tasks, numbers)
                finally:
                    self.funds.unqueued -= len(tasks)
                measured = await harness.measure(tasks, numbers)
            if not measured.all_trials or (
                measured.missing > 1 and not harness.is_enough(measured)
            ):
                async with self._tracing:
                    if mix <= set(self.entrants):
                        await self.tracer.trace_missing(mix, measured, numbers)
        finally:
            self._running.remove(mix)
        self._tried.update(mix)
        self._replayer.note_mix(time.monotonic() - start)

    def _commit(self, mix: Mix, tree: str) -> str:
        owner = self._owner(mix, tree)
        return str(owner.commit) if owner else self.merger.commit(mix, tree)

    def _owner(self, mix: Mix, tree: str) -> Candidate | None:
        """The candidate whose own commit has this very tree."""
        last = self._state.slots[max(mix)] if mix else None
        objects = self.engine.project.repo.objects
        return last if last and objects.tree_of(str(last.commit)) == tree else None

    @property
    def _seed(self) -> int:
        return derive_seed(self._evaluator.seed, "mix", self.next_trial)


def _rounded_down(count: int) -> int:
    """To one of a few values in each doubling, so that fits grow rarer as the trials mount."""
    return count - count % (1 << max((count // _FITS_PER_DOUBLING).bit_length() - 1, 0))
