"""What the trials of mixes say of each candidate, in the terms that the search decides by."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from statistics import fmean

import numpy as np

from git_evolve.config.policy import Gate, Policy
from git_evolve.config.schema import Guard
from git_evolve.methods.mixes.observations import Fork, Observation, held_by
from git_evolve.methods.mixes.sets import Links, Mix
from git_evolve.methods.mixes.standings import Standings, Value
from git_evolve.records import FROM_MIXES, Comparison, CostMeasure, Shift, Task, Trial
from git_evolve.stats.costs import log_factors
from git_evolve.stats.effects import Aims, Change, ScoreModel, change_in
from git_evolve.stats.firing import Forks
from git_evolve.stats.front import Effects
from git_evolve.stats.guard_effects import GuardFit, fit_guard
from git_evolve.stats.limits import check_growth
from git_evolve.stats.readings import is_deterministic
from git_evolve.stats.regression import Design, Floats
from git_evolve.stats.rulings import Ruling
from git_evolve.stats.shifts import BESIDE_TOKENS, MOST_METRICS
from git_evolve.stats.statistics import Z_90
from git_evolve.store.state.run_state import RunState

_MOST_BYSTANDERS = 30
_ROOM_FOR_DOUBT = 1.0
"""The leaders keep so many standard errors under the cap on cost, as the proof measures it anew."""
_DEAREST_PRICE = 4.0
_SWITCH_VARIANCE = 0.2
"""Of whether an undecided candidate is on in a mix."""
_REPLAYS_TO_TELL = 20
_CONFOUNDED = -0.7
"""Two effects whose errors are so strongly opposed are known only as a sum."""


@dataclass(eq=False)
class Estimates:
    """One fit. Its columns are the entrants, and the newest other candidates that have varied."""

    state: RunState
    policy: Policy
    guards: Mapping[str, Guard]
    tasks: Sequence[Task]
    """Those whose scores count."""
    seen: Sequence[Observation]
    """Those of other tasks tell only of costs and metrics."""
    entrants: Sequence[int]
    links: Links
    forks: Sequence[Fork] = ()

    def __post_init__(self) -> None:
        counts = Counter(number for seen in self.seen for number in seen.on)
        others = [n for n in counts if counts[n] < len(self.seen) and n not in self.entrants]
        numbers = [*self.entrants, *others[-_MOST_BYSTANDERS:]]
        self.trials_with = counts
        self._column = {number: at for at, number in enumerate(numbers)}
        self._settled = Mix(others[:-_MOST_BYSTANDERS])
        self._row = {task.id: at for at, task in enumerate(self.tasks)}
        rows = dict(self._row)
        switches = {on: self._switches(on) > 0 for on in {seen.on for seen in self.seen}}
        self._design = Design(
            np.array([rows.setdefault(s.task.id, len(rows)) for s in self.seen], dtype=np.intp),
            np.array([switches[s.on] for s in self.seen]).reshape(len(self.seen), len(numbers)),
        )
        scores = self._values(lambda trial: trial.score) - self._settled_effects(lambda e: e.gain)
        counted = self._design.task < len(self.tasks)
        design = self._design.where(counted)
        self._score = ScoreModel(
            design, scores[counted], self._aims(), self.policy.mixes, self._forks()
        )
        self._cost, self._metric = cache(self._fit_cost), cache(self._fit_metric)
        self._growth = self.state.growth(self.state.incumbent)
        self._base = held_by(self.state, self.state.incumbent)

    @cached_property
    def gate(self) -> Gate:
        """With what a point is worth beside the cost of the incumbent's rollouts."""
        gate = self.policy.gate
        if (change := self._cost(gate.cost)) is None:
            return gate
        factors = np.exp((self._switches(self._base) - self._design.on) @ change.mean)
        return gate.at_cost(float(np.nanmean(self._values(lambda t: t.cost(gate.cost)) * factors)))

    @cached_property
    def standings(self) -> Standings:
        """A candidate that clearly breaks a cap or a guard by itself is worth no more rollouts.

        Where all that help would together pass the cap on cost, the price of cost rises until the
        rest fit. So those lead that gain most for their cost, and the mixes look at the marginal.
        """
        allowed = [number for number in self.entrants if not self.refusal([number], Z_90)]
        price = 1 / max(self.gate.token_growth_per_gain, 1e-9)

        def values_at(price: float) -> dict[int, Value]:
            return {number: self._value(self._column[number], price) for number in allowed}

        def worthwhile(price: float) -> list[int]:
            return [number for number, value in values_at(price).items() if value.mean > 0]

        # The last price at which too many pay is kept, so that the leaders fill the room.
        while price < _DEAREST_PRICE and not self._is_within_cap(worthwhile(price * 1.25)):
            price *= 1.25
        return Standings(values_at(price), self._fits, self.policy.mixes.undecided, self.links)

    def _fits(self, mix: Collection[int]) -> bool:
        """A single edit needs no room for doubt, since no smaller set could be tried instead."""
        return not self.refusal(mix) and (len(mix) == 1 or self._is_within_cap(mix))

    def _is_within_cap(self, mix: Collection[int]) -> bool:
        cost = self._cost(self.policy.gate.cost)
        growth, doubt = self._sum(cost, mix) if cost else (0, 0)
        at_most = math.expm1(growth + _ROOM_FOR_DOUBT * doubt)
        return len(mix) < 2 or not check_growth(self._growth, at_most, self.policy.gate)

    def confounded_with(self, number: int) -> Mix:
        """The candidates that ran so nearly always with this one that only their sum is known."""
        correlation, column = self._score.correlation, self._column
        others = (n for n in self.entrants if correlation[column[number], column[n]] < _CONFOUNDED)
        return Mix(other for other in others if self._ran_together(number, other))

    def _ran_together(self, first: int, second: int) -> bool:
        """Whether hardly any trial of the search had one of them without the other."""
        searched = (seen for seen in self.seen if seen.task.id in self.state.searched)
        counts = Counter((first in seen.on) + (second in seen.on) for seen in searched)
        return counts[1] < min(counts[2], len(self.state.searched))

    @cached_property
    def is_deterministic(self) -> bool:
        repeats: dict[tuple[str, str], list[float]] = {}
        for seen in self.seen:
            repeats.setdefault((seen.key, seen.trial.task), []).append(seen.trial.score or 0)
        return is_deterministic(repeats.values())

    @cached_property
    def information(self) -> dict[Task, float]:
        """What one more trial of each task would tell of the undecided candidates."""
        told = self._score.information @ self._stakes
        return dict(zip(self.tasks, told.tolist(), strict=True))

    @cached_property
    def _stakes(self) -> Floats:
        stakes = np.zeros(len(self._column))
        for number in self.standings.undecided:
            stakes[self._column[number]] = self.standings.margin(number).stake
        return stakes

    def worth_a_replay(self, number: int, price: float) -> set[Task]:
        """The tasks on which finishing a rollout where this candidate has fired tells more for its
        `price`, in rollouts, than a mix tells of all the candidates."""
        column, score = self._column[number], self._score
        of_mixes = score.information @ self._stakes
        usual = _SWITCH_VARIANCE * (of_mixes**2).sum() / of_mixes.sum()
        # The difference between two rollouts has twice the noise of one.
        told = (
            self._stakes[column] * score.information[:, column] / score.firing[:, column] ** 2 / 2
        )
        return {task for task, own in zip(self.tasks, told, strict=True) if own > usual * price}

    def firing(self, mix: Collection[int]) -> float:
        """The share of rollouts in which one of these is expected to fire."""
        rates = self._score.firing[:, self._switches(mix) > 0]
        return float(1 - (1 - rates).prod(axis=1).mean())

    def firing_by_task(self, number: int) -> dict[Task, float]:
        rates = self._score.firing[:, self._column[number]]
        return dict(zip(self.tasks, rates.tolist(), strict=True))

    def is_inert(self, number: int) -> bool:
        """Whether it has been run on many stored rollouts, and has fired in none."""
        own = self._forks_of[number]
        is_enough = len(own) >= min(_REPLAYS_TO_TELL, len(self.tasks) / 2)
        return is_enough and not any(fork.has_fired for fork in own)

    def first_fair_trial(self, number: int) -> int:
        """Earlier trials have chosen what the candidate aims at, by their luck too."""
        chosen = self.state.batches.get(self.state.versions(self.state.slots[number])[0].round)
        return chosen.first_trial if chosen else 0

    def _seen_firing(self, number: int) -> float | None:
        """The mean over the tasks that it was replayed on."""
        by_task = defaultdict(list)
        for fork in self._forks_of[number]:
            by_task[fork.task].append(fork.has_fired)
        return round(fmean(map(fmean, by_task.values())), 3) if by_task else None

    @cached_property
    def _forks_of(self) -> dict[int, list[Fork]]:
        found = defaultdict(list)
        for fork in self.forks:
            found[fork.candidate].append(fork)
        return found

    def _forks(self) -> Forks:
        rows = []
        for number in self._forks_of.keys() & self._column:
            first = self.first_fair_trial(number)
            for fork in self._forks_of[number]:
                before, after, has_fired = fork.before, fork.after, fork.has_fired
                change = math.nan
                if after and has_fired and before.number >= first:
                    change = (after.score or 0) - (before.score or 0)
                rows.append((self._row[fork.task.id], self._column[number], has_fired, change))
        task, candidate, fired, changes = np.array(rows, float).reshape(-1, 4).T
        return Forks(task.astype(np.intp), candidate.astype(np.intp), fired > 0, changes)

    def expected(self, mix: Mix) -> dict[Task, float]:
        scores = self._score.expected(self._switches(self._base | mix))
        return dict(zip(self.tasks, scores.tolist(), strict=True))

    @property
    def noise(self) -> float:
        return 0 if self.is_deterministic else self._score.noise

    def effect(self, mix: Collection[int], *, in_full: bool = False) -> Comparison:
        """Of adding these to the incumbent, with 90% intervals.

        Each further cost and metric takes a regression, so only `in_full` has them all.
        """
        (gain, low, high), base = self._score.effect(self._switches(mix)), self._incumbent_score
        measure, tokens = self.policy.gate.cost, self._shift("tokens", mix)
        costs = (self._shift(each, mix) for each in BESIDE_TOKENS if in_full or each == measure)
        changes = ((name, self._metric(name)) for name in (self._metric_names if in_full else ()))
        return Comparison(
            base,
            base + gain,
            low,
            high,
            tokens.change if tokens else None,
            token_interval=tokens.interval if tokens else None,
            basis=FROM_MIXES,
            firing=self._seen_firing(min(mix)) if len(mix) == 1 else None,
            measure=measure,
            costs=tuple(filter(None, costs)),
            metrics=tuple(
                Shift(name, self._sum(found, mix)[0]) for name, found in changes if found
            ),
        )

    def refusal(self, mix: Collection[int], z: float = 0) -> Ruling | None:
        """A guard, or the cap on cost, that they pass by more than z standard errors."""
        if refusal := self.broken_guard(mix, z):
            return refusal
        cost = self._cost(self.policy.gate.cost)
        growth, doubt = self._sum(cost, mix) if cost else (0, 0)
        at_least, estimated = (
            check_growth(self._growth, math.expm1(log), self.policy.gate)
            for log in (growth - z * doubt, growth)
        )
        return at_least and estimated

    def broken_guard(self, mix: Collection[int], z: float = 0) -> Ruling | None:
        refusals = (fit.refusal(*self._sum(fit.change, mix), z) for fit in self._guard_fits)
        return next(filter(None, refusals), None)

    @cached_property
    def _guard_fits(self) -> list[GuardFit]:
        is_base = np.array([seen.on == self._base for seen in self.seen], dtype=bool)
        fits: list[GuardFit] = []
        for name, guard in self.guards.items():
            read = (
                seen.trial.reading(guard.metric or name) if guard.covers(seen.task) else None
                for seen in self.seen
            )
            fits += fit_guard(name, guard, self._design, np.array(list(read), float), is_base)
        return fits

    def of_entrants(self) -> Effects:
        """What they add to a harness that has none of them."""
        own, cost = slice(len(self.entrants)), self._cost(self.policy.gate.cost)
        return Effects(
            self.entrants,
            self._score.on_new_tasks.part(own),
            cost.part(own) if cost else None,
            self._design.on[:, own].astype(float),
            self._score.expected(self._switches(self._base.difference(self.entrants))),
            lambda mix: self._score.effect(self._switches(mix))[1:],
        )

    def _shift(self, measure: CostMeasure, mix: Collection[int]) -> Shift | None:
        if (change := self._cost(measure)) is None:
            return None
        growth, doubt = self._sum(change, mix)
        interval = (math.expm1(growth - Z_90 * doubt), math.expm1(growth + Z_90 * doubt))
        return Shift(measure, math.expm1(growth), interval)

    def _value(self, column: int, price: float) -> Value:
        """Every edit has to be read and kept up, so one that does nothing is worth less than 0."""
        mixes, worth = self.policy.mixes, self._score.worth
        mean, sd = float(worth.mean[column]) - mixes.least_gain, float(worth.sd[column])
        if (change := self._cost(self.policy.gate.cost)) is None:
            return Value(mean, sd)
        factor = math.exp(change.mean[column])
        return Value(
            mean - price * (factor - 1), math.hypot(sd, price * factor * change.sd[column])
        )

    @cached_property
    def _incumbent_score(self) -> float:
        return float(self._score.expected(self._switches(self._base)).mean())

    def _fit_cost(self, measure: CostMeasure) -> Change | None:
        """In logarithms, so that the factors of several candidates add up."""
        known = self._settled_effects(lambda e: math.log1p(max(e.change_in(measure) or 0, -0.99)))
        costs = self._values(lambda trial: trial.cost(measure))
        return log_factors(self._design, costs / np.exp(known))

    def _fit_metric(self, name: str) -> Change | None:
        return change_in(self._design, self._values(lambda trial: trial.metrics.get(name)))

    @cached_property
    def _metric_names(self) -> list[str]:
        return sorted({name for seen in self.seen for name in seen.trial.metrics})[:MOST_METRICS]

    def _values(self, read: Callable[[Trial], float | None]) -> Floats:
        return np.array([read(seen.trial) for seen in self.seen], dtype=float)

    def _settled_effects(self, stated: Callable[[Comparison], float]) -> Floats:
        """By trial, what the candidates that have left the model were last said to add."""
        slots = self.state.slots
        known = {n: stated(e) for n in self._settled if n > 0 and (e := slots[n].effect)}
        return np.array(
            [sum(known[n] for n in known.keys() & seen.on) for seen in self.seen], float
        )

    def _aims(self) -> Aims:
        state, row = self.state, self._row
        aimed, shown = np.zeros((2, len(self.tasks), len(self._column)))
        for number, column in self._column.items():
            if number < 0:
                continue
            first = state.versions(state.slots[number])[0]
            targets = {task for edit in first.edits for task in edit.predicts}
            if (chosen := state.batches.get(first.round)) and chosen.is_claim and not first.origin:
                targets.update(chosen.tasks)
                targets.update(
                    state.registry.resolve(chosen.pattern).tasks if chosen.pattern else ()
                )
            aimed[[row[task] for task in targets if task in row], column] = 1
            shown[[row[task] for task in state.shown([first]) if task in row], column] = 1
        tagged = {task for pattern in state.registry.patterns.values() for task in pattern.tasks}
        surveyed = {s.task.id for s in self.seen if not s.trial.number and s.task.split == "evolve"}
        is_sorted = np.array([task in tagged or task in surveyed for task in row], dtype=float)
        return Aims(aimed, shown, is_sorted)

    def _switches(self, mix: Collection[int]) -> Floats:
        on = np.zeros(len(self._column))
        on[[self._column[number] for number in mix if number in self._column]] = 1
        return on

    def _sum(self, change: Change, mix: Collection[int]) -> tuple[float, float]:
        on = self._switches(mix)
        return float(on @ change.mean), math.sqrt(on @ change.covariance @ on)
