"""ActiveSaddler's round: edit for a small batch of tasks, and rank what helps it on dev tasks."""

from collections.abc import Sequence
from dataclasses import replace

from git_evolve import events
from git_evolve.engine.core import Engine
from git_evolve.engine.drafting import Drafter
from git_evolve.engine.failure_patterns import PatternKeeper
from git_evolve.engine.judging import Assessment, Background
from git_evolve.engine.pairing import Pairing
from git_evolve.evals.harness import MeasuredHarness
from git_evolve.evals.missing import outage
from git_evolve.methods.activesaddler.batches import BatchChooser
from git_evolve.methods.activesaddler.evolving import Evolver
from git_evolve.methods.activesaddler.learning import learn_from_round
from git_evolve.methods.fixed_trials import FixedTrialsMethod
from git_evolve.methods.rounds import Focus, Round, Rounds, assessment
from git_evolve.proposers.brief import Brief
from git_evolve.records import Comparison, Measurement, Task, Verdict, counted
from git_evolve.stats import basis, statistics
from git_evolve.stats.rulings import exceeds
from git_evolve.store.state.candidate import Candidate


class ActiveSaddler(FixedTrialsMethod):
    """Keeps what beats its parent on the round's batch, and promotes a new best on dev."""

    async def search(self, engine: Engine, drafter: Drafter) -> str:
        return await _BatchRounds(self, engine, drafter).play()

    @property
    def tasks(self) -> Sequence[Task]:
        if not self.project.suite.dev:
            problem = "has no dev tasks, by which this policy ranks harnesses. Add `dev: FILE`."
            raise self.project.document.error(("tasks",), problem)
        return self.project.suite.dev

    @property
    def batch_rollouts(self) -> int:
        return min(self.policy.curriculum.batch, len(self.project.suite.evolve)) * len(self.trials)


class _BatchRounds(Rounds):
    patience = 8
    """A proposer with no idea for one batch may have one for another."""

    def __init__(self, method: FixedTrialsMethod, engine: Engine, drafter: Drafter) -> None:
        super().__init__(method, engine, drafter)
        settings = self.policy.curriculum
        self._keeper = PatternKeeper(engine, drafter, keeps_patterns=settings.kind == "patterns")
        if settings.kind == "easy_to_hard" and settings.order_by == "category":
            self._keeper.require_categories()
        self._chooser = BatchChooser(self._keeper)

    async def choose(self, parent: MeasuredHarness) -> Focus:
        chosen = await self._chooser.choose(parent)
        trials = range(chosen.first_trial, chosen.first_trial + len(self.method.trials))
        tasks = [self._keeper.tasks[task] for task in chosen.tasks]
        if chosen.round not in self.state.examined:
            seen = await parent.measure(tasks, trials)
            if not seen.all_trials and not await parent.is_working():
                raise outage(parent.name, seen)
            commands = await self._keeper.extract(parent, seen)
            exam = events.Examined(chosen.round, *self._keeper.sort(seen))
            self.engine.record(*commands.events, exam)
        exam = self.state.examined[chosen.round]
        # A task that the parent has no result for would be a free gain for the patch.
        tasks = [task for task in tasks if task.id in exam.passed + exam.failed]
        return Focus(tasks, trials, needs_edit=bool(exam.failed))

    def describe(self, opened: events.RoundOpened) -> str:
        chosen, exam = self.state.batches[opened.round], self.state.examined[opened.round]
        source = "drew"
        if chosen.pattern:
            label = self.state.registry.resolve(chosen.pattern).label
            source = f'pulled {chosen.pattern} ("{label}"):'
        return f"{source} {counted(len(chosen.tasks), 'task')}, of which {len(exam.failed)} failed"

    def aim(self, brief: Brief) -> Brief:
        return self._keeper.aim(brief, self.state.round)

    async def noise_sd(self, unchanged: MeasuredHarness) -> float:
        """The paper never measures noise, so this is its upper bound. It decides nothing."""
        trials = len(self.method.tasks) * len(self.method.trials)
        return statistics.noise_sd(statistics.COIN_VARIANCE, trials)

    async def assess(
        self, current: Round, candidate: Candidate, sides: Pairing, background: Background
    ) -> Assessment:
        focus, cost = current.focus, self.policy.gate.cost
        story, batch = "was made from earlier candidates", None
        if not candidate.origin:
            before = sides.base.stored(focus.tasks, focus.trials)
            after = await self.measure(sides, focus, focus.tasks, focus.trials)
            batch = statistics.compare_as_sample(before, after, cost)
            size = counted(len(before.tasks), "task")
            story = f"went from {batch.base:.2f} to {batch.candidate:.2f} on its batch of {size}"
            if not exceeds(batch.gain, 0):
                return _cited(sides, Verdict("rejected", story, "batch", batch), before, after)
        before = await sides.base.require(self.method.tasks, self.method.trials)
        after = await self.measure(sides, focus, self.method.tasks, self.method.trials)
        # Proposers read which tasks were fixed and broken, so those are never dev's.
        dev = replace(
            statistics.compare_as_sample(before, after, cost),
            fixed=batch.fixed if batch else (),
            broken=batch.broken if batch else (),
        )
        best = current.opened.score
        reason = f"{story}, and scored {after.score:.3f} on dev, whose best was {best:.3f}"
        return _cited(sides, Verdict("accepted", reason, "dev", dev), before, after)

    async def learn(self, parent: MeasuredHarness, current: Round) -> None:
        if self.state.round not in self.state.reflections:
            await learn_from_round(self._keeper, parent, current.focus)

    async def next_parent(self, current: Round) -> str | None:
        if self.policy.parent != "evolve":
            return None
        made = await Evolver(self.engine, self.drafter.model).evolve(current.opened)
        if not isinstance(made, Candidate):
            return made
        await self.try_made(current, made)
        return made.commit if made.is_kept else None

    def wins(self, comparison: Comparison, opened: events.RoundOpened) -> bool:
        return exceeds(comparison.candidate, opened.score)

    def passed_over(self, verdict: Verdict, winner: Candidate | None) -> Verdict:
        """It waits, since a later round may build on it."""
        return verdict


def _cited(sides: Pairing, verdict: Verdict, before: Measurement, after: Measurement) -> Assessment:
    trials = basis.of_measurements(before, after, None)
    return assessment(sides.cite(verdict, trials), before, after)
