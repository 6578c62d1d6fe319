"""Choosing a round's batch: a fixed order, or a bandit over failure patterns (ActiveSaddler)."""

import random
from dataclasses import replace

from git_evolve import events
from git_evolve.engine.failure_patterns import PatternKeeper
from git_evolve.evals.harness import MeasuredHarness
from git_evolve.llm.client import tagged
from git_evolve.patterns import curriculum
from git_evolve.records import derive_seed


class BatchChooser:
    """Picks each round's tasks, and journals the choice."""

    def __init__(self, keeper: PatternKeeper) -> None:
        self.keeper, self.engine, self.model = keeper, keeper.engine, keeper.model
        self._settings, self._state = keeper.settings, keeper.engine.state
        self.tasks, self.suite = self.keeper.tasks, self.engine.suite
        self.seed = self.engine.evaluator.seed

    async def choose(self, parent: MeasuredHarness) -> events.Chosen:
        state = self._state
        if (begun := state.batches.get(state.round)) and begun.suite == self.suite:
            return begun
        earlier = [batch for index, batch in sorted(state.batches.items()) if index < state.round]
        blank = events.Chosen(state.round, self.suite, (), 0)
        if self._settings.kind == "patterns":
            self.keeper.reopen_lost_repairs()
            decisions, chosen = await self._draw_or_pull(blank, earlier)
        else:
            decisions, chosen = [], replace(blank, tasks=await self._next_in_order(earlier))
        if self._settings.phases:
            seen = {task for batch in earlier for task in batch.tasks}
            chosen = replace(chosen, phase="steering" if seen >= set(self.tasks) else "capability")
        # Trials that the parent has run before may be the very failures that made the arm.
        fresh = parent.next_trial([self.tasks[task] for task in chosen.tasks])
        chosen = replace(chosen, first_trial=fresh)
        self.engine.record(*decisions, chosen)
        return chosen

    async def _next_in_order(self, earlier: list[events.Chosen]) -> tuple[str, ...]:
        epoch, position = divmod(sum(len(batch.tasks) for batch in earlier), len(self.tasks))
        if self._settings.kind == "epochs":
            order = curriculum.shuffled(list(self.tasks), self.seed, epoch)
        else:
            order = await self._easy_to_hard()
        return tuple(order[position : position + self._settings.batch])

    async def _easy_to_hard(self) -> list[str]:
        async with self.engine.open(self._state.start, "the run's start") as start:
            passes = await start.require(
                list(self.tasks.values()), range(self._settings.order_passes)
            )
        scores = {task.id: passes.task_score(task) for task in passes.tasks}
        by_task = self._settings.order_by == "task"
        groups = {task: task if by_task else self.keeper.category(task) for task in scores}
        return curriculum.easy_first(scores, groups, self.seed)

    async def _draw_or_pull(
        self, blank: events.Chosen, earlier: list[events.Chosen]
    ) -> tuple[list[events.RegistryEvent], events.Chosen]:
        """The decision and ratings, and the batch."""
        backing = {
            arm.id: tasks
            for arm in self._state.registry.arms
            if (tasks := [task for task in arm.tasks if task in self.tasks])
        }
        unseen, refill = curriculum.undrawn(self.tasks, earlier), set[str]()
        if not unseen and set(backing) <= curriculum.pulled_since_last_draw(earlier):
            unseen = refill = set(self.tasks).difference(*backing.values())
        chosen = replace(blank, open_arms=len(backing), refill=tuple(sorted(refill)))
        decision = await self._decide(list(backing), len(unseen))
        if decision.action == "draw":
            order = curriculum.shuffled(list(unseen), self.seed)
            return [decision], replace(chosen, tasks=tuple(order[: self._settings.batch]))
        commands = self.keeper.commands("prioritizer")
        if self.model and self._settings.priority == "rated" and len(backing) > 1:
            facts = {"round": blank.round, "open_patterns": len(backing)}
            await commands.consult(self.model, tagged("run", facts))
        ratings = {arm: commands.rating(commands.registry.patterns[arm]) for arm in backing}
        chances = commands.chances(backing)
        chance = random.Random(derive_seed(self.seed, "pull", blank.round))
        [arm] = chance.choices(list(chances), list(chances.values()))
        batch = tuple(curriculum.arm_batch(backing[arm], self._settings.batch, chance))
        rated = events.PatternsRated(blank.round, ratings)
        return [decision, rated], replace(chosen, tasks=batch, pattern=arm)

    async def _decide(self, open_arms: list[str], unseen: int) -> events.Decided:
        index, registry = self._state.round, self._state.registry
        if not open_arms:
            return events.Decided(index, "draw", "no pattern is open")
        if not unseen:
            return events.Decided(index, "pull", "no task is left to draw")
        if index in registry.decisions:
            return registry.decisions[index]
        if every := self._settings.draw_every:
            return events.Decided(index, "pull" if index % every else "draw", "on schedule")
        if self.model:
            commands = self.keeper.commands("controller")
            facts = {"round": index, "open_patterns": len(open_arms), "unseen_tasks": unseen}
            await commands.consult(self.model, tagged("run", facts))
            if index in commands.registry.decisions:
                return commands.registry.decisions[index]
        if any(curriculum.is_worthwhile(registry.patterns[arm]) for arm in open_arms):
            return events.Decided(index, "pull", "a worthwhile pattern is open")
        return events.Decided(index, "draw", "the open patterns are stale or resist repair")
