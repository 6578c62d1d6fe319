"""The default policy as a method: which tasks it searches, and which it keeps for the proof."""

from collections.abc import Sequence

from git_evolve.engine.core import Engine, Forecast, Method
from git_evolve.engine.drafting import Drafter
from git_evolve.engine.judging import Comparer
from git_evolve.engine.sequential_test import SequentialTest
from git_evolve.methods.mixes.budget_plan import BudgetPlan
from git_evolve.records import Task, as_text, derive_seed
from git_evolve.store.state.run_state import RunState


class MixesMethod(Method):
    """Searches on one part of the tasks, and moves the branch only on a proof on the other.

    An edit may memorise the tasks that its proposer saw. And any choice among edits favours those
    that happen to suit the tasks it was made on, which new trials of those tasks would only
    confirm. So the proof's tasks are kept from proposers, model roles and mixes alike.
    """

    async def search(self, engine: Engine, drafter: Drafter) -> str:
        from git_evolve.methods.mixes.search import Search  # it loads numpy
        from git_evolve.methods.mixes.submissions import SubmittedSearch

        kind = SubmittedSearch if self.project.config.has_external_proposer else Search
        return await kind(self, engine, drafter).run()

    @property
    def comparer(self) -> Comparer:
        return SequentialTest(self.policy, self.project)

    @property
    def scored(self) -> tuple[Sequence[Task], int]:
        return self.project.suite.judged, 1

    def forecast(self, price: float | None) -> Forecast:
        plan = BudgetPlan.of(self.project, self.policy, price)
        gain = plan.smallest_gain
        return Forecast(plan.survey, round(plan.search / plan.proposals), int(plan.proof), gain)

    def tasks_to_search(self, state: RunState) -> Sequence[Task]:
        """Evolve tasks before dev tasks, and a group of tasks whole or not at all."""
        group_by, groups = self.project.config.tasks.group_by, dict[str, list[Task]]()
        for task in self.project.suite.judged:
            groups.setdefault(as_text(task.value(group_by)) if group_by else task.id, []).append(
                task
            )

        def is_searched(name: str) -> bool:
            return any(task.id in state.searched for task in groups[name])

        def order(name: str) -> tuple[bool, bool, int]:
            return (
                not is_searched(name),
                groups[name][0].split == "dev",
                derive_seed("search", name),
            )

        wanted, found = BudgetPlan.of(self.project, self.policy).searched_tasks, list[Task]()
        for name in sorted(groups, key=order):
            if is_searched(name) or not found or len(found) + len(groups[name]) / 2 <= wanted:
                found += groups[name]
        return found

    def unseen(self, state: RunState) -> list[Task]:
        return [task for task in self.project.suite.judged if task.id not in state.searched]
