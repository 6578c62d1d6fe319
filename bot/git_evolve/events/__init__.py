"""The records of a run's journal. Their names and fields are a stored format."""

from git_evolve.events.curriculum import (
    Chosen,
    Decided,
    Examined,
    PatternMoved,
    PatternObserved,
    PatternRegistered,
    PatternRelabelled,
    PatternsRated,
    PatternTagged,
    Reflected,
)
from git_evolve.events.mixes import (
    Clashed,
    Concluded,
    Mixed,
    Needs,
    Reapplied,
    Replayed,
    TasksOpened,
)
from git_evolve.events.people import (
    Approved,
    Discarded,
    Feedback,
    Followed,
    Moved,
    Offered,
    Reverted,
    SetAside,
)
from git_evolve.events.search import (
    Configured,
    Judged,
    PairsSplit,
    ProofClosed,
    ProofOpened,
    ProposalOutcome,
    Proposed,
    Reserved,
    Restacked,
    Reviewed,
    RoundClosed,
    RoundOpened,
    Screened,
    Spent,
    StopCause,
    Stopped,
    Tested,
    TestOpened,
)

__all__ = [
    "AUDIT_ROUND",
    "FACTS",
    "Approved",
    "Chosen",
    "Clashed",
    "Concluded",
    "Configured",
    "Decided",
    "Discarded",
    "Event",
    "Examined",
    "Feedback",
    "Followed",
    "Judged",
    "Mixed",
    "Moved",
    "Needs",
    "Offered",
    "PairsSplit",
    "PatternMoved",
    "PatternObserved",
    "PatternRegistered",
    "PatternRelabelled",
    "PatternTagged",
    "PatternsRated",
    "ProofClosed",
    "ProofOpened",
    "ProposalOutcome",
    "Proposed",
    "Reapplied",
    "Reflected",
    "RegistryEvent",
    "Replayed",
    "Reserved",
    "Restacked",
    "Reverted",
    "Reviewed",
    "RoundClosed",
    "RoundOpened",
    "Screened",
    "SetAside",
    "Spent",
    "StopCause",
    "Stopped",
    "TasksOpened",
    "TestOpened",
    "Tested",
]

AUDIT_ROUND = -1
"""The removals that `audit` offers belong to no round."""

FACTS = frozenset(
    {"spent", "test_opened", "tested", "feedback", "offered", "set_aside", "pairs_split"}
)
"""The kinds that hold whichever clone's decisions stand."""

RegistryEvent = (
    PatternRegistered
    | PatternRelabelled
    | PatternTagged
    | PatternsRated
    | PatternObserved
    | PatternMoved
    | Decided
)
Event = (
    RegistryEvent
    | Chosen
    | Examined
    | Reflected
    | Configured
    | Spent
    | RoundOpened
    | Proposed
    | Screened
    | Judged
    | RoundClosed
    | TestOpened
    | Tested
    | Reserved
    | PairsSplit
    | Restacked
    | TasksOpened
    | Concluded
    | Mixed
    | Replayed
    | Clashed
    | Needs
    | Reapplied
    | ProofOpened
    | ProofClosed
    | Reviewed
    | Approved
    | Reverted
    | Discarded
    | Moved
    | Followed
    | Offered
    | Feedback
    | SetAside
    | Stopped
)
