"""Choosing a round's batch: a fixed order, or a bandit over failure patterns (ActiveSaddler)."""

import random
from dataclasses import dataclass, replace

from git_evolve import events
from git_evolve.records import as_text, derive_seed
from git_evolve.roles.curriculum.desk import Desk
from git_evolve.roles.curriculum.tools import consult
from git_evolve.roles.model.client import Model, tagged
from git_evolve.rules import arms, pool
from git_evolve.search.context import RunContext
from git_evolve.trials.evaluator import Evaluator, Subject


@dataclass
class BatchChooser:
    context: RunContext
    evaluator: Evaluator
    model: Model | None
    suite: str

    def __post_init__(self) -> None:
        self._settings = settings = self.context.policy.curriculum
        self._state = self.context.log.state
        self.tasks = {task.id: task for task in self.context.project.suite.evolve}
        by_category = settings.order_by if settings.kind == "easy_to_hard" else settings.arms
        for task in self.tasks if by_category == "category" else ():
            if not self.category(task):
                raise self.context.project.document.error(
                    ("policy",),
                    f"works by category, but the task '{task}' has no '{settings.category_field}'. "
                    "Name the field in policy.curriculum.category_field.",
                )

    def category(self, task: str) -> str:
        return as_text(self.tasks[task].record.get(self._settings.category_field))

    def desk(self, role: str) -> Desk:
        return Desk(self._state.registry, role, self._settings, self._state.round)

    def choose(self, parent: Subject) -> events.Chosen:
        state = self._state
        if (begun := state.batches.get(state.round)) and begun.suite == self.suite:
            return begun
        earlier = [batch for index, batch in sorted(state.batches.items()) if index < state.round]
        blank = events.Chosen(state.round, self.suite, (), 0)
        if self._settings.kind == "patterns":
            self.reopen_lost_repairs()
            decisions, chosen = self._draw_or_pull(blank, earlier)
        else:
            decisions, chosen = [], replace(blank, tasks=self._next_in_order(earlier))
        if self._settings.phases:
            seen = {task for batch in earlier for task in batch.tasks}
            chosen = replace(chosen, phase="steering" if seen >= set(self.tasks) else "capability")
        # Trials that the parent has run before may be the very failures that made the arm.
        fresh = parent.next_trial([self.tasks[task] for task in chosen.tasks])
        chosen = replace(chosen, first_trial=fresh)
        self.context.log.record(*decisions, chosen)
        return chosen

    def _next_in_order(self, earlier: list[events.Chosen]) -> tuple[str, ...]:
        epoch, position = divmod(sum(len(batch.tasks) for batch in earlier), len(self.tasks))
        if self._settings.kind == "epochs":
            order = pool.shuffled(list(self.tasks), self.context.seed, epoch)
        else:
            order = self._easy_to_hard()
        return tuple(order[position : position + self._settings.batch])

    def _easy_to_hard(self) -> list[str]:
        with self.evaluator.subject(self._state.start, "the run's start") as start:
            passes = start.require(list(self.tasks.values()), range(self._settings.order_passes))
        scores = {task.id: passes.task_score(task) for task in passes.tasks}
        by_task = self._settings.order_by == "task"
        groups = {task: task if by_task else self.category(task) for task in scores}
        return pool.easy_first(scores, groups, self.context.seed)

    def reopen_lost_repairs(self) -> None:
        """A repair that was reverted, or left behind on another line, repairs nothing here."""
        in_force = self._state.applied(self._state.parent)
        lost = [
            events.PatternMoved(p.id, "open", f"its repair, {str(p.repair.commit)[:7]}, is gone")
            for p in self._state.registry.patterns.values()
            if p.repair and p.status != "merged" and p.repair.candidate not in in_force
        ]
        if lost:
            self.context.log.record(*lost)

    def _draw_or_pull(
        self, blank: events.Chosen, earlier: list[events.Chosen]
    ) -> tuple[list[events.RegistryEvent], events.Chosen]:
        """The decision and ratings, and the batch."""
        backing = {
            arm.id: tasks
            for arm in self._state.registry.arms
            if (tasks := [task for task in arm.tasks if task in self.tasks])
        }
        unseen, refill = pool.undrawn(self.tasks, earlier), set[str]()
        if not unseen and set(backing) <= pool.pulled_since_last_draw(earlier):
            unseen = refill = set(self.tasks).difference(*backing.values())
        chosen = replace(blank, open_arms=len(backing), refill=tuple(sorted(refill)))
        decision = self._decide(list(backing), len(unseen))
        if decision.action == "draw":
            order = pool.shuffled(list(unseen), self.context.seed)
            return [decision], replace(chosen, tasks=tuple(order[: self._settings.batch]))
        desk = self.desk("prioritizer")
        if self.model and self._settings.priority == "rated" and len(backing) > 1:
            facts = {"round": blank.round, "open_patterns": len(backing)}
            consult(self.model, "prioritizer", blank.round, tagged("run", facts), desk)
        ratings = {arm: desk.rating(desk.registry.patterns[arm]) for arm in backing}
        chances = desk.chances(backing)
        chance = random.Random(derive_seed(self.context.seed, "pull", blank.round))
        [arm] = chance.choices(list(chances), list(chances.values()))
        batch = tuple(pool.arm_batch(backing[arm], self._settings.batch, chance))
        rated = events.PatternsRated(blank.round, ratings)
        return [decision, rated], replace(chosen, tasks=batch, pattern=arm)

    def _decide(self, open_arms: list[str], unseen: int) -> events.Decided:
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
            desk = self.desk("controller")
            facts = {"round": index, "open_patterns": len(open_arms), "unseen_tasks": unseen}
            consult(self.model, "controller", index, tagged("run", facts), desk)
            if index in desk.registry.decisions:
                return desk.registry.decisions[index]
        if any(arms.is_worthwhile(registry.patterns[arm]) for arm in open_arms):
            return events.Decided(index, "pull", "a worthwhile pattern is open")
        return events.Decided(index, "draw", "the open patterns are stale or resist repair")
