"""The plain records that pass between modules."""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import fmean
from typing import Any, Literal

Split = Literal["evolve", "dev", "heldout"]
Outcome = Literal[
    "accepted", "pending", "rejected", "inconclusive", "lost", "screened", "held", "invalid"
]
FindingKind = Literal["leak", "gaming", "inert", "scope", "size", "secret", "review"]
Account = Literal["agent", "grader", "proposer", "analyst", "critic", "curriculum"]
Step = Literal["aim", "claim", "race", "harm", "prune", "proof"]
"""What the sequential gate's run spends a rollout on."""
Phase = Literal["capability", "steering"]

STRUCTURAL_COMPONENTS = ("client_tool", "skill", "memory", "subagent")
STEERING_COMPONENTS = ("prompt", "skill", "memory")
"""Text that guides the model. The other components are code, and give it capabilities."""
COMPONENTS = (
    "prompt",
    "control_flow",
    "config",
    "output_plumbing",
    "context_mgmt",
    *STRUCTURAL_COMPONENTS,
)


def digest(*values: object) -> str:
    """A stable name for JSON values. Stored results are filed under it, so it never changes."""
    text = json.dumps(values, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def derive_seed(*values: object) -> int:
    """A seed that fits a signed 32-bit integer."""
    return int(digest(*values), 16) % 2**31


@dataclass(frozen=True)
class Task:
    id: str
    split: Split
    record: Mapping[str, Any] = field(hash=False)
    private: frozenset[str] = frozenset()
    must_pass: bool = False

    @cached_property
    def key(self) -> str:
        """Changes with the task's content, so two tasks that share an id share no result."""
        return digest(self.id, self.record)

    @property
    def fields(self) -> dict[str, Any]:
        """What it says apart from its id."""
        return {name: value for name, value in self.record.items() if name.lower() != "id"}

    @property
    def public(self) -> dict[str, Any]:
        return {name: value for name, value in self.record.items() if name not in self.private}


@dataclass(frozen=True)
class Harness:
    """The harness files of `commit`. Commits with equal files have equal keys."""

    commit: str
    key: str


@dataclass(frozen=True)
class Trial:
    task: str
    """The task's key."""
    number: int
    score: float | None
    """None while the runner's output waits for the grader."""
    at: int
    """Unix time in seconds."""
    tokens: float | None = None
    usd: float | None = None
    feedback: str = ""
    metrics: Mapping[str, float] = field(default_factory=dict)
    crashed: bool = False


@dataclass(frozen=True)
class Measurement:
    """One harness on some tasks, `repeats` trials each. A trial that is missing counts as 0."""

    tasks: Sequence[Task]
    repeats: int
    trials: Mapping[str, Sequence[Trial]]
    """Scored trials, by task key."""
    problem: str = ""
    """Why trials are missing."""

    def scores(self, task: Task) -> list[float]:
        return [t.score for t in self.trials.get(task.key, ()) if t.score is not None]

    def task_score(self, task: Task) -> float:
        return sum(self.scores(task)) / self.repeats

    @property
    def score(self) -> float:
        return fmean(self.task_score(task) for task in self.tasks)

    @property
    def all_trials(self) -> list[Trial]:
        return [trial for trials in self.trials.values() for trial in trials]

    @property
    def expected(self) -> int:
        return len(self.tasks) * self.repeats

    @property
    def missing(self) -> int:
        return self.expected - len(self.all_trials)

    @property
    def tokens(self) -> float | None:
        """Mean tokens per trial, or None if the runner reports none."""
        return _mean([t.tokens for t in self.all_trials if t.tokens is not None])

    def metric(self, name: str) -> float | None:
        return _mean([t.metrics[name] for t in self.all_trials if name in t.metrics])


def _mean(values: list[float]) -> float | None:
    return fmean(values) if values else None


@dataclass(frozen=True)
class Edit:
    component: str
    hypothesis: str
    files: tuple[str, ...]
    predicts: tuple[str, ...] = ()
    """Ids of the tasks that the edit should improve."""
    move: str = ""
    """How the search proposer recognises this edit in history."""
    commit: str = ""
    structural: bool = False
    """The component is structural, and the diff bears that out."""


@dataclass(frozen=True)
class FileChange:
    path: str
    kind: Literal["text", "binary", "symlink", "submodule", "deleted"]
    added: tuple[tuple[int, str], ...]
    """(line number, text) of each added line."""
    removed: int
    patch: str
    is_new: bool = False
    data: bytes = b""
    """A binary file's content."""
    headings: frozenset[str] = frozenset()
    """The lines that the changed ones are nested in, before or after the change."""
    in_prompts: frozenset[int] = frozenset()
    """The numbers of the added lines that belong to a prompt inside a YAML file."""

    @cached_property
    def removed_lines(self) -> list[str]:
        hunks = self.patch.partition("\n@@")[2]
        return [line[1:] for line in hunks.split("\n") if line.startswith("-")]

    def removed_matches(self, pattern: re.Pattern[str]) -> int:
        return sum(pattern.search(line) is not None for line in self.removed_lines)


@dataclass(frozen=True)
class Finding:
    kind: FindingKind
    path: str | None
    line: int | None
    message: str
    task: str | None = None
    split: Split | None = None
    repairable: bool = True
    id: str = ""
    """What a waiver names. It follows from the flagged text. Without one, none can be given."""

    def named(self, name: str) -> "Finding":
        return replace(self, id=name[:10])

    def for_proposer(self) -> "Finding":
        """The same finding without a word about a dev or held-out task."""
        if self.split in (None, "evolve"):
            return replace(self, id="")
        return Finding(self.kind, self.path, self.line, "is specific to one task of the suite")

    def as_json(self) -> dict[str, Any]:
        shown = {"kind": self.kind, "path": self.path, "line": self.line, "message": self.message}
        return shown | {key: value for key in ("task", "id") if (value := getattr(self, key))}

    def __str__(self) -> str:
        place = ":".join(str(part) for part in (self.path, self.line) if part)
        return ": ".join(part for part in (self.kind, place, self.message) if part)


@dataclass(frozen=True)
class Comparison:
    """A candidate beside its parent. `low` and `high` bound the change in score at 90%."""

    base: float
    candidate: float
    low: float
    high: float
    tokens: float | None
    """Relative change, or None if either side reports no tokens."""
    fixed: tuple[str, ...] = ()
    broken: tuple[str, ...] = ()
    token_interval: tuple[float, float] | None = None

    @property
    def gain(self) -> float:
        return self.candidate - self.base


@dataclass(frozen=True)
class Verdict:
    outcome: Outcome
    reason: str
    rule: str = ""
    """The rule that decided."""
    comparison: Comparison | None = None
    more_rollouts: int | None = None
    """About how many could settle what this leaves open."""
    flags: tuple[str, ...] = ()
    """What a person should know, although it decided nothing."""
    sensitive: tuple[str, ...] = ()
    """What in the change a person must read."""

    @property
    def explanation(self) -> str:
        return self.reason + ("; but it waits for approval" if self.outcome == "held" else "")


@dataclass(frozen=True)
class Spend:
    rollouts: int = 0
    proposals: int = 0
    usd: float = 0.0
    """Dollars that are known. `unpriced` counts the rollouts and calls that this leaves out."""
    unpriced: int = 0
    tokens: float = 0
    dearest: float = 0.0
    """The price of the dearest single rollout or call."""

    @classmethod
    def of(cls, usd: float | None, *, rollouts: int = 0, tokens: float | None = None) -> "Spend":
        """One rollout or call; None is an unknown price."""
        return cls(rollouts, 0, usd or 0.0, int(usd is None), tokens or 0, usd or 0.0)

    def __add__(self, other: "Spend") -> "Spend":
        return Spend(
            self.rollouts + other.rollouts,
            self.proposals + other.proposals,
            round(self.usd + other.usd, 12),
            self.unpriced + other.unpriced,
            self.tokens + other.tokens,
            max(self.dearest, other.dearest),
        )

    @property
    def known_usd(self) -> float | None:
        """None where nothing had a price: unknown is not zero."""
        return None if self.unpriced >= max(self.rollouts, 1) and not self.usd else self.usd

    def __str__(self) -> str:
        dollars = "cost unknown" if self.known_usd is None else f"${self.usd:.2f}"
        if self.unpriced and self.known_usd is not None:
            dollars += f" and {self.unpriced} unpriced"
        proposals = f", {counted(self.proposals, 'proposal')}" if self.proposals else ""
        return f"{counted(self.rollouts, 'rollout')}{proposals}, {dollars}"


@dataclass(frozen=True)
class Analysis:
    failure_modes: tuple[str, ...] = ()
    capability_gaps: tuple[str, ...] = ()
    habits: tuple[str, ...] = ()
    """What works and must not break."""


@dataclass(frozen=True)
class PastEdit:
    """One edit with what became of it. Without a `comparison` it is no evidence."""

    round: int
    candidate: int
    parent: str
    edit: Edit
    outcome: Outcome
    reason: str
    comparison: Comparison | None
    target: str | None = None
    """The pattern that its round was aimed at."""
    stacked: bool = False
    """It waits for its proof, and the next candidate is built on it."""

    @property
    def won(self) -> bool:
        return self.outcome == "accepted" or self.stacked


@dataclass(frozen=True)
class Rating:
    """What a pattern is worth working on. Each number is in [0, 1]."""

    severity: float
    fixability: float
    breadth: float
    side_effect: float
    rationale: str = ""


@dataclass(frozen=True)
class Sighting:
    """A pattern seen in one trial of one harness."""

    task: str
    """The task's id."""
    harness: str
    """A commit."""
    trace: str | None = None
    """`<measurement key>/<trial number>`; None if a person's tag named no trial."""
    cause: str = ""


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def shorten(text: str, limit: int) -> str:
    """Cut from the middle, since a trace or a log ends with what went wrong."""
    if len(text) <= limit:
        return text
    half = limit // 2
    return f"{text[:half]} [{len(text) - 2 * half:,} characters cut] {text[-half:]}"


def depth_of(value: object) -> int:
    """How deep lists and mappings are nested in a JSON value."""
    depth = 0
    level: list[Any] = [value]
    while level := [each for each in level if isinstance(each, dict | list)]:
        depth += 1
        level = [v for each in level for v in (each.values() if isinstance(each, dict) else each)]
    return depth


def as_text(value: object) -> str:
    if value is None:
        return ""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
