"""The default policy's search when a person, or their coding agent, hands in the drafts."""

import math
from dataclasses import replace

from git_evolve import events
from git_evolve.errors import BudgetSpentError
from git_evolve.methods.mixes.search import Search
from git_evolve.proposers.brief import Brief

_SHARE = 1 / 8
"""Of what the search has left, for each batch of submissions. Nobody knows how many will follow."""
_WAITING = BudgetSpentError("no drafts", events.Stopped.NO_DRAFTS)
_FINISHED = BudgetSpentError("no drafts", "it has judged the drafts that were submitted")


class SubmittedSearch(Search):
    """Drafts nothing. Each draft has a round of its own, which `open_draft` opens."""

    async def open_draft(self) -> Brief:
        """On the leaders of the last `run`, and aimed at what no unmeasured draft is aimed at."""
        state = self._state
        await self._make_ready()
        under_way = [
            opened.round
            for opened in state.rounds[state.conclusion.rounds :]
            for number in opened.candidates
            if number not in state.slots or not state.slots[number].trial_verdict
        ]
        parent = state.parent if self._policy.parent == "leaders" else state.incumbent
        opened, evidence = await self._open(await self._aimer.choose(under_way), parent, 1)
        return self._brief(opened, 0, opened.candidates[0], evidence)

    async def open_unaimed(self) -> events.RoundOpened:
        """For a change that was made without a brief."""
        state, engine = self._state, self._engine
        await self._make_ready()
        chosen = events.Chosen(state.round, engine.suite, (), self._experiment.next_trial)
        opened = self._round(self._experiment.latest().noise)
        opened = replace(opened, parent=state.incumbent, candidates=(state.next_number,))
        engine.record(chosen, opened)
        return opened

    async def _make_ready(self) -> None:
        if end := self._end_of_drafts():
            raise end
        self._close_open_round()
        await self._survey()

    @property
    def _has_news(self) -> bool:
        """A draft may be handed in after the search that it was opened in has ended."""
        state = self._state
        return super()._has_news or state.spent.proposals > state.conclusion.spent.proposals

    def _end_of_drafts(self) -> BudgetSpentError | None:
        if self._drafter.exhausted:
            return _FINISHED
        return self._funds.end_of_drafts(0, 0) or self._engine.end_of_rounds()

    async def _draft_until_done(self) -> BudgetSpentError:
        """Measures what is new, and waits for more unless the budget or the user ends it."""
        if not self._end_of_drafts():
            await self._measure_the_new()
        if (end := self._end_of_drafts() or _WAITING) is _WAITING or end.is_pause:
            raise end
        return end

    async def _measure_the_new(self) -> None:
        """It counts from the last submission, so that a second `run` pays for nothing more."""
        state, funds, experiment = self._state, self._funds, self._experiment
        last = max((at for at, paid in state.payments if paid.spend.proposals), default=math.inf)
        mixed = (paid for at, paid in state.payments if at > last and paid.step == "mix")
        since = sum(paid.spend.rollouts for paid in mixed if not paid.test)
        new = sum(c.is_pending and not c.trial_verdict for c in state.candidates)
        share = max(_SHARE * (funds.spare + since), new * experiment.mix_size)
        await self._mix_until(funds.used + min(share - since, funds.spare))
