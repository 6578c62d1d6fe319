"""The three parts that a policy gives the loop, and the values that pass between them.

The curriculum says which failures the next proposal aims at. The gate says which trials are run,
and what they show. The promoter moves the branch, and chooses the next parent.
"""

from abc import abstractmethod
from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Protocol

from git_evolve.evals.evaluator import MeasuredHarness
from git_evolve.events import ProofOpened, RoundOpened
from git_evolve.proposers.brief import Brief, Evidence
from git_evolve.records import Measurement, Task, Verdict
from git_evolve.stats.paired import Pair
from git_evolve.store.state.candidate import Candidate
from git_evolve.store.state.run_state import RunState


@dataclass(frozen=True)
class Focus:
    """The tasks that a round learns from."""

    tasks: Sequence[Task]
    trials: range
    """The numbers of the trials in which a candidate is compared with its parent."""
    seen: Measurement
    """The parent's trials that the proposer is shown."""
    needs_edit: bool = True
    """False skips the round's proposals, as when nothing failed."""
    wants_analysis: bool = False
    """Whether a model should sum up the trials first, since they are too many to read."""
    evidence: Evidence | None = None
    """Shown in place of `seen`, where the trials are not all the parent's."""


class Curriculum(Protocol):
    """Which failures does the next proposal aim at?"""

    @abstractmethod
    def choose(self, parent: MeasuredHarness) -> Focus:
        """Pick the round's tasks and run the parent on them. Costs nothing the second time."""

    @abstractmethod
    def describe(self, opened: RoundOpened) -> str:
        """What the round is about, for the line that announces it."""

    def aim(self, brief: Brief) -> Brief:
        """Add to what the proposer is told."""
        return brief

    def learn(self, parent: MeasuredHarness, focus: Focus, candidates: Sequence[Candidate]) -> None:
        """Record what the round's measured candidates showed."""
        return

    def is_spent(self, exhausted: int) -> bool:
        """Whether the run should end, after so many proposals in a row with no idea left."""
        return exhausted > 0


@dataclass(frozen=True)
class Background:
    """What a verdict depends on besides the trials of the two sides."""

    growth: float = 0
    """How far the base's tokens are above the run's start."""
    best: float = 0
    """The best score that the run has had on these tasks."""
    noise_sd: float | None = None
    """As the run calibrated it. Without it, the base's own trials must tell."""
    novelty: int = 0
    """How many structural components the change brings that no accepted edit has."""
    shown: Collection[str] = ()
    """Ids of the tasks that the change's author saw."""


@dataclass(frozen=True)
class Assessment:
    """What a gate's own rule makes of a candidate. `Judge` then applies the user's limits."""

    verdict: Verdict
    """`accepted` if the rule would keep the candidate."""
    sides: tuple[Measurement, Measurement] | None = None
    """The base's and the candidate's trials, to check the guards and the token cap on. None if the
    gate has checked both as it went, allowing for noise."""
    caveat: str = ""
    """Ends the reason, whichever rule decides."""
    is_rough: bool = False
    """It rests on too few trials to warn anyone of anything."""


@dataclass(frozen=True)
class Case:
    """What a gate is given to try one candidate during a round."""

    state: RunState
    opened: RoundOpened
    focus: Focus
    candidate: Candidate
    parent: MeasuredHarness
    child: MeasuredHarness
    """The candidate's harness."""


@dataclass(frozen=True)
class Match:
    """Two harnesses to compare outside any round, on trials that nothing has seen before."""

    terms: ProofOpened
    base: MeasuredHarness
    candidate: MeasuredHarness
    peaks: Sequence[str] = ()
    """Earlier commits that a saving must also hold against, so that margins do not add up."""


class Comparer(Protocol):
    """How a gate compares two harnesses outside a round."""

    most_rollouts: int | None
    """Where it stops if no budget does. None if it takes a fixed number of trials."""

    @property
    @abstractmethod
    def least_rollouts(self) -> int:
        """With fewer, a comparison could say nothing."""

    @abstractmethod
    def compare(self, match: Match, background: Background) -> Assessment:
        """Its choices follow from the terms, so a second go reads the same trials for free."""

    @abstractmethod
    def reread(self, pairs: Sequence[Pair], background: Background) -> Assessment:
        """On trials that are all in hand. It runs nothing."""


@dataclass(frozen=True)
class GatePlan:
    """What a gate measures, and how many rollouts the loop must have left for it."""

    tasks: Sequence[Task]
    """Those that harnesses are ranked by."""
    trials: range
    rollouts_per_candidate: int
    expected_rounds: int | None
    rollouts_per_round: int = 0
    """What a round spends on the parent."""
    rollouts_for_proof: int = 0
    """The least that must be left for a comparison after the last round."""
    other_tasks: Sequence[Task] = ()
    """Further tasks whose change voids the run's scores."""
    given_noise_sd: float | None = None
    """If the policy sets it, so that nothing is paid to measure it."""


@dataclass(frozen=True)
class Forecast:
    """What `check` tells of a run before it starts. The first three are in rollouts."""

    baseline: int
    per_candidate: int
    proof: int
    smallest_gain: float
    """At most; it is less if the agent is steadier than a coin."""


class Gate(Protocol):
    """Which trials come next, and what do they say of each candidate?"""

    @property
    @abstractmethod
    def plan(self) -> GatePlan: ...

    @property
    @abstractmethod
    def comparer(self) -> Comparer: ...

    def queue_ahead(self, case: Case) -> None:
        """Queue the trials that are sure to be needed, to run beside the next proposal."""
        return

    @abstractmethod
    def try_in_round(self, case: Case, background: Background) -> Assessment:
        """Raises UnmeasurableError if the candidate does not run, although its parent does."""

    @abstractmethod
    def missing_baseline(self, incumbent: MeasuredHarness) -> int:
        """How many rollouts `noise_sd` and `baseline` would still pay for."""

    @abstractmethod
    def noise_sd(self, unchanged: MeasuredHarness) -> float:
        """sd(S1 - S2) for two evaluations of one harness. The noise band is z of these."""

    def baseline(
        self, incumbent: MeasuredHarness, state: RunState, suite: str
    ) -> tuple[float, float | None]:
        """The incumbent's score and tokens."""
        measured = incumbent.require(self.plan.tasks, self.plan.trials)
        return measured.score, measured.tokens

    @abstractmethod
    def is_stalled(self, state: RunState, opened: RoundOpened) -> bool:
        """Whether the proposer should be told to try something of another kind."""

    @abstractmethod
    def forecast(self, *, steady: bool) -> Forecast:
        """`steady` says that repeats of a task give the same result."""


Measure = Callable[[Candidate], None]
"""Screens, measures and judges a candidate that the promoter has made, like any other."""


class Promoter(Protocol):
    """What moves the branch, and what is the next parent?"""

    def searching(self) -> AbstractContextManager[None]:
        """Around a whole invocation, for trials that outlast a round."""
        return nullcontext()

    def prepare(self) -> None:
        """Do what is due before a round, or raise if the search must stop."""
        return

    @abstractmethod
    def close(self, opened: RoundOpened, measure: Measure) -> bool:
        """End the round. True if the search has moved on."""

    @abstractmethod
    def salvage(self, opened: RoundOpened) -> None:
        """End a round that the budget cut short, if leaving it open would lose something."""

    def finish(self, *, is_final: bool) -> None:
        """The search has stopped: for good, or only for this invocation."""
        return
