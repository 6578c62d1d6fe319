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
    Versions,
    summarise,
)
from git_evolve.records.spend import Account, Spend, Step
from git_evolve.records.trials import (
    COST_MEASURES,
    CostMeasure,
    Harness,
    Measurement,
    Split,
    Task,
    Trial,
)
from git_evolve.records.values import (
    as_text,
    clipped,
    counted,
    depth_of,
    derive_seed,
    digest,
    dollars,
    join_first,
    plain_text,
    shorten,
    without_controls,
)
from git_evolve.records.verdicts import (
    COST_NOUNS,
    FROM_MIXES,
    Analysis,
    Comparison,
    Outcome,
    PastEdit,
    Rating,
    Shift,
    Sighting,
    Slice,
    Verdict,
)
