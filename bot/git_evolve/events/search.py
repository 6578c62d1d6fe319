"""Rounds, candidates, proofs and payments."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from git_evolve.records import (
    Account,
    Analysis,
    CostMeasure,
    Edit,
    Finding,
    Spend,
    Step,
    Verdict,
)

StopCause = Literal["budget", "no_ideas", "all_pass", "no_drafts"]
ProposalOutcome = Literal[
    "drafted", "no_edits", "failed", "refused", "truncated", "empty", "unreadable", "unfinished"
]


@dataclass(frozen=True)
class Configured:
    """The settings in force from here on. The first one starts the run at `base`."""

    base: str
    seed: int
    policy_name: str
    policy_flag: str | None
    """What `--policy` said; it holds until another is given."""
    policy: dict[str, Any]
    budget: dict[str, Any]
    config: str = "evolve.yaml"
    cost: CostMeasure = "tokens"
    follows: str | None = None
    """The user's branch, whose later commits the run takes in."""
    smallest_gain: float | None = None
    """What these tasks and this budget can detect, as `check` gives it."""
    kind: Literal["configured"] = "configured"


@dataclass(frozen=True)
class Spent:
    """Records one payment, so that the budget still holds after a resume."""

    account: Account
    spend: Spend
    candidate: int | None = None
    test: bool = False
    """Spent by `test` or `audit`, outside the run's budget."""
    step: Step | None = None
    kind: Literal["spent"] = "spent"


@dataclass(frozen=True)
class RoundOpened:
    """Records the harness, score and limits that a round starts from."""

    round: int
    parent: str
    suite: str
    """Names the tasks, runner and grader. Scores compare only within one suite."""
    score: float
    """The incumbent's, on the tasks that the gate ranks by."""
    tokens: float | None
    noise_sd: float
    noise_band: float
    max_edits: int
    analysis: Analysis = field(default_factory=Analysis)
    setup: str = ""
    """The setup key of its trials. Earlier releases recorded none."""
    candidates: tuple[int, ...] = ()
    """The numbers that its drafts will have, if rounds may overlap. It then needs no closing."""
    budget_left: dict[str, int | float] = field(default_factory=dict)
    """Under each cap that is set. It is recorded so that a resumed draft gets the same brief."""
    kind: Literal["round_opened"] = "round_opened"


@dataclass(frozen=True)
class Proposed:
    """One answer of the proposer: a first draft (attempt 0) or a repair."""

    round: int
    slot: int
    candidate: int
    attempt: int
    outcome: ProposalOutcome
    detail: str = ""
    commit: str | None = None
    edits: tuple[Edit, ...] = ()
    findings: tuple[Finding, ...] = ()
    """What is wrong with the declaration, which the commit does not show."""
    kept: bool = True
    """False if the draft holds a secret or is oversized: no ref then leads to its commit."""
    parent: str | None = None
    """Set when it is not the round's, as for a cherry-pick."""
    picks: int | None = None
    reverts: int | None = None
    """The candidate that this one applies again, or undoes."""
    shown: tuple[str, ...] = ()
    """Ids of the tasks in the proposer's brief, and of those that it is known to have read."""
    kind: Literal["proposed"] = "proposed"


@dataclass(frozen=True)
class Screened:
    """Records what the critic found in a candidate. No findings means that it passed."""

    candidate: int
    findings: tuple[Finding, ...]
    kind: Literal["screened"] = "screened"


@dataclass(frozen=True)
class Judged:
    """Records the verdict on a candidate.

    A later verdict on a candidate replaces an earlier one.
    """

    candidate: int
    verdict: Verdict
    kind: Literal["judged"] = "judged"


@dataclass(frozen=True)
class RoundClosed:
    """Records where the evolution branch stands after a round, and what to build on next."""

    round: int
    incumbent: str
    score: float
    next_parent: str | None = None
    """Where the search goes on, if not from the incumbent."""
    merged: str | None = None
    """The winner's commit, if it landed as a merge."""
    kind: Literal["round_closed"] = "round_closed"


@dataclass(frozen=True)
class TestOpened:
    """Reserves trial numbers that neither side has used, so both are measured now."""

    comparison: str
    first_trial: int
    kind: Literal["test_opened"] = "test_opened"


@dataclass(frozen=True)
class Tested:
    """Records the result of `git evolve test`, so that asking again costs nothing."""

    comparison: str
    result: dict[str, Any]
    basis: str = ""
    """Names the journal's list of its trials. Earlier releases recorded none."""
    kind: Literal["tested"] = "tested"


@dataclass(frozen=True)
class Reserved:
    """Marks a step that a resumed command must not take anew.

    The step's trials, if it has any, are numbered from `first_trial` up.
    """

    purpose: str
    first_trial: int
    kind: Literal["reserved"] = "reserved"


@dataclass(frozen=True)
class PairsSplit:
    """An outage fell between the two trials of these pairs, so they are no evidence."""

    keys: tuple[str, str]
    """The measurement keys of the base and of the candidate."""
    trials: tuple[tuple[str, int], ...]
    """Task keys with trial numbers."""
    kind: Literal["pairs_split"] = "pairs_split"


@dataclass(frozen=True)
class Restacked:
    """Records that the next candidates are to be built on the commit `tip`."""

    tip: str
    leaders: tuple[int, ...] = ()
    """The candidates that `tip` has beyond the incumbent."""
    kind: Literal["restacked"] = "restacked"


@dataclass(frozen=True)
class ProofOpened:
    """The terms of a comparison, fixed before any of its trials is run."""

    base: str
    commit: str
    suite: str
    first_trial: int
    rollouts: int
    error_rate: float
    stake: float = 0
    """What a run loses of its allowance for false promotions if this proves nothing."""
    funds: str = ""
    """Names the budget. One set of edits gets one proof from one budget."""
    is_final: bool = False
    """The search had used its share of the budget, or had no more ideas."""
    tasks: tuple[str, ...] = ()
    """Ids of the unseen tasks that it runs. Without them, it runs all evolve and dev tasks."""
    kind: Literal["proof_opened"] = "proof_opened"


@dataclass(frozen=True)
class ProofClosed:
    """The verdict of the last proof opened. If it accepts, the proof's commit is the incumbent."""

    commit: str
    verdict: Verdict
    kind: Literal["proof_closed"] = "proof_closed"


@dataclass(frozen=True)
class Reviewed:
    """The verdict on a branch outside any run. `harnesses` are the keys of its base and itself."""

    commit: str
    base: str
    harnesses: tuple[str, str]
    verdict: Verdict
    edits: tuple[Edit, ...]
    findings: tuple[Finding, ...]
    not_measured: tuple[str, ...]
    kept: str | None = None
    """A copy of the measured harness, on a copy of the base's. The branch itself is not kept."""
    config: str = "evolve.yaml"
    kind: Literal["reviewed"] = "reviewed"


@dataclass(frozen=True)
class Stopped:
    """Records why a run stopped, for `status` to show."""

    NO_IDEAS: ClassVar = "the proposer has nothing left to try"
    NO_DRAFTS: ClassVar = "it has measured what was submitted, and waits for more drafts"
    ALL_PASS: ClassVar = "every task that is scored passes already"

    reason: str
    cause: StopCause | None = None
    """What a person must change for the run to go on, if anything."""
    kind: Literal["stopped"] = "stopped"
