"""The default policy's search: survey the tasks, draft and mix side by side, and then prove."""

import asyncio
from dataclasses import replace

from git_evolve import events
from git_evolve.concurrency import Tasks
from git_evolve.diffs.edit_rules import max_edits
from git_evolve.engine.announcing import announce
from git_evolve.engine.core import Engine, Method, NothingFailsError
from git_evolve.engine.drafting import Drafter
from git_evolve.engine.failure_patterns import PatternKeeper
from git_evolve.errors import BudgetSpentError
from git_evolve.methods.mixes.aiming import Aimer
from git_evolve.methods.mixes.budget_plan import SMALLEST_PROOF, SMALLEST_SURVEY, Funds
from git_evolve.methods.mixes.experiment import Experiment
from git_evolve.methods.mixes.proving import Prover
from git_evolve.methods.mixes.sets import Mix
from git_evolve.methods.mixes.statements import Statements, waiting_candidates
from git_evolve.patterns.curriculum import in_random_order
from git_evolve.proposers.brief import Brief, Evidence
from git_evolve.records import counted, digest
from git_evolve.stats import statistics

_IDLE_ROUNDS = 10
"""A round may cost no rollout, so a proposer that yields nothing would go on for ever."""
_NO_IDEAS = BudgetSpentError("no ideas", events.Stopped.NO_IDEAS)


class Search:
    """The leaders are the set of candidates that now looks best, and that can be merged."""

    def __init__(self, method: Method, engine: Engine, drafter: Drafter) -> None:
        self._engine, self._drafter = engine, drafter
        self._state, self._policy, self._funds = engine.state, engine.policy, Funds(engine)
        searched = [task for task in engine.project.suite.judged if task.id in self._state.searched]
        self._experiment = Experiment(
            engine, self._funds, searched, lambda: waiting_candidates(self._state)
        )
        keeper = PatternKeeper(
            engine, drafter, keeps_patterns=self._policy.curriculum.kind == "survey"
        )
        self._aimer = Aimer(keeper, self._experiment, proposer_aims=drafter.proposer.aims)
        self._prover = Prover(method, self._experiment, drafter.critic)
        drafter.rollouts_kept_back = self._funds.whole.tasks_per_mix + 2 * SMALLEST_PROOF
        drafter.separates_edits = True
        self._opening = 0
        """Rounds that have been decided on, and are not yet journalled."""
        self._one_opening = asyncio.Lock()
        self._drafting: set[int] = set()
        """The rounds whose drafts are under way."""
        self._score: float | None = None

    async def run(self) -> str:
        told = {candidate: candidate.verdict for candidate in self._state.candidates}
        self._close_open_round()
        try:
            is_from_last_month = self._funds.is_carried_over
            end = await self._search_and_prove()
            if is_from_last_month and end is not _NO_IDEAS:
                end = await self._search_and_prove()
        except BudgetSpentError as spent:
            end = spent
            if self._experiment.entrants and not self._prover.unfinished:
                self._prover.state_effects(self._experiment.best(), is_final=False)
        for candidate in self._state.candidates:
            is_news = candidate.verdict != self._prover.told.get(candidate, told.get(candidate))
            if candidate.effect and is_news:
                announce(self._engine.progress, candidate)
        raise end

    async def _search_and_prove(self) -> BudgetSpentError:
        """One whole search, or what is left of it. Returns why it drafted no more."""
        if (end := self._end_of_drafts()) and not end.is_pause and not self._has_news:
            return end
        await self._survey()
        await self._prover.finish_interrupted()
        if self._prover.has_begun_last_proofs:
            end = self._end_of_drafts() or _NO_IDEAS
        else:
            await self._prover.prove_if_overdue()
            end = await self._draft_until_done()
            await self._mix_the_rest()
        await self._prover.prove_leaders()
        self._engine.record(events.Concluded(self._circumstances))
        return end

    @property
    def _circumstances(self) -> str:
        harness = self._engine.project.harness_at(self._state.incumbent)
        return digest(self._funds.name, self._engine.suite, harness.key)

    @property
    def _has_news(self) -> bool:
        """Whether there is anything that the last search did not have its say on."""
        last = self._state.conclusion
        is_changed = last.funds != self._circumstances and bool(self._state.rounds)
        return is_changed or self._state.round > last.rounds

    def _close_open_round(self) -> None:
        """One that another policy has left open, or a run in which nothing failed."""
        state = self._state
        if (opened := state.open_round) and state.in_round(opened.round):
            closed = events.RoundClosed(
                opened.round, state.incumbent, opened.score, state.next_parent
            )
            self._engine.record(closed)

    async def _survey(self) -> None:
        """Run some tasks once, unless this harness has a score on today's suite."""
        engine, state, funds = self._engine, self._state, self._funds
        suite, last = engine.project.suite, state.rounds[-1] if state.rounds else None
        self._score = state.score if last and last.suite == engine.suite else None
        if self._score is None or not state.round:
            # How many tasks some dollars pay for is known only once a few have run.
            order, is_priced = in_random_order(suite.evolve, "survey"), not engine.ledger.budget.usd
            tasks = order[: funds.whole.survey if is_priced else SMALLEST_SURVEY]
            async with engine.open(state.incumbent, "the current harness", "aim") as incumbent:
                if not state.round:
                    self._drafter.require_budget(state.next_number)
                await engine.require_start(
                    incumbent, tasks, range(1), self._drafter.rollouts_kept_back
                )
                self._prover.update_reach()
                if not state.rounds:
                    engine.progress.say(self._prover.introduction)
                await incumbent.require(tasks, range(1))
                tasks = order[: max(funds.whole.survey, len(tasks))]
                self._score = (await incumbent.require(tasks, range(1))).score
                if self._score == 1 and await engine.is_perfect(incumbent, suite.judged):
                    engine.record(self._round(noise=0))
                    raise NothingFailsError
        self._prover.update_reach()
        engine.progress.show_best(self._score)
        self._experiment.note(Mix(), state.incumbent)

    def _end_of_drafts(self) -> BudgetSpentError | None:
        """Why no further round is to open, if none is. The search's own reasons come first."""
        state, candidates = self._state, self._policy.candidates
        begun = (n for index in self._drafting for n in state.rounds[index].candidates)
        unbooked = self._opening * candidates + sum(
            not state.candidate_spend[n].proposals for n in begun
        )
        valid = (c.round + 1 for c in state.candidates if c.is_pending or c.trial_verdict)
        idle = state.round - len(self._drafting) - max([state.conclusion.rounds, *valid])
        if self._drafter.exhausted or idle >= _IDLE_ROUNDS:
            return _NO_IDEAS
        end = self._funds.end_of_drafts(self._opening, unbooked)
        return end or self._engine.end_of_rounds(self._opening)

    async def _draft_until_done(self) -> BudgetSpentError:
        """A proposer that varies settings has new moves once the leaders have changed."""
        while True:
            try:
                end = await self._draft_and_mix()
            except BudgetSpentError as spent:
                end = spent
            if end.is_pause:
                raise end
            if not self._drafter.exhausted or self._drafter.proposer.aims:
                return end
            before = self._state.stack
            await self._mix_until(self._funds.used + self._funds.spare / 3)
            self._elect()
            if self._state.stack == before:
                return end
            self._drafter.exhausted = 0

    async def _draft_and_mix(self) -> BudgetSpentError:
        """With one slot and one draft at a time, nothing overlaps, and a seeded run repeats."""
        engine, experiment, funds = self._engine, self._experiment, self._funds
        unfinished = self._unfinished_rounds()
        async with Tasks() as tasks:
            experiment.resume(tasks)
            while True:
                if tasks.running and engine.evaluator.runners.size == self._drafter.jobs == 1:
                    await engine.wait(tasks)
                    continue
                at_work, due = (
                    self._opening + len(self._drafting),
                    funds.due_before_draft(self._opening),
                )
                beside = funds.allowed_beside_drafts(self._opening, self._drafter.jobs)
                may_draft = at_work < self._drafter.jobs
                if may_draft and unfinished:
                    self._drafting.add(unfinished[0].round)
                    tasks.start(self._draft(unfinished.pop(0)))
                    continue
                if experiment.start_mix(tasks, max(due, beside) if at_work else due):
                    continue
                is_behind = due >= 1 and not experiment.has_free_slots and experiment.entrants
                end = self._end_of_drafts() if may_draft and not is_behind else None
                if may_draft and not is_behind and not end:
                    self._opening += 1
                    tasks.start(self._open_and_draft())
                elif end and not at_work:
                    return end
                else:
                    await engine.wait(tasks)

    def _unfinished_rounds(self) -> list[events.RoundOpened]:
        """Those that a stop has cut short, unless a person has changed the harness since."""
        state = self._state
        first = max(state.first_comparable_round, state.conclusion.rounds)
        rounds = (opened for opened in state.rounds[first:] if opened.suite == self._engine.suite)
        return [opened for opened in rounds if self._unfinished_drafts(opened)]

    def _unfinished_drafts(self, opened: events.RoundOpened) -> list[tuple[int, int]]:
        """The place in the round, and the candidate's number, of each."""
        slots = self._state.slots
        numbers = opened.candidates or [c.number for c in self._state.in_round(opened.round)]
        return [
            (place, number)
            for place, number in enumerate(numbers)
            if number not in slots or (slots[number].draft and not slots[number].verdict)
        ]

    async def _open_and_draft(self) -> None:
        """Rounds open one at a time, so that each can aim at something else."""
        try:
            async with self._one_opening:
                self._drafter.require_budget(self._state.next_number)
                self._elect()
                chosen = await self._aimer.choose(self._drafting)
                opened, evidence = await self._open(
                    chosen, self._state.parent, self._policy.candidates
                )
        finally:
            self._opening -= 1
        self._drafting.add(opened.round)
        self._engine.progress.say(f"Round {opened.round + 1}: {self._aimer.describe(chosen)}.")
        await self._draft(opened, evidence)

    async def _open(
        self, chosen: events.Chosen, parent: str, drafts: int
    ) -> tuple[events.RoundOpened, Evidence]:
        opened = replace(self._round(self._experiment.latest().noise), parent=parent)
        evidence, by_model = self._aimer.evidence(chosen, parent), not self._aimer.keeps_patterns
        opened = await self._drafter.briefing.analysed(opened, evidence, by_model=by_model)
        first = self._state.next_number  # only now, since another draft may take some meanwhile
        opened = replace(opened, candidates=tuple(range(first, first + drafts)))
        self._engine.record(chosen, events.Examined(chosen.round, (), chosen.tasks), opened)
        return opened, evidence

    def _round(self, noise: float) -> events.RoundOpened:
        """`noise` is the variance between repeats of a task."""
        engine, state, policy = self._engine, self._state, self._policy
        noise_sd = statistics.noise_sd(noise, len(engine.project.suite.judged))
        rounds = policy.rounds or max(self._funds.whole.proposals // policy.candidates, 1)
        has_score = state.score is not None and state.rounds[-1].suite == engine.suite
        return events.RoundOpened(
            round=state.round,
            parent=state.parent,
            suite=engine.suite,
            score=(state.score if has_score else self._score) or 0,
            tokens=None,
            noise_sd=noise_sd,
            noise_band=policy.gate.z * noise_sd,
            max_edits=max_edits(state.round, rounds, policy.edits),
            setup=engine.evaluator.setup_key,
        )

    async def _draft(self, opened: events.RoundOpened, evidence: Evidence | None = None) -> None:
        state, drafter = self._state, self._drafter
        evidence = evidence or self._aimer.evidence(state.batches[opened.round], opened.parent)
        try:
            for place, number in self._unfinished_drafts(opened):
                await drafter.draft(opened, place, self._brief(opened, place, number, evidence))
                for candidate in state.in_round(opened.round):
                    if candidate.slot == place and candidate.is_pending:
                        announce(self._engine.progress, candidate)
        finally:
            self._drafting.remove(opened.round)
        if not self._drafting and not self._opening and not self._unfinished_rounds():
            drafter.forget_replies()

    def _brief(
        self, opened: events.RoundOpened, place: int, number: int, evidence: Evidence
    ) -> Brief:
        kept = (c.round for c in (*self._state.line(opened.parent), *self._state.stack))
        is_stalled = opened.round - max(kept, default=-1) > self._policy.steering.stall_window
        brief = self._drafter.briefing.brief(opened, place, number, evidence, is_stalled)
        return self._aimer.aim(brief, opened.round)

    def _elect(self) -> None:
        """Make the leaders the next parent."""
        experiment, state = self._experiment, self._state
        estimates = experiment.fit() if self._drafter.exhausted else experiment.latest()
        leaders, tree = experiment.leaders(estimates)
        changes: list[events.Event] = [
            *Statements(experiment, estimates, leaders).changes(exactly=False)
        ]
        parent = leaders if self._policy.parent == "leaders" else Mix()
        is_same = {c.number for c in state.waiting_in(state.parent)} == parent
        if not (is_same and self._engine.project.repo.is_ancestor(state.incumbent, state.parent)):
            commit = experiment.merger.commit(parent, tree)
            changes.append(events.Restacked(commit, leaders=tuple(sorted(parent))))
        self._engine.record(*changes)

    async def _mix_the_rest(self) -> None:
        """With one candidate there is nothing to choose, so its share goes to the proof."""
        funds, experiment = self._funds, self._experiment
        if not (entrants := len(experiment.entrants)):
            return
        if entrants > 1 and funds.spare >= 1:
            self._engine.progress.say(f"Running mixes of {counted(entrants, 'candidate')}.")
        first_mixes = min(experiment.untried * experiment.mix_size, funds.left - SMALLEST_PROOF)
        least = funds.used + first_mixes
        # What is spare is asked anew each time, since the price of a rollout may change.
        await experiment.run(
            lambda: max(funds.spare - funds.plan.search / entrants, least - funds.used)
        )
        # Without leaders there is nothing to prove, and the evidence may yet turn.
        while not experiment.best():
            used = funds.used
            await self._mix_until(used + (funds.left - 2 * SMALLEST_PROOF) // 4)
            if funds.used == used:
                return

    async def _mix_until(self, position: float) -> None:
        await self._experiment.run(lambda: position - self._funds.used)
