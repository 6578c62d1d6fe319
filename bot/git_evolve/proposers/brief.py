"""What a proposer is told, and what it answers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Protocol

from git_evolve.events import Feedback, ProposalOutcome
from git_evolve.llm.tool_loop import Tool
from git_evolve.project.drafts import DraftFolder
from git_evolve.proposers.exploration import PruneTarget, predictions_met
from git_evolve.records import (
    Analysis,
    Comparison,
    CostMeasure,
    Edit,
    Finding,
    PastEdit,
    Phase,
    shorten,
)

_EDITS_WITH_DIFFS = 20
_DIFF_CHARACTERS = 3000


@dataclass(frozen=True)
class Example:
    """One trial of an evolve task, without the task's private fields."""

    id: str
    task: Mapping[str, Any]
    score: float
    feedback: str
    trace: Any
    other_harness: bool = False
    """It ran on an older harness than the one to edit, or on another mix of candidates."""


@dataclass(frozen=True)
class Evidence:
    """The failed and successful trials that a proposer is shown."""

    failures: Sequence[Example]
    successes: Sequence[Example]


@dataclass(frozen=True)
class Brief:
    """Everything that a proposer is told before it drafts a candidate."""

    candidate: int
    parent: str
    seed: int
    max_edits: int
    max_changed_lines: int
    noise_band: float
    evidence: Evidence
    analysis: Analysis
    history: Sequence[PastEdit]
    explore: Sequence[str]
    prune: Sequence[PruneTarget]
    diff_of: Callable[[Edit], str]
    standing: Mapping[str, Any]
    """The score so far, the limits that an edit must keep, and the budget that is left."""
    about: str = ""
    instructions: str = ""
    cost: CostMeasure = "tokens"
    pattern: Mapping[str, Any] | None = None
    """The pulled pattern, with its `id`, `label` and earlier `attempts`."""
    phase: Phase | None = None
    lessons: Sequence[str] = ()
    feedback: Sequence[Feedback] = ()
    inherited: Sequence[tuple[str, PastEdit]] = ()
    """From the runs that made the harness which this one started from, with their names."""
    pattern_tools: Mapping[str, Tool] = field(default_factory=dict)
    attempt: int = 0
    objections: Sequence[Finding] = ()
    declared: Sequence[Edit] = ()
    """The edits of the draft that is being repaired."""

    def as_json(self) -> dict[str, Any]:
        first_with_diff = len(self.history) - _EDITS_WITH_DIFFS
        return {
            "about": self.about,
            "instructions": self.instructions,
            **self.standing,
            "cost": self.cost,
            "max_edits": self.max_edits,
            "max_changed_lines": self.max_changed_lines,
            "target": self.pattern["label"] if self.pattern else None,
            "pattern": self.pattern,
            "phase": self.phase,
            "lessons": list(self.lessons),
            "seed": self.seed,
            "noise_band": self.noise_band,
            "failures": [asdict(example) for example in self.evidence.failures],
            "successes": [asdict(example) for example in self.evidence.successes],
            "analysis": asdict(self.analysis),
            "feedback": [
                {"verdict": each.verdict, "hypotheses": list(each.hypotheses), "said": each.said}
                for each in self.feedback
            ],
            "history": [
                self.describe(past, with_diff=False) | {"run": run} for run, past in self.inherited
            ]
            + [
                self.describe(past, with_diff=index >= first_with_diff)
                for index, past in enumerate(self.history)
            ],
            "explore": list(self.explore),
            "prune": [
                {
                    "component": target.component,
                    "recent_gain": target.recent_gain,
                    "kept": [self.describe(past, with_diff=True) for past in target.kept],
                }
                for target in self.prune
            ],
            "objections": [finding.as_json() for finding in self.objections],
        }

    def describe(self, past: PastEdit, *, with_diff: bool) -> dict[str, Any]:
        comparison = past.comparison
        # A screened diff may hold what the critic keeps from proposers.
        shown = with_diff and past.outcome != "screened"
        return {
            "round": past.round,
            "candidate": past.candidate,
            "component": past.edit.component,
            "hypothesis": past.edit.hypothesis,
            "files": list(past.edit.files),
            "diff": shorten(self.diff_of(past.edit), _DIFF_CHARACTERS) if shown else None,
            "verdict": past.outcome,
            "reason": past.reason,
            "won": past.won,
            "score_change": comparison and round(comparison.gain, 4),
            "low": comparison and round(comparison.low, 4),
            "high": comparison and round(comparison.high, 4),
            "trials": past.trials,
            "tasks": past.tasks,
            "token_change": comparison and comparison.tokens and round(comparison.tokens, 4),
            **_other_cost(comparison),
            "predicted": list(past.edit.predicts),
            "predictions_met": predictions_met(past),
            "broken": comparison and list(comparison.broken[:20]),
        }


def _other_cost(comparison: Comparison | None) -> dict[str, float]:
    """`usd_change` or `seconds_change`, if that is what an edit must pay for."""
    if comparison is None or comparison.measure == "tokens" or comparison.cost is None:
        return {}
    return {f"{comparison.measure}_change": round(comparison.cost, 4)}


@dataclass(frozen=True)
class Proposal:
    """A proposer's answer: the edits that it made, or why it made none."""

    outcome: ProposalOutcome
    edits: Sequence[Edit] = ()
    detail: str = ""
    exhausted: bool = False
    """The proposer has no idea left for this parent, so asking again is pointless."""
    seen: Collection[str] = ()
    """Ids of the tasks that it is known to have read, besides those of its brief."""


@dataclass(frozen=True)
class EvidenceFiles:
    """The evidence folder, as it stands for one proposal."""

    root: Path
    files: Mapping[str, str | None]
    """By path, the id of the task whose trace it is."""


class Assignment(Protocol):
    """One call of a proposer: its brief, its folder, and what it may ask of the run."""

    brief: Brief
    folder: DraftFolder
    most_rollouts: int

    def evidence(self) -> EvidenceFiles: ...

    def faults(self) -> list[Finding]:
        """What the draft now breaks, such as a file's syntax. It costs nothing."""

    async def try_on(self, ids: Sequence[str]) -> tuple[list[tuple[Example, str]], str]:
        """Runs the draft on these tasks. The text says why one has no result."""


class Proposer(ABC):
    """Anything that can draft a candidate by editing the harness files in a folder."""

    aims = True
    """Whether it reads the failures and their analysis. If not, it has a fixed list of ideas."""
    must_explore = False
    """Whether a draft that ignores `explore` is sent back."""
    replays = False
    """Whether an interrupted call carries on, at no new cost, when it is made again."""

    @property
    def price(self) -> float | None:
        """The dollars to set aside for a call, or None if that is not known yet.

        A proposer that calls a model needs none, since each such call sets its own aside.
        """
        return 0

    @abstractmethod
    async def propose(self, assignment: Assignment) -> Proposal:
        """Edit the files in the assignment's folder, and declare the edits."""
