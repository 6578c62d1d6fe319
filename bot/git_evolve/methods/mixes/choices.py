"""Which sets of a run's candidates the user could add to their branch, under any policy.

It only reads stored trials. A policy that runs whole harnesses has run mixes too, of a plain kind.
"""

import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from threadpoolctl import threadpool_limits

from git_evolve.methods.mixes.estimates import Estimates
from git_evolve.methods.mixes.merging import Merger
from git_evolve.methods.mixes.observations import (
    Observation,
    held_by,
    mixes_of,
    read_forks,
    read_trials,
)
from git_evolve.methods.mixes.sets import Mix
from git_evolve.methods.mixes.standings import Standings, Value
from git_evolve.project.base import Project
from git_evolve.project.merged_commits import to_merge, unmerged
from git_evolve.stats.front import Effects
from git_evolve.store.journal.results import Results, measurement_key
from git_evolve.store.state.candidate import Candidate, Stage
from git_evolve.store.state.run_state import RunState

_PRICES = (0, 0.01, 0.025, 0.05, 0.1, 0.2, 0.35, 0.6, 1, 2, 4)
"""The score that doubling the cost may have to pay for. Each price has its own best set."""
_MOST_OFFERED = 100


@dataclass
class _Builder(Merger):
    """Merges into the user's branch, which may lack accepted candidates too."""

    offered: Sequence[Candidate] = field(default_factory=list)

    def below(self, candidate: Candidate) -> list[int]:
        under = {*self.state.line(candidate.parent), *self.state.waiting_in(candidate.parent)}
        earlier = (c for c in self.offered if c in under and c.number < candidate.number)
        return [c.number for c in earlier if self.admits(c)]

    def in_order(self, mix: Iterable[int]) -> list[int]:
        """The accepted ones go in as they did on the evolution branch."""
        return sorted(mix, key=lambda number: (self._places.get(number, sys.maxsize), number))

    @cached_property
    def _places(self) -> dict[int, int]:
        return {c.number: at for at, c in enumerate(self.state.line(self.state.incumbent))}


class Choices:
    """The project's commit is the user's branch, and `setup` names the trials to read."""

    def __init__(self, project: Project, state: RunState, results: Results, setup: str) -> None:
        threadpool_limits(1)
        self._project, self._state, self._results, self._setup = project, state, results, setup
        self._accepted = to_merge(project, state, state.incumbent)
        seen = self._observations()
        mixes = {each.on for each in seen}
        varied = Mix().union(*mixes) - Mix.intersection(*mixes) if mixes else Mix()
        offered = [c for c in self._offered() if c.number in varied][:_MOST_OFFERED]
        self._builder = _Builder(project, state, project.commit, offered=offered)
        self._offers = Mix(c.number for c in offered if self._builder.admits(c))
        numbers = sorted(self._offers | varied.intersection(c.number for c in self._accepted))
        self.effects: Effects | None = None
        """None if no stored trial tells of any candidate that could be added."""
        if numbers:
            tasks, links = list(dict.fromkeys(each.task for each in seen)), self._builder.links
            replays = [replace(r, candidate=self._latest[r.candidate]) for r in state.replays]
            guards, forks = project.config.guards, read_forks(replays, setup, results.trials, tasks)
            self._fit = Estimates(state, project.policy, guards, tasks, seen, numbers, links, forks)
            self.effects = self._fit.of_entrants()

    @property
    def tip(self) -> Mix:
        """What merging the evolution branch adds."""
        return Mix(candidate.number for candidate in self._accepted)

    def few(self) -> dict[Mix, str]:
        """The sets worth showing, with their commits. Those that have passed a test are in."""
        state, tip = self._state, self.tip
        held = (tip.union(c.number for c in state.ahead(str(h.commit))) for h in state.held[-1:])
        given = [mix for mix in (tip, *held) if mix and (mix == tip or mix <= self._offers)]
        chosen = self.effects.choose(self._options(self.effects), given) if self.effects else given
        commits = {mix: state.incumbent if mix == tip else self._commit(mix) for mix in chosen}
        return {mix: commit for mix, commit in commits.items() if commit}

    def _options(self, effects: Effects) -> Iterator[Mix]:
        """The best set at each price, and each candidate alone. No cap on cost applies."""
        score, cost, links = effects.score, effects.cost, self._builder.links
        growth = np.expm1(cost.mean) if cost else 0

        def fits(mix: Mix) -> bool:
            return not self._fit.broken_guard(mix)

        for price in _PRICES:
            worths = score.mean - self._project.policy.mixes.least_gain - price * growth
            own = zip(effects.numbers, worths.tolist(), strict=True)
            values = {number: Value(worth, 1) for number, worth in own if number in self._offers}
            yield self._builder.settle(Standings(values, fits, 0, links).leaders)[0]
        alone = (links.closed([number]) for number in sorted(self._offers))
        yield from (mix for mix in alone if mix <= self._offers and links.allow(mix) and fits(mix))

    def _commit(self, mix: Mix) -> str | None:
        """On top of the user's branch, and the same in every clone. None if it does not merge."""
        if (tree := self._builder.tree(mix)) is None:
            return None
        objects, base = self._project.repo.objects, self._project.commit
        members = [self._state.slots[number] for number in self._builder.in_order(mix)]
        lines = (f"{c.number}: {edit.hypothesis}\n" for c in members for edit in c.edits)
        message = f"Take candidates {', '.join(map(str, sorted(mix)))} of {self._state.branch}\n\n"
        return objects.add_commit(tree, [base], message + "".join(lines), objects.time_of(base))

    def _offered(self) -> list[Candidate]:
        """The accepted first, and then the most promising. An undo needs its edit to be merged."""
        state = self._state
        line = state.line(state.incumbent)
        lacking = {c.number for c in unmerged(self._project, state, state.incumbent)}
        others = [
            c
            for c in state.candidates
            if c.commit and c not in line and self._latest[c.number] == c.number
            if _may_be_offered(c) and c.proposals[0].reverts not in lacking
        ]
        others.sort(key=lambda c: -found.high if (found := c.own_comparison) else 0)
        return [c for c in (*self._accepted, *others) if not c.reverted and not c.dropped]

    @cached_property
    def _latest(self) -> dict[int, int]:
        """By candidate, the last one that applied the same edits again."""
        copies = (c for c in self._state.slots.values() if c.commit)
        own = {number: number for number in self._state.slots}
        return own | {each.number: c.number for c in copies for each in self._state.versions(c)}

    def _observations(self) -> list[Observation]:
        state, suite = self._state, self._project.suite
        mixes = {key: (key, base, on) for key, base, on in mixes_of(state, self._setup)}
        # A batch holds tasks that the parent has just failed, so any edit looks good on it.
        has_batches = state.batches and all(mixed.is_audit for mixed in state.mixes)
        for commit, tip in self._whole_harnesses():
            key = measurement_key(self._project.harness_at(commit), self._setup)
            on = held_by(state, tip).union(c.number for c in state.line(commit))
            mixes.setdefault(key, (key, tip, on))
        tasks = suite.dev if has_batches else suite.judged
        seen = read_trials(mixes.values(), self._results.trials, tasks, range(sys.maxsize))
        renamed = {on: Mix(self._latest.get(n, n) for n in on) for _, _, on in mixes.values()}
        return [replace(each, on=renamed[each.on]) for each in seen]

    def _whole_harnesses(self) -> Iterator[tuple[str, str]]:
        """Each commit that ran as it is, and the tip of the run that it is built on."""
        state = self._state
        yield from ((tip, tip) for tip in state.tips)
        for candidate in reversed(state.candidates):
            if candidate.commit and candidate.comparison and not candidate.comparison.is_effect:
                parents = (c.parent for c in reversed(state.line(candidate.commit)))
                yield candidate.commit, next((p for p in parents if p in state.tips), state.start)


def _may_be_offered(candidate: Candidate) -> bool:
    """One that was turned down for its score or its cost may still suit the user."""
    if candidate.stage is Stage.REJECTED and candidate.verdict:
        return candidate.verdict.rule not in ("guard", "must_pass")
    return candidate.stage not in (Stage.SCREENED, Stage.INVALID)
