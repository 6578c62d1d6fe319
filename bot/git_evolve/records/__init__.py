"""The plain records that pass between modules."""

from git_evolve.records.changes import (
    COMPONENTS,
    STEERING_COMPONENTS,
    STRUCTURAL_COMPONENTS,
    Edit,
    FileChange,
    Finding,
    FindingKind,
    Phase,
)
from git_evolve.records.spend import Account, Spend, Step
from git_evolve.records.trials import Harness, Measurement, Split, Task, Trial
from git_evolve.records.values import (
    as_text,
    clipped,
    counted,
    depth_of,
    derive_seed,
    digest,
    shorten,
    without_controls,
)
from git_evolve.records.verdicts import (
    FROM_MIXES,
    Analysis,
    Comparison,
    Outcome,
    PastEdit,
    Rating,
    Sighting,
    Verdict,
)

__all__ = [
    "COMPONENTS",
    "FROM_MIXES",
    "STEERING_COMPONENTS",
    "STRUCTURAL_COMPONENTS",
    "Account",
    "Analysis",
    "Comparison",
    "Edit",
    "FileChange",
    "Finding",
    "FindingKind",
    "Harness",
    "Measurement",
    "Outcome",
    "PastEdit",
    "Phase",
    "Rating",
    "Sighting",
    "Spend",
    "Split",
    "Step",
    "Task",
    "Trial",
    "Verdict",
    "as_text",
    "clipped",
    "counted",
    "depth_of",
    "derive_seed",
    "digest",
    "shorten",
    "without_controls",
]
