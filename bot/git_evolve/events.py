"""The records of a run's journal. Their names and fields are a stored format."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from git_evolve.records import (
    Account,
    Analysis,
    CostMeasure,
    Edit,
    Finding,
    Phase,
    Rating,
    Sighting,
    Spend,
    Step,
    Verdict,
)

StopCause = Literal["budget", "no_ideas", "all_pass", "no_drafts"]
ProposalOutcome = Literal[
    "drafted", "no_edits", "failed", "refused", "truncated", "empty", "unreadable", "unfinished"
]

AUDIT_ROUND = -1
"""The removals that `audit` offers belong to no round."""

FACTS = frozenset(
    {"spent", "test_opened", "tested", "feedback", "offered", "set_aside", "pairs_split"}
)
"""The kinds that hold whichever clone's decisions stand."""


class Event:
    """Something that has happened to a run. Each subclass with a `kind` is stored under that."""

    KINDS: ClassVar[list[type["Event"]]] = []
    kind: str

    def __init_subclass__(cls) -> None:
        if "kind" in vars(cls):
            Event.KINDS.append(cls)


class Deferrable(Event):
    """An event that can wait for the journal's next commit, which takes the room of 30 trials.

    It moves no branch and keeps no commit alive.
    """


class RegistryEvent(Deferrable):
    """A change to the registry of failure patterns."""


# Rounds, candidates, proofs and payments.


@dataclass(frozen=True)
class Configured(Event):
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
class Spent(Event):
    """Records one payment, so that the budget still holds after a resume."""

    account: Account
    spend: Spend
    candidate: int | None = None
    test: bool = False
    """Spent by `test` or `audit`, outside the run's budget."""
    step: Step | None = None
    kind: Literal["spent"] = "spent"


@dataclass(frozen=True)
class RoundOpened(Deferrable):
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
class Proposed(Event):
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
class Screened(Deferrable):
    """Records what the critic found in a candidate. No findings means that it passed."""

    candidate: int
    findings: tuple[Finding, ...]
    kind: Literal["screened"] = "screened"


@dataclass(frozen=True)
class Judged(Deferrable):
    """Records the verdict on a candidate.

    A later verdict on a candidate replaces an earlier one.
    """

    candidate: int
    verdict: Verdict
    kind: Literal["judged"] = "judged"


@dataclass(frozen=True)
class RoundClosed(Event):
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
class TestOpened(Event):
    """Reserves trial numbers that neither side has used, so both are measured now."""

    comparison: str
    first_trial: int
    kind: Literal["test_opened"] = "test_opened"


@dataclass(frozen=True)
class Tested(Event):
    """Records the result of `git evolve test`, so that asking again costs nothing."""

    comparison: str
    result: dict[str, Any]
    basis: str = ""
    """Names the journal's list of its trials. Earlier releases recorded none."""
    kind: Literal["tested"] = "tested"


@dataclass(frozen=True)
class Reserved(Deferrable):
    """Marks a step that a resumed command must not take anew.

    The step's trials, if it has any, are numbered from `first_trial` up.
    """

    purpose: str
    first_trial: int
    kind: Literal["reserved"] = "reserved"


@dataclass(frozen=True)
class PairsSplit(Deferrable):
    """An outage fell between the two trials of these pairs, so they are no evidence."""

    keys: tuple[str, str]
    """The measurement keys of the base and of the candidate."""
    trials: tuple[tuple[str, int], ...]
    """Task keys with trial numbers."""
    kind: Literal["pairs_split"] = "pairs_split"


@dataclass(frozen=True)
class Restacked(Event):
    """Records that the next candidates are to be built on the commit `tip`."""

    tip: str
    leaders: tuple[int, ...] = ()
    """The candidates that `tip` has beyond the incumbent."""
    kind: Literal["restacked"] = "restacked"


@dataclass(frozen=True)
class ProofOpened(Deferrable):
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
class ProofClosed(Event):
    """The verdict of the last proof opened. If it accepts, the proof's commit is the incumbent."""

    commit: str
    verdict: Verdict
    kind: Literal["proof_closed"] = "proof_closed"


@dataclass(frozen=True)
class Reviewed(Event):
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
class Stopped(Event):
    """Records why a run stopped, for `status` to show."""

    NO_IDEAS: ClassVar = "the proposer has nothing left to try"
    NO_DRAFTS: ClassVar = "it has measured what was submitted, and waits for more drafts"
    ALL_PASS: ClassVar = "every task that is scored passes already"

    reason: str
    cause: StopCause | None = None
    """What a person must change for the run to go on, if anything."""
    kind: Literal["stopped"] = "stopped"


# Mixes of candidates, and what they have shown.


@dataclass(frozen=True)
class TasksOpened(Deferrable):
    """From here on these tasks may shape the edits, so they can never prove one."""

    tasks: tuple[str, ...]
    kind: Literal["tasks_opened"] = "tasks_opened"


@dataclass(frozen=True)
class Concluded(Event):
    """A search has had its last proof. What the run spends from here on belongs to the next."""

    funds: str
    """Names the budget, the suite and the harness that it ended with."""
    kind: Literal["concluded"] = "concluded"


@dataclass(frozen=True)
class Mixed(Deferrable):
    """The trials under the measurement key `key` are of `base` with these candidates merged in."""

    key: str
    setup: str
    """Names the runner and the grader."""
    base: str
    candidates: tuple[int, ...]
    trial: int = 0
    tasks: tuple[str, ...] = ()
    """The ids that the search runs it on, under the number `trial`."""
    is_audit: bool = False
    kind: Literal["mixed"] = "mixed"


@dataclass(frozen=True)
class Replayed(Deferrable):
    """Some trials under the measurement key `source` were run again with `candidate` added."""

    candidate: int
    setup: str
    source: str
    key: str
    """Those that reached their end are stored under this key."""
    trial: int
    stops: dict[str, int]
    """By task id, the number of the model call at which it was stopped, or else 0."""
    kind: Literal["replayed"] = "replayed"


@dataclass(frozen=True)
class Clashed(Deferrable):
    """These candidates must never all be in one mix."""

    candidates: tuple[int, ...]
    reason: str
    kind: Literal["clashed"] = "clashed"


@dataclass(frozen=True)
class Needs(Deferrable):
    """The harness crashes if it has `candidate` without these others."""

    candidate: int
    others: tuple[int, ...]
    kind: Literal["needs"] = "needs"


@dataclass(frozen=True)
class Reapplied(Event):
    """The candidate's edits have been committed again on `parent`, and its branch follows."""

    candidate: int
    parent: str
    commit: str
    edits: tuple[Edit, ...]
    kind: Literal["reapplied"] = "reapplied"


# Batches, and the registry of failure patterns.


@dataclass(frozen=True)
class Chosen(Deferrable):
    """Records a round's tasks: either unseen ones, or those that show one failure `pattern`."""

    round: int
    suite: str
    tasks: tuple[str, ...]
    first_trial: int
    pattern: str | None = None
    open_arms: int = 0
    phase: Phase | None = None
    refill: tuple[str, ...] = ()
    """Tasks that re-entered the pool just before this choice."""
    is_claim: bool = False
    """The round's edit is aimed at these tasks, and not at the suite as a whole."""
    stakes: dict[str, float] = field(default_factory=dict)
    """By pattern, the score that the default curriculum expected to win back from it."""
    kind: Literal["chosen"] = "chosen"


@dataclass(frozen=True)
class Examined(Deferrable):
    """The parent has run on the batch, and its failures are tagged."""

    round: int
    passed: tuple[str, ...]
    failed: tuple[str, ...]
    kind: Literal["examined"] = "examined"


@dataclass(frozen=True)
class Reflected(Deferrable):
    """What the round's patch did to the batch. Without a measured patch, all is as it was."""

    round: int
    candidate: int | None
    kept: bool
    fixed: tuple[str, ...]
    regressed: tuple[str, ...]
    still_failing: tuple[str, ...]
    still_passing: tuple[str, ...]
    lessons: tuple[str, ...] = ()
    kind: Literal["reflected"] = "reflected"


@dataclass(frozen=True)
class PatternRegistered(RegistryEvent):
    """Records that a new kind of failure has been given an id and a label."""

    pattern: str
    label: str
    kind: Literal["pattern_registered"] = "pattern_registered"


@dataclass(frozen=True)
class PatternRelabelled(RegistryEvent):
    """A pattern gets a label that fits the failures that it has now."""

    pattern: str
    label: str
    kind: Literal["pattern_relabelled"] = "pattern_relabelled"


@dataclass(frozen=True)
class PatternTagged(RegistryEvent):
    """Records that one failed trial shows a known failure pattern."""

    pattern: str
    round: int
    sighting: Sighting
    kind: Literal["pattern_tagged"] = "pattern_tagged"


@dataclass(frozen=True)
class PatternsRated(RegistryEvent):
    """Records how worthwhile each failure pattern looked before a round chose one."""

    round: int
    ratings: dict[str, Rating]
    kind: Literal["patterns_rated"] = "patterns_rated"


@dataclass(frozen=True)
class PatternObserved(RegistryEvent):
    """How a pattern's tasks did in one round."""

    pattern: str
    round: int
    pulled: bool
    result: Literal["absent", "unpatched", "missed", "repaired"]
    """`absent`: the parent did not show it. `unpatched`: it did, and no patch was measured."""
    activity: float
    cleared: tuple[str, ...] = ()
    """Tasks that no longer show it since a patch."""
    candidate: int | None = None
    commit: str | None = None
    intents: tuple[str, ...] = ()
    regressed: int = 0
    kind: Literal["pattern_observed"] = "pattern_observed"


@dataclass(frozen=True)
class PatternMoved(RegistryEvent):
    """A pattern is retired, reopened, or merged `into` another."""

    pattern: str
    status: Literal["open", "retired", "merged"]
    reason: str
    into: str | None = None
    kind: Literal["pattern_moved"] = "pattern_moved"


@dataclass(frozen=True)
class Decided(RegistryEvent):
    """Records whether a round is to try unseen tasks (`draw`) or a known pattern (`pull`)."""

    round: int
    action: Literal["draw", "pull"]
    rationale: str = ""
    kind: Literal["decided"] = "decided"


# What people, and other clones, do to a run.


@dataclass(frozen=True)
class Approved(Event):
    """A person has read `tree`, and releases it."""

    candidate: int
    tree: str
    by: str
    reason: str
    kind: Literal["approved"] = "approved"


@dataclass(frozen=True)
class Reverted(Event):
    """A person has undone `candidate` with the candidate `undo`. Its edits are never made again."""

    candidate: int
    undo: int | None
    """None if there was nothing to undo, as for a held candidate."""
    by: str
    reason: str
    only: tuple[str, ...] = ()
    """The commits of the edits that were undone, if the candidate has others that stay."""
    kind: Literal["reverted"] = "reverted"


@dataclass(frozen=True)
class Discarded(Event):
    """A person sets the run aside. The events after this one are of a new run with its name."""

    by: str
    reason: str
    kind: Literal["discarded"] = "discarded"


@dataclass(frozen=True)
class Moved(Event):
    """A person's decision moves the evolution branch forward, between rounds."""

    incumbent: str
    score: float | None
    """None if the new tip has not been measured."""
    kind: Literal["moved"] = "moved"


@dataclass(frozen=True)
class Followed(Event):
    """The branch takes in the user's commit `theirs`, with its next move if `tip` is new."""

    theirs: str
    tip: str
    taken: str | None
    """The tip of the run whose content `theirs` had already, by a squash or a rebase."""
    keeps_edits: bool = True
    """False where an earlier release dropped all edits after a conflict."""
    is_own_branch: bool = False
    """`theirs` is where a person has put the remote's evolution branch."""
    made_from: str | None = None
    """Without `keeps_edits`, the tip whose edits that branch holds, and which therefore stay."""
    settled: tuple[str, ...] = ()
    """Commits that are not to be applied again, since `tip` has another version of them."""
    dropped: tuple[str, ...] = ()
    """Commits whose changes `tip` lacks, since they conflict with `theirs`."""
    abandoned: tuple[str, ...] = ()
    """Earlier tips that `tip` does not descend from, since the user removed commits below them."""
    kind: Literal["followed"] = "followed"


@dataclass(frozen=True)
class Offered(Event):
    """This pull request has shown `commit`, so what it lacks later, a person has dropped."""

    number: int
    commit: str
    kind: Literal["offered"] = "offered"


@dataclass(frozen=True)
class Feedback(Event):
    """What a reviewer did with a pull request of `commit`, whose edits had these `hypotheses`."""

    source: str
    verdict: Literal["closed", "changes_requested"]
    commit: str
    hypotheses: tuple[str, ...]
    said: str
    kind: Literal["feedback"] = "feedback"


@dataclass(frozen=True)
class SetAside(Event):
    """A candidate of a clone whose decisions another clone's overtook."""

    commit: str
    edits: tuple[Edit, ...]
    verdict: Verdict
    spend: Spend
    kind: Literal["set_aside"] = "set_aside"
