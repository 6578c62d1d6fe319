"""A factorial experiment: run random mixes of candidates until the choice among them is clear."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from random import Random

from git_evolve import events
from git_evolve.config.policy import Policy
from git_evolve.errors import BudgetSpentError
from git_evolve.evals.evaluator import Evaluator
from git_evolve.records import Task, derive_seed
from git_evolve.search.judging.pairing import first_unused_trial
from git_evolve.search.mixing.estimates import Estimates
from git_evolve.search.mixing.faults import Tracer
from git_evolve.search.mixing.merging import Merger
from git_evolve.search.mixing.observations import Observation, is_steady, observe
from git_evolve.search.mixing.running import Running
from git_evolve.search.mixing.sets import Mix
from git_evolve.search.mixing.standings import draw_tasks
from git_evolve.store.state.candidate import Candidate
from git_evolve.store.state.run_log import RunLog

Room = Callable[[], float]
"""How many more rollouts may be started now."""

_MOST_ENTRANTS = 100
_FITS_PER_DOUBLING = 8
_DRAWS = 20
"""So many in a row that leave nothing to run show that every mix has met every task."""
_SLOW_START = 3
"""A mix runs so many times more tasks where starting it takes a setup, or a whole eval tool."""


@dataclass
class Experiment:
    """Chooses mixes and their tasks, keeps the slots at work on them, and fits their trials."""

    log: RunLog
    evaluator: Evaluator
    policy: Policy
    tasks: Callable[[], Sequence[Task]]
    candidates: Callable[[], Sequence[Candidate]]
    """Those that it may mix, if they apply. The most promising come first."""
    first_trial: int = 0
    """Older trials are not trusted."""
    is_audit: bool = False

    def __post_init__(self) -> None:
        self._state, self._project = self.log.state, self.evaluator.project
        self._running = Running(self.log, self.evaluator)
        self._merger = Merger(self._project, self._state, "")
        self._fitted: tuple[object, Estimates] | None = None
        self._tried = self._running.tried
        self._room: Room = lambda: 0
        self._is_starting = self._has_resumed = False

    @property
    def merger(self) -> Merger:
        if self._merger.base != self._state.incumbent:
            self._merger = Merger(self._project, self._state, self._state.incumbent)
        return self._merger

    @property
    def tracer(self) -> Tracer:
        return Tracer(self.log, self.evaluator, self.evaluator.progress, self.merger)

    @property
    def entrants(self) -> list[int]:
        merger = self.merger
        numbers = {c.number for c in self.candidates()[:_MOST_ENTRANTS] if merger.admits(c)}
        whole = {number: merger.links.closed([number]) for number in sorted(numbers)}
        return [n for n, mix in whole.items() if mix <= numbers and merger.links.allow(mix)]

    @property
    def untried(self) -> int:
        """How many entrants have not been in any mix."""
        self._resume()
        return len(set(self.entrants) - self._tried)

    @property
    def next_trial(self) -> int:
        """Each mix has a number of its own, so that no two of them share a seed."""
        used = first_unused_trial(self.evaluator, [self._state.incumbent])
        return max(used, self.first_trial, *(m.trial + 1 for m in self._state.mixes[-1:]))

    def note(self, mix: Mix, commit: str, tasks: Sequence[Task] = ()) -> int:
        """From here on, the trials of `commit` count. Returns the number for those of `tasks`."""
        state, setup = self._state, self.evaluator.setup_key
        key = self.evaluator.key_of(self._project.harness_at(commit))
        trial = self.next_trial - (not tasks)
        if tasks or all(mixed.key != key for mixed in state.mixes):
            names = tuple(task.id for task in tasks)
            mixed = events.Mixed(key, setup, state.incumbent, tuple(sorted(mix)), trial, names)
            self.log.record(replace(mixed, is_audit=self.is_audit))
        return trial

    def observations(self, tasks: Sequence[Task], below: int = sys.maxsize) -> list[Observation]:
        return observe(self._state, self.evaluator, tasks, range(self.first_trial, below))

    def fit(self, tasks: Sequence[Task] | None = None, below: int = sys.maxsize) -> Estimates:
        tasks, guards = tasks or self.tasks(), self._project.config.guards
        seen = self.observations(tasks, below)
        return Estimates(self._state, self.policy, guards, tasks, seen, self.entrants)

    def latest(self) -> Estimates:
        """A recent fit. Which one follows from the journal, so a resumed run draws alike."""
        trial = self.next_trial
        below = trial - trial % (1 << max((trial // _FITS_PER_DOUBLING).bit_length() - 1, 0))
        below = max(below, self.first_trial + 1)
        key = (below, self.entrants, self._state.incumbent)
        if self._fitted is None or self._fitted[0] != key:
            self._fitted = key, self.fit(below=below)
        return self._fitted[1]

    def leaders(self, estimates: Estimates) -> tuple[Mix, str]:
        """With their tree."""
        return self.merger.settle(estimates.standings.leaders)

    @contextmanager
    def open(self) -> Iterator[None]:
        """With several slots, those that fall free get a mix, whatever else is being waited for."""
        is_parallel = self.evaluator.runner.jobs > 1
        feeding = self.evaluator.scheduler.feeding(self._feed) if is_parallel else nullcontext()
        with self._running.closing(), feeding:
            yield

    def allow(self, room: Room) -> None:
        self._room = room

    def advance(self, room: Room, *, to_the_end: bool = False) -> None:
        """Run mixes while there is room and doubt. The last may still be under way afterwards."""
        scheduler, runs, self._room = self.evaluator.scheduler, self._running.runs, room
        is_parallel = self.evaluator.runner.jobs > 1
        self._resume()
        while True:
            self._clear()
            is_full = bool(runs) and not (is_parallel and scheduler.runner.hunger)
            if not is_full and self._start():
                continue
            if not runs or (is_parallel and not to_the_end and room() < 1):
                return
            scheduler.wait(lambda: not runs or any(run.is_over for run in runs))

    def answers(self, mix: Mix) -> bool:
        """Runs a mix that has never run. False if that shows a fault of its members."""
        entrants, ledger = self.entrants, self.evaluator.billing.ledger
        commit = self._commit(mix, str(self.merger.tree(mix)))
        if not self.evaluator.history(commit) and ledger.rollouts_left > 2 * self._size:
            with self._starting():
                self._start_mix(sorted(mix), Mix(), self._size, Random(self._seed))
            self.advance(lambda: 0, to_the_end=True)
        links = self.merger.links
        return self.entrants == entrants and links.allow(mix) and links.closed(mix) == mix

    def _feed(self, jobs: int) -> bool:
        """It pauses behind a mix with missing trials, until that has been looked into."""
        if self._is_starting or not self._has_resumed:
            return False
        self._running.clear()
        if any(run.is_over and run.stored.missing for run in self._running.runs):
            return False
        try:
            return self._start()
        except BudgetSpentError:
            return False

    def _clear(self) -> None:
        with self._starting():
            while run := next((run for run in self._running.runs if run.is_over), None):
                measured = self._running.finish(run)
                is_patchy = measured.missing > 1 and not run.harness.is_enough(measured)
                if (is_patchy or not measured.all_trials) and run.mix <= set(self.entrants):
                    self.tracer.trace_missing(run, measured)

    def _resume(self) -> None:
        """Finish what an earlier invocation had under way, since part of it may be paid for."""
        if self._has_resumed:
            return
        self._has_resumed, state, by_id = True, self._state, {t.id: t for t in self.tasks()}
        scored = (seen.on for seen in self.observations(self.tasks()))
        self._tried.update(*scored)
        for mixed in state.mixes[-self.evaluator.runner.jobs :]:
            mix, tasks = Mix(mixed.candidates), [by_id[t] for t in mixed.tasks if t in by_id]
            stored = self.evaluator.results.history(mixed.key)
            done = {key for key, own in stored.items() if any(t.number == mixed.trial for t in own)}
            is_current = (mixed.base, mixed.setup) == (state.incumbent, self.evaluator.setup_key)
            is_due = mixed.trial + self.evaluator.runner.jobs >= self.next_trial
            if not (is_current and is_due) or all(task.key in done for task in tasks):
                continue
            if mix <= set(self.entrants) and (tree := self.merger.tree(mix)):
                self._run(mix, tree, tasks, mixed.trial)

    def _start(self) -> bool:
        with self._starting():
            if (room := self._room()) < 1 or not (entrants := self.entrants):
                return False
            self._running.clear()
            new = [number for number in entrants if number not in self._tried]
            waiting = Mix(new).intersection(n for run in self._running.runs for n in run.mix)
            estimates, chance = self.latest(), Random(self._seed)
            first = [
                number for number in new if self.merger.links.closed([number]).isdisjoint(waiting)
            ]
            if not first and not set(estimates.standings.undecided) - set(new):
                return False
            leaders = self.leaders(estimates)[0]
            for _ in range(_DRAWS):
                wanted = estimates.standings.draw(leaders, chance)
                if first:
                    below = self.merger.below(self._state.slots[first[0]])
                    wanted = [first[0], *(number for number in below if number in entrants)]
                held_back = Mix(new) - Mix(first[:1])
                if self._start_mix(wanted, held_back, int(min(room, self._size)), chance):
                    return True
                self._tried.update(first[:1])
                first = []
            return False

    def _start_mix(self, wanted: list[int], held_back: Mix, size: int, chance: Random) -> bool:
        """A candidate that has never answered is held back from all mixes but its first."""
        links = self.merger.links
        wanted = [number for number in wanted if links.closed([number]).isdisjoint(held_back)]
        mix, tree = self.merger.settle(lambda links: links.gather(wanted))
        commit, information = self._commit(mix, tree), self.latest().information
        if is_steady(self._state, self.evaluator):
            history = self.evaluator.history(commit)
            done = {key for key, own in history.items() if own[-1].number >= self.first_trial}
            information = {task: told for task, told in information.items() if task.key not in done}
        if tasks := draw_tasks(information, size, chance):
            self.evaluator.billing.ledger.require_rollouts(len(tasks), "the next mix")
            self._run(mix, tree, tasks, self.note(mix, commit, tasks))
        return bool(tasks)

    def _run(self, mix: Mix, tree: str, tasks: Sequence[Task], trial: int) -> None:
        self._running.start(mix, self._commit(mix, tree), tasks, trial, self._owner(mix, tree))

    def _commit(self, mix: Mix, tree: str) -> str:
        owner = self._owner(mix, tree)
        return str(owner.commit) if owner else self.merger.commit(mix, tree)

    def _owner(self, mix: Mix, tree: str) -> Candidate | None:
        last = self._state.slots[max(mix)] if mix else None
        return (
            last if last and self._project.repo.objects.tree_of(str(last.commit)) == tree else None
        )

    @property
    def _seed(self) -> int:
        return derive_seed(self.evaluator.seed, "mix", self.next_trial)

    @property
    def _size(self) -> int:
        runner = self.evaluator.runner
        is_slow = runner.setup or runner.persistent or runner.holds_tasks
        return self.policy.mixes.tasks_per_mix * (_SLOW_START if is_slow else 1)

    @contextmanager
    def _starting(self) -> Iterator[None]:
        """A setup or a probe waits for the scheduler, which must not start a mix meanwhile."""
        self._is_starting = True
        try:
            yield
        finally:
            self._is_starting = False
