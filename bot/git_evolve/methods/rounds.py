"""The round that both papers play: choose tasks, draft candidates, measure each, keep the best."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, suppress
from dataclasses import dataclass, replace

from git_evolve import events
from git_evolve.concurrency import Tasks
from git_evolve.diffs.edit_rules import max_edits
from git_evolve.engine.announcing import announce
from git_evolve.engine.background import background_in_run
from git_evolve.engine.core import Engine, NothingFailsError
from git_evolve.engine.drafting import Drafter
from git_evolve.engine.holds import hold
from git_evolve.engine.judging import Assessment, Background
from git_evolve.engine.pairing import Pairing
from git_evolve.engine.reapplying import UNMEASURED
from git_evolve.errors import BudgetSpentError
from git_evolve.evals.backends.environment import SetupError
from git_evolve.evals.harness import MeasuredHarness
from git_evolve.methods.fixed_trials import FixedTrialsMethod
from git_evolve.proposers import exploration
from git_evolve.proposers.brief import Brief, Evidence
from git_evolve.records import Comparison, Measurement, Task, Verdict
from git_evolve.store.state.candidate import Candidate, Stage


@dataclass(frozen=True)
class Focus:
    """The tasks that a round learns from, and the parent's trials that the proposer is shown."""

    tasks: Sequence[Task]
    trials: range
    needs_edit: bool = True
    """False skips the round's proposals, as when nothing failed."""


@dataclass(frozen=True)
class Round:
    """A round that is under way."""

    opened: events.RoundOpened
    focus: Focus


class Rounds(ABC):
    """Plays rounds until the budget ends. A paper's method fills in how it chooses and judges."""

    analyses_by_model = False
    """Whether a model sums up the trials first, since they are too many to read."""
    patience = 1
    """After so many proposals in a row with no idea left, the run ends."""

    def __init__(self, method: FixedTrialsMethod, engine: Engine, drafter: Drafter) -> None:
        self.method, self.engine, self.drafter = method, engine, drafter
        self.policy, self.state = engine.policy, engine.state
        drafter.rollouts_kept_back = method.candidate_rollouts

    @abstractmethod
    async def choose(self, parent: MeasuredHarness) -> Focus:
        """Pick the round's tasks and run the parent on them. Costs nothing the second time."""

    @abstractmethod
    def describe(self, opened: events.RoundOpened) -> str:
        """What the round is about, for the line that announces it."""

    @abstractmethod
    async def noise_sd(self, unchanged: MeasuredHarness) -> float:
        """sd(S1 - S2) for two evaluations of one harness. The noise band is z of these."""

    @abstractmethod
    async def assess(
        self, current: Round, candidate: Candidate, sides: Pairing, background: Background
    ) -> Assessment:
        """Raises UnmeasurableError if the candidate does not run, although its parent does."""

    def aim(self, brief: Brief) -> Brief:
        """Add to what the proposer is told."""
        return brief

    async def learn(self, parent: MeasuredHarness, current: Round) -> None:
        """Record what the round's measured candidates showed."""
        return

    async def next_parent(self, current: Round) -> str | None:
        """The commit to build on next, or None for the incumbent."""
        return None

    def wins(self, comparison: Comparison, opened: events.RoundOpened) -> bool:
        """Whether a kept candidate may move the evolution branch."""
        return True

    def passed_over(self, verdict: Verdict, winner: Candidate | None) -> Verdict:
        """What becomes of a kept candidate that did not win its round."""
        assert winner is not None
        reason = f"{verdict.reason}; but candidate {winner.number} won the round"
        return replace(verdict, outcome="lost", reason=reason)

    async def play(self) -> str:
        try:
            while not (end := self.engine.end_of_rounds()):
                if not await self._play_round():
                    return events.Stopped.NO_IDEAS
        except BudgetSpentError as spent:
            self._salvage_round(spent)
            raise
        raise end

    async def measure(
        self, sides: Pairing, focus: Focus, tasks: Sequence[Task], trials: range
    ) -> Measurement:
        """A candidate that has never run gets a smoke test, whose trials count towards this."""
        smoke = [task for task in self._smoke_tasks(sides.base, focus) if task in tasks]
        after = await sides.candidate.measure(tasks, trials, smoke)
        if smoke and all(trial.crashed for trial in after.all_trials):
            raise await sides.blame("failed its smoke test", after)
        if not sides.candidate.is_enough(after):
            raise await sides.blame(
                f"has no result in {after.missing} of {after.expected} trials", after
            )
        return after

    async def try_made(self, current: Round, made: Candidate) -> None:
        """A cherry-pick or a revert is screened and measured like any other candidate."""
        await self.drafter.screen_made(made)
        if made.stage is Stage.AWAITS_MEASUREMENT:
            async with self._open(made.parent) as parent:
                self._record(made, await self._judge(current, parent, made, asyncio.Event()))

    async def _play_round(self) -> bool:
        """False if the proposer has run out of ideas."""
        async with self._open(self.state.parent) as parent:
            current, evidence = await self._open_round(parent)
            if current.focus.needs_edit:
                await self._try_candidates(current, parent, evidence)
            await self.learn(parent, current)
        has_moved = self._promote(current.opened, await self.next_parent(current))
        self.drafter.forget_replies()
        return has_moved or self.drafter.exhausted < self.patience

    def _open(self, commit: str) -> AbstractAsyncContextManager[MeasuredHarness]:
        name = "the current harness" if commit == self.state.incumbent else "the parent"
        return self.engine.open(commit, name)

    async def _open_round(self, parent: MeasuredHarness) -> tuple[Round, Evidence]:
        engine, briefing = self.engine, self.drafter.briefing
        opened = self.state.open_round
        if is_new := opened is None or opened.suite != engine.suite:
            opened = await self._measure_incumbent()
        assert opened is not None
        if opened.score == 1 and await engine.is_perfect(parent, self.method.tasks):
            engine.record(*[opened] * is_new)
            raise NothingFailsError
        focus = await self.choose(parent)
        evidence = briefing.gather(parent, parent.stored(focus.tasks, focus.trials))
        if is_new:
            opened = await briefing.analysed(opened, evidence, by_model=self.analyses_by_model)
            engine.record(opened)
            engine.progress.say(f"Round {opened.round + 1}: {self.describe(opened)}.")
        return Round(opened, focus), evidence

    async def _measure_incumbent(self) -> events.RoundOpened:
        engine, method, state, policy = self.engine, self.method, self.state, self.policy
        self.drafter.require_budget(state.next_number)
        async with self._open(state.incumbent) as incumbent:
            beyond = method.batch_rollouts + method.candidate_rollouts
            await engine.require_start(incumbent, method.tasks, method.calibration_trials, beyond)
            known = (opened.noise_sd for opened in state.rounds if opened.suite == engine.suite)
            noise_sd = next(known, None) if method.given_noise_sd is None else method.given_noise_sd
            if noise_sd is None:
                noise_sd = await self.noise_sd(incumbent)
            measured = await incumbent.require(method.tasks, method.trials)
        engine.progress.show_best(measured.score)
        return events.RoundOpened(
            round=state.round,
            parent=state.parent,
            suite=engine.suite,
            score=measured.score,
            tokens=measured.tokens,
            noise_sd=noise_sd,
            noise_band=policy.gate.z * noise_sd,
            max_edits=max_edits(state.round, policy.rounds, policy.edits),
            setup=engine.evaluator.setup_key,
        )

    async def _try_candidates(
        self, current: Round, parent: MeasuredHarness, evidence: Evidence
    ) -> None:
        """With several slots, each candidate's trials run while the next is drafted.

        Their verdicts are then recorded last, so that no brief depends on which finished first.
        """
        judging: dict[Candidate, asyncio.Task[Verdict]] = {}
        places, at_once = range(self.policy.candidates), self.drafter.jobs
        try:
            async with Tasks() as tasks:
                for first in places[::at_once]:
                    for each in await self._draft(current, places[first:][:at_once], evidence):
                        is_queued = asyncio.Event()
                        judging[each] = tasks.start(self._judge(current, parent, each, is_queued))
                        await is_queued.wait()
                        if self.engine.evaluator.runners.size == 1:
                            self._record(each, await judging.pop(each))
        finally:
            for candidate, task in judging.items():
                if task.done() and not task.cancelled() and not task.exception():
                    self._record(candidate, task.result())

    async def _draft(self, current: Round, places: range, evidence: Evidence) -> list[Candidate]:
        """Fill these places of the round at once. Returns the candidates to measure."""
        state, opened, drafter = self.state, current.opened, self.drafter
        numbers, unused = (
            {c.slot: c.number for c in state.in_round(opened.round)},
            state.next_number,
        )
        window = self.policy.steering.stall_window
        is_stalled = exploration.is_stalled(state.scores(opened), window, opened.noise_band)
        async with Tasks() as drafting:
            for place in places:
                if place not in numbers:
                    # A draft that could not be measured would be paid for in vain.
                    needed = self.method.candidate_rollouts * (1 + len(drafting.running))
                    self.engine.ledger.require_rollouts(needed, "the next candidate")
                    numbers[place], unused = unused, unused + 1
                elif state.slots[numbers[place]].verdict:
                    continue
                brief = drafter.briefing.brief(opened, place, numbers[place], evidence, is_stalled)
                drafting.start(drafter.draft(opened, place, self.aim(brief)))
        drafted = (state.slots[numbers[place]] for place in places)
        return [candidate for candidate in drafted if candidate.stage is Stage.AWAITS_MEASUREMENT]

    async def _judge(
        self, current: Round, parent: MeasuredHarness, candidate: Candidate, queued: asyncio.Event
    ) -> Verdict:
        """A candidate that passes is `pending`, since only the end of its round can accept it."""
        focus = current.focus
        async with AsyncExitStack() as stack:
            try:
                child = await stack.enter_async_context(self.engine.open_candidate(candidate))
                with suppress(SetupError):  # measuring it will tell whose fault that is
                    await child.queue(focus.tasks, focus.trials, self._smoke_tasks(parent, focus))
            finally:
                queued.set()
            background = background_in_run(self.state, parent.commit, [candidate])
            sides = Pairing(parent, child)
            assessing = self.assess(current, candidate, sides, background)
            verdict = await self.method.judge.conclude(
                assessing, sides, background, focus.trials.start, reads_all_trials=True
            )
        return replace(verdict, outcome="pending") if verdict.outcome == "accepted" else verdict

    def _smoke_tasks(self, parent: MeasuredHarness, focus: Focus) -> list[Task]:
        """Those that the parent does best on, without a crash."""
        before = parent.stored(focus.tasks, focus.trials)
        sound = [
            task
            for task in before.tasks
            if before.trials[task.key] and not any(t.crashed for t in before.trials[task.key])
        ]
        return sorted(sound, key=before.task_score, reverse=True)[: self.policy.critic.smoke_tasks]

    def _record(self, candidate: Candidate, verdict: Verdict) -> None:
        self.engine.record(events.Judged(candidate.number, verdict))
        if not candidate.is_pending:
            announce(self.engine.progress, candidate)

    def _salvage_round(self, spent: BudgetSpentError) -> None:
        """Leave no winner that was paid for unpromoted.

        A round without a winner stays open, as does one that only ran out of this command's limits
        in the middle of a measurement: the next `run` finishes it.
        """
        if (opened := self.state.open_round) is None or opened.suite != self.engine.suite:
            return
        stages = {candidate.stage for candidate in self.state.in_round(opened.round)}
        if self._contenders(opened) and not (Stage.AWAITS_MEASUREMENT in stages and spent.is_pause):
            self._promote(opened, None)

    def _promote(self, opened: events.RoundOpened, next_parent: str | None) -> bool:
        """Close the round with its best kept candidate on the branch. False if none was kept."""
        engine, state = self.engine, self.state
        pending = [c for c in state.in_round(opened.round) if c.is_pending]
        contenders, project = self._contenders(opened), engine.project
        holds = {c: hold(project, state, str(c.commit), c.verdict) for c in contenders if c.verdict}
        winner = max((c for c in contenders if not holds[c]), key=_standing, default=None)
        if any(holds[c] and c.commit == next_parent for c in contenders):
            next_parent = None
        # Candidates that were waiting in the winner's line reach the branch with it.
        line = state.line(str(winner.commit)) if winner else []
        changed = [*(c for c in line if c.is_pending and c not in pending), *pending]
        verdicts = [
            events.Judged(c.number, holds.get(c) or self._final(c, winner, line)) for c in changed
        ]
        closed = events.RoundClosed(opened.round, state.incumbent, opened.score, next_parent)
        if winner:
            tip = self._land(winner)
            onward = None if next_parent == winner.commit else next_parent
            merged = None if tip == winner.commit else winner.commit
            closed = events.RoundClosed(opened.round, tip, _standing(winner)[0], onward, merged)
        engine.record(*verdicts, closed)
        for candidate in pending:
            announce(engine.progress, candidate)
        return bool(contenders)

    def _land(self, winner: Candidate) -> str:
        """The evolution branch's next tip. A winner from another line lands as a merge."""
        project, incumbent, commit = self.engine.project, self.state.incumbent, str(winner.commit)
        if project.repo.is_ancestor(incumbent, commit):
            return commit
        message = f"Take candidate {winner.number}, the new best, whole\n"
        tree = project.with_harness_of(incumbent, commit)
        return project.repo.commit(tree, incumbent, message, merged=commit)

    def _contenders(self, opened: events.RoundOpened) -> list[Candidate]:
        return [
            c
            for c in self.state.in_round(opened.round)
            if c.is_kept and c.comparison and self.wins(c.comparison, opened)
        ]

    def _final(
        self, candidate: Candidate, winner: Candidate | None, line: list[Candidate]
    ) -> Verdict:
        assert candidate.verdict is not None
        if not candidate.is_kept:
            return UNMEASURED
        if candidate not in line:
            return self.passed_over(candidate.verdict, winner)
        carried = "" if candidate is line[-1] else f"; it landed under candidate {line[-1].number}"
        return replace(
            candidate.verdict, outcome="accepted", reason=candidate.verdict.reason + carried
        )


def assessment(verdict: Verdict, before: Measurement, after: Measurement) -> Assessment:
    caveat = f"missing trials count as 0 ({before.missing} base, {after.missing} here)"
    return Assessment(verdict, (before, after), caveat if before.missing or after.missing else "")


def _standing(candidate: Candidate) -> tuple[float, float]:
    """The higher score wins; between equals, the cheaper."""
    assert candidate.comparison is not None
    return round(candidate.comparison.candidate, 9), -(candidate.comparison.cost or 0)
