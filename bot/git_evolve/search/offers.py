"""How a method offers its parts to policies, and what it may build them from."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

from git_evolve.budget.ledger import Ledger
from git_evolve.config.policy import Policy
from git_evolve.critic.screening import Critic
from git_evolve.evals.evaluator import Evaluator
from git_evolve.llm.client import Model
from git_evolve.progress import Progress
from git_evolve.project.base import Project
from git_evolve.search.failure_patterns import PatternKeeper
from git_evolve.search.parts import Curriculum, Gate, Promoter
from git_evolve.search.proposing.briefing import Briefing
from git_evolve.store.state.run_log import RunLog

T = TypeVar("T")

WHOLE_SUITE = "the parent's trials of every evolve task"
SCORES = "a score on every evolve task"
"""What a curriculum gives a gate, and a gate a promoter, if parts of other methods are to fit."""


@dataclass(frozen=True)
class GateSupplies:
    """What a gate is built from. It needs no run, since `review` and `check` use it too."""

    project: Project
    policy: Policy


@dataclass(frozen=True)
class Supplies:
    """What a curriculum or a promoter is built from. Its offer hands on what the part uses."""

    project: Project
    policy: Policy
    proposer_aims: bool
    """Whether the proposer's edits answer the failures that it is shown."""
    seed: int
    log: RunLog
    evaluator: Evaluator
    progress: Progress
    model: Model | None
    briefing: Briefing
    critic: Critic
    suite: str
    """Names the tasks, runner and grader. Scores compare only within one suite."""
    _shared: dict[object, Any] = field(default_factory=dict)

    def shared(self, build: Callable[["Supplies"], T]) -> T:
        """What a method's curriculum and promoter have in common. It is built once."""
        if build not in self._shared:
            self._shared[build] = build(self)
        return cast(T, self._shared[build])

    @property
    def ledger(self) -> Ledger:
        return self.evaluator.billing.ledger

    def pattern_keeper(self, *, keeps_patterns: bool) -> PatternKeeper:
        settings, tasks = self.policy.curriculum, self.project.suite.evolve
        keeper = PatternKeeper(
            settings, tasks, self.log, self.briefing, self.model, self.progress, keeps_patterns
        )
        if keeps_patterns and settings.arms == "category":
            keeper.require_categories(self.project.document)
        return keeper


Reads = Callable[[Policy], Collection[str]]
"""The policy's keys, such as `gate.margin`, that have an effect on a part."""


def _nothing(policy: Policy) -> Collection[str]:
    return ()


@dataclass(frozen=True)
class CurriculumOffer:
    """A value of `curriculum.kind`. It fits a gate that needs what it gives."""

    name: str
    build: Callable[[Supplies], Curriculum]
    gives: str
    reads: Reads = _nothing


@dataclass(frozen=True)
class GateOffer:
    """A value of `gate.kind`. The two phrases are shown to a user whose parts do not fit."""

    name: str
    build: Callable[[GateSupplies], Gate]
    needs: str
    gives: str
    reads: Reads = _nothing


@dataclass(frozen=True)
class PromoterOffer:
    """A value of `parent`. It fits a gate that gives what it needs."""

    name: str
    build: Callable[[Supplies], Promoter]
    needs: str
    reads: Reads = _nothing
    carries_waiting: bool = False
    """Whether the candidates that wait stay in the search when a person moves the branch."""
